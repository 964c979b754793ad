#include "midend/ir/attr.h"

#include <string.h>

enum { SMALL_BLOB_BYTES = 256 };

const char *const ir_key_names[IR_KEY_LIMIT] = {
#define KEY(key, name) [KEY_##key] = (name),
#include "midend/ir/keys.def"
#undef KEY
};

ir_key ir_key_named(const char *name) {
  ir_key key = IR_KEY_LIMIT - 1;
  while (key && strcmp(ir_key_names[key], name) != 0) key--;
  return key;
}

/* `*out_fresh` is set when the attribute is new and the caller has to fill it in. */
static const ir_attr *intern(ir_context *context, ir_attr_kind kind, char tag, const void *identity,
                             size_t size, ir_attr **out_fresh) {
  char small[2 + SMALL_BLOB_BYTES];
  char *key = size <= SMALL_BLOB_BYTES ? small : arena_alloc(context->arena, 1, 2 + size);
  key[0] = (char)kind;
  key[1] = tag;
  if (size) memcpy(key + 2, identity, size);
  *out_fresh = NULL;
  const ir_attr *known = map_get_bytes(&context->attrs, key, 2 + size);
  if (known) return known;
  *out_fresh = ARENA_NEW(context->arena, ir_attr, 1);
  (*out_fresh)->kind = kind;
  map_put_bytes(&context->attrs, key, 2 + size, *out_fresh);
  return *out_fresh;
}

const ir_attr *attr_int(ir_context *context, int64_t value) {
  ir_attr *fresh;
  const ir_attr *attr = intern(context, ATTR_INT, 0, &value, sizeof value, &fresh);
  if (fresh) fresh->integer = value;
  return attr;
}

const ir_attr *attr_float(ir_context *context, double value) {
  ir_attr *fresh;
  const ir_attr *attr = intern(context, ATTR_FLOAT, 0, &value, sizeof value, &fresh);
  if (fresh) fresh->real = value;
  return attr;
}

static const ir_attr *intern_text(ir_context *context, ir_attr_kind kind, const char *value) {
  ir_attr *fresh;
  const ir_attr *attr = intern(context, kind, 0, value, strlen(value), &fresh);
  if (fresh) fresh->string = arena_string(context->arena, value, strlen(value));
  return attr;
}

const ir_attr *attr_string(ir_context *context, const char *value) {
  return intern_text(context, ATTR_STRING, value);
}

const ir_attr *attr_name(ir_context *context, const char *name) {
  return intern_text(context, ATTR_NAME, name);
}

const ir_attr *attr_expr(ir_context *context, const expr *value) {
  ir_attr *fresh;
  const ir_attr *attr = intern(context, ATTR_EXPR, 0, &value, sizeof(expr *), &fresh);
  if (fresh) fresh->expr = value;
  return attr;
}

const ir_attr *attr_blob(ir_context *context, const void *data, size_t size) {
  ir_attr *fresh;
  byte_span blob = {data, size};
  bool is_small = size <= SMALL_BLOB_BYTES;
  const ir_attr *attr = is_small ? intern(context, ATTR_BLOB, 0, data, size, &fresh)
                                 : intern(context, ATTR_BLOB, 1, &blob, sizeof blob, &fresh);
  if (fresh) fresh->blob = (byte_span){is_small ? arena_copy(context->arena, data, size) : data, size};
  return attr;
}

const ir_attr *attr_array(ir_context *context, const ir_attr *const *items, int count) {
  ir_attr *fresh;
  size_t size = (size_t)count * sizeof(ir_attr *);
  const ir_attr *attr = intern(context, ATTR_ARRAY, 0, items, size, &fresh);
  if (fresh) {
    fresh->items = arena_copy(context->arena, items, size);
    fresh->count = count;
  }
  return attr;
}

const ir_attr *attr_ints(ir_context *context, const int64_t *values, int count) {
  const ir_attr **items = ARENA_NEW(context->arena, const ir_attr *, (size_t)count);
  for (int i = 0; i < count; i++) items[i] = attr_int(context, values[i]);
  return attr_array(context, items, count);
}

const ir_attr *attr_exprs(ir_context *context, const expr *const *values, int count) {
  const ir_attr **items = ARENA_NEW(context->arena, const ir_attr *, (size_t)count);
  for (int i = 0; i < count; i++) items[i] = attr_expr(context, values[i]);
  return attr_array(context, items, count);
}
