/* An instruction wants its bytes signed or unsigned, and the model may have them the other way. Flipping the
 * top bit changes one into the other, and costs nothing where a byte is quantized or has a zero point taken
 * from it.
 *
 *   %q = tw.map { write %byte };  ... extsi(q[%i]) + 128
 * becomes
 *   %q = tw.map { write %byte ^ 128 };  ... extui(q[%i])
 */
#ifndef MIDEND_TENSOR_NARROW_BYTE_SIGNS_H
#define MIDEND_TENSOR_NARROW_BYTE_SIGNS_H

#include "midend/ir/ir.h"

/* Stores the tensor that `byte` is read from with its top bits flipped, if that is an intermediate and is not
 * in `settled`. It is added there even if `flips` is false. */
void settle_sign(ir_value *byte, bool flips, hash_map *settled);
/* Flips each other tensor whose zero point then becomes 0. */
void settle_remaining_signs(ir_op *module, hash_map *settled);

#endif
