/* Softmax and the norms. */
#include "frontend/onnx/node.h"

uint32_t node_softmax_axes(node *n) {
  int rank = n->inputs[0]->shape.count,
      axis = checked_axis(n->t, node_int(n, "axis", n->opset < 13 ? 1 : -1), rank);
  return axis_range(axis, n->opset < 13 ? rank : axis + 1);
}

value *import_softmax(builder *t, node *n) {
  value *x = n->inputs[0];
  uint32_t axes = node_softmax_axes(n);
  return n->kind == KIND_Softmax ? compute_softmax(t, x, axes, false) : compute_log_softmax(t, x, axes);
}

static double epsilon_of(node *n) { return node_real(n, "epsilon", 1e-5F); }

/* A parameter may have another float type than the data. */
static ir_value *load_parameter(builder *t, node *n, value *parameter, const dim_list *shape,
                                const dim_list *point) {
  return value_load_broadcast_as(t, parameter, shape, point, dtype_widened(n->inputs[0]->dtype));
}

static uint32_t trailing_axes(builder *t, node *n) {
  int rank = n->inputs[0]->shape.count;
  return axis_range(checked_axis(t, node_int(n, "axis", -1), rank), rank);
}

/* Statistics are never narrower than f32 or than the data, so only a stash type wider than both is refused.
 */
static data_type stash_type(builder *t, node *n) {
  data_type stash = node_dtype(n, "stash_type", DTYPE_F32);
  if (!dtype_is_float(stash) || (stash == DTYPE_F64 && n->inputs[0]->dtype != DTYPE_F64))
    op_refuse(t, "a stash_type of %s is not supported", dtype_name(stash));
  return stash;
}

value *import_layer_normalization(builder *t, node *n) {
  value *x = n->inputs[0], *scale = node_input(n, 1);
  bool centers = n->kind == KIND_LayerNormalization || n->kind == KIND_RuntimeLayerNormalization;
  data_type stash = stash_type(t, n), dtype = n->kind == KIND_LayerNormalization ? x->dtype : scale->dtype;
  moments of = compute_moments(t, x, trailing_axes(t, n), centers, epsilon_of(n));
  value *y = compute_normalized(t, x, of, scale, node_optional_input(n, 2), dtype);
  if (centers && node_wants_output(n, 1)) n->outputs[1] = value_converted(t, of.mean, stash);
  if (n->kind != KIND_RMSNormalization && node_wants_output(n, 1 + centers))
    n->outputs[1 + centers] = value_converted(t, of.inverse_deviation, stash);
  return y;
}

/* An input with one element per channel, in the shape [outer, inner, 1, ...] of `rank` axes. */
static value *channel_parameter(builder *t, node *n, int position, const expr *outer, const expr *inner,
                                int rank) {
  value *parameter = node_input(n, position);
  value_expect_shape(t, parameter, dims_of(expr_mul(outer, inner)),
                     "the size of a parameter and the channels");
  dim_list shape = dims_repeat(size_of(t, 1), rank);
  shape.at[0] = outer;
  shape.at[1] = inner;
  return value_reshaped(t, parameter, &shape);
}

value *import_instance_normalization(builder *t, node *n) {
  value *x = n->inputs[0];
  value_expect_ranks(t, x, 2, MAX_RANK);
  value *scale = channel_parameter(t, n, 1, size_of(t, 1), x->shape.at[1], x->shape.count);
  value *bias = channel_parameter(t, n, 2, size_of(t, 1), x->shape.at[1], x->shape.count);
  return compute_normalized(t, x, compute_moments(t, x, axis_range(2, x->shape.count), true, epsilon_of(n)),
                            scale, bias, x->dtype);
}

value *node_normalize_groups(builder *t, node *n, value *x, const expr *groups, bool scales_each_channel) {
  const expr *members = size_divide_evenly(t, x->shape.at[1], groups, "the channels");
  dim_list spatial = dims_slice(&x->shape, 2, x->shape.count);
  dim_list shape = dims_concat(t, (dim_list){3, {x->shape.at[0], groups, members}}, &spatial);
  const expr *inner = scales_each_channel ? members : size_of(t, 1);
  value *scale = channel_parameter(t, n, 1, groups, inner, x->shape.count);
  value *bias = channel_parameter(t, n, 2, groups, inner, x->shape.count);
  value *grouped = value_reshaped(t, x, &shape);
  moments of = compute_moments(t, grouped, axis_range(2, shape.count), true, epsilon_of(n));
  return value_reshaped(t, compute_normalized(t, grouped, of, scale, bias, x->dtype), &x->shape);
}

value *import_group_normalization(builder *t, node *n) {
  value *x = n->inputs[0];
  value_expect_ranks(t, x, 2, MAX_RANK);
  stash_type(t, n);
  const expr *groups = size_of(t, node_required_int(n, "num_groups"));
  return node_normalize_groups(t, n, x, groups, n->opset >= 21);
}

/* The moving average of a statistic, after this batch. */
static value *moved_average(builder *t, node *n, value *average, value *current) {
  double momentum = node_real(n, "momentum", 0.9F);
  dim_list point = begin_tensor(t, &current->shape);
  ir_value *old = scaled(t, load_parameter(t, n, average, &current->shape, &point), momentum);
  ir_value *moved = plus(t, old, scaled(t, value_load(t, current, &point), 1 - momentum));
  return end_tensor(t, average->dtype, scalar_convert(t, moved, current->dtype, average->dtype));
}

/* In training mode, the batch's own statistics take the place of the given ones. */
static void measure_batch(builder *t, node *n, const dim_list *channels, value **mean, value **variance) {
  value *x = n->inputs[0];
  statistic recipe = {.axes = axis_range(0, x->shape.count) & ~axis_range(1, 2), .finish = FINISH_MEAN};
  recipe.center = compute_statistic(t, x, recipe);
  recipe.term = TERM_SQUARE;
  *mean = value_reshaped(t, recipe.center, channels);
  *variance = value_reshaped(t, compute_statistic(t, x, recipe), channels);
  n->outputs[1] = moved_average(t, n, n->inputs[3], *mean);
  n->outputs[2] = moved_average(t, n, n->inputs[4], *variance);
}

/* The shape of the parameters. Before opset 9, spatial = 0 gives each position its own. */
static dim_list batch_parameter_shape(builder *t, node *n) {
  const dim_list *shape = &n->inputs[0]->shape;
  dim_list channels = dims_slice(shape, 1, n->opset >= 9 || node_int(n, "spatial", 1) ? 2 : shape->count);
  for (int i = 1; i <= 4; i++) {
    value_expect_rank(t, node_input(n, i), channels.count);
    for (int axis = 0; axis < channels.count; axis++)
      channels.at[axis] = size_require_equal(t, channels.at[axis], n->inputs[i]->shape.at[axis],
                                             "the channels and the size of a parameter");
  }
  return channels;
}

static value *normalize_batch(builder *t, node *n) {
  value *x = n->inputs[0];
  node_real(n, "momentum", 0);
  dim_list channels = batch_parameter_shape(t, n);
  value *means = n->inputs[3], *variances = n->inputs[4];
  if (n->opset >= 14 && node_int(n, "training_mode", 0)) measure_batch(t, n, &channels, &means, &variances);
  dim_list point = begin_tensor(t, &channels);
  ir_value *variance = shifted(t, load_parameter(t, n, variances, &channels, &point), epsilon_of(n));
  ir_value *deviation = apply(t, OP_SQRT, variance);
  value *scale =
      end_wide_tensor(t, x->dtype, over(t, load_parameter(t, n, n->inputs[1], &channels, &point), deviation));
  point = begin_tensor(t, &channels);
  ir_value *mean = load_parameter(t, n, means, &channels, &point),
           *offset = times(t, mean, value_load(t, scale, &point));
  value *shift =
      end_wide_tensor(t, x->dtype, minus(t, load_parameter(t, n, n->inputs[2], &channels, &point), offset));
  point = begin_tensor(t, &x->shape);
  dim_list channel = dims_slice(&point, 1, 1 + channels.count);
  ir_value *y = value_load(t, x, &point);
  y = times(t, y, value_load(t, scale, &channel));
  return end_tensor(t, x->dtype, plus(t, y, value_load(t, shift, &channel)));
}

/* A vector is a batch with one channel. */
value *import_batch_normalization(builder *t, node *n) {
  value *x = n->inputs[0];
  value_expect_ranks(t, x, 1, MAX_RANK);
  if (x->shape.count == 1)
    n->inputs[0] = value_reshaped(t, x, &(dim_list){2, {x->shape.at[0], size_of(t, 1)}});
  value *y = value_reshaped(t, normalize_batch(t, n), &x->shape);
  n->inputs[0] = x;
  return y;
}

value *import_mean_variance_normalization(builder *t, node *n) {
  value *x = n->inputs[0];
  int_list listed = node_ints(n, "axes");
  uint32_t axes = node_axis_set(n, listed.at ? listed : (int_list){3, (int64_t[]){0, 2, 3}}, x->shape.count);
  if (!axes) axes = axis_range(0, x->shape.count);
  double epsilon = n->opset < 29 ? 1e-9 : node_real(n, "epsilon", 1e-9F);
  value *mean = compute_statistic(t, x, (statistic){.axes = axes, .finish = FINISH_MEAN});
  value *variance = compute_statistic(
      t, x, (statistic){.axes = axes, .center = mean, .term = TERM_SQUARE, .finish = FINISH_MEAN});
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *deviation = shifted(t, apply(t, OP_SQRT, load_statistic(t, variance, &point)), epsilon);
  return end_tensor(t, x->dtype, over(t, load_centered(t, x, mean, &point), deviation));
}

value *import_lp_normalization(builder *t, node *n) {
  value *x = n->inputs[0];
  int axis = node_axis_of(n, x, -1);
  int64_t order = node_int(n, "p", 2);
  if (order != 1 && order != 2) op_fail(t, "p must be 1 or 2");
  value *norms = compute_statistic(t, x,
                                   (statistic){.axes = axis_bit(axis),
                                               .term = order == 1 ? TERM_ABSOLUTE : TERM_SQUARE,
                                               .finish = order == 1 ? FINISH_NONE : FINISH_ROOT});
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *norm = load_statistic(t, norms, &point), *zero = scalar_like(t, norm, 0);
  ir_value *ratio = over(t, value_load(t, x, &point), norm);
  return end_tensor(t, x->dtype, build_select(t->b, scalar_equal(t, norm, zero), zero, ratio));
}

value *import_lrn(builder *t, node *n) {
  value *x = n->inputs[0];
  value_expect_ranks(t, x, 2, MAX_RANK);
  int64_t size = node_required_int(n, "size");
  if (size < 1) op_fail(t, "size must be positive");
  dim_list point = begin_tensor(t, &x->shape), neighbor = point, taps = dims_of(size_of(t, size));
  neighbor.at[1] =
      expr_add_int(expr_add(point.at[1], begin_reduction(t, OP_ADDF, &taps).at[0]), -((size - 1) / 2));
  ir_value *is_inside = scalar_is_within(t, NULL, neighbor.at[1], x->shape.at[1]);
  ir_value *element = scalar_widen(t, value_load_or_0(t, is_inside, x, &neighbor));
  ir_value *energy = end_region_yielding(t->b, times(t, element, element));
  energy =
      shifted(t, scaled(t, energy, node_real(n, "alpha", 1e-4F) / (double)size), node_real(n, "bias", 1));
  ir_value *divisor = build_binary(t->b, OP_POWF, energy, scalar_like(t, energy, node_real(n, "beta", 0.75)));
  return end_tensor(t, x->dtype, over(t, value_load(t, x, &point), divisor));
}
