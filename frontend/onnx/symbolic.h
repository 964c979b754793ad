/* Scalar ops on numbers that may depend on dimensions. */
#ifndef FRONTEND_ONNX_SYMBOLIC_H
#define FRONTEND_ONNX_SYMBOLIC_H

#include "frontend/onnx/node.h"

/* An integer is `numerator`, and an i1 is 0 or 1. A constant float is `real`, with no numerator. Exporters
 * also scale sizes in floating point, so a float may be the exact fraction numerator / denominator. */
typedef struct symbolic {
  bool is_known;
  const expr *numerator;
  int64_t denominator;
  double real;
} symbolic;

static inline symbolic symbolic_int(const expr *integer) { return (symbolic){true, integer, 1, 0}; }
static inline symbolic symbolic_real(double real) { return (symbolic){true, NULL, 1, real}; }

/* Small enough that the product of two has no overflowing coefficient and few terms. */
bool symbolic_is_modest(const expr *e);

/* The operands are known. The result is unknown where it has no exact form. */
symbolic symbolic_binary(node *n, ir_opcode opcode, ir_element element, symbolic x, symbolic y);
symbolic symbolic_apply(node *n, const ir_op *op, const symbolic *operands);

#endif
