#ifndef FRONTEND_ONNX_OPS_VIEWS_H
#define FRONTEND_ONNX_OPS_VIEWS_H

#include "frontend/onnx/scalar.h"

/* Axis i of the result is axis order[i] of `x`. */
value *value_transposed(node *n, value *x, const int *order);
/* The slice at a valid position along an axis, without that axis. */
value *value_at(node *n, value *x, int axis, const expr *position);
/* The parts have one element type, and there is at least one. */
value *value_concatenated(node *n, value *const *parts, int count, int64_t axis);

#endif
