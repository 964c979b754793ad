#include "frontend/onnx/ops/contraction.h"

#include <math.h>

static dim_list batch_of(const value *operand) {
  return dims_slice(&operand->shape, 0, operand->shape.count - 2);
}

/* `first` and `second` index the matrix, and one is empty for a vector. */
static ir_value *load_operand(node *n, value *operand, const dim_list *batch, const contraction *c,
                              const dim_list *first, const dim_list *second) {
  dim_list own_batch = batch_of(operand);
  dim_list point =
      dims_concat(n, dims_concat(n, point_broadcast(&own_batch, batch, &c->batch), first), second);
  return value_load_stored(n, operand, &point);
}

value *compute_matmul(node *n, value *lhs, value *rhs) {
  node_expect_rank(n, lhs, 1, ONNX_MAX_RANK);
  node_expect_rank(n, rhs, 1, ONNX_MAX_RANK);
  int lhs_rank = lhs->shape.count, rhs_rank = rhs->shape.count;
  dim_list lhs_batch = batch_of(lhs), rhs_batch = batch_of(rhs);
  core_space space = {0};
  dim_list *batch = &space.groups[GROUP_BATCH], *rows = &space.groups[GROUP_ROWS],
           *columns = &space.groups[GROUP_COLUMNS];
  *batch = shape_broadcast(n, &lhs_batch, &rhs_batch);
  if (lhs_rank > 1) *rows = dims_of(lhs->shape.at[lhs_rank - 2]);
  if (rhs_rank > 1) *columns = dims_of(rhs->shape.at[rhs_rank - 1]);
  space.groups[GROUP_DEPTH] = dims_of(
      size_require_equal(n, lhs->shape.at[lhs_rank - 1], rhs->shape.at[rhs_batch.count], "the inner sizes"));

  contraction c = begin_contraction(n, &space, lhs->dtype);
  contraction_yield(n, &c, load_operand(n, lhs, batch, &c, &c.rows, &c.depth));
  contraction_yield(n, &c, load_operand(n, rhs, batch, &c, &c.depth, &c.columns));
  dim_list shape = dims_concat(n, dims_concat(n, *batch, rows), columns);
  dim_list point = dims_concat(n, dims_concat(n, c.batch, &c.rows), &c.columns);
  return end_contraction(n, &c, c.sum, &shape, &point);
}

void import_matmul(node *n) { n->outputs[0] = compute_matmul(n, n->inputs[0], node_input_alike(n, 1)); }

/* `y` may be NULL. Integers stay exact unless a weight is a fraction. */
static ir_value *weighted_sum(node *n, onnx_dtype dtype, ir_value *x, double x_weight, ir_value *y,
                              double y_weight) {
  bool is_exact = dtype_is_float(dtype) || (x_weight == trunc(x_weight) && y_weight == trunc(y_weight));
  onnx_dtype working = is_exact ? dtype : ONNX_DOUBLE;
  ir_value *terms[] = {x, y};
  for (int i = 0; i < 2 && terms[i]; i++) {
    double weight = i ? y_weight : x_weight;
    terms[i] = scalar_convert(n, terms[i], dtype, working);
    if (weight != 1)
      terms[i] = scalar_combine(n, COMBINE_MUL, working, terms[i], scalar_constant(n, working, weight));
  }
  return scalar_convert(n, y ? scalar_combine(n, COMBINE_ADD, working, terms[0], terms[1]) : terms[0],
                        working, dtype);
}

value *compute_gemm(node *n, value *lhs, value *rhs, value *addend, gemm form) {
  node_expect_rank(n, rhs, 2, 2);
  bool flips_lhs = form.flips_lhs && lhs->shape.count > 1, flips_rhs = form.flips_rhs;
  int summed = lhs->shape.count - 1 - flips_lhs;
  uint32_t row_axes = ~axis_range(summed, summed + 1);
  core_space space = {0};
  space.groups[GROUP_ROWS] = dims_pick(&lhs->shape, row_axes);
  space.groups[GROUP_COLUMNS] = dims_of(rhs->shape.at[!flips_rhs]);
  space.groups[GROUP_DEPTH] =
      dims_of(size_require_equal(n, lhs->shape.at[summed], rhs->shape.at[flips_rhs], "the inner sizes"));
  dim_list shape = dims_concat(n, space.groups[GROUP_ROWS], &space.groups[GROUP_COLUMNS]);
  if (addend) shape_require_broadcast(n, &addend->shape, &shape);

  contraction c = begin_contraction(n, &space, lhs->dtype);
  dim_list point = dims_replace(dims_repeat(c.depth.at[0], lhs->shape.count), row_axes, &c.rows);
  contraction_yield(n, &c, value_load_stored(n, lhs, &point));
  point = flips_rhs ? dims_concat(n, c.columns, &c.depth) : dims_concat(n, c.depth, &c.columns);
  contraction_yield(n, &c, value_load_stored(n, rhs, &point));
  point = dims_concat(n, c.rows, &c.columns);
  ir_value *term = addend && form.beta != 0 ? value_load_broadcast(n, addend, &shape, &point) : NULL;
  ir_value *element = weighted_sum(n, dtype_widened(lhs->dtype), c.sum, form.alpha, term, form.beta);
  return end_contraction(n, &c, element, &shape, &point);
}

void import_gemm(node *n) {
  value *lhs = n->inputs[0], *rhs = node_input_alike(n, 1), *addend = node_optional_input_alike(n, 2);
  node_expect_rank(n, lhs, n->opset < 29 ? 2 : 1, n->opset < 29 ? 2 : ONNX_MAX_RANK);
  gemm form = {node_int(n, "transA", 0), node_int(n, "transB", 0), node_real(n, "alpha", 1),
               node_real(n, "beta", 1)};
  n->outputs[0] = compute_gemm(n, lhs, rhs, addend, form);
}
