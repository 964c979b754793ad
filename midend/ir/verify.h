#ifndef MIDEND_IR_VERIFY_H
#define MIDEND_IR_VERIFY_H

#include "midend/ir/ir.h"

/* Returns NULL for a well-formed module. Otherwise it returns what is wrong, and sets the op at fault. */
const char *ir_verify(const ir_op *module, const ir_op **out_op);
/* The part of that which concerns one op: its counts, attributes, types and the signatures of its regions. */
const char *ir_verify_op(const ir_op *op);

static inline bool ir_is_mlir_only(const ir_op *op) {
  return op->opcode >= OP_GENERIC && op->opcode <= OP_TO_MEMREF;
}
/* The parts of that for those ops, for their views, for arithmetic on tensors, and for a call. */
const char *ir_verify_mlir_op(const ir_op *op);
/* And for those from tw.set_registers on. */
const char *ir_verify_crew_op(const ir_op *op);
const char *ir_verify_view(const ir_op *op);
const char *ir_verify_on_tensors(const ir_op *op);
const char *ir_verify_call(const ir_op *call, const ir_op *callee);
/* `problem`, with both layouts if an operand of `giver`, from `first` on, lies otherwise than its value must.
 */
const char *with_layouts(const char *problem, const ir_op *giver, int first, ir_value *const *values,
                         int count);
/* Whether `op` may take one type for the other: they are equal, or in a source function look alike. */
bool types_agree(const ir_op *op, const ir_type *type, const ir_type *other);

#endif
