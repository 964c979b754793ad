/* Softmax and the norms: a map for each statistic, and one that applies them. */
#include "frontend/tensor/reductions.h"

#include <math.h>

ir_value *load_centered(builder *t, value *x, value *center, const dim_list *point) {
  ir_value *element = value_load(t, x, point);
  return center ? minus(t, element, load_statistic(t, center, point)) : element;
}

value *compute_softmax(builder *t, value *x, uint32_t axes, bool zeroes_masked_rows) {
  value *peak = compute_statistic(t, x, (statistic){.axes = axes, .combine = COMBINE_MAX});
  dim_list point = begin_tensor(t, &x->shape);
  value *weights =
      end_wide_tensor(t, x->dtype, as_weight(apply(t, OP_EXP, load_centered(t, x, peak, &point))));
  value *total = compute_statistic(t, weights, (statistic){.axes = axes});
  point = begin_tensor(t, &x->shape);
  ir_value *weight = value_load(t, weights, &point);
  weight = as_weight(over(t, weight, load_statistic(t, total, &point)));
  if (!zeroes_masked_rows) return end_tensor(t, x->dtype, weight);
  ir_value *highest = load_statistic(t, peak, &point);
  ir_value *is_masked = scalar_equal(t, highest, scalar_like(t, highest, -INFINITY));
  return end_tensor(t, x->dtype, build_select(t->b, is_masked, scalar_like(t, weight, 0), weight));
}

/* One maximum's weight of 1 is left out of the total, so that a nearly certain class keeps its digits. */
value *compute_log_softmax(builder *t, value *x, uint32_t axes) {
  value *peak = compute_statistic(t, x, (statistic){.axes = axes, .combine = COMBINE_MAX});
  value *peaks = compute_statistic(t, x, (statistic){.axes = axes, .center = peak, .term = TERM_AT_CENTER});
  value *rest =
      compute_statistic(t, x, (statistic){.axes = axes, .center = peak, .term = TERM_EXPONENTIAL_OFF_CENTER});
  dim_list point = begin_tensor(t, &peak->shape);
  ir_value *ties = shifted(t, value_load(t, peaks, &point), -1);
  value *total = end_wide_tensor(t, x->dtype, apply(t, OP_LOG1P, plus(t, ties, value_load(t, rest, &point))));
  point = begin_tensor(t, &x->shape);
  ir_value *centered = load_centered(t, x, peak, &point);
  return end_tensor(t, x->dtype, minus(t, centered, load_statistic(t, total, &point)));
}

moments compute_moments(builder *t, value *x, uint32_t axes, bool centers, double epsilon) {
  value *mean = centers ? compute_statistic(t, x, (statistic){.axes = axes, .finish = FINISH_MEAN}) : NULL;
  value *variance = compute_statistic(
      t, x, (statistic){.axes = axes, .center = mean, .term = TERM_SQUARE, .finish = FINISH_MEAN});
  dim_list point = begin_tensor(t, &variance->shape);
  ir_value *padded = shifted(t, value_load(t, variance, &point), epsilon);
  return (moments){mean, end_wide_tensor(t, x->dtype, reciprocal(t, apply(t, OP_SQRT, padded)))};
}

value *compute_normalized(builder *t, value *x, moments of, value *scale, value *bias, data_type dtype) {
  shape_require_broadcast(t, &scale->shape, &x->shape);
  if (bias) shape_require_broadcast(t, &bias->shape, &x->shape);
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *y = load_centered(t, x, of.mean, &point);
  y = times(t, y, load_statistic(t, of.inverse_deviation, &point));
  y = times(t, y, value_load_broadcast_as(t, scale, &x->shape, &point, dtype_widened(x->dtype)));
  if (bias) y = plus(t, y, value_load_broadcast_as(t, bias, &x->shape, &point, dtype_widened(x->dtype)));
  return end_tensor(t, dtype, scalar_convert(t, y, x->dtype, dtype_widened(dtype)));
}
