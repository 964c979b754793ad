#include "frontend/tensor/reductions.h"

#include <math.h>

ir_value *load_statistic(builder *t, value *result, const dim_list *point) {
  dim_list source = *point;
  for (int i = 0; i < source.count; i++)
    if (expr_is(result->shape.at[i], 1)) source.at[i] = size_of(t, 0);
  return value_load(t, result, &source);
}

/* The two terms that use this are added together again, so their sum has no step. */
static ir_value *is_at_center(builder *t, ir_value *element, ir_value *center) {
  ir_value *test = scalar_equal(t, element, center);
  if (ir_defined_by(test, OP_CMPF)) ir_set_int(test->op, KEY_CONTINUOUS, 1);
  return test;
}

static ir_value *build_term(builder *t, value *x, const statistic *recipe, const dim_list *point) {
  ir_value *element = value_load(t, x, point);
  ir_value *center = recipe->center ? load_statistic(t, recipe->center, point) : NULL;
  ir_value *term = center ? minus(t, element, center) : element;
  switch (recipe->term) {
  case TERM_ABSOLUTE: return scalar_abs(t, x->dtype, term);
  case TERM_SQUARE: return scalar_combine(t, COMBINE_MUL, x->dtype, term, term);
  case TERM_EXPONENTIAL: return apply(t, OP_EXP, term);
  case TERM_AT_CENTER:
    return build_select(t->b, is_at_center(t, element, center), scalar_like(t, term, 1),
                        scalar_like(t, term, 0));
  case TERM_EXPONENTIAL_OFF_CENTER:
    return build_select(t->b, is_at_center(t, element, center), term, as_weight(apply(t, OP_EXP, term)));
  default: return term;
  }
}

static dim_list reduced_shape(builder *t, const dim_list *shape, uint32_t axes, bool drops_axes) {
  dim_list ones = dims_repeat(size_of(t, 1), shape->count);
  return drops_axes ? dims_pick(shape, ~axes) : dims_replace(*shape, axes, &ones);
}

/* Opens the result's map and the reduction in it, and returns the point of the input. */
static dim_list begin_reducing(builder *t, const value *x, uint32_t axes, bool drops_axes,
                               ir_opcode combiner) {
  dim_list shape = reduced_shape(t, &x->shape, axes, drops_axes), extents = dims_pick(&x->shape, axes);
  dim_list point = begin_tensor(t, &shape), inner = begin_reduction(t, combiner, &extents);
  return dims_replace(drops_axes ? dims_replace(x->shape, ~axes, &point) : point, axes, &inner);
}

value *compute_statistic(builder *t, value *x, statistic recipe) {
  dim_list point =
      begin_reducing(t, x, recipe.axes, recipe.drops_axes, combination_opcode(recipe.combine, x->dtype));
  ir_value *total = end_region_yielding(t->b, build_term(t, x, &recipe, &point));
  if (recipe.finish == FINISH_MEAN) {
    dim_list extents = dims_pick(&x->shape, recipe.axes);
    ir_value *count = scalar_of_index(t, size_product(t, &extents), dtype_widened(x->dtype));
    total = scalar_combine(t, COMBINE_DIV, x->dtype, total, count);
  }
  if (recipe.finish == FINISH_ROOT) total = apply(t, OP_SQRT, total);
  if (recipe.finish == FINISH_LOG) total = apply(t, OP_LOG, total);
  return end_wide_tensor(t, x->dtype, total);
}

/* Subtracts the maximum first, where that is finite. */
value *compute_log_sum_exp(builder *t, value *x, statistic recipe) {
  value *peak = compute_statistic(t, x, (statistic){.axes = recipe.axes, .combine = COMBINE_MAX});
  dim_list point = begin_tensor(t, &peak->shape);
  ir_value *highest = value_load(t, peak, &point),
           *is_finite = is_below(t, apply(t, OP_ABSF, highest), INFINITY);
  value *center =
      end_wide_tensor(t, x->dtype, build_select(t->b, is_finite, highest, scalar_like(t, highest, 0)));
  value *rest = compute_statistic(
      t, x,
      (statistic){.axes = recipe.axes, .center = center, .term = TERM_EXPONENTIAL, .finish = FINISH_LOG});
  point = begin_tensor(t, &peak->shape);
  value *result =
      end_wide_tensor(t, x->dtype, plus(t, value_load(t, rest, &point), value_load(t, center, &point)));
  dim_list shape = reduced_shape(t, &x->shape, recipe.axes, recipe.drops_axes);
  return value_reshaped(t, result, &shape);
}

const expr *position_within(builder *t, const value *x, uint32_t axes, const dim_list *point) {
  dim_list extents = dims_pick(&x->shape, axes), inner = dims_pick(point, axes);
  return point_number(t, &inner, &extents);
}

value *find_extremum(builder *t, value *x, statistic recipe, bool takes_last) {
  value *extremum = compute_statistic(t, x, (statistic){.axes = recipe.axes, .combine = recipe.combine});
  ir_opcode combiner = takes_last ? OP_MAXSI : OP_MINSI;
  dim_list point = begin_reducing(t, x, recipe.axes, recipe.drops_axes, combiner);
  ir_value *element = value_load(t, x, &point);
  ir_value *matches = scalar_matches_extremum(t, element, load_statistic(t, extremum, &point));
  ir_value *position = scalar_i64(t, position_within(t, x, recipe.axes, &point));
  position = build_select(t->b, matches, position, build_identity(t->b, combiner, position->type));
  return end_tensor(t, DTYPE_I64, end_region_yielding(t->b, position));
}
