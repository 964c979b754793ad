/* Ops that only rearrange or repeat elements: each is a map that loads at a computed point. */
#include "frontend/onnx/ops/views.h"

#include "frontend/onnx/read_back.h"
#include "frontend/onnx/sizes.h"

void import_identity(node *n) { n->outputs[0] = n->inputs[0]; }

void import_flatten(node *n) {
  value *x = n->inputs[0];
  int64_t axis = node_int(n, "axis", 1);
  int rank = x->shape.count, cut = axis == rank ? rank : node_axis(n, axis, rank);
  expr_pool *pool = &n->b->context->exprs;
  dim_list shape = {
      2, {expr_product(pool, x->shape.at, cut), expr_product(pool, x->shape.at + cut, rank - cut)}};
  n->outputs[0] = value_reshaped(n, x, &shape);
}

void import_squeeze(node *n) {
  value *x = n->inputs[0];
  int_list listed = node_moved_ints(n, "axes", 1, 13);
  uint32_t axes = node_axis_set(n, listed, x->shape.count);
  bool has_axes = listed.count || node_optional_input(n, 1);
  dim_list source = x->shape;
  for (int i = 0; i < x->shape.count; i++) {
    const expr *size = x->shape.at[i];
    if (!has_axes && size->min <= 1 && size->max >= 1) {
      refuse_if_read_back(n, size);
      if (!expr_is(size, 1))
        node_refuse(n, "without axes, its rank depends on whether %s is 1; bound that with --dim",
                    expr_describe(size));
      axes |= UINT32_C(1) << i;
    }
    if (axes >> i & 1)
      source.at[i] = expr_add_int(size_require_equal(n, size, size_of(n, 1), "a squeezed size and 1"), -1);
  }
  dim_list shape = dims_pick(&x->shape, ~axes), point = begin_tensor(n, &shape);
  source = dims_replace(source, ~axes, &point);
  n->outputs[0] = end_view(n, x, &source);
}

void import_unsqueeze(node *n) {
  value *x = n->inputs[0];
  int_list listed = node_moved_ints(n, "axes", 1, 13);
  if (!listed.at) node_fail(n, "its axes are missing");
  dim_list shape = {.count = x->shape.count + listed.count};
  uint32_t axes = node_axis_set(n, listed, shape.count);
  for (int i = 0; i < shape.count; i++) shape.at[i] = size_of(n, 1);
  shape = dims_replace(shape, ~axes, &x->shape);
  n->outputs[0] = value_reshaped(n, x, &shape);
}

value *value_transposed(node *n, value *x, const int *order) {
  dim_list shape = x->shape, source = x->shape;
  for (int i = 0; i < shape.count; i++) shape.at[i] = x->shape.at[order[i]];
  dim_list point = begin_tensor(n, &shape);
  for (int i = 0; i < shape.count; i++) source.at[order[i]] = point.at[i];
  return end_view(n, x, &source);
}

value *value_at(node *n, value *x, int axis, const expr *position) {
  uint32_t others = ~axis_range(axis, axis + 1);
  dim_list shape = dims_pick(&x->shape, others), point = begin_tensor(n, &shape);
  point = dims_replace(dims_repeat(position, x->shape.count), others, &point);
  return end_view(n, x, &point);
}

void import_transpose(node *n) {
  int rank = n->inputs[0]->shape.count, order[ONNX_MAX_RANK];
  int_list listed = node_ints(n, "perm");
  if (listed.at && node_axis_set(n, listed, rank) != axis_range(0, rank))
    node_fail(n, "perm does not list every axis");
  for (int i = 0; i < rank; i++) order[i] = listed.at ? node_axis(n, listed.at[i], rank) : rank - 1 - i;
  n->outputs[0] = value_transposed(n, n->inputs[0], order);
}

void import_expand(node *n) {
  value *x = n->inputs[0];
  dim_list wanted = shape_of_sizes(n, node_sizes(n, node_input(n, 1)));
  dim_list shape = shape_broadcast(n, &x->shape, &wanted), point = begin_tensor(n, &shape);
  dim_list source = point_broadcast(&x->shape, &shape, &point);
  n->outputs[0] = end_view(n, x, &source);
}

void import_tile(node *n) {
  value *x = n->inputs[0];
  dim_list shape = shape_of_sizes(n, node_sizes(n, node_list(n, node_input(n, 1), x->shape.count)));
  for (int i = 0; i < shape.count; i++) shape.at[i] = expr_mul(shape.at[i], x->shape.at[i]);
  dim_list point = begin_tensor(n, &shape);
  for (int i = 0; i < shape.count; i++) point.at[i] = expr_mod(point.at[i], x->shape.at[i]);
  n->outputs[0] = end_view(n, x, &point);
}

static const expr *block_size(node *n) {
  node_expect_rank(n, n->inputs[0], 4, 4);
  int64_t block = node_required_int(n, "blocksize");
  if (block < 1) node_fail(n, "blocksize must be positive");
  return size_of(n, block);
}

static bool orders_by_channel(node *n) {
  return node_choice(n, "mode", (const char *const[]){"DCR", "CRD", NULL});
}

static value *shuffle_blocks(node *n, const dim_list *split, const int *order, const dim_list *joined) {
  return value_reshaped(n, value_transposed(n, value_reshaped(n, n->inputs[0], split), order), joined);
}

void import_depth_to_space(node *n) {
  const expr *block = block_size(n), *const *size = n->inputs[0]->shape.at;
  const expr *channels = size_divide_evenly(n, size[1], expr_mul(block, block), "the channels");
  dim_list joined = {4, {size[0], channels, expr_mul(size[2], block), expr_mul(size[3], block)}};
  if (orders_by_channel(n))
    n->outputs[0] = shuffle_blocks(n, &(dim_list){6, {size[0], channels, block, block, size[2], size[3]}},
                                   (int[]){0, 1, 4, 2, 5, 3}, &joined);
  else
    n->outputs[0] = shuffle_blocks(n, &(dim_list){6, {size[0], block, block, channels, size[2], size[3]}},
                                   (int[]){0, 3, 4, 1, 5, 2}, &joined);
}

void import_space_to_depth(node *n) {
  const expr *block = block_size(n), *const *size = n->inputs[0]->shape.at;
  const expr *height = size_divide_evenly(n, size[2], block, "the height");
  const expr *width = size_divide_evenly(n, size[3], block, "the width");
  dim_list split = {6, {size[0], size[1], height, block, width, block}};
  dim_list joined = {4, {size[0], expr_mul(size[1], expr_mul(block, block)), height, width}};
  bool is_channel_first = n->opset >= 28 && orders_by_channel(n);
  n->outputs[0] = shuffle_blocks(
      n, &split, is_channel_first ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4}, &joined);
}
