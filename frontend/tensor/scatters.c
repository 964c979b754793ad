/* A CPU walks through the updates that may meet. A GPU would do that with one thread, so where they are many
 * it sorts them by their places, and each thread applies those of one place. */
#include "frontend/tensor/scatters.h"

#include "frontend/tensor/branches.h"
#include "frontend/tensor/reductions.h"

enum { MIN_SORTED_TURNS = 1024, MIN_TURNS_PER_ROW = 64 };

typedef struct scattering {
  builder *t;
  const scatter *s;
  value *const *tensors;
  int count;
} scattering;

static void apply_update(const scattering *c, const update_target *targets, const dim_list *from) {
  dim_list place = {0};
  ir_value *is_inside = c->s->find_place(c->t, from, &place, c->s->state);
  if (is_inside) begin_if(c->t->b, is_inside);
  c->s->update(c->t, targets, &place, from, c->s->state);
  if (is_inside) end_region(c->t->b);
}

/* A kernel can update only one tensor that exists, so its one point copies the others. */
static update_target update_copy(builder *t, value *x) {
  const update_target copy = update_fresh(t, x->dtype, &x->shape);
  dim_list point = x->shape;
  for (int i = 0; i < point.count; i++) point.at[i] = begin_for(t->b, size_of(t, 0), x->shape.at[i], 1);
  update_store(t, copy, &point, value_load_stored(t, x, &point));
  for (int i = 0; i < point.count; i++) end_region(t->b);
  return copy;
}

static void scatter_by_walking(const scattering *c, value **out_results) {
  builder *t = c->t;
  const dim_list *extents = &c->s->extents;
  const uint32_t parallel = c->count > 1 ? 0 : ~c->s->in_turn;
  const dim_list grid = dims_pick(extents, parallel), own = begin_update(t, &grid);
  update_target *targets = ARENA_NEW(t->pool, update_target, (size_t)c->count);
  for (int i = 0; i < c->count; i++) targets[i] = (i ? update_copy : update_existing)(t, c->tensors[i]);
  dim_list from = dims_replace(*extents, parallel, &own);
  for (int i = 0; i < extents->count; i++)
    if (!(parallel & axis_bit(i))) from.at[i] = begin_for(t->b, size_of(t, 0), extents->at[i], 1);
  apply_update(c, targets, &from);
  for (int open = 1 + extents->count - grid.count; open > 0; open--) end_region(t->b);
  for (int i = 0; i < c->count; i++) out_results[i] = targets[i].result;
}

/* The point of the updates that lies `within` slice number `slice`. */
static dim_list point_in_slice(const scatter *s, const expr *slice, const dim_list *within) {
  const dim_list slices = dims_pick(&s->extents, ~s->in_slices), which = dim_list_delinearize(&slices, slice);
  return dims_replace(dims_replace(s->extents, ~s->in_slices, &which), s->in_slices, within);
}

/* The number of the element at which each slice starts, or -1. */
static value *number_places(const scattering *c) {
  builder *t = c->t;
  const dim_list *shape = &c->tensors[0]->shape, slices = dims_pick(&c->s->extents, ~c->s->in_slices);
  const data_type dtype = size_product(t, shape)->max <= INT32_MAX ? DTYPE_I32 : DTYPE_I64;
  const dim_list origin = dims_repeat(size_of(t, 0), c->s->extents.count - slices.count);
  const expr *slice = begin_tensor(t, &(dim_list){1, {size_product(t, &slices)}}).at[0];
  const dim_list from = point_in_slice(c->s, slice, &origin);
  dim_list place = {0};
  ir_value *is_inside = c->s->find_place(t, &from, &place, c->s->state);
  ir_value *number = scalar_of_index(t, point_number(t, &place, shape), dtype);
  return end_tensor(t, dtype,
                    is_inside ? build_select(t->b, is_inside, number, scalar_like(t, number, -1)) : number);
}

/* Whether the list has an item at `position`, and that is `item`. */
static ir_value *holds_at(builder *t, value *list, const expr *position, ir_value *item) {
  const expr *length = list->shape.at[0];
  ir_value *other = value_load_item(t, list, expr_max_int(expr_min(position, expr_add_int(length, -1)), 0));
  return scalar_is_within(t, scalar_equal(t, other, item), position, length);
}

/* The last position of the item at `first` in a sorted list, by halving steps. */
static const expr *find_last_equal(builder *t, value *sorted, const expr *first, ir_value *item) {
  const expr *steps = size_logarithm(t, 2, sorted->shape.at[0]), *zero = size_of(t, 0);
  ir_value *last = scalar_i64(t, first);
  begin_if(t->b, holds_at(t, sorted, expr_add_int(first, 1), item));
  ir_value *found = last;
  const expr *bit = expr_sub(expr_add_int(steps, -1), begin_loop(t->b, zero, steps, 1, &found, 1));
  ir_value *step = build_binary(t->b, OP_SHLI, scalar_like(t, found, 1), scalar_i64(t, bit));
  ir_value *further = build_binary(t->b, OP_ADDI, found, step);
  found = build_select(t->b, holds_at(t, sorted, scalar_to_index(t, further), item), further, found);
  end_loop(t->b, &found, 1);
  begin_else(t->b, &found, 1);
  return scalar_to_index(t, end_region_yielding(t->b, last));
}

static value *scatter_by_sorting(const scattering *c) {
  builder *t = c->t;
  value *places = number_places(c), *order = positions_by_key(t, places, 0, places->shape.at[0], false);
  places = value_at_positions(t, places, 0, order);
  const dim_list slice = dims_pick(&c->s->extents, c->s->in_slices),
                 grid = dims_concat(t, places->shape, &slice), own = begin_update(t, &grid);
  const update_target target = update_existing(t, c->tensors[0]);
  const expr *turn = own.at[0];
  ir_value *place = value_load_item(t, places, turn);
  begin_if(t->b, holds_at(t, places, expr_add_int(turn, c->s->replaces ? 1 : -1), place));
  begin_else(t->b, NULL, 0);
  if (!c->s->replaces)
    turn = begin_for(t->b, turn, expr_add_int(find_last_equal(t, places, turn, place), 1), 1);
  const dim_list within = dims_slice(&own, 1, own.count);
  const expr *number = expr_max_int(scalar_to_index(t, value_load_item(t, order, turn)), 0);
  const dim_list from = point_in_slice(c->s, number, &within);
  apply_update(c, &target, &from);
  for (int open = c->s->replaces ? 2 : 3; open > 0; open--) end_region(t->b);
  return target.result;
}

static value *scatter_one(bool is_for_many_threads, void *state) {
  value *result = NULL;
  if (is_for_many_threads) return scatter_by_sorting(state);
  scatter_by_walking(state, &result);
  return result;
}

value **compute_scatter(builder *t, const scatter *s, value *const *tensors, int count) {
  scattering c = {t, s, tensors, count};
  value **results = ARENA_NEW(t->pool, value *, (size_t)count);
  if (count > 1) {
    scatter_by_walking(&c, results);
    return results;
  }
  const dim_list turns = dims_pick(&s->extents, s->in_turn),
                 rows = dims_pick(&s->extents, ~(s->in_turn | s->in_slices));
  const expr *sorts = size_less(t, size_of(t, MIN_SORTED_TURNS - 1), size_product(t, &turns));
  const expr *most_rows = expr_div_int(size_product(t, &turns), MIN_TURNS_PER_ROW);
  sorts = expr_mul(sorts, size_less(t, size_product(t, &rows), expr_add_int(most_rows, 1)));
  sorts = expr_mul(sorts, size_less(t, size_of(t, 0), size_product(t, &s->extents)));
  results[0] = compute_by_target(t, sorts, scatter_one, &c);
  return results;
}
