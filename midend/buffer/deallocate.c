/* Frees each buffer after its last use, unless it leaves its block or is freed already.
 *
 *   %a = memref.alloc(); use(%a); other()    =>    %a = memref.alloc(); use(%a); memref.dealloc %a; other()
 */
#include "midend/ir/builder.h"
#include "midend/passes.h"

/* Notes the ops of `block` that use the buffer or a view of it. Returns false if another may own it. */
static bool note_users(const ir_value *buffer, const ir_block *block, hash_map *users) {
  IR_FOR_EACH_USE (use, buffer) {
    const ir_op *op = use->op;
    map_put(users, ir_ancestor_in(op, block), op);
    bool only_accesses = ir_traits(op) & (TRAIT_READS | TRAIT_WRITES) || op->opcode == OP_MEMREF_DIM;
    if (op->opcode == OP_DEALLOC || op->opcode == OP_TO_TENSOR) return false;
    if (ir_has_trait(op, TRAIT_VIEW) ? !note_users(op->results[0], block, users) : !only_accesses)
      return false;
  }
  return true;
}

void deallocate_buffers(ir_op *module, const pass_options *options) {
  (void)options;
  IR_WALK (op, module) {
    hash_map users = {.pool = module->context->arena};
    if (op->opcode != OP_ALLOC || ir_enclosing(op, OP_KERNEL) ||
        !note_users(op->results[0], op->block, &users))
      continue;
    ir_op *last = op->block->last;
    while (last != op && !map_get(&users, last)) last = last->previous;
    ir_builder b = builder_after(last);
    build_op(&b, OP_DEALLOC, op->results, 1);
  }
}
