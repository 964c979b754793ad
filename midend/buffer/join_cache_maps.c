/* Between a decoder's products and its attention stand small maps, each of which would be a launch. Those
 * that write caches, and those that can be put off until then, become one tw.joined.
 *
 *   tw.map { q = rotate(x) }                              tw.grow keys; tw.grow values
 *   tw.map { k = rotate(y) }                              tw.joined {
 *   tw.grow keys                                    =>      q = rotate(x)
 *   tw.branch a { append k } { copy, with k }               append rotate(y); copy, with rotate(y)
 *   tw.grow values                                          append v; copy, with v }
 *   tw.branch b { append v } { copy, with v }
 *
 * The side of a branch that is not taken gets an extent of 0. So a step in which some caches move has the
 * same launches as any other, and the same graph of launches serves it. */
#include "midend/buffer/joining.h"
#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/host_flow.h"
#include "midend/tensor/region_facts.h"

enum { MAX_MEMBERS = 6, MAX_PASSED_OPS = 4, MAX_RECOMPUTED_SIZE = 150, MAX_BROADCAST_ARITHMETIC = 2 };

/* Both lists are in reverse order. */
typedef struct gathering {
  const target *machine;
  ir_op_list members; /* maps, and the branches of caches */
  ir_op_list passed;  /* the ops among them that stay */
} gathering;

static bool is_plain_map(const ir_op *op) {
  return op->opcode == OP_MAP && !core_updates(op) && !ir_get_attr(op, KEY_SEQUENTIAL) &&
         !ir_get_attr(op, KEY_OFFSETS) && !ir_holds(op, OP_REDUCE);
}

static bool is_cache_branch(const ir_op *op) {
  if (op->opcode != OP_BRANCH || !op->previous || op->previous->opcode != OP_GROW) return false;
  for (int side = 0; side < 2; side++) {
    const ir_block *block = op->regions[side];
    if (!is_plain_map(block->first) || block->first->next != block->last) return false;
  }
  return true;
}

/* Whether a cache's maps, which read each new element once, may compute the map's result for themselves. */
static bool can_recompute(const ir_op *map, const ir_op *branch) {
  const ir_op *store = map->opcode == OP_MAP && branch->opcode == OP_BRANCH ? pointwise_store(map) : NULL;
  if (!store || writes_for(branch, map)) return false;
  ir_value *buffer = access_target(store);
  const region_facts facts = region_facts_of(map->regions[0]);
  const bool is_broadcast = buffer->type->rank < branch->previous->results[0]->type->rank;
  if (!ir_defined_by(buffer, OP_ALLOC) || facts.size > MAX_RECOMPUTED_SIZE ||
      (is_broadcast && facts.arithmetic > MAX_BROADCAST_ARITHMETIC))
    return false;
  IR_FOR_EACH_USE (use, buffer)
    if (use->op != store && (use->op->opcode != OP_LOAD || ir_ancestor_in(use->op, map->regions[0])))
      return false;
  return true;
}

static bool take(gathering *g, ir_op *op) {
  if (g->members.count == MAX_MEMBERS || !(is_plain_map(op) || is_cache_branch(op))) return false;
  VEC_FOR_EACH (later, &g->passed)
    if (!are_independent(op, *later)) return false;
  VEC_FOR_EACH (later, &g->members)
    if (!are_independent(op, *later) && !can_recompute(op, *later)) return false;
  VEC_PUSH(op->context->arena, &g->members, op);
  if (fit_one_kernel(&g->members, g->machine)) return true;
  g->members.count--;
  return false;
}

static bool can_be_passed(const ir_op *op) {
  return ir_has_trait(op, TRAIT_CORE) || only_defines(op) || op->opcode == OP_ASSERT ||
         op->opcode == OP_PLACE || op->opcode == OP_GROW || op->opcode == OP_READ_SIZES;
}

static void gather(gathering *g, ir_op *last) {
  int distance = 0;
  for (ir_op *op = last; op && distance < MAX_PASSED_OPS; op = op->previous) {
    if (take(g, op)) continue;
    if (!can_be_passed(op)) return;
    VEC_PUSH(op->context->arena, &g->passed, op);
    distance += ir_has_trait(op, TRAIT_CORE);
  }
}

/* Returns whether the map must still run: for another reader, or so that a bad index always fails. */
static bool recompute_in(const ir_op *branch, const ir_op *map) {
  const ir_op *store = pointwise_store(map);
  const ir_op_list ops = ir_collect((ir_op *)branch);
  VEC_FOR_EACH (load, &ops) {
    if ((*load)->opcode != OP_LOAD || access_target(*load) != access_target(store)) continue;
    ir_builder b = builder_before(*load);
    core_space point = {0};
    point.groups[GROUP_EXTENTS].count = access_indices(*load, point.groups[GROUP_EXTENTS].at);
    ir_mapping mapping = core_bind_point(&b, map->regions[0], &point);
    ir_replace_op(*load, ir_clone_slice(&b, ir_operand(store, 0), map->regions[0], &mapping));
  }
  return !ir_has_one_use(access_target(store)) || ir_holds(map, OP_CHECKED_INDEX);
}

/* `is_taken` is 0 or 1. */
static void copy_map(ir_builder *b, const ir_op *map, const expr *is_taken) {
  dim_list extents = core_space_of(map).groups[GROUP_EXTENTS];
  core_space point = {.groups[GROUP_EXTENTS].count = extents.count};
  int outermost = 0;
  while (outermost < extents.count - 1 && expr_is(extents.at[outermost], 1)) outermost++;
  if (extents.count) extents.at[outermost] = expr_mul(extents.at[outermost], is_taken);
  b->location = map->location;
  begin_map(b, extents.at, extents.count, point.groups[GROUP_EXTENTS].at);
  core_inline_region(b, map->regions[0], &point, NULL);
  end_region(b);
}

static void join(const gathering *g) {
  ir_op *const *members = g->members.items;
  ir_builder b = builder_before(members[0]->next);
  builder_enter(&b, build_op(&b, OP_JOINED, NULL, 0)->regions[0]);
  const expr *one = ir_int(b.context, 1);
  for (size_t i = g->members.count; i-- > 0;) {
    const ir_op *op = members[i];
    if (op->opcode == OP_BRANCH) {
      const expr *is_in_place = symbols_bound_by(op->previous)->items[GROW_IS_IN_PLACE]->expr;
      copy_map(&b, op->regions[0]->first, is_in_place);
      copy_map(&b, op->regions[1]->first, expr_sub(one, is_in_place));
      continue;
    }
    bool is_needed = true;
    for (size_t later = 0; later < i; later++)
      if (!are_independent(op, members[later])) is_needed = recompute_in(members[later], op);
    if (is_needed) copy_map(&b, op, one);
  }
  end_region(&b);
  VEC_FOR_EACH (member, &g->members) ir_erase(*member);
}

void join_cache_maps(ir_op *module, const target *machine) {
  const ir_op_list ops = ir_collect(module);
  for (size_t i = ops.count; i-- > 0;) {
    if (ops.items[i]->is_erased || !is_cache_branch(ops.items[i])) continue;
    gathering g = {.machine = machine};
    gather(&g, ops.items[i]);
    if (g.members.count > 1) join(&g);
  }
}
