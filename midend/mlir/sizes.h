/* The sizes of tensors and memrefs.
 *
 * In a source function, one that is still as MLIR has it, a symbol in a type is only a question mark, and a
 * size is asked for with a dim op. Importing works every size out. A size that changes within a kernel, as
 * the last tile's does, then stays a symbol that nothing binds, and the operands of its op say what it is. */
#ifndef MIDEND_MLIR_SIZES_H
#define MIDEND_MLIR_SIZES_H

#include "midend/ir/core_ops.h"
#include "midend/mlir/ops.h"

/* After importing: over symbols and, where it changes within a kernel, values. */
const expr *known_size(const ir_value *shaped, int axis);
dim_list known_sizes(const ir_value *shaped);
/* The same, or in a source function a dim op. */
const expr *build_size(ir_builder *b, ir_value *shaped, int axis);

/* An expression over symbols that `size` never exceeds, or NULL. */
const expr *size_bound(const expr *size);
/* `index` where it is provably in [0, size), and otherwise a checked index. `size` may hold values. */
const expr *build_index_below(ir_builder *b, const expr *index, const expr *size);
/* Checks each index of an INDEXED op in that way. */
void check_access(ir_op *access);

#endif
