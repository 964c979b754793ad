#include "frontend/tensor/scalar.h"

#include <math.h>

/* A sign, an exponent and a mantissa. The code after the greatest is what an overflow gives. */
typedef struct float_format {
  int mantissa_bits, bias, greatest;
  int nan; /* the code that a NaN gets */
} float_format;

/* In the types that have one zero, the code of the other is their NaN. */
enum { SIGN_ALONE = 0x80 };

static float_format format_of(data_type dtype) {
  switch (dtype) {
  case DTYPE_E4M3: return (float_format){3, 7, 0x7e, 0x7f};
  case DTYPE_E4M3_UZ: return (float_format){3, 8, 0x7f, SIGN_ALONE};
  case DTYPE_E5M2: return (float_format){2, 15, 0x7b, 0x7e};
  case DTYPE_E5M2_UZ: return (float_format){2, 16, 0x7f, SIGN_ALONE};
  /* These three have no NaN, and take -0 for it. */
  case DTYPE_E2M1: return (float_format){1, 1, 0x7, 0x8};
  case DTYPE_E2M3: return (float_format){3, 1, 0x1f, 0x20};
  case DTYPE_E3M2: return (float_format){2, 3, 0x1f, 0x20};
  default: return (float_format){0, 127, 0xfe, 0xff};
  }
}

double real_of_code(data_type dtype, int code) {
  const float_format format = format_of(dtype);
  if (dtype_bits(dtype) == 8 && code == format.nan) return NAN;
  if (dtype == DTYPE_E8M0) return ldexp(1, code - format.bias);
  const int sign = 1 << (dtype_bits(dtype) - 1), magnitude = code & (sign - 1),
            unit = 1 << format.mantissa_bits;
  const int exponent = magnitude < unit ? 1 : magnitude / unit;
  double real = ldexp(magnitude - (exponent - 1) * unit, exponent - format.bias - format.mantissa_bits);
  if (magnitude > format.greatest) real = dtype == DTYPE_E5M2 && magnitude % unit == 0 ? INFINITY : NAN;
  return code & sign ? -real : real;
}

static ir_value *with(builder *t, ir_opcode opcode, ir_value *x, int64_t number) {
  return build_binary(t->b, opcode, x, build_int(t->b, x->type, number));
}

static ir_value *holds(builder *t, cmpi_predicate predicate, ir_value *x, int64_t number) {
  return build_cmpi(t->b, predicate, x, build_int(t->b, x->type, number));
}

static ir_value *replaced(builder *t, ir_value *x, ir_value *condition, int64_t number) {
  return build_select(t->b, condition, build_int(t->b, x->type, number), x);
}

static ir_value *bits_as(builder *t, ir_value *x, ir_element element) {
  return build_cast(t->b, OP_BITCAST, x, element);
}

ir_value *decode_float(builder *t, ir_value *code, data_type from) {
  enum { QUIET_NAN = 0x7fc00000, LEAST_POWER = 0x400000 };
  if (from == DTYPE_E5M2) {
    ir_value *half = with(t, OP_SHLI, build_cast(t->b, OP_EXTUI, code, ELEMENT_I16), 8);
    return scalar_widen(t, bits_as(t, half, ELEMENT_F16));
  }
  const float_format format = format_of(from);
  ir_value *wide = build_cast(t->b, from == DTYPE_E8M0 ? OP_EXTUI : OP_EXTSI, code, ELEMENT_I32);
  if (from == DTYPE_E8M0) {
    ir_value *power = with(t, OP_MAXSI, with(t, OP_SHLI, wide, 23), LEAST_POWER);
    return bits_as(t, replaced(t, power, holds(t, CMPI_EQ, wide, format.nan), QUIET_NAN), ELEMENT_F32);
  }
  ir_value *magnitude = with(t, OP_ANDI, wide, (1 << (dtype_bits(from) - 1)) - 1);
  ir_value *bits =
      with(t, OP_ADDI, with(t, OP_SHLI, magnitude, 23 - format.mantissa_bits), (127 - format.bias) << 23);
  /* A subnormal code has now been read as x, but means 2x less the least normal number. That is the smaller
   * of the two for those codes alone. */
  ir_value *x = bits_as(t, bits, ELEMENT_F32), *small = plus(t, x, shifted(t, x, -ldexp(1, 1 - format.bias)));
  bits = build_binary(t->b, OP_MINSI, bits, bits_as(t, small, ELEMENT_I32));
  ir_value *sign = with(
      t, OP_ANDI, dtype_bits(from) < 8 ? with(t, OP_SHLI, wide, 32 - dtype_bits(from)) : wide, INT32_MIN);
  bits = build_binary(t->b, OP_ORI, bits, sign);
  if (from == DTYPE_E4M3) bits = replaced(t, bits, holds(t, CMPI_EQ, magnitude, format.nan), QUIET_NAN);
  if (format.nan == SIGN_ALONE) bits = replaced(t, bits, holds(t, CMPI_EQ, wide, INT8_MIN), QUIET_NAN);
  return bits_as(t, bits, ELEMENT_F32);
}

/* The float that is encoded. */
typedef struct wide_float {
  ir_value *absolute, *magnitude; /* as a float, and its bits */
  int mantissa_bits, bias;
} wide_float;

/* The least power, 2^-127, is subnormal as an f32. Doubling such a mantissa puts it where a normal one is. */
static ir_value *encode_power(builder *t, const wide_float *x, float_rounding rounding) {
  const int64_t unit = INT64_C(1) << x->mantissa_bits;
  ir_value *raised = with(t, OP_ADDI, with(t, OP_SHLI, x->magnitude, 1), -unit);
  ir_value *bits = build_select(t->b, holds(t, CMPI_SLT, x->magnitude, unit), raised, x->magnitude);
  bits = with(t, OP_ADDI, bits, (127 - x->bias) * unit);
  const int64_t carry = rounding.direction == ROUND_UP     ? unit - 1
                        : rounding.direction == ROUND_DOWN ? 0
                                                           : unit / 2;
  ir_value *code = with(t, OP_SHRUI, with(t, OP_ADDI, with(t, OP_MAXSI, bits, 0), carry), x->mantissa_bits);
  return rounding.overflows ? replaced(t, code, holds(t, CMPI_SLT, bits, 0), format_of(DTYPE_E8M0).nan)
                            : code;
}

static ir_value *encode_magnitude(builder *t, const wide_float *x, float_format format) {
  const int dropped = x->mantissa_bits - format.mantissa_bits;
  ir_value *is_odd = with(t, OP_ANDI, with(t, OP_SHRUI, x->magnitude, dropped), 1);
  ir_value *code = with(t, OP_ADDI, x->magnitude, (INT64_C(1) << (dropped - 1)) - 1);
  code = with(t, OP_SHRUI, build_binary(t->b, OP_ADDI, code, is_odd), dropped);
  code = with(t, OP_SUBI, code, (int64_t)(x->bias - format.bias) << format.mantissa_bits);
  ir_value *steps =
      apply(t, OP_ROUNDEVEN, scaled(t, x->absolute, ldexp(1, format.bias - 1 + format.mantissa_bits)));
  ir_value *is_subnormal = is_below(t, x->absolute, ldexp(1, 1 - format.bias));
  return build_select(t->b, is_subnormal, build_cast(t->b, OP_FPTOSI, steps, code->type->element), code);
}

ir_value *encode_float(builder *t, ir_value *x, data_type to, float_rounding rounding) {
  const bool is_double = x->type->element == ELEMENT_F64;
  const float_format format = format_of(to);
  ir_value *bits = bits_as(t, x, is_double ? ELEMENT_I64 : ELEMENT_I32), *absolute = apply(t, OP_ABSF, x);
  const wide_float wide = {absolute, bits_as(t, absolute, bits->type->element), is_double ? 52 : 23,
                           is_double ? 1023 : 127};
  ir_value *code = to == DTYPE_E8M0 ? encode_power(t, &wide, rounding) : encode_magnitude(t, &wide, format);
  code = with(t, OP_MINSI, code, format.greatest + (rounding.overflows && dtype_bits(to) == 8));
  if (to != DTYPE_E8M0) {
    ir_value *is_negative = holds(t, CMPI_SLT, bits, 0);
    if (format.nan == SIGN_ALONE) is_negative = build_and(t->b, is_negative, holds(t, CMPI_NE, code, 0));
    code = build_select(t->b, is_negative, with(t, OP_ORI, code, 1 << (dtype_bits(to) - 1)), code);
  }
  code = replaced(t, code, build_cmpf(t->b, CMPF_UNO, x, x), format.nan);
  return build_cast(t->b, OP_TRUNCI, code, ELEMENT_I8);
}
