#include "midend/kernel/blocked/window.h"

#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/kernel/blocked/panel.h"
#include "midend/tensor/region_facts.h"

enum { MAX_TAPS = 15 };

typedef struct window {
  const ir_op *reduce;
  dim_list extents, point;
  int sliding;              /* the dimension whose taps are unrolled */
  ir_value_list line_tests; /* the parts of its padding's condition that a whole line agrees on */
} window;

bool window_slides(const ir_op *reduce, ir_value *index, int dim) {
  const ir_block *body = reduce->regions[0];
  const expr *extents[IR_MAX_RANK];
  core_extents(body, extents);
  if (!expr_is_constant(extents[dim]) || extents[dim]->constant > MAX_TAPS) return false;
  IR_WALK (op, reduce) {
    if (op->opcode != OP_LOAD) continue;
    const expr *step = access_along(op, index, 0).stride,
               *tap = access_along(op, body->arguments[dim], 0).stride;
    for (int shift = 1; step && tap && !expr_is(tap, 0) && shift < extents[dim]->constant; shift++)
      if (step == expr_mul_int(tap, shift)) return true;
  }
  return false;
}

bool window_suits_bands(const ir_op *reduce, int sliding) {
  enum { WAY_BYTES = 4096, SMALL_WINDOW = 3, CACHED_BYTES = 5 << 20 };
  const ir_block *body = reduce->regions[0];
  const ir_op *read = largest_read(body);
  if (!read || read->results[0]->type->element != ELEMENT_F32 ||
      ir_type_bytes(access_target(read)->type)->min > CACHED_BYTES)
    return false;
  const expr *point = access_along(read, body->arguments[sliding], 0).stride,
             *line = access_along(read, body->arguments[sliding - 1], 0).stride, *taps[IR_MAX_RANK];
  if (!point || !line || !expr_is_constant(point) || !expr_is_constant(line)) return false;
  core_extents(body, taps);
  const int64_t way = WAY_BYTES / sizeof(float), least_sets = taps[sliding]->max <= SMALL_WINDOW ? 8 : 16;
  return point->constant % line_elements(ELEMENT_F32) == 0 && point->constant % (2 * way / least_sets) &&
         line->constant % way;
}

static bool is_line_test(const window *w, ir_value *test, const ir_value *index) {
  const ir_block *body = w->reduce->regions[0], *map = w->reduce->block;
  return !value_depends_on(test, index) && !value_depends_on(test, body->arguments[w->sliding]) &&
         !value_depends_on(test, map->arguments[map->argument_count - 1]);
}

static void find_line_tests(window *w, ir_value *condition, const ir_value *index) {
  if (!condition->op || condition->op->block != w->reduce->regions[0] || !ir_has_one_use(condition)) return;
  if (condition->op->opcode == OP_ANDI)
    for (int i = 0; i < 2; i++) find_line_tests(w, ir_operand(condition->op, i), index);
  else if (is_line_test(w, condition, index))
    VEC_PUSH(w->reduce->context->arena, &w->line_tests, condition);
}

/* `outcome` stands in for the line tests, unless it is NULL. */
static ir_value *emit_tap(ir_builder *b, const window *w, hash_map *scope, ir_value *outcome) {
  const ir_block *body = w->reduce->regions[0];
  for (int i = 0; i < w->point.count; i++) map_put(scope, body->arguments[i], build_index(b, w->point.at[i]));
  for (const ir_op *op = body->first; op != body->last; op = op->next) {
    ir_clone(b, op, scope);
    VEC_FOR_EACH (test, &w->line_tests)
      if (outcome && (*test)->op == op) map_put(scope, *test, outcome);
  }
  return ir_mapped(scope, ir_operand(body->last, 0));
}

/* Where an extremum needs a test for NaN, that is made of its first operand. Points share the tests of taps.
 */
static ir_value *add_tap(ir_builder *b, ir_opcode combiner, ir_value *total, ir_value *tap) {
  return combiner == OP_MAXIMUMF || combiner == OP_MINIMUMF ? build_binary(b, combiner, tap, total)
                                                            : build_accumulation(b, combiner, total, tap);
}

static void emit_line(ir_builder *b, window *w, hash_map *scopes, ir_value **totals, int count,
                      bool is_inside) {
  ir_value *outcome = build_bool(b, is_inside);
  for (int64_t tap = 0; tap < w->extents.at[w->sliding]->constant; tap++) {
    w->point.at[w->sliding] = ir_int(b->context, tap);
    for (int i = 0; i < count; i++)
      totals[i] = add_tap(b, reduce_combiner(w->reduce), totals[i], emit_tap(b, w, &scopes[i], outcome));
  }
}

static ir_value *build_line_test(ir_builder *b, window *w, hash_map *scope) {
  w->point.at[w->sliding] = ir_int(b->context, 0);
  emit_tap(b, w, scope, NULL); /* for its tests; the rest is dead */
  ir_value *is_inside = build_bool(b, true);
  VEC_FOR_EACH (test, &w->line_tests) is_inside = build_and(b, is_inside, ir_mapped(scope, *test));
  return is_inside;
}

void emit_windows(ir_builder *b, const ir_op *reduce, const ir_value *index, int sliding, hash_map *scopes,
                  int count) {
  window w = {.reduce = reduce, .sliding = sliding};
  w.point.count = w.extents.count = core_extents(reduce->regions[0], w.extents.at);
  IR_FOR_EACH_OP (op, reduce->regions[0])
    if (op->opcode == OP_IF && !w.line_tests.count) find_line_tests(&w, ir_operand(op, 0), index);

  ir_value *totals[MAX_WINDOWS], *inside[MAX_WINDOWS];
  for (int i = 0; i < count; i++) {
    ir_clone_captures(b, reduce, reduce->block, &scopes[i]);
    totals[i] = build_identity(b, reduce_combiner(reduce), reduce->results[0]->type);
  }
  for (int dim = 0; dim < w.extents.count; dim++)
    if (dim != sliding)
      w.point.at[dim] = begin_loop(b, ir_int(b->context, 0), w.extents.at[dim], 1, totals, count);
  for (int i = 0; i < count; i++) inside[i] = totals[i];
  begin_if(b, build_line_test(b, &w, scopes));
  emit_line(b, &w, scopes, inside, count, true);
  begin_else(b, inside, count);
  emit_line(b, &w, scopes, totals, count, false);
  for (int dim = 0; dim < w.extents.count; dim++) end_loop(b, totals, count);
  for (int i = 0; i < count; i++) map_put(&scopes[i], reduce->results[0], totals[i]);
}
