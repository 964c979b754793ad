/* The MLIR frontend: from a parsed function in MLIR's own ops to the ops that ONNX models are compiled from.
 */
#ifndef FRONTEND_LINALG_IMPORT_H
#define FRONTEND_LINALG_IMPORT_H

#include "midend/ir/ir.h"

/* Afterwards its inputs and outputs are dense and shaped, every size is known, and every index is checked. */
void mlir_import(ir_op *entry);
/* The part of that which a function in Tilewright's own ops may need too: it leaves one function, with no
 * calls, affine ops, while loops or derived math. */
void mlir_flatten(ir_op *entry);

#endif
