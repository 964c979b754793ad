#ifndef MIDEND_MLIR_TO_GENERIC_H
#define MIDEND_MLIR_TO_GENERIC_H

#include "midend/ir/ir.h"

/* Leaves fewer kinds of op on tensors, for bufferizing and for importing: arithmetic and pads become
 * linalg.generic, a select of whole tensors or memrefs an scf.if, and an alloc_tensor that copies nothing a
 * tensor.empty. */
void reduce_tensor_ops(ir_op *function);

#endif
