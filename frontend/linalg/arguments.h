/* --dim, --shape and --const, for the arguments of an MLIR function. */
#ifndef FRONTEND_LINALG_ARGUMENTS_H
#define FRONTEND_LINALG_ARGUMENTS_H

#include "frontend/tensor/inputs.h"

/* Before importing: gives the arguments their sizes, and the uses of a constant one to its value. Argument i
 * is named `argi`. `dtypes` has ONNX's number for each element type. */
model_input_list mlir_bind_arguments(ir_op *entry, const input_options *options, const int32_t *dtypes);
/* Once the entry has its names: takes the constant arguments out. */
void mlir_drop_constant_arguments(ir_op *entry, const model_input_list *inputs);

#endif
