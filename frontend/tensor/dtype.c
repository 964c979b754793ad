#include "frontend/tensor/dtype.h"

#include "midend/text/number.h"

#include <string.h>

static const struct {
  const char *name;
  int bits;
  ir_element element;
  enum { SIGNED, UNSIGNED, CODED } kind;
} dtypes[] = {
#define DTYPE(id, number, name, bits, element, kind) [number] = {name, bits, ELEMENT_##element, kind},
#include "frontend/tensor/dtypes.def"
};

const char *dtype_name(int64_t dtype) {
  return (uint64_t)dtype < COUNT_OF(dtypes) ? dtypes[dtype].name : "unknown";
}

int dtype_bits(int64_t dtype) { return (uint64_t)dtype < COUNT_OF(dtypes) ? dtypes[dtype].bits : 0; }
ir_element dtype_element(data_type dtype) { return dtypes[dtype].element; }
bool dtype_is_coded(data_type dtype) { return dtypes[dtype].kind == CODED; }
bool dtype_is_unsigned(data_type dtype) { return dtypes[dtype].kind != SIGNED; }

data_type dtype_widened(data_type dtype) {
  return dtype == DTYPE_F16 || dtype == DTYPE_BF16 ? DTYPE_F32 : dtype;
}

static void unpack_sextets(const uint8_t *packed, size_t count, uint8_t *out_bytes) {
  for (size_t i = 0; i < count; i++) {
    const uint8_t *first = packed + i / 4 * 3 + i % 4 * 6 / 8;
    const unsigned shift = i % 4 * 6 % 8;
    out_bytes[i] = (first[0] | (shift > 2 ? first[1] << 8 : 0)) >> shift & 0x3f;
  }
}

/* Eight elements at a time move apart within a word, by halves, and then take their signs together. */
void unpack_elements(data_type dtype, const uint8_t *packed, size_t count, uint8_t *out_bytes) {
  const size_t bits = (size_t)dtype_bits(dtype);
  if (bits == 6) {
    unpack_sextets(packed, count, out_bytes);
    return;
  }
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

data_type dtype_for_reals(data_type dtype) {
  return dtype_is_float(dtype) ? dtype : dtype_bytes(dtype) < 4 ? DTYPE_F32 : DTYPE_F64;
}

int64_t stored_int(data_type dtype, const uint8_t *data, size_t position) {
  size_t width = (size_t)dtype_bytes(dtype), unused_bits = 64 - (size_t)dtype_bits(dtype);
  uint64_t bits = 0;
  memcpy(&bits, data + position * width, width);
  bits <<= unused_bits;
  return dtype_is_unsigned(dtype) ? (int64_t)(bits >> unused_bits) : (int64_t)bits >> unused_bits;
}

double stored_real(data_type dtype, const uint8_t *data, size_t position) {
  const int64_t bits = stored_int(dtype, data, position);
  if (dtype_is_float(dtype)) return number_real_of_bits(dtype_element(dtype), (uint64_t)bits);
  if (dtype_is_coded(dtype)) return real_of_code(dtype, (int)bits);
  return dtype == DTYPE_U64 ? (double)(uint64_t)bits : (double)bits;
}
