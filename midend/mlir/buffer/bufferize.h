/* What the files share that bufferize views, loops, branches and calls. */
#ifndef MIDEND_MLIR_BUFFER_BUFFERIZE_H
#define MIDEND_MLIR_BUFFER_BUFFERIZE_H

#include "midend/buffer/rewriter.h"
#include "midend/mlir/views.h"

/* With question marks for its offset and all its strides. */
const ir_type *buffer_type_of_any_layout(ir_context *context, const ir_type *shape);
/* Whether two memrefs are known to have each element in one place. */
bool is_same_buffer(ir_value *buffer, ir_value *other);
/* Makes a tensor that stays one readable, at `b`. */
void view_as_buffer(rewriter *r, ir_builder b, ir_value *tensor);
/* `buffer` as a `type`: by a cast where that is sure to hold, and otherwise as a copy. */
ir_value *convert_layout(ir_op *op, ir_value *buffer, const ir_type *type);
/* The operand of a call that its callee returns as `result`, or with `may_be_view` a view of; or NULL. */
ir_value *operand_returned_as(const ir_value *result, bool may_be_view);

void rewrite_loop(rewriter *r, ir_op *loop);
void rewrite_branch(rewriter *r, ir_op *branch);
void rewrite_call(rewriter *r, ir_op *call);
/* Makes each tensor that the op takes from its buffer. */
void pass_tensors(rewriter *r, ir_op *op);

#endif
