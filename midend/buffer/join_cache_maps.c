/* Between a decoder's products and its attention stand small maps in pairs, each of which would be a launch:
 * those that rotate the queries and the keys, and those that append to the two caches. A pair becomes one
 * tw.joined.
 *
 *   tw.grow keys;   tw.branch a { append } { copy }          tw.grow keys; tw.grow values
 *   tw.grow values; tw.branch b { append } { copy }    =>    where a and b hold: tw.joined { append, append }
 *                                                            where neither does: tw.joined { copy, copy }
 *                                                            otherwise the two branches
 *
 * The copies are joined so that a step in which the caches move has as many launches as any other, and the
 * same graph of launches serves it. */
#include "midend/buffer/joining.h"
#include "midend/ir/clone.h"
#include "midend/ir/host_flow.h"

enum { MAX_DISTANCE = 4 }; /* in core ops, from a pair of maps to the cache that they are for */

static bool is_plain_map(const ir_op *op) {
  return op->opcode == OP_MAP && !core_updates(op) && !ir_get_attr(op, KEY_SEQUENTIAL) &&
         !ir_get_attr(op, KEY_OFFSETS) && !ir_holds(op, OP_REDUCE);
}

static bool may_pair(ir_op *const *maps, const target *machine) {
  return are_independent(maps[0], maps[1]) &&
         fit_one_kernel(&(ir_op_list){.items = (ir_op **)maps, .count = 2}, machine);
}

static void build_pair(ir_builder *b, ir_op *const *maps) {
  builder_enter(b, build_op(b, OP_JOINED, NULL, 0)->regions[0]);
  for (int i = 0; i < 2; i++)
    ir_set_attr(ir_clone(b, maps[i], &(ir_mapping){.pool = b->context->arena}), KEY_TUNED_AS, NULL);
  end_region(b);
}

/* The only op on that side of a branch, if it is a map. */
static ir_op *only_map(const ir_op *branch, int side) {
  ir_op *first = branch->opcode == OP_BRANCH ? branch->regions[side]->first : NULL;
  return first && is_plain_map(first) && first->next == first->block->last ? first : NULL;
}

static bool prepares_cache(const ir_op *op) {
  return only_defines(op) || op->opcode == OP_ASSERT || op->opcode == OP_PLACE || op->opcode == OP_GROW;
}

static void join_appends(const ir_op *grow, const target *machine) {
  ir_op *branches[2] = {grow->next};
  if (branches[0]->opcode != OP_BRANCH) return;
  branches[1] = branches[0]->next;
  while (prepares_cache(branches[1])) branches[1] = branches[1]->next;
  ir_op *maps[2][2];
  const expr *conditions[2];
  for (int side = 0; side < 2; side++) {
    for (int i = 0; i < 2; i++) maps[side][i] = only_map(branches[i], side);
    if (!maps[side][0] || !maps[side][1] || !may_pair(maps[side], machine)) return;
    conditions[side] = ir_get_expr(branches[side], KEY_CONDITION);
  }
  const expr *agree[] = {expr_min(conditions[0], conditions[1]),
                         expr_add_int(expr_mul_int(expr_max(conditions[0], conditions[1]), -1), -1)};
  ir_builder b = builder_before(branches[1]);
  for (int side = 0; side < 2; side++) {
    begin_host_branch(&b, agree[side]);
    build_pair(&b, maps[side]);
    begin_host_else(&b);
  }
  for (int i = 0; i < 2; i++) ir_insert(branches[i], b.block, NULL);
  for (int side = 0; side < 2; side++) end_region(&b);
}

/* The last two maps in a row before the cache. */
static void join_rotations(const ir_op *grow, const target *machine) {
  ir_op *maps[2] = {0};
  int distance = 0;
  for (ir_op *op = grow->previous; op && distance < MAX_DISTANCE; op = op->previous) {
    if (only_defines(op)) continue;
    if (op->opcode != OP_MAP && (op->region_count || op->opcode == OP_GROW)) return;
    distance += op->opcode == OP_MAP;
    maps[1] = maps[0];
    maps[0] = is_plain_map(op) ? op : NULL;
    if (!maps[0] || !maps[1] || !may_pair(maps, machine)) continue;
    ir_builder b = builder_before(maps[1]);
    build_pair(&b, maps);
    for (int i = 0; i < 2; i++) ir_erase(maps[i]);
    return;
  }
}

void join_cache_maps(ir_op *module, const target *machine) {
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->is_erased || (*op)->opcode != OP_GROW) continue;
    join_rotations(*op, machine);
    join_appends(*op, machine);
  }
}
