/* Convolutions and pools. */
#include "frontend/onnx/node.h"

/* A list attribute of `count` items, each at least `least`. If absent, each is `least`. */
static dim_list window_attribute(builder *t, node *n, const char *name, int count, int64_t least) {
  int_list given = node_ints(n, name);
  if (given.count && given.count != count)
    op_fail(t, "%s has %d items, but needs %d", name, given.count, count);
  dim_list items = dims_repeat(size_of(t, least), count);
  for (int i = 0; i < given.count; i++) {
    if (given.at[i] < least) op_fail(t, "%s has an item below %lld", name, (long long)least);
    items.at[i] = size_of(t, given.at[i]);
  }
  return items;
}

/* Sets no output and no automatic padding. */
static window window_over(builder *t, node *n, const dim_list *input, dim_list kernel) {
  int rank = input->count;
  window w = {.input = *input, .kernel = kernel, .output.count = rank};
  w.strides = window_attribute(t, n, "strides", rank, 1);
  w.dilations = window_attribute(t, n, "dilations", rank, 1);
  if (*node_string(n, "auto_pad", ""))
    w.padding = NODE_CHOICE(n, "auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER");
  dim_list pads = window_attribute(t, n, "pads", 2 * rank, 0);
  if (w.padding != PADDING_EXPLICIT) pads = dims_repeat(size_of(t, 0), 2 * rank);
  w.before = dims_slice(&pads, 0, rank);
  w.after = dims_slice(&pads, rank, 2 * rank);
  return w;
}

/* The same over the spatial axes of `x`. `weights` is NULL for a pool. */
static window window_read(builder *t, node *n, const value *x, const value *weights) {
  value_expect_ranks(t, x, 3, MAX_RANK);
  dim_list input = dims_slice(&x->shape, 2, x->shape.count);
  dim_list kernel = window_attribute(t, n, "kernel_shape", input.count, 1);
  bool has_kernel = node_ints(n, "kernel_shape").count;
  if (!weights && !has_kernel) op_fail(t, "the attribute 'kernel_shape' is missing");
  if (weights) value_expect_rank(t, weights, x->shape.count);
  for (int i = 0; weights && i < input.count; i++) {
    const expr *size = weights->shape.at[2 + i];
    kernel.at[i] =
        has_kernel ? size_require_equal(t, kernel.at[i], size, "kernel_shape and the weights' size") : size;
  }
  return window_over(t, n, &input, kernel);
}

value *node_convolve(builder *t, node *n, value *x, value *weights, value *bias) {
  window w = window_read(t, n, x, weights);
  return compute_convolution(t, x, weights, bias, &w, node_int(n, "group", 1));
}

value *import_conv(builder *t, node *n) {
  return node_convolve(t, n, n->inputs[0], node_input_alike(n, 1), node_optional_input_alike(n, 2));
}

value *import_deform_conv(builder *t, node *n) {
  value *x = n->inputs[0], *weights = node_input_alike(n, 1), *bias = node_optional_input_alike(n, 3);
  window w = window_read(t, n, x, weights);
  deformation by = {node_input_alike(n, 2), node_optional_input_alike(n, 4), node_int(n, "offset_group", 1)};
  return compute_deformed_convolution(t, x, weights, bias, &w, node_int(n, "group", 1), by);
}

static void size_transposed_output(builder *t, node *n, window *w) {
  int rank = w->input.count;
  dim_list extra = window_attribute(t, n, "output_padding", rank, 0);
  int_list wanted = node_ints(n, "output_shape");
  if (wanted.count && wanted.count != rank && wanted.count != rank + 2)
    op_fail(t, "output_shape needs one size per spatial axis");
  for (int i = 0; i < rank; i++) {
    const expr *full = expr_mul(expr_add_int(w->input.at[i], -1), w->strides.at[i]);
    full = expr_add(expr_add(full, window_span(w, i)), extra.at[i]);
    const expr *size = wanted.count                       ? size_of(t, wanted.at[wanted.count - rank + i])
                       : w->padding >= PADDING_SAME_UPPER ? expr_mul(w->input.at[i], w->strides.at[i])
                                                          : NULL;
    if (size) window_share_padding(w, i, expr_max_int(expr_sub(full, size), 0));
    w->output.at[i] = size ? size : expr_sub(full, expr_add(w->before.at[i], w->after.at[i]));
  }
}

value *import_conv_transpose(builder *t, node *n) {
  value *x = n->inputs[0], *weights = node_input_alike(n, 1), *bias = node_optional_input_alike(n, 2);
  window w = window_read(t, n, x, weights);
  size_transposed_output(t, n, &w);
  return compute_transposed_convolution(t, x, weights, bias, &w, node_int(n, "group", 1));
}

value *import_col2im(builder *t, node *n) {
  value *x = n->inputs[0];
  value_expect_rank(t, x, 3);
  dim_list image = shape_of_sizes(t, node_sizes(n, node_input(n, 1)));
  window w = window_over(t, n, &image, shape_of_sizes(t, node_sizes(n, node_input(n, 2))));
  if (w.kernel.count != image.count) op_fail(t, "image_shape and block_shape differ in length");
  return compute_overlapped_blocks(t, x, w);
}

static value *pool_norms(builder *t, node *n, const window *w) {
  int64_t order = node_int(n, "p", 2);
  if (order < 1) op_fail(t, "p must be positive");
  return compute_pool(t, n->inputs[0], w, POOL_NORM, (double)order);
}

value *import_pool(builder *t, node *n) {
  value *x = n->inputs[0];
  window w = window_read(t, n, x, NULL);
  window_slide(t, &w, node_int(n, "ceil_mode", 0));
  pool_kind kind = POOL_MAX;
  if (n->kind == KIND_AveragePool) kind = node_int(n, "count_include_pad", 0) ? POOL_PADDED_MEAN : POOL_MEAN;
  value *y = n->kind == KIND_LpPool ? pool_norms(t, n, &w) : compute_pool(t, x, &w, kind, 1);
  if (n->kind != KIND_MaxPool) return y;
  bool is_column_major = node_int(n, "storage_order", 0);
  if (node_wants_output(n, 1)) n->outputs[1] = find_window_maxima(t, x, &w, y, is_column_major);
  return y;
}

value *import_global_pool(builder *t, node *n) {
  value *x = n->inputs[0];
  value_expect_ranks(t, x, 2, MAX_RANK);
  if (n->kind == KIND_GlobalLpPool) {
    dim_list size = dims_slice(&x->shape, 2, x->shape.count);
    dim_list ones = dims_repeat(size_of(t, 1), size.count), zeros = dims_repeat(size_of(t, 0), size.count);
    return pool_norms(t, n, &(window){size, size, ones, ones, ones, zeros, zeros, PADDING_VALID, false});
  }
  statistic recipe = n->kind == KIND_GlobalMaxPool ? (statistic){.combine = COMBINE_MAX}
                                                   : (statistic){.finish = FINISH_MEAN};
  recipe.axes = axis_range(2, x->shape.count);
  return compute_statistic(t, x, recipe);
}
