/* The weight of a sample that lies `distance` away from the place being interpolated. */
#ifndef FRONTEND_ONNX_OPS_FILTERS_H
#define FRONTEND_ONNX_OPS_FILTERS_H

#include "frontend/onnx/scalar.h"

static inline ir_value *linear_weight(node *n, ir_value *distance) {
  return clamped(n, minus(n, scalar_like(n, distance, 1), distance), 0, 1);
}

/* `a` is the filter's slope at a distance of 1. */
static inline ir_value *cubic_weight(node *n, ir_value *distance, double a) {
  ir_value *square = times(n, distance, distance);
  ir_value *near = shifted(n, times(n, shifted(n, scaled(n, distance, a + 2), -(a + 3)), square), 1);
  ir_value *beyond = shifted(n, clamped(n, distance, 1, 2), -2);
  ir_value *far = scaled(n, times(n, times(n, beyond, beyond), shifted(n, beyond, 1)), a);
  return build_select(n->b, is_below(n, distance, 1), near, far);
}

#endif
