/* Ops that move elements, and those that give shapes. */
#include "frontend/tensor/movement.h"
#include "frontend/tosa/ops.h"

enum { REST = -1 }; /* as a size, in MLIR's dialect */

value *tosa_concat(builder *t, node *n) {
  for (int i = 1; i < n->operand_count; i++) operand_alike(n, i, 0);
  return value_concatenated(t, n->operands, n->operand_count, read_int(n, find_attr(n, "axis"), 0));
}

value *tosa_pad(builder *t, node *n) {
  value *x = operand_at(n, 0);
  dim_list amounts[2] = {x->shape, x->shape};
  const size_list given = list_in_operand(n, 1, 2 * x->shape.count, 0);
  for (int i = 0; i < given.count; i++) amounts[i % 2].at[i / 2] = given.at[i];
  return value_padded(t, x, &amounts[0], &amounts[1], PAD_CONSTANT, operand_alike(n, 2, 0), 0);
}

/* Only a size that is known when compiling may be REST. */
static dim_list sizes_or_rest(node *n, int position, int rank) {
  const size_list given =
      list_in_operand(n, position, rank, value_is_known(operand_at(n, position)) ? REST : 0);
  dim_list sizes = {0};
  for (int i = 0; i < rank; i++) dims_append(n->t, &sizes, given.at[i]);
  return sizes;
}

value *tosa_reshape(builder *t, node *n) {
  const int64_t rank = value_count(t, operand_at(n, 1));
  if (rank < 0 || rank > MAX_RANK)
    op_refuse(t, "the rank must be fixed, and at most the limit of %d", MAX_RANK);
  const dim_list sizes = sizes_or_rest(n, 1, (int)rank);
  return value_reshaped_to_fit(t, operand_at(n, 0), &sizes);
}

value *tosa_reverse(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const int axis = axis_in_attr(n);
  dim_list point = begin_tensor(t, &x->shape);
  point.at[axis] = expr_sub(expr_add_int(x->shape.at[axis], -1), point.at[axis]);
  return end_view(t, x, &point);
}

value *tosa_slice(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const int rank = x->shape.count;
  const dim_list firsts = shape_of_sizes(t, list_in_operand(n, 1, rank, 0)),
                 steps = dims_repeat(size_of(t, 1), rank);
  dim_list shape = sizes_or_rest(n, 2, rank);
  for (int i = 0; i < rank; i++) {
    const expr *rest = expr_sub(x->shape.at[i], firsts.at[i]);
    shape.at[i] = size_require_valid(t, expr_is(shape.at[i], REST) ? rest : shape.at[i]);
    size_require(t, expr_sub(rest, shape.at[i]), "the slice ends past its input");
  }
  return value_sliced(t, x, &shape, &firsts, &steps);
}

value *tosa_tile(builder *t, node *n) {
  value *x = operand_at(n, 0);
  return value_tiled(t, x, shape_of_sizes(t, list_in_operand(n, 1, x->shape.count, 0)));
}

value *tosa_transpose(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const dim_list given = sizes_in_attr(n, "perms", x->shape.count, 0);
  int order[MAX_RANK];
  uint32_t named = 0;
  for (int i = 0; i < given.count; i++)
    named |= axis_bit(order[i] = checked_axis(t, given.at[i]->constant, given.count));
  if (named != axis_range(0, given.count)) op_fail(t, "'perms' names an axis twice");
  return value_transposed(t, x, order);
}

/* From [batch, rows] to [batch, rows, 1]. */
static value *row_indices(builder *t, node *n) {
  value *indices = operand_at(n, 1);
  value_expect_rank(t, operand_at(n, 0), 3);
  value_expect_rank(t, indices, 2);
  return value_reshaped(t, indices,
                        &(dim_list){3, {indices->shape.at[0], indices->shape.at[1], size_of(t, 1)}});
}

value *tosa_gather(builder *t, node *n) {
  return value_gathered_slices(t, operand_at(n, 0), row_indices(t, n), 1, 1);
}

value *tosa_scatter(builder *t, node *n) {
  value *x = operand_at(n, 0), *indices = row_indices(t, n);
  const expr *batch = size_require_equal(t, indices->shape.at[0], x->shape.at[0], "the batch sizes");
  indices = value_broadcast(t, indices, &(dim_list){3, {batch, indices->shape.at[1], x->shape.at[2]}});
  return value_scattered_elements(t, x, indices, operand_alike(n, 2, 0), 1, SCATTER_REPLACE);
}

value *tosa_dim(builder *t, node *n) {
  const dim_list one = dims_of(size_of(t, 1));
  return value_of_integers(t, DTYPE_I64, &one, &operand_at(n, 0)->shape.at[axis_in_attr(n)]);
}
