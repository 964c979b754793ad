/* Winograd's transforms round where a plain sum would not: a count of 64 comes out as 63.99998, and a window
 * of zeros beside large values as 1e-6. These find the convolutions in which that would show. */
#ifndef MIDEND_TENSOR_WINOGRAD_EXACTNESS_H
#define MIDEND_TENSOR_WINOGRAD_EXACTNESS_H

#include "midend/ir/core_ops.h"

/* The set of floats that reach a comparison, a rounding or an integer with no contraction on the way. */
hash_map values_before_steps(ir_op *module);

/* Whether they are whole numbers, or small multiples of one number. */
bool are_whole_weights(const float *weights, int64_t count);
/* Whether some filter of a sliding window has such weights. */
bool has_whole_filter(ir_op *convolution);

#endif
