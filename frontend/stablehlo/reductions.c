/* Reductions, maps and sorts by a body. A body that is one of the IR's combiners becomes a tw.reduce, which
 * can be fused and vectorized. Any other becomes a loop for each result. */
#include "frontend/tensor/reductions.h"

#include "frontend/stablehlo/ops.h"

dim_list common_shape(const node *n, int first, int count) {
  const dim_list shape = operand_at(n, first)->shape;
  for (int i = 1; i < count; i++)
    value_expect_shape(n->t, operand_at(n, first + i), shape, "the sizes of the operands");
  return shape;
}

reducer reducer_of(const node *n, int count, value **out_inputs) {
  builder *t = n->t;
  if (count < 1 || count > MAX_TOGETHER) op_fail(t, "it takes from 1 to %d inputs", MAX_TOGETHER);
  reducer r = {body_of(n, 0, 2 * count, count), .count = count};
  common_shape(n, 0, count);
  for (int i = 0; i < count; i++) {
    const data_type dtype = body_argument_dtype(&r.body, i);
    expect_body_argument(&r.body, count + i, dtype);
    expect_body_result(&r.body, i, dtype);
    value_expect_rank(t, operand_at(n, count + i), 0);
    out_inputs[i] = value_converted(t, operand_at(n, i), dtype);
    r.initial[i] = value_converted(t, operand_at(n, count + i), dtype);
  }
  return r;
}

bool starts_from_identity(builder *t, const reducer *r) {
  const ir_opcode combiner = body_combiner(&r->body);
  if (combiner == OP_COUNT || !r->initial[0]->data) return false;
  const dim_list scalar = {0};
  begin_tensor(t, &scalar);
  ir_value *given = value_load(t, r->initial[0], &scalar),
           *identity = build_identity(t->b, combiner, given->type);
  double reals[2] = {0};
  int64_t integers[2] = {0};
  const bool is_identity = ir_match_float(given, &reals[0]) && ir_match_float(identity, &reals[1])
                               ? reals[0] == reals[1]
                               : ir_match_int(given, &integers[0]) && ir_match_int(identity, &integers[1]) &&
                                     integers[0] == integers[1];
  ir_erase(end_map(t->b, given)->op);
  return is_identity;
}

static value *reduce_by_combiner(builder *t, const reducer *r, const dim_list *shape, const dim_list *steps,
                                 term_loader *load, void *state) {
  const ir_opcode combiner = body_combiner(&r->body);
  const bool needs_initial = !starts_from_identity(t, r);
  const dim_list point = begin_tensor(t, shape),
                 step = steps->count ? begin_reduction(t, combiner, steps) : *steps;
  ir_value *total = NULL, *counts = load(t, &point, &step, state, &total);
  if (counts) total = build_select(t->b, counts, total, build_identity(t->b, combiner, total->type));
  if (steps->count) total = end_region_yielding(t->b, total);
  if (needs_initial) total = build_binary(t->b, combiner, value_load_single(t, r->initial[0]), total);
  return end_tensor(t, r->initial[0]->dtype, total);
}

void reduce_terms(builder *t, const reducer *r, const dim_list *shape, const dim_list *steps,
                  term_loader *load, void *state, value **out_results) {
  if (body_combiner(&r->body) != OP_COUNT) {
    out_results[0] = reduce_by_combiner(t, r, shape, steps, load, state);
    return;
  }
  const dim_list point = begin_update(t, shape);
  ir_value *values[2 * MAX_TOGETHER]; /* the totals, then the terms */
  for (int i = 0; i < r->count; i++) values[i] = value_load_single(t, r->initial[i]);
  dim_list step = *steps;
  for (int i = 0; i < steps->count; i++)
    step.at[i] = begin_loop(t->b, size_of(t, 0), steps->at[i], 1, values, r->count);
  ir_value *counts = load(t, &point, &step, state, values + r->count),
           **totals = apply_body(t, &r->body, values);
  for (int i = 0; counts && i < r->count; i++) totals[i] = build_select(t->b, counts, totals[i], values[i]);
  for (int i = 0; i < steps->count; i++) end_loop(t->b, totals, r->count);
  for (int i = 0; i < r->count; i++) {
    const update_target y = update_fresh(t, r->initial[i]->dtype, shape);
    update_store(t, y, &point, totals[i]);
    out_results[i] = y.result;
  }
  end_region(t->b);
}

typedef struct reduced_inputs {
  int count;
  value *inputs[MAX_TOGETHER];
  uint32_t axes;
} reduced_inputs;

static ir_value *load_reduced(builder *t, const dim_list *point, const dim_list *step, void *state,
                              ir_value **out_terms) {
  const reduced_inputs *r = state;
  const dim_list source = dims_replace(dims_replace(r->inputs[0]->shape, ~r->axes, point), r->axes, step);
  for (int i = 0; i < r->count; i++) out_terms[i] = value_load(t, r->inputs[i], &source);
  return NULL;
}

value *hlo_reduce(builder *t, node *n) {
  if (n->operand_count != 2 * n->result_count)
    op_fail(t, "it needs an input and an initial value for each result");
  reduced_inputs all = {.count = n->result_count};
  const reducer r = reducer_of(n, all.count, all.inputs);
  const dim_list *whole = &all.inputs[0]->shape;
  all.axes = read_axes(n, need_attr(n, "dimensions"), whole->count).mask;
  const dim_list shape = dims_pick(whole, ~all.axes), steps = dims_pick(whole, all.axes);
  reduce_terms(t, &r, &shape, &steps, load_reduced, &all, n->results);
  return n->results[0];
}

value *hlo_map(builder *t, node *n) {
  const scalar_body body = body_of(n, 0, n->operand_count, 1);
  expect_body_result(&body, 0, result_dtype(n));
  const dim_list shape = common_shape(n, 0, n->operand_count), point = begin_tensor(t, &shape);
  ir_value *x[MAX_TOGETHER];
  for (int i = 0; i < n->operand_count; i++) {
    expect_body_argument(&body, i, operand_at(n, i)->dtype);
    x[i] = value_load(t, operand_at(n, i), &point);
  }
  return end_tensor(t, result_dtype(n), apply_body(t, &body, x)[0]);
}

typedef struct comparator {
  scalar_body body;
  int count, axis;
} comparator;

/* The body is asked whether the later item goes first, so that a tie keeps its order. */
static ir_value *goes_before(builder *t, const dim_list *a, const dim_list *b, void *state) {
  const comparator *c = state;
  dim_list earlier = *a, later = *a;
  earlier.at[c->axis] = expr_min(a->at[c->axis], b->at[c->axis]);
  later.at[c->axis] = expr_max(a->at[c->axis], b->at[c->axis]);
  ir_value *arguments[2 * MAX_TOGETHER];
  for (int i = 0; i < 2 * c->count; i++)
    arguments[i] = value_load(t, operand_at(c->body.n, i / 2), i % 2 ? &earlier : &later);
  ir_value *overtakes = apply_body(t, &c->body, arguments)[0];
  return build_binary(t->b, OP_XORI, overtakes, build_less(t->b, a->at[c->axis], b->at[c->axis]));
}

/* The first `length` items along the axis, of each of the first `count` operands. */
static value *sort_operands(builder *t, node *n, int count, int axis, const expr *length) {
  comparator c = {body_of(n, 0, 2 * count, 1), count, axis};
  for (int i = 0; i < 2 * count; i++) expect_body_argument(&c.body, i, operand_at(n, i / 2)->dtype);
  expect_body_result(&c.body, 0, DTYPE_BOOL);
  if (n->result_count != count) op_fail(t, "it has %d results for %d inputs", n->result_count, count);
  const dim_list shape = common_shape(n, 0, count);
  value *positions = positions_in_order(t, &shape, axis, length, goes_before, &c);
  for (int i = 0; i < count; i++) n->results[i] = value_at_positions(t, operand_at(n, i), axis, positions);
  return n->results[0];
}

value *hlo_sort(builder *t, node *n) {
  const dim_list *shape = &operand_at(n, 0)->shape;
  const int axis = checked_axis(t, read_int(n, find_attr(n, "dimension"), -1), shape->count);
  return sort_operands(t, n, n->operand_count, axis, shape->at[axis]);
}

static const expr *checked_k(builder *t, const expr *k, const expr *length) {
  if (k->max < 0) op_fail(t, "k is negative");
  size_require(
      t, expr_sub(length, k),
      arena_format(t->pool, "k is %s, but there are only %s items", expr_describe(k), expr_describe(length)));
  return k;
}

static value *total_order_keys(builder *t, value *x) {
  const bool is_double = x->dtype == DTYPE_F64;
  const dim_list point = begin_tensor(t, &x->shape);
  ir_value *key = total_order_key(t, value_load_as(t, x, &point, is_double ? DTYPE_F64 : DTYPE_F32));
  return end_tensor(t, is_double ? DTYPE_I64 : DTYPE_I32, key);
}

/* With a second operand, it is stablehlo.dynamic_top_k. */
value *hlo_top_k(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const int axis = checked_axis(t, -1, x->shape.count);
  const expr *k =
      n->operand_count > 1 ? operand_sizes(n, 1, 1, 0).at[0] : size_of(t, read_int(n, need_attr(n, "k"), 0));
  value *keys = dtype_is_float(x->dtype) || dtype_is_coded(x->dtype) ? total_order_keys(t, x) : x;
  value *positions = positions_by_key(t, keys, axis, checked_k(t, k, x->shape.at[axis]), true);
  n->results[1] = value_converted(t, positions, result_type(n, 1)->dtype);
  return value_at_positions(t, x, axis, positions);
}

/* The operands are values, their positions, two initial values, and in the dynamic form k. The answer is
 * exact. */
value *hlo_approximate_top_k(builder *t, node *n) {
  const attribute fields =
      need_attr(n, find_attr(n, "mhlo.backend_config") ? "mhlo.backend_config" : "backend_config");
  const dim_list *shape = &operand_at(n, 0)->shape;
  const int axis = read_axis(n, find_field(n, fields, "reduction_dim"), shape->count);
  const source_type *type = result_type(n, 0);
  const attribute listed = find_field(n, fields, "top_k");
  const expr *k = axis < type->rank && type->dims[axis] != UNKNOWN ? size_of(t, type->dims[axis])
                  : listed || n->operand_count == 4                ? size_of(t, read_int(n, listed, 0))
                                                                   : operand_sizes(n, 4, 1, 0).at[0];
  return sort_operands(t, n, 2, axis, checked_k(t, k, shape->at[axis]));
}
