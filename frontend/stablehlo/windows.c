/* Reductions over windows, and select_and_scatter, which is the gradient of one. */
#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/reductions.h"

/* Every axis has a window, and most are of one element. */
typedef struct sliding {
  dim_list input, output;
  dim_list sizes, strides, input_steps, window_steps, before, after;
  uint32_t tapped; /* the axes whose windows are longer */
} sliding;

const expr *window_count(builder *t, const expr *size, const expr *span, const expr *stride) {
  return size_max(t, expr_add_int(expr_div(expr_sub(size, span), stride), 1), size_of(t, 0));
}

static void slide(builder *t, sliding *s, const dim_list *input, const dim_list *padding) {
  split_pairs(padding, &s->before, &s->after);
  s->output = s->input = *input;
  for (int i = 0; i < input->count; i++) {
    const expr *padded =
        expr_add(dilated_size(input->at[i], s->input_steps.at[i]), expr_add(s->before.at[i], s->after.at[i]));
    s->output.at[i] =
        window_count(t, padded, dilated_size(s->sizes.at[i], s->window_steps.at[i]), s->strides.at[i]);
    if (!expr_is(s->sizes.at[i], 1)) s->tapped |= axis_bit(i);
  }
}

static sliding read_sliding(builder *t, const node *n) {
  const dim_list *input = &operand_at(n, 0)->shape;
  sliding s = {.sizes = read_sizes(n, "window_dimensions", input->count, 1, UNKNOWN),
               .strides = read_sizes(n, "window_strides", input->count, 1, 1),
               .input_steps = read_sizes(n, "base_dilations", input->count, 1, 1),
               .window_steps = read_sizes(n, "window_dilations", input->count, 1, 1)};
  const dim_list padding = read_sizes(n, "padding", 2 * input->count, INT64_MIN, 0);
  slide(t, &s, input, &padding);
  return s;
}

/* `tap` is along the tapped axes. Returns whether it reads an element, or NULL if it always does. */
static ir_value *tap_source(builder *t, const sliding *s, const dim_list *point, const dim_list *tap,
                            dim_list *out_source) {
  const dim_list taps = dims_replace(dims_repeat(size_of(t, 0), point->count), s->tapped, tap);
  ir_value *is_inside = NULL;
  *out_source = *point;
  for (int i = 0; i < point->count; i++) {
    const expr *spread =
        expr_add(expr_mul(point->at[i], s->strides.at[i]), expr_mul(taps.at[i], s->window_steps.at[i]));
    out_source->at[i] =
        undilated_index(t, expr_sub(spread, s->before.at[i]), s->input.at[i], s->input_steps.at[i],
                        s->before.at[i]->max > 0 || s->after.at[i]->max > 0, &is_inside);
  }
  return is_inside;
}

typedef struct windowed_inputs {
  sliding s;
  reducer r;
  value *inputs[MAX_TOGETHER];
} windowed_inputs;

/* Padding and holes hold the initial values. */
static ir_value *load_tap(builder *t, const dim_list *point, const dim_list *tap, void *state,
                          ir_value **out_terms) {
  const windowed_inputs *w = state;
  dim_list source;
  ir_value *is_inside = tap_source(t, &w->s, point, tap, &source);
  for (int i = 0; i < w->r.count; i++) {
    ir_value *outside = value_load_stored(t, w->r.initial[i], &(dim_list){0});
    out_terms[i] = scalar_widen(t, value_load_if(t, is_inside, w->inputs[i], &source, outside));
  }
  return NULL;
}

/* JAX writes a running total as a window that is as long as its axis. Returns NULL for any other window. */
static value *as_running_total(builder *t, const windowed_inputs *w) {
  static const combination kinds[] = {COMBINE_ADD, COMBINE_MUL, COMBINE_MIN, COMBINE_MAX};
  const sliding *s = &w->s;
  value *x = w->inputs[0];
  if (__builtin_popcount(s->tapped) != 1 || x->dtype == DTYPE_BOOL || !starts_from_identity(t, &w->r))
    return NULL;
  const int axis = __builtin_ctz(s->tapped);
  const bool is_reversed = expr_is(s->before.at[axis], 0);
  for (int i = 0; i < s->input.count; i++) {
    const expr *padding = i == axis ? expr_add_int(s->input.at[i], -1) : size_of(t, 0);
    if (s->sizes.at[i] != expr_add_int(padding, 1) || (is_reversed ? s->after : s->before).at[i] != padding ||
        !expr_is((is_reversed ? s->before : s->after).at[i], 0) || !expr_is(s->strides.at[i], 1) ||
        !expr_is(s->input_steps.at[i], 1) || !expr_is(s->window_steps.at[i], 1))
      return NULL;
  }
  for (size_t i = 0; i < COUNT_OF(kinds); i++)
    if (combination_opcode(kinds[i], x->dtype) == body_combiner(&w->r.body))
      return value_scanned(t, x, axis, (scan_kind){kinds[i], false, is_reversed});
  return NULL;
}

static value *reduce_windows(builder *t, node *n, windowed_inputs *w) {
  w->r = reducer_of(n, n->result_count, w->inputs);
  value *totals = as_running_total(t, w);
  if (totals) return totals;
  const dim_list taps = dims_pick(&w->s.sizes, w->s.tapped);
  reduce_terms(t, &w->r, &w->s.output, &taps, load_tap, w, n->results);
  return n->results[0];
}

value *hlo_reduce_window(builder *t, node *n) {
  if (n->operand_count != 2 * n->result_count)
    op_fail(t, "it needs an input and an initial value for each result");
  return reduce_windows(t, n, &(windowed_inputs){.s = read_sliding(t, n)});
}

/* Five lists follow the initial values. */
value *hlo_dynamic_reduce_window(builder *t, node *n) {
  const dim_list *input = &operand_at(n, 0)->shape;
  const int first = 2 * n->result_count;
  if (n->operand_count != first + 5)
    op_fail(t, "it has %d operands, and needs %d", n->operand_count, first + 5);
  windowed_inputs w = {0};
  dim_list *const lists[] = {&w.s.sizes, &w.s.strides, &w.s.input_steps, &w.s.window_steps};
  for (int i = 0; i < (int)COUNT_OF(lists); i++) *lists[i] = operand_sizes(n, first + i, input->count, 1);
  const dim_list padding = operand_sizes(n, first + 4, 2 * input->count, INT64_MIN);
  slide(t, &w.s, input, &padding);
  return reduce_windows(t, n, &w);
}

/* The number of the tap that each window selects, or -1 if it holds only padding. */
static value *select_taps(builder *t, const sliding *s, const scalar_body *select, value *x) {
  enum { BEST, NUMBER, CARRIED };
  const dim_list taps = dims_pick(&s->sizes, s->tapped), point = begin_update(t, &s->output);
  const update_target chosen = update_fresh(t, DTYPE_I64, &s->output);
  ir_value *carried[CARRIED] = {scalar_constant(t, dtype_widened(x->dtype), 0),
                                scalar_constant(t, DTYPE_I64, -1)};
  dim_list tap = taps, source;
  for (int i = 0; i < taps.count; i++)
    tap.at[i] = begin_loop(t->b, size_of(t, 0), taps.at[i], 1, carried, CARRIED);
  ir_value *is_inside = tap_source(t, s, &point, &tap, &source);
  ir_value *element = scalar_widen(t, value_load_or_0(t, is_inside, x, &source));
  ir_value *keeps = apply_body(t, select, (ir_value *[]){carried[BEST], element})[0];
  keeps =
      build_and(t->b, keeps, scalar_at_most(t, DTYPE_I64, scalar_constant(t, DTYPE_I64, 0), carried[NUMBER]));
  if (is_inside) keeps = build_select(t->b, is_inside, keeps, build_bool(t->b, true));
  carried[BEST] = build_select(t->b, keeps, carried[BEST], element);
  carried[NUMBER] = build_select(t->b, keeps, carried[NUMBER], scalar_i64(t, point_number(t, &tap, &taps)));
  for (int i = 0; i < taps.count; i++) end_loop(t->b, carried, CARRIED);
  update_store(t, chosen, &point, carried[NUMBER]);
  end_region(t->b);
  return chosen.result;
}

typedef struct selections {
  sliding s;
  dim_list covering; /* how many windows may hold one element, along each axis */
  value *chosen, *source;
} selections;

/* Each element looks at the windows that hold it, in their order, and takes the source of those that chose
 * it. */
static ir_value *load_selection(builder *t, const dim_list *point, const dim_list *step, void *state,
                                ir_value **out_terms) {
  const selections *all = state;
  const sliding *s = &all->s;
  const dim_list steps = dims_replace(dims_repeat(size_of(t, 0), point->count), s->tapped, step);
  dim_list window = *point, tap = *point;
  ir_value *is_held = NULL;
  for (int i = 0; i < point->count; i++) {
    const expr *padded = expr_add(point->at[i], s->before.at[i]), *stride = s->strides.at[i];
    const expr *back = expr_sub(expr_add_int(all->covering.at[i], -1), steps.at[i]);
    window.at[i] = expr_sub(expr_div(padded, stride), back);
    tap.at[i] = expr_add(expr_mod(padded, stride), expr_mul(back, stride));
    is_held = scalar_is_within(t, is_held, window.at[i], s->output.at[i]);
    is_held = build_and(t->b, is_held, build_less(t->b, tap.at[i], s->sizes.at[i]));
  }
  out_terms[0] = scalar_widen(t, value_load_or_0(t, is_held, all->source, &window));
  ir_value *chosen = value_load_or_0(t, is_held, all->chosen, &window);
  return build_and(t->b, is_held, scalar_equal(t, chosen, scalar_i64(t, point_number(t, &tap, &s->sizes))));
}

value *hlo_select_and_scatter(builder *t, node *n) {
  value *x = operand_at(n, 0);
  if (find_attr(n, "base_dilations") || find_attr(n, "window_dilations")) op_fail(t, "it takes no dilations");
  selections all = {.s = read_sliding(t, n)};
  const scalar_body select = body_of(n, 0, 2, 1);
  reducer r = {body_of(n, 1, 2, 1), .count = 1};
  const data_type dtype = body_argument_dtype(&r.body, 0);
  for (int i = 0; i < 2; i++) {
    expect_body_argument(&select, i, x->dtype);
    expect_body_argument(&r.body, i, dtype);
  }
  expect_body_result(&select, 0, DTYPE_BOOL);
  expect_body_result(&r.body, 0, dtype);
  value_expect_shape(t, operand_at(n, 1), all.s.output, "the sizes of the source and the numbers of windows");
  value_expect_rank(t, operand_at(n, 2), 0);
  all.source = value_converted(t, operand_at(n, 1), dtype);
  r.initial[0] = value_converted(t, operand_at(n, 2), dtype);
  all.chosen = select_taps(t, &all.s, &select, x);
  for (int i = 0; i < x->shape.count; i++)
    dims_append(t, &all.covering, expr_ceil_div(all.s.sizes.at[i], all.s.strides.at[i]));
  const dim_list steps = dims_pick(&all.covering, all.s.tapped);
  reduce_terms(t, &r, &x->shape, &steps, load_selection, &all, n->results);
  return n->results[0];
}
