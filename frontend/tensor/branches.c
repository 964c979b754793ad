#include "frontend/tensor/branches.h"

#include "frontend/tensor/fold.h"
#include "frontend/tensor/loop.h"
#include "frontend/tensor/read_back.h"
#include "midend/ir/host_flow.h"

enum { MAX_CHOSEN_ELEMENTS = 64 };

/* Reshape gives 0 and -1 a meaning, and sees them only as constants or as data. */
static bool is_plain_size(const expr *e) { return e->min >= 0 && e->max > 0 && symbolic_is_modest(e); }

/* Sizes and flags that both branches know stay known. NULL for other results. */
static value *choose_known(builder *t, const branch_merger *m, value *a, value *b) {
  int64_t count = value_count(t, a);
  if (count < 1 || count > MAX_CHOSEN_ELEMENTS || !shapes_are_equal(&a->shape, &b->shape)) return NULL;
  if (a->dtype != DTYPE_BOOL && a->dtype != DTYPE_I32 && a->dtype != DTYPE_I64) return NULL;
  const expr *elements[MAX_CHOSEN_ELEMENTS];
  for (int i = 0; i < count; i++) {
    const expr *x = list_known_size(t, a, i), *y = list_known_size(t, b, i);
    if (!x || !y || !region_exports(m->first, x) || !region_exports(m->first, y)) return NULL;
    if (x != y && a->dtype != DTYPE_BOOL && !(is_plain_size(x) && is_plain_size(y))) return NULL;
    elements[i] = size_select(m->condition, x, y);
  }
  return value_of_integers(t, a->dtype, &a->shape, elements);
}

static void keep_result(builder *t, ir_block *block, const void *side, ir_value *slot, value *result) {
  ir_builder resume = *t->b;
  *t->b = builder_before(block->last);
  region *inside = region_enter(t, side);
  value_keep(t, slot, result);
  region_leave(t, inside);
  *t->b = resume;
}

static value *merge_results(builder *t, branch_merger *m, value *a, value *b) {
  ir_op *op = m->op;
  ir_builder before = builder_before(op);
  ir_value *slot = build_slot(&before);
  for (int i = 0; i < 2; i++) keep_result(t, op->regions[i], m->sides[i], slot, i ? b : a);
  dim_list shape = a->shape, bound = {0};
  for (int axis = 0; axis < shape.count; axis++) {
    const expr *pair[] = {a->shape.at[axis], b->shape.at[axis]};
    if (pair[0] == pair[1] && region_exports(m->first, pair[0])) continue;
    if ((shape.at[axis] = map_get_bytes(&m->sizes, pair, sizeof pair))) continue;
    const char *label = arena_format(t->pool, "axis %d of %s", axis, m->output);
    int64_t least = pair[0]->min < pair[1]->min ? pair[0]->min : pair[1]->min;
    int64_t most = pair[0]->max > pair[1]->max ? pair[0]->max : pair[1]->max;
    shape.at[axis] = bound.at[axis] = new_size(t, label, least > 0 ? least : 0, most);
    map_put_bytes(&m->sizes, pair, sizeof pair, shape.at[axis]);
  }
  build_slot_sizes(t->b, slot, bound.at, shape.count);
  value *result = value_fetch(t, slot, a->dtype, &shape);
  result->source = a->source ? a->source : b->source;
  return result;
}

value *merge_branch_tensors(builder *t, branch_merger *m, value *a, value *b) {
  value *known = a == b ? a : choose_known(t, m, a, b);
  return known ? known : merge_results(t, m, a, b);
}

static value **build_branch(builder *t, const expr *condition, const void *const *sides, int count,
                            value **(*build_side)(int side, void *state), void *state, ir_op **out_branch) {
  branch_merger m = {.condition = condition, .sides = {sides[0], sides[1]}, .sizes.pool = t->pool};
  value **results[2], **merged = ARENA_NEW(t->pool, value *, (size_t)count + 1);
  begin_host_branch(t->b, expr_add_int(condition, -1));
  for (int side = 0; side < 2; side++) {
    if (side) begin_host_else(t->b);
    region *inside = region_enter(t, sides[side]);
    results[side] = build_side(side, state);
    region_leave(t, inside);
    if (!side) m.first = inside;
  }
  *out_branch = m.op = end_region(t->b);
  for (int i = 0; i < count; i++) {
    value *a = results[0][i], *b = results[1][i];
    if (a->dtype != b->dtype || a->shape.count != b->shape.count)
      op_fail(t, "one branch gives %s%s and another %s%s", dtype_name(a->dtype), shape_text(t, &a->shape),
              dtype_name(b->dtype), shape_text(t, &b->shape));
    m.output = arena_format(t->pool, "result %d of a branch", i);
    merged[i] = merge_branch_tensors(t, &m, a, b);
  }
  return merged;
}

value **compute_branch(builder *t, const expr *condition, const void *const *sides, int count,
                       value **(*build_side)(int side, void *state), void *state) {
  if (expr_is_constant(condition)) return build_side(!condition->constant, state);
  return build_branch(t, condition, sides, count, build_side, state, &(ir_op *){NULL});
}

typedef struct two_ways {
  value *(*build)(bool is_for_many_threads, void *state);
  void *state;
  value *results[2];
} two_ways;

static value **build_way(int side, void *state) {
  two_ways *ways = state;
  ways->results[side] = ways->build(!side, ways->state);
  return &ways->results[side];
}

value *compute_by_target(builder *t, const expr *condition,
                         value *(*build)(bool is_for_many_threads, void *state), void *state) {
  if (expr_is(condition, 0) || !op_depends_on_input(t)) return build(false, state);
  static const char sides[2];
  ir_op *branch = NULL;
  value *result = *build_branch(t, condition, (const void *[]){sides, sides + 1}, 1, build_way,
                                &(two_ways){build, state, {NULL}}, &branch);
  ir_set_int(branch, KEY_COOPERATIVE, 1);
  return result;
}
