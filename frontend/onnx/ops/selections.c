/* NonZero, Compress and Unique. */
#include "frontend/onnx/node.h"

static value *flattened(builder *t, value *x) {
  return value_reshaped(t, x, &(dim_list){1, {size_product(t, &x->shape)}});
}

static const expr *load_item_index(builder *t, value *list, const expr *position) {
  return scalar_to_index(t, value_load_item(t, list, position));
}

/* The slices of `x` along `axis` that a list of valid positions names. */
static value *take_slices(builder *t, value *x, int axis, value *positions) {
  dim_list shape = x->shape;
  shape.at[axis] = positions->shape.at[0];
  dim_list point = begin_tensor(t, &shape);
  point.at[axis] = load_item_index(t, positions, point.at[axis]);
  return end_view(t, x, &point);
}

value *import_non_zero(builder *t, node *n) {
  value *x = n->inputs[0];
  dim_list point = begin_tensor(t, &x->shape);
  value *flags = end_tensor(t, DTYPE_BOOL, value_load_as(t, x, &point, DTYPE_BOOL));
  value *positions = positions_of_true(t, flattened(t, flags), "the nonzero elements");
  point = begin_tensor(t, &(dim_list){2, {size_of(t, x->shape.count), positions->shape.at[0]}});
  dim_list found =
      dim_list_delinearize(&x->shape, expr_max_int(load_item_index(t, positions, point.at[1]), 0));
  ir_value *coordinate = scalar_constant(t, DTYPE_I64, 0);
  for (int axis = found.count - 1; axis >= 0; axis--)
    coordinate = build_select(t->b, build_less(t->b, size_of(t, axis), point.at[0]), coordinate,
                              scalar_i64(t, found.at[axis]));
  return end_tensor(t, DTYPE_I64, coordinate);
}

/* Without an axis, these ops work on the flattened input. */
static value *input_along_axis(builder *t, node *n, int *out_axis) {
  bool has_axis = node_attribute(n, "axis", ATTRIBUTE_INT);
  *out_axis = has_axis ? node_axis_of(n, n->inputs[0], 0) : 0;
  return has_axis ? n->inputs[0] : flattened(t, n->inputs[0]);
}

value *import_compress(builder *t, node *n) {
  int axis = 0;
  value *x = input_along_axis(t, n, &axis), *condition = node_input(n, 1);
  if (condition->dtype != DTYPE_BOOL)
    op_fail(t, "its condition is %s, not bool", dtype_name(condition->dtype));
  value_expect_rank(t, condition, 1);
  value *flags =
      value_part(t, condition, 0, size_of(t, 0), size_min(t, condition->shape.at[0], x->shape.at[axis]));
  return take_slices(t, x, axis, positions_of_true(t, flags, "the chosen slices"));
}

typedef struct slices {
  value *x;
  int axis;
} slices;

/* An int32 below, at or above 0 as slice `a` sorts before, with or after slice `b`, element by element. */
static ir_value *compare_slices(builder *t, const slices *s, const expr *a, const expr *b) {
  uint32_t others = ~axis_bit(s->axis);
  dim_list extents = dims_pick(&s->x->shape, others);
  ir_value *equal = scalar_constant(t, DTYPE_I32, 0), *verdict = equal;
  const expr *position = begin_loop(t->b, size_of(t, 0), size_product(t, &extents), 1, &verdict, 1);
  dim_list within = dim_list_delinearize(&extents, position);
  dim_list in_a = dims_replace(dims_repeat(a, s->x->shape.count), others, &within), in_b = in_a;
  in_b.at[s->axis] = b;
  ir_value *x = value_load(t, s->x, &in_a), *y = value_load(t, s->x, &in_b);
  ir_value *own = build_select(t->b, is_smaller_key(t, s->x->dtype, y, x), scalar_like(t, equal, 1), equal);
  own = build_select(t->b, is_smaller_key(t, s->x->dtype, x, y), scalar_like(t, equal, -1), own);
  verdict = build_select(t->b, scalar_equal(t, verdict, equal), own, verdict);
  end_loop(t->b, &verdict, 1);
  return verdict;
}

static ir_value *slice_goes_before(builder *t, const dim_list *a, const dim_list *b, void *state) {
  ir_value *verdict = compare_slices(t, state, a->at[0], b->at[0]);
  ir_value *wins_tie = scalar_convert(t, build_less(t->b, a->at[0], b->at[0]), DTYPE_BOOL, DTYPE_I32);
  return scalar_less(t, DTYPE_I32, verdict, wins_tie);
}

/* Whether each slice, in sorted order, starts a run of equal ones. */
static value *find_run_starts(builder *t, const slices *s, value *order) {
  const expr *own = begin_tensor(t, &order->shape).at[0], *previous = expr_max_int(expr_add_int(own, -1), 0);
  const expr *a = load_item_index(t, order, previous), *b = load_item_index(t, order, own);
  ir_value *verdict = compare_slices(t, s, a, b);
  ir_value *differs = scalar_convert(t, verdict, DTYPE_I32, DTYPE_BOOL);
  return end_tensor(t, DTYPE_BOOL, build_binary(t->b, OP_ORI, differs, build_less(t->b, own, size_of(t, 1))));
}

static value *run_lengths(builder *t, value *starts, const expr *total) {
  const expr *run = begin_tensor(t, &starts->shape).at[0];
  dim_list next = dims_of(expr_add_int(run, 1));
  ir_value *end = value_load_if(t, build_less(t->b, next.at[0], starts->shape.at[0]), starts, &next,
                                scalar_i64(t, total));
  return end_tensor(t, DTYPE_I64, build_binary(t->b, OP_SUBI, end, value_load_item(t, starts, run)));
}

static value *inverse_permutation(builder *t, value *permutation) {
  const expr *own = begin_update(t, &permutation->shape).at[0];
  update_target inverse = update_fresh(t, DTYPE_I64, &permutation->shape);
  dim_list place = dims_of(load_item_index(t, permutation, own));
  update_store(t, inverse, &place, scalar_i64(t, own));
  end_region(t->b);
  return inverse.result;
}

static value *distinct_integers(builder *t, value *list) {
  value *sorted = integers_in_order(t, list);
  const expr *own = begin_tensor(t, &sorted->shape).at[0], *previous = expr_max_int(expr_add_int(own, -1), 0);
  ir_value *item = value_load_item(t, sorted, own);
  ir_value *rises = scalar_less(t, DTYPE_I64, value_load_item(t, sorted, previous), item);
  value *starts =
      end_tensor(t, DTYPE_BOOL, build_binary(t->b, OP_ORI, rises, build_less(t->b, own, size_of(t, 1))));
  return take_slices(t, sorted, 0, positions_of_true(t, starts, "the unique elements"));
}

value *import_unique(builder *t, node *n) {
  slices s = {0};
  s.x = input_along_axis(t, n, &s.axis);
  const bool wants_positions = node_wants_output(n, 1) || node_wants_output(n, 2) || node_wants_output(n, 3);
  if (node_int(n, "sorted", 1) && !wants_positions && s.x->dtype == DTYPE_I64 && s.x->shape.count == 1)
    return distinct_integers(t, s.x);
  dim_list length = dims_of(s.x->shape.at[s.axis]);
  value *order = s.x->shape.count == 1
                     ? positions_by_key(t, s.x, 0, length.at[0], false)
                     : positions_in_order(t, &length, 0, length.at[0], slice_goes_before, &s);
  value *runs_so_far = running_counts(t, find_run_starts(t, &s, order));
  value *starts = positions_by_counts(t, runs_so_far, "the unique elements");
  value *firsts = take_slices(t, order, 0, starts), *counts = run_lengths(t, starts, length.at[0]);
  value *ranks = inverse_permutation(t, order);
  const expr *rank = load_item_index(t, ranks, begin_tensor(t, &length).at[0]);
  ir_value *run = scalar_convert(t, value_load_item(t, runs_so_far, rank), runs_so_far->dtype, DTYPE_I64);
  value *runs = end_tensor(t, DTYPE_I64, build_binary(t->b, OP_SUBI, run, scalar_like(t, run, 1)));
  if (!node_int(n, "sorted", 1)) {
    value *by_appearance = positions_by_key(t, firsts, 0, firsts->shape.at[0], false);
    firsts = take_slices(t, firsts, 0, by_appearance);
    counts = take_slices(t, counts, 0, by_appearance);
    runs = take_slices(t, inverse_permutation(t, by_appearance), 0, runs);
  }
  n->outputs[1] = firsts;
  n->outputs[2] = runs;
  n->outputs[3] = counts;
  return take_slices(t, s.x, s.axis, firsts);
}
