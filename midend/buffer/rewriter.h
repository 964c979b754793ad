/* What the bufferizer shares with midend/mlir/buffer, which rewrites views, loops, branches and calls. */
#ifndef MIDEND_BUFFER_REWRITER_H
#define MIDEND_BUFFER_REWRITER_H

#include "midend/buffer/in_place.h"
#include "midend/passes.h"

typedef struct rewriter {
  hash_map conflicts;
  hash_map buffers; /* from a tensor to its memref */
  const pass_options *options;
  bool keeps_boundaries; /* arguments and results stay tensors */
} rewriter;

const ir_type *buffer_type(ir_context *context, const ir_type *tensor);

/* Where a tensor is; any other value is its own. */
ir_value *buffer_of(rewriter *r, ir_value *tensor, ir_op *user);
/* The same for an operand that the op writes or hands on: a new buffer if there is a conflict. */
ir_value *buffer_for_operand(rewriter *r, ir_op *op, int position);
void copy_before(ir_op *op, ir_value *from, ir_value *to, const char *reason);
ir_value *dense_copy_before(ir_op *op, ir_value *from, const char *reason);
/* A new buffer in place of `old`, with its elements if the conflict needs them. */
ir_value *replacement_for(ir_op *op, ir_value *old, const conflict *found);
void rewrite_block(rewriter *r, ir_block *block);

#endif
