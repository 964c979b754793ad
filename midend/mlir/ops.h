/* The opcodes of the ops that only MLIR input has. */
#ifndef MIDEND_MLIR_OPS_H
#define MIDEND_MLIR_OPS_H

#include "midend/ir/upstream.h"

enum {
  OP_LAST_CORE = OP_FIRST_UPSTREAM - 1,
#define OP(opcode, ...) OP_##opcode,
#include "midend/mlir/ops.def"
#undef OP
};

#endif
