/* A convolution is one contraction:
 *
 *   batch = [groups]                  rows = [images, output positions...]
 *   columns = [outputs per group]     depth = [taps..., inputs per group]
 */
#include "frontend/onnx/ops/contraction.h"
#include "frontend/onnx/ops/filters.h"
#include "frontend/onnx/ops/window.h"

typedef struct convolution {
  window window;
  const expr *images, *groups, *inputs, *outputs; /* channels are per group */
} convolution;

static contraction begin_convolution(node *n, const convolution *v, onnx_dtype dtype) {
  core_space space = {0};
  space.groups[GROUP_BATCH] = dims_of(v->groups);
  space.groups[GROUP_ROWS] = dims_concat(n, dims_of(v->images), &v->window.output);
  space.groups[GROUP_COLUMNS] = dims_of(v->outputs);
  space.groups[GROUP_DEPTH] = v->window.kernel;
  dims_append(n, &space.groups[GROUP_DEPTH], v->inputs);
  return begin_contraction(n, &space, dtype);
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

ir_value *add_channel_bias(node *n, ir_value *sum, value *bias, const dim_list *shape,
                           const dim_list *point) {
  if (!bias) return sum;
  node_expect_rank(n, bias, 1, 1);
  size_require_equal(n, bias->shape.at[0], shape->at[1], "the size of the bias and the output channels");
  return scalar_combine(n, COMBINE_ADD, bias->dtype, sum,
                        value_load(n, bias, &(dim_list){1, {point->at[1]}}));
}

/* Writes the regions after the lhs. */
static value *apply_weights(node *n, const convolution *v, contraction *c, value *weights, value *bias) {
  dim_list tap = tap_of(c),
           point = dims_concat(n, (dim_list){2, {output_channel(v, c), input_in_group(c)}}, &tap);
  contraction_yield(n, c, value_load_stored(n, weights, &point));
  dim_list position = position_of(c);
  dim_list shape =
      dims_concat(n, (dim_list){2, {v->images, expr_mul(v->groups, v->outputs)}}, &v->window.output);
  point = dims_concat(n, (dim_list){2, {c->rows.at[0], output_channel(v, c)}}, &position);
  return end_contraction(n, c, add_channel_bias(n, c->sum, bias, &shape, &point), &shape, &point);
}

static convolution read_convolution(node *n, const value *x, const value *weights) {
  convolution v = {.window = window_read(n, x, weights), .groups = size_of(n, node_int(n, "group", 1))};
  v.images = x->shape.at[0];
  v.inputs = weights->shape.at[1];
  v.outputs = size_divide_evenly(n, weights->shape.at[0], v.groups, "the output channels");
  size_require_equal(n, x->shape.at[1], expr_mul(v.groups, v.inputs),
                     "the channels of the input and of the weights");
  window_slide(n, &v.window, false);
  return v;
}

value *compute_convolution(node *n, value *x, value *weights, value *bias) {
  convolution v = read_convolution(n, x, weights);
  contraction c = begin_convolution(n, &v, x->dtype);
  dim_list position = position_of(&c), tap = tap_of(&c);
  ir_value *is_inside = NULL;
  dim_list source =
      window_source(n, &v.window, c.rows.at[0], input_channel(&v, &c), &position, &tap, &is_inside);
  contraction_yield(n, &c, value_load_if(n, is_inside, x, &source, scalar_constant(n, x->dtype, 0)));
  return apply_weights(n, &v, &c, weights, bias);
}

void import_conv(node *n) {
  n->outputs[0] =
      compute_convolution(n, n->inputs[0], node_input_alike(n, 1), node_optional_input_alike(n, 2));
}

/* An element of a tensor that has `channels` numbers per image and output position. */
static ir_value *load_per_position(node *n, const convolution *v, value *map, const expr *channels,
                                   const expr *image, const expr *channel, const dim_list *position) {
  dim_list shape = dims_concat(n, (dim_list){2, {v->images, channels}}, &v->window.output);
  node_expect_rank(n, map, shape.count, shape.count);
  for (int i = 0; i < shape.count; i++)
    size_require_equal(n, map->shape.at[i], shape.at[i],
                       "the given and needed sizes of the offsets or the mask");
  dim_list point = dims_concat(n, (dim_list){2, {image, channel}}, position);
  return value_load(n, map, &point);
}

/* [images, positions..., taps..., channels]: the input, interpolated at each tap's own offset. */
static value *sample_deformed(node *n, const convolution *v) {
  value *x = n->inputs[0], *offsets = node_input_alike(n, 2), *mask = node_optional_input_alike(n, 4);
  const window *w = &v->window;
  int rank = w->input.count;
  const expr *groups = size_of(n, node_int(n, "offset_group", 1)),
             *taps = dim_list_product(n->b->context, &w->kernel);
  const expr *members = size_divide_evenly(n, x->shape.at[1], groups, "the input channels");
  dim_list shape = dims_concat(n, dims_concat(n, dims_of(v->images), &w->output), &w->kernel);
  shape = dims_concat(n, shape, &(dim_list){2, {groups, members}});
  dim_list point = begin_tensor(n, &shape), position = dims_slice(&point, 1, 1 + rank);
  dim_list tap = dims_slice(&point, 1 + rank, 1 + 2 * rank), corners = dims_repeat(size_of(n, 2), rank);
  const expr *image = point.at[0], *group = point.at[1 + 2 * rank];
  const expr *slot = expr_add(expr_mul(group, taps), expr_linearize(group->pool, tap.at, w->kernel.at, rank));
  const expr *slots = expr_mul(groups, taps),
             *channel = expr_add(expr_mul(group, members), point.at[2 + 2 * rank]);
  ir_value *is_inside = NULL;
  dim_list source = window_source(n, w, image, channel, &position, &tap, &is_inside);
  ir_value *weight = mask ? load_per_position(n, v, mask, slots, image, slot, &position)
                          : scalar_constant(n, dtype_widened(x->dtype), 1);
  dim_list corner = begin_reduction(n, OP_ADDF, &corners);
  is_inside = NULL;
  for (int i = 0; i < rank; i++) {
    ir_value *offset = load_per_position(n, v, offsets, expr_mul_int(slots, rank), image,
                                         expr_add_int(expr_mul_int(slot, rank), i), &position);
    ir_value *step =
        plus(n, apply(n, OP_FLOOR, offset), scalar_of_index(n, corner.at[i], dtype_widened(x->dtype)));
    weight = times(n, weight, linear_weight(n, apply(n, OP_ABSF, minus(n, step, offset))));
    source.at[2 + i] =
        expr_add(source.at[2 + i], scalar_to_index(n, scalar_convert(n, step, x->dtype, ONNX_INT32)));
    is_inside = scalar_is_within(n, is_inside, source.at[2 + i], w->input.at[i]);
  }
  ir_value *element =
      scalar_widen(n, value_load_if(n, is_inside, x, &source, scalar_constant(n, x->dtype, 0)));
  value *samples = end_wide_tensor(n, x->dtype, end_region_yielding(n->b, times(n, weight, element)));
  shape.at[--shape.count - 1] = x->shape.at[1];
  return value_reshaped(n, samples, &shape);
}

void import_deform_conv(node *n) {
  value *weights = node_input_alike(n, 1);
  convolution v = read_convolution(n, n->inputs[0], weights);
  value *samples = sample_deformed(n, &v);
  contraction c = begin_convolution(n, &v, samples->dtype);
  dim_list source = dims_concat(n, c.rows, &c.depth);
  source.at[source.count - 1] = input_channel(&v, &c);
  contraction_yield(n, &c, value_load_stored(n, samples, &source));
  n->outputs[0] = apply_weights(n, &v, &c, weights, node_optional_input_alike(n, 3));
}
