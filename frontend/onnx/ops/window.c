#include "frontend/onnx/ops/window.h"

dim_list window_attribute(node *n, const char *name, int count, int64_t least) {
  int_list given = node_ints(n, name);
  if (given.count && given.count != count)
    node_fail(n, "%s has %d items, but needs %d", name, given.count, count);
  dim_list items = dims_repeat(size_of(n, least), count);
  for (int i = 0; i < given.count; i++) {
    if (given.at[i] < least) node_fail(n, "%s has an item below %lld", name, (long long)least);
    items.at[i] = size_of(n, given.at[i]);
  }
  return items;
}

window window_over(node *n, const dim_list *input, dim_list kernel) {
  int rank = input->count;
  window w = {.input = *input, .kernel = kernel, .output.count = rank};
  w.strides = window_attribute(n, "strides", rank, 1);
  w.dilations = window_attribute(n, "dilations", rank, 1);
  static const char *const paddings[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
  w.padding = *node_string(n, "auto_pad", "") ? node_choice(n, "auto_pad", paddings) : PADDING_EXPLICIT;
  dim_list pads = window_attribute(n, "pads", 2 * rank, 0);
  if (w.padding != PADDING_EXPLICIT) pads = dims_repeat(size_of(n, 0), 2 * rank);
  w.before = dims_slice(&pads, 0, rank);
  w.after = dims_slice(&pads, rank, 2 * rank);
  return w;
}

window window_read(node *n, const value *x, const value *weights) {
  node_expect_rank(n, x, 3, ONNX_MAX_RANK);
  dim_list input = dims_slice(&x->shape, 2, x->shape.count);
  dim_list kernel = window_attribute(n, "kernel_shape", input.count, 1);
  bool has_kernel = node_ints(n, "kernel_shape").count;
  if (!weights && !has_kernel) node_fail(n, "the attribute 'kernel_shape' is missing");
  if (weights) node_expect_rank(n, weights, x->shape.count, x->shape.count);
  for (int i = 0; weights && i < input.count; i++) {
    const expr *size = weights->shape.at[2 + i];
    kernel.at[i] =
        has_kernel ? size_require_equal(n, kernel.at[i], size, "kernel_shape and the weights' size") : size;
  }
  return window_over(n, &input, kernel);
}

const expr *window_span(const window *w, int axis) {
  return expr_add_int(expr_mul(expr_add_int(w->kernel.at[axis], -1), w->dilations.at[axis]), 1);
}

void window_share_padding(window *w, int axis, const expr *total) {
  const expr *lesser = expr_div_int(total, 2);
  w->before.at[axis] = w->padding == PADDING_SAME_UPPER ? lesser : expr_sub(total, lesser);
  w->after.at[axis] = expr_sub(total, w->before.at[axis]);
}

void window_slide(node *n, window *w, bool rounds_up) {
  w->may_overhang = rounds_up && w->padding == PADDING_EXPLICIT;
  for (int i = 0; i < w->input.count; i++) {
    const expr *size = w->input.at[i], *stride = w->strides.at[i], *span = window_span(w, i);
    if (w->padding >= PADDING_SAME_UPPER) {
      w->output.at[i] = expr_ceil_div(size, stride);
      const expr *covered = expr_add(expr_mul(expr_add_int(w->output.at[i], -1), stride), span);
      window_share_padding(w, i, expr_max_int(expr_sub(covered, size), 0));
      continue;
    }
    const expr *reach = expr_add(size, w->before.at[i]),
               *room = expr_sub(expr_add(reach, w->after.at[i]), span);
    const expr *count = expr_add_int((w->may_overhang ? expr_ceil_div : expr_div)(room, stride), 1);
    /* No window starts in the padding at the end. */
    w->output.at[i] = w->may_overhang ? expr_min(count, expr_ceil_div(reach, stride)) : count;
    size_require(n, w->output.at[i],
                 arena_format(n->pool, "a window of %s does not fit a size of %s", expr_describe(span),
                              expr_describe(size)));
  }
}

dim_list window_source(node *n, const window *w, const expr *image, const expr *channel,
                       const dim_list *position, const dim_list *tap, ir_value **out_is_inside) {
  dim_list source = {2, {image, channel}};
  ir_value *is_inside = NULL;
  for (int i = 0; i < w->input.count; i++) {
    const expr *index =
        expr_add(expr_mul(position->at[i], w->strides.at[i]), expr_mul(tap->at[i], w->dilations.at[i]));
    index = expr_sub(index, w->before.at[i]);
    if (!expr_is(w->before.at[i], 0))
      is_inside = build_and(n->b, is_inside, build_less(n->b, size_of(n, -1), index));
    if (!expr_is(w->after.at[i], 0) || w->may_overhang)
      is_inside = build_and(n->b, is_inside, build_less(n->b, index, w->input.at[i]));
    dims_append(n, &source, index);
  }
  *out_is_inside = is_inside;
  return source;
}
