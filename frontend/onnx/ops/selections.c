/* NonZero, Compress and Unique. A running count of the chosen elements gives each its place in the result,
 * and the host reads the last count back as the result's size. */
#include "frontend/onnx/ops/selections.h"

#include "frontend/onnx/ops/scans.h"
#include "frontend/onnx/ops/sorting.h"
#include "frontend/onnx/ops/update.h"
#include "frontend/onnx/read_back.h"

static value *running_counts(node *n, value *flags) {
  int axis = flags->shape.count - 1;
  onnx_dtype dtype = flags->shape.at[axis]->max <= INT32_MAX ? ONNX_INT32 : ONNX_INT64;
  dim_list point = begin_tensor(n, &flags->shape);
  value *ones = end_tensor(n, dtype, scalar_convert(n, value_load(n, flags, &point), ONNX_BOOL, dtype));
  return value_scanned(n, ones, axis, (scan_kind){.how = COMBINE_ADD});
}

/* How many are true before `end` in the row of `point`. */
static ir_value *count_before(node *n, value *counts, dim_list point, const expr *end) {
  point.at[point.count - 1] = expr_add_int(end, -1);
  ir_value *count = value_load_if(n, build_less(n->b, size_of(n, 0), end), counts, &point,
                                  scalar_constant(n, counts->dtype, 0));
  return scalar_convert(n, count, counts->dtype, ONNX_INT64);
}

static const expr *read_fullest_row(node *n, value *counts, const char *label) {
  const expr *length = counts->shape.at[counts->shape.count - 1];
  dim_list rows = dims_slice(&counts->shape, 0, counts->shape.count - 1), point = {0};
  begin_tensor(n, &point);
  if (rows.count) point = begin_reduction(n, OP_MAXUI, &rows);
  point.count++;
  ir_value *count = count_before(n, counts, point, length);
  if (rows.count) count = end_region_yielding(n->b, count);
  return read_back_count(n, end_tensor(n, ONNX_INT64, count), label, length->max);
}

static value *positions_by_counts(node *n, value *counts, const char *label) {
  int axis = counts->shape.count - 1;
  dim_list shape = counts->shape;
  if (expr_is(shape.at[axis], 0)) return value_filled(n, ONNX_INT64, &shape, 0);
  shape.at[axis] = read_fullest_row(n, counts, label);
  value *padding = axis ? value_filled(n, ONNX_INT64, &shape, -1) : NULL;
  dim_list point = begin_update(n, &counts->shape);
  update_target positions = padding ? update_existing(n, padding) : update_fresh(n, ONNX_INT64, &shape);
  const expr *own = point.at[axis];
  ir_value *place = count_before(n, counts, point, own);
  begin_if(n->b, scalar_less(n, ONNX_INT64, place, count_before(n, counts, point, expr_add_int(own, 1))));
  point.at[axis] = scalar_to_index(n, place);
  update_store(n, positions, &point, scalar_of_index(n, own, ONNX_INT64));
  end_region(n->b);
  end_region(n->b);
  return positions.result;
}

value *positions_of_true(node *n, value *flags, const char *label) {
  return positions_by_counts(n, running_counts(n, flags), label);
}

static value *flattened(node *n, value *x) {
  dim_list length = dims_of(dim_list_product(n->b->context, &x->shape));
  return value_reshaped(n, x, &length);
}

static ir_value *load_item(node *n, value *list, const expr *position) {
  dim_list point = dims_of(position);
  return value_load(n, list, &point);
}

static const expr *load_item_index(node *n, value *list, const expr *position) {
  return scalar_to_index(n, load_item(n, list, position));
}

/* The slices of `x` along `axis` that a list of valid positions names. */
static value *take_slices(node *n, value *x, int axis, value *positions) {
  dim_list shape = x->shape;
  shape.at[axis] = positions->shape.at[0];
  dim_list point = begin_tensor(n, &shape);
  point.at[axis] = load_item_index(n, positions, point.at[axis]);
  return end_view(n, x, &point);
}

void import_non_zero(node *n) {
  value *x = n->inputs[0];
  dim_list point = begin_tensor(n, &x->shape);
  value *flags = end_tensor(n, ONNX_BOOL, scalar_convert(n, value_load(n, x, &point), x->dtype, ONNX_BOOL));
  value *positions = positions_of_true(n, flattened(n, flags), "the nonzero elements");
  point = begin_tensor(n, &(dim_list){2, {size_of(n, x->shape.count), positions->shape.at[0]}});
  dim_list found =
      dim_list_delinearize(&x->shape, expr_max_int(load_item_index(n, positions, point.at[1]), 0));
  ir_value *coordinate = scalar_constant(n, ONNX_INT64, 0);
  for (int axis = found.count - 1; axis >= 0; axis--)
    coordinate = build_select(n->b, build_less(n->b, size_of(n, axis), point.at[0]), coordinate,
                              scalar_of_index(n, found.at[axis], ONNX_INT64));
  n->outputs[0] = end_tensor(n, ONNX_INT64, coordinate);
}

/* Without an axis, these ops work on the flattened input. */
static value *input_along_axis(node *n, int *out_axis) {
  bool has_axis = node_attribute(n, "axis", ATTRIBUTE_INT);
  *out_axis = has_axis ? node_axis(n, node_int(n, "axis", 0), n->inputs[0]->shape.count) : 0;
  return has_axis ? n->inputs[0] : flattened(n, n->inputs[0]);
}

void import_compress(node *n) {
  int axis = 0;
  value *x = input_along_axis(n, &axis), *condition = node_input(n, 1);
  if (condition->dtype != ONNX_BOOL)
    node_fail(n, "its condition is %s, not bool", onnx_dtype_name(condition->dtype));
  node_expect_rank(n, condition, 1, 1);
  dim_list length = dims_of(size_min(n, condition->shape.at[0], x->shape.at[axis]));
  dim_list point = begin_tensor(n, &length);
  value *flags = end_view(n, condition, &point);
  n->outputs[0] = take_slices(n, x, axis, positions_of_true(n, flags, "the chosen slices"));
}

typedef struct slices {
  value *x;
  int axis;
} slices;

/* An int32 below, at or above 0 as slice `a` sorts before, with or after slice `b`, element by element. */
static ir_value *compare_slices(node *n, const slices *s, const expr *a, const expr *b) {
  uint32_t others = ~axis_range(s->axis, s->axis + 1);
  dim_list extents = dims_pick(&s->x->shape, others);
  ir_value *equal = scalar_constant(n, ONNX_INT32, 0), *verdict = equal;
  const expr *position =
      begin_loop(n->b, size_of(n, 0), dim_list_product(n->b->context, &extents), 1, &verdict, 1);
  dim_list within = dim_list_delinearize(&extents, position);
  dim_list in_a = dims_replace(dims_repeat(a, s->x->shape.count), others, &within), in_b = in_a;
  in_b.at[s->axis] = b;
  ir_value *x = value_load(n, s->x, &in_a), *y = value_load(n, s->x, &in_b);
  ir_value *own = build_select(n->b, is_smaller_key(n, s->x->dtype, y, x), scalar_like(n, equal, 1), equal);
  own = build_select(n->b, is_smaller_key(n, s->x->dtype, x, y), scalar_like(n, equal, -1), own);
  verdict = build_select(n->b, scalar_equal(n, verdict, equal), own, verdict);
  end_loop(n->b, &verdict, 1);
  return verdict;
}

static ir_value *slice_goes_before(node *n, const dim_list *a, const dim_list *b, void *state) {
  ir_value *verdict = compare_slices(n, state, a->at[0], b->at[0]);
  ir_value *wins_tie = scalar_convert(n, build_less(n->b, a->at[0], b->at[0]), ONNX_BOOL, ONNX_INT32);
  return scalar_less(n, ONNX_INT32, verdict, wins_tie);
}

/* Whether each slice, in sorted order, starts a run of equal ones. */
static value *find_run_starts(node *n, const slices *s, value *order) {
  const expr *own = begin_tensor(n, &order->shape).at[0], *previous = expr_max_int(expr_add_int(own, -1), 0);
  const expr *a = load_item_index(n, order, previous), *b = load_item_index(n, order, own);
  ir_value *verdict = compare_slices(n, s, a, b);
  ir_value *differs = scalar_convert(n, verdict, ONNX_INT32, ONNX_BOOL);
  return end_tensor(n, ONNX_BOOL, build_binary(n->b, OP_ORI, differs, build_less(n->b, own, size_of(n, 1))));
}

static value *run_lengths(node *n, value *starts, const expr *total) {
  const expr *run = begin_tensor(n, &starts->shape).at[0];
  dim_list next = dims_of(expr_add_int(run, 1));
  ir_value *end = value_load_if(n, build_less(n->b, next.at[0], starts->shape.at[0]), starts, &next,
                                scalar_of_index(n, total, ONNX_INT64));
  return end_tensor(n, ONNX_INT64, build_binary(n->b, OP_SUBI, end, load_item(n, starts, run)));
}

static value *inverse_permutation(node *n, value *permutation) {
  const expr *own = begin_update(n, &permutation->shape).at[0];
  update_target inverse = update_fresh(n, ONNX_INT64, &permutation->shape);
  dim_list place = dims_of(load_item_index(n, permutation, own));
  update_store(n, inverse, &place, scalar_of_index(n, own, ONNX_INT64));
  end_region(n->b);
  return inverse.result;
}

void import_unique(node *n) {
  slices s = {0};
  s.x = input_along_axis(n, &s.axis);
  dim_list length = dims_of(s.x->shape.at[s.axis]);
  value *order = positions_in_order(n, &length, 0, length.at[0], slice_goes_before, &s);
  value *runs_so_far = running_counts(n, find_run_starts(n, &s, order));
  value *starts = positions_by_counts(n, runs_so_far, "the unique elements");
  value *firsts = take_slices(n, order, 0, starts), *counts = run_lengths(n, starts, length.at[0]);
  value *ranks = inverse_permutation(n, order);
  const expr *rank = load_item_index(n, ranks, begin_tensor(n, &length).at[0]);
  ir_value *run = scalar_convert(n, load_item(n, runs_so_far, rank), runs_so_far->dtype, ONNX_INT64);
  value *runs = end_tensor(n, ONNX_INT64, build_binary(n->b, OP_SUBI, run, scalar_like(n, run, 1)));
  if (!node_int(n, "sorted", 1)) {
    value *by_appearance = positions_by_key(n, firsts, 0, firsts->shape.at[0], false);
    firsts = take_slices(n, firsts, 0, by_appearance);
    counts = take_slices(n, counts, 0, by_appearance);
    runs = take_slices(n, inverse_permutation(n, by_appearance), 0, runs);
  }
  n->outputs[0] = take_slices(n, s.x, s.axis, firsts);
  n->outputs[1] = firsts;
  n->outputs[2] = runs;
  n->outputs[3] = counts;
}
