/* Cheaper arithmetic for the scores and epilogues of a product whose operands are narrow. Each form errs by
 * about 1e-6, which is far below what narrowing has lost. */
#ifndef MIDEND_TENSOR_ACTIVATIONS_H
#define MIDEND_TENSOR_ACTIVATIONS_H

#include "midend/ir/ir.h"
#include "midend/target.h"

/* Whether --precision also covers what is about to be quantized, as it does any other operand. A GPU's
 * integer products are so fast that this arithmetic would take longer than they do. */
static inline bool loosens_quantizers(const target *machine) { return machine->is_cooperative; }
/* Unless --precision permits it, only a region that writes nothing but 16-bit floats is changed. */
void shorten_activations(const ir_block *region, const target *machine, bool is_permitted);

#endif
