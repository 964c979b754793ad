/* What other passes and the driver need to know ahead about the choice of products. */
#ifndef MIDEND_TENSOR_NARROW_CHOOSE_PRODUCTS_H
#define MIDEND_TENSOR_NARROW_CHOOSE_PRODUCTS_H

#include "midend/passes.h"

/* Whether a processor's dot products may take the contraction, so that passes for f32 should leave it alone.
 */
bool may_multiply_narrow(const ir_op *op, const pass_options *options);
/* Whether the contraction's shape suits a processor's instructions for that precision. */
bool suits_precision(const ir_op *op, precision taken);
/* Whether the contraction will have its lhs rounded to integers, to go with blocks of quantized weights. */
bool rounds_to_blocks(const ir_op *op, const target *machine);
/* `machine`, or the plainest of those that it extends which multiplies as fast in this module. */
const target *plainest_variant(const ir_op *module, const target *machine, precision_set permitted);

/* In lower_precision.c: whether each operand of the product is such a number, or one that is only widened. */
bool are_operands_exactly(const ir_op *op, ir_element element);

#endif
