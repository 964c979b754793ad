#ifndef MIDEND_MLIR_FOLD_PLAIN_H
#define MIDEND_MLIR_FOLD_PLAIN_H

#include "midend/ir/builder.h"

/* A value that can stand for the op's one result, or NULL. */
ir_value *fold_plain_op(ir_builder *b, const ir_op *op);
/* As MLIR's clean-up passes do, in each function of MLIR's own ops under `root`. */
void drop_unused_plain_ops(ir_op *root);

#endif
