/* Each row is walked once, carrying its total. Where rows are long and few, they are cut into pieces that are
 * walked at once, each starting from the scanned totals of the pieces before it. On a GPU, threads that walk
 * along the last axis would each read a line of their own, so there each element sums its part of a short
 * piece. */
#include "frontend/tensor/branches.h"
#include "frontend/tensor/movement.h"
#include "frontend/tensor/reductions.h"

#include <math.h>

enum { MAX_REDUCED_LENGTH = 8, MAX_UNCUT_LENGTH = 4096, MAX_CUT_ROWS = 256, MAX_CUT_LINES = 15, PIECE = 512 };
enum { MAX_WALKED_LINE = 128, SHORT_PIECE = 32, SHORT_LEVELS = 2 };

typedef struct scan {
  value *x;
  int axis;
  scan_kind kind;
  ir_opcode combiner;
  builder *t;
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

/* `ends` holds the total at the end of each piece but the last, or is NULL for whole rows. The pieces come
 * first among the extents, so that the rows stay neighbours in a run that has only one. */
static value *scan_by_walking(builder *t, const scan *s, value *ends, const expr *piece_length) {
  const expr *length = s->x->shape.at[s->axis];
  const dim_list rows = dims_pick(&s->x->shape, ~axis_bit(s->axis));
  const expr *pieces = ends ? expr_add_int(ends->shape.at[s->axis], 1) : size_of(t, 1);
  const dim_list extents = dims_concat(t, dims_of(pieces), &rows), own = begin_update(t, &extents);
  const dim_list row = dims_slice(&own, 1, own.count);
  const dim_list piece =
      dims_replace(dims_repeat(expr_add_int(own.at[0], -1), own.count), ~axis_bit(s->axis), &row);
  update_target y = update_fresh(t, s->x->dtype, &s->x->shape);
  const expr *first = expr_mul(own.at[0], piece_length);
  ir_value *total = identity_of(t, s);
  if (ends) total = value_load_if(t, build_less(t->b, size_of(t, 0), own.at[0]), ends, &piece, total);
  const expr *step = begin_loop(t->b, first, expr_min(expr_add(first, piece_length), length), 1, &total, 1);
  dim_list point = point_at_step(s, piece, step);
  ir_value *next = build_binary(t->b, s->combiner, total, value_load(t, s->x, &point));
  update_store(t, y, &point, s->kind.is_exclusive ? total : next);
  end_loop(t->b, &next, 1);
  end_region(t->b);
  return y.result;
}

/* The scan of the totals of the first `count` pieces. Only a short piece may pass the end of its row. */
static scan scan_of_pieces(builder *t, const scan *s, const expr *count, int length) {
  dim_list shape = s->x->shape, extent = dims_of(size_of(t, length));
  shape.at[s->axis] = count;
  dim_list piece = begin_tensor(t, &shape);
  const expr *step =
      expr_add(expr_mul_int(piece.at[s->axis], length), begin_reduction(t, s->combiner, &extent).at[0]);
  const expr *whole = s->x->shape.at[s->axis];
  if (length == SHORT_PIECE && whole->min < length) step = expr_min(step, expr_add_int(whole, -1));
  dim_list point = point_at_step(s, piece, step);
  ir_value *total = end_region_yielding(t->b, value_load(t, s->x, &point));
  return (scan){
      end_tensor(t, dtype_widened(s->x->dtype), total), s->axis, {.how = s->kind.how}, s->combiner, t};
}

static const expr *count_cuts(const expr *length, int piece) {
  return expr_div_int(expr_max_int(expr_add_int(length, -1), 0), piece);
}

static bool is_along_lines(const scan *s) {
  const dim_list later = dims_slice(&s->x->shape, s->axis + 1, s->x->shape.count);
  return expr_is(size_product(s->t, &later), 1);
}

static value *scan_in_long_pieces(builder *t, const scan *s) {
  const expr *length = s->x->shape.at[s->axis];
  const dim_list rows = dims_pick(&s->x->shape, ~axis_bit(s->axis));
  const int most_rows = is_along_lines(s) ? MAX_CUT_LINES : MAX_CUT_ROWS;
  const expr *is_cut = expr_mul(size_less(t, size_of(t, MAX_UNCUT_LENGTH), length),
                                size_less(t, size_product(t, &rows), size_of(t, most_rows + 1)));
  if (expr_is(is_cut, 0)) return scan_by_walking(t, s, NULL, length);
  const expr *cuts = expr_named(expr_mul(is_cut, count_cuts(length, PIECE)));
  const scan pieces = scan_of_pieces(t, s, cuts, PIECE);
  return scan_by_walking(t, s, scan_by_walking(t, &pieces, NULL, cuts),
                         expr_named(size_select(is_cut, size_of(t, PIECE), length)));
}

static value *scan_in_short_pieces(builder *t, const scan *s, int levels) {
  const expr *length = s->x->shape.at[s->axis];
  if (!levels || length->max <= MAX_WALKED_LINE) return scan_by_walking(t, s, NULL, length);
  /* A short row has a total too, which goes unused, so that a growing one always launches the same kernels.
   */
  const expr *cuts = expr_max(count_cuts(length, SHORT_PIECE), expr_min_int(length, 1));
  const scan pieces = scan_of_pieces(t, s, expr_named(cuts), SHORT_PIECE);
  value *ends = scan_in_short_pieces(t, &pieces, levels - 1);
  const dim_list own = begin_update(t, &s->x->shape);
  const update_target y = update_fresh(t, s->x->dtype, &s->x->shape);
  const expr *step = point_at_step(s, own, own.at[s->axis]).at[s->axis],
             *piece = expr_div_int(step, SHORT_PIECE);
  dim_list point = own;
  point.at[s->axis] = expr_add_int(piece, -1);
  ir_value *total = value_load_if(t, build_less(t->b, size_of(t, 0), piece), ends, &point, identity_of(t, s));
  const expr *first = expr_mul_int(piece, SHORT_PIECE), *end = expr_add_int(step, !s->kind.is_exclusive);
  point = point_at_step(s, own, begin_loop(t->b, first, end, 1, &total, 1));
  total = build_binary(t->b, s->combiner, total, value_load(t, s->x, &point));
  end_loop(t->b, &total, 1);
  update_store(t, y, &own, total);
  end_region(t->b);
  return y.result;
}

static value *scan_in_pieces(bool is_for_many_threads, void *state) {
  const scan *s = state;
  return is_for_many_threads ? scan_in_short_pieces(s->t, s, SHORT_LEVELS) : scan_in_long_pieces(s->t, s);
}

value *value_scanned(builder *t, value *x, int axis, scan_kind kind) {
  scan s = {x, axis, kind, combination_opcode(kind.how, x->dtype), t};
  const expr *length = x->shape.at[axis];
  if (length->max <= MAX_REDUCED_LENGTH) return scan_by_reducing(t, &s);
  const bool has_long_lines = length->max > MAX_WALKED_LINE && is_along_lines(&s);
  return compute_by_target(t, size_of(t, has_long_lines), scan_in_pieces, &s);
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
