/* Ops that spread each input position over a window of the output: ConvTranspose and Col2Im. An output
 * position gathers from the inputs whose window has a tap on it.
 *
 * With a stride of s, only every s-th tap reaches a position, and which ones depends on the position's phase,
 * its remainder by s. So ConvTranspose is a plain convolution per phase, with those taps alone:
 *
 *   batch = [groups, phases...]       rows = [images, output positions / s...]
 *   columns = [outputs per group]     depth = [taps / s..., inputs per group]
 *
 * Where the phases have very unequal numbers of taps, it multiplies each input by the whole kernel instead,
 * and then adds the overlapping windows.
 */
#include "frontend/onnx/ops/contraction.h"
#include "frontend/onnx/ops/window.h"

/* Appends the input position whose window has `tap` on `position`, and narrows `is_hit` to where one does. */
static ir_value *find_origin(node *n, const window *w, int axis, const expr *position, const expr *tap,
                             dim_list *source, ir_value *is_hit) {
  const expr *stride = w->strides.at[axis];
  const expr *spread = expr_sub(expr_add(position, w->before.at[axis]), expr_mul(tap, w->dilations.at[axis]));
  dims_append(n, source, expr_div(spread, stride));
  is_hit = scalar_is_within(n, is_hit, expr_div(spread, stride), w->input.at[axis]);
  return build_and(n->b, is_hit, build_less(n->b, expr_mod(spread, stride), size_of(n, 1)));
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

typedef struct phased_window {
  window window;
  dim_list phases;              /* the stride, or 1 along a dilated axis */
  const expr *inputs, *outputs; /* channels per group */
} phased_window;

static contraction begin_phases(node *n, phased_window *p, const value *x, const expr *groups) {
  const window *w = &p->window;
  core_space space = {0};
  space.groups[GROUP_ROWS] = dims_of(x->shape.at[0]);
  for (int i = 0; i < w->input.count; i++) {
    dims_append(n, &p->phases, expr_is(w->dilations.at[i], 1) ? w->strides.at[i] : size_of(n, 1));
    dims_append(n, &space.groups[GROUP_ROWS], expr_ceil_div(w->output.at[i], p->phases.at[i]));
    dims_append(n, &space.groups[GROUP_DEPTH], expr_ceil_div(w->kernel.at[i], p->phases.at[i]));
  }
  space.groups[GROUP_BATCH] = dims_concat(n, dims_of(groups), &p->phases);
  space.groups[GROUP_COLUMNS] = dims_of(p->outputs);
  dims_append(n, &space.groups[GROUP_DEPTH], p->inputs);
  return begin_contraction(n, &space, x->dtype);
}

/* How many inputs back the current tap reaches. This counts down, so that inputs are read in order. */
static const expr *steps_back(const phased_window *p, const contraction *c, int axis) {
  return expr_sub(expr_add_int(expr_ceil_div(p->window.kernel.at[axis], p->phases.at[axis]), -1),
                  c->depth.at[axis]);
}

static const expr *padded_phase(const phased_window *p, const contraction *c, int axis) {
  return expr_add(c->batch.at[1 + axis], p->window.before.at[axis]);
}

/* A phase's highest tap may lie beyond the kernel. */
static dim_list tap_of(node *n, const phased_window *p, const contraction *c, ir_value **out_is_real) {
  dim_list tap = p->phases;
  *out_is_real = NULL;
  for (int i = 0; i < tap.count; i++) {
    const expr *phases = p->phases.at[i];
    tap.at[i] = expr_add(expr_mod(padded_phase(p, c, i), phases), expr_mul(steps_back(p, c, i), phases));
    *out_is_real = build_and(n->b, *out_is_real, build_less(n->b, tap.at[i], p->window.kernel.at[i]));
  }
  return tap;
}

static const expr *channel_of(const contraction *c, const dim_list *within, const expr *per_group) {
  return expr_add(expr_mul(c->batch.at[0], per_group), within->at[within->count - 1]);
}

static void yield_operands(node *n, const phased_window *p, contraction *c, value *x, value *weights) {
  ir_value *is_hit = NULL;
  dim_list tap = tap_of(n, p, c, &is_hit);
  dim_list source = {2, {c->rows.at[0], channel_of(c, &c->depth, p->inputs)}};
  for (int i = 0; i < tap.count; i++) {
    if (!expr_is(p->window.dilations.at[i], 1)) {
      is_hit = find_origin(n, &p->window, i, c->rows.at[1 + i], tap.at[i], &source, is_hit);
      continue;
    }
    const expr *nearest = expr_add(c->rows.at[1 + i], expr_div(padded_phase(p, c, i), p->phases.at[i]));
    dims_append(n, &source, expr_sub(nearest, steps_back(p, c, i)));
    is_hit = scalar_is_within(n, is_hit, source.at[2 + i], p->window.input.at[i]);
  }
  contraction_yield(n, c, value_load_if(n, is_hit, x, &source, scalar_constant(n, x->dtype, 0)));

  tap = tap_of(n, p, c, &is_hit);
  source = (dim_list){2, {channel_of(c, &c->depth, p->inputs), c->columns.at[0]}};
  source = dims_concat(n, source, &tap);
  contraction_yield(n, c, value_load_if(n, is_hit, weights, &source, scalar_constant(n, x->dtype, 0)));
}

/* Whether rounding each phase's taps up to the most adds over half to the work, as for 3 x 3 by 2. */
static bool has_uneven_phases(const window *w) {
  double work = 1;
  for (int i = 0; i < w->kernel.count; i++) {
    const expr *taps = w->kernel.at[i], *stride = w->strides.at[i];
    if (!expr_is_constant(taps) || taps->constant < 1 || !expr_is(w->dilations.at[i], 1)) return false;
    work *= (double)expr_ceil_div(taps, stride)->constant * (double)stride->constant / (double)taps->constant;
  }
  return work > 1.5;
}

/* [images, input positions..., groups, taps..., outputs per group], in the type of the sums. */
static value *multiply_windows(node *n, const phased_window *p, value *x, value *weights,
                               const expr *groups) {
  core_space space = {0};
  dim_list *rows = &space.groups[GROUP_ROWS], *columns = &space.groups[GROUP_COLUMNS];
  space.groups[GROUP_BATCH] = dims_of(groups);
  *rows = dims_concat(n, dims_of(x->shape.at[0]), &p->window.input);
  *columns = p->window.kernel;
  dims_append(n, columns, p->outputs);
  space.groups[GROUP_DEPTH] = dims_of(p->inputs);
  contraction c = begin_contraction(n, &space, dtype_widened(x->dtype));
  dim_list spatial = dims_slice(&c.rows, 1, c.rows.count);
  dim_list point =
      dims_concat(n, (dim_list){2, {c.rows.at[0], channel_of(&c, &c.depth, p->inputs)}}, &spatial);
  contraction_yield(n, &c, value_load_stored(n, x, &point));
  spatial = dims_slice(&c.columns, 0, spatial.count);
  point = (dim_list){2, {channel_of(&c, &c.depth, p->inputs), c.columns.at[spatial.count]}};
  point = dims_concat(n, point, &spatial);
  contraction_yield(n, &c, value_load_stored(n, weights, &point));
  dim_list shape = dims_concat(n, dims_concat(n, *rows, &space.groups[GROUP_BATCH]), columns);
  point = dims_concat(n, dims_concat(n, c.rows, &c.batch), &c.columns);
  return end_contraction(n, &c, c.sum, &shape, &point);
}

static value *add_windows(node *n, const phased_window *p, value *products, value *bias,
                          const dim_list *shape) {
  const window *w = &p->window;
  dim_list steps = w->kernel, taps = w->kernel;
  for (int i = 0; i < steps.count; i++) steps.at[i] = expr_ceil_div(steps.at[i], w->strides.at[i]);
  dim_list point = begin_tensor(n, shape), step = begin_reduction(n, OP_ADDF, &steps);
  dim_list source = dims_of(point.at[0]);
  ir_value *is_hit = NULL;
  for (int i = 0; i < steps.count; i++) {
    const expr *padded = expr_add(point.at[2 + i], w->before.at[i]), *stride = w->strides.at[i];
    dims_append(n, &source, expr_sub(expr_div(padded, stride), step.at[i]));
    taps.at[i] = expr_add(expr_mod(padded, stride), expr_mul(step.at[i], stride));
    is_hit = scalar_is_within(n, is_hit, source.at[1 + i], w->input.at[i]);
    is_hit = build_and(n->b, is_hit, build_less(n->b, taps.at[i], w->kernel.at[i]));
  }
  dims_append(n, &source, expr_div(point.at[1], p->outputs));
  source = dims_concat(n, source, &taps);
  dims_append(n, &source, expr_mod(point.at[1], p->outputs));
  ir_value *term = value_load_if(n, is_hit, products, &source, scalar_constant(n, products->dtype, 0));
  ir_value *sum = end_region_yielding(n->b, term);
  return end_tensor(n, n->inputs[0]->dtype, add_channel_bias(n, sum, bias, shape, &point));
}

void import_conv_transpose(node *n) {
  value *x = n->inputs[0], *weights = node_input_alike(n, 1), *bias = node_optional_input_alike(n, 2);
  phased_window p = {.window = window_read(n, x, weights), .outputs = weights->shape.at[1]};
  const expr *groups = size_of(n, node_int(n, "group", 1));
  const expr *channels = size_require_equal(n, x->shape.at[1], weights->shape.at[0],
                                            "the channels of the input and of the weights");
  p.inputs = size_divide_evenly(n, channels, groups, "the input channels");
  size_transposed_output(n, &p.window);
  dim_list shape =
      dims_concat(n, (dim_list){2, {x->shape.at[0], expr_mul(groups, p.outputs)}}, &p.window.output);
  if (has_uneven_phases(&p.window)) {
    n->outputs[0] = add_windows(n, &p, multiply_windows(n, &p, x, weights, groups), bias, &shape);
    return;
  }

  contraction c = begin_phases(n, &p, x, groups);
  yield_operands(n, &p, &c, x, weights);
  dim_list point = {2, {c.rows.at[0], channel_of(&c, &c.columns, p.outputs)}}, rounded = shape;
  for (int i = 0; i < p.phases.count; i++) {
    dims_append(n, &point, expr_add(expr_mul(c.rows.at[1 + i], p.phases.at[i]), c.batch.at[1 + i]));
    rounded.at[2 + i] = expr_mul(expr_ceil_div(shape.at[2 + i], p.phases.at[i]), p.phases.at[i]);
  }
  n->outputs[0] =
      end_contraction(n, &c, add_channel_bias(n, c.sum, bias, &rounded, &point), &rounded, &point);
  if (shapes_are_equal(&rounded, &shape)) return;
  point = begin_tensor(n, &shape);
  n->outputs[0] = end_view(n, n->outputs[0], &point);
}

void import_col2im(node *n) {
  value *x = n->inputs[0];
  node_expect_rank(n, x, 3, 3);
  dim_list image = shape_of_sizes(n, node_sizes(n, node_input(n, 1)));
  window w = window_over(n, &image, shape_of_sizes(n, node_sizes(n, node_input(n, 2))));
  if (w.kernel.count != image.count) node_fail(n, "image_shape and block_shape differ in length");
  window_slide(n, &w, false);
  w.input = w.output;
  ir_context *context = n->b->context;
  const expr *taps = dim_list_product(context, &w.kernel);
  size_require_equal(n, x->shape.at[2], dim_list_product(context, &w.input),
                     "the numbers of columns and blocks");
  dim_list shape = {2, {x->shape.at[0], size_divide_evenly(n, x->shape.at[1], taps, "the rows")}};
  shape = dims_concat(n, shape, &image);

  combination how = x->dtype == ONNX_BOOL ? COMBINE_MAX : COMBINE_ADD;
  dim_list point = begin_tensor(n, &shape), block = {0};
  dim_list tap = begin_reduction(n, combination_opcode(how, x->dtype), &w.kernel);
  ir_value *is_hit = NULL;
  for (int i = 0; i < tap.count; i++)
    is_hit = find_origin(n, &w, i, point.at[2 + i], tap.at[i], &block, is_hit);
  const expr *row = expr_linearize(&context->exprs, tap.at, w.kernel.at, tap.count);
  dim_list source = {3,
                     {point.at[0], expr_add(expr_mul(point.at[1], taps), row),
                      expr_linearize(&context->exprs, block.at, w.input.at, block.count)}};
  ir_value *term = value_load_if(n, is_hit, x, &source, scalar_constant(n, x->dtype, 0));
  n->outputs[0] = end_tensor(n, x->dtype, end_region_yielding(n->b, scalar_widen(n, term)));
}
