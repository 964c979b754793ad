/* What gathers and scatters share. */
#ifndef FRONTEND_ONNX_OPS_GATHERS_H
#define FRONTEND_ONNX_OPS_GATHERS_H

#include "frontend/onnx/scalar.h"

/* The position along an axis of `size` that an element of `indices` names. A negative index counts from the
 * end, and a bad one fails the run. `accesses` is a shape that is empty only where no index is used. */
const expr *load_index(node *n, value *indices, const dim_list *point, const expr *size,
                       const dim_list *accesses);
/* The slices of `x` that the indices name along an axis, whose place their own axes take. */
value *value_gathered(node *n, value *x, value *indices, int axis);
/* Checks the shape of the indices of GatherElements or ScatterElements. */
void require_element_indices(node *n, const value *x, const value *indices, int axis);

#endif
