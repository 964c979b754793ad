#ifndef MIDEND_TENSOR_WINOGRAD_H
#define MIDEND_TENSOR_WINOGRAD_H

#include "midend/ir/core_ops.h"

/* Whether a contraction is a 3x3 convolution of stride 1 with constant weights, as Winograd needs. */
bool is_sliding_window(const ir_op *op, const core_space *space);

#endif
