/* Symbolic sizes: the checks between them, and broadcasting. What cannot be proved when compiling is
 * asserted, and checked when the run gets there. */
#ifndef FRONTEND_TENSOR_SIZES_H
#define FRONTEND_TENSOR_SIZES_H

#include "frontend/tensor/value.h"

static inline const expr *size_of(builder *t, int64_t size) { return ir_int(t->b->context, size); }
static inline const expr *size_product(builder *t, const dim_list *sizes) {
  return dim_list_product(t->b->context, sizes);
}

typedef struct size_list {
  int count;
  const expr *const *at;
} size_list;

/* Records that a tensor has this dimension. */
void size_note(builder *t, const expr *size);
/* 1 where a < b, and otherwise 0. */
const expr *size_less(builder *t, const expr *a, const expr *b);
const expr *size_differs(builder *t, const expr *a, const expr *b); /* likewise */
const expr *size_min(builder *t, const expr *a, const expr *b);
const expr *size_max(builder *t, const expr *a, const expr *b);
/* `condition` is 0 or 1. */
const expr *size_select(const expr *condition, const expr *if_true, const expr *if_false);

/* For the passes of a loop over a size of up to 2^40: base^exponent, and the least exponent at which that
 * reaches `size`. */
const expr *size_power(builder *t, int base, const expr *exponent);
const expr *size_logarithm(builder *t, int base, const expr *size);

/* Demands that `condition` is at least 0. */
void size_require(builder *t, const expr *condition, const char *message);
/* Demands that `size` is not negative, and returns it. */
const expr *size_require_valid(builder *t, const expr *size);
/* Demands that `size` is positive, unless a tensor of the shape `result` is empty. */
void size_require_elements(builder *t, const expr *size, const dim_list *result, const char *message);
/* Demands that no remainder is left. `what` names the dividend. */
const expr *size_divide_evenly(builder *t, const expr *size, const expr *parts, const char *what);
/* Returns the plainer of the two. `what` completes "... must be equal". */
const expr *size_require_equal(builder *t, const expr *a, const expr *b, const char *what);
void value_expect_shape(builder *t, const value *v, dim_list shape, const char *what);

const expr *size_broadcast(builder *t, const expr *a, const expr *b);
/* The sizes that were broadcast together to give `size`, if any were. */
size_list size_origins(builder *t, const expr *size);
/* The one of those that came from the left operand, or `size` itself. */
const expr *size_left_origin(builder *t, const expr *size);
/* Whether `whole` came from broadcasting `part` with something else. */
bool size_covers(builder *t, const expr *whole, const expr *part);

dim_list shape_of_sizes(builder *t, size_list sizes);
dim_list shape_broadcast(builder *t, const dim_list *a, const dim_list *b);
/* Demands that `operand` broadcasts to `shape` without enlarging it. */
void shape_require_broadcast(builder *t, const dim_list *operand, const dim_list *shape);
/* In row-major order. */
static inline const expr *point_number(builder *t, const dim_list *point, const dim_list *extents) {
  return expr_linearize(&t->b->context->exprs, point->at, extents->at, extents->count);
}
dim_list point_broadcast(const dim_list *operand, const dim_list *shape, const dim_list *point);
ir_value *value_load_broadcast(builder *t, value *v, const dim_list *shape, const dim_list *point);
ir_value *value_load_broadcast_as(builder *t, value *v, const dim_list *shape, const dim_list *point,
                                  data_type dtype);

bool shapes_are_equal(const dim_list *a, const dim_list *b);
const char *shape_text(builder *t, const dim_list *shape);

void dims_append(builder *t, dim_list *list, const expr *item);
dim_list dims_concat(builder *t, dim_list list, const dim_list *more);
/* The items from `begin` up to `end`. */
dim_list dims_slice(const dim_list *list, int begin, int end);
/* `list`, with the items whose bit is set in `axes` replaced by `items` in turn. */
dim_list dims_replace(dim_list list, uint32_t axes, const dim_list *items);
dim_list dims_repeat(const expr *item, int count);
static inline dim_list dims_of(const expr *item) { return (dim_list){1, {item}}; }

/* Counts a negative axis from the end. */
int checked_axis(builder *t, int64_t axis, int rank);
/* The axes from `begin` up to `end`. */
static inline uint32_t axis_range(int begin, int end) {
  return (UINT32_C(1) << end) - (UINT32_C(1) << begin);
}
static inline uint32_t axis_bit(int axis) { return UINT32_C(1) << axis; }

/* Keeps sizes plain from layer to layer. The simplifier's own rules serve indices; these undo what models do
 * to an axis when they shift, roll, pad and crop it. What stays long is given a name. */
/* a + b, where the two may be the parts of one axis, or an axis and the padding that rounds it up. */
const expr *size_sum(const expr *a, const expr *b);
/* Whether `size` provably equals `other` wherever that is positive. */
bool size_equals_unless_empty(const expr *size, const expr *other);
/* `v`, or a view of it in which long sizes have names. Must be called outside any kernel. */
value *value_with_short_sizes(builder *t, value *v);

#endif
