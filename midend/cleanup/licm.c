/* Loop-invariant code motion.
 *
 *   scf.for %i { scf.for %j { %s = %x * %x; %r = %s * %i; use(%r, %j) } }
 * becomes
 *   %s = %x * %x; scf.for %i { %r = %s * %i; scf.for %j { use(%r, %j) } }
 *
 * An op that can fault leaves only a loop that is known to run, and a load only a loop that cannot write
 * what it reads. */
#include "midend/ir/access.h"
#include "midend/ir/carried.h"
#include "midend/passes.h"

enum { PINNED = TRAIT_WRITES | TRAIT_EFFECT | TRAIT_CONVERGENT | TRAIT_ALLOCATES | TRAIT_UPDATES };

typedef struct loop_facts {
  ir_op *loop;
  bool writes_anything; /* through an op that names no buffer, such as a barrier */
  ir_value_list written;
} loop_facts;

static ir_value *accessed_storage(const ir_op *op) {
  int position = ir_info(op->opcode)->target;
  return position == IR_NO_TARGET ? NULL : storage_of(ir_operand(op, position));
}

static bool is_own_storage(const ir_value *buffer) {
  return buffer->op ? !buffer->op->region_count && buffer->op->opcode != OP_SELECT &&
                          !ir_has_trait(buffer->op, TRAIT_CONVERTS | TRAIT_CALLS)
                    : ir_has_trait(buffer->block->parent, TRAIT_ISOLATED);
}

/* A kernel's written arguments overlap no others; a function's may, and a carried buffer may be any. */
static bool may_overlap(const ir_value *a, const ir_value *b) {
  return a == b || !is_own_storage(a) || !is_own_storage(b) ||
         (a->block && b->block && a->block->parent->opcode != OP_KERNEL);
}

static bool reads_stable_memory(const loop_facts *facts, const ir_op *op) {
  const ir_value *storage = accessed_storage(op);
  if (!storage || op->opcode == OP_READ) return false;
  if (is_read_only_argument(storage)) return true;
  VEC_FOR_EACH (written, &facts->written)
    if (may_overlap(*written, storage)) return false;
  return !facts->writes_anything;
}

/* Here division is total, but MLIR, which may read the result, leaves division by zero undefined. */
static bool may_fault(const ir_op *op) {
  if (!ir_has_trait(op, TRAIT_INTEGER) || !ir_has_trait(op, TRAIT_COSTLY))
    return ir_traits(op) & TRAIT_MAY_FAULT;
  int64_t divisor = 0;
  return !ir_enclosing(op, OP_KERNEL) && !(ir_match_int(ir_operand(op, 1), &divisor) && divisor > 0);
}

static bool can_hoist(const loop_facts *facts, const ir_op *op, bool always_runs) {
  if (ir_has_trait(op, TRAIT_TERMINATOR)) return false;
  IR_WALK (nested, op) {
    if (ir_traits(nested) & PINNED) return false;
    for (int i = 0; i < nested->operand_count; i++)
      if (ir_is_inside(ir_operand(nested, i), facts->loop) && !ir_is_inside(ir_operand(nested, i), op))
        return false;
    if (may_fault(nested) && !always_runs) return false;
    if (ir_has_trait(nested, TRAIT_READS) && !reads_stable_memory(facts, nested)) return false;
  }
  return true;
}

static void hoist_from(const loop_facts *facts, ir_block *block, bool always_runs) {
  IR_FOR_EACH_OP (op, block) {
    if (can_hoist(facts, op, always_runs))
      ir_insert(op, facts->loop->block, facts->loop);
    else if (op->opcode == OP_IF)
      for (int i = 0; i < op->region_count; i++) hoist_from(facts, op->regions[i], false);
  }
}

static void hoist_out_of(ir_op *loop) {
  loop_facts facts = {.loop = loop};
  hash_map seen = {.pool = loop->context->arena};
  IR_WALK (op, loop) {
    if (!(ir_traits(op) & TRAIT_WRITES)) continue;
    ir_value *storage = accessed_storage(op);
    facts.writes_anything |= !storage;
    if (!storage || map_get(&seen, storage)) continue;
    map_put(&seen, storage, storage);
    VEC_PUSH(loop->context->arena, &facts.written, storage);
  }
  for (int i = 0; i < loop->region_count; i++)
    hoist_from(&facts, loop->regions[i], loop_is_known_to_run(loop));
}

static void hoist_within(ir_op *op) {
  for (int i = 0; i < op->region_count; i++)
    IR_FOR_EACH_OP (nested, op->regions[i]) hoist_within(nested);
  if (is_loop(op)) hoist_out_of(op);
}

void hoist_loop_invariants(ir_op *module, const pass_options *options) {
  (void)options;
  hoist_within(module);
}
