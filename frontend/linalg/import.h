/* The MLIR frontend: from a parsed function in MLIR's own ops to the ops that ONNX models are compiled from.
 */
#ifndef FRONTEND_LINALG_IMPORT_H
#define FRONTEND_LINALG_IMPORT_H

#include "midend/ir/ir.h"

/* Afterwards its inputs and outputs are dense and shaped, every size is known, and every index is checked. A
 * module that is past its source only loses its calls, affine ops, while loops and derived math. */
void mlir_import(ir_op *entry);

#endif
