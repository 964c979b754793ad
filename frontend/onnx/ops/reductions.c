/* The Reduce ops, and those that search along an axis. */
#include "frontend/onnx/ops/conversions.h"
#include "frontend/onnx/ops/statistics.h"

#include <math.h>

ir_value *load_statistic(node *n, value *result, const dim_list *point) {
  dim_list source = *point;
  for (int i = 0; i < source.count; i++)
    if (expr_is(result->shape.at[i], 1)) source.at[i] = size_of(n, 0);
  return value_load(n, result, &source);
}

/* The two terms that use this are added together again, so their sum has no step. */
static ir_value *is_at_center(node *n, ir_value *element, ir_value *center) {
  ir_value *test = scalar_equal(n, element, center);
  if (ir_defined_by(test, OP_CMPF)) ir_set_int(test->op, KEY_CONTINUOUS, 1);
  return test;
}

static ir_value *build_term(node *n, value *x, const statistic *recipe, const dim_list *point) {
  ir_value *element = value_load(n, x, point);
  ir_value *center = recipe->center ? load_statistic(n, recipe->center, point) : NULL;
  ir_value *term = center ? minus(n, element, center) : element;
  switch (recipe->term) {
  case TERM_ABSOLUTE: return scalar_abs(n, x->dtype, term);
  case TERM_SQUARE: return scalar_combine(n, COMBINE_MUL, x->dtype, term, term);
  case TERM_EXPONENTIAL: return apply(n, OP_EXP, term);
  case TERM_AT_CENTER:
    return build_select(n->b, is_at_center(n, element, center), scalar_like(n, term, 1),
                        scalar_like(n, term, 0));
  case TERM_EXPONENTIAL_OFF_CENTER:
    return build_select(n->b, is_at_center(n, element, center), term, apply(n, OP_EXP, term));
  default: return term;
  }
}

static dim_list reduced_shape(node *n, const dim_list *shape, uint32_t axes, bool drops_axes) {
  dim_list ones = dims_repeat(size_of(n, 1), shape->count);
  return drops_axes ? dims_pick(shape, ~axes) : dims_replace(*shape, axes, &ones);
}

/* Opens the result's map and the reduction in it, and returns the point of the input. */
static dim_list begin_reducing(node *n, const value *x, uint32_t axes, bool drops_axes, ir_opcode combiner) {
  dim_list shape = reduced_shape(n, &x->shape, axes, drops_axes), extents = dims_pick(&x->shape, axes);
  dim_list point = begin_tensor(n, &shape), inner = begin_reduction(n, combiner, &extents);
  return dims_replace(drops_axes ? dims_replace(x->shape, ~axes, &point) : point, axes, &inner);
}

value *compute_statistic(node *n, value *x, statistic recipe) {
  dim_list point =
      begin_reducing(n, x, recipe.axes, recipe.drops_axes, combination_opcode(recipe.combine, x->dtype));
  ir_value *total = end_region_yielding(n->b, build_term(n, x, &recipe, &point));
  if (recipe.finish == FINISH_MEAN) {
    dim_list extents = dims_pick(&x->shape, recipe.axes);
    ir_value *count = scalar_of_index(n, dim_list_product(n->b->context, &extents), dtype_widened(x->dtype));
    total = scalar_combine(n, COMBINE_DIV, x->dtype, total, count);
  }
  if (recipe.finish == FINISH_ROOT) total = apply(n, OP_SQRT, total);
  if (recipe.finish == FINISH_LOG) total = apply(n, OP_LOG, total);
  return end_wide_tensor(n, x->dtype, total);
}

/* Subtracts the maximum first, where that is finite. */
static value *log_sum_exp(node *n, value *x, statistic recipe) {
  value *peak = compute_statistic(n, x, (statistic){.axes = recipe.axes, .combine = COMBINE_MAX});
  dim_list point = begin_tensor(n, &peak->shape);
  ir_value *highest = value_load(n, peak, &point),
           *is_finite = is_below(n, apply(n, OP_ABSF, highest), INFINITY);
  value *center =
      end_wide_tensor(n, x->dtype, build_select(n->b, is_finite, highest, scalar_like(n, highest, 0)));
  value *rest = compute_statistic(
      n, x,
      (statistic){.axes = recipe.axes, .center = center, .term = TERM_EXPONENTIAL, .finish = FINISH_LOG});
  point = begin_tensor(n, &peak->shape);
  value *result =
      end_wide_tensor(n, x->dtype, plus(n, value_load(n, rest, &point), value_load(n, center, &point)));
  dim_list shape = reduced_shape(n, &x->shape, recipe.axes, recipe.drops_axes);
  return value_reshaped(n, result, &shape);
}

static statistic recipe_of(op_kind kind) {
  switch (kind) {
  case KIND_ReduceL1: return (statistic){.term = TERM_ABSOLUTE};
  case KIND_ReduceL2: return (statistic){.term = TERM_SQUARE, .finish = FINISH_ROOT};
  case KIND_ReduceLogSum: return (statistic){.finish = FINISH_LOG};
  case KIND_ReduceMax: return (statistic){.combine = COMBINE_MAX};
  case KIND_ReduceMean: return (statistic){.finish = FINISH_MEAN};
  case KIND_ReduceMin: return (statistic){.combine = COMBINE_MIN};
  case KIND_ReduceProd: return (statistic){.combine = COMBINE_MUL};
  case KIND_ReduceSumSquare: return (statistic){.term = TERM_SQUARE};
  default: return (statistic){0};
  }
}

void import_reduce(node *n) {
  value *x = n->inputs[0];
  int_list axes = node_moved_ints(n, "axes", 1, n->kind == KIND_ReduceSum ? 13 : 18);
  statistic recipe = recipe_of(n->kind);
  bool none_means_none = node_int(n, "noop_with_empty_axes", 0);
  recipe.axes =
      axes.count || none_means_none ? node_axis_set(n, axes, x->shape.count) : axis_range(0, x->shape.count);
  recipe.drops_axes = !node_int(n, "keepdims", 1);
  /* A mean fits its type even where the sum does not. */
  if (recipe.finish == FINISH_MEAN && !dtype_is_float(x->dtype) && onnx_dtype_bytes(x->dtype) < 8)
    x = value_converted(n, x, ONNX_INT64);
  value *result = (n->kind == KIND_ReduceLogSumExp ? log_sum_exp : compute_statistic)(n, x, recipe);
  n->outputs[0] = value_converted(n, result, n->inputs[0]->dtype);
}

void import_real_reduce(node *n) { import_through_floats(n, import_reduce); }

static const expr *position_within(node *n, const value *x, uint32_t axes, const dim_list *point) {
  dim_list extents = dims_pick(&x->shape, axes), inner = dims_pick(point, axes);
  return expr_linearize(&n->b->context->exprs, inner.at, extents.at, inner.count);
}

/* The first or the last position of the extremum, which is a NaN if there is one. */
static value *find_extremum(node *n, value *x, statistic recipe, bool takes_last) {
  value *extremum = compute_statistic(n, x, (statistic){.axes = recipe.axes, .combine = recipe.combine});
  ir_opcode combiner = takes_last ? OP_MAXSI : OP_MINSI;
  dim_list point = begin_reducing(n, x, recipe.axes, recipe.drops_axes, combiner);
  ir_value *element = value_load(n, x, &point);
  ir_value *matches = scalar_matches_extremum(n, element, load_statistic(n, extremum, &point));
  ir_value *position = scalar_of_index(n, position_within(n, x, recipe.axes, &point), ONNX_INT64);
  position = build_select(n->b, matches, position, build_identity(n->b, combiner, position->type));
  return end_tensor(n, ONNX_INT64, end_region_yielding(n->b, position));
}

void import_arg_extremum(node *n) {
  value *x = n->inputs[0];
  int axis = node_axis(n, node_int(n, "axis", 0), x->shape.count);
  statistic recipe = {.axes = axis_range(axis, axis + 1),
                      .combine = n->kind == KIND_ArgMax ? COMBINE_MAX : COMBINE_MIN,
                      .drops_axes = !node_int(n, "keepdims", 1)};
  n->outputs[0] = find_extremum(n, x, recipe, node_int(n, "select_last_index", 0));
  size_require_elements(n, x->shape.at[axis], &n->outputs[0]->shape, "an empty axis has no extremum");
}

void import_hardmax(node *n) {
  value *x = n->inputs[0];
  uint32_t axes = softmax_axes(n);
  value *first = find_extremum(n, x, (statistic){.axes = axes, .combine = COMBINE_MAX}, false);
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *position = scalar_of_index(n, position_within(n, x, axes, &point), ONNX_INT64);
  ir_value *is_first = scalar_equal(n, position, load_statistic(n, first, &point));
  n->outputs[0] = end_tensor(n, x->dtype, scalar_convert(n, is_first, ONNX_BOOL, x->dtype));
}
