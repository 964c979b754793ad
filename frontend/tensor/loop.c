/* The body is first imported on the assumption that no carried size changes, and that carried integers are
 * counters. What its results disprove is given up, and it is imported again until nothing is:
 *
 *   assumed                    the body gives              assumed next
 *   cache: [0, 64], i = 0      [1, 64], 1                  [s1, 64], i = counter
 *   [s1, 64], i = counter      [s1 + 1, 64], counter + 1   the same, so this import stays
 */
#include "frontend/tensor/loop.h"

#include "frontend/tensor/fold.h"
#include "frontend/tensor/rank_guesses.h"
#include "frontend/tensor/read_back.h"
#include "frontend/tensor/region.h"
#include "frontend/tensor/scalar.h"
#include "midend/ir/host_flow.h"

/* Finding a counter takes one more import, which nesting would multiply. */
enum { MAX_DEPTH_OF_COUNTERS = 6 };

typedef struct carried_value {
  value *initial;
  ir_value *slot;
  const expr *step; /* of a counter, whose value is initial + step * counter; otherwise NULL */
  /* 0 for a size that stays. Sizes that change, but are always equal, have one number and one symbol. */
  int families[IR_MAX_RANK];
} carried_value;

typedef struct loop_import {
  builder *t;
  const loop *plan;
  carried_value *carried;
  int family_count;
  region *body;
  iteration step;
} loop_import;

void value_keep(builder *t, ir_value *slot, value *v) { build_keep(t->b, slot, value_stored_tensor(t, v)); }

value *value_fetch(builder *t, ir_value *slot, data_type dtype, const dim_list *shape) {
  return value_of_tensor(t, dtype, build_fetch(t->b, slot, tensor_type(t, dtype, shape)));
}

/* The element of an integer scalar, if it is known and far from overflowing. */
static const expr *counter_value(builder *t, value *v) {
  if ((v->dtype != DTYPE_I64 && v->dtype != DTYPE_I32) || value_count(t, v) != 1) return NULL;
  const expr *known = list_known_size(t, v, 0);
  return known && symbolic_is_modest(known) ? known : NULL;
}

static const expr *counter_after(builder *t, const carried_value *c, const expr *iterations) {
  return expr_add(counter_value(t, c->initial), expr_mul(c->step, iterations));
}

/* Counters are computed from `iterations`, where that is not NULL. */
static value **fetch_carried(loop_import *l, const expr *iterations) {
  builder *t = l->t;
  const expr **symbols = ARENA_NEW(t->pool, const expr *, (size_t)l->family_count + 1);
  value **values = ARENA_NEW(t->pool, value *, (size_t)(l->plan->carried_count + l->plan->stacked_count));
  for (int i = 0; i < l->plan->carried_count; i++) {
    const carried_value *c = &l->carried[i];
    dim_list shape = c->initial->shape, bound = {0};
    if (c->step && iterations) {
      const expr *now = counter_after(t, c, iterations);
      values[i] = value_of_integers(t, c->initial->dtype, &shape, &now);
      continue;
    }
    for (int axis = 0; axis < shape.count; axis++) {
      const expr **symbol = &symbols[c->families[axis]];
      if (!c->families[axis]) continue;
      if (!*symbol)
        *symbol = bound.at[axis] =
            new_size(t, arena_format(t->pool, "axis %d of loop value %d", axis, i), 0, INT64_MAX);
      shape.at[axis] = *symbol;
    }
    build_slot_sizes(t->b, c->slot, bound.at, shape.count);
    values[i] = value_fetch(t, c->slot, c->initial->dtype, &shape);
    values[i]->source = c->initial->source;
  }
  return values;
}

static void check_carried(builder *t, const value *before, const value *after) {
  if (after->dtype != before->dtype)
    op_fail(t, "a carried value changes from %s to %s", dtype_name(before->dtype), dtype_name(after->dtype));
  if (after->shape.count == before->shape.count) return;
  const char *change = arena_format(t->pool, "a carried value changes its rank, from %s to %s",
                                    shape_text(t, &before->shape), shape_text(t, &after->shape));
  if (is_guessing(t)) op_fail(t, "%s", change);
  op_refuse(t, "%s", change);
}

/* Returns whether the assumption held. */
static bool revise_counter(loop_import *l, carried_value *c, value *result) {
  if (!c->step) return true;
  const expr *next = counter_value(l->t, result);
  if (next == counter_after(l->t, c, expr_add_int(l->step.counter, 1))) return true;
  bool is_first_guess = next && expr_is(c->step, 0) && region_exports(l->body, next);
  c->step = is_first_guess ? expr_sub(next, counter_value(l->t, c->initial)) : NULL;
  return false;
}

/* Sizes stay in one family while they are equal before the body and after it. */
static bool revise_families(loop_import *l) {
  hash_map families = {.pool = l->t->pool};
  bool has_held = true;
  int count = 0;
  for (int i = 0; i < l->plan->carried_count; i++) {
    const dim_list *before = &l->step.carried[i]->shape, *after = &l->step.results[i]->shape;
    for (int axis = 0; axis < before->count; axis++) {
      int *family = &l->carried[i].families[axis];
      if (!*family && before->at[axis] == after->at[axis]) continue;
      has_held &= *family != 0;
      const expr *key[] = {before->at[axis], after->at[axis]};
      const int *fellow = map_get_bytes(&families, key, sizeof key);
      *family = fellow ? *fellow : ++count;
      map_put_bytes(&families, key, sizeof key, family);
    }
  }
  has_held &= count == l->family_count;
  l->family_count = count;
  return has_held;
}

/* Leaves the cursor at the end of the body if the assumptions held, and otherwise erases the loop. */
static bool try_body(loop_import *l) {
  builder *t = l->t;
  const loop *plan = l->plan;
  size_t symbol_count = t->b->context->symbols.count;
  l->body = region_enter(t, NULL);
  const expr *counter = new_size(
      t, "the iteration", 0, plan->count && plan->count->max < INT64_MAX ? plan->count->max - 1 : INT64_MAX);
  begin_host_loop(t->b, plan->count, counter);
  if (plan->enters && !expr_is(plan->enters, 1)) build_leave(t->b, expr_mul_int(plan->enters, -1));
  value **results = ARENA_NEW(t->pool, value *, (size_t)(plan->carried_count + plan->stacked_count));
  l->step = (iteration){counter, fetch_carried(l, counter), results, size_of(t, 1), false};
  plan->body(&l->step, plan->state);
  bool has_held = true;
  for (int i = 0; !l->step.is_abandoned && i < plan->carried_count; i++) {
    check_carried(t, plan->initial[i], results[i]);
    has_held &= revise_counter(l, &l->carried[i], results[i]);
  }
  if (!l->step.is_abandoned && revise_families(l) && has_held) return true;
  region_leave(t, l->body);
  ir_erase(end_region(t->b));
  t->b->context->symbols.count = symbol_count;
  return false;
}

const expr *loop_known_iterations(const loop *plan, const iteration *step) {
  if (!plan->count || !expr_is(step->continues, 1)) return NULL;
  return plan->enters ? expr_mul(plan->count, plan->enters) : plan->count;
}

static dim_list with_first_axis(builder *t, const expr *size, const dim_list *shape) {
  return dims_concat(t, dims_of(size), shape);
}

/* Where no iteration runs, a size that only the body knows is 0. */
static ir_value *start_stack(loop_import *l, ir_op *op, value *item) {
  builder *t = l->t;
  ir_builder resume = *t->b;
  *t->b = builder_before(op);
  dim_list shape = with_first_axis(t, size_of(t, 0), &item->shape);
  for (int axis = 1; axis < shape.count; axis++)
    shape.at[axis] =
        region_exports(l->body, shape.at[axis]) ? expr_max_int(shape.at[axis], 0) : size_of(t, 0);
  ir_value *slot = build_slot(t->b);
  begin_tensor(t, &shape);
  value_keep(t, slot, end_tensor(t, item->dtype, build_zero(t->b, scalar_type(t, item->dtype))));
  *t->b = resume;
  return slot;
}

/* `iterations` is shared by all the stacks, and gets a symbol from the first if it has no value. */
static value *fetch_stack(loop_import *l, ir_value *slot, const value *item, const expr **iterations) {
  builder *t = l->t;
  dim_list bound = {0};
  if (!*iterations)
    *iterations = bound.at[0] =
        new_size(t, "the iterations", 0, l->plan->count ? l->plan->count->max : INT64_MAX);
  dim_list shape = with_first_axis(t, *iterations, &item->shape);
  for (int axis = 1; axis < shape.count; axis++) {
    const expr *size = shape.at[axis];
    if (region_exports(l->body, size))
      shape.at[axis] = size_max(t, size, size_of(t, 0));
    else
      shape.at[axis] = bound.at[axis] = new_size(t, expr_describe(size), 0, size->max);
  }
  build_slot_sizes(t->b, slot, bound.at, shape.count);
  return value_fetch(t, slot, item->dtype, &shape);
}

/* Ends the body with what it hands on, and starts the slots before the loop. Returns those of the stacks. */
static ir_value **finish_body(loop_import *l) {
  builder *t = l->t;
  ir_op *op = t->b->block->parent;
  for (int i = 0; i < l->plan->carried_count; i++) {
    if (l->carried[i].step && loop_known_iterations(l->plan, &l->step)) continue;
    value_keep(t, l->carried[i].slot, l->step.results[i]);
    ir_builder resume = *t->b;
    *t->b = builder_before(op);
    value_keep(t, l->carried[i].slot, l->carried[i].initial);
    *t->b = resume;
  }
  ir_value **stacks = ARENA_NEW(t->pool, ir_value *, (size_t)l->plan->stacked_count);
  for (int i = 0; i < l->plan->stacked_count; i++) {
    value *item = l->step.results[l->plan->carried_count + i];
    dim_list row = with_first_axis(t, size_of(t, 1), &item->shape);
    stacks[i] = start_stack(l, op, item);
    build_append(t->b, stacks[i], value_stored_tensor(t, value_reshaped(t, item, &row)));
  }
  if (!expr_is(l->step.continues, 1)) build_leave(t->b, expr_mul_int(l->step.continues, -1));
  region_leave(t, l->body);
  end_region(t->b);
  return stacks;
}

value **compute_loop(builder *t, const loop *plan) {
  bool never_runs = (plan->count && expr_is(plan->count, 0)) || (plan->enters && expr_is(plan->enters, 0));
  if (never_runs && !plan->stacked_count)
    return arena_copy(t->pool, plan->initial, (size_t)plan->carried_count * sizeof(value *));
  loop_import l = {
      .t = t, .plan = plan, .carried = ARENA_NEW(t->pool, carried_value, (size_t)plan->carried_count)};
  for (int i = 0; i < plan->carried_count; i++) {
    bool may_count = region_depth(t) < MAX_DEPTH_OF_COUNTERS && counter_value(t, plan->initial[i]);
    l.carried[i] = (carried_value){plan->initial[i], build_slot(t->b), may_count ? size_of(t, 0) : NULL, {0}};
  }
  while (!try_body(&l))
    if (l.step.is_abandoned) return NULL;
  ir_value **stacks = finish_body(&l);
  const expr *iterations = loop_known_iterations(plan, &l.step);
  value **results = fetch_carried(&l, iterations);
  for (int i = 0, at = plan->carried_count; i < plan->stacked_count; i++, at++)
    results[at] = fetch_stack(&l, stacks[i], l.step.results[at], &iterations);
  return results;
}
