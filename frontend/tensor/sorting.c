/* Chooses how to sort. Keys first become integers that sort as wanted, and one of 32 bits then shares an i64
 * with its position, so that comparing two items loads nothing. */
#include "frontend/tensor/sorting.h"

#include "frontend/tensor/branches.h"

enum {
  MAX_HEAPED_LENGTH = 64,
  MAX_SHALLOW_HEAP = 16,
  MAX_SHARE_FOR_HEAPS = 4,
  BLOCK = 64,
  MIN_BLOCKS_PER_PICK = 2,
  MIN_BLOCKS = 8
};

enum { MAX_COUNTED_LENGTH = 1 << 13, MAX_COUNTED_PAIRS = 1 << 28, FEW_ROWS = 64 };

ir_value *load_item(const sorting *s, const dim_list *row, const expr *position) {
  const dim_list point = point_in_row(s, *row, position);
  return s->items ? value_load(s->t, s->items, &point) : scalar_i64(s->t, position);
}

ir_value *item_is_before(const sorting *s, const dim_list *row, ir_value *item, ir_value *other) {
  if (!s->goes_before) return scalar_less(s->t, DTYPE_I64, item, other);
  const dim_list a = point_in_row(s, *row, scalar_to_index(s->t, item));
  const dim_list b = point_in_row(s, *row, scalar_to_index(s->t, other));
  return s->goes_before(s->t, &a, &b, s->state);
}

entry load_entry(const sorting *s, const dim_list *row, const expr *position) {
  const dim_list point = point_in_row(s, *row, position);
  entry e = {{load_item(s, row, position)}};
  if (s->ranks) e.at[RANK] = value_load(s->t, s->ranks, &point);
  return e;
}

ir_value *entry_is_before(const sorting *s, const dim_list *row, entry e, entry other) {
  builder *t = s->t;
  if (!s->ranks) return item_is_before(s, row, e.at[ITEM], other.at[ITEM]);
  ir_value *ties = scalar_equal(t, e.at[RANK], other.at[RANK]);
  ir_value *low = (s->ranks_descend ? other : e).at[RANK], *high = (s->ranks_descend ? e : other).at[RANK];
  return scalar_less(t, DTYPE_I64, build_select(t->b, ties, e.at[ITEM], low),
                     build_select(t->b, ties, other.at[ITEM], high));
}

/* A loop on the host is not folded, and so would not do for sorting constants. */
static bool merges(const sorting *s, const expr *count) {
  return (!expr_is_constant(count) || op_depends_on_input(s->t)) && count->max > MAX_HEAPED_LENGTH &&
         expr_is_at_most(s->shape.at[s->axis], expr_mul_int(count, MAX_SHARE_FOR_HEAPS));
}

/* An item's place is the number of those that go before it. */
static value *sort_by_counting(const sorting *s, const expr *count) {
  builder *t = s->t;
  const dim_list own = begin_update(t, &s->shape), shape = point_in_row(s, s->shape, count);
  const update_target sorted = update_fresh(t, DTYPE_I64, &shape);
  const entry item = load_entry(s, &own, own.at[s->axis]);
  const expr *other = begin_reduction(t, OP_ADDI, &(dim_list){1, {s->shape.at[s->axis]}}).at[0];
  ir_value *wins = entry_is_before(s, &own, load_entry(s, &own, other), item);
  const expr *place =
      scalar_to_index(t, end_region_yielding(t->b, scalar_convert(t, wins, DTYPE_BOOL, DTYPE_I32)));
  const dim_list point = point_in_row(s, own, place);
  begin_if(t->b, build_less(t->b, place, count));
  update_store(t, sorted, &point, item.at[ITEM]);
  end_region(t->b);
  end_region(t->b);
  return sorted.result;
}

typedef struct selection {
  sorting s;
  const expr *count;
} selection;

/* A heap is the work of one thread, so a GPU has them only for many rows. */
static value *sort_at_length(const sorting *s, const expr *count) {
  const dim_list rows = dims_pick(&s->shape, ~axis_bit(s->axis));
  const bool is_merged =
      merges(s, count) || (s->has_many_threads && size_product(s->t, &rows)->max <= FEW_ROWS);
  /* A merge leaves tied ranks as they come, and given items come in any order. */
  if (!is_merged || (s->ranks && s->items)) return sort_with_heaps(s, count);
  return value_part(s->t, sort_by_merging(s), s->axis, size_of(s->t, 0), count);
}

static value **count_or_sort(int side, void *state) {
  selection *own = state;
  value **result = ARENA_NEW(own->s.t->pool, value *, 1);
  *result = (side ? sort_at_length : sort_by_counting)(&own->s, own->count);
  return result;
}

static value *sort_for_target(bool is_for_many_threads, void *state) {
  selection own = *(const selection *)state;
  builder *t = own.s.t;
  own.s.has_many_threads = is_for_many_threads;
  if (!is_for_many_threads || !own.s.is_consistent) return sort_at_length(&own.s, own.count);
  const expr *length = own.s.shape.at[own.s.axis];
  const expr *pairs = expr_mul(size_product(t, &own.s.shape), expr_min_int(length, MAX_COUNTED_LENGTH));
  const expr *counts = expr_mul(size_less(t, length, size_of(t, MAX_COUNTED_LENGTH + 1)),
                                size_less(t, pairs, size_of(t, MAX_COUNTED_PAIRS + 1)));
  static const char sides[2];
  return *compute_branch(t, counts, (const void *[]){sides, sides + 1}, 1, count_or_sort, &own);
}

static value *first_items(const sorting *s, const expr *count) {
  const bool is_long = s->shape.at[s->axis]->max > MAX_SHALLOW_HEAP;
  return compute_by_target(s->t, size_of(s->t, is_long), sort_for_target, &(selection){*s, count});
}

value *positions_in_order(builder *t, const dim_list *shape, int axis, const expr *count,
                          item_order *goes_before, void *state) {
  return first_items(&(sorting){t, *shape, axis, NULL, goes_before, state, NULL, false, false, false}, count);
}

value *integers_in_order(builder *t, value *list) {
  return first_items(&(sorting){.t = t, .shape = list->shape, .items = list}, list->shape.at[0]);
}

ir_value *is_smaller_key(builder *t, data_type dtype, ir_value *x, ir_value *y) {
  if (!dtype_is_float(dtype)) return scalar_less(t, dtype, x, y);
  return build_and(t->b, build_cmpf(t->b, CMPF_ULT, x, y), build_cmpf(t->b, CMPF_ORD, x, x));
}

typedef struct key_order {
  value *keys;
  int axis;
  bool is_descending;
} key_order;

static data_type rank_type(const key_order *order) {
  return dtype_bits(order->keys->dtype) > 32 ? DTYPE_I64 : DTYPE_I32;
}

/* A signed integer that is smaller for a smaller key. */
static ir_value *load_rank(builder *t, const key_order *order, const dim_list *point) {
  const data_type dtype = order->keys->dtype, to = rank_type(order);
  const ir_type *type = scalar_type(t, to);
  ir_value *x = value_load(t, order->keys, point), *most = build_identity(t->b, OP_MINSI, type);
  if (dtype_is_float(dtype)) {
    ir_value *bits = build_cast(t->b, OP_BITCAST, x, type->element), *zero = build_zero(t->b, type);
    ir_value *size = build_binary(t->b, OP_ANDI, bits, most);
    ir_value *rank =
        build_select(t->b, scalar_less(t, to, bits, zero), build_binary(t->b, OP_SUBI, zero, size), size);
    x = build_select(t->b, build_cmpf(t->b, CMPF_ORD, x, x), rank, most);
  } else {
    if (x->type != type)
      x = build_cast(t->b, dtype_is_unsigned(dtype) ? OP_EXTUI : OP_EXTSI, x, type->element);
    if (dtype_is_unsigned(dtype)) x = build_binary(t->b, OP_XORI, x, build_identity(t->b, OP_MAXSI, type));
  }
  return x;
}

static ir_value *key_goes_before(builder *t, const dim_list *a, const dim_list *b, void *state) {
  const key_order *order = state;
  ir_value *x = load_rank(t, order, order->is_descending ? b : a);
  ir_value *y = load_rank(t, order, order->is_descending ? a : b);
  return build_select(t->b, build_less(t->b, a->at[order->axis], b->at[order->axis]),
                      scalar_at_most(t, DTYPE_I64, x, y), scalar_less(t, DTYPE_I64, x, y));
}

/* `candidates` are the positions to choose from, or NULL for all. */
static value *positions_of_keys(builder *t, key_order *order, const expr *count, value *candidates) {
  sorting s = {t,
               (candidates ? candidates : order->keys)->shape,
               order->axis,
               candidates,
               key_goes_before,
               order,
               NULL,
               false,
               true,
               false};
  if (rank_type(order) == DTYPE_I64) {
    if (count->max <= MAX_SHALLOW_HEAP) return first_items(&s, count); /* most keys are read just once */
    dim_list point = begin_tensor(t, &s.shape);
    if (candidates) point.at[s.axis] = scalar_to_index(t, load_item(&s, &point, point.at[s.axis]));
    s.ranks = end_tensor(t, DTYPE_I64, load_rank(t, order, &point));
    s.ranks_descend = order->is_descending;
    return first_items(&s, count);
  }
  size_require(t, expr_sub(size_of(t, UINT32_MAX), order->keys->shape.at[s.axis]),
               "the axis is too long to sort");
  dim_list point = begin_tensor(t, &s.shape);
  ir_value *position = load_item(&s, &point, point.at[s.axis]);
  if (candidates) point.at[s.axis] = scalar_to_index(t, position);
  ir_value *rank = scalar_convert(t, load_rank(t, order, &point), DTYPE_I32, DTYPE_I64);
  rank = build_binary(t->b, OP_SHLI, rank, scalar_like(t, rank, 32));
  /* The rank's complement, but not spelled so: Intel's CPU runtime can miscompile that next to a maximum. */
  if (order->is_descending) position = build_binary(t->b, OP_SUBI, position, scalar_like(t, rank, 0x1p32));
  s.items =
      end_tensor(t, DTYPE_I64, build_binary(t->b, order->is_descending ? OP_SUBI : OP_ADDI, position, rank));
  s.goes_before = NULL;
  value *sorted = first_items(&s, count);
  point = begin_tensor(t, &sorted->shape);
  ir_value *item = value_load(t, sorted, &point);
  return end_tensor(t, DTYPE_I64, build_binary(t->b, OP_ANDI, item, scalar_like(t, item, UINT32_MAX)));
}

/* The best keys lie in the blocks whose own best are the best, or else after the last whole block. Finding a
 * block's best takes a few vector instructions. */
static value *find_candidates(builder *t, const key_order *order, const expr *count) {
  const int axis = order->axis;
  dim_list shape = order->keys->shape, extent = dims_of(size_of(t, BLOCK));
  const expr *length = shape.at[axis], *blocks = shape.at[axis] = expr_div_int(length, BLOCK);
  dim_list point = begin_tensor(t, &shape);
  const expr *member = begin_reduction(t, order->is_descending ? OP_MAXSI : OP_MINSI, &extent).at[0];
  point.at[axis] = expr_add(expr_mul_int(point.at[axis], BLOCK), member);
  value *bests = end_tensor(t, rank_type(order), end_region_yielding(t->b, load_rank(t, order, &point)));
  const expr *taken = size_min(t, count, blocks);
  value *chosen = positions_of_keys(t, &(key_order){bests, axis, order->is_descending}, taken, NULL);

  shape.at[axis] = expr_add(expr_mul_int(taken, BLOCK), expr_mod_int(length, BLOCK));
  point = begin_tensor(t, &shape);
  const expr *within = expr_mod_int(point.at[axis], BLOCK);
  point.at[axis] = expr_div_int(point.at[axis], BLOCK);
  ir_value *block =
      value_load_if(t, build_less(t->b, point.at[axis], taken), chosen, &point, scalar_i64(t, blocks));
  return end_tensor(t, DTYPE_I64,
                    scalar_i64(t, expr_add(expr_mul_int(scalar_to_index(t, block), BLOCK), within)));
}

value *positions_by_key(builder *t, value *keys, int axis, const expr *count, bool is_descending) {
  key_order order = {keys, axis, is_descending};
  const expr *length = keys->shape.at[axis];
  const bool is_sifted = length->max >= (int64_t)MIN_BLOCKS * BLOCK &&
                         !expr_is_at_most(length, expr_mul_int(count, (int64_t)MIN_BLOCKS_PER_PICK * BLOCK));
  return positions_of_keys(t, &order, count, is_sifted ? find_candidates(t, &order, count) : NULL);
}

value *value_at_positions(builder *t, value *x, int axis, value *positions) {
  dim_list point = begin_tensor(t, &positions->shape);
  point.at[axis] = scalar_to_index(t, value_load(t, positions, &point));
  return end_view(t, x, &point);
}
