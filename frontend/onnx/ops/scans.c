/* Each row is walked once, carrying its total. Where rows are long and few, they are cut into pieces that are
 * walked at once, each starting from the scanned totals of the pieces before it. */
#include "frontend/onnx/ops/scans.h"

#include "frontend/onnx/ops/update.h"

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

static ir_value *identity_of(node *n, const scan *s) {
  return build_identity(n->b, s->combiner,
                        ir_scalar_type(n->b->context, dtype_element(dtype_widened(s->x->dtype))));
}

/* A reduction per element can be fused, and folded where the elements are sizes. */
static value *scan_by_reducing(node *n, const scan *s) {
  dim_list point = begin_tensor(n, &s->x->shape), extent = dims_of(s->x->shape.at[s->axis]);
  const expr *own = point.at[s->axis], *other = begin_reduction(n, s->combiner, &extent).at[0];
  bool is_reversed = s->kind.is_reversed;
  point.at[s->axis] = other;
  ir_value *counts = build_less(n->b, is_reversed ? own : other,
                                expr_add_int(is_reversed ? other : own, !s->kind.is_exclusive));
  ir_value *term = build_select(n->b, counts, value_load(n, s->x, &point), identity_of(n, s));
  return end_tensor(n, s->x->dtype, end_region_yielding(n->b, term));
}

/* `starts` holds the total before each piece, or is NULL for whole rows. */
static value *scan_by_walking(node *n, const scan *s, value *starts) {
  const expr *length = s->x->shape.at[s->axis];
  dim_list extents = s->x->shape;
  extents.at[s->axis] = starts ? starts->shape.at[s->axis] : size_of(n, 1);
  dim_list piece = begin_update(n, &extents);
  update_target y = update_fresh(n, s->x->dtype, &s->x->shape);
  const expr *first = expr_mul_int(piece.at[s->axis], PIECE);
  ir_value *total = starts ? value_load(n, starts, &piece) : identity_of(n, s);
  const expr *step =
      begin_loop(n->b, first, starts ? expr_min(expr_add_int(first, PIECE), length) : length, 1, &total, 1);
  dim_list point = point_at_step(s, piece, step);
  ir_value *next = build_binary(n->b, s->combiner, total, value_load(n, s->x, &point));
  update_store(n, y, &point, s->kind.is_exclusive ? total : next);
  end_loop(n->b, &next, 1);
  end_region(n->b);
  return y.result;
}

static value *totals_of_pieces(node *n, const scan *s) {
  const expr *length = s->x->shape.at[s->axis];
  dim_list shape = s->x->shape, extent = dims_of(size_of(n, PIECE));
  shape.at[s->axis] = expr_ceil_div_int(length, PIECE);
  dim_list piece = begin_tensor(n, &shape);
  const expr *step =
      expr_add(expr_mul_int(piece.at[s->axis], PIECE), begin_reduction(n, s->combiner, &extent).at[0]);
  dim_list point = point_at_step(s, piece, step);
  begin_if(n->b, build_less(n->b, step, length));
  ir_value *term = value_load(n, s->x, &point);
  begin_else(n->b, &term, 1);
  term = end_region_yielding(n->b, identity_of(n, s));
  return end_tensor(n, dtype_widened(s->x->dtype), end_region_yielding(n->b, term));
}

value *value_scanned(node *n, value *x, int axis, scan_kind kind) {
  scan s = {x, axis, kind, combination_opcode(kind.how, x->dtype)};
  const expr *length = x->shape.at[axis];
  if (length->max <= MAX_REDUCED_LENGTH) return scan_by_reducing(n, &s);
  dim_list rows = dims_pick(&x->shape, ~axis_range(axis, axis + 1));
  if (length->max <= MAX_UNCUT_LENGTH || dim_list_product(n->b->context, &rows)->min > MAX_CUT_ROWS)
    return scan_by_walking(n, &s, NULL);
  scan pieces = {totals_of_pieces(n, &s), axis, {.how = kind.how, .is_exclusive = true}, s.combiner};
  return scan_by_walking(n, &s, scan_by_walking(n, &pieces, NULL));
}

void import_cumulative(node *n) {
  value *x = n->inputs[0];
  int axis = node_axis(n, node_constant_int(n, node_input(n, 1)), x->shape.count);
  scan_kind kind = {n->kind == KIND_CumSum ? COMBINE_ADD : COMBINE_MUL, node_int(n, "exclusive", 0),
                    node_int(n, "reverse", 0)};
  n->outputs[0] = value_scanned(n, x, axis, kind);
}
