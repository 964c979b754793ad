/* Reductions over a set of axes, each one map. */
#ifndef FRONTEND_ONNX_OPS_STATISTICS_H
#define FRONTEND_ONNX_OPS_STATISTICS_H

#include "frontend/onnx/scalar.h"

typedef enum {
  TERM_PLAIN,
  TERM_ABSOLUTE,
  TERM_SQUARE,
  TERM_EXPONENTIAL,
  TERM_AT_CENTER,             /* 1 there, and 0 elsewhere */
  TERM_EXPONENTIAL_OFF_CENTER /* 0 there */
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
value *compute_statistic(node *n, value *x, statistic recipe);
/* The element of a statistic that belongs to a point of its input. */
ir_value *load_statistic(node *n, value *result, const dim_list *point);

value *compute_softmax(node *n, value *x, uint32_t axes);
/* The same, but a row that is all minus infinity gives zeros. */
value *compute_masked_softmax(node *n, value *x, uint32_t axes);
value *compute_log_softmax(node *n, value *x, uint32_t axes);
/* The axes that Softmax, LogSoftmax and Hardmax work along. */
uint32_t softmax_axes(node *n);

#endif
