/* Each row keeps its best positions so far in a heap, the worst of them at the root, so that most items cost
 * one comparison. Emptying the heap then sorts it. Where rows are long and few, pieces of a row first pick
 * their own best, all at once. */
#include "frontend/tensor/movement.h"
#include "frontend/tensor/reductions.h"

enum { MAX_UNCUT_LENGTH = 4096, MAX_CUT_ROWS = 64, MAX_PIECES = 64, ITEMS_PER_PICK = 128, MAX_DEPTH = 62 };

typedef struct heap {
  builder *t;
  int axis;
  const expr *count;
  item_order *goes_before;
  void *state;
  value *candidates; /* the positions to choose from, or NULL for all */
  update_target slots;
  dim_list row;
  const expr *first_slot, *depth;
} heap;

static ir_value *integer(const heap *h, const expr *e) { return scalar_i64(h->t, e); }

static dim_list point_in_row(const heap *h, const expr *position) {
  dim_list point = h->row;
  point.at[h->axis] = position;
  return point;
}

static ir_value *load_slot(const heap *h, const expr *slot) {
  dim_list point = point_in_row(h, expr_add(h->first_slot, slot));
  return update_load(h->t, h->slots, &point);
}

static void store_slot(const heap *h, const expr *slot, ir_value *item) {
  dim_list point = point_in_row(h, expr_add(h->first_slot, slot));
  update_store(h->t, h->slots, &point, item);
}

static ir_value *load_candidate(const heap *h, const expr *number) {
  dim_list point = point_in_row(h, number);
  return h->candidates ? value_load(h->t, h->candidates, &point) : integer(h, number);
}

static ir_value *is_before(const heap *h, ir_value *item, ir_value *other) {
  dim_list a = point_in_row(h, scalar_to_index(h->t, item)),
           b = point_in_row(h, scalar_to_index(h->t, other));
  return h->goes_before(h->t, &a, &b, h->state);
}

/* The levels below the root. */
static const expr *depth_of(const heap *h) {
  builder *t = h->t;
  if (expr_is_constant(h->count)) {
    int depth = 0;
    while (h->count->constant >> depth > 1) depth++;
    return size_of(t, depth);
  }
  ir_value *depth = integer(h, size_of(t, 0)), *one = integer(h, size_of(t, 1));
  ir_value *level = integer(h, begin_loop(t->b, size_of(t, 0), size_of(t, MAX_DEPTH), 1, &depth, 1));
  ir_value *has_more =
      build_cmpi(t->b, CMPI_SGT, build_binary(t->b, OP_SHRUI, integer(h, h->count), level), one);
  depth = build_select(t->b, has_more, build_binary(t->b, OP_ADDI, depth, one), depth);
  end_loop(t->b, &depth, 1);
  return scalar_to_index(t, depth);
}

/* Puts `item` at `slot` or below it, moving worse items up, in a heap of `size` slots. */
static void sift_down(const heap *h, const expr *slot, ir_value *item, const expr *size) {
  builder *t = h->t;
  enum { HOLE, CHILD, CARRIED };
  ir_value *carried[CARRIED] = {integer(h, slot), integer(h, expr_add_int(expr_mul_int(slot, 2), 1))};
  begin_loop(t->b, size_of(t, 0), h->depth, 1, carried, CARRIED);
  const expr *left = scalar_to_index(t, carried[CHILD]);
  begin_if(t->b, build_less(t->b, left, size));
  const expr *right = expr_min(expr_add_int(left, 1), expr_add_int(size, -1));
  ir_value *left_item = load_slot(h, left), *right_item = load_slot(h, right);
  ir_value *takes_right = is_before(h, left_item, right_item);
  ir_value *worse = build_select(t->b, takes_right, right_item, left_item);
  ir_value *child = build_select(t->b, takes_right, integer(h, right), carried[CHILD]);
  store_slot(h, scalar_to_index(t, carried[HOLE]), worse);
  ir_value *sinks = is_before(h, item, worse);
  ir_value *below = integer(h, expr_add_int(expr_mul_int(scalar_to_index(t, child), 2), 1));
  ir_value *next[CARRIED] = {build_select(t->b, sinks, child, carried[HOLE]),
                             build_select(t->b, sinks, below, integer(h, size))};
  begin_else(t->b, next, CARRIED);
  end_loop(t->b, carried, CARRIED); /* the `if` */
  end_loop(t->b, carried, CARRIED);
  store_slot(h, scalar_to_index(t, carried[HOLE]), item);
}

static void pick_best(const heap *h, const expr *begin, const expr *end) {
  builder *t = h->t;
  const expr *zero = size_of(t, 0);
  const expr *slot = expr_sub(expr_add_int(h->count, -1), begin_for(t->b, zero, h->count, 1));
  sift_down(h, slot, load_candidate(h, expr_add(begin, slot)), h->count);
  end_region(t->b);

  ir_value *worst = load_slot(h, zero);
  ir_value *item = load_candidate(h, begin_loop(t->b, expr_add(begin, h->count), end, 1, &worst, 1));
  begin_if(t->b, is_before(h, item, worst));
  sift_down(h, zero, item, h->count);
  ir_value *root = load_slot(h, zero);
  begin_else(t->b, &root, 1);
  worst = end_region_yielding(t->b, worst);
  end_loop(t->b, &worst, 1);
}

static void sort_heap(const heap *h) {
  const expr *zero = size_of(h->t, 0);
  const expr *last = expr_sub(h->count, begin_for(h->t->b, size_of(h->t, 1), h->count, 1));
  ir_value *item = load_slot(h, last);
  store_slot(h, last, load_slot(h, zero));
  sift_down(h, zero, item, last);
  end_region(h->t->b);
}

/* The best of each piece, side by side. A piece has at least `count` items. */
static value *pick_from_pieces(heap h, dim_list shape, const expr *pieces, bool sorts) {
  builder *t = h.t;
  const expr *length = shape.at[h.axis];
  shape.at[h.axis] = pieces;
  h.row = begin_update(t, &shape);
  shape.at[h.axis] = expr_mul(pieces, h.count);
  h.slots = update_fresh(t, DTYPE_I64, &shape);
  const expr *piece = h.row.at[h.axis];
  h.first_slot = expr_mul(piece, h.count);
  begin_if(t->b, build_less(t->b, size_of(t, 0), h.count));
  h.depth = depth_of(&h);
  pick_best(&h, expr_div(expr_mul(piece, length), pieces),
            expr_div(expr_mul(expr_add_int(piece, 1), length), pieces));
  if (sorts) sort_heap(&h);
  end_region(t->b);
  end_region(t->b);
  return h.slots.result;
}

value *positions_in_order(builder *t, const dim_list *shape, int axis, const expr *count,
                          item_order *goes_before, void *state) {
  heap h = {.t = t, .axis = axis, .count = count, .goes_before = goes_before, .state = state};
  const expr *length = shape->at[axis];
  dim_list rows = dims_pick(shape, ~axis_bit(axis));
  const expr *pieces = expr_div(length, expr_mul_int(expr_max_int(count, 1), ITEMS_PER_PICK));
  pieces = expr_min_int(expr_max_int(pieces, 1), MAX_PIECES);
  if (length->max > MAX_UNCUT_LENGTH && count != length && pieces->max > 1 &&
      size_product(t, &rows)->min <= MAX_CUT_ROWS)
    h.candidates = pick_from_pieces(h, *shape, pieces, false);
  return pick_from_pieces(h, h.candidates ? h.candidates->shape : *shape, size_of(t, 1), true);
}

typedef struct key_order {
  value *keys;
  int axis;
  bool is_descending;
} key_order;

ir_value *is_smaller_key(builder *t, data_type dtype, ir_value *x, ir_value *y) {
  if (!dtype_is_float(dtype)) return scalar_less(t, dtype, x, y);
  return build_and(t->b, build_cmpf(t->b, CMPF_ULT, x, y), build_cmpf(t->b, CMPF_ORD, x, x));
}

static ir_value *key_goes_before(builder *t, const dim_list *a, const dim_list *b, void *state) {
  const key_order *order = state;
  data_type dtype = order->keys->dtype;
  ir_value *x = value_load(t, order->keys, order->is_descending ? b : a);
  ir_value *y = value_load(t, order->keys, order->is_descending ? a : b);
  ir_value *loses = is_smaller_key(t, dtype, y, x);
  ir_value *ties_or_wins = build_binary(t->b, OP_XORI, loses, build_bool(t->b, true));
  return build_select(t->b, build_less(t->b, a->at[order->axis], b->at[order->axis]), ties_or_wins,
                      is_smaller_key(t, dtype, x, y));
}

value *positions_by_key(builder *t, value *keys, int axis, const expr *count, bool is_descending) {
  return positions_in_order(t, &keys->shape, axis, count, key_goes_before,
                            &(key_order){keys, axis, is_descending});
}

value *value_at_positions(builder *t, value *x, int axis, value *positions) {
  dim_list point = begin_tensor(t, &positions->shape);
  point.at[axis] = scalar_to_index(t, value_load(t, positions, &point));
  return end_view(t, x, &point);
}
