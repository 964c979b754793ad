/* Changes of a whole tensor's element type. */
#ifndef FRONTEND_ONNX_OPS_CONVERSIONS_H
#define FRONTEND_ONNX_OPS_CONVERSIONS_H

#include "frontend/onnx/scalar.h"

/* A float type stays. An integer type gives a float that holds its values, as far as one can. */
onnx_dtype dtype_for_reals(onnx_dtype dtype);
/* As Cast does. */
value *value_converted(node *n, value *x, onnx_dtype to);
/* For an op that is defined on reals but also takes integers: imports the node with its first input as
 * floats, and converts the result back. */
void import_through_floats(node *n, op_importer *import);

#endif
