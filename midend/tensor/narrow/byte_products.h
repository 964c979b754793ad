/* Contractions of bytes, for the rows of a target's products that multiply those. */
#ifndef MIDEND_TENSOR_NARROW_BYTE_PRODUCTS_H
#define MIDEND_TENSOR_NARROW_BYTE_PRODUCTS_H

#include "midend/tensor/narrow/quantized.h"
#include "midend/tensor/value_range.h"

/* An operand of an integer contraction whose zero point is the same along the depth. `byte` is NULL
 * otherwise. */
whole_form match_byte_operand(const ir_block *region);
/* Of what the instruction will take for the rhs, which must match. */
interval right_byte_range(const ir_op *op);
/* Leaves plain bytes in the operands, signed or not as asked, and the zero points' terms
 * in the epilogue. The lhs then yields the extension of a byte, which this returns. */
ir_value *remove_zero_points(ir_op *op, bool is_left_signed, bool is_right_signed);

#endif
