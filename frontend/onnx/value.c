#include "frontend/onnx/fold.h"
#include "frontend/onnx/region.h"
#include "frontend/onnx/scalar.h"
#include "support/half.h"

#include <string.h>

int64_t stored_int(onnx_dtype dtype, const uint8_t *data, size_t position) {
  size_t width = (size_t)onnx_dtype_bytes(dtype), unused_bits = 64 - 8 * width;
  uint64_t bits = 0;
  memcpy(&bits, data + position * width, width);
  return dtype_is_unsigned(dtype) ? (int64_t)bits : (int64_t)(bits << unused_bits) >> unused_bits;
}

double stored_real(onnx_dtype dtype, const uint8_t *data, size_t position) {
  union {
    int64_t bits;
    float single;
    double real;
  } element = {stored_int(dtype, data, position)};
  switch (dtype) {
  case ONNX_FLOAT16: return f16_to_float((uint16_t)element.bits);
  case ONNX_BFLOAT16: return bf16_to_float((uint16_t)element.bits);
  case ONNX_FLOAT: return element.single;
  case ONNX_DOUBLE: return element.real;
  case ONNX_UINT64: return (double)(uint64_t)element.bits;
  default: return (double)element.bits;
  }
}

static value *new_value(node *n, onnx_dtype dtype, const expr *const *dims, int rank) {
  value *v = ARENA_NEW(n->pool, value, 1);
  v->dtype = dtype;
  for (int i = 0; i < rank; i++) {
    if (dims[i]->max < 0) node_fail(n, "a size of %s is negative", expr_describe(dims[i]));
    dims_append(n, &v->shape, dims[i]);
    size_note(n, dims[i]);
  }
  int64_t count = value_count(n, v);
  if (count > INT64_MAX / 16) node_fail(n, "the size of %s overflows", shape_text(n, &v->shape));
  if (count == 0) v->data = (const uint8_t *)"";
  return v;
}

value *value_of_constant(node *n, const onnx_tensor *tensor) {
  const expr *dims[ONNX_MAX_RANK];
  for (int i = 0; i < tensor->rank; i++) dims[i] = size_of(n, tensor->dims[i]);
  value *v = new_value(n, tensor->dtype, dims, tensor->rank);
  if (tensor->data.size) v->data = tensor->data.data;
  return v;
}

value *value_of_tensor(node *n, onnx_dtype dtype, ir_value *tensor) {
  value *v = new_value(n, dtype, tensor->type->dims, tensor->type->rank);
  v->tensor = tensor;
  return v;
}

value *value_of_integers(node *n, onnx_dtype dtype, const dim_list *shape, const expr *const *elements) {
  value *v = new_value(n, dtype, shape->at, shape->count);
  fold_set_elements(n, v, elements);
  return v;
}

int64_t value_count(node *n, const value *v) {
  const expr *count = dim_list_product(n->b->context, &v->shape);
  return expr_is_constant(count) ? count->constant : -1;
}

static ir_value *build_known_element(node *n, const value *v, size_t position) {
  const ir_type *type = ir_scalar_type(n->b->context, dtype_element(v->dtype));
  if (v->elements) return scalar_of_index(n, v->elements[position], v->dtype);
  if (dtype_is_float(v->dtype)) return build_float(n->b, type, stored_real(v->dtype, v->data, position));
  return build_int(n->b, type, stored_int(v->dtype, v->data, position));
}

static ir_value *build_known_tensor(node *n, const value *v) {
  ir_context *context = n->b->context;
  const ir_type *type = ir_tensor_type(context, dtype_element(v->dtype), v->shape.at, v->shape.count);
  if (v->data && ir_type_is_static(type)) return build_tensor_constant(n->b, type, v->data);
  dim_list point = begin_tensor(n, &v->shape);
  if (value_count(n, v) == 0) return end_map(n->b, scalar_constant(n, v->dtype, 0));
  const expr *linear = expr_linearize(&context->exprs, point.at, v->shape.at, point.count);
  ir_value *element = build_known_element(n, v, 0);
  for (int64_t i = 1; i < value_count(n, v); i++) {
    ir_value *is_earlier = build_less(n->b, linear, size_of(n, i));
    element = build_select(n->b, is_earlier, element, build_known_element(n, v, (size_t)i));
  }
  ir_value *tensor = end_map(n->b, element);
  fold_note_elements(n, tensor, v->elements);
  return tensor;
}

static bool is_visible(const ir_builder *b, const ir_value *tensor) {
  if (!tensor || !tensor->op || tensor->op->is_erased) return tensor && !tensor->op;
  const ir_op *user =
      b->block == tensor->op->block ? b->before : ir_ancestor_in(b->block->parent, tensor->op->block);
  if (!user) return b->block == tensor->op->block;
  /* The cursor is near the end of its block, so few ops follow it. */
  while (user && user != tensor->op) user = user->next;
  return !user;
}

/* A known tensor is built again where its IR is out of reach, as from another branch. */
ir_value *value_tensor(node *n, value *v) {
  if (!value_is_known(v) || is_visible(n->b, v->tensor)) return v->tensor;
  ir_builder resume = *n->b;
  *n->b = host_cursor(n);
  if (v->data && value_count(n, v) > 0)
    while (n->b->block->parent->opcode != OP_FUNC) *n->b = builder_before(n->b->block->parent);
  v->tensor = build_known_tensor(n, v);
  *n->b = resume;
  return v->tensor;
}

ir_value *value_stored_tensor(node *n, value *v) {
  if (!value_is_wide(v)) return value_tensor(n, v);
  dim_list point = begin_tensor(n, &v->shape);
  return end_tensor(n, v->dtype, value_load(n, v, &point))->tensor;
}

static ir_value *load_as_held(node *n, value *v, const dim_list *point) {
  if (value_is_known(v) && value_count(n, v) == 1) return build_known_element(n, v, 0);
  /* An empty tensor is read only on paths that never run. */
  if (value_count(n, v) == 0) return scalar_constant(n, v->dtype, 0);
  return build_load(n->b, value_tensor(n, v), point->at);
}

ir_value *value_load_stored(node *n, value *v, const dim_list *point) {
  return scalar_narrow(n, load_as_held(n, v, point), v->dtype);
}

ir_value *value_load(node *n, value *v, const dim_list *point) {
  return scalar_widen(n, load_as_held(n, v, point));
}

ir_value *value_load_single(node *n, value *v) {
  dim_list origin = {0};
  for (int i = 0; i < v->shape.count; i++) {
    size_require_equal(n, v->shape.at[i], size_of(n, 1), "the size of a scalar operand");
    dims_append(n, &origin, size_of(n, 0));
  }
  return value_load(n, v, &origin);
}

ir_value *value_load_if(node *n, ir_value *condition, value *v, const dim_list *point, ir_value *otherwise) {
  int64_t holds = 1;
  if (!condition || ir_match_int(condition, &holds))
    return holds ? value_load_stored(n, v, point) : otherwise;
  begin_if(n->b, condition);
  ir_value *element = value_load_stored(n, v, point);
  begin_else(n->b, &element, 1);
  return end_region_yielding(n->b, otherwise);
}

dim_list begin_tensor(node *n, const dim_list *shape) {
  dim_list point = {.count = shape->count};
  begin_map(n->b, shape->at, shape->count, point.at);
  return point;
}

value *end_wide_tensor(node *n, onnx_dtype dtype, ir_value *element) {
  return value_of_tensor(n, dtype, end_map(n->b, element));
}

value *end_tensor(node *n, onnx_dtype dtype, ir_value *element) {
  return end_wide_tensor(n, dtype, scalar_narrow(n, element, dtype));
}

value *end_view(node *n, value *v, const dim_list *source) {
  return end_wide_tensor(n, v->dtype, load_as_held(n, v, source));
}

dim_list begin_reduction(node *n, ir_opcode combiner, const dim_list *extents) {
  dim_list point = {.count = extents->count};
  begin_reduce(n->b, combiner, extents->at, extents->count, point.at);
  return point;
}

/* The shortest runs of axes, from `from_at` and `to_at` on, that hold equally many elements. */
static void find_matching_runs(const dim_list *from, int from_at, const dim_list *to, int to_at,
                               int *out_from_count, int *out_to_count) {
  *out_from_count = from->count - from_at;
  *out_to_count = to->count - to_at;
  for (int i = 1; from_at + i <= from->count; i++) {
    expr_pool *pool = from->at[0]->pool;
    const expr *size = expr_product(pool, from->at + from_at, i);
    for (int j = 0; to_at + j <= to->count; j++) {
      if (expr_product(pool, to->at + to_at, j) != size) continue;
      *out_from_count = i;
      *out_to_count = j;
      return;
    }
  }
}

value *value_reshaped(node *n, value *v, const dim_list *shape) {
  if (shapes_are_equal(&v->shape, shape)) return v;
  if (value_is_known(v) && dim_list_product(n->b->context, shape) == size_of(n, value_count(n, v))) {
    value *known = new_value(n, v->dtype, shape->at, shape->count);
    known->data = v->data;
    known->elements = v->elements;
    return known;
  }
  dim_list point = begin_tensor(n, shape), source = {.count = v->shape.count};
  for (int from = 0, to = 0, from_count = 0, to_count = 0; from < source.count;
       from += from_count, to += to_count) {
    find_matching_runs(&v->shape, from, shape, to, &from_count, &to_count);
    const expr *linear = expr_linearize(&n->b->context->exprs, point.at + to, shape->at + to, to_count);
    expr_delinearize(linear, v->shape.at + from, from_count, source.at + from);
  }
  return end_view(n, v, &source);
}
