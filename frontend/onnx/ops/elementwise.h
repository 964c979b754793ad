#ifndef FRONTEND_ONNX_OPS_ELEMENTWISE_H
#define FRONTEND_ONNX_OPS_ELEMENTWISE_H

#include "frontend/onnx/scalar.h"

/* From the widened elements of the inputs at one point to the result's. */
typedef ir_value *element_formula(node *n, ir_value *const *x);

/* Broadcasts the first `count` inputs together and applies `formula`, whose result is an i1 or a `dtype`. */
value *map_elements(node *n, int count, onnx_dtype dtype, element_formula *formula);

#endif
