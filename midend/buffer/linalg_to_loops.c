/* Turns each linalg op on buffers into loops.
 *
 *   linalg.generic ins(%a) outs(%b) { exp }    =>    scf.for %i { store exp(load %a[%i]), %b[%i] }
 */
#include "midend/ir/linalg.h"
#include "midend/ir/plain_index.h"
#include "midend/ir/sizes.h"
#include "midend/passes.h"

/* What is to be run must not reach outside its buffers. */
static void convert_with_checks(ir_op *op) {
  ir_op *before = op->previous, *after = op->next;
  linalg_to_loops(op);
  ir_op_list accesses = {0};
  for (ir_op *made = before ? before->next : after->block->first; made != after; made = made->next)
    IR_WALK (access, made)
      if (ir_has_trait(access, TRAIT_INDEXED)) VEC_PUSH(op->context->arena, &accesses, access);
  VEC_FOR_EACH (access, &accesses) check_access(*access);
}

void convert_linalg_to_loops(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (function, module->regions[0]) {
    bool is_plain = is_plain_function(function);
    ir_op_list ops = ir_collect(function);
    for (size_t i = ops.count; i-- > 0;)
      if (ops.items[i]->opcode == OP_GENERIC && !ops.items[i]->result_count)
        (is_in_source_function(function) ? linalg_to_loops : convert_with_checks)(ops.items[i]);
    if (is_plain) spell_out_indices(function);
  }
}
