#include "tools/verify/compare.h"

#include "frontend/tensor/dtype.h"
#include "runtime/dtype.h"
#include "support/text.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { NOISE_MARGIN = 2, LUCK_MARGIN = 14 };
static const double mask_magnitude = 1e30; /* such values stand for infinity, and would swamp a mean */

static double scale_of(const tw_tensor *tensor) {
  const size_t count = tensor_element_count(tensor);
  double sum = 0, summed = 0;
  for (size_t i = 0; i < count; i++) {
    const double magnitude = fabs(tensor_element(tensor, i));
    if (!(magnitude < mask_magnitude)) continue;
    sum += magnitude;
    summed++;
  }
  /* A device may flush subnormal results to zero. */
  return fmax(summed ? sum / summed : 0, tensor->dtype == TW_FLOAT64 ? DBL_MIN : FLT_MIN / FLT_EPSILON);
}

static double error_of(const tw_tensor *actual, size_t at, const tw_tensor *expected, size_t i,
                       double scale) {
  const bool is_narrow = dtype_is_narrow(expected->dtype); /* several bytes may then mean one number */
  if (!tensor_is_float(expected) && !is_narrow) {
    const size_t width = tensor_dtype_bytes(expected->dtype);
    const char *x = (const char *)actual->data + actual->byte_offset + at * width,
               *y = (const char *)expected->data + expected->byte_offset + i * width;
    return expected->dtype == TW_BOOL ? !*x != !*y : memcmp(x, y, width) != 0;
  }
  const double x = tensor_element(actual, at), y = tensor_element(expected, i);
  if (x == y || (isnan(x) && isnan(y))) return 0;
  if (is_narrow) return 1;
  return isfinite(x) && isfinite(y) ? fmin(fabs(x - y) / (fabs(y) + scale), FLT_MAX) : INFINITY;
}

/* Where the element after the one at `at` lies, in row-major order. */
static size_t advance(const tw_tensor *tensor, int64_t *index, size_t at) {
  if (!tensor->strides) return at + 1;
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    at += (size_t)tensor->strides[axis];
    if (++index[axis] < tensor->shape[axis]) break;
    at -= (size_t)(tensor->strides[axis] * index[axis]);
    index[axis] = 0;
  }
  return at;
}

difference compare_tensors(const tw_tensor *actual, const tw_tensor *expected, double tolerance) {
  if (actual->rank != expected->rank ||
      memcmp(actual->shape, expected->shape, (size_t)actual->rank * sizeof *actual->shape) != 0)
    return (difference){.has_other_shape = true};
  difference found = {.count = tensor_element_count(expected)};
  const bool is_float = tensor_is_float(expected);
  const double scale = is_float ? scale_of(expected) : 0;
  double worst = 0, squares = 0;
  int64_t index[TW_MAX_RANK] = {0};
  for (size_t i = 0, at = 0; i < found.count; i++, at = advance(actual, index, at)) {
    const double error = error_of(actual, at, expected, i, scale);
    found.wrong += error > (is_float ? tolerance : 0);
    found.not_finite += isinf(error) != 0;
    if (isfinite(error)) {
      squares += error * error;
      found.most = fmax(found.most, error);
    }
    if (error <= worst) continue;
    worst = error;
    found.worst = i;
    found.actual = tensor_element(actual, at);
    found.expected = tensor_element(expected, i);
  }
  found.typical = found.count ? sqrt(squares / (double)found.count) : 0;
  return found;
}

bool is_within_noise(const difference *found, const difference *noise) {
  if (found->has_other_shape || noise->has_other_shape) return false;
  const double margin =
      NOISE_MARGIN + LUCK_MARGIN / (double)found->count; /* the noise of a few may be small by luck */
  return found->not_finite <= noise->not_finite && found->most <= margin * noise->most &&
         found->typical <= margin * noise->typical;
}

static void index_of(const tw_tensor *tensor, size_t position, size_t *out_index) {
  for (int axis = tensor->rank - 1; axis >= 0; axis--) {
    out_index[axis] = position % (size_t)tensor->shape[axis];
    position /= (size_t)tensor->shape[axis];
  }
}

const char *describe_difference(arena *pool, const difference *found, const tw_tensor *expected) {
  if (found->has_other_shape) return arena_format(pool, "it should be %s", tensor_describe(pool, expected));
  size_t index[TW_MAX_RANK];
  index_of(expected, found->worst, index);
  text out = {.pool = pool};
  text_format(&out, "%zu of %zu elements %s wrong; the worst, at [", found->wrong, found->count,
              found->wrong == 1 ? "is" : "are");
  for (int axis = 0; axis < expected->rank; axis++) text_format(&out, "%s%zu", axis ? ", " : "", index[axis]);
  const int digits = tensor_is_float(expected) ? 7 : 16;
  text_format(&out, "], is %.*g and should be %.*g", digits, found->actual, digits, found->expected);
  if (!found->not_finite) text_format(&out, " (an error of %.3g)", fabs(found->actual - found->expected));
  return text_string(&out);
}

/* Layouts */

enum { SAMPLES = 256, MAX_ORDERS = 40320 };

typedef struct layout_search {
  const tw_tensor *dense, *expected;
  double scale, least_cost;
  size_t positions[SAMPLES], indices[SAMPLES][TW_MAX_RANK];
  int64_t strides[TW_MAX_RANK], *best; /* a stride is 0 until its axis is placed */
  int orders;
} layout_search;

/* Half of the samples are unlike their neighbours, so that a tensor of mostly zeros tells layouts apart. */
static void choose_samples(layout_search *s) {
  const size_t count = tensor_element_count(s->expected);
  uint64_t state = 1;
  for (size_t i = 0; i < SAMPLES; i++) {
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    size_t position = count <= SAMPLES ? i % count : (size_t)(state >> 16) % count;
    const double first = tensor_element(s->expected, position);
    for (size_t tries = count / SAMPLES; i % 2 && tries && tensor_element(s->expected, position) == first;
         tries--)
      position = (position + 1) % count;
    s->positions[i] = position;
    index_of(s->expected, position, s->indices[i]);
  }
}

static void rate_order(layout_search *s) {
  double cost = 0;
  for (size_t i = 0; i < SAMPLES && cost < s->least_cost; i++) {
    size_t at = 0;
    for (int axis = 0; axis < s->expected->rank; axis++) at += s->indices[i][axis] * (size_t)s->strides[axis];
    cost += fmin(error_of(s->dense, at, s->expected, s->positions[i], s->scale), 1);
  }
  s->orders++;
  if (cost >= s->least_cost) return;
  s->least_cost = cost;
  memcpy(s->best, s->strides, sizeof s->strides);
}

/* From the innermost outwards, and row-major order first. */
static void place_axes(layout_search *s, int64_t stride) {
  bool is_complete = true;
  for (int axis = s->expected->rank - 1; axis >= 0 && s->orders < MAX_ORDERS; axis--) {
    if (s->strides[axis] || s->expected->shape[axis] == 1) continue;
    is_complete = false;
    s->strides[axis] = stride;
    place_axes(s, stride * s->expected->shape[axis]);
    s->strides[axis] = 0;
  }
  if (is_complete && s->orders < MAX_ORDERS) rate_order(s);
}

void find_layout(tw_tensor *dense, const tw_tensor *expected, int64_t out_strides[TW_MAX_RANK]) {
  dense->rank = expected->rank;
  memcpy(dense->shape, expected->shape, sizeof dense->shape);
  dense->strides = NULL;
  if (!tensor_element_count(expected)) return;
  layout_search s = {
      .dense = dense, .expected = expected, .scale = scale_of(expected), .least_cost = INFINITY};
  s.best = out_strides;
  choose_samples(&s);
  place_axes(&s, 1);
  dense->strides = out_strides;
}
