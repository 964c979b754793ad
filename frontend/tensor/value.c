#include "frontend/tensor/fold.h"
#include "frontend/tensor/region.h"
#include "frontend/tensor/scalar.h"

static value *new_value(builder *t, data_type dtype, const expr *const *dims, int rank) {
  value *v = ARENA_NEW(t->pool, value, 1);
  v->dtype = dtype;
  for (int i = 0; i < rank; i++) {
    if (dims[i]->max < 0) op_fail(t, "a size of %s is negative", expr_describe(dims[i]));
    dims_append(t, &v->shape, dims[i]);
    size_note(t, dims[i]);
  }
  int64_t count = value_count(t, v);
  if (count > INT64_MAX / 16) op_fail(t, "the size of %s overflows", shape_text(t, &v->shape));
  if (count == 0) v->data = (const uint8_t *)"";
  return v;
}

value *value_of_constant(builder *t, const host_tensor *tensor) {
  const expr *dims[MAX_RANK];
  for (int i = 0; i < tensor->rank; i++) dims[i] = size_of(t, tensor->dims[i]);
  value *v = new_value(t, tensor->dtype, dims, tensor->rank);
  if (tensor->data.size) v->data = tensor->data.data;
  return v;
}

value *value_of_tensor(builder *t, data_type dtype, ir_value *tensor) {
  value *v = new_value(t, dtype, tensor->type->dims, tensor->type->rank);
  v->tensor = tensor;
  return v;
}

value *value_of_integers(builder *t, data_type dtype, const dim_list *shape, const expr *const *elements) {
  value *v = new_value(t, dtype, shape->at, shape->count);
  fold_set_elements(t, v, elements);
  return v;
}

void value_expect_ranks(builder *t, const value *v, int min, int max) {
  if (v->shape.count >= min && v->shape.count <= max) return;
  op_fail(t, "an input has the shape %s, but its rank must be %s%d", shape_text(t, &v->shape),
          min == max             ? ""
          : v->shape.count < min ? "at least "
                                 : "at most ",
          v->shape.count < min ? min : max);
}

void value_expect_integers(builder *t, const value *v) {
  if (dtype_is_float(v->dtype) || dtype_is_coded(v->dtype) || v->dtype == DTYPE_BOOL)
    op_fail(t, "an input is %s where integers are needed", dtype_name(v->dtype));
}

int64_t value_count(builder *t, const value *v) {
  const expr *count = size_product(t, &v->shape);
  return expr_is_constant(count) ? count->constant : -1;
}

static ir_value *build_known_element(builder *t, const value *v, size_t position) {
  const ir_type *type = scalar_type(t, v->dtype);
  if (v->elements) return scalar_of_index(t, v->elements[position], v->dtype);
  if (dtype_is_float(v->dtype)) return build_float(t->b, type, stored_real(v->dtype, v->data, position));
  return build_int(t->b, type, stored_int(v->dtype, v->data, position));
}

static ir_value *build_known_tensor(builder *t, const value *v) {
  const ir_type *type = tensor_type(t, v->dtype, &v->shape);
  if (v->data && ir_type_is_static(type)) return build_tensor_constant(t->b, type, v->data);
  dim_list point = begin_tensor(t, &v->shape);
  if (value_count(t, v) == 0) return end_map(t->b, scalar_constant(t, v->dtype, 0));
  const expr *linear = point_number(t, &point, &v->shape);
  ir_value *element = build_known_element(t, v, 0);
  for (int64_t i = 1; i < value_count(t, v); i++) {
    ir_value *is_earlier = build_less(t->b, linear, size_of(t, i));
    element = build_select(t->b, is_earlier, element, build_known_element(t, v, (size_t)i));
  }
  ir_value *tensor = end_map(t->b, element);
  fold_note_elements(t, tensor, v->elements);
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
ir_value *value_tensor(builder *t, value *v) {
  if (!value_is_known(v) || is_visible(t->b, v->tensor)) return v->tensor;
  ir_builder resume = *t->b;
  *t->b = host_cursor(t);
  if (v->data && value_count(t, v) > 0)
    while (t->b->block->parent->opcode != OP_FUNC) *t->b = builder_before(t->b->block->parent);
  v->tensor = build_known_tensor(t, v);
  *t->b = resume;
  return v->tensor;
}

ir_value *value_stored_tensor(builder *t, value *v) {
  if (!value_is_wide(v)) return value_tensor(t, v);
  dim_list point = begin_tensor(t, &v->shape);
  return end_tensor(t, v->dtype, value_load(t, v, &point))->tensor;
}

static ir_value *load_as_held(builder *t, value *v, const dim_list *point) {
  if (value_is_known(v) && value_count(t, v) == 1) return build_known_element(t, v, 0);
  /* An empty tensor is read only on paths that never run. */
  if (value_count(t, v) == 0) return scalar_constant(t, v->dtype, 0);
  return build_load(t->b, value_tensor(t, v), point->at);
}

ir_value *value_load_stored(builder *t, value *v, const dim_list *point) {
  return scalar_narrow(t, load_as_held(t, v, point), v->dtype);
}

ir_value *value_load(builder *t, value *v, const dim_list *point) {
  return scalar_widen(t, load_as_held(t, v, point));
}

ir_value *value_load_as(builder *t, value *v, const dim_list *point, data_type dtype) {
  return scalar_convert(t, value_load(t, v, point), v->dtype, dtype);
}

ir_value *value_load_single(builder *t, value *v) {
  dim_list origin = {0};
  for (int i = 0; i < v->shape.count; i++) {
    size_require_equal(t, v->shape.at[i], size_of(t, 1), "the size of a scalar operand");
    dims_append(t, &origin, size_of(t, 0));
  }
  return value_load(t, v, &origin);
}

ir_value *value_load_if(builder *t, ir_value *condition, value *v, const dim_list *point,
                        ir_value *otherwise) {
  int64_t holds = 1;
  if (!condition || ir_match_int(condition, &holds))
    return holds ? value_load_stored(t, v, point) : otherwise;
  begin_if(t->b, condition);
  ir_value *element = value_load_stored(t, v, point);
  begin_else(t->b, &element, 1);
  return end_region_yielding(t->b, otherwise);
}

ir_value *value_load_or_0(builder *t, ir_value *condition, value *v, const dim_list *point) {
  return value_load_if(t, condition, v, point, scalar_constant(t, v->dtype, 0));
}

dim_list begin_tensor(builder *t, const dim_list *shape) {
  dim_list point = {.count = shape->count};
  begin_map(t->b, shape->at, shape->count, point.at);
  return point;
}

value *end_wide_tensor(builder *t, data_type dtype, ir_value *element) {
  return value_of_tensor(t, dtype, end_map(t->b, element));
}

value *end_tensor(builder *t, data_type dtype, ir_value *element) {
  return end_wide_tensor(t, dtype, scalar_narrow(t, element, dtype));
}

value *end_view(builder *t, value *v, const dim_list *source) {
  return end_wide_tensor(t, v->dtype, load_as_held(t, v, source));
}

dim_list begin_reduction(builder *t, ir_opcode combiner, const dim_list *extents) {
  dim_list point = {.count = extents->count};
  begin_reduce(t->b, combiner, extents->at, extents->count, point.at);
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

value *value_reshaped(builder *t, value *v, const dim_list *shape) {
  if (shapes_are_equal(&v->shape, shape)) return v;
  if (value_is_known(v) && size_product(t, shape) == size_of(t, value_count(t, v))) {
    value *known = new_value(t, v->dtype, shape->at, shape->count);
    known->data = v->data;
    known->elements = v->elements;
    return known;
  }
  dim_list point = begin_tensor(t, shape), source = {.count = v->shape.count};
  for (int from = 0, to = 0, from_count = 0, to_count = 0; from < source.count;
       from += from_count, to += to_count) {
    find_matching_runs(&v->shape, from, shape, to, &from_count, &to_count);
    const expr *linear = expr_linearize(&t->b->context->exprs, point.at + to, shape->at + to, to_count);
    expr_delinearize(linear, v->shape.at + from, from_count, source.at + from);
  }
  return end_view(t, v, &source);
}

value *value_converted(builder *t, value *x, data_type to) {
  if (to == x->dtype) return x;
  dim_list point = begin_tensor(t, &x->shape);
  return end_tensor(t, to, scalar_convert(t, value_load(t, x, &point), x->dtype, to));
}

value *value_from_caller(builder *t, value *x) {
  if (dtype_bits(x->dtype) >= 8 || dtype_is_coded(x->dtype)) return x;
  dim_list point = begin_tensor(t, &x->shape);
  value *y = end_tensor(t, x->dtype, scalar_convert(t, value_load(t, x, &point), DTYPE_U8, x->dtype));
  y->source = x->source;
  return y;
}

value *value_for_caller(builder *t, value *x) {
  if (dtype_bits(x->dtype) >= 8) return x;
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *mask = scalar_constant(t, x->dtype, (1 << dtype_bits(x->dtype)) - 1);
  return end_tensor(t, x->dtype, build_binary(t->b, OP_ANDI, value_load(t, x, &point), mask));
}
