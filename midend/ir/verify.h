#ifndef MIDEND_IR_VERIFY_H
#define MIDEND_IR_VERIFY_H

#include "midend/ir/ir.h"

/* Returns NULL for a well-formed module. Otherwise it returns what is wrong, and sets the op at fault. */
const char *ir_verify(const ir_op *module, const ir_op **out_op);
/* The part of that which concerns one op: its counts, attributes, types and the signatures of its regions. */
const char *ir_verify_op(const ir_op *op);
/* The part of that for the ops that only MLIR input holds. */
const char *ir_verify_mlir_op(const ir_op *op);

#endif
