/* Symbolic sizes: the checks between them, and broadcasting. What cannot be proved when compiling is
 * asserted, and checked when the run gets there. */
#ifndef FRONTEND_ONNX_SIZES_H
#define FRONTEND_ONNX_SIZES_H

#include "frontend/onnx/node.h"

static inline const expr *size_of(node *n, int64_t size) { return ir_int(n->b->context, size); }

/* Records that a tensor has this dimension. */
void size_note(node *n, const expr *size);
/* 1 where a < b, and otherwise 0. */
const expr *size_less(node *n, const expr *a, const expr *b);
const expr *size_min(node *n, const expr *a, const expr *b);
const expr *size_max(node *n, const expr *a, const expr *b);
/* `condition` is 0 or 1. */
const expr *size_select(const expr *condition, const expr *if_true, const expr *if_false);

/* Demands that `condition` is at least 0. */
void size_require(node *n, const expr *condition, const char *message);
/* Demands that `size` is not negative, and returns it. */
const expr *size_require_valid(node *n, const expr *size);
/* Demands that `size` is positive, unless a tensor of the shape `result` is empty. */
void size_require_elements(node *n, const expr *size, const dim_list *result, const char *message);
/* Demands that no remainder is left. `what` names the dividend. */
const expr *size_divide_evenly(node *n, const expr *size, const expr *parts, const char *what);
/* Returns the plainer of the two. `what` completes "... must be equal". */
const expr *size_require_equal(node *n, const expr *a, const expr *b, const char *what);

const expr *size_broadcast(node *n, const expr *a, const expr *b);
/* Where position `index` of a broadcast axis of `extent` reads an operand's axis of `size`. */
const expr *index_broadcast(const expr *size, const expr *extent, const expr *index);

dim_list shape_of_sizes(node *n, size_list sizes);
dim_list shape_broadcast(node *n, const dim_list *a, const dim_list *b);
/* Demands that `operand` broadcasts to `shape` without enlarging it. */
void shape_require_broadcast(node *n, const dim_list *operand, const dim_list *shape);
dim_list point_broadcast(const dim_list *operand, const dim_list *shape, const dim_list *point);
ir_value *value_load_broadcast(node *n, value *v, const dim_list *shape, const dim_list *point);

bool shapes_are_equal(const dim_list *a, const dim_list *b);
const char *shape_text(node *n, const dim_list *shape);

void dims_append(node *n, dim_list *list, const expr *item);
dim_list dims_concat(node *n, dim_list list, const dim_list *more);
/* The items from `begin` up to `end`. */
dim_list dims_slice(const dim_list *list, int begin, int end);
/* The items whose bit is set in `axes`, and `list` with those replaced by `items` in turn. */
dim_list dims_pick(const dim_list *list, uint32_t axes);
dim_list dims_replace(dim_list list, uint32_t axes, const dim_list *items);
dim_list dims_repeat(const expr *item, int count);
static inline dim_list dims_of(const expr *item) { return (dim_list){1, {item}}; }

/* The axes from `begin` up to `end`. */
static inline uint32_t axis_range(int begin, int end) {
  return (UINT32_C(1) << end) - (UINT32_C(1) << begin);
}

#endif
