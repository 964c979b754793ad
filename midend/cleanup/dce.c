/* Removes ops whose results nothing uses and that have no effect, unused results of core ops, and kernels
 * that no dispatch names.
 *
 *   %a, %b = tw.contract { write %a; write %b }; return %b
 * becomes
 *   %b = tw.contract { write %b }; return %b
 */
#include "midend/ir/core_ops.h"
#include "midend/passes.h"

static bool is_only_written(const ir_value *slot) {
  IR_FOR_EACH_USE (use, slot)
    if (use->op->opcode != OP_KEEP) return false;
  return true;
}

static bool is_dead(const ir_op *op) {
  for (int i = 0; i < op->result_count; i++)
    if (op->results[i]->uses) return false;
  if (op->opcode == OP_KEEP) return is_only_written(ir_operand(op, 0));
  if (op->opcode == OP_FETCH) return op->result_count > 0;
  /* A bad index fails the run even where every index would read the same, as along a broadcast axis. */
  if (op->opcode == OP_CHECKED_INDEX) return false;
  if (ir_has_trait(op, TRAIT_TERMINATOR | TRAIT_EFFECT | TRAIT_WRITES)) return false;
  IR_WALK (nested, op) {
    if (ir_traits(nested) & (TRAIT_EFFECT | TRAIT_WRITES)) return false;
    if (nested->opcode == OP_WRITE && !ir_has_trait(op, TRAIT_CORE)) return false;
  }
  return true;
}

static bool is_read_back(const ir_value *result) {
  IR_FOR_EACH_USE (use, ir_operand(result->op, result->position))
    if (use->op->opcode == OP_READ && core_result_of(use->op) == result) return true;
  return false;
}

static void sweep(ir_block *block) {
  IR_FOR_EACH_OP_REVERSE (op, block) {
    if (is_dead(op)) {
      ir_erase(op);
      continue;
    }
    if (ir_has_trait(op, TRAIT_CORE))
      for (int i = op->result_count - 1; i >= 0; i--)
        if (!op->results[i]->uses && !is_read_back(op->results[i])) core_remove_result(op, i);
    for (int i = 0; i < op->region_count; i++) sweep(op->regions[i]);
  }
}

void remove_unused_kernels(ir_op *module) {
  const ir_op *entry = ir_entry_function(module);
  if (!entry || (!entry->previous && !entry->next)) return;
  hash_map named = {.pool = module->context->arena};
  IR_WALK (op, entry) {
    const ir_attr *variants = op->opcode == OP_DISPATCH ? ir_get_attr(op, KEY_VARIANTS) : NULL;
    for (int i = 0; variants && i < variants->count; i++)
      map_put_string(&named, variants->items[i]->string, op);
  }
  IR_FOR_EACH_OP (kernel, module->regions[0])
    if (kernel->opcode == OP_KERNEL && !ir_get_attr(kernel, KEY_TRIAL) &&
        !map_get_string(&named, ir_get_string(kernel, KEY_SYM_NAME)))
      ir_erase(kernel);
}

void eliminate_dead_code(ir_op *module, const pass_options *options) {
  (void)options;
  remove_unused_kernels(module);
  sweep(module->regions[0]);
}
