#include "midend/ir/ops.h"

#include <string.h>

/* The table's shorthand. */
enum {
  ANY = IR_ANY_COUNT,
  NONE = IR_NO_TARGET,
  PURE = 0,
  READS = TRAIT_READS | TRAIT_MAY_FAULT,
  WRITES = TRAIT_WRITES | TRAIT_MAY_FAULT,
  ALLOCATES = TRAIT_ALLOCATES,
  EFFECT = TRAIT_EFFECT,
  MAY_FAULT = TRAIT_MAY_FAULT,
  CONVERGENT = TRAIT_CONVERGENT,
  UPDATES = TRAIT_UPDATES,
  NESTED = TRAIT_NESTED,
  CORE = TRAIT_CORE | TRAIT_NESTED,
  ISOLATED = TRAIT_ISOLATED | TRAIT_EFFECT,
  TERMINATOR = TRAIT_TERMINATOR,
  INDEXED = TRAIT_INDEXED,
  VIEW = TRAIT_VIEW,
  ELEMENTWISE = TRAIT_ELEMENTWISE,
  FLOAT_MATH = TRAIT_ELEMENTWISE | TRAIT_SAME_TYPE | TRAIT_FLOAT,
  INTEGER_MATH = TRAIT_ELEMENTWISE | TRAIT_SAME_TYPE | TRAIT_INTEGER,
  CAST = TRAIT_ELEMENTWISE | TRAIT_CAST,
  COMMUTATIVE = TRAIT_COMMUTATIVE,
  COSTLY = TRAIT_COSTLY,
  HOST = TRAIT_HOST
};

const ir_op_info ir_op_table[OP_COUNT] = {
#define OP(opcode, ...) [OP_##opcode] = {__VA_ARGS__},
#include "midend/ir/ops.def"
#undef OP
};

ir_opcode ir_opcode_named(const char *name) {
  int opcode = 0;
  while (opcode < OP_COUNT && strcmp(ir_op_table[opcode].name, name) != 0) opcode++;
  return (ir_opcode)opcode;
}
