/* Ops that only rearrange or repeat elements. */
#include "frontend/onnx/node.h"
#include "frontend/tensor/rank_guesses.h"

value *import_identity(builder *t, node *n) {
  (void)t;
  return n->inputs[0];
}

value *import_flatten(builder *t, node *n) {
  value *x = n->inputs[0];
  int64_t axis = node_int(n, "axis", 1);
  int rank = x->shape.count, cut = axis == rank ? rank : checked_axis(t, axis, rank);
  expr_pool *pool = &t->b->context->exprs;
  dim_list shape = {
      2, {expr_product(pool, x->shape.at, cut), expr_product(pool, x->shape.at + cut, rank - cut)}};
  return value_reshaped(t, x, &shape);
}

static bool is_taken_for_one(builder *t, const expr *size) {
  if (expr_is_constant(size) || size->min > 1 || size->max < 1 || size->divisor > 1) return expr_is(size, 1);
  const bool is_one = !guess_condition(t, size_differs(t, size, size_of(t, 1)), true);
  const char *assumed = arena_format(t->pool, "%s is %s", expr_describe(size), is_one ? "1" : "not 1");
  const expr *distance = expr_max(expr_add_int(size, -1), expr_sub(size_of(t, 1), size));
  size_require(t, is_one ? expr_mul_int(distance, -1) : expr_add_int(distance, -1),
               note_assumption(t, size, assumed));
  return is_one;
}

value *import_squeeze(builder *t, node *n) {
  value *x = n->inputs[0];
  int_list listed = node_moved_ints(n, "axes", 1, 13);
  uint32_t axes = node_axis_set(n, listed, x->shape.count);
  bool has_axes = listed.count || node_optional_input(n, 1);
  dim_list source = dims_repeat(size_of(t, 0), x->shape.count);
  /* The last guess is the first to change, and the axis that is likeliest to be 1 is the batch. */
  for (int i = x->shape.count - 1; i >= 0; i--)
    if (axes >> i & 1)
      size_require_equal(t, x->shape.at[i], size_of(t, 1), "a squeezed size and 1");
    else if (!has_axes && is_taken_for_one(t, x->shape.at[i]))
      axes |= axis_bit(i);
  dim_list shape = dims_pick(&x->shape, ~axes), point = begin_tensor(t, &shape);
  source = dims_replace(source, ~axes, &point);
  return end_view(t, x, &source);
}

value *import_unsqueeze(builder *t, node *n) {
  value *x = n->inputs[0];
  int_list listed = node_moved_ints(n, "axes", 1, 13);
  if (!listed.at) op_fail(t, "its axes are missing");
  dim_list shape = {.count = x->shape.count + listed.count};
  uint32_t axes = node_axis_set(n, listed, shape.count);
  for (int i = 0; i < shape.count; i++) shape.at[i] = size_of(t, 1);
  shape = dims_replace(shape, ~axes, &x->shape);
  return value_reshaped(t, x, &shape);
}

value *import_transpose(builder *t, node *n) {
  int rank = n->inputs[0]->shape.count, order[MAX_RANK];
  int_list listed = node_ints(n, "perm");
  if (listed.at && node_axis_set(n, listed, rank) != axis_range(0, rank))
    op_fail(t, "perm does not list every axis");
  for (int i = 0; i < rank; i++) order[i] = listed.at ? checked_axis(t, listed.at[i], rank) : rank - 1 - i;
  return value_transposed(t, n->inputs[0], order);
}

value *import_expand(builder *t, node *n) {
  value *x = n->inputs[0];
  dim_list wanted = shape_of_sizes(t, node_sizes(n, node_input(n, 1)));
  dim_list shape = shape_broadcast(t, &x->shape, &wanted);
  return value_broadcast(t, x, &shape);
}

value *import_tile(builder *t, node *n) {
  value *x = n->inputs[0];
  return value_tiled(t, x, shape_of_sizes(t, node_sizes(n, node_list(n, node_input(n, 1), x->shape.count))));
}

static const expr *block_size(builder *t, node *n) {
  value_expect_rank(t, n->inputs[0], 4);
  int64_t block = node_required_int(n, "blocksize");
  if (block < 1) op_fail(t, "blocksize must be positive");
  return size_of(t, block);
}

static bool orders_by_channel(node *n) { return NODE_CHOICE(n, "mode", "DCR", "CRD"); }

static value *shuffle_blocks(builder *t, node *n, const dim_list *split, const int *order,
                             const dim_list *joined) {
  return value_reshaped(t, value_transposed(t, value_reshaped(t, n->inputs[0], split), order), joined);
}

value *import_depth_to_space(builder *t, node *n) {
  const expr *block = block_size(t, n), *const *size = n->inputs[0]->shape.at;
  const expr *channels = size_divide_evenly(t, size[1], expr_mul(block, block), "the channels");
  dim_list joined = {4, {size[0], channels, expr_mul(size[2], block), expr_mul(size[3], block)}};
  if (orders_by_channel(n))
    return shuffle_blocks(t, n, &(dim_list){6, {size[0], channels, block, block, size[2], size[3]}},
                          (int[]){0, 1, 4, 2, 5, 3}, &joined);
  return shuffle_blocks(t, n, &(dim_list){6, {size[0], block, block, channels, size[2], size[3]}},
                        (int[]){0, 3, 4, 1, 5, 2}, &joined);
}

value *import_space_to_depth(builder *t, node *n) {
  const expr *block = block_size(t, n), *const *size = n->inputs[0]->shape.at;
  const expr *height = size_divide_evenly(t, size[2], block, "the height");
  const expr *width = size_divide_evenly(t, size[3], block, "the width");
  dim_list split = {6, {size[0], size[1], height, block, width, block}};
  dim_list joined = {4, {size[0], expr_mul(size[1], expr_mul(block, block)), height, width}};
  bool is_channel_first = n->opset >= 28 && orders_by_channel(n);
  return shuffle_blocks(t, n, &split,
                        is_channel_first ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4}, &joined);
}
