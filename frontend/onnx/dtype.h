/* The element types of tensors. Unlike the IR's, they have a sign. */
#ifndef FRONTEND_ONNX_DTYPE_H
#define FRONTEND_ONNX_DTYPE_H

#include "midend/ir/type.h"

/* The types that are supported, by the numbers that a module's signature has for them. */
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
  ONNX_BFLOAT16 = 16,
  /* The narrow types take a byte each. An integer is extended to fill it, and a float is its code. */
  ONNX_E4M3 = 17,
  ONNX_E4M3_UZ = 18,
  ONNX_E5M2 = 19,
  ONNX_E5M2_UZ = 20,
  ONNX_UINT4 = 21,
  ONNX_INT4 = 22,
  ONNX_E2M1 = 23,
  ONNX_E8M0 = 24,
  ONNX_UINT2 = 25,
  ONNX_INT2 = 26
} onnx_dtype;

/* As in numpy; it also names some types that are not supported. */
const char *onnx_dtype_name(int64_t dtype);
/* Both are 0 for a type that is not supported. */
int dtype_bits(int64_t dtype);
static inline int onnx_dtype_bytes(int64_t dtype) { return (dtype_bits(dtype) + 7) / 8; }
ir_element dtype_element(onnx_dtype dtype);

static inline bool dtype_is_narrow(int64_t dtype) { return dtype >= ONNX_E4M3 && dtype_bits(dtype); }
/* A float of 16 bits or more, which the IR computes with. */
static inline bool dtype_is_float(onnx_dtype dtype) { return element_is_float(dtype_element(dtype)); }
/* A narrower float. It can only be moved and converted. */
bool dtype_is_coded(onnx_dtype dtype);
bool dtype_is_unsigned(onnx_dtype dtype); /* bool and codes are */
/* The type that arithmetic is done in. */
onnx_dtype dtype_widened(onnx_dtype dtype);

/* Spreads `count` elements of 2 or 4 bits, which fill each byte from its low end, to a byte each. */
void unpack_elements(onnx_dtype dtype, const uint8_t *packed, size_t count, uint8_t *out_bytes);

#endif
