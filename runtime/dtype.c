#include "runtime/dtype.h"

#include <stddef.h>

static const struct {
  const char *name;
  uint32_t bytes;
} dtypes[TW_BFLOAT16 + 1] = {
    [TW_FLOAT32] = {"float32", 4},  [TW_UINT8] = {"uint8", 1},   [TW_INT8] = {"int8", 1},
    [TW_UINT16] = {"uint16", 2},    [TW_INT16] = {"int16", 2},   [TW_INT32] = {"int32", 4},
    [TW_INT64] = {"int64", 8},      [TW_BOOL] = {"bool", 1},     [TW_FLOAT16] = {"float16", 2},
    [TW_FLOAT64] = {"float64", 8},  [TW_UINT32] = {"uint32", 4}, [TW_UINT64] = {"uint64", 8},
    [TW_BFLOAT16] = {"bfloat16", 2}};

const char *tensor_dtype_name(int32_t dtype) {
  return dtype >= 0 && dtype <= TW_BFLOAT16 ? dtypes[dtype].name : NULL;
}

uint32_t tensor_dtype_bytes(int32_t dtype) { return tensor_dtype_name(dtype) ? dtypes[dtype].bytes : 0; }
