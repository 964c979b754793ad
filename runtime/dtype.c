#include "runtime/dtype.h"

#include <stddef.h>

static const struct {
  const char *name;
  uint32_t bytes;
} dtypes[] = {[TW_FLOAT32] = {"float32", 4},
              [TW_UINT8] = {"uint8", 1},
              [TW_INT8] = {"int8", 1},
              [TW_UINT16] = {"uint16", 2},
              [TW_INT16] = {"int16", 2},
              [TW_INT32] = {"int32", 4},
              [TW_INT64] = {"int64", 8},
              [TW_BOOL] = {"bool", 1},
              [TW_FLOAT16] = {"float16", 2},
              [TW_FLOAT64] = {"float64", 8},
              [TW_UINT32] = {"uint32", 4},
              [TW_UINT64] = {"uint64", 8},
              [TW_BFLOAT16] = {"bfloat16", 2},
              [TW_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
              [TW_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1},
              [TW_FLOAT8_E5M2] = {"float8_e5m2", 1},
              [TW_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1},
              [TW_UINT4] = {"uint4", 1},
              [TW_INT4] = {"int4", 1},
              [TW_FLOAT4_E2M1FN] = {"float4_e2m1fn", 1},
              [TW_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", 1},
              [TW_UINT2] = {"uint2", 1},
              [TW_INT2] = {"int2", 1},
              [TW_FLOAT6_E2M3FN] = {"float6_e2m3fn", 1},
              [TW_FLOAT6_E3M2FN] = {"float6_e3m2fn", 1}};

const char *tensor_dtype_name(int32_t dtype) {
  return (size_t)dtype < sizeof dtypes / sizeof *dtypes ? dtypes[dtype].name : NULL;
}

uint32_t tensor_dtype_bytes(int32_t dtype) { return tensor_dtype_name(dtype) ? dtypes[dtype].bytes : 0; }
