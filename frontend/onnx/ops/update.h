/* Kernels that write at positions of their own choosing, and may read back what they wrote:
 *
 *   dim_list row = begin_update(n, &rows);
 *   update_target y = update_existing(n, x);
 *   ... loops of update_load and update_store ...
 *   end_region(n->b);                              y.result now holds the new tensor
 *
 * A point's accesses happen in order. No point may touch an element that another one writes. */
#ifndef FRONTEND_ONNX_OPS_UPDATE_H
#define FRONTEND_ONNX_OPS_UPDATE_H

#include "frontend/onnx/scalar.h"

typedef struct update_target {
  value *result;
  ir_value *destination;
} update_target;

dim_list begin_update(node *n, const dim_list *extents);
/* A result that starts as `v`. A kernel has at most one of these. */
update_target update_existing(node *n, value *v);
/* A result whose elements are unspecified until they are stored. */
update_target update_fresh(node *n, onnx_dtype dtype, const dim_list *shape);

/* Widened for arithmetic. */
ir_value *update_load(node *n, update_target target, const dim_list *point);
/* `element` is stored or widened. */
void update_store(node *n, update_target target, const dim_list *point, ir_value *element);

/* A tensor of one number, for an update to start from. */
value *value_filled(node *n, onnx_dtype dtype, const dim_list *shape, double number);

#endif
