/* Floating-point formats: their bits, and rounding to them. */
#ifndef INSTRUCTIONS_FORMATS_H
#define INSTRUCTIONS_FORMATS_H

#include "machine/lanes.h"

#include <string.h>

/* In the order of the modifiers that name them. */
typedef enum rounding { ROUND_EVEN, ROUND_ZERO, ROUND_DOWN, ROUND_UP } rounding;
#define FLOAT_ROUNDINGS "rn rz rm rp"
#define INTEGER_ROUNDINGS "rni rzi rmi rpi"

/* An instruction's mode: a rounding, and these. */
enum { MODE_ROUNDING = 3, MODE_FLUSH = 4, MODE_SATURATE = 8, MODE_INTEGRAL = 16, MODE_RELU = 32 };

INLINE float float_from_bits(uint32_t bits) {
  float number;
  memcpy(&number, &bits, sizeof number);
  return number;
}

INLINE uint32_t float_bits(float number) {
  uint32_t bits;
  memcpy(&bits, &number, sizeof bits);
  return bits;
}

INLINE uint32_t flush_subnormal(uint32_t bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }

/* Of the low 16 bits. */
INLINE float f16_to_float(uint32_t half) {
  uint32_t magnitude = (half & 0x7fff) << 13;
  uint32_t normal = magnitude + (magnitude >= 0x0f800000 ? 0x70000000 : 0x38000000);
  uint32_t subnormal = float_bits((float)(int32_t)(half & 0x3ff) * 0x1p-24f);
  return float_from_bits((half & 0x8000) << 16 | (magnitude < 0x00800000 ? subnormal : normal));
}

INLINE uint32_t float_to_f16(float number) {
  uint32_t bits = float_bits(number), magnitude = bits & 0x7fffffff;
  uint32_t normal = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  /* Next to one half, floats are as far apart as f16's subnormals, so the addition rounds. */
  uint32_t subnormal = float_bits(float_from_bits(magnitude) + 0.5f) - 0x3f000000;
  uint32_t half = magnitude < 0x38800000 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
  return magnitude > 0x7f800000 ? 0x7fff : half | (bits >> 16 & 0x8000);
}

INLINE uint32_t float_to_bf16(float number) {
  uint32_t bits = float_bits(number);
  return number != number ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

INLINE ptx_type element_type(ptx_type type) { return type == F16X2 ? F16 : type == BF16X2 ? BF16 : type; }

/* Exact and slow, for f16, bf16, f32 and f64. */
double float_decode(uint64_t bits, ptx_type type);
uint64_t float_encode(long double number, ptx_type type, rounding mode);
long double round_to_integer(long double number, rounding mode);

#endif
