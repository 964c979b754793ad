/* The losses of a classifier whose classes lie along axis 1. */
#include "frontend/onnx/node.h"

enum { REDUCTION_MEAN, REDUCTION_SUM, REDUCTION_NONE };

/* Each target's weight, times the negated score of its class unless `scores` is NULL. */
static value *weigh_targets(builder *t, node *n, value *scores, const expr *classes) {
  value *targets = n->inputs[1], *weights = node_optional_input_alike(n, 2);
  data_type dtype = n->inputs[0]->dtype;
  dim_list point = begin_tensor(t, &targets->shape);
  ir_value *target = value_load_as(t, targets, &point, DTYPE_I64);
  ir_value *is_ignored = build_bool(t->b, false);
  if (node_attribute(n, "ignore_index", ATTRIBUTE_INT))
    is_ignored = scalar_equal(t, target, build_int(t->b, target->type, node_int(n, "ignore_index", 0)));
  target = build_select(t->b, is_ignored, scalar_like(t, target, 0), target);
  dim_list which = dims_of(build_checked_index(t->b, target, classes));
  ir_value *result = weights ? value_load(t, weights, &which) : scalar_constant(t, dtype_widened(dtype), 1);
  if (scores) {
    dim_list source = dims_replace(dims_repeat(which.at[0], point.count + 1), ~axis_range(1, 2), &point);
    result = times(t, result, apply(t, OP_NEGF, value_load(t, scores, &source)));
  }
  return end_wide_tensor(t, dtype, build_select(t->b, is_ignored, scalar_like(t, result, 0), result));
}

static void check_operands(builder *t, node *n, const value *scores) {
  value *targets = node_input(n, 1), *weights = node_optional_input(n, 2);
  dim_list others = dims_pick(&scores->shape, ~axis_range(1, 2));
  value_expect_integers(t, targets);
  value_expect_rank(t, targets, others.count);
  for (int i = 0; i < others.count; i++)
    size_require_equal(t, others.at[i], targets->shape.at[i], "the sizes of the scores and the targets");
  size_require_elements(t, scores->shape.at[1], &others, "there are no classes");
  if (!weights) return;
  value_expect_shape(t, weights, dims_of(scores->shape.at[1]), "the numbers of weights and classes");
}

value *import_loss(builder *t, node *n) {
  value *scores = n->inputs[0];
  value_expect_ranks(t, scores, 2, MAX_RANK);
  check_operands(t, n, scores);
  if (n->kind == KIND_SoftmaxCrossEntropyLoss)
    scores = n->outputs[1] = compute_log_softmax(t, scores, axis_range(1, 2));
  int reduction = NODE_CHOICE(n, "reduction", "mean", "sum", "none");
  statistic sum = {.axes = axis_range(0, scores->shape.count - 1), .drops_axes = true};
  value *loss = weigh_targets(t, n, scores, scores->shape.at[1]);
  if (reduction != REDUCTION_NONE) loss = compute_statistic(t, loss, sum);
  if (reduction == REDUCTION_MEAN) {
    value *weight = compute_statistic(t, weigh_targets(t, n, NULL, scores->shape.at[1]), sum);
    begin_tensor(t, &loss->shape);
    ir_value *total = value_load_single(t, loss);
    loss = end_tensor(t, loss->dtype, over(t, total, value_load_single(t, weight)));
  }
  return loss;
}
