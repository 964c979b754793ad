/* A convolution is one contraction:
 *
 *   batch = [groups]                  rows = [images, output positions...]
 *   columns = [outputs per group]     depth = [taps..., inputs per group]
 */
#include "frontend/onnx/ops/contraction.h"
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

static ir_value *load_weight(node *n, value *weights, const contraction *c, const expr *first,
                             const expr *second) {
  dim_list tap = tap_of(c), point = dims_concat(n, (dim_list){2, {first, second}}, &tap);
  return value_load_stored(n, weights, &point);
}

static value *end_convolution(node *n, const convolution *v, contraction *c, value *bias) {
  const expr *channels = expr_mul(v->groups, v->outputs);
  dim_list channel = dims_of(output_channel(v, c)), position = position_of(c);
  dim_list shape = dims_concat(n, (dim_list){2, {v->images, channels}}, &v->window.output);
  dim_list point = dims_concat(n, (dim_list){2, {c->rows.at[0], channel.at[0]}}, &position);
  if (!bias) return end_contraction(n, c, c->sum, &shape, &point);
  node_expect_rank(n, bias, 1, 1);
  size_require_equal(n, bias->shape.at[0], channels, "the size of the bias and the output channels");
  return end_contraction(
      n, c, scalar_combine(n, COMBINE_ADD, c->dtype, c->sum, value_load(n, bias, &channel)), &shape, &point);
}

value *compute_convolution(node *n, value *x, value *weights, value *bias) {
  convolution v = {window_read(n, x, weights), x->shape.at[0], size_of(n, node_int(n, "group", 1)),
                   weights->shape.at[1], NULL};
  v.outputs = size_divide_evenly(n, weights->shape.at[0], v.groups, "the output channels");
  size_require_equal(n, x->shape.at[1], expr_mul(v.groups, v.inputs),
                     "the channels of the input and of the weights");
  window_slide(n, &v.window, false);

  contraction c = begin_convolution(n, &v, x->dtype);
  dim_list position = position_of(&c), tap = tap_of(&c);
  ir_value *is_inside = NULL;
  dim_list source =
      window_source(n, &v.window, c.rows.at[0], input_channel(&v, &c), &position, &tap, &is_inside);
  contraction_yield(n, &c, value_load_if(n, is_inside, x, &source, scalar_constant(n, x->dtype, 0)));
  contraction_yield(n, &c, load_weight(n, weights, &c, output_channel(&v, &c), input_in_group(&c)));
  return end_convolution(n, &v, &c, bias);
}

void import_conv(node *n) {
  n->outputs[0] =
      compute_convolution(n, n->inputs[0], node_input_alike(n, 1), node_optional_input_alike(n, 2));
}

static void size_transposed_output(node *n, window *w) {
  int rank = w->input.count;
  dim_list extra = window_attribute(n, "output_padding", rank, 0);
  int_list wanted = node_ints(n, "output_shape");
  if (wanted.count && wanted.count != rank && wanted.count != rank + 2)
    node_fail(n, "output_shape needs one size per spatial axis");
  for (int i = 0; i < rank; i++) {
    const expr *full = expr_mul(expr_add_int(w->input.at[i], -1), w->strides.at[i]);
    full = expr_add(expr_add(full, window_span(w, i)), extra.at[i]);
    const expr *size = wanted.count                       ? size_of(n, wanted.at[wanted.count - rank + i])
                       : w->padding >= PADDING_SAME_UPPER ? expr_mul(w->input.at[i], w->strides.at[i])
                                                          : NULL;
    if (size) window_share_padding(w, i, expr_max_int(expr_sub(full, size), 0));
    w->output.at[i] =
        size_require_valid(n, size ? size : expr_sub(full, expr_add(w->before.at[i], w->after.at[i])));
  }
}

/* An output position takes from the inputs whose strided window has a tap on it. */
void import_conv_transpose(node *n) {
  value *x = n->inputs[0], *weights = node_input_alike(n, 1);
  convolution v = {window_read(n, x, weights), x->shape.at[0], size_of(n, node_int(n, "group", 1)), NULL,
                   weights->shape.at[1]};
  const expr *channels = size_require_equal(n, x->shape.at[1], weights->shape.at[0],
                                            "the channels of the input and of the weights");
  v.inputs = size_divide_evenly(n, channels, v.groups, "the input channels");
  const window *w = &v.window;
  size_transposed_output(n, &v.window);

  contraction c = begin_convolution(n, &v, x->dtype);
  dim_list source = {2, {c.rows.at[0], input_channel(&v, &c)}};
  ir_value *is_hit = NULL;
  for (int i = 0; i < w->input.count; i++) {
    const expr *spread =
        expr_sub(expr_add(c.rows.at[1 + i], w->before.at[i]), expr_mul(c.depth.at[i], w->dilations.at[i]));
    dims_append(n, &source, expr_div(spread, w->strides.at[i]));
    is_hit = scalar_is_within(n, is_hit, source.at[2 + i], w->input.at[i]);
    is_hit = build_and(n->b, is_hit, build_less(n->b, expr_mod(spread, w->strides.at[i]), size_of(n, 1)));
  }
  contraction_yield(n, &c, value_load_if(n, is_hit, x, &source, scalar_constant(n, x->dtype, 0)));
  contraction_yield(n, &c, load_weight(n, weights, &c, input_channel(&v, &c), c.columns.at[0]));
  n->outputs[0] = end_convolution(n, &v, &c, node_optional_input_alike(n, 2));
}
