/* Products of small integers, as in a quantized model, on the kernels for floats. */
#ifndef MIDEND_TENSOR_EXACT_PRODUCTS_H
#define MIDEND_TENSOR_EXACT_PRODUCTS_H

#include "midend/ir/core_ops.h"

/* Replaces a contraction that sums i32 by ops that give the same results from sums of f32. Returns false,
 * and changes nothing, where its operands are not known to be small enough. */
bool multiply_as_floats(ir_op *op);

#endif
