/* A convolution is one contraction:
 *
 *   batch = [groups]                  rows = [images, output positions...]
 *   columns = [outputs per group]     depth = [taps..., inputs per group]
 */
#include "frontend/tensor/products.h"

typedef struct convolution {
  window window;
  const expr *images, *groups, *inputs, *outputs; /* channels are per group */
} convolution;

static contraction begin_convolution(builder *t, const convolution *v, data_type dtype) {
  dim_list depth = v->window.kernel, rows = dims_concat(t, dims_of(v->images), &v->window.output);
  dims_append(t, &depth, v->inputs);
  core_space space = {{dims_of(v->groups), rows, dims_of(v->outputs), depth}};
  return begin_contraction(t, &space, dtype);
}

static dim_list position_of(const contraction *c) { return dims_slice(&c->rows, 1, c->rows.count); }
static dim_list tap_of(const contraction *c) { return dims_slice(&c->depth, 0, c->depth.count - 1); }
static const expr *input_in_group(const contraction *c) { return c->depth.at[c->depth.count - 1]; }

static const expr *input_channel(const convolution *v, const contraction *c) {
  return expr_add(expr_mul(c->batch.at[0], v->inputs), input_in_group(c));
}

static const expr *output_channel(const convolution *v, const contraction *c) {
  return expr_add(expr_mul(c->batch.at[0], v->outputs), c->columns.at[0]);
}

ir_value *add_channel_bias(builder *t, ir_value *sum, value *bias, const dim_list *shape,
                           const dim_list *point) {
  if (!bias) return sum;
  value_expect_shape(t, bias, dims_of(shape->at[1]), "the size of the bias and the output channels");
  return scalar_combine(t, COMBINE_ADD, bias->dtype, sum, value_load_item(t, bias, point->at[1]));
}

/* Writes the regions after the lhs. */
static value *apply_weights(builder *t, const convolution *v, contraction *c, value *weights, value *bias) {
  dim_list tap = tap_of(c),
           point = dims_concat(t, (dim_list){2, {output_channel(v, c), input_in_group(c)}}, &tap);
  contraction_yield(t, c, value_load_stored(t, weights, &point));
  dim_list position = position_of(c);
  dim_list shape =
      dims_concat(t, (dim_list){2, {v->images, expr_mul(v->groups, v->outputs)}}, &v->window.output);
  point = dims_concat(t, (dim_list){2, {c->rows.at[0], output_channel(v, c)}}, &position);
  return end_contraction(t, c, add_channel_bias(t, c->sum, bias, &shape, &point), &shape, &point);
}

static convolution plan_convolution(builder *t, const value *x, const value *weights, const window *w,
                                    int64_t groups) {
  convolution v = {.window = *w, .groups = size_of(t, groups)};
  v.images = x->shape.at[0];
  v.inputs = weights->shape.at[1];
  v.outputs = size_divide_evenly(t, weights->shape.at[0], v.groups, "the output channels");
  size_require_equal(t, x->shape.at[1], expr_mul(v.groups, v.inputs),
                     "the channels of the input and of the weights");
  window_slide(t, &v.window, false);
  return v;
}

value *compute_convolution(builder *t, value *x, value *weights, value *bias, const window *w,
                           int64_t groups) {
  convolution v = plan_convolution(t, x, weights, w, groups);
  contraction c = begin_convolution(t, &v, x->dtype);
  dim_list position = position_of(&c), tap = tap_of(&c);
  ir_value *is_inside = NULL;
  dim_list source =
      window_source(t, &v.window, c.rows.at[0], input_channel(&v, &c), &position, &tap, &is_inside);
  contraction_yield(t, &c, value_load_or_0(t, is_inside, x, &source));
  return apply_weights(t, &v, &c, weights, bias);
}

/* An element of a tensor that has `channels` numbers per image and output position. */
static ir_value *load_per_position(builder *t, const convolution *v, value *map, const expr *channels,
                                   const expr *image, const expr *channel, const dim_list *position) {
  dim_list shape = dims_concat(t, (dim_list){2, {v->images, channels}}, &v->window.output);
  value_expect_shape(t, map, shape, "the given and needed sizes of the offsets or the mask");
  dim_list point = dims_concat(t, (dim_list){2, {image, channel}}, position);
  return value_load(t, map, &point);
}

/* [images, positions..., taps..., channels]: the input, interpolated at each tap's own offset. */
static value *sample_deformed(builder *t, const convolution *v, value *x, deformation by) {
  const window *w = &v->window;
  int rank = w->input.count;
  const expr *groups = size_of(t, by.groups), *taps = size_product(t, &w->kernel);
  const expr *members = size_divide_evenly(t, x->shape.at[1], groups, "the input channels");
  dim_list shape = dims_concat(t, dims_concat(t, dims_of(v->images), &w->output), &w->kernel);
  shape = dims_concat(t, shape, &(dim_list){2, {groups, members}});
  dim_list point = begin_tensor(t, &shape), position = dims_slice(&point, 1, 1 + rank);
  dim_list tap = dims_slice(&point, 1 + rank, 1 + 2 * rank), corners = dims_repeat(size_of(t, 2), rank);
  const expr *image = point.at[0], *group = point.at[1 + 2 * rank];
  const expr *slot = expr_add(expr_mul(group, taps), point_number(t, &tap, &w->kernel));
  const expr *slots = expr_mul(groups, taps),
             *channel = expr_add(expr_mul(group, members), point.at[2 + 2 * rank]);
  ir_value *is_inside = NULL;
  dim_list source = window_source(t, w, image, channel, &position, &tap, &is_inside);
  ir_value *weight = by.mask ? load_per_position(t, v, by.mask, slots, image, slot, &position)
                             : scalar_constant(t, dtype_widened(x->dtype), 1);
  dim_list corner = begin_reduction(t, OP_ADDF, &corners);
  is_inside = NULL;
  for (int i = 0; i < rank; i++) {
    ir_value *offset = load_per_position(t, v, by.offsets, expr_mul_int(slots, rank), image,
                                         expr_add_int(expr_mul_int(slot, rank), i), &position);
    ir_value *step =
        plus(t, apply(t, OP_FLOOR, offset), scalar_of_index(t, corner.at[i], dtype_widened(x->dtype)));
    weight = times(t, weight, linear_weight(t, apply(t, OP_ABSF, minus(t, step, offset))));
    source.at[2 + i] =
        expr_add(source.at[2 + i], scalar_to_index(t, scalar_convert(t, step, x->dtype, DTYPE_I32)));
    is_inside = scalar_is_within(t, is_inside, source.at[2 + i], w->input.at[i]);
  }
  ir_value *element = scalar_widen(t, value_load_or_0(t, is_inside, x, &source));
  value *samples = end_wide_tensor(t, x->dtype, end_region_yielding(t->b, times(t, weight, element)));
  shape.at[--shape.count - 1] = x->shape.at[1];
  return value_reshaped(t, samples, &shape);
}

value *compute_deformed_convolution(builder *t, value *x, value *weights, value *bias, const window *w,
                                    int64_t groups, deformation by) {
  convolution v = plan_convolution(t, x, weights, w, groups);
  value *samples = sample_deformed(t, &v, x, by);
  contraction c = begin_convolution(t, &v, samples->dtype);
  dim_list source = dims_concat(t, c.rows, &c.depth);
  source.at[source.count - 1] = input_channel(&v, &c);
  contraction_yield(t, &c, value_load_stored(t, samples, &source));
  return apply_weights(t, &v, &c, weights, bias);
}
