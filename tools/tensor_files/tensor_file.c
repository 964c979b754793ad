#include "tools/tensor_files/tensor_file.h"

#include "frontend/onnx/tensor_proto.h"
#include "runtime/dtype.h"
#include "support/half.h"
#include "support/text.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

bool has_extension(const char *path, const char *extension) {
  const char *dot = strrchr(path, '.');
  return dot && strcasecmp(dot, extension) == 0;
}

bool is_same_file(const char *path, const char *other) {
  struct stat a, b;
  return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

size_t tensor_element_count(const tw_tensor *tensor) {
  size_t count = 1;
  for (int i = 0; i < tensor->rank; i++) count *= (size_t)tensor->shape[i];
  return count;
}

double tensor_element(const tw_tensor *tensor, size_t i) {
  const void *data = (const char *)tensor->data + tensor->byte_offset;
  switch (tensor->dtype) {
  case TW_FLOAT16: return f16_to_float(((const uint16_t *)data)[i]);
  case TW_BFLOAT16: return bf16_to_float(((const uint16_t *)data)[i]);
  case TW_FLOAT32: return ((const float *)data)[i];
  case TW_FLOAT64: return ((const double *)data)[i];
  case TW_INT8: return ((const int8_t *)data)[i];
  case TW_INT16: return ((const int16_t *)data)[i];
  case TW_INT32: return ((const int32_t *)data)[i];
  case TW_INT64: return (double)((const int64_t *)data)[i];
  case TW_UINT16: return ((const uint16_t *)data)[i];
  case TW_UINT32: return ((const uint32_t *)data)[i];
  case TW_UINT64: return (double)((const uint64_t *)data)[i];
  default: return ((const uint8_t *)data)[i];
  }
}

void tensor_set_float(const tw_tensor *tensor, size_t i, double value) {
  void *data = (char *)tensor->data + tensor->byte_offset;
  switch (tensor->dtype) {
  case TW_FLOAT16: ((uint16_t *)data)[i] = f16_from_double(value); break;
  case TW_BFLOAT16: ((uint16_t *)data)[i] = bf16_from_double(value); break;
  case TW_FLOAT32: ((float *)data)[i] = (float)value; break;
  default: ((double *)data)[i] = value;
  }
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

static named_tensor read_proto(arena *pool, const char *path, byte_span bytes) {
  host_tensor proto = onnx_read_tensor(pool, path, bytes, NULL);
  named_tensor read = {proto.name ? proto.name : "", {.dtype = (int32_t)proto.dtype, .rank = proto.rank}};
  memcpy(read.tensor.shape, proto.dims, (size_t)proto.rank * sizeof *proto.dims);
  read.tensor.data = arena_copy(pool, proto.data.data, proto.data.size);
  return read;
}

tensor_list parse_tensor_file(arena *pool, const char *path, byte_span bytes) {
  if (is_npz(bytes)) return npz_read(pool, path, bytes);
  if (!bytes.size) arena_fail(pool, TW_BAD_INPUT, "%s: the file is empty", path);
  if (!is_npy(bytes) && !has_extension(path, ".pb"))
    arena_fail(pool, TW_BAD_INPUT, "%s: not a .npy, .npz or ONNX .pb tensor file", path);
  tensor_list tensors = {0};
  VEC_PUSH(pool, &tensors,
           is_npy(bytes) ? (named_tensor){"", npy_read(pool, path, bytes)} : read_proto(pool, path, bytes));
  return tensors;
}

tensor_list read_tensor_file(arena *pool, const char *path) {
  return parse_tensor_file(pool, path, file_map(pool, path));
}

tw_tensor read_one_tensor(arena *pool, const char *path, const char *name) {
  tensor_list tensors = read_tensor_file(pool, path);
  VEC_FOR_EACH (each, &tensors)
    if (tensors.count == 1 || strcmp(each->name, name) == 0) return each->tensor;
  arena_fail(pool, TW_BAD_INPUT, "%s: none of its %zu arrays is named '%s'", path, tensors.count, name);
}
