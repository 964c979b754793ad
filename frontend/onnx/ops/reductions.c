/* The Reduce ops, and those that search, scan or sort along an axis. */
#include "frontend/onnx/node.h"

/* Of the Reduce ops. What is not listed is a plain sum. */
static const statistic recipes[KIND_COUNT] = {[KIND_ReduceL1] = {.term = TERM_ABSOLUTE},
                                              [KIND_ReduceL2] = {.term = TERM_SQUARE, .finish = FINISH_ROOT},
                                              [KIND_ReduceLogSum] = {.finish = FINISH_LOG},
                                              [KIND_ReduceMax] = {.combine = COMBINE_MAX},
                                              [KIND_ReduceMean] = {.finish = FINISH_MEAN},
                                              [KIND_ReduceMin] = {.combine = COMBINE_MIN},
                                              [KIND_ReduceProd] = {.combine = COMBINE_MUL},
                                              [KIND_ReduceSumSquare] = {.term = TERM_SQUARE}};

value *import_reduce(builder *t, node *n) {
  value *x = n->inputs[0];
  int_list axes = node_moved_ints(n, "axes", 1, n->kind == KIND_ReduceSum ? 13 : 18);
  statistic recipe = recipes[n->kind];
  bool none_means_none = node_int(n, "noop_with_empty_axes", 0);
  recipe.axes =
      axes.count || none_means_none ? node_axis_set(n, axes, x->shape.count) : axis_range(0, x->shape.count);
  recipe.drops_axes = !node_int(n, "keepdims", 1);
  /* A mean fits its type even where the sum does not. */
  if (recipe.finish == FINISH_MEAN && !dtype_is_float(x->dtype) && dtype_bytes(x->dtype) < 8)
    x = value_converted(t, x, DTYPE_I64);
  value *result = (n->kind == KIND_ReduceLogSumExp ? compute_log_sum_exp : compute_statistic)(t, x, recipe);
  return value_converted(t, result, n->inputs[0]->dtype);
}

value *import_real_reduce(builder *t, node *n) { return import_through_floats(t, n, import_reduce); }

value *import_arg_extremum(builder *t, node *n) {
  value *x = n->inputs[0];
  int axis = node_axis_of(n, x, 0);
  statistic recipe = {.axes = axis_bit(axis),
                      .combine = n->kind == KIND_ArgMax ? COMBINE_MAX : COMBINE_MIN,
                      .drops_axes = !node_int(n, "keepdims", 1)};
  value *y = find_extremum(t, x, recipe, node_int(n, "select_last_index", 0));
  size_require_elements(t, x->shape.at[axis], &y->shape, "an empty axis has no extremum");
  return y;
}

value *import_hardmax(builder *t, node *n) {
  value *x = n->inputs[0];
  uint32_t axes = node_softmax_axes(n);
  value *first = find_extremum(t, x, (statistic){.axes = axes, .combine = COMBINE_MAX}, false);
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *position = scalar_i64(t, position_within(t, x, axes, &point));
  ir_value *is_first = scalar_equal(t, position, load_statistic(t, first, &point));
  return end_tensor(t, x->dtype, scalar_convert(t, is_first, DTYPE_BOOL, x->dtype));
}

value *import_cumulative(builder *t, node *n) {
  value *x = n->inputs[0];
  int axis = checked_axis(t, node_constant_int(n, node_input(n, 1)), x->shape.count);
  scan_kind kind = {n->kind == KIND_CumSum ? COMBINE_ADD : COMBINE_MUL, node_int(n, "exclusive", 0),
                    node_int(n, "reverse", 0)};
  return value_scanned(t, x, axis, kind);
}

value *import_log_cumulative(builder *t, node *n) {
  return value_log_scanned(t, n->inputs[0], node_axis_of(n, n->inputs[0], 0));
}

value *import_top_k(builder *t, node *n) {
  value *x = n->inputs[0];
  int axis = node_axis_of(n, x, -1);
  const expr *count = n->opset < 10 ? size_of(t, node_required_int(n, "k")) : node_size(n, node_input(n, 1));
  count = size_require_valid(t, count);
  size_require(t, expr_sub(x->shape.at[axis], count), "k is larger than the axis");
  bool is_descending = n->opset < 11 || node_int(n, "largest", 1);
  if (n->opset >= 11) node_int(n, "sorted", 1); /* any order will do where it is 0 */
  n->outputs[1] = positions_by_key(t, x, axis, count, is_descending);
  return value_at_positions(t, x, axis, n->outputs[1]);
}
