#include "frontend/onnx/dtype.h"

#include <string.h>

static const struct {
  const char *name;
  int bits;
  ir_element element;
  enum { SIGNED, UNSIGNED, CODED } kind;
} dtypes[] = {{.name = "undefined"},
              {"float32", 32, ELEMENT_F32, SIGNED},
              {"uint8", 8, ELEMENT_I8, UNSIGNED},
              {"int8", 8, ELEMENT_I8, SIGNED},
              {"uint16", 16, ELEMENT_I16, UNSIGNED},
              {"int16", 16, ELEMENT_I16, SIGNED},
              {"int32", 32, ELEMENT_I32, SIGNED},
              {"int64", 64, ELEMENT_I64, SIGNED},
              {.name = "string"},
              {"bool", 8, ELEMENT_I1, UNSIGNED},
              {"float16", 16, ELEMENT_F16, SIGNED},
              {"float64", 64, ELEMENT_F64, SIGNED},
              {"uint32", 32, ELEMENT_I32, UNSIGNED},
              {"uint64", 64, ELEMENT_I64, UNSIGNED},
              {.name = "complex64"},
              {.name = "complex128"},
              {"bfloat16", 16, ELEMENT_BF16, SIGNED},
              {"float8_e4m3fn", 8, ELEMENT_I8, CODED},
              {"float8_e4m3fnuz", 8, ELEMENT_I8, CODED},
              {"float8_e5m2", 8, ELEMENT_I8, CODED},
              {"float8_e5m2fnuz", 8, ELEMENT_I8, CODED},
              {"uint4", 4, ELEMENT_I8, UNSIGNED},
              {"int4", 4, ELEMENT_I8, SIGNED},
              {"float4_e2m1fn", 4, ELEMENT_I8, CODED},
              {"float8_e8m0fnu", 8, ELEMENT_I8, CODED},
              {"uint2", 2, ELEMENT_I8, UNSIGNED},
              {"int2", 2, ELEMENT_I8, SIGNED},
              {.name = "float6_e2m3fn"},
              {.name = "float6_e3m2fn"}};

const char *onnx_dtype_name(int64_t dtype) {
  return (uint64_t)dtype < COUNT_OF(dtypes) ? dtypes[dtype].name : "unknown";
}

int dtype_bits(int64_t dtype) { return (uint64_t)dtype < COUNT_OF(dtypes) ? dtypes[dtype].bits : 0; }
ir_element dtype_element(onnx_dtype dtype) { return dtypes[dtype].element; }
bool dtype_is_coded(onnx_dtype dtype) { return dtypes[dtype].kind == CODED; }
bool dtype_is_unsigned(onnx_dtype dtype) { return dtypes[dtype].kind != SIGNED; }

onnx_dtype dtype_widened(onnx_dtype dtype) {
  return dtype == ONNX_FLOAT16 || dtype == ONNX_BFLOAT16 ? ONNX_FLOAT : dtype;
}

/* Eight elements at a time move apart within a word, by halves, and then take their signs together. */
void unpack_elements(onnx_dtype dtype, const uint8_t *packed, size_t count, uint8_t *out_bytes) {
  const size_t bits = (size_t)dtype_bits(dtype);
  const uint64_t ones = UINT64_C(0x0101010101010101), mask = (UINT64_C(1) << bits) - 1;
  const uint64_t fours = ((UINT64_C(1) << 4 * bits) - 1) * UINT64_C(0x100000001),
                 twos = ((UINT64_C(1) << 2 * bits) - 1) * UINT64_C(0x1000100010001),
                 extension = dtype_is_unsigned(dtype) ? 0 : UINT8_MAX - mask;
  for (size_t at = 0; at < count; at += 8, packed += bits) {
    uint32_t eight = 0;
    if (count - at >= 16)
      memcpy(&eight, packed, sizeof eight);
    else
      memcpy(&eight, packed, ((count - at < 8 ? count - at : 8) * bits + 7) / 8);
    uint64_t word = eight & ((UINT64_C(1) << 8 * bits) - 1);
    word = (word | word << (32 - 4 * bits)) & fours;
    word = (word | word << (16 - 2 * bits)) & twos;
    word = (word | word << (8 - bits)) & mask * ones;
    word |= (word >> (bits - 1) & ones) * extension;
    if (count - at >= 8)
      memcpy(out_bytes + at, &word, sizeof word);
    else
      memcpy(out_bytes + at, &word, count - at);
  }
}
