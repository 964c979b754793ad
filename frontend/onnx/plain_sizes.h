/* Keeps sizes plain from layer to layer. The simplifier's own rules serve indices; these undo what models do
 * to an axis when they shift, roll, pad and crop it. What stays long is given a name. */
#ifndef FRONTEND_ONNX_PLAIN_SIZES_H
#define FRONTEND_ONNX_PLAIN_SIZES_H

#include "frontend/onnx/node.h"

/* a + b, where the two may be the parts of one axis, or an axis and the padding that rounds it up. */
const expr *size_sum(const expr *a, const expr *b);
/* Whether `size` provably equals `other` wherever that is positive. */
bool size_equals_unless_empty(const expr *size, const expr *other);
/* `v`, or a view of it in which long sizes have names. Must be called outside any kernel. */
value *value_with_short_sizes(node *n, value *v);

#endif
