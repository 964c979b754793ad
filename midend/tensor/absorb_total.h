/* Lets a normalization add up the parts of the split product before it, which saves a launch. */
#ifndef MIDEND_TENSOR_ABSORB_TOTAL_H
#define MIDEND_TENSOR_ABSORB_TOTAL_H

#include "midend/ir/core_ops.h"

enum { MAX_ABSORBED_PARTS = 8 };

/* Moves the map into its first reader, if that is a map which reads each element once for each of a few
 * passes over its rows, and does not transpose them. The reader then also writes the map's result, if any
 * other op needs that. */
void absorb_total(ir_op *total);

#endif
