/* Cutting a contraction along its depth, for passes with reasons of their own. */
#ifndef MIDEND_TENSOR_SPLIT_DEPTH_H
#define MIDEND_TENSOR_SPLIT_DEPTH_H

#include "midend/ir/core_ops.h"

/* Cuts a contraction of constant depth into a few equal parts of at most `most` each, and adds them up in a
 * map. Returns the contraction that makes the parts, or NULL where the depth does not divide that way. */
ir_op *split_to_depth(ir_op *op, int64_t most);

#endif
