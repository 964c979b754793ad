#include "midend/ir/op_shorthand.h"

#include <string.h>

const ir_op_info core_op_table[] = {
#define OP(opcode, ...) {OP_##opcode, __VA_ARGS__},
#include "midend/ir/ops.def"
};

ir_opcode ir_opcode_named(const char *name) {
  ir_opcode opcode = 0;
  while (opcode < OP_COUNT && strcmp(ir_info(opcode)->name, name) != 0) opcode++;
  return opcode;
}
