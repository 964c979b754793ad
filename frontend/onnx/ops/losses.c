/* The losses of a classifier whose classes lie along axis 1. */
#include "frontend/onnx/ops/statistics.h"

enum { REDUCTION_MEAN, REDUCTION_SUM, REDUCTION_NONE };

/* Each target's weight, times the negated score of its class unless `scores` is NULL. */
static value *weigh_targets(node *n, value *scores, const expr *classes) {
  value *targets = n->inputs[1], *weights = node_optional_input_alike(n, 2);
  onnx_dtype dtype = n->inputs[0]->dtype;
  dim_list point = begin_tensor(n, &targets->shape);
  ir_value *target = scalar_convert(n, value_load(n, targets, &point), targets->dtype, ONNX_INT64);
  ir_value *is_ignored = build_bool(n->b, false);
  if (node_attribute(n, "ignore_index", ATTRIBUTE_INT))
    is_ignored = scalar_equal(n, target, build_int(n->b, target->type, node_int(n, "ignore_index", 0)));
  target = build_select(n->b, is_ignored, scalar_like(n, target, 0), target);
  dim_list which = dims_of(build_checked_index(n->b, target, classes));
  ir_value *result = weights ? value_load(n, weights, &which) : scalar_constant(n, dtype_widened(dtype), 1);
  if (scores) {
    dim_list source = dims_replace(dims_repeat(which.at[0], point.count + 1), ~axis_range(1, 2), &point);
    result = times(n, result, apply(n, OP_NEGF, value_load(n, scores, &source)));
  }
  return end_wide_tensor(n, dtype, build_select(n->b, is_ignored, scalar_like(n, result, 0), result));
}

static void check_operands(node *n, const value *scores) {
  value *targets = node_input(n, 1), *weights = node_optional_input(n, 2);
  dim_list others = dims_pick(&scores->shape, ~axis_range(1, 2));
  node_expect_integers(n, targets);
  node_expect_rank(n, targets, others.count, others.count);
  for (int i = 0; i < others.count; i++)
    size_require_equal(n, others.at[i], targets->shape.at[i], "the sizes of the scores and the targets");
  size_require_elements(n, scores->shape.at[1], &others, "there are no classes");
  if (!weights) return;
  node_expect_rank(n, weights, 1, 1);
  size_require_equal(n, weights->shape.at[0], scores->shape.at[1], "the numbers of weights and classes");
}

void import_loss(node *n) {
  value *scores = n->inputs[0];
  node_expect_rank(n, scores, 2, ONNX_MAX_RANK);
  check_operands(n, scores);
  if (n->kind == KIND_SoftmaxCrossEntropyLoss)
    scores = n->outputs[1] = compute_log_softmax(n, scores, axis_range(1, 2));
  int reduction = node_choice(n, "reduction", (const char *const[]){"mean", "sum", "none", NULL});
  statistic sum = {.axes = axis_range(0, scores->shape.count - 1), .drops_axes = true};
  value *loss = weigh_targets(n, scores, scores->shape.at[1]);
  if (reduction != REDUCTION_NONE) loss = compute_statistic(n, loss, sum);
  if (reduction == REDUCTION_MEAN) {
    value *weight = compute_statistic(n, weigh_targets(n, NULL, scores->shape.at[1]), sum);
    begin_tensor(n, &loss->shape);
    ir_value *total = value_load_single(n, loss);
    loss = end_tensor(n, loss->dtype, over(n, total, value_load_single(n, weight)));
  }
  n->outputs[0] = loss;
}
