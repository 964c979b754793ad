#include "frontend/tensor/inputs.h"

#include "support/refusal.h"
#include "support/spelling.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

typedef struct resolver {
  ir_context *context;
  arena *pool;
  const input_options *options;
  declared_input_list inputs; /* copies, which --shape edits */
  hash_map sizes, promised;   /* by name: any size, and the one of the axes whose names are not hints */
  name_list dim_names;
} resolver;

/* The names, and then the nearest to `typed`. */
static const char *list_names(arena *pool, const name_list *names, const char *typed, const char *if_none) {
  text list = {.pool = pool};
  VEC_FOR_EACH (name, names) text_format(&list, "%s'%s'", list.length ? ", " : "", *name);
  text_add(&list, names->count ? suggest_name(pool, typed, names->items, names->count) : if_none);
  return text_string(&list);
}

static _Noreturn void fail_unknown_input(const resolver *r, const char *flag, const char *name) {
  name_list names = {0};
  VEC_FOR_EACH (input, &r->inputs) VEC_PUSH(r->pool, &names, input->name);
  arena_fail(r->pool, TW_BAD_INPUT, "%s: there is no input '%s'; the model has %s", flag, name,
             list_names(r->pool, &names, name, "none"));
}

static const host_tensor *find_constant(const resolver *r, const char *name) {
  for (size_t i = r->options->constant_count; i-- > 0;)
    if (strcmp(r->options->constants[i].name, name) == 0) return &r->options->constants[i];
  return NULL;
}

static void collect_inputs(resolver *r, const declared_input_list *declared) {
  hash_map seen = {.pool = r->pool};
  VEC_FOR_EACH (input, declared) {
    if (map_get_string(&seen, input->name))
      arena_fail(r->pool, TW_BAD_INPUT, "two inputs are named '%s'", input->name);
    map_put_string(&seen, input->name, input);
    if (input->has_default && !find_constant(r, input->name)) continue;
    if (!input->holds_tensors)
      arena_fail(r->pool, TW_UNSUPPORTED,
                 "input '%s' is not a tensor, a sequence of tensors, or an optional one of these: maps, "
                 "sparse tensors and nested sequences are not supported",
                 input->name);
    if (!dtype_bits(input->dtype))
      arena_fail(r->pool, TW_UNSUPPORTED, "input '%s': the element type %s is not supported", input->name,
                 dtype_name(input->dtype));
    VEC_PUSH(r->pool, &r->inputs, *input);
  }
  for (size_t i = 0; i < r->options->constant_count; i++)
    if (!map_get_string(&seen, r->options->constants[i].name))
      fail_unknown_input(r, "--const", r->options->constants[i].name);
}

static declared_dim parse_shape_item(const resolver *r, const char *item, declared_dim declared) {
  if (strcmp(item, "?") == 0) return declared;
  char *end = NULL;
  errno = 0;
  long long size = strtoll(item, &end, 10);
  if (*end) return (declared_dim){-1, item, false};
  if (errno || end == item || size < 0)
    arena_fail(r->pool, TW_BAD_INPUT, "--shape: '%s' is not a size, a name or '?'", item);
  return (declared_dim){.size = size};
}

static void apply_shape(const resolver *r, declared_input *input, const char *shape) {
  declared_input changed = *input;
  memset(&changed.dims, 0, sizeof changed.dims);
  for (bool has_more = *shape; has_more;) {
    size_t length = strcspn(shape, ","), axis = changed.dims.count;
    declared_dim declared = axis < input->dims.count ? input->dims.items[axis] : (declared_dim){.size = -1};
    VEC_PUSH(r->pool, &changed.dims, parse_shape_item(r, arena_string(r->pool, shape, length), declared));
    has_more = shape[length] == ',';
    shape += length + has_more;
  }
  if (input->has_shape && changed.dims.count != input->dims.count)
    arena_fail(r->pool, TW_BAD_INPUT, "--shape: input '%s' has rank %zu, not %zu", input->name,
               input->dims.count, changed.dims.count);
  changed.has_shape = true;
  *input = changed;
}

/* A name that an input has is never read as a glob. */
static void apply_shape_option(resolver *r, const tw_shape_option *option) {
  bool is_exact = false, has_matched = false;
  VEC_FOR_EACH (input, &r->inputs) is_exact |= strcmp(option->input, input->name) == 0;
  VEC_FOR_EACH (input, &r->inputs) {
    if ((is_exact ? strcmp(option->input, input->name) : fnmatch(option->input, input->name, 0)) != 0)
      continue;
    apply_shape(r, input, option->shape);
    has_matched = true;
  }
  if (!has_matched) fail_unknown_input(r, "--shape", option->input);
}

static const expr *named_size(resolver *r, const char *name, bool is_hint) {
  const expr *size = is_hint ? NULL : map_get_string(&r->promised, name);
  if (size) return size;
  tw_dim_option range = {name, 0, INT64_MAX};
  for (size_t i = 0; i < r->options->dim_count; i++)
    if (strcmp(r->options->dims[i].name, name) == 0) range = r->options->dims[i];
  if (range.min < 0 || range.max < range.min)
    arena_fail(r->pool, TW_BAD_INPUT, "--dim: the range of '%s' is empty or negative", name);
  size = range.min == range.max ? ir_int(r->context, range.min)
                                : ir_new_symbol(r->context, name, range.min, range.max, 1);
  if (!is_hint) map_put_string(&r->promised, name, size);
  if (!map_get_string(&r->sizes, name)) VEC_PUSH(r->pool, &r->dim_names, name);
  map_put_string(&r->sizes, name, size);
  return size;
}

/* An axis without a name gets INPUT_AXIS, lengthened until no other axis has it. */
static const char *invent_name(const resolver *r, const hash_map *taken, const char *input, size_t axis) {
  const char *name = arena_format(r->pool, "%s_%zu", input, axis);
  while (map_get_string(taken, name) || map_get_string(&r->sizes, name))
    name = arena_format(r->pool, "%s_", name);
  return name;
}

static void check_constant(const resolver *r, const declared_input *input, const host_tensor *constant) {
  if (input->kind)
    arena_fail(r->pool, TW_BAD_INPUT, "--const: input '%s' is a sequence or an optional", input->name);
  if (constant->dtype != input->dtype)
    arena_fail(r->pool, TW_BAD_INPUT, "--const: input '%s' is %s, not %s", input->name,
               dtype_name(input->dtype), dtype_name(constant->dtype));
  if (input->has_shape && (size_t)constant->rank != input->dims.count)
    arena_fail(r->pool, TW_BAD_INPUT, "--const: input '%s' has rank %zu, not %d", input->name,
               input->dims.count, constant->rank);
  for (size_t i = 0; i < input->dims.count; i++)
    if (input->dims.items[i].size >= 0 && input->dims.items[i].size != constant->dims[i])
      arena_fail(r->pool, TW_BAD_INPUT, "--const: axis %zu of input '%s' has size %lld, not %lld", i,
                 input->name, (long long)input->dims.items[i].size, (long long)constant->dims[i]);
}

static model_input resolve_input(resolver *r, const hash_map *taken, const declared_input *input) {
  model_input resolved = {input->name, (data_type)input->dtype, .constant = find_constant(r, input->name),
                          .kind = input->kind, .has_rank = input->has_shape};
  if (resolved.constant) {
    check_constant(r, input, resolved.constant);
    return resolved;
  }
  if (!input->has_shape && !(input->kind & VALUE_SEQUENCE))
    refuse_until(r->pool, REMEDY_GIVE_RANK, input->name,
                 arena_format(r->pool, "input '%s' has no declared rank", input->name));
  if (input->dims.count > MAX_RANK)
    arena_fail(r->pool, TW_UNSUPPORTED, "input '%s': its rank is over the limit of %d", input->name,
               MAX_RANK);
  for (size_t i = 0; i < input->dims.count; i++) {
    declared_dim dim = input->dims.items[i];
    resolved.shape.at[resolved.shape.count++] =
        dim.size >= 0
            ? ir_int(r->context, dim.size)
            : named_size(r, dim.name ? dim.name : invent_name(r, taken, input->name, i), dim.is_hint);
  }
  return resolved;
}

model_input_list resolve_inputs(ir_context *context, const declared_input_list *declared,
                                const input_options *options) {
  arena *pool = context->arena;
  resolver r = {
      .context = context, .pool = pool, .options = options, .sizes.pool = pool, .promised.pool = pool};
  collect_inputs(&r, declared);
  for (size_t i = 0; i < options->shape_count; i++) apply_shape_option(&r, &options->shapes[i]);
  hash_map taken = {.pool = pool};
  VEC_FOR_EACH (input, &r.inputs)
    VEC_FOR_EACH (dim, &input->dims)
      if (dim->name) map_put_string(&taken, dim->name, dim);
  model_input_list inputs = {0};
  VEC_FOR_EACH (input, &r.inputs) VEC_PUSH(pool, &inputs, resolve_input(&r, &taken, input));
  for (size_t i = 0; i < options->dim_count; i++)
    if (!map_get_string(&r.sizes, options->dims[i].name))
      arena_fail(pool, TW_BAD_INPUT, "--dim: there is no dimension '%s'; the model has %s",
                 options->dims[i].name,
                 list_names(pool, &r.dim_names, options->dims[i].name, "none that is dynamic"));
  return inputs;
}
