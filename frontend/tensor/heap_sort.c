/* Each row keeps its best items so far in a heap, the worst of them at the root, so that most items cost
 * one comparison. Emptying the heap then sorts it. Where rows are long and few, pieces of a row first pick
 * their own best, all at once. */
#include "frontend/tensor/sorting.h"

enum { MAX_UNCUT_LENGTH = 4096, MAX_CUT_ROWS = 64, MAX_PIECES = 64, ITEMS_PER_PICK = 128, MAX_DEPTH = 62 };

typedef struct heap {
  sorting s;
  const expr *count;
  update_target slots[MAX_CARRIED];
  dim_list row;
  const expr *first_slot, *depth;
} heap;

static ir_value *integer(const heap *h, const expr *e) { return scalar_i64(h->s.t, e); }

static entry load_slot(const heap *h, const expr *slot) {
  const dim_list point = point_in_row(&h->s, h->row, expr_add(h->first_slot, slot));
  entry e = {0};
  for (int i = 0; i < carried_count(&h->s); i++) e.at[i] = update_load(h->s.t, h->slots[i], &point);
  return e;
}

static void store_slot(const heap *h, const expr *slot, entry e) {
  const dim_list point = point_in_row(&h->s, h->row, expr_add(h->first_slot, slot));
  for (int i = 0; i < carried_count(&h->s); i++) update_store(h->s.t, h->slots[i], &point, e.at[i]);
}

static ir_value *is_before(const heap *h, entry e, entry other) {
  return entry_is_before(&h->s, &h->row, e, other);
}

/* The levels below the root. */
static const expr *depth_of(const heap *h) {
  builder *t = h->s.t;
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
static void sift_down(const heap *h, const expr *slot, entry item, const expr *size) {
  builder *t = h->s.t;
  enum { HOLE, CHILD, CARRIED };
  ir_value *carried[CARRIED] = {integer(h, slot), integer(h, expr_add_int(expr_mul_int(slot, 2), 1))};
  begin_loop(t->b, size_of(t, 0), h->depth, 1, carried, CARRIED);
  const expr *left = scalar_to_index(t, carried[CHILD]);
  begin_if(t->b, build_less(t->b, left, size));
  const expr *right = expr_min(expr_add_int(left, 1), expr_add_int(size, -1));
  const entry left_item = load_slot(h, left), right_item = load_slot(h, right);
  ir_value *takes_right = is_before(h, left_item, right_item);
  entry worse = {0};
  for (int i = 0; i < carried_count(&h->s); i++)
    worse.at[i] = build_select(t->b, takes_right, right_item.at[i], left_item.at[i]);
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
  builder *t = h->s.t;
  const expr *zero = size_of(t, 0);
  const expr *slot = expr_sub(expr_add_int(h->count, -1), begin_for(t->b, zero, h->count, 1));
  sift_down(h, slot, load_entry(&h->s, &h->row, expr_add(begin, slot)), h->count);
  end_region(t->b);

  const int parts = carried_count(&h->s);
  entry worst = load_slot(h, zero);
  const entry item =
      load_entry(&h->s, &h->row, begin_loop(t->b, expr_add(begin, h->count), end, 1, worst.at, parts));
  begin_if(t->b, is_before(h, item, worst));
  sift_down(h, zero, item, h->count);
  begin_else(t->b, load_slot(h, zero).at, parts);
  end_loop(t->b, worst.at, parts); /* the `if` */
  end_loop(t->b, worst.at, parts);
}

static void sort_heap(const heap *h) {
  const expr *zero = size_of(h->s.t, 0);
  const expr *last = expr_sub(h->count, begin_for(h->s.t->b, size_of(h->s.t, 1), h->count, 1));
  const entry item = load_slot(h, last);
  store_slot(h, last, load_slot(h, zero));
  sift_down(h, zero, item, last);
  end_region(h->s.t->b);
}

/* The best of each piece, side by side. A piece has at least `count` items. */
static sorting pick_from_pieces(heap h, const expr *pieces, bool sorts) {
  dim_list shape = h.s.shape;
  builder *t = h.s.t;
  const expr *length = shape.at[h.s.axis];
  shape.at[h.s.axis] = pieces;
  h.row = begin_update(t, &shape);
  shape.at[h.s.axis] = expr_mul(pieces, h.count);
  for (int i = 0; i < carried_count(&h.s); i++) h.slots[i] = update_fresh(t, DTYPE_I64, &shape);
  const expr *piece = h.row.at[h.s.axis];
  h.first_slot = expr_mul(piece, h.count);
  begin_if(t->b, build_less(t->b, size_of(t, 0), h.count));
  h.depth = depth_of(&h);
  pick_best(&h, expr_div(expr_mul(piece, length), pieces),
            expr_div(expr_mul(expr_add_int(piece, 1), length), pieces));
  if (sorts) sort_heap(&h);
  end_region(t->b);
  end_region(t->b);
  h.s.shape = shape, h.s.items = h.slots[ITEM].result, h.s.ranks = h.slots[RANK].result;
  return h.s;
}

value *sort_with_heaps(const sorting *s, const expr *count) {
  heap h = {.s = *s, .count = count};
  const expr *length = s->shape.at[s->axis];
  dim_list rows = dims_pick(&s->shape, ~axis_bit(s->axis));
  const expr *pieces = expr_div(length, expr_mul_int(expr_max_int(count, 1), ITEMS_PER_PICK));
  pieces = expr_min_int(expr_max_int(pieces, 1), MAX_PIECES);
  if (length->max > MAX_UNCUT_LENGTH && count != length && pieces->max > 1 &&
      size_product(s->t, &rows)->min <= MAX_CUT_ROWS)
    h.s = pick_from_pieces(h, pieces, false);
  return pick_from_pieces(h, size_of(s->t, 1), true).items;
}
