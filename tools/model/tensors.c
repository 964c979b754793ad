#include "tools/model/tensors.h"

#include "frontend/tensor/dtype.h"
#include "midend/text/number.h"
#include "runtime/dtype.h"
#include "support/text.h"

#include <inttypes.h>
#include <string.h>

const tw_tensor *find_tensor(const tensor_list *tensors, const char *name) {
  VEC_FOR_EACH (each, tensors)
    if (strcmp(each->name, name) == 0) return &each->tensor;
  return NULL;
}

size_t tensor_element_count(const tw_tensor *tensor) {
  size_t count = 1;
  for (int i = 0; i < tensor->rank; i++) count *= (size_t)tensor->shape[i];
  return count;
}

void tensor_settle_type(arena *pool, const char *source, tw_tensor *tensor, int32_t wanted) {
  if (!(tensor->flags & TENSOR_IS_UNTYPED)) return;
  if (!dtype_is_narrow(wanted))
    arena_fail(pool, TW_BAD_INPUT, "%s holds bytes of no stated type (V1), which cannot stand for %s", source,
               dtype_name(wanted));
  tensor->flags = 0;
  tensor->dtype = wanted;
}

double tensor_element(const tw_tensor *tensor, size_t i) {
  return stored_real((data_type)tensor->dtype, (const uint8_t *)tensor->data + tensor->byte_offset, i);
}

void tensor_set_float(const tw_tensor *tensor, size_t i, double value) {
  const size_t width = tensor_dtype_bytes(tensor->dtype);
  const uint64_t bits = number_bits_of_real(dtype_element((data_type)tensor->dtype), value);
  memcpy((char *)tensor->data + tensor->byte_offset + i * width, &bits, width);
}

byte_span tensor_bytes(const tw_tensor *tensor) {
  size_t size = tensor_element_count(tensor) * tensor_dtype_bytes(tensor->dtype);
  return (byte_span){size ? (const uint8_t *)tensor->data + tensor->byte_offset : (const uint8_t *)"", size};
}

size_t tensor_checked_size(arena *pool, const char *source, const tw_tensor *tensor) {
  int64_t size = tensor_dtype_bytes(tensor->dtype);
  for (int i = 0; i < tensor->rank; i++)
    if (__builtin_mul_overflow(size, tensor->shape[i], &size))
      arena_fail(pool, TW_BAD_INPUT, "%s: the size of %s overflows 64 bits", source,
                 tensor_describe(pool, tensor));
  return (size_t)size;
}

const char *tensor_describe(arena *pool, const tw_tensor *tensor) {
  text out = {.pool = pool};
  text_format(&out, "%s [", tensor_dtype_name(tensor->dtype));
  for (int i = 0; i < tensor->rank; i++) text_format(&out, "%s%" PRId64, i ? ", " : "", tensor->shape[i]);
  text_add(&out, "]");
  return text_string(&out);
}
