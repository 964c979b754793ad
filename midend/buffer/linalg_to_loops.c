/* Turns each linalg op on buffers into loops.
 *
 *   linalg.generic ins(%a) outs(%b) { exp }    =>    scf.for %i { store exp(load %a[%i]), %b[%i] }
 */
#include "midend/ir/linalg.h"
#include "midend/ir/plain_index.h"
#include "midend/passes.h"

void convert_linalg_to_loops(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (function, module->regions[0]) {
    bool is_plain = is_plain_function(function);
    ir_op_list ops = ir_collect(function);
    for (size_t i = ops.count; i-- > 0;)
      if (ops.items[i]->opcode == OP_GENERIC && !ops.items[i]->result_count) linalg_to_loops(ops.items[i]);
    if (is_plain) spell_out_indices(function);
  }
}
