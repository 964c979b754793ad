/* Linalg ops. The operands of each are its inputs and then its outputs, each with an indexing map: an array
 * of expressions in which placeholder i is loop i. A named op is a linalg.generic that also has its name. */
#ifndef MIDEND_MLIR_LINALG_H
#define MIDEND_MLIR_LINALG_H

#include "midend/ir/core_ops.h"
#include "midend/mlir/ops.h"

int linalg_rank(const ir_op *op);
int linalg_input_count(const ir_op *op);
bool linalg_is_reduction(const ir_op *op, int loop);
const ir_attr *linalg_map(const ir_op *op, int operand);
/* The loop that an item of a map names alone, or -1. */
int linalg_loop_of(const ir_attr *item);
/* Each from the last operand that has a dimension along that loop; NULL where none has. */
dim_list linalg_extents(const ir_op *op);
dim_list linalg_indices(const ir_op *op, int operand, const dim_list *point);
/* Whether an output's map is a permutation of the parallel loops, so that it covers the output once. */
bool linalg_covers_output(const ir_op *op, int operand);
/* Whether the results depend on what an operand held. */
bool linalg_reads_operand(const ir_op *op, int operand);

/* The identity map, less the loops whose bits are set. */
const ir_attr *linalg_map_without(ir_context *context, int rank, uint64_t left_out);
/* Gives an op that has its operands a map for each. Loop i is a reduction where bit i of `reductions` is set.
 */
void linalg_set_loops(ir_op *op, const ir_attr *const *maps, int rank, uint64_t reductions);
/* An op with parallel loops and one output, the last operand, whose shape all shaped operands have. Leaves
 * the cursor in the body, which has an argument per operand. */
ir_op *begin_pointwise(ir_builder *b, ir_value *const *operands, int count);
/* Returns the result, or NULL where the output is a buffer. */
ir_value *build_pointwise_copy(ir_builder *b, ir_value *from, ir_value *to);
ir_value *build_linalg_index(ir_builder *b, int loop);

/* Emits the body at `point` with `arguments`, which it replaces by the yielded values from the start. */
void linalg_inline_body(ir_builder *b, const ir_op *op, const dim_list *point, ir_value **arguments);

/* Leaves fewer kinds of op on tensors, for bufferizing and for importing: arithmetic and pads become
 * linalg.generic, a select of whole tensors or memrefs an scf.if, and an alloc_tensor that copies nothing a
 * tensor.empty. */
void reduce_tensor_ops(ir_op *function);

#endif
