#include "instructions/formats.h"

#include <math.h>

ptx_type sum_type(ptx_type left, ptx_type right) {
  if ((left == U8 || left == S8) && (right == U8 || right == S8)) return S32;
  if ((left == E4M3 || left == E5M2) && (right == E4M3 || right == E5M2)) return F32;
  return left == right && (left == F16 || left == BF16 || left == TF32) ? F32 : NO_TYPE;
}

double float_decode(uint64_t bits, ptx_type type) {
  if (type_size(type) == 1) return byte_to_float((uint32_t)bits, type);
  if (type == F16) return f16_to_float((uint32_t)bits);
  if (type != F64) return float_from_bits((uint32_t)bits << (type == BF16 ? 16 : 0));
  double number;
  memcpy(&number, &bits, sizeof number);
  return number;
}

long double round_to_integer(long double number, rounding mode) {
  switch (mode) {
  case ROUND_EVEN: return rintl(number);
  case ROUND_ZERO: return truncl(number);
  case ROUND_DOWN: return floorl(number);
  default: return ceill(number);
  }
}

static long double round_to_format(long double number, int precision, int highest_exponent, rounding mode) {
  if (!isfinite(number) || number == 0) return number;
  int exponent = ilogbl(number);
  int last_place = (exponent > 1 - highest_exponent ? exponent : 1 - highest_exponent) - precision + 1;
  number = ldexpl(round_to_integer(ldexpl(number, -last_place), mode), last_place);
  if (number == 0 || ilogbl(number) <= highest_exponent) return number;
  bool away = mode == ROUND_EVEN || mode == (number > 0 ? ROUND_UP : ROUND_DOWN);
  return copysignl(away ? INFINITY : ldexpl(2 - ldexpl(1, 1 - precision), highest_exponent), number);
}

/* The nearest finite code, and of two the even one. */
static uint32_t encode_byte(long double number, ptx_type type) {
  if (isnan(number)) return 0x7f;
  const long double magnitude = fabsl(number);
  uint32_t code = 0;
  for (uint32_t bit = 0x40; bit; bit /= 2) {
    const uint32_t next = code | bit;
    const long double above = byte_to_float(next, type), middle = (above + byte_to_float(next - 1, type)) / 2;
    if (isfinite(above) && (magnitude > middle || (magnitude == middle && next % 2 == 0))) code = next;
  }
  return code | (signbit(number) ? 0x80 : 0);
}

uint64_t float_encode(long double number, ptx_type type, rounding mode) {
  if (type_size(type) == 1) return encode_byte(number, type);
  if (type == F16) return float_to_f16((float)round_to_format(number, 11, 15, mode));
  if (type == BF16) return float_to_bf16((float)round_to_format(number, 8, 127, mode));
  if (type == F32) return float_bits((float)round_to_format(number, 24, 127, mode));
  double rounded = (double)round_to_format(number, 53, 1023, mode);
  uint64_t bits;
  memcpy(&bits, &rounded, sizeof bits);
  return bits;
}
