#include "runtime/session/inputs.h"

#include "runtime/dtype.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef struct short_text {
  char data[400];
} short_text;

__attribute__((format(printf, 2, 3))) static void append(short_text *text, const char *format, ...) {
  size_t length = strlen(text->data);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text->data + length, sizeof text->data - length, format, arguments);
  va_end(arguments);
}

static tw_status fail_shape(const model_interface *interface, const model_tensor *input,
                            const tw_tensor *given, tw_error *out_error) {
  short_text has = {""}, needs = {""};
  for (int32_t axis = 0; axis < given->rank; axis++)
    append(&has, "%s%" PRId64, axis ? ", " : "", given->shape[axis]);
  for (uint32_t axis = 0; axis < input->axes.count; axis++) {
    int64_t size = input->axes.at[axis];
    if (size < 0) append(&needs, "%s%s", axis ? ", " : "", interface->dims[-1 - size].name);
    if (size >= 0) append(&needs, "%s%" PRId64, axis ? ", " : "", size);
  }
  if ((uint32_t)given->rank != input->axes.count)
    return error_set(out_error, TW_BAD_INPUT,
                     "input '%s' has rank %d and shape [%s], but the model takes rank %u and shape [%s]",
                     input->name, given->rank, has.data, input->axes.count, needs.data);
  return error_set(out_error, TW_BAD_INPUT, "input '%s' has shape [%s], but the model takes [%s]",
                   input->name, has.data, needs.data);
}

static tw_status check_type_and_shape(const model_interface *interface, const model_tensor *input,
                                      const tw_tensor *given, tw_error *out_error) {
  if (given->dtype != input->dtype) {
    const char *name = tensor_dtype_name(given->dtype);
    return error_set(out_error, TW_BAD_INPUT, "input '%s' has dtype %s, but the model takes %s", input->name,
                     name ? name : "unknown", tensor_dtype_name(input->dtype));
  }
  if (given->rank < 0 || given->rank > TW_MAX_RANK)
    return error_set(out_error, TW_BAD_INPUT, "input '%s' has rank %d, but the model takes rank %u",
                     input->name, given->rank, input->axes.count);
  bool matches = (uint32_t)given->rank == input->axes.count;
  for (int32_t axis = 0; matches && axis < given->rank; axis++)
    matches = input->axes.at[axis] < 0 ? given->shape[axis] >= 0 : given->shape[axis] == input->axes.at[axis];
  return matches ? TW_OK : fail_shape(interface, input, given, out_error);
}

static tw_status check_range(const model_dim *dim, const model_tensor *input, uint32_t axis, int64_t size,
                             tw_error *out_error) {
  if (size >= dim->min && size <= dim->max && size % dim->divisor == 0) return TW_OK;
  short_text range = {""};
  if (dim->max == INT64_MAX) append(&range, "%" PRId64 " or more", dim->min);
  if (dim->max != INT64_MAX) append(&range, "%" PRId64 "..%" PRId64, dim->min, dim->max);
  if (dim->divisor > 1) append(&range, ", in multiples of %" PRId64, dim->divisor);
  return error_set(out_error, TW_BAD_INPUT,
                   "input '%s' has size %" PRId64 " on axis %u, but dimension '%s' was compiled for %s; "
                   "--dim sets its range",
                   input->name, size, axis, dim->name, range.data);
}

static tw_status fail_shared_dim(const model_interface *interface, const model_tensor *input, uint32_t axis,
                                 int64_t size, int64_t bound_size, tw_error *out_error) {
  const int64_t label = input->axes.at[axis];
  const char *name = interface->dims[-1 - label].name;
  const model_tensor *first = interface->inputs;
  uint32_t first_axis = 0;
  while (first_axis >= first->axes.count || first->axes.at[first_axis] != label) {
    if (++first_axis < first->axes.count) continue;
    first++;
    first_axis = 0;
  }
  return error_set(out_error, TW_BAD_INPUT,
                   "input '%s' has size %" PRId64 " on axis %u and input '%s' has size %" PRId64
                   " on axis %u, but the module needs both to be '%s'",
                   input->name, size, axis, first->name, bound_size, first_axis, name);
}

tw_status bind_inputs(const model_interface *interface, const tw_tensor *inputs, int64_t *out_dims,
                      tw_error *out_error) {
  for (uint32_t i = 0; i < interface->dim_count; i++) out_dims[i] = -1;
  for (uint32_t i = 0; i < interface->input_count; i++) {
    const model_tensor *input = &interface->inputs[i];
    RETURN_IF_FAILED(check_type_and_shape(interface, input, &inputs[i], out_error));
    for (uint32_t axis = 0; axis < input->axes.count; axis++) {
      int64_t dim = -1 - input->axes.at[axis], size = inputs[i].shape[axis];
      if (dim < 0 || out_dims[dim] == size) continue;
      if (out_dims[dim] >= 0) return fail_shared_dim(interface, input, axis, size, out_dims[dim], out_error);
      RETURN_IF_FAILED(check_range(&interface->dims[dim], input, axis, size, out_error));
      out_dims[dim] = size;
    }
  }
  return TW_OK;
}

/* The first of the trailing axes that together are one run in memory. */
static int first_dense_axis(const tw_tensor *tensor, int64_t *out_elements) {
  int axis = tensor->rank;
  *out_elements = 1;
  while (axis &&
         (!tensor->strides || tensor->shape[axis - 1] == 1 || tensor->strides[axis - 1] == *out_elements))
    *out_elements *= tensor->shape[--axis];
  return axis;
}

bool tensor_is_dense(const tw_tensor *tensor) {
  int64_t elements;
  return !tensor->strides || first_dense_axis(tensor, &elements) == 0;
}

bool tensor_range(const tw_tensor *tensor, byte_range *out_range) {
  const int64_t element = tensor_dtype_bytes(tensor->dtype);
  int64_t run;
  const int outer = first_dense_axis(tensor, &run);
  *out_range = (byte_range){0, run * element};
  for (int axis = 0; axis < outer; axis++) {
    int64_t reach, *side = tensor->strides[axis] < 0 ? &out_range->begin : &out_range->end;
    if (__builtin_mul_overflow((tensor->shape[axis] - 1) * element, tensor->strides[axis], &reach) ||
        __builtin_add_overflow(*side, reach, side))
      return false;
  }
  return !__builtin_sub_overflow(out_range->end, out_range->begin, &run);
}

static char *gather_axis(const tw_tensor *tensor, int axis, int outer, size_t run_bytes, const char *from,
                         char *to) {
  if (axis == outer) return (char *)memcpy(to, from, run_bytes) + run_bytes;
  const int64_t size = tensor->shape[axis];
  const int64_t step = size == 1 ? 0 : tensor->strides[axis] * tensor_dtype_bytes(tensor->dtype);
  if (axis + 1 == outer && run_bytes == 4) { /* the usual transpose, without a call per element */
    for (int64_t i = 0; i < size; i++) memcpy(to + i * 4, from + i * step, 4);
    return to + size * 4;
  }
  for (int64_t i = 0; i < size; i++)
    to = gather_axis(tensor, axis + 1, outer, run_bytes, from + i * step, to);
  return to;
}

void tensor_gather(const tw_tensor *tensor, const char *first, char *to) {
  int64_t run;
  const int outer = first_dense_axis(tensor, &run);
  gather_axis(tensor, 0, outer, (size_t)run * tensor_dtype_bytes(tensor->dtype), first, to);
}
