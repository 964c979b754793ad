#include "frontend/onnx/float_codes.h"

#include <math.h>

/* A sign, an exponent and a mantissa. The code after the greatest is what an overflow gives. */
typedef struct float_format {
  int mantissa_bits, bias, greatest;
  int nan; /* the code that a NaN gets */
} float_format;

/* In the types that have one zero, the code of the other is their NaN. */
enum { SIGN_ALONE = 0x80 };

static float_format format_of(onnx_dtype dtype) {
  switch (dtype) {
  case ONNX_E4M3: return (float_format){3, 7, 0x7e, 0x7f};
  case ONNX_E4M3_UZ: return (float_format){3, 8, 0x7f, SIGN_ALONE};
  case ONNX_E5M2: return (float_format){2, 15, 0x7b, 0x7e};
  case ONNX_E5M2_UZ: return (float_format){2, 16, 0x7f, SIGN_ALONE};
  case ONNX_E2M1: return (float_format){1, 1, 0x7, 0x8}; /* which has no NaN, and takes -0 for it */
  default: return (float_format){0, 127, 0xfe, 0xff};
  }
}

static ir_value *with(node *n, ir_opcode opcode, ir_value *x, int64_t number) {
  return build_binary(n->b, opcode, x, build_int(n->b, x->type, number));
}

static ir_value *holds(node *n, cmpi_predicate predicate, ir_value *x, int64_t number) {
  return build_cmpi(n->b, predicate, x, build_int(n->b, x->type, number));
}

static ir_value *replaced(node *n, ir_value *x, ir_value *condition, int64_t number) {
  return build_select(n->b, condition, build_int(n->b, x->type, number), x);
}

static ir_value *bits_as(node *n, ir_value *x, ir_element element) {
  return build_cast(n->b, OP_BITCAST, x, element);
}

ir_value *decode_float(node *n, ir_value *code, onnx_dtype from) {
  enum { QUIET_NAN = 0x7fc00000, LEAST_POWER = 0x400000 };
  if (from == ONNX_E5M2) {
    ir_value *half = with(n, OP_SHLI, build_cast(n->b, OP_EXTUI, code, ELEMENT_I16), 8);
    return scalar_widen(n, bits_as(n, half, ELEMENT_F16));
  }
  const float_format format = format_of(from);
  ir_value *wide = build_cast(n->b, from == ONNX_E8M0 ? OP_EXTUI : OP_EXTSI, code, ELEMENT_I32);
  if (from == ONNX_E8M0) {
    ir_value *power = with(n, OP_MAXSI, with(n, OP_SHLI, wide, 23), LEAST_POWER);
    return bits_as(n, replaced(n, power, holds(n, CMPI_EQ, wide, format.nan), QUIET_NAN), ELEMENT_F32);
  }
  ir_value *magnitude = with(n, OP_ANDI, wide, (1 << (dtype_bits(from) - 1)) - 1);
  ir_value *bits =
      with(n, OP_ADDI, with(n, OP_SHLI, magnitude, 23 - format.mantissa_bits), (127 - format.bias) << 23);
  /* A subnormal code has now been read as x, but means 2x less the least normal number. That is the smaller
   * of the two for those codes alone. */
  ir_value *x = bits_as(n, bits, ELEMENT_F32), *small = plus(n, x, shifted(n, x, -ldexp(1, 1 - format.bias)));
  bits = build_binary(n->b, OP_MINSI, bits, bits_as(n, small, ELEMENT_I32));
  ir_value *sign = with(n, OP_ANDI, from == ONNX_E2M1 ? with(n, OP_SHLI, wide, 28) : wide, INT32_MIN);
  bits = build_binary(n->b, OP_ORI, bits, sign);
  if (from == ONNX_E4M3) bits = replaced(n, bits, holds(n, CMPI_EQ, magnitude, format.nan), QUIET_NAN);
  if (format.nan == SIGN_ALONE) bits = replaced(n, bits, holds(n, CMPI_EQ, wide, INT8_MIN), QUIET_NAN);
  return bits_as(n, bits, ELEMENT_F32);
}

/* The float that is encoded. */
typedef struct wide_float {
  ir_value *absolute, *magnitude; /* as a float, and its bits */
  int mantissa_bits, bias;
} wide_float;

/* The least power, 2^-127, is subnormal as an f32. Doubling such a mantissa puts it where a normal one is. */
static ir_value *encode_power(node *n, const wide_float *x, float_rounding rounding) {
  const int64_t unit = INT64_C(1) << x->mantissa_bits;
  ir_value *raised = with(n, OP_ADDI, with(n, OP_SHLI, x->magnitude, 1), -unit);
  ir_value *bits = build_select(n->b, holds(n, CMPI_SLT, x->magnitude, unit), raised, x->magnitude);
  bits = with(n, OP_ADDI, bits, (127 - x->bias) * unit);
  const int64_t carry = rounding.direction == ROUND_UP     ? unit - 1
                        : rounding.direction == ROUND_DOWN ? 0
                                                           : unit / 2;
  ir_value *code = with(n, OP_SHRUI, with(n, OP_ADDI, with(n, OP_MAXSI, bits, 0), carry), x->mantissa_bits);
  return rounding.overflows ? replaced(n, code, holds(n, CMPI_SLT, bits, 0), format_of(ONNX_E8M0).nan) : code;
}

static ir_value *encode_magnitude(node *n, const wide_float *x, float_format format) {
  const int dropped = x->mantissa_bits - format.mantissa_bits;
  ir_value *is_odd = with(n, OP_ANDI, with(n, OP_SHRUI, x->magnitude, dropped), 1);
  ir_value *code = with(n, OP_ADDI, x->magnitude, (INT64_C(1) << (dropped - 1)) - 1);
  code = with(n, OP_SHRUI, build_binary(n->b, OP_ADDI, code, is_odd), dropped);
  code = with(n, OP_SUBI, code, (int64_t)(x->bias - format.bias) << format.mantissa_bits);
  ir_value *steps =
      apply(n, OP_ROUNDEVEN, scaled(n, x->absolute, ldexp(1, format.bias - 1 + format.mantissa_bits)));
  ir_value *is_subnormal = is_below(n, x->absolute, ldexp(1, 1 - format.bias));
  return build_select(n->b, is_subnormal, build_cast(n->b, OP_FPTOSI, steps, code->type->element), code);
}

ir_value *encode_float(node *n, ir_value *x, onnx_dtype to, float_rounding rounding) {
  const bool is_double = x->type->element == ELEMENT_F64;
  const float_format format = format_of(to);
  ir_value *bits = bits_as(n, x, is_double ? ELEMENT_I64 : ELEMENT_I32), *absolute = apply(n, OP_ABSF, x);
  const wide_float wide = {absolute, bits_as(n, absolute, bits->type->element), is_double ? 52 : 23,
                           is_double ? 1023 : 127};
  ir_value *code = to == ONNX_E8M0 ? encode_power(n, &wide, rounding) : encode_magnitude(n, &wide, format);
  code = with(n, OP_MINSI, code, format.greatest + (rounding.overflows && to != ONNX_E2M1));
  if (to != ONNX_E8M0) {
    ir_value *is_negative = holds(n, CMPI_SLT, bits, 0);
    if (format.nan == SIGN_ALONE) is_negative = build_and(n->b, is_negative, holds(n, CMPI_NE, code, 0));
    code = build_select(n->b, is_negative, with(n, OP_ORI, code, 1 << (dtype_bits(to) - 1)), code);
  }
  code = replaced(n, code, build_cmpf(n->b, CMPF_UNO, x, x), format.nan);
  return build_cast(n->b, OP_TRUNCI, code, ELEMENT_I8);
}
