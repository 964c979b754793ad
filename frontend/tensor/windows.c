/* The windows that slide over an image. A pool is a map with a reduction over the window's taps, where
 * padding gives the identity. A large window is pooled one axis at a time. */
#include "frontend/tensor/products.h"

const expr *window_span(const window *w, int axis) {
  return expr_add_int(expr_mul(expr_add_int(w->kernel.at[axis], -1), w->dilations.at[axis]), 1);
}

void window_share_padding(window *w, int axis, const expr *total) {
  const expr *lesser = expr_div_int(total, 2);
  w->before.at[axis] = w->padding == PADDING_SAME_UPPER ? lesser : expr_sub(total, lesser);
  w->after.at[axis] = expr_sub(total, w->before.at[axis]);
}

void window_slide(builder *t, window *w, bool rounds_up) {
  w->may_overhang = rounds_up && w->padding == PADDING_EXPLICIT;
  for (int i = 0; i < w->input.count; i++) {
    const expr *size = w->input.at[i], *stride = w->strides.at[i], *span = window_span(w, i);
    if (w->padding >= PADDING_SAME_UPPER) {
      w->output.at[i] = expr_ceil_div(size, stride);
      const expr *covered = expr_add(expr_mul(expr_add_int(w->output.at[i], -1), stride), span);
      window_share_padding(w, i, expr_max_int(expr_sub(covered, size), 0));
      continue;
    }
    const expr *reach = expr_add(size, w->before.at[i]),
               *room = expr_sub(expr_add(reach, w->after.at[i]), span);
    const expr *count = expr_add_int((w->may_overhang ? expr_ceil_div : expr_div)(room, stride), 1);
    /* No window starts in the padding at the end. */
    w->output.at[i] = w->may_overhang ? expr_min(count, expr_ceil_div(reach, stride)) : count;
    size_require(t, w->output.at[i],
                 arena_format(t->pool, "a window of %s does not fit a size of %s", expr_describe(span),
                              expr_describe(size)));
  }
}

dim_list window_source(builder *t, const window *w, const expr *image, const expr *channel,
                       const dim_list *position, const dim_list *tap, ir_value **out_is_inside) {
  dim_list source = {2, {image, channel}};
  ir_value *is_inside = NULL;
  for (int i = 0; i < w->input.count; i++) {
    const expr *index =
        expr_add(expr_mul(position->at[i], w->strides.at[i]), expr_mul(tap->at[i], w->dilations.at[i]));
    index = expr_sub(index, w->before.at[i]);
    if (!expr_is(w->before.at[i], 0))
      is_inside = build_and(t->b, is_inside, build_less(t->b, size_of(t, -1), index));
    if (!expr_is(w->after.at[i], 0) || w->may_overhang)
      is_inside = build_and(t->b, is_inside, build_less(t->b, index, w->input.at[i]));
    dims_append(t, &source, index);
  }
  *out_is_inside = is_inside;
  return source;
}

typedef struct pool_tap {
  dim_list point, source;
  ir_value *is_inside, *element;
} pool_tap;

/* Opens the result's map and the reduction in it. */
static pool_tap begin_pool(builder *t, value *x, const window *w, ir_opcode combiner,
                           ir_opcode padding_combiner) {
  dim_list shape = dims_concat(t, dims_slice(&x->shape, 0, 2), &w->output);
  pool_tap tap = {.point = begin_tensor(t, &shape)};
  dim_list position = dims_slice(&tap.point, 2, shape.count),
           which = begin_reduction(t, combiner, &w->kernel);
  tap.source = window_source(t, w, tap.point.at[0], tap.point.at[1], &position, &which, &tap.is_inside);
  ir_value *padding = build_identity(t->b, padding_combiner, scalar_type(t, x->dtype));
  tap.element = scalar_widen(t, value_load_if(t, tap.is_inside, x, &tap.source, padding));
  return tap;
}

const expr *window_tap_count(builder *t, const window *w, const dim_list *point, bool counts_padding) {
  const expr *count = size_of(t, 1);
  for (int i = 0; i < w->input.count; i++) {
    const expr *start = expr_sub(expr_mul(point->at[2 + i], w->strides.at[i]), w->before.at[i]);
    const expr *limit = counts_padding ? expr_add(w->input.at[i], w->after.at[i]) : w->input.at[i];
    const expr *first = size_of(t, 0), *end = w->kernel.at[i];
    if (!counts_padding) first = expr_max(first, expr_ceil_div(expr_mul_int(start, -1), w->dilations.at[i]));
    if (w->may_overhang || (!counts_padding && !expr_is(w->after.at[i], 0)))
      end = expr_min(end, expr_ceil_div(expr_sub(limit, start), w->dilations.at[i]));
    count = expr_mul(count, expr_sub(end, first));
  }
  return count;
}

value *find_window_maxima(builder *t, value *x, const window *w, value *maxima, bool is_column_major) {
  const dim_list *shape = &x->shape;
  pool_tap tap = begin_pool(t, x, w, OP_MINSI, combination_opcode(COMBINE_MAX, x->dtype));
  ir_value *matches = scalar_matches_extremum(t, tap.element, value_load(t, maxima, &tap.point));
  const expr *linear = size_of(t, 0);
  for (int i = 0; i < shape->count; i++) {
    int axis = is_column_major && i >= 2 ? shape->count + 1 - i : i;
    linear = expr_add(expr_mul(linear, shape->at[axis]), tap.source.at[axis]);
  }
  ir_value *position = scalar_i64(t, linear);
  position = build_select(t->b, build_and(t->b, tap.is_inside, matches), position,
                          build_identity(t->b, OP_MINSI, position->type));
  return end_tensor(t, DTYPE_I64, end_region_yielding(t->b, position));
}

static ir_value *to_power(builder *t, ir_value *x, double power) {
  if (power == 2) return times(t, x, x);
  if (power == 0.5) return apply(t, OP_SQRT, x);
  return power == 1 ? x : build_binary(t->b, OP_POWF, x, scalar_like(t, x, power));
}

/* What is left of the window when only the axes in the set are pooled. */
static window window_along(builder *t, const window *w, const value *x, uint32_t axes) {
  window part = *w;
  for (int i = 0; i < w->input.count; i++) {
    if (axes >> i & 1) continue;
    part.input.at[i] = part.output.at[i] = x->shape.at[2 + i];
    part.kernel.at[i] = part.strides.at[i] = part.dilations.at[i] = size_of(t, 1);
    part.before.at[i] = part.after.at[i] = size_of(t, 0);
  }
  return part;
}

/* Whether it takes fewer reads to pool `axis` first, and the later axes in that result. */
static bool should_pool_apart(const window *w, int axis) {
  enum { READS_PER_STORE = 8, COST_WITHIN_PLANE = 3 };
  double later_taps = 1, kept = 1; /* the second is the elements in between for each one of the result */
  for (int i = axis; i < w->input.count; i++) {
    if (!expr_is_constant(w->kernel.at[i])) return false;
    if (i == axis) continue;
    const bool is_known = expr_is_constant(w->input.at[i]) && w->output.at[i]->min > 0;
    later_taps *= (double)w->kernel.at[i]->constant;
    kept *= is_known ? (double)w->input.at[i]->constant / (double)w->output.at[i]->min
                     : (double)expr_estimate(w->strides.at[i]);
  }
  const double taps = (double)w->kernel.at[axis]->constant;
  /* Across a volume's planes, reads run on from one line into the next, and need no mask or stride. */
  const double cost = w->input.count - axis > 2 ? COST_WITHIN_PLANE : 1;
  return kept * (taps + READS_PER_STORE) + cost * later_taps < cost * taps * later_taps;
}

value *compute_pool(builder *t, value *x, const window *w, pool_kind kind, double order) {
  const data_type dtype = x->dtype;
  ir_opcode combiner = combination_opcode(kind == POOL_MAX ? COMBINE_MAX : COMBINE_ADD, dtype);
  for (int axis = 0;; axis++) {
    const bool is_last = axis + 1 >= w->input.count || !should_pool_apart(w, axis);
    const window part = window_along(t, w, x, is_last ? ~0U << axis : 1U << axis);
    pool_tap tap = begin_pool(t, x, &part, combiner, combiner);
    ir_value *result = end_region_yielding(
        t->b, kind == POOL_NORM && !axis ? to_power(t, apply(t, OP_ABSF, tap.element), order) : tap.element);
    if (!is_last) {
      x = end_tensor(t, kind == POOL_MAX ? dtype : dtype_widened(dtype), result);
      continue;
    }
    if (kind == POOL_MEAN || kind == POOL_PADDED_MEAN)
      result = over(t, result,
                    scalar_of_index(t, window_tap_count(t, w, &tap.point, kind == POOL_PADDED_MEAN),
                                    dtype_widened(dtype)));
    return end_tensor(t, dtype, kind == POOL_NORM ? to_power(t, result, 1 / order) : result);
  }
}
