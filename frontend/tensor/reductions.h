/* What combines or orders the elements along some axes: statistics, norms, scans and sorts. */
#ifndef FRONTEND_TENSOR_REDUCTIONS_H
#define FRONTEND_TENSOR_REDUCTIONS_H

#include "frontend/tensor/scalar.h"

typedef enum {
  TERM_PLAIN,
  TERM_ABSOLUTE,
  TERM_SQUARE,
  TERM_EXPONENTIAL,
  TERM_AT_CENTER,             /* 1 there, and 0 elsewhere */
  TERM_EXPONENTIAL_OFF_CENTER /* 0 there; the center is the maximum */
} term_kind;
typedef enum { FINISH_NONE, FINISH_MEAN, FINISH_ROOT, FINISH_LOG } finish_kind;

/* finish(combine over the axes of term(x - center)) */
typedef struct statistic {
  uint32_t axes;
  value *center; /* another statistic over the same axes, or NULL */
  term_kind term;
  combination combine;
  finish_kind finish;
  bool drops_axes; /* otherwise they stay, with size 1 */
} statistic;

/* The result of a 16-bit float input is held as f32. */
value *compute_statistic(builder *t, value *x, statistic recipe);
value *compute_log_sum_exp(builder *t, value *x, statistic recipe);
/* The first or the last position of the extremum, which is a NaN if there is one. */
value *find_extremum(builder *t, value *x, statistic recipe, bool takes_last);
/* Such a position counts through the axes in row-major order. */
const expr *position_within(builder *t, const value *x, uint32_t axes, const dim_list *point);
/* The element of a statistic that belongs to a point of its input. */
ir_value *load_statistic(builder *t, value *result, const dim_list *point);
/* An element of `x` less its statistic `center`, which may be NULL. */
ir_value *load_centered(builder *t, value *x, value *center, const dim_list *point);

/* A masked row is one that is all minus infinity. */
value *compute_softmax(builder *t, value *x, uint32_t axes, bool zeroes_masked_rows);
value *compute_log_softmax(builder *t, value *x, uint32_t axes);

typedef struct moments {
  value *mean; /* NULL in a norm that does not center */
  value *inverse_deviation;
} moments;

moments compute_moments(builder *t, value *x, uint32_t axes, bool centers, double epsilon);
/* `bias` may be NULL. The parameters may have another float type than the data. */
value *compute_normalized(builder *t, value *x, moments of, value *scale, value *bias, data_type dtype);

typedef struct scan_kind {
  combination how;
  bool is_exclusive; /* an element is left out of its own total */
  bool is_reversed;  /* totals run from the end */
} scan_kind;

value *value_scanned(builder *t, value *x, int axis, scan_kind kind);
/* The log of the sum of the exponentials of each element and those before it. */
value *value_log_scanned(builder *t, value *x, int axis);

/* Emits whether the item at `a` goes before the one at `b`. The two points differ along the sorted axis only.
 * Of two distinct items exactly one goes first, so a tie must be decided by position. */
typedef ir_value *item_order(builder *t, const dim_list *a, const dim_list *b, void *state);

/* NaN is the largest. */
ir_value *is_smaller_key(builder *t, data_type dtype, ir_value *x, ir_value *y);

/* The int64 positions along `axis` of the first `count` items of each row of `shape`, in order. `count` is at
 * most the length of a row. */
value *positions_in_order(builder *t, const dim_list *shape, int axis, const expr *count,
                          item_order *goes_before, void *state);
/* The same by the elements of `keys`. NaN is the largest, and ties go to the lower position. */
value *positions_by_key(builder *t, value *keys, int axis, const expr *count, bool is_descending);
/* A list of int64s in rising order, which is less to move than their positions with them. */
value *integers_in_order(builder *t, value *list);
/* The elements of `x` at such positions. */
value *value_at_positions(builder *t, value *x, int axis, value *positions);

/* The int64 positions along the last axis where a bool tensor is true, in order. That axis becomes as long as
 * the fullest row needs, which is read back under `label`, and the other rows end in -1. */
value *positions_of_true(builder *t, value *flags, const char *label);
/* Its two halves: the inclusive count along the last axis, and the positions at which that rises. */
value *running_counts(builder *t, value *flags);
value *positions_by_counts(builder *t, value *counts, const char *label);

#endif
