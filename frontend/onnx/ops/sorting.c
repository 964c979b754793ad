/* Each row keeps its best positions so far in a heap, the worst of them at the root, so that most items cost
 * one comparison. Emptying the heap then sorts it. Where rows are long and few, pieces of a row first pick
 * their own best, all at once. */
#include "frontend/onnx/ops/sorting.h"

#include "frontend/onnx/ops/update.h"

enum { MAX_UNCUT_LENGTH = 4096, MAX_CUT_ROWS = 64, MAX_PIECES = 64, ITEMS_PER_PICK = 128, MAX_DEPTH = 62 };

typedef struct heap {
  node *n;
  int axis;
  const expr *count;
  item_order *goes_before;
  void *state;
  value *candidates; /* the positions to choose from, or NULL for all */
  update_target slots;
  dim_list row;
  const expr *first_slot, *depth;
} heap;

static ir_value *integer(const heap *h, const expr *e) { return scalar_of_index(h->n, e, ONNX_INT64); }

static dim_list point_in_row(const heap *h, const expr *position) {
  dim_list point = h->row;
  point.at[h->axis] = position;
  return point;
}

static ir_value *load_slot(const heap *h, const expr *slot) {
  dim_list point = point_in_row(h, expr_add(h->first_slot, slot));
  return update_load(h->n, h->slots, &point);
}

static void store_slot(const heap *h, const expr *slot, ir_value *item) {
  dim_list point = point_in_row(h, expr_add(h->first_slot, slot));
  update_store(h->n, h->slots, &point, item);
}

static ir_value *load_candidate(const heap *h, const expr *number) {
  dim_list point = point_in_row(h, number);
  return h->candidates ? value_load(h->n, h->candidates, &point) : integer(h, number);
}

static ir_value *is_before(const heap *h, ir_value *item, ir_value *other) {
  dim_list a = point_in_row(h, scalar_to_index(h->n, item)),
           b = point_in_row(h, scalar_to_index(h->n, other));
  return h->goes_before(h->n, &a, &b, h->state);
}

/* The levels below the root. */
static const expr *depth_of(const heap *h) {
  node *n = h->n;
  if (expr_is_constant(h->count)) {
    int depth = 0;
    while (h->count->constant >> depth > 1) depth++;
    return size_of(n, depth);
  }
  ir_value *depth = integer(h, size_of(n, 0)), *one = integer(h, size_of(n, 1));
  ir_value *level = integer(h, begin_loop(n->b, size_of(n, 0), size_of(n, MAX_DEPTH), 1, &depth, 1));
  ir_value *has_more =
      build_cmpi(n->b, CMPI_SGT, build_binary(n->b, OP_SHRUI, integer(h, h->count), level), one);
  depth = build_select(n->b, has_more, build_binary(n->b, OP_ADDI, depth, one), depth);
  end_loop(n->b, &depth, 1);
  return scalar_to_index(n, depth);
}

/* Puts `item` at `slot` or below it, moving worse items up, in a heap of `size` slots. */
static void sift_down(const heap *h, const expr *slot, ir_value *item, const expr *size) {
  node *n = h->n;
  enum { HOLE, CHILD, CARRIED };
  ir_value *carried[CARRIED] = {integer(h, slot), integer(h, expr_add_int(expr_mul_int(slot, 2), 1))};
  begin_loop(n->b, size_of(n, 0), h->depth, 1, carried, CARRIED);
  const expr *left = scalar_to_index(n, carried[CHILD]);
  begin_if(n->b, build_less(n->b, left, size));
  const expr *right = expr_min(expr_add_int(left, 1), expr_add_int(size, -1));
  ir_value *left_item = load_slot(h, left), *right_item = load_slot(h, right);
  ir_value *takes_right = is_before(h, left_item, right_item);
  ir_value *worse = build_select(n->b, takes_right, right_item, left_item);
  ir_value *child = build_select(n->b, takes_right, integer(h, right), carried[CHILD]);
  store_slot(h, scalar_to_index(n, carried[HOLE]), worse);
  ir_value *sinks = is_before(h, item, worse);
  ir_value *below = integer(h, expr_add_int(expr_mul_int(scalar_to_index(n, child), 2), 1));
  ir_value *next[CARRIED] = {build_select(n->b, sinks, child, carried[HOLE]),
                             build_select(n->b, sinks, below, integer(h, size))};
  begin_else(n->b, next, CARRIED);
  end_loop(n->b, carried, CARRIED); /* the `if` */
  end_loop(n->b, carried, CARRIED);
  store_slot(h, scalar_to_index(n, carried[HOLE]), item);
}

static void pick_best(const heap *h, const expr *begin, const expr *end) {
  node *n = h->n;
  const expr *zero = size_of(n, 0);
  const expr *slot = expr_sub(expr_add_int(h->count, -1), begin_for(n->b, zero, h->count, 1));
  sift_down(h, slot, load_candidate(h, expr_add(begin, slot)), h->count);
  end_region(n->b);

  ir_value *worst = load_slot(h, zero);
  ir_value *item = load_candidate(h, begin_loop(n->b, expr_add(begin, h->count), end, 1, &worst, 1));
  begin_if(n->b, is_before(h, item, worst));
  sift_down(h, zero, item, h->count);
  ir_value *root = load_slot(h, zero);
  begin_else(n->b, &root, 1);
  worst = end_region_yielding(n->b, worst);
  end_loop(n->b, &worst, 1);
}

static void sort_heap(const heap *h) {
  const expr *zero = size_of(h->n, 0);
  const expr *last = expr_sub(h->count, begin_for(h->n->b, size_of(h->n, 1), h->count, 1));
  ir_value *item = load_slot(h, last);
  store_slot(h, last, load_slot(h, zero));
  sift_down(h, zero, item, last);
  end_region(h->n->b);
}

/* The best of each piece, side by side. A piece has at least `count` items. */
static value *pick_from_pieces(heap h, dim_list shape, const expr *pieces, bool sorts) {
  node *n = h.n;
  const expr *length = shape.at[h.axis];
  shape.at[h.axis] = pieces;
  h.row = begin_update(n, &shape);
  shape.at[h.axis] = expr_mul(pieces, h.count);
  h.slots = update_fresh(n, ONNX_INT64, &shape);
  const expr *piece = h.row.at[h.axis];
  h.first_slot = expr_mul(piece, h.count);
  begin_if(n->b, build_less(n->b, size_of(n, 0), h.count));
  h.depth = depth_of(&h);
  pick_best(&h, expr_div(expr_mul(piece, length), pieces),
            expr_div(expr_mul(expr_add_int(piece, 1), length), pieces));
  if (sorts) sort_heap(&h);
  end_region(n->b);
  end_region(n->b);
  return h.slots.result;
}

value *positions_in_order(node *n, const dim_list *shape, int axis, const expr *count,
                          item_order *goes_before, void *state) {
  heap h = {.n = n, .axis = axis, .count = count, .goes_before = goes_before, .state = state};
  const expr *length = shape->at[axis];
  dim_list rows = dims_pick(shape, ~axis_range(axis, axis + 1));
  const expr *pieces = expr_div(length, expr_mul_int(expr_max_int(count, 1), ITEMS_PER_PICK));
  pieces = expr_min_int(expr_max_int(pieces, 1), MAX_PIECES);
  if (length->max > MAX_UNCUT_LENGTH && count != length && pieces->max > 1 &&
      dim_list_product(n->b->context, &rows)->min <= MAX_CUT_ROWS)
    h.candidates = pick_from_pieces(h, *shape, pieces, false);
  return pick_from_pieces(h, h.candidates ? h.candidates->shape : *shape, size_of(n, 1), true);
}

typedef struct key_order {
  value *keys;
  int axis;
  bool is_descending;
} key_order;

ir_value *is_smaller_key(node *n, onnx_dtype dtype, ir_value *x, ir_value *y) {
  if (!dtype_is_float(dtype)) return scalar_less(n, dtype, x, y);
  return build_and(n->b, build_cmpf(n->b, CMPF_ULT, x, y), build_cmpf(n->b, CMPF_ORD, x, x));
}

static ir_value *key_goes_before(node *n, const dim_list *a, const dim_list *b, void *state) {
  const key_order *order = state;
  onnx_dtype dtype = order->keys->dtype;
  ir_value *x = value_load(n, order->keys, order->is_descending ? b : a);
  ir_value *y = value_load(n, order->keys, order->is_descending ? a : b);
  ir_value *loses = is_smaller_key(n, dtype, y, x);
  ir_value *ties_or_wins = build_binary(n->b, OP_XORI, loses, build_bool(n->b, true));
  return build_select(n->b, build_less(n->b, a->at[order->axis], b->at[order->axis]), ties_or_wins,
                      is_smaller_key(n, dtype, x, y));
}

value *positions_by_key(node *n, value *keys, int axis, const expr *count, bool is_descending) {
  return positions_in_order(n, &keys->shape, axis, count, key_goes_before,
                            &(key_order){keys, axis, is_descending});
}

value *value_at_positions(node *n, value *x, int axis, value *positions) {
  dim_list point = begin_tensor(n, &positions->shape);
  point.at[axis] = scalar_to_index(n, value_load(n, positions, &point));
  return end_view(n, x, &point);
}

void import_top_k(node *n) {
  value *x = n->inputs[0];
  int axis = node_axis(n, node_int(n, "axis", -1), x->shape.count);
  const expr *count = n->opset < 10 ? size_of(n, node_required_int(n, "k")) : node_size(n, node_input(n, 1));
  count = size_require_valid(n, count);
  size_require(n, expr_sub(x->shape.at[axis], count), "k is larger than the axis");
  bool is_descending = n->opset < 11 || node_int(n, "largest", 1);
  if (n->opset >= 11) node_int(n, "sorted", 1); /* any order will do where it is 0 */
  n->outputs[1] = positions_by_key(n, x, axis, count, is_descending);
  n->outputs[0] = value_at_positions(n, x, axis, n->outputs[1]);
}
