/* Integer contractions on a target that has no instruction for them. */
#ifndef MIDEND_TENSOR_NARROW_EXACT_PRODUCTS_H
#define MIDEND_TENSOR_NARROW_EXACT_PRODUCTS_H

#include "midend/ir/core_ops.h"

/* Whether no operand of a contraction with i32 sums is larger than the difference of two bytes. */
bool has_small_operands(const ir_op *op);
/* Replaces it by one of floats where that is exact, and otherwise by a map. */
void multiply_integers_otherwise(ir_op *op);

#endif
