/* Each row is walked once, carrying its total. Where rows are long and few, they are cut into pieces that are
 * walked at once, each starting from the scanned totals of the pieces before it. */
#include "frontend/tensor/movement.h"
#include "frontend/tensor/reductions.h"

#include <math.h>

enum { MAX_REDUCED_LENGTH = 8, MAX_UNCUT_LENGTH = 4096, MAX_CUT_ROWS = 256, PIECE = 512 };

typedef struct scan {
  value *x;
  int axis;
  scan_kind kind;
  ir_opcode combiner;
} scan;

/* `point` with the position of a row's `step`-th element. */
static dim_list point_at_step(const scan *s, dim_list point, const expr *step) {
  const expr *last = expr_add_int(s->x->shape.at[s->axis], -1);
  point.at[s->axis] = s->kind.is_reversed ? expr_sub(last, step) : step;
  return point;
}

static ir_value *identity_of(builder *t, const scan *s) {
  return build_identity(t->b, s->combiner, scalar_type(t, dtype_widened(s->x->dtype)));
}

/* A reduction per element can be fused, and folded where the elements are sizes. */
static value *scan_by_reducing(builder *t, const scan *s) {
  dim_list point = begin_tensor(t, &s->x->shape), extent = dims_of(s->x->shape.at[s->axis]);
  const expr *own = point.at[s->axis], *other = begin_reduction(t, s->combiner, &extent).at[0];
  bool is_reversed = s->kind.is_reversed;
  point.at[s->axis] = other;
  ir_value *counts = build_less(t->b, is_reversed ? own : other,
                                expr_add_int(is_reversed ? other : own, !s->kind.is_exclusive));
  ir_value *term = build_select(t->b, counts, value_load(t, s->x, &point), identity_of(t, s));
  return end_tensor(t, s->x->dtype, end_region_yielding(t->b, term));
}

/* `starts` holds the total before each piece, or is NULL for whole rows. */
static value *scan_by_walking(builder *t, const scan *s, value *starts) {
  const expr *length = s->x->shape.at[s->axis];
  dim_list extents = s->x->shape;
  extents.at[s->axis] = starts ? starts->shape.at[s->axis] : size_of(t, 1);
  dim_list piece = begin_update(t, &extents);
  update_target y = update_fresh(t, s->x->dtype, &s->x->shape);
  const expr *first = expr_mul_int(piece.at[s->axis], PIECE);
  ir_value *total = starts ? value_load(t, starts, &piece) : identity_of(t, s);
  const expr *step =
      begin_loop(t->b, first, starts ? expr_min(expr_add_int(first, PIECE), length) : length, 1, &total, 1);
  dim_list point = point_at_step(s, piece, step);
  ir_value *next = build_binary(t->b, s->combiner, total, value_load(t, s->x, &point));
  update_store(t, y, &point, s->kind.is_exclusive ? total : next);
  end_loop(t->b, &next, 1);
  end_region(t->b);
  return y.result;
}

static value *totals_of_pieces(builder *t, const scan *s) {
  const expr *length = s->x->shape.at[s->axis];
  dim_list shape = s->x->shape, extent = dims_of(size_of(t, PIECE));
  shape.at[s->axis] = expr_ceil_div_int(length, PIECE);
  dim_list piece = begin_tensor(t, &shape);
  const expr *step =
      expr_add(expr_mul_int(piece.at[s->axis], PIECE), begin_reduction(t, s->combiner, &extent).at[0]);
  dim_list point = point_at_step(s, piece, step);
  begin_if(t->b, build_less(t->b, step, length));
  ir_value *term = value_load(t, s->x, &point);
  begin_else(t->b, &term, 1);
  term = end_region_yielding(t->b, identity_of(t, s));
  return end_tensor(t, dtype_widened(s->x->dtype), end_region_yielding(t->b, term));
}

value *value_scanned(builder *t, value *x, int axis, scan_kind kind) {
  scan s = {x, axis, kind, combination_opcode(kind.how, x->dtype)};
  const expr *length = x->shape.at[axis];
  if (length->max <= MAX_REDUCED_LENGTH) return scan_by_reducing(t, &s);
  dim_list rows = dims_pick(&x->shape, ~axis_bit(axis));
  if (length->max <= MAX_UNCUT_LENGTH || size_product(t, &rows)->min > MAX_CUT_ROWS)
    return scan_by_walking(t, &s, NULL);
  scan pieces = {totals_of_pieces(t, &s), axis, {.how = kind.how, .is_exclusive = true}, s.combiner};
  return scan_by_walking(t, &s, scan_by_walking(t, &pieces, NULL));
}

/* The sum so far is exp(peak) * (1 + rest), where the peak is the greatest element. `lost` is what rounding
 * has taken from `rest`, so that the error does not grow with the row. */
value *value_log_scanned(builder *t, value *x, int axis) {
  enum { PEAK, REST, LOST, COUNT };
  dim_list rows = x->shape;
  rows.at[axis] = size_of(t, 1);
  dim_list point = begin_update(t, &rows);
  update_target y = update_fresh(t, x->dtype, &x->shape);
  ir_value *zero = scalar_constant(t, dtype_widened(x->dtype), 0);
  ir_value *old[COUNT] = {scalar_like(t, zero, -INFINITY), zero, zero}, *next[COUNT];
  point.at[axis] = begin_loop(t->b, size_of(t, 0), x->shape.at[axis], 1, old, COUNT);
  ir_value *element = value_load(t, x, &point), *rises = scalar_less(t, x->dtype, old[PEAK], element);
  ir_value *gap = build_select(t->b, scalar_equal(t, element, old[PEAK]), zero, minus(t, element, old[PEAK]));
  ir_value *ratio = apply(t, OP_EXP, apply(t, OP_NEGF, apply(t, OP_ABSF, gap)));
  ir_value *decay = build_select(t->b, rises, ratio, scalar_like(t, zero, 1));
  ir_value *kept = build_select(t->b, rises, times(t, old[REST], ratio), old[REST]);
  ir_value *added = plus(t, ratio, times(t, old[LOST], decay));
  next[PEAK] = build_binary(t->b, OP_MAXIMUMF, old[PEAK], element);
  next[REST] = plus(t, kept, added);
  next[LOST] = minus(t, added, minus(t, next[REST], kept));
  update_store(t, y, &point, plus(t, next[PEAK], apply(t, OP_LOG1P, next[REST])));
  end_loop(t->b, next, COUNT);
  end_region(t->b);
  return y.result;
}
