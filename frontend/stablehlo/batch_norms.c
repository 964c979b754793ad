/* Batch normalization, in inference and in training, and its gradient. */
#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/reductions.h"

typedef struct batch_norm {
  value *x;
  int axis;
  double epsilon;
  statistic per_feature; /* the mean over the other axes */
} batch_norm;

/* The `vector_count` operands after the first have an element for each feature. */
static batch_norm read_batch_norm(builder *t, const node *n, int vector_count) {
  value *x = operand_at(n, 0);
  if (!dtype_is_float(x->dtype)) op_refuse(t, "it does not take %s", dtype_name(x->dtype));
  const int axis = read_axis(n, need_attr(n, "feature_index"), x->shape.count);
  for (int i = 1; i <= vector_count; i++)
    value_expect_shape(t, operand_alike(n, i, 0), dims_of(x->shape.at[axis]), "the numbers of features");
  return (batch_norm){
      x,
      axis,
      read_real(n, need_attr(n, "epsilon"), 0),
      {.axes = other_axes(axis_bit(axis), x->shape.count).mask, .finish = FINISH_MEAN, .drops_axes = true}};
}

static ir_value *over_deviation(builder *t, const batch_norm *b, ir_value *x, value *variance,
                                const expr *feature) {
  return times(
      t, x, reciprocal(t, apply(t, OP_SQRT, shifted(t, value_load_item(t, variance, feature), b->epsilon))));
}

static ir_value *load_normalized(builder *t, const batch_norm *b, value *mean, value *variance,
                                 const dim_list *point) {
  ir_value *element = value_load(t, b->x, point);
  return over_deviation(t, b, minus(t, element, value_load_item(t, mean, point->at[b->axis])), variance,
                        point->at[b->axis]);
}

static value *normalize(builder *t, const node *n, const batch_norm *b, value *mean, value *variance) {
  const dim_list point = begin_tensor(t, &b->x->shape);
  ir_value *y = load_normalized(t, b, mean, variance, &point);
  y = times(t, y, value_load_item(t, operand_at(n, 1), point.at[b->axis]));
  return end_tensor(t, b->x->dtype, plus(t, y, value_load_item(t, operand_at(n, 2), point.at[b->axis])));
}

value *hlo_batch_norm_inference(builder *t, node *n) {
  const batch_norm b = read_batch_norm(t, n, 4);
  return normalize(t, n, &b, operand_at(n, 3), operand_at(n, 4));
}

value *hlo_batch_norm_training(builder *t, node *n) {
  const batch_norm b = read_batch_norm(t, n, 2);
  statistic spread = b.per_feature;
  spread.center = compute_statistic(t, b.x, (statistic){.axes = spread.axes, .finish = FINISH_MEAN});
  spread.term = TERM_SQUARE;
  n->results[1] = value_reshaped(t, spread.center, &operand_at(n, 1)->shape);
  n->results[2] = compute_statistic(t, b.x, spread);
  return normalize(t, n, &b, n->results[1], n->results[2]);
}

/* With g for the output's gradient and z for the normalized input, the input's gradient is
 * (g - mean(g) - z * mean(g * z)) * scale / deviation. */
value *hlo_batch_norm_grad(builder *t, node *n) {
  const batch_norm b = read_batch_norm(t, n, 3);
  value *scale = operand_at(n, 1), *mean = operand_at(n, 2), *variance = operand_at(n, 3),
        *g = operand_alike(n, 4, 0);
  value_expect_shape(t, g, b.x->shape, "the sizes of the input and of the gradient");
  dim_list point = begin_tensor(t, &b.x->shape);
  ir_value *z = load_normalized(t, &b, mean, variance, &point);
  value *weighted = end_wide_tensor(t, g->dtype, times(t, z, value_load(t, g, &point)));
  statistic sum = b.per_feature;
  sum.finish = FINISH_NONE;
  n->results[1] = compute_statistic(t, weighted, sum);
  n->results[2] = compute_statistic(t, g, sum);

  const dim_list others = dims_pick(&b.x->shape, sum.axes);
  point = begin_tensor(t, &b.x->shape);
  const expr *feature = point.at[b.axis];
  z = load_normalized(t, &b, mean, variance, &point);
  ir_value *shared = times(t, z, value_load_item(t, n->results[1], feature));
  shared = plus(t, shared, value_load_item(t, n->results[2], feature));
  shared = over(t, shared, scalar_of_index(t, size_product(t, &others), dtype_widened(g->dtype)));
  ir_value *own = minus(t, value_load(t, g, &point), shared);
  return end_tensor(
      t, g->dtype,
      over_deviation(t, &b, times(t, own, value_load_item(t, scale, feature)), variance, feature));
}
