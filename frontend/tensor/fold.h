/* Evaluates shape chains. Every op is imported as IR, and then the IR of a small result is run on expressions
 * in place of numbers, so no op needs a second, symbolic definition:
 *
 *   concat(shape(x)[0] * shape(x)[1], [-1])    becomes    [batch * seq, -1]
 */
#ifndef FRONTEND_TENSOR_FOLD_H
#define FRONTEND_TENSOR_FOLD_H

#include "frontend/tensor/value.h"

/* A number that may depend on dimensions. An integer is `numerator`, and an i1 is 0 or 1. A constant float is
 * `real`, with no numerator. Exporters also scale sizes in floating point, so a float may be the exact
 * fraction numerator / denominator. */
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
symbolic symbolic_binary(builder *t, ir_opcode opcode, ir_element element, symbolic x, symbolic y);
symbolic symbolic_apply(builder *t, const ir_op *op, const symbolic *operands);

/* Makes an op's results known where it can, and then erases their IR, which follows `last_before`. */
void fold_results(builder *t, value *const *results, int count, ir_op *last_before);

/* Gives an integer value its elements, as a constant if they all are. */
void fold_set_elements(builder *t, value *v, const expr *const *elements);
/* Records that an IR tensor holds these integers. */
void fold_note_elements(builder *t, ir_value *tensor, const expr *const *elements);

/* One element, in row-major order. Some of a short list may be known where others are not. */
symbolic fold_element(builder *t, const value *v, int position);

/* The slow path, for a value that any ops compute from constants alone. Returns whether it now has data. */
bool fold_with_interpreter(builder *t, value *v);

#endif
