/* The body is first imported on the assumption that no carried size changes, and that carried integers are
 * counters. What its results disprove is given up, and it is imported again until nothing is:
 *
 *   assumed                    the body gives              assumed next
 *   cache: [0, 64], i = 0      [1, 64], 1                  [s1, 64], i = counter
 *   [s1, 64], i = counter      [s1 + 1, 64], counter + 1   the same, so this import stays
 */
#include "frontend/onnx/loop.h"

#include "frontend/onnx/fold.h"
#include "frontend/onnx/read_back.h"
#include "frontend/onnx/region.h"
#include "frontend/onnx/sizes.h"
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
  node *n;
  const loop *plan;
  carried_value *carried;
  int family_count;
  region *body;
  iteration step;
} loop_import;

void value_keep(node *n, ir_value *slot, value *v) { build_keep(n->b, slot, value_stored_tensor(n, v)); }

value *value_fetch(node *n, ir_value *slot, onnx_dtype dtype, const dim_list *shape) {
  const ir_type *type = ir_tensor_type(n->b->context, dtype_element(dtype), shape->at, shape->count);
  return value_of_tensor(n, dtype, build_fetch(n->b, slot, type));
}

/* The element of an integer scalar, if it is known and far from overflowing. */
static const expr *counter_value(node *n, value *v) {
  if ((v->dtype != ONNX_INT64 && v->dtype != ONNX_INT32) || value_count(n, v) != 1) return NULL;
  const expr *known = list_known_size(n, v, 0);
  return known && symbolic_is_modest(known) ? known : NULL;
}

static const expr *counter_after(node *n, const carried_value *c, const expr *iterations) {
  return expr_add(counter_value(n, c->initial), expr_mul(c->step, iterations));
}

/* Counters are computed from `iterations`, where that is not NULL. */
static value **fetch_carried(loop_import *l, const expr *iterations) {
  node *n = l->n;
  const expr **symbols = ARENA_NEW(n->pool, const expr *, (size_t)l->family_count + 1);
  value **values = ARENA_NEW(n->pool, value *, (size_t)(l->plan->carried_count + l->plan->stacked_count));
  for (int i = 0; i < l->plan->carried_count; i++) {
    const carried_value *c = &l->carried[i];
    dim_list shape = c->initial->shape, bound = {0};
    if (c->step && iterations) {
      const expr *now = counter_after(n, c, iterations);
      values[i] = value_of_integers(n, c->initial->dtype, &shape, &now);
      continue;
    }
    for (int axis = 0; axis < shape.count; axis++) {
      const expr **symbol = &symbols[c->families[axis]];
      if (!c->families[axis]) continue;
      if (!*symbol)
        *symbol = bound.at[axis] =
            new_size(n, arena_format(n->pool, "axis %d of loop value %d", axis, i), 0, INT64_MAX);
      shape.at[axis] = *symbol;
    }
    build_slot_sizes(n->b, c->slot, bound.at, shape.count);
    values[i] = value_fetch(n, c->slot, c->initial->dtype, &shape);
    values[i]->source = c->initial->source;
  }
  return values;
}

static void check_carried(node *n, const value *before, const value *after) {
  if (after->dtype != before->dtype)
    node_fail(n, "a carried value changes from %s to %s", onnx_dtype_name(before->dtype),
              onnx_dtype_name(after->dtype));
  if (after->shape.count != before->shape.count)
    node_refuse(n, "a carried value changes its rank, from %s to %s", shape_text(n, &before->shape),
                shape_text(n, &after->shape));
}

/* Returns whether the assumption held. */
static bool revise_counter(loop_import *l, carried_value *c, value *result) {
  if (!c->step) return true;
  const expr *next = counter_value(l->n, result);
  if (next == counter_after(l->n, c, expr_add_int(l->step.counter, 1))) return true;
  bool is_first_guess = next && expr_is(c->step, 0) && region_exports(l->body, next);
  c->step = is_first_guess ? expr_sub(next, counter_value(l->n, c->initial)) : NULL;
  return false;
}

/* Sizes stay in one family while they are equal before the body and after it. */
static bool revise_families(loop_import *l) {
  hash_map families = {.pool = l->n->pool};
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
  node *n = l->n;
  const loop *plan = l->plan;
  size_t symbol_count = n->b->context->symbols.count;
  l->body = region_enter(n, NULL);
  const expr *counter = new_size(
      n, "the iteration", 0, plan->count && plan->count->max < INT64_MAX ? plan->count->max - 1 : INT64_MAX);
  begin_host_loop(n->b, plan->count, counter);
  if (plan->enters && !expr_is(plan->enters, 1)) build_leave(n->b, expr_mul_int(plan->enters, -1));
  value **results = ARENA_NEW(n->pool, value *, (size_t)(plan->carried_count + plan->stacked_count));
  l->step = (iteration){counter, fetch_carried(l, counter), results, size_of(n, 1)};
  plan->body(n, &l->step, plan->state);
  bool has_held = true;
  for (int i = 0; i < plan->carried_count; i++) {
    check_carried(n, plan->initial[i], results[i]);
    has_held &= revise_counter(l, &l->carried[i], results[i]);
  }
  if (revise_families(l) && has_held) return true;
  region_leave(n, l->body);
  ir_erase(end_region(n->b));
  n->b->context->symbols.count = symbol_count;
  return false;
}

/* The number of iterations, if it is known before the loop starts. */
static const expr *known_iterations(const loop_import *l) {
  if (!l->plan->count || !expr_is(l->step.continues, 1)) return NULL;
  return l->plan->enters ? expr_mul(l->plan->count, l->plan->enters) : l->plan->count;
}

static dim_list with_first_axis(node *n, const expr *size, const dim_list *shape) {
  return dims_concat(n, dims_of(size), shape);
}

/* Where no iteration runs, a size that only the body knows is 0. */
static ir_value *start_stack(loop_import *l, ir_op *op, value *item) {
  node *n = l->n;
  ir_builder resume = *n->b;
  *n->b = builder_before(op);
  dim_list shape = with_first_axis(n, size_of(n, 0), &item->shape);
  for (int axis = 1; axis < shape.count; axis++)
    shape.at[axis] =
        region_exports(l->body, shape.at[axis]) ? expr_max_int(shape.at[axis], 0) : size_of(n, 0);
  ir_value *slot = build_slot(n->b);
  begin_tensor(n, &shape);
  value_keep(n, slot,
             end_tensor(n, item->dtype,
                        build_zero(n->b, ir_scalar_type(n->b->context, dtype_element(item->dtype)))));
  *n->b = resume;
  return slot;
}

/* `iterations` is shared by all the stacks, and gets a symbol from the first if it has no value. */
static value *fetch_stack(loop_import *l, ir_value *slot, const value *item, const expr **iterations) {
  node *n = l->n;
  dim_list bound = {0};
  if (!*iterations)
    *iterations = bound.at[0] =
        new_size(n, "the iterations", 0, l->plan->count ? l->plan->count->max : INT64_MAX);
  dim_list shape = with_first_axis(n, *iterations, &item->shape);
  for (int axis = 1; axis < shape.count; axis++) {
    const expr *size = shape.at[axis];
    if (region_exports(l->body, size))
      shape.at[axis] = size_max(n, size, size_of(n, 0));
    else
      shape.at[axis] = bound.at[axis] = new_size(n, expr_describe(size), 0, size->max);
  }
  build_slot_sizes(n->b, slot, bound.at, shape.count);
  return value_fetch(n, slot, item->dtype, &shape);
}

/* Ends the body with what it hands on, and starts the slots before the loop. Returns those of the stacks. */
static ir_value **finish_body(loop_import *l) {
  node *n = l->n;
  ir_op *op = n->b->block->parent;
  for (int i = 0; i < l->plan->carried_count; i++) {
    if (l->carried[i].step && known_iterations(l)) continue;
    value_keep(n, l->carried[i].slot, l->step.results[i]);
    ir_builder resume = *n->b;
    *n->b = builder_before(op);
    value_keep(n, l->carried[i].slot, l->carried[i].initial);
    *n->b = resume;
  }
  ir_value **stacks = ARENA_NEW(n->pool, ir_value *, (size_t)l->plan->stacked_count);
  for (int i = 0; i < l->plan->stacked_count; i++) {
    value *item = l->step.results[l->plan->carried_count + i];
    dim_list row = with_first_axis(n, size_of(n, 1), &item->shape);
    stacks[i] = start_stack(l, op, item);
    build_append(n->b, stacks[i], value_stored_tensor(n, value_reshaped(n, item, &row)));
  }
  if (!expr_is(l->step.continues, 1)) build_leave(n->b, expr_mul_int(l->step.continues, -1));
  region_leave(n, l->body);
  end_region(n->b);
  return stacks;
}

value **compute_loop(node *n, const loop *plan) {
  bool never_runs = (plan->count && expr_is(plan->count, 0)) || (plan->enters && expr_is(plan->enters, 0));
  if (never_runs && !plan->stacked_count)
    return arena_copy(n->pool, plan->initial, (size_t)plan->carried_count * sizeof(value *));
  loop_import l = {
      .n = n, .plan = plan, .carried = ARENA_NEW(n->pool, carried_value, (size_t)plan->carried_count)};
  for (int i = 0; i < plan->carried_count; i++) {
    bool may_count = region_depth(n) < MAX_DEPTH_OF_COUNTERS && counter_value(n, plan->initial[i]);
    l.carried[i] = (carried_value){plan->initial[i], build_slot(n->b), may_count ? size_of(n, 0) : NULL, {0}};
  }
  while (!try_body(&l)) continue;
  ir_value **stacks = finish_body(&l);
  const expr *iterations = known_iterations(&l);
  value **results = fetch_carried(&l, iterations);
  for (int i = 0, at = plan->carried_count; i < plan->stacked_count; i++, at++)
    results[at] = fetch_stack(&l, stacks[i], l.step.results[at], &iterations);
  return results;
}
