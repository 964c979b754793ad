/* A module's level, which it declares in `tw.level`. docs/reference/ir.md says what each level may hold. */
#ifndef MIDEND_IR_LEVEL_H
#define MIDEND_IR_LEVEL_H

#include "midend/ir/ir.h"

/* Bits, in the order of compilation. */
typedef enum {
  LEVEL_UPSTREAM = 1, /* only what MLIR itself has */
  LEVEL_MIXED = 2,    /* the same, with Tilewright's own ops written in by hand */
  LEVEL_TENSOR = 4,
  LEVEL_BUFFER = 8,
  LEVEL_KERNEL = 16,
  LEVEL_SOURCE = LEVEL_UPSTREAM | LEVEL_MIXED /* not imported yet */
} ir_level;

const char *ir_level_name(ir_level level);
/* Of the module that holds `op`, or 0 if that declares a level which does not exist. */
ir_level ir_level_of(const ir_op *op);
/* Whether `op` stands in a func.func that is not imported yet, where a symbol is only a question mark. */
bool ir_is_source(const ir_op *op);

void ir_set_level(ir_op *module, ir_level level);
/* For text that declares no level. */
void ir_infer_level(ir_op *module);
/* Moves an imported module on to `level`, and fails if it does not fit. A source stays one. */
void ir_advance_level(ir_op *module, ir_level level);
bool ir_fits_level(const ir_op *op, ir_level level); /* whatever its regions hold */
/* The first op that a module of this level cannot hold, or NULL. */
const ir_op *ir_find_misfit(const ir_op *module, ir_level level);

#endif
