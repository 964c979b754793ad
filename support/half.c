#include "support/half.h"

#include <string.h>

static float float_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

float f16_to_float(uint16_t bits) {
  uint32_t magnitude = bits & 0x7fffU;
  float value = magnitude >= 0x7c00   ? float_from_bits(0x7f800000U | magnitude << 13)
                : magnitude >= 0x0400 ? float_from_bits((magnitude << 13) + (112U << 23))
                                      : (float)magnitude * 0x1p-24F;
  return bits & 0x8000 ? -value : value;
}

float bf16_to_float(uint16_t bits) { return float_from_bits((uint32_t)bits << 16); }

static uint16_t narrow(double value, int fraction_bits) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  const uint64_t sign = bits >> 48 & 0x8000, fraction = bits & ((1ULL << 52) - 1);
  const uint64_t infinity = 0x7fffU >> fraction_bits << fraction_bits;
  const int biased = (int)(bits >> 52 & 0x7ff);
  if (biased == 0x7ff) return (uint16_t)(sign | infinity | (fraction ? 1U << (fraction_bits - 1) : 0));

  int exponent = biased - 1023 + (1 << (14 - fraction_bits)) - 1;
  int dropped = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > 54) return (uint16_t)sign;
  uint64_t significand = fraction | 1ULL << 52;
  uint64_t kept = (significand + (1ULL << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  /* The leading one, and a carry out of the rounding, add themselves to the exponent. */
  uint64_t magnitude = kept + (exponent < 1 ? 0 : (uint64_t)(exponent - 1) << fraction_bits);
  return (uint16_t)(sign | (magnitude < infinity ? magnitude : infinity));
}

uint16_t f16_from_double(double value) { return narrow(value, 10); }

uint16_t bf16_from_double(double value) { return narrow(value, 7); }
