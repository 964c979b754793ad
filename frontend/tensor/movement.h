/* What moves elements without computing with them: views, gathers, scatters and updates. */
#ifndef FRONTEND_TENSOR_MOVEMENT_H
#define FRONTEND_TENSOR_MOVEMENT_H

#include "frontend/tensor/scalar.h"

/* Axis i of the result is axis order[i] of `x`. */
value *value_transposed(builder *t, value *x, const int *order);
/* The other axes keep their order. */
value *value_with_axis_moved(builder *t, value *x, int from, int to);
/* The slice at a valid position along an axis, without that axis. */
value *value_at(builder *t, value *x, int axis, const expr *position);
/* The parts have one element type, and there is at least one. */
value *value_concatenated(builder *t, value *const *parts, int count, int64_t axis);
/* These must lie within `x`. */
value *value_sliced(builder *t, value *x, const dim_list *shape, const dim_list *firsts,
                    const dim_list *steps);
value *value_part(builder *t, value *x, int axis, const expr *first, const expr *length);
/* `x` is known to broadcast to `shape`. */
value *value_broadcast(builder *t, value *x, const dim_list *shape);
/* There is a number of repeats for each axis. */
value *value_tiled(builder *t, value *x, dim_list repeats);
/* Demands that the sizes hold the elements of `x`. One of them may be -1, for whatever is left. */
value *value_reshaped_to_fit(builder *t, value *x, const dim_list *sizes);

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

/* Negative amounts crop, before the rest pad. The constant is `fill`, or `number` where that is NULL. */
value *value_padded(builder *t, value *x, const dim_list *before, const dim_list *after, pad_mode mode,
                    value *fill, double number);

/* An index as an i64, counted from the end if it is negative, and not checked. */
ir_value *load_position(builder *t, value *indices, const dim_list *point, const expr *size);
/* The position along an axis of `size` that an element of `indices` names. A negative index counts from the
 * end, and a bad one fails the run. `accesses` is a shape that is empty only where no index is used. */
const expr *load_index(builder *t, value *indices, const dim_list *point, const expr *size,
                       const dim_list *accesses);
/* The slices of `x` that the indices name along an axis, whose place their own axes take. */
value *value_gathered(builder *t, value *x, value *indices, int axis);
/* Each index replaces its own position along the axis. */
value *value_gathered_elements(builder *t, value *x, value *indices, int axis);
/* The last axis of `indices` names `width` axes of `x`, after the `batch` axes that the two share. */
value *value_gathered_slices(builder *t, value *x, value *indices, int64_t width, int64_t batch);

/* A mean is of the old element and its updates, and one of integers is rounded down. */
typedef enum {
  SCATTER_REPLACE,
  SCATTER_ADD,
  SCATTER_MUL,
  SCATTER_MIN,
  SCATTER_MAX,
  SCATTER_MEAN
} scatter_kind;

/* These write where the two above read. */
value *value_scattered_elements(builder *t, value *x, value *indices, value *updates, int axis,
                                scatter_kind kind);
value *value_scattered_slices(builder *t, value *x, value *indices, value *updates, scatter_kind kind);
void require_update_shape(builder *t, const value *updates, const dim_list *shape);

/* Kernels that write at positions of their own choosing, and may read back what they wrote:
 *
 *   dim_list row = begin_update(t, &rows);
 *   update_target y = update_existing(t, x);
 *   ... loops of update_load and update_store ...
 *   end_region(t->b);                              y.result now holds the new tensor
 *
 * A point's accesses happen in order. No point may touch an element that another one writes. */
typedef struct update_target {
  value *result;
  ir_value *destination;
} update_target;

dim_list begin_update(builder *t, const dim_list *extents);
/* A result that starts as `v`. A kernel has at most one of these. */
update_target update_existing(builder *t, value *v);
/* A result whose elements are unspecified until they are stored. */
update_target update_fresh(builder *t, data_type dtype, const dim_list *shape);

/* Widened for arithmetic. */
ir_value *update_load(builder *t, update_target target, const dim_list *point);
/* `element` is stored or widened. */
void update_store(builder *t, update_target target, const dim_list *point, ir_value *element);

/* A tensor of one number, for an update to start from. */
value *value_filled(builder *t, data_type dtype, const dim_list *shape, double number);

#endif
