/* Ops that spread each input position over a window of the output. An output position gathers from the inputs
 * whose window has a tap on it.
 *
 * With a stride of s, only every s-th tap reaches a position, and which ones depends on the position's phase,
 * its remainder by s. So a transposed convolution is a plain convolution per phase, with those taps alone:
 *
 *   batch = [groups, phases...]       rows = [images, output positions / s...]
 *   columns = [outputs per group]     depth = [taps / s..., inputs per group]
 *
 * Where the phases have very unequal numbers of taps, it multiplies each input by the whole kernel instead,
 * and then adds the overlapping windows.
 */
#include "frontend/tensor/products.h"

/* Appends the input position whose window has `tap` on `position`, and narrows `is_hit` to where one does. */
static ir_value *find_origin(builder *t, const window *w, int axis, const expr *position, const expr *tap,
                             dim_list *source, ir_value *is_hit) {
  const expr *stride = w->strides.at[axis];
  const expr *spread = expr_sub(expr_add(position, w->before.at[axis]), expr_mul(tap, w->dilations.at[axis]));
  dims_append(t, source, expr_div(spread, stride));
  is_hit = scalar_is_within(t, is_hit, expr_div(spread, stride), w->input.at[axis]);
  return build_and(t->b, is_hit, build_less(t->b, expr_mod(spread, stride), size_of(t, 1)));
}

typedef struct phased_window {
  window window;
  dim_list phases;              /* the stride, or 1 along a dilated axis */
  const expr *inputs, *outputs; /* channels per group */
} phased_window;

static contraction begin_phases(builder *t, phased_window *p, const value *x, const expr *groups) {
  const window *w = &p->window;
  core_space space = {0};
  space.groups[GROUP_ROWS] = dims_of(x->shape.at[0]);
  for (int i = 0; i < w->input.count; i++) {
    dims_append(t, &p->phases, expr_is(w->dilations.at[i], 1) ? w->strides.at[i] : size_of(t, 1));
    dims_append(t, &space.groups[GROUP_ROWS], expr_ceil_div(w->output.at[i], p->phases.at[i]));
    dims_append(t, &space.groups[GROUP_DEPTH], expr_ceil_div(w->kernel.at[i], p->phases.at[i]));
  }
  space.groups[GROUP_BATCH] = dims_concat(t, dims_of(groups), &p->phases);
  space.groups[GROUP_COLUMNS] = dims_of(p->outputs);
  dims_append(t, &space.groups[GROUP_DEPTH], p->inputs);
  return begin_contraction(t, &space, x->dtype);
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
static dim_list tap_of(builder *t, const phased_window *p, const contraction *c, ir_value **out_is_real) {
  dim_list tap = p->phases;
  *out_is_real = NULL;
  for (int i = 0; i < tap.count; i++) {
    const expr *phases = p->phases.at[i];
    tap.at[i] = expr_add(expr_mod(padded_phase(p, c, i), phases), expr_mul(steps_back(p, c, i), phases));
    *out_is_real = build_and(t->b, *out_is_real, build_less(t->b, tap.at[i], p->window.kernel.at[i]));
  }
  return tap;
}

static const expr *channel_of(const contraction *c, const dim_list *within, const expr *per_group) {
  return expr_add(expr_mul(c->batch.at[0], per_group), within->at[within->count - 1]);
}

static void yield_operands(builder *t, const phased_window *p, contraction *c, value *x, value *weights) {
  ir_value *is_hit = NULL;
  dim_list tap = tap_of(t, p, c, &is_hit);
  dim_list source = {2, {c->rows.at[0], channel_of(c, &c->depth, p->inputs)}};
  for (int i = 0; i < tap.count; i++) {
    if (!expr_is(p->window.dilations.at[i], 1)) {
      is_hit = find_origin(t, &p->window, i, c->rows.at[1 + i], tap.at[i], &source, is_hit);
      continue;
    }
    const expr *nearest = expr_add(c->rows.at[1 + i], expr_div(padded_phase(p, c, i), p->phases.at[i]));
    dims_append(t, &source, expr_sub(nearest, steps_back(p, c, i)));
    is_hit = scalar_is_within(t, is_hit, source.at[2 + i], p->window.input.at[i]);
  }
  contraction_yield(t, c, value_load_or_0(t, is_hit, x, &source));

  tap = tap_of(t, p, c, &is_hit);
  source = (dim_list){2, {channel_of(c, &c->depth, p->inputs), c->columns.at[0]}};
  source = dims_concat(t, source, &tap);
  contraction_yield(t, c, value_load_if(t, is_hit, weights, &source, scalar_constant(t, x->dtype, 0)));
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
static value *multiply_windows(builder *t, const phased_window *p, value *x, value *weights,
                               const expr *groups) {
  core_space space = {0};
  dim_list *rows = &space.groups[GROUP_ROWS], *columns = &space.groups[GROUP_COLUMNS];
  space.groups[GROUP_BATCH] = dims_of(groups);
  *rows = dims_concat(t, dims_of(x->shape.at[0]), &p->window.input);
  *columns = p->window.kernel;
  dims_append(t, columns, p->outputs);
  space.groups[GROUP_DEPTH] = dims_of(p->inputs);
  contraction c = begin_contraction(t, &space, dtype_widened(x->dtype));
  dim_list spatial = dims_slice(&c.rows, 1, c.rows.count);
  dim_list point =
      dims_concat(t, (dim_list){2, {c.rows.at[0], channel_of(&c, &c.depth, p->inputs)}}, &spatial);
  contraction_yield(t, &c, value_load_stored(t, x, &point));
  spatial = dims_slice(&c.columns, 0, spatial.count);
  point = (dim_list){2, {channel_of(&c, &c.depth, p->inputs), c.columns.at[spatial.count]}};
  point = dims_concat(t, point, &spatial);
  contraction_yield(t, &c, value_load_stored(t, weights, &point));
  dim_list shape = dims_concat(t, dims_concat(t, *rows, &space.groups[GROUP_BATCH]), columns);
  point = dims_concat(t, dims_concat(t, c.rows, &c.batch), &c.columns);
  return end_contraction(t, &c, c.sum, &shape, &point);
}

static value *add_windows(builder *t, const phased_window *p, value *products, value *bias, data_type dtype,
                          const dim_list *shape) {
  const window *w = &p->window;
  dim_list steps = w->kernel, taps = w->kernel;
  for (int i = 0; i < steps.count; i++) steps.at[i] = expr_ceil_div(steps.at[i], w->strides.at[i]);
  dim_list point = begin_tensor(t, shape),
           step = begin_reduction(t, combination_opcode(COMBINE_ADD, dtype), &steps);
  dim_list source = dims_of(point.at[0]);
  ir_value *is_hit = NULL;
  for (int i = 0; i < steps.count; i++) {
    const expr *padded = expr_add(point.at[2 + i], w->before.at[i]), *stride = w->strides.at[i];
    dims_append(t, &source, expr_sub(expr_div(padded, stride), step.at[i]));
    taps.at[i] = expr_add(expr_mod(padded, stride), expr_mul(step.at[i], stride));
    is_hit = scalar_is_within(t, is_hit, source.at[1 + i], w->input.at[i]);
    is_hit = build_and(t->b, is_hit, build_less(t->b, taps.at[i], w->kernel.at[i]));
  }
  dims_append(t, &source, expr_div(point.at[1], p->outputs));
  source = dims_concat(t, source, &taps);
  dims_append(t, &source, expr_mod(point.at[1], p->outputs));
  ir_value *term = value_load_or_0(t, is_hit, products, &source);
  ir_value *sum = end_region_yielding(t->b, term);
  return end_tensor(t, dtype, add_channel_bias(t, sum, bias, shape, &point));
}

value *compute_transposed_convolution(builder *t, value *x, value *weights, value *bias, const window *w,
                                      int64_t group_count) {
  phased_window p = {.window = *w, .outputs = weights->shape.at[1]};
  const expr *groups = size_of(t, group_count);
  const expr *channels = size_require_equal(t, x->shape.at[1], weights->shape.at[0],
                                            "the channels of the input and of the weights");
  p.inputs = size_divide_evenly(t, channels, groups, "the input channels");
  for (int i = 0; i < w->output.count; i++) size_require_valid(t, w->output.at[i]);
  dim_list shape =
      dims_concat(t, (dim_list){2, {x->shape.at[0], expr_mul(groups, p.outputs)}}, &p.window.output);
  if (has_uneven_phases(&p.window))
    return add_windows(t, &p, multiply_windows(t, &p, x, weights, groups), bias, x->dtype, &shape);

  contraction c = begin_phases(t, &p, x, groups);
  yield_operands(t, &p, &c, x, weights);
  dim_list point = {2, {c.rows.at[0], channel_of(&c, &c.columns, p.outputs)}}, rounded = shape;
  for (int i = 0; i < p.phases.count; i++) {
    dims_append(t, &point, expr_add(expr_mul(c.rows.at[1 + i], p.phases.at[i]), c.batch.at[1 + i]));
    rounded.at[2 + i] = expr_mul(expr_ceil_div(shape.at[2 + i], p.phases.at[i]), p.phases.at[i]);
  }
  value *y = end_contraction(t, &c, add_channel_bias(t, c.sum, bias, &rounded, &point), &rounded, &point);
  if (shapes_are_equal(&rounded, &shape)) return y;
  point = begin_tensor(t, &shape);
  return end_view(t, y, &point);
}

value *compute_overlapped_blocks(builder *t, value *x, window w) {
  const dim_list image = w.input;
  window_slide(t, &w, false);
  w.input = w.output;
  ir_context *context = t->b->context;
  const expr *taps = dim_list_product(context, &w.kernel);
  size_require_equal(t, x->shape.at[2], dim_list_product(context, &w.input),
                     "the numbers of columns and blocks");
  dim_list shape = {2, {x->shape.at[0], size_divide_evenly(t, x->shape.at[1], taps, "the rows")}};
  shape = dims_concat(t, shape, &image);

  combination how = x->dtype == DTYPE_BOOL ? COMBINE_MAX : COMBINE_ADD;
  dim_list point = begin_tensor(t, &shape), block = {0};
  dim_list tap = begin_reduction(t, combination_opcode(how, x->dtype), &w.kernel);
  ir_value *is_hit = NULL;
  for (int i = 0; i < tap.count; i++)
    is_hit = find_origin(t, &w, i, point.at[2 + i], tap.at[i], &block, is_hit);
  const expr *row = point_number(t, &tap, &w.kernel);
  dim_list source = {
      3, {point.at[0], expr_add(expr_mul(point.at[1], taps), row), point_number(t, &block, &w.input)}};
  ir_value *term = value_load_or_0(t, is_hit, x, &source);
  return end_tensor(t, x->dtype, end_region_yielding(t->b, scalar_widen(t, term)));
}
