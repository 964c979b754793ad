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

/* Attributes are equal where their `identity` is. A string, an array or a small blob gets a copy of it. */
static const ir_attr *intern(ir_context *context, ir_attr attr, const void *identity, size_t size) {
  const bool is_large_blob = attr.kind == ATTR_BLOB && attr.blob.size > SMALL_BLOB_BYTES;
  char small[2 + SMALL_BLOB_BYTES];
  char *key = size <= SMALL_BLOB_BYTES ? small : arena_alloc(context->arena, 1, 2 + size);
  key[0] = (char)attr.kind;
  key[1] = (char)is_large_blob;
  if (size) memcpy(key + 2, identity, size);
  const ir_attr *known = map_get_bytes(&context->attrs, key, 2 + size);
  if (known) return known;
  if (attr.kind == ATTR_STRING || attr.kind == ATTR_NAME)
    attr.string = arena_string(context->lasting, identity, size);
  if (attr.kind == ATTR_ARRAY) attr.items = arena_copy(context->lasting, identity, size);
  if (attr.kind == ATTR_BLOB && !is_large_blob) attr.blob.data = arena_copy(context->lasting, identity, size);
  const ir_attr *fresh = arena_copy(context->lasting, &attr, sizeof attr);
  map_put_bytes(&context->attrs, key, 2 + size, fresh);
  return fresh;
}

const ir_attr *attr_int(ir_context *context, int64_t value) {
  return intern(context, (ir_attr){.kind = ATTR_INT, .integer = value}, &value, sizeof value);
}

const ir_attr *attr_float(ir_context *context, double value) {
  return intern(context, (ir_attr){.kind = ATTR_FLOAT, .real = value}, &value, sizeof value);
}

const ir_attr *attr_string(ir_context *context, const char *value) {
  return intern(context, (ir_attr){.kind = ATTR_STRING}, value, strlen(value));
}

const ir_attr *attr_name(ir_context *context, const char *name) {
  return intern(context, (ir_attr){.kind = ATTR_NAME}, name, strlen(name));
}

const ir_attr *attr_expr(ir_context *context, const expr *value) {
  return intern(context, (ir_attr){.kind = ATTR_EXPR, .expr = value}, &value, sizeof(expr *));
}

const ir_attr *attr_blob(ir_context *context, const void *data, size_t size) {
  const ir_attr attr = {.kind = ATTR_BLOB, .blob = {data, size}};
  return size <= SMALL_BLOB_BYTES ? intern(context, attr, data, size)
                                  : intern(context, attr, &attr.blob, sizeof attr.blob);
}

const ir_attr *attr_array(ir_context *context, const ir_attr *const *items, int count) {
  return intern(context, (ir_attr){.kind = ATTR_ARRAY, .count = count}, items,
                (size_t)count * sizeof(ir_attr *));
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
