/* Copying ops. Index expressions are simplified again as they are copied, with the bounds of the values
 * that now stand in them, so inlining a region is all that fusion and tiling have to do. */
#ifndef MIDEND_IR_CLONE_H
#define MIDEND_IR_CLONE_H

#include "midend/ir/builder.h"

/* From an original value to the one that stands in for it. */
typedef hash_map ir_mapping;

/* `value` itself where it is not mapped. */
ir_value *ir_mapped(const ir_mapping *mapping, ir_value *value);

/* Copies the op and its regions, and maps its results. Returns the copy; for a tw.index, which may
 * simplify to an existing value, NULL. */
ir_op *ir_clone(ir_builder *b, const ir_op *op, ir_mapping *mapping);
/* The op with its mapped operands, its attributes and its location, but no results and empty regions. */
ir_op *ir_clone_head(ir_builder *b, const ir_op *op, const ir_mapping *mapping);
/* Copies all but the terminator; the caller has mapped the arguments. Returns the copy of the first value
 * that the block yields, or NULL. */
ir_value *ir_inline_block(ir_builder *b, const ir_block *block, ir_mapping *mapping);
/* Copies `value`, which lies at any depth of `block`, with what it is computed from there. It leaves out what
 * is mapped already, and maps the rest. ir_clone_captures does that for each value that `op` uses from
 * outside itself. */
ir_value *ir_clone_slice(ir_builder *b, ir_value *value, const ir_block *block, ir_mapping *mapping);
void ir_clone_captures(ir_builder *b, const ir_op *op, const ir_block *block, ir_mapping *mapping);
ir_op *ir_clone_module(const ir_op *module);

#endif
