/* The order of the elements along an axis. */
#ifndef FRONTEND_ONNX_OPS_SORTING_H
#define FRONTEND_ONNX_OPS_SORTING_H

#include "frontend/onnx/scalar.h"

/* Emits whether the item at `a` goes before the one at `b`. The two points differ along the sorted axis only.
 * Of two distinct items exactly one goes first, so a tie must be decided by position. */
typedef ir_value *item_order(node *n, const dim_list *a, const dim_list *b, void *state);

/* NaN is the largest. */
ir_value *is_smaller_key(node *n, onnx_dtype dtype, ir_value *x, ir_value *y);

/* The int64 positions along `axis` of the first `count` items of each row of `shape`, in order. `count` is at
 * most the length of a row. */
value *positions_in_order(node *n, const dim_list *shape, int axis, const expr *count,
                          item_order *goes_before, void *state);
/* The same by the elements of `keys`. NaN is the largest, and ties go to the lower position. */
value *positions_by_key(node *n, value *keys, int axis, const expr *count, bool is_descending);
/* The elements of `x` at such positions. */
value *value_at_positions(node *n, value *x, int axis, value *positions);

#endif
