/* How far one tensor is from another.
 *
 * An element's error is |actual - expected| / (|expected| + scale), where the scale is the mean magnitude of
 * the expected tensor, so a sum that happens to cancel is not held to its own small size. Integers, NaNs and
 * infinities must be equal. */
#ifndef TOOLS_VERIFY_COMPARE_H
#define TOOLS_VERIFY_COMPARE_H

#include "tools/model/tensors.h"

typedef struct difference {
  bool has_other_shape; /* so nothing else is set */
  size_t count, wrong;
  size_t not_finite;    /* of the wrong ones, those where either side is NaN or infinite */
  double most, typical; /* the greatest error of the others, and their root mean square */
  size_t worst;         /* the position in `expected` of the worst element */
  double actual, expected;
} difference;

/* `actual` may have strides. An element is wrong where its error is over `tolerance`. */
difference compare_tensors(const tw_tensor *actual, const tw_tensor *expected, double tolerance);
static inline bool is_different(const difference *found) { return found->has_other_shape || found->wrong; }
/* Whether rounding explains `found`, given that it alone can cause `noise`. */
bool is_within_noise(const difference *found, const difference *noise);
/* "3 of 64 elements are wrong; the worst, at [0, 5], is 1.5 and should be 2 (an error of 0.5)" */
const char *describe_difference(arena *pool, const difference *found, const tw_tensor *expected);

/* `dense` holds the elements of `expected` with the axes in some unknown order. Gives it the shape of
 * `expected`, and the strides of the order that fits best. */
void find_layout(tw_tensor *dense, const tw_tensor *expected, int64_t out_strides[TW_MAX_RANK]);

#endif
