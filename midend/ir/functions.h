/* The functions of MLIR input: their calls, and which arguments they may write. */
#ifndef MIDEND_IR_FUNCTIONS_H
#define MIDEND_IR_FUNCTIONS_H

#include "midend/ir/builder.h"

bool is_unwritable_argument(const ir_value *argument);

ir_op *callee_of(const ir_op *call);
ir_op_list calls_of(const ir_op *function);
/* `root`, or if it is the module all its functions, each after those that it calls. Fails on recursion. */
ir_op_list functions_callees_first(ir_op *root);

#endif
