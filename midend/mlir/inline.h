/* Putting a block in the place of the op that runs it. */
#ifndef MIDEND_MLIR_INLINE_H
#define MIDEND_MLIR_INLINE_H

#include "midend/ir/builder.h"
#include "midend/mlir/ops.h"

enum { MAX_INLINED_OPS = 1 << 18 };

/* Copies `block` with the operands of `giver` for its arguments, and returns what the copy gives. */
ir_value **inline_with(ir_builder *b, const ir_block *block, const ir_op *giver);
/* Adds the callee's ops to `*inlined_ops`, and fails once those are too many. */
void inline_call(ir_op *call, size_t *inlined_ops);

#endif
