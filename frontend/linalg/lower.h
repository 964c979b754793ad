/* The steps of importing, in their order. */
#ifndef FRONTEND_LINALG_LOWER_H
#define FRONTEND_LINALG_LOWER_H

#include "midend/mlir/linalg.h"

/* Each call becomes its callee's body. */
void inline_calls(ir_op *entry);
/* An scf.while becomes an endless scf.for that stops. */
void lower_while(ir_op *loop);
/* An scf.for that counts in another integer type then counts in indices. */
void count_in_indices(ir_op *loop);
/* Writes an op of arith or math that kernels lack in those that they have. Leaves any other op alone. */
void expand_derived_math(ir_op *op);

/* Gives every type its sizes, and makes sure of those that must be equal. */
void infer_sizes(ir_op *entry);

/* These two make core ops of what stands at the top of the entry and has independent points, and leave the
 * rest to become loops once it has buffers. Accesses that the shapes keep in range are added to `trusted`. */
void lower_linalg_op(ir_op *op, hash_map *trusted);
void lower_tensor_view(ir_op *op, hash_map *trusted);

#endif
