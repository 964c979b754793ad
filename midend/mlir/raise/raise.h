/* The steps that turn a module at the tensor level back into upstream MLIR. raise.c has their order. */
#ifndef MIDEND_MLIR_RAISE_RAISE_H
#define MIDEND_MLIR_RAISE_RAISE_H

#include "midend/ir/core_ops.h"

/* Leaves only maps that write one element at their own point, with a reduction only as all that they do. A
 * core op that cannot be put so becomes loops over slots. */
void separate_core_ops(ir_op *function);
/* Those maps become linalg.generic. */
void maps_to_generics(ir_op *function);

/* In these steps a slot may also hold a scalar, and may be used in any region. */
/* A reduction becomes loops. */
void reductions_to_loops(ir_op *function);
/* The host's ops become scf ops, and each symbol a value. */
void host_ops_to_scf(ir_op *function);
/* What slots hold is carried through the scf ops instead. */
void slots_to_values(ir_op *function);

/* The type that all that a slot is given can be cast to. */
const ir_type *slot_type(const ir_value *slot);

#endif
