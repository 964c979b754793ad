/* A pool is a map with a reduction over the window's taps, where padding gives the identity. */
#include "frontend/onnx/ops/statistics.h"
#include "frontend/onnx/ops/window.h"

typedef struct pool_tap {
  dim_list point, source;
  ir_value *is_inside, *element;
} pool_tap;

/* Opens the result's map and the reduction in it. */
static pool_tap begin_pool(node *n, const window *w, ir_opcode combiner, ir_opcode padding_combiner) {
  value *x = n->inputs[0];
  dim_list shape = dims_concat(n, dims_slice(&x->shape, 0, 2), &w->output);
  pool_tap tap = {.point = begin_tensor(n, &shape)};
  dim_list position = dims_slice(&tap.point, 2, shape.count),
           which = begin_reduction(n, combiner, &w->kernel);
  tap.source = window_source(n, w, tap.point.at[0], tap.point.at[1], &position, &which, &tap.is_inside);
  ir_value *padding =
      build_identity(n->b, padding_combiner, ir_scalar_type(n->b->context, dtype_element(x->dtype)));
  tap.element = scalar_widen(n, value_load_if(n, tap.is_inside, x, &tap.source, padding));
  return tap;
}

/* How many taps lie in the input, or with count_include_pad in the padded input. */
static ir_value *count_taps(node *n, const window *w, const dim_list *point) {
  bool counts_padding = node_int(n, "count_include_pad", 0);
  const expr *count = size_of(n, 1);
  for (int i = 0; i < w->input.count; i++) {
    const expr *start = expr_sub(expr_mul(point->at[2 + i], w->strides.at[i]), w->before.at[i]);
    const expr *limit = counts_padding ? expr_add(w->input.at[i], w->after.at[i]) : w->input.at[i];
    const expr *first = size_of(n, 0), *end = w->kernel.at[i];
    if (!counts_padding) first = expr_max(first, expr_ceil_div(expr_mul_int(start, -1), w->dilations.at[i]));
    if (w->may_overhang || (!counts_padding && !expr_is(w->after.at[i], 0)))
      end = expr_min(end, expr_ceil_div(expr_sub(limit, start), w->dilations.at[i]));
    count = expr_mul(count, expr_sub(end, first));
  }
  return scalar_of_index(n, count, dtype_widened(n->inputs[0]->dtype));
}

/* The position of each maximum in the flattened input. */
static value *find_maxima(node *n, const window *w, ir_opcode maximum, bool is_column_major) {
  const dim_list *shape = &n->inputs[0]->shape;
  pool_tap tap = begin_pool(n, w, OP_MINSI, maximum);
  ir_value *matches = scalar_matches_extremum(n, tap.element, value_load(n, n->outputs[0], &tap.point));
  const expr *linear = size_of(n, 0);
  for (int i = 0; i < shape->count; i++) {
    int axis = is_column_major && i >= 2 ? shape->count + 1 - i : i;
    linear = expr_add(expr_mul(linear, shape->at[axis]), tap.source.at[axis]);
  }
  ir_value *position = scalar_of_index(n, linear, ONNX_INT64);
  position = build_select(n->b, build_and(n->b, tap.is_inside, matches), position,
                          build_identity(n->b, OP_MINSI, position->type));
  return end_tensor(n, ONNX_INT64, end_region_yielding(n->b, position));
}

static ir_value *to_power(node *n, ir_value *x, double power) {
  if (power == 2) return times(n, x, x);
  if (power == 0.5) return apply(n, OP_SQRT, x);
  return power == 1 ? x : build_binary(n->b, OP_POWF, x, scalar_like(n, x, power));
}

static value *compute_pool(node *n, const window *w) {
  onnx_dtype dtype = n->inputs[0]->dtype;
  ir_opcode combiner = combination_opcode(n->kind == KIND_MaxPool ? COMBINE_MAX : COMBINE_ADD, dtype);
  bool is_norm = n->kind == KIND_LpPool || n->kind == KIND_GlobalLpPool;
  double order = is_norm ? (double)node_int(n, "p", 2) : 1;
  if (order < 1) node_fail(n, "p must be positive");
  pool_tap tap = begin_pool(n, w, combiner, combiner);
  ir_value *result =
      end_region_yielding(n->b, is_norm ? to_power(n, apply(n, OP_ABSF, tap.element), order) : tap.element);
  if (n->kind == KIND_AveragePool) result = over(n, result, count_taps(n, w, &tap.point));
  return end_tensor(n, dtype, to_power(n, result, 1 / order));
}

void import_pool(node *n) {
  window w = window_read(n, n->inputs[0], NULL);
  window_slide(n, &w, node_int(n, "ceil_mode", 0));
  n->outputs[0] = compute_pool(n, &w);
  if (n->kind != KIND_MaxPool) return;
  bool is_column_major = node_int(n, "storage_order", 0);
  if (node_wants_output(n, 1))
    n->outputs[1] = find_maxima(n, &w, combination_opcode(COMBINE_MAX, n->inputs[0]->dtype), is_column_major);
}

void import_global_pool(node *n) {
  value *x = n->inputs[0];
  node_expect_rank(n, x, 2, ONNX_MAX_RANK);
  if (n->kind == KIND_GlobalLpPool) {
    dim_list size = dims_slice(&x->shape, 2, x->shape.count);
    dim_list ones = dims_repeat(size_of(n, 1), size.count), zeros = dims_repeat(size_of(n, 0), size.count);
    n->outputs[0] =
        compute_pool(n, &(window){size, size, ones, ones, ones, zeros, zeros, PADDING_VALID, false});
    return;
  }
  statistic recipe = n->kind == KIND_GlobalMaxPool ? (statistic){.combine = COMBINE_MAX}
                                                   : (statistic){.finish = FINISH_MEAN};
  recipe.axes = axis_range(2, x->shape.count);
  n->outputs[0] = compute_statistic(n, x, recipe);
}
