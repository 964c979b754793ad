/* The tensors that pass between a caller and a model. */
#ifndef TILEWRIGHT_TENSOR_H
#define TILEWRIGHT_TENSOR_H

#include <stdint.h>

/* ONNX's element type numbers. A bool is one byte, 0 or 1. */
enum {
  TW_FLOAT32 = 1,
  TW_UINT8 = 2,
  TW_INT8 = 3,
  TW_UINT16 = 4,
  TW_INT16 = 5,
  TW_INT32 = 6,
  TW_INT64 = 7,
  TW_BOOL = 9,
  TW_FLOAT16 = 10,
  TW_FLOAT64 = 11,
  TW_UINT32 = 12,
  TW_UINT64 = 13,
  TW_BFLOAT16 = 16,
  /* An element of these takes a byte. One of fewer than 8 bits is in the low ones. The others are ignored in
   * an input, and 0 in an output. */
  TW_FLOAT8_E4M3FN = 17,
  TW_FLOAT8_E4M3FNUZ = 18,
  TW_FLOAT8_E5M2 = 19,
  TW_FLOAT8_E5M2FNUZ = 20,
  TW_UINT4 = 21,
  TW_INT4 = 22,
  TW_FLOAT4_E2M1FN = 23,
  TW_FLOAT8_E8M0FNU = 24,
  TW_UINT2 = 25,
  TW_INT2 = 26,
  TW_FLOAT6_E2M3FN = 27,
  TW_FLOAT6_E3M2FN = 28
};

enum { TW_MEMORY_HOST = 0, TW_MEMORY_DEVICE = 1 };
enum { TW_TENSOR_SESSION_OWNED = 1 };

#define TW_MAX_RANK 12

/* Zero it first. Its first element is at data + byte_offset, aligned to the element's size. */
typedef struct tw_tensor {
  void *data; /* a host pointer, a CUdeviceptr or a cl_mem; may be NULL when the tensor is empty */
  uint64_t byte_offset;
  uint64_t capacity; /* bytes available from the first element on, in an output that the caller provides */
  int32_t dtype;
  int32_t memory; /* in an output, where it is wanted */
  int32_t flags;
  int32_t rank;
  int64_t shape[TW_MAX_RANK];
  const int64_t
      *strides; /* in elements; NULL means dense row-major, as outputs are without in_place_caches */
  uint64_t reserved[4];
} tw_tensor;

#endif
