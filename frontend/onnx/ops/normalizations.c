/* Softmax and the norms: a map for each statistic, and one that applies them. */
#include "frontend/onnx/ops/statistics.h"

#include <math.h>

uint32_t softmax_axes(node *n) {
  int rank = n->inputs[0]->shape.count,
      axis = node_axis(n, node_int(n, "axis", n->opset < 13 ? 1 : -1), rank);
  return axis_range(axis, n->opset < 13 ? rank : axis + 1);
}

static ir_value *load_centered(node *n, value *x, value *center, const dim_list *point) {
  ir_value *element = value_load(n, x, point);
  return center ? minus(n, element, load_statistic(n, center, point)) : element;
}

static value *softmax(node *n, value *x, uint32_t axes, bool zeroes_masked_rows) {
  value *peak = compute_statistic(n, x, (statistic){.axes = axes, .combine = COMBINE_MAX});
  dim_list point = begin_tensor(n, &x->shape);
  value *weights = end_wide_tensor(n, x->dtype, apply(n, OP_EXP, load_centered(n, x, peak, &point)));
  value *total = compute_statistic(n, weights, (statistic){.axes = axes});
  point = begin_tensor(n, &x->shape);
  ir_value *weight = value_load(n, weights, &point);
  weight = over(n, weight, load_statistic(n, total, &point));
  if (!zeroes_masked_rows) return end_tensor(n, x->dtype, weight);
  ir_value *highest = load_statistic(n, peak, &point);
  ir_value *is_masked = scalar_equal(n, highest, scalar_like(n, highest, -INFINITY));
  return end_tensor(n, x->dtype, build_select(n->b, is_masked, scalar_like(n, weight, 0), weight));
}

value *compute_softmax(node *n, value *x, uint32_t axes) { return softmax(n, x, axes, false); }
value *compute_masked_softmax(node *n, value *x, uint32_t axes) { return softmax(n, x, axes, true); }

/* One maximum's weight of 1 is left out of the total, so that a nearly certain class keeps its digits. */
value *compute_log_softmax(node *n, value *x, uint32_t axes) {
  value *peak = compute_statistic(n, x, (statistic){.axes = axes, .combine = COMBINE_MAX});
  value *peaks = compute_statistic(n, x, (statistic){.axes = axes, .center = peak, .term = TERM_AT_CENTER});
  value *rest =
      compute_statistic(n, x, (statistic){.axes = axes, .center = peak, .term = TERM_EXPONENTIAL_OFF_CENTER});
  dim_list point = begin_tensor(n, &peak->shape);
  ir_value *ties = shifted(n, value_load(n, peaks, &point), -1);
  value *total = end_wide_tensor(n, x->dtype, apply(n, OP_LOG1P, plus(n, ties, value_load(n, rest, &point))));
  point = begin_tensor(n, &x->shape);
  ir_value *centered = load_centered(n, x, peak, &point);
  return end_tensor(n, x->dtype, minus(n, centered, load_statistic(n, total, &point)));
}

void import_softmax(node *n) {
  n->outputs[0] =
      (n->kind == KIND_Softmax ? compute_softmax : compute_log_softmax)(n, n->inputs[0], softmax_axes(n));
}

typedef struct moments {
  value *mean; /* NULL in a norm that does not center */
  value *inverse_deviation;
} moments;

static moments compute_moments(node *n, value *x, uint32_t axes, bool centers) {
  value *mean = centers ? compute_statistic(n, x, (statistic){.axes = axes, .finish = FINISH_MEAN}) : NULL;
  value *variance = compute_statistic(
      n, x, (statistic){.axes = axes, .center = mean, .term = TERM_SQUARE, .finish = FINISH_MEAN});
  dim_list point = begin_tensor(n, &variance->shape);
  ir_value *padded = shifted(n, value_load(n, variance, &point), node_real(n, "epsilon", 1e-5F));
  return (moments){mean, end_wide_tensor(n, x->dtype, reciprocal(n, apply(n, OP_SQRT, padded)))};
}

/* A parameter may have another float type than the data. */
static ir_value *load_parameter(node *n, value *parameter, const dim_list *shape, const dim_list *point) {
  ir_value *element = value_load_broadcast(n, parameter, shape, point);
  return scalar_convert(n, element, parameter->dtype, dtype_widened(n->inputs[0]->dtype));
}

/* `bias` may be NULL. */
static value *normalize(node *n, value *x, moments of, value *scale, value *bias, onnx_dtype dtype) {
  shape_require_broadcast(n, &scale->shape, &x->shape);
  if (bias) shape_require_broadcast(n, &bias->shape, &x->shape);
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *y = load_centered(n, x, of.mean, &point);
  y = times(n, y, load_statistic(n, of.inverse_deviation, &point));
  y = times(n, y, load_parameter(n, scale, &x->shape, &point));
  if (bias) y = plus(n, y, load_parameter(n, bias, &x->shape, &point));
  return end_tensor(n, dtype, scalar_convert(n, y, x->dtype, dtype_widened(dtype)));
}

static uint32_t trailing_axes(node *n) {
  int rank = n->inputs[0]->shape.count;
  return axis_range(node_axis(n, node_int(n, "axis", -1), rank), rank);
}

/* Statistics are never narrower than f32 or than the data, so only a stash type wider than both is refused.
 */
static onnx_dtype stash_type(node *n) {
  onnx_dtype stash = node_dtype(n, "stash_type", ONNX_FLOAT);
  if (!dtype_is_float(stash) || (stash == ONNX_DOUBLE && n->inputs[0]->dtype != ONNX_DOUBLE))
    node_refuse(n, "a stash_type of %s is not supported", onnx_dtype_name(stash));
  return stash;
}

void import_layer_normalization(node *n) {
  value *x = n->inputs[0];
  onnx_dtype stash = stash_type(n);
  moments of = compute_moments(n, x, trailing_axes(n), true);
  n->outputs[0] = normalize(n, x, of, node_input(n, 1), node_optional_input(n, 2), x->dtype);
  for (int i = 1; i <= 2; i++) {
    if (!node_wants_output(n, i)) continue;
    dim_list point = begin_tensor(n, &of.mean->shape);
    ir_value *element = value_load(n, i == 1 ? of.mean : of.inverse_deviation, &point);
    n->outputs[i] = end_tensor(n, stash, scalar_convert(n, element, x->dtype, stash));
  }
}

void import_rms_normalization(node *n) {
  value *x = n->inputs[0], *scale = node_input(n, 1);
  stash_type(n);
  n->outputs[0] = normalize(n, x, compute_moments(n, x, trailing_axes(n), false), scale, NULL, scale->dtype);
}

/* An input with one element per channel, in the shape [outer, inner, 1, ...] of `rank` axes. */
static value *channel_parameter(node *n, int position, const expr *outer, const expr *inner, int rank) {
  value *parameter = node_input(n, position);
  node_expect_rank(n, parameter, 1, 1);
  size_require_equal(n, parameter->shape.at[0], expr_mul(outer, inner),
                     "the size of a parameter and the channels");
  dim_list shape = dims_repeat(size_of(n, 1), rank);
  shape.at[0] = outer;
  shape.at[1] = inner;
  return value_reshaped(n, parameter, &shape);
}

void import_instance_normalization(node *n) {
  value *x = n->inputs[0];
  node_expect_rank(n, x, 2, ONNX_MAX_RANK);
  value *scale = channel_parameter(n, 1, size_of(n, 1), x->shape.at[1], x->shape.count);
  value *bias = channel_parameter(n, 2, size_of(n, 1), x->shape.at[1], x->shape.count);
  n->outputs[0] =
      normalize(n, x, compute_moments(n, x, axis_range(2, x->shape.count), true), scale, bias, x->dtype);
}

void import_group_normalization(node *n) {
  value *x = n->inputs[0];
  node_expect_rank(n, x, 2, ONNX_MAX_RANK);
  stash_type(n);
  const expr *groups = size_of(n, node_required_int(n, "num_groups"));
  const expr *members = size_divide_evenly(n, x->shape.at[1], groups, "the channels");
  dim_list spatial = dims_slice(&x->shape, 2, x->shape.count);
  dim_list shape = dims_concat(n, (dim_list){3, {x->shape.at[0], groups, members}}, &spatial);
  const expr *inner = n->opset < 21 ? size_of(n, 1) : members;
  value *scale = channel_parameter(n, 1, groups, inner, x->shape.count);
  value *bias = channel_parameter(n, 2, groups, inner, x->shape.count);
  value *grouped = value_reshaped(n, x, &shape);
  moments of = compute_moments(n, grouped, axis_range(2, shape.count), true);
  n->outputs[0] = value_reshaped(n, normalize(n, grouped, of, scale, bias, x->dtype), &x->shape);
}

/* The moving average of a statistic, after this batch. */
static value *moved_average(node *n, value *average, value *current) {
  double momentum = node_real(n, "momentum", 0.9F);
  dim_list point = begin_tensor(n, &current->shape);
  ir_value *old = scaled(n, load_parameter(n, average, &current->shape, &point), momentum);
  ir_value *moved = plus(n, old, scaled(n, value_load(n, current, &point), 1 - momentum));
  return end_tensor(n, average->dtype, scalar_convert(n, moved, current->dtype, average->dtype));
}

/* In training mode, the batch's own statistics take the place of the given ones. */
static void measure_batch(node *n, const dim_list *channels, value **mean, value **variance) {
  value *x = n->inputs[0];
  statistic recipe = {.axes = axis_range(0, x->shape.count) & ~axis_range(1, 2), .finish = FINISH_MEAN};
  recipe.center = compute_statistic(n, x, recipe);
  recipe.term = TERM_SQUARE;
  *mean = value_reshaped(n, recipe.center, channels);
  *variance = value_reshaped(n, compute_statistic(n, x, recipe), channels);
  n->outputs[1] = moved_average(n, n->inputs[3], *mean);
  n->outputs[2] = moved_average(n, n->inputs[4], *variance);
}

/* The shape of the parameters. Before opset 9, spatial = 0 gives each position its own. */
static dim_list batch_parameter_shape(node *n) {
  const dim_list *shape = &n->inputs[0]->shape;
  dim_list channels = dims_slice(shape, 1, n->opset >= 9 || node_int(n, "spatial", 1) ? 2 : shape->count);
  for (int i = 1; i <= 4; i++) {
    node_expect_rank(n, node_input(n, i), channels.count, channels.count);
    for (int axis = 0; axis < channels.count; axis++)
      channels.at[axis] = size_require_equal(n, channels.at[axis], n->inputs[i]->shape.at[axis],
                                             "the channels and the size of a parameter");
  }
  return channels;
}

static void normalize_batch(node *n) {
  value *x = n->inputs[0];
  node_real(n, "momentum", 0);
  dim_list channels = batch_parameter_shape(n);
  value *means = n->inputs[3], *variances = n->inputs[4];
  if (n->opset >= 14 && node_int(n, "training_mode", 0)) measure_batch(n, &channels, &means, &variances);
  dim_list point = begin_tensor(n, &channels);
  ir_value *variance =
      shifted(n, load_parameter(n, variances, &channels, &point), node_real(n, "epsilon", 1e-5F));
  ir_value *deviation = apply(n, OP_SQRT, variance);
  value *scale =
      end_wide_tensor(n, x->dtype, over(n, load_parameter(n, n->inputs[1], &channels, &point), deviation));
  point = begin_tensor(n, &channels);
  ir_value *mean = load_parameter(n, means, &channels, &point),
           *offset = times(n, mean, value_load(n, scale, &point));
  value *shift =
      end_wide_tensor(n, x->dtype, minus(n, load_parameter(n, n->inputs[2], &channels, &point), offset));
  point = begin_tensor(n, &x->shape);
  dim_list channel = dims_slice(&point, 1, 1 + channels.count);
  ir_value *y = value_load(n, x, &point);
  y = times(n, y, value_load(n, scale, &channel));
  n->outputs[0] = end_tensor(n, x->dtype, plus(n, y, value_load(n, shift, &channel)));
}

/* A vector is a batch with one channel. */
void import_batch_normalization(node *n) {
  value *x = n->inputs[0];
  node_expect_rank(n, x, 1, ONNX_MAX_RANK);
  if (x->shape.count == 1)
    n->inputs[0] = value_reshaped(n, x, &(dim_list){2, {x->shape.at[0], size_of(n, 1)}});
  normalize_batch(n);
  n->outputs[0] = value_reshaped(n, n->outputs[0], &x->shape);
  n->inputs[0] = x;
}

void import_mean_variance_normalization(node *n) {
  value *x = n->inputs[0];
  int_list listed = node_ints(n, "axes");
  uint32_t axes = node_axis_set(n, listed.at ? listed : (int_list){3, (int64_t[]){0, 2, 3}}, x->shape.count);
  if (!axes) axes = axis_range(0, x->shape.count);
  double epsilon = n->opset < 29 ? 1e-9 : node_real(n, "epsilon", 1e-9F);
  value *mean = compute_statistic(n, x, (statistic){.axes = axes, .finish = FINISH_MEAN});
  value *variance = compute_statistic(
      n, x, (statistic){.axes = axes, .center = mean, .term = TERM_SQUARE, .finish = FINISH_MEAN});
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *deviation = shifted(n, apply(n, OP_SQRT, load_statistic(n, variance, &point)), epsilon);
  n->outputs[0] = end_tensor(n, x->dtype, over(n, load_centered(n, x, mean, &point), deviation));
}

void import_lp_normalization(node *n) {
  value *x = n->inputs[0];
  int axis = node_axis(n, node_int(n, "axis", -1), x->shape.count);
  int64_t order = node_int(n, "p", 2);
  if (order != 1 && order != 2) node_fail(n, "p must be 1 or 2");
  value *norms = compute_statistic(n, x,
                                   (statistic){.axes = axis_range(axis, axis + 1),
                                               .term = order == 1 ? TERM_ABSOLUTE : TERM_SQUARE,
                                               .finish = order == 1 ? FINISH_NONE : FINISH_ROOT});
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *norm = load_statistic(n, norms, &point), *zero = scalar_like(n, norm, 0);
  ir_value *ratio = over(n, value_load(n, x, &point), norm);
  n->outputs[0] = end_tensor(n, x->dtype, build_select(n->b, scalar_equal(n, norm, zero), zero, ratio));
}

void import_lrn(node *n) {
  value *x = n->inputs[0];
  node_expect_rank(n, x, 2, ONNX_MAX_RANK);
  int64_t size = node_required_int(n, "size");
  if (size < 1) node_fail(n, "size must be positive");
  dim_list point = begin_tensor(n, &x->shape), neighbor = point, window = dims_of(size_of(n, size));
  neighbor.at[1] =
      expr_add_int(expr_add(point.at[1], begin_reduction(n, OP_ADDF, &window).at[0]), -((size - 1) / 2));
  ir_value *is_inside = scalar_is_within(n, NULL, neighbor.at[1], x->shape.at[1]);
  ir_value *element =
      scalar_widen(n, value_load_if(n, is_inside, x, &neighbor, scalar_constant(n, x->dtype, 0)));
  ir_value *energy = end_region_yielding(n->b, times(n, element, element));
  energy =
      shifted(n, scaled(n, energy, node_real(n, "alpha", 1e-4F) / (double)size), node_real(n, "bias", 1));
  ir_value *divisor = build_binary(n->b, OP_POWF, energy, scalar_like(n, energy, node_real(n, "beta", 0.75)));
  n->outputs[0] = end_tensor(n, x->dtype, over(n, value_load(n, x, &point), divisor));
}
