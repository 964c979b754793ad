/* ONNX's element types, and a reader of TensorProto: a model's weights, and `.pb` tensor files. */
#ifndef FRONTEND_ONNX_TENSOR_PROTO_H
#define FRONTEND_ONNX_TENSOR_PROTO_H

#include "support/file.h"
#include "support/hash_map.h"

enum { ONNX_MAX_RANK = 12 };

/* The element types that are supported, by ONNX's numbers. */
typedef enum {
  ONNX_UNDEFINED = 0,
  ONNX_FLOAT = 1,
  ONNX_UINT8 = 2,
  ONNX_INT8 = 3,
  ONNX_UINT16 = 4,
  ONNX_INT16 = 5,
  ONNX_INT32 = 6,
  ONNX_INT64 = 7,
  ONNX_BOOL = 9,
  ONNX_FLOAT16 = 10,
  ONNX_DOUBLE = 11,
  ONNX_UINT32 = 12,
  ONNX_UINT64 = 13,
  ONNX_BFLOAT16 = 16
} onnx_dtype;

/* 0 for a type that is not supported. */
int onnx_dtype_bytes(int64_t dtype);
/* As in numpy; it also names the types that are not supported. */
const char *onnx_dtype_name(int64_t dtype);

typedef struct onnx_tensor {
  const char *name;
  onnx_dtype dtype;
  int rank;
  int64_t dims[ONNX_MAX_RANK];
  byte_span data; /* row-major and little-endian, at any alignment; lasts as long as the arena */
} onnx_tensor;

/* `message` is a TensorProto from the file at `path`, which errors name and beside which external data is
 * found. Raw and external data are not copied. `mapped_files` may be NULL; if not, it keeps each external
 * file mapped once over many calls. */
onnx_tensor onnx_read_tensor(arena *pool, const char *path, byte_span message, hash_map *mapped_files);
/* The same for a SparseTensorProto, which it makes dense. */
onnx_tensor onnx_read_sparse_tensor(arena *pool, const char *path, byte_span message, hash_map *mapped_files);
/* The file that a TensorProto names for its data, or NULL. */
const char *onnx_external_location(arena *pool, byte_span message);

#endif
