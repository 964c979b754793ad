#include "midend/ir/float_codes.h"

#include <math.h>

static bool has_infinity(float_format format) { return format.greatest == E5M2_FORMAT.greatest; }

double real_in_format(float_format format, int code) {
  if (format.bits == 8 && code == format.nan) return NAN;
  if (!format.mantissa_bits) return ldexp(1, code - format.bias);
  const int sign = 1 << (format.bits - 1), magnitude = code & (sign - 1), unit = 1 << format.mantissa_bits;
  const int exponent = magnitude < unit ? 1 : magnitude / unit;
  double real = ldexp(magnitude - (exponent - 1) * unit, exponent - format.bias - format.mantissa_bits);
  if (magnitude > format.greatest) real = has_infinity(format) && magnitude % unit == 0 ? INFINITY : NAN;
  return code & sign ? -real : real;
}

int code_in_format(float_format format, double real) {
  if (isnan(real)) return format.nan;
  const double magnitude = fmin(fabs(real), real_in_format(format, format.greatest));
  const int exponent = ilogb(fmax(magnitude, ldexp(1, 1 - format.bias)));
  const int steps = (int)nearbyint(ldexp(magnitude, format.mantissa_bits - exponent));
  return (signbit(real) ? SIGN_ALONE : 0) | (steps + ((exponent + format.bias - 1) << format.mantissa_bits));
}

static ir_value *with(ir_builder *b, ir_opcode opcode, ir_value *x, int64_t number) {
  return build_binary(b, opcode, x, build_int(b, x->type, number));
}

static ir_value *with_real(ir_builder *b, ir_opcode opcode, ir_value *x, double number) {
  return build_binary(b, opcode, x, build_float(b, x->type, number));
}

static ir_value *holds(ir_builder *b, cmpi_predicate predicate, ir_value *x, int64_t number) {
  return build_cmpi(b, predicate, x, build_int(b, x->type, number));
}

static ir_value *replaced(ir_builder *b, ir_value *x, ir_value *condition, int64_t number) {
  return build_select(b, condition, build_int(b, x->type, number), x);
}

static ir_value *bits_as(ir_builder *b, ir_value *x, ir_element element) {
  return build_cast(b, OP_BITCAST, x, element);
}

ir_value *build_float_decoding(ir_builder *b, ir_value *code, float_format format) {
  enum { QUIET_NAN = 0x7fc00000, LEAST_POWER = 0x400000 };
  if (has_infinity(format)) {
    ir_value *half = with(b, OP_SHLI, build_cast(b, OP_EXTUI, code, ELEMENT_I16), 8);
    return build_float_cast(b, bits_as(b, half, ELEMENT_F16), ELEMENT_F32);
  }
  ir_value *wide = build_cast(b, !format.mantissa_bits ? OP_EXTUI : OP_EXTSI, code, ELEMENT_I32);
  if (!format.mantissa_bits) {
    ir_value *power = with(b, OP_MAXSI, with(b, OP_SHLI, wide, 23), LEAST_POWER);
    return bits_as(b, replaced(b, power, holds(b, CMPI_EQ, wide, format.nan), QUIET_NAN), ELEMENT_F32);
  }
  ir_value *magnitude = with(b, OP_ANDI, wide, (1 << (format.bits - 1)) - 1);
  ir_value *bits =
      with(b, OP_ADDI, with(b, OP_SHLI, magnitude, 23 - format.mantissa_bits), (127 - format.bias) << 23);
  /* A subnormal code has now been read as x, but means 2x less the least normal number. That is the smaller
   * of the two for those codes alone. */
  ir_value *x = bits_as(b, bits, ELEMENT_F32),
           *small = build_binary(b, OP_ADDF, x, with_real(b, OP_ADDF, x, -ldexp(1, 1 - format.bias)));
  bits = build_binary(b, OP_MINSI, bits, bits_as(b, small, ELEMENT_I32));
  ir_value *sign =
      with(b, OP_ANDI, format.bits < 8 ? with(b, OP_SHLI, wide, 32 - format.bits) : wide, INT32_MIN);
  bits = build_binary(b, OP_ORI, bits, sign);
  if (format.nan == E4M3_FORMAT.nan)
    bits = replaced(b, bits, holds(b, CMPI_EQ, magnitude, format.nan), QUIET_NAN);
  if (format.nan == SIGN_ALONE) bits = replaced(b, bits, holds(b, CMPI_EQ, wide, INT8_MIN), QUIET_NAN);
  return bits_as(b, bits, ELEMENT_F32);
}

/* The float that is encoded. */
typedef struct wide_float {
  ir_value *absolute, *magnitude; /* as a float, and its bits */
  int mantissa_bits, bias;
} wide_float;

/* The least power, 2^-127, is subnormal as an f32. Doubling such a mantissa puts it where a normal one is. */
static ir_value *encode_power(ir_builder *b, const wide_float *x, float_format format,
                              float_rounding rounding) {
  const int64_t unit = INT64_C(1) << x->mantissa_bits;
  ir_value *raised = with(b, OP_ADDI, with(b, OP_SHLI, x->magnitude, 1), -unit);
  ir_value *bits = build_select(b, holds(b, CMPI_SLT, x->magnitude, unit), raised, x->magnitude);
  bits = with(b, OP_ADDI, bits, (127 - x->bias) * unit);
  const int64_t carry = rounding.direction == ROUND_UP     ? unit - 1
                        : rounding.direction == ROUND_DOWN ? 0
                                                           : unit / 2;
  ir_value *code = with(b, OP_SHRUI, with(b, OP_ADDI, with(b, OP_MAXSI, bits, 0), carry), x->mantissa_bits);
  return rounding.overflows ? replaced(b, code, holds(b, CMPI_SLT, bits, 0), format.nan) : code;
}

static ir_value *encode_magnitude(ir_builder *b, const wide_float *x, float_format format) {
  const int dropped = x->mantissa_bits - format.mantissa_bits;
  ir_value *is_odd = with(b, OP_ANDI, with(b, OP_SHRUI, x->magnitude, dropped), 1);
  ir_value *code = with(b, OP_ADDI, x->magnitude, (INT64_C(1) << (dropped - 1)) - 1);
  code = with(b, OP_SHRUI, build_binary(b, OP_ADDI, code, is_odd), dropped);
  code = with(b, OP_SUBI, code, (int64_t)(x->bias - format.bias) << format.mantissa_bits);
  /* A float's low bits count the steps once they are its last place. */
  ir_value *steps = with_real(
      b, OP_ADDF, with_real(b, OP_MULF, x->absolute, ldexp(1, format.bias - 1 + format.mantissa_bits)),
      ldexp(1, x->mantissa_bits));
  ir_value *is_subnormal =
      build_cmpf(b, CMPF_OLT, x->absolute, build_float(b, x->absolute->type, ldexp(1, 1 - format.bias)));
  return build_select(b, is_subnormal,
                      with(b, OP_SUBI, bits_as(b, steps, code->type->element),
                           (int64_t)(x->bias + x->mantissa_bits) << x->mantissa_bits),
                      code);
}

ir_value *build_float_encoding(ir_builder *b, ir_value *x, float_format format, float_rounding rounding) {
  const bool is_double = x->type->element == ELEMENT_F64;
  ir_value *bits = bits_as(b, x, is_double ? ELEMENT_I64 : ELEMENT_I32),
           *absolute = build_unary(b, OP_ABSF, x);
  const wide_float wide = {absolute, bits_as(b, absolute, bits->type->element), is_double ? 52 : 23,
                           is_double ? 1023 : 127};
  ir_value *code =
      !format.mantissa_bits ? encode_power(b, &wide, format, rounding) : encode_magnitude(b, &wide, format);
  code = with(b, OP_MINSI, code, format.greatest + (rounding.overflows && format.bits == 8));
  if (format.mantissa_bits) {
    ir_value *is_negative = holds(b, CMPI_SLT, bits, 0);
    if (format.nan == SIGN_ALONE) is_negative = build_and(b, is_negative, holds(b, CMPI_NE, code, 0));
    code = build_select(b, is_negative, with(b, OP_ORI, code, 1 << (format.bits - 1)), code);
  }
  code = replaced(b, code, build_cmpf(b, CMPF_UNO, x, x), format.nan);
  return build_cast(b, OP_TRUNCI, code, ELEMENT_I8);
}
