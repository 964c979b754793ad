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

/* Of the low 8 bits, which are a u8, an s8 or an 8-bit float. */
INLINE float byte_to_float(uint32_t byte, ptx_type type) {
  if (type == U8) return (float)(byte & 0xff);
  if (type == S8) return (float)((int32_t)(byte << 24) >> 24);
  if (type == E5M2) return f16_to_float(byte << 8);
  const uint32_t magnitude = byte & 0x7f;
  return 256 * f16_to_float((byte & 0x80) << 8 | (magnitude == 0x7f ? 0x7e00 : magnitude << 7));
}

/* A Tensor Core's sum of 8-bit floats keeps 13 bits of its fraction, as measured on Ada and Hopper. */
INLINE float shorten_sum(float sum) { return float_from_bits(float_bits(sum) & 0xfffffc00); }

INLINE ptx_type element_type(ptx_type type) {
  return type == F16X2 ? F16 : type == BF16X2 ? BF16 : type == E4M3X2 ? E4M3 : type == E5M2X2 ? E5M2 : type;
}

/* The type in which a matrix instruction sums products of these two, or NO_TYPE if it has no such form. */
ptx_type sum_type(ptx_type left, ptx_type right);

/* Exact and slow. An 8-bit float saturates. */
double float_decode(uint64_t bits, ptx_type type);
uint64_t float_encode(long double number, ptx_type type, rounding mode);
long double round_to_integer(long double number, rounding mode);

#endif
