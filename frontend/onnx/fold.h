/* Evaluates shape chains. Every op is imported as IR, and then the IR of a small result is run on expressions
 * in place of numbers, so no op needs a second, symbolic definition:
 *
 *   Concat(Mul(Gather(Shape(x), [0]), Gather(Shape(x), [1])), [-1])    becomes    [batch * seq, -1]
 */
#ifndef FRONTEND_ONNX_FOLD_H
#define FRONTEND_ONNX_FOLD_H

#include "frontend/onnx/symbolic.h"

/* Makes the node's outputs known where it can, and then erases their IR, which follows `last_before`. */
void fold_outputs(node *n, ir_op *last_before);

/* Gives an integer value its elements, as a constant if they all are. */
void fold_set_elements(node *n, value *v, const expr *const *elements);
/* Records that an IR tensor holds these integers. */
void fold_note_elements(node *n, ir_value *tensor, const expr *const *elements);

/* One element, in row-major order. Some of a short list may be known where others are not. */
symbolic fold_element(node *n, const value *v, int position);

/* The slow path, for a value that any ops compute from constants alone. Returns whether it now has data. */
bool fold_with_interpreter(node *n, value *v);

#endif
