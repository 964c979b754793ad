/* What the bufferizer's files share: bufferize.c rewrites single ops, and bufferize_flow.c those that hand
 * tensors to regions and to functions. */
#ifndef MIDEND_BUFFER_REWRITER_H
#define MIDEND_BUFFER_REWRITER_H

#include "midend/buffer/in_place.h"

typedef struct rewriter {
  hash_map conflicts;
  hash_map buffers; /* from a tensor to its memref */
  bool is_plain;    /* the result is to hold only ops that MLIR has */
  bool keeps_boundaries;
  bool loops_yield_allocations; /* where they would otherwise copy into the carried buffer */
} rewriter;

static inline bool is_tensor(const ir_value *value) { return value->type->kind == TYPE_TENSOR; }
const ir_type *buffer_type(ir_context *context, const ir_type *tensor);
/* With question marks for its offset and all its strides. */
const ir_type *buffer_type_of_any_layout(ir_context *context, const ir_type *shape);

/* Whether two memrefs are known to have each element in one place. */
bool is_same_buffer(ir_value *buffer, ir_value *other);
/* Where a tensor is; any other value is its own. */
ir_value *buffer_of(rewriter *r, ir_value *tensor, ir_op *user);
/* The same for an operand that the op writes or hands on: a new buffer if there is a conflict. */
ir_value *buffer_for_operand(rewriter *r, ir_op *op, int position);
/* Makes a tensor that stays one readable, at `b`. */
void view_as_buffer(rewriter *r, ir_builder b, ir_value *tensor);
void copy_before(ir_op *op, ir_value *from, ir_value *to, const char *reason);
ir_value *dense_copy_before(ir_op *op, ir_value *from, const char *reason);
/* `buffer` as a `type`: by a cast where that is sure to hold, and otherwise as a copy. */
ir_value *convert_layout(ir_op *op, ir_value *buffer, const ir_type *type);

void rewrite_block(rewriter *r, ir_block *block);
void rewrite_loop(rewriter *r, ir_op *loop);
void rewrite_branch(rewriter *r, ir_op *branch);
void rewrite_call(rewriter *r, ir_op *call);
/* Makes each tensor that the op takes from its buffer. */
void pass_tensors(rewriter *r, ir_op *op);

#endif
