/* Index arithmetic as MLIR spells it, with arith ops in place of tw.index. */
#ifndef MIDEND_MLIR_PLAIN_INDEX_H
#define MIDEND_MLIR_PLAIN_INDEX_H

#include "midend/ir/builder.h"
#include "midend/mlir/ops.h"

/* Like index_expr, but it also reads through dim ops and the arithmetic of sizes and loop variables. */
const expr *plain_index_expr(ir_value *value);
bool expr_is_defined_outside(const expr *e, const ir_op *op);

ir_value *build_plain_index(ir_builder *b, const expr *e);

#endif
