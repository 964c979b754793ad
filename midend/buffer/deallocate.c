/* Frees each buffer after the last use of anything that may be a view of it, unless it leaves its block or is
 * freed already. A buffer that a branch gives is first allocated before that branch.
 *
 *   %a = memref.alloc(); use(%a); other()    =>    %a = memref.alloc(); use(%a); memref.dealloc %a; other()
 */
#include "midend/ir/carried.h"
#include "midend/ir/functions.h"
#include "midend/passes.h"

typedef struct lifetime {
  const ir_block *block;
  hash_map users, aliases;
  bool is_yielded, is_given_away;
} lifetime;

static void follow(lifetime *life, const ir_value *buffer);

static void follow_all(lifetime *life, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (values[i]->type->kind == TYPE_MEMREF) follow(life, values[i]);
}

static void follow(lifetime *life, const ir_value *buffer) {
  if (map_get(&life->aliases, buffer)) return;
  map_put(&life->aliases, buffer, buffer);
  IR_FOR_EACH_USE (use, buffer) {
    const ir_op *op = use->op;
    map_put(&life->users, ir_ancestor_in(op, life->block), op);
    life->is_given_away |= op->opcode == OP_DEALLOC || op->opcode == OP_TO_TENSOR;
    if (ir_has_trait(op, TRAIT_TERMINATOR) && op->block == life->block) {
      life->is_yielded = true;
      continue;
    }
    if (ir_has_trait(op, TRAIT_TERMINATOR)) op = ir_parent(op);
    follow_all(life, op->results, op->result_count);
    for (int r = 0; r < op->region_count; r++) follow_all(life, op->regions[r]->arguments, op->regions[r]->argument_count);
  }
}

static bool can_leave_branch(const ir_op *allocation) {
  const ir_op *branch = ir_parent(allocation);
  for (int i = 0; i < allocation->operand_count; i++)
    if (ir_is_inside(ir_operand(allocation, i), branch)) return false;
  return allocation->opcode == OP_ALLOC && branch->opcode == OP_IF;
}

static void free_after_last_use(ir_value *buffer) {
  ir_op *op = buffer->op;
  lifetime life = {.block = op->block, .users.pool = op->context->arena, .aliases.pool = op->context->arena};
  follow(&life, buffer);
  if (life.is_given_away || (life.is_yielded && !can_leave_branch(op))) return;
  if (life.is_yielded) {
    ir_insert(op, ir_parent(op)->block, ir_parent(op));
    free_after_last_use(buffer);
    return;
  }
  ir_op *last = op->block->last;
  while (last != op && !map_get(&life.users, last)) last = last->previous;
  ir_builder b = builder_after(last);
  build_op(&b, OP_DEALLOC, &buffer, 1);
}

/* Whether the callee allocates this result, and gives it once. */
static bool is_callers_own(const ir_op *call, int position) {
  const ir_op *end = callee_of(call)->regions[0]->last;
  for (int i = 0; i < position; i++)
    if (ir_operand(end, i) == ir_operand(end, position)) return false;
  return ir_defined_by(ir_operand(end, position), OP_ALLOC);
}

void deallocate_buffers(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    for (int i = 0; i < (*op)->result_count; i++)
      if ((*op)->opcode == OP_CALL ? is_callers_own(*op, i) : (*op)->opcode == OP_ALLOC && !ir_enclosing(*op, OP_KERNEL))
        free_after_last_use((*op)->results[i]);
}
