#ifndef FRONTEND_ONNX_OPS_VIEWS_H
#define FRONTEND_ONNX_OPS_VIEWS_H

#include "frontend/onnx/scalar.h"

/* Axis i of the result is axis order[i] of `x`. */
value *value_transposed(node *n, value *x, const int *order);
/* The parts have one element type, and there is at least one. */
value *value_concatenated(node *n, value *const *parts, int count, int64_t axis);

#endif
