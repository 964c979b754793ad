/* Bounds on a region's values, from their types and from the constants that they read. */
#ifndef MIDEND_TENSOR_VALUE_RANGE_H
#define MIDEND_TENSOR_VALUE_RANGE_H

#include "midend/ir/ir.h"

typedef struct interval {
  int64_t low, high;
} interval;

static inline bool interval_within(interval inner, interval outer) {
  return inner.low >= outer.low && inner.high <= outer.high;
}
static inline int64_t interval_magnitude(interval range) {
  return -range.low > range.high ? -range.low : range.high;
}
static inline interval byte_interval(bool is_signed) {
  return is_signed ? (interval){INT8_MIN, INT8_MAX} : (interval){0, UINT8_MAX};
}

/* Of an i8, or of a tensor of them. */
interval byte_range(const ir_value *value, bool is_signed);
/* Of an integer of any type, taken as signed. */
interval integer_range(const ir_value *value);
/* Of a float constant, or of any element that a read of a constant can give. Otherwise, and for NaN,
 * infinite. */
double largest_magnitude(const ir_value *value);

#endif
