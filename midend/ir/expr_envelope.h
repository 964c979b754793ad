/* Upper bounds of several expressions that stay small, where nested maxima would grow without end. */
#ifndef MIDEND_IR_EXPR_ENVELOPE_H
#define MIDEND_IR_EXPR_ENVELOPE_H

#include "midend/ir/expr.h"

/* At least `a` and at least `b`, with no term that neither has: 8 * m + n and 2 * m + 3 * n give
 * 8 * m + 3 * n. What divides both divides the result. */
const expr *expr_envelope(const expr *a, const expr *b);

#endif
