#include "frontend/tensor/products.h"

#include <math.h>

static void enter_region(builder *t, contraction *c) {
  ir_block *region = c->op->regions[c->region];
  *t->b = builder_at_end(region);
  core_space point = core_point_of(region);
  c->batch = point.groups[GROUP_BATCH];
  c->rows = point.groups[GROUP_ROWS];
  c->columns = point.groups[GROUP_COLUMNS];
  c->depth = point.groups[GROUP_DEPTH];
  if (c->region == CONTRACT_EPILOGUE) c->sum = region_sum(region);
}

contraction begin_contraction(builder *t, const core_space *space, data_type dtype) {
  contraction c = {.op = build_core_op(t->b, OP_CONTRACT, space, dtype_element(dtype_widened(dtype))),
                   .dtype = dtype};
  enter_region(t, &c);
  return c;
}

contraction begin_product(builder *t, dim_list rows, dim_list columns, dim_list depth, data_type dtype) {
  return begin_contraction(
      t, &(core_space){{[GROUP_ROWS] = rows, [GROUP_COLUMNS] = columns, [GROUP_DEPTH] = depth}}, dtype);
}

void contraction_yield(builder *t, contraction *c, ir_value *element) {
  end_region_with(t->b, &element, 1);
  c->region++;
  enter_region(t, c);
}

value *end_contraction(builder *t, contraction *c, ir_value *element, const dim_list *shape,
                       const dim_list *point) {
  const ir_type *type = tensor_type(t, c->dtype, shape);
  element = scalar_narrow(t, element, c->dtype);
  build_store(t->b, element, core_add_result(c->op, type), point->at);
  return value_of_tensor(t, c->dtype, end_region(t->b)->results[0]);
}

static dim_list batch_of(const value *operand) {
  return dims_slice(&operand->shape, 0, operand->shape.count - 2);
}

/* `first` and `second` index the matrix, and one is empty for a vector. */
static ir_value *load_operand(builder *t, value *operand, const dim_list *batch, const contraction *c,
                              const dim_list *first, const dim_list *second) {
  dim_list own_batch = batch_of(operand);
  dim_list point =
      dims_concat(t, dims_concat(t, point_broadcast(&own_batch, batch, &c->batch), first), second);
  return value_load_stored(t, operand, &point);
}

value *compute_matmul(builder *t, value *lhs, value *rhs) {
  value_expect_ranks(t, lhs, 1, MAX_RANK);
  value_expect_ranks(t, rhs, 1, MAX_RANK);
  int lhs_rank = lhs->shape.count, rhs_rank = rhs->shape.count;
  dim_list lhs_batch = batch_of(lhs), rhs_batch = batch_of(rhs);
  core_space space = {0};
  dim_list *batch = &space.groups[GROUP_BATCH], *rows = &space.groups[GROUP_ROWS],
           *columns = &space.groups[GROUP_COLUMNS];
  *batch = shape_broadcast(t, &lhs_batch, &rhs_batch);
  if (lhs_rank > 1) *rows = dims_of(lhs->shape.at[lhs_rank - 2]);
  if (rhs_rank > 1) *columns = dims_of(rhs->shape.at[rhs_rank - 1]);
  space.groups[GROUP_DEPTH] = dims_of(
      size_require_equal(t, lhs->shape.at[lhs_rank - 1], rhs->shape.at[rhs_batch.count], "the inner sizes"));

  contraction c = begin_contraction(t, &space, lhs->dtype);
  contraction_yield(t, &c, load_operand(t, lhs, batch, &c, &c.rows, &c.depth));
  contraction_yield(t, &c, load_operand(t, rhs, batch, &c, &c.depth, &c.columns));
  dim_list shape = dims_concat(t, dims_concat(t, *batch, rows), columns);
  dim_list point = dims_concat(t, dims_concat(t, c.batch, &c.rows), &c.columns);
  return end_contraction(t, &c, c.sum, &shape, &point);
}

/* `y` may be NULL. Integers stay exact unless a weight is a fraction. */
static ir_value *weighted_sum(builder *t, data_type dtype, ir_value *x, double x_weight, ir_value *y,
                              double y_weight) {
  bool is_exact = dtype_is_float(dtype) || (x_weight == trunc(x_weight) && y_weight == trunc(y_weight));
  data_type working = is_exact ? dtype : DTYPE_F64;
  ir_value *terms[] = {x, y};
  for (int i = 0; i < 2 && terms[i]; i++) {
    double weight = i ? y_weight : x_weight;
    terms[i] = scalar_convert(t, terms[i], dtype, working);
    if (weight != 1)
      terms[i] = scalar_combine(t, COMBINE_MUL, working, terms[i], scalar_constant(t, working, weight));
  }
  return scalar_convert(t, y ? scalar_combine(t, COMBINE_ADD, working, terms[0], terms[1]) : terms[0],
                        working, dtype);
}

value *compute_gemm(builder *t, value *lhs, value *rhs, value *addend, gemm form) {
  value_expect_rank(t, rhs, 2);
  bool flips_lhs = form.flips_lhs && lhs->shape.count > 1, flips_rhs = form.flips_rhs;
  int summed = lhs->shape.count - 1 - flips_lhs;
  uint32_t row_axes = ~axis_bit(summed);
  dim_list rows = dims_pick(&lhs->shape, row_axes), columns = dims_of(rhs->shape.at[!flips_rhs]);
  const expr *depth =
      size_require_equal(t, lhs->shape.at[summed], rhs->shape.at[flips_rhs], "the inner sizes");
  dim_list shape = dims_concat(t, rows, &columns);
  if (addend) shape_require_broadcast(t, &addend->shape, &shape);

  contraction c = begin_product(t, rows, columns, dims_of(depth), lhs->dtype);
  dim_list point = dims_replace(dims_repeat(c.depth.at[0], lhs->shape.count), row_axes, &c.rows);
  contraction_yield(t, &c, value_load_stored(t, lhs, &point));
  point = flips_rhs ? dims_concat(t, c.columns, &c.depth) : dims_concat(t, c.depth, &c.columns);
  contraction_yield(t, &c, value_load_stored(t, rhs, &point));
  point = dims_concat(t, c.rows, &c.columns);
  ir_value *term = addend && form.beta != 0 ? value_load_broadcast(t, addend, &shape, &point) : NULL;
  ir_value *element = weighted_sum(t, dtype_widened(lhs->dtype), c.sum, form.alpha, term, form.beta);
  return end_contraction(t, &c, element, &shape, &point);
}

value *value_plus(builder *t, value *x, value *addend) {
  if (!addend) return x;
  shape_require_broadcast(t, &addend->shape, &x->shape);
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *element = value_load(t, x, &point);
  ir_value *term = value_load_broadcast_as(t, addend, &x->shape, &point, dtype_widened(x->dtype));
  return end_tensor(t, x->dtype, plus(t, element, term));
}
