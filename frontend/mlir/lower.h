/* The steps of importing. */
#ifndef FRONTEND_MLIR_LOWER_H
#define FRONTEND_MLIR_LOWER_H

#include "midend/ir/linalg.h"

/* To a core op where its points are independent, and otherwise to loops. Accesses that the shapes keep in
 * range are added to `trusted`. */
void lower_linalg_op(ir_op *op, hash_map *trusted);
/* Makes an access go to the buffer behind its views, through checked indices. */
void lower_access(ir_op *access, bool is_trusted);

#endif
