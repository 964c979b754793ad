/* Opcodes, and the properties that passes ask about instead of naming ops. */
#ifndef MIDEND_IR_OPS_H
#define MIDEND_IR_OPS_H

#include <stdbool.h>

typedef unsigned ir_opcode;

enum {
#define OP(opcode, ...) OP_##opcode,
#include "midend/ir/ops.def"
#undef OP
  OP_FIRST_UPSTREAM, /* the opcodes from here on have names only in midend/mlir */
  OP_COUNT = OP_FIRST_UPSTREAM + 47
};

typedef enum {
  TRAIT_READS = 1 << 0,        /* memory */
  TRAIT_WRITES = 1 << 1,       /* memory */
  TRAIT_ALLOCATES = 1 << 2,    /* each one is distinct, but an unused one can go */
  TRAIT_EFFECT = 1 << 3,       /* stays where it is, though it touches no buffer */
  TRAIT_MAY_FAULT = 1 << 4,    /* must not run where it would not have run */
  TRAIT_CONVERGENT = 1 << 5,   /* threads run it together, so it never moves across control flow */
  TRAIT_UPDATES = 1 << 6,      /* gives an element of its destination tensor a new value */
  TRAIT_NESTED = 1 << 7,       /* has the effects of the ops in its regions */
  TRAIT_CORE = 1 << 8,         /* becomes a kernel; operand i is the destination of result i */
  TRAIT_ISOLATED = 1 << 9,     /* its regions see no value from outside */
  TRAIT_TERMINATOR = 1 << 10,  /* ends a block */
  TRAIT_INDEXED = 1 << 11,     /* each tensor or memref operand is followed by one index per dimension */
  TRAIT_VIEW = 1 << 12,        /* its result shares the storage of its target */
  TRAIT_ELEMENTWISE = 1 << 13, /* takes scalars, or vectors lane by lane */
  TRAIT_SAME_TYPE = 1 << 14,   /* its operands and its result have one type */
  TRAIT_FLOAT = 1 << 15,
  TRAIT_INTEGER = 1 << 16,
  TRAIT_CAST = 1 << 17,
  TRAIT_COMMUTATIVE = 1 << 18,
  TRAIT_COSTLY = 1 << 19,  /* ten or more simple instructions, for cost models */
  TRAIT_HOST = 1 << 20,    /* the host runs it, between kernels */
  TRAIT_REPEATS = 1 << 21, /* a loop: with one region it has a counter, and with two the first is its test */
  TRAIT_CALLS = 1 << 22,   /* runs the function that `callee` names */
  TRAIT_STRUCTURED = 1 << 23,  /* its last operands are outputs, one for each value that its body yields */
  TRAIT_INTO_TARGET = 1 << 24, /* its target is the destination of its result */
  TRAIT_RESHAPES = 1 << 25,    /* a view of the same elements in the same order, in another rank */
  TRAIT_RETYPES = 1 << 26,     /* the same in the same rank */
  TRAIT_CONVERTS = 1 << 27     /* gives a tensor's buffer, or a buffer's tensor */
} ir_trait;

enum { IR_ANY_COUNT = -1, IR_NO_TARGET = -1 };

typedef struct ir_op_info {
  ir_opcode opcode;
  const char *name;
  int operands, results, regions;
  int target;
  unsigned traits;
} ir_op_info;

extern const ir_op_info core_op_table[], upstream_op_table[];
static inline const ir_op_info *ir_info(ir_opcode opcode) {
  return opcode < OP_FIRST_UPSTREAM ? &core_op_table[opcode] : &upstream_op_table[opcode - OP_FIRST_UPSTREAM];
}

/* The `predicate` attribute of arith.cmpi and arith.cmpf, numbered as in MLIR. */
typedef enum {
  CMPI_EQ,
  CMPI_NE,
  CMPI_SLT,
  CMPI_SLE,
  CMPI_SGT,
  CMPI_SGE,
  CMPI_ULT,
  CMPI_ULE,
  CMPI_UGT,
  CMPI_UGE
} cmpi_predicate;

typedef enum {
  CMPF_FALSE,
  CMPF_OEQ,
  CMPF_OGT,
  CMPF_OGE,
  CMPF_OLT,
  CMPF_OLE,
  CMPF_ONE,
  CMPF_ORD,
  CMPF_UEQ,
  CMPF_UGT,
  CMPF_UGE,
  CMPF_ULT,
  CMPF_ULE,
  CMPF_UNE,
  CMPF_UNO,
  CMPF_TRUE
} cmpf_predicate;

/* Returns OP_COUNT for an unknown name. */
ir_opcode ir_opcode_named(const char *name);

#endif
