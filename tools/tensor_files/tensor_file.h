/* Tensors in .npy, .npz and ONNX .pb files. */
#ifndef DRIVER_CLI_TENSOR_FILE_H
#define DRIVER_CLI_TENSOR_FILE_H

#include "support/file.h"
#include "support/vec.h"

#include <tilewright/tensor.h>

/* The tensor is dense, row-major, aligned and in host memory. */
typedef struct named_tensor {
  const char *name; /* empty if the file gives none */
  tw_tensor tensor;
} named_tensor;

typedef VEC(named_tensor) tensor_list;

bool has_extension(const char *path, const char *extension);
bool is_same_file(const char *path, const char *other);
size_t tensor_element_count(const tw_tensor *tensor);
static inline bool tensor_is_float(const tw_tensor *tensor) {
  return tensor->dtype == TW_FLOAT32 || tensor->dtype == TW_FLOAT64 || tensor->dtype == TW_FLOAT16 ||
         tensor->dtype == TW_BFLOAT16;
}
/* These count elements in the order stored. */
double tensor_element(const tw_tensor *tensor, size_t i);
void tensor_set_float(const tw_tensor *tensor, size_t i, double value);
byte_span tensor_bytes(const tw_tensor *tensor);
/* Of a tensor that has no data yet. `source` names it in the error if the size overflows. */
size_t tensor_checked_size(arena *pool, const char *source, const tw_tensor *tensor);
/* "float32 [2, 3]" */
const char *tensor_describe(arena *pool, const tw_tensor *tensor);

tensor_list parse_tensor_file(arena *pool, const char *path, byte_span bytes);
tensor_list read_tensor_file(arena *pool, const char *path);
/* The file's tensor of that name, or its only one. */
tw_tensor read_one_tensor(arena *pool, const char *path, const char *name);

bool is_npy(byte_span bytes);
tw_tensor npy_read(arena *pool, const char *source, byte_span bytes);
/* What comes before the tensor's bytes. */
byte_span npy_header(arena *pool, const tw_tensor *tensor);
void npy_write(arena *pool, const char *path, const tw_tensor *tensor);

bool is_npz(byte_span bytes);
tensor_list npz_read(arena *pool, const char *path, byte_span bytes);
void npz_write(arena *pool, const char *path, const named_tensor *tensors, size_t count);

#endif
