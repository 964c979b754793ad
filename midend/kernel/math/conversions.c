/* Conversions to and from the 16-bit floats in integer ops, and from floats to integers with saturation. */
#include "midend/kernel/math/expansions.h"

#include <math.h>

enum {
  F16_DROPPED_BITS = 13,
  F16_REBIAS = (127 - 15) << 23,
  F16_SIGN = 0x8000,
  F16_INFINITY = 0x7c00,
  F16_NAN = 0x7e00,
  F16_FIRST_NORMAL = 0x0400,
  BF16_NAN = 0x7fc0
};

static ir_value *widen_f16(formula *f, ir_value *bits) {
  ir_builder *b = f->b;
  ir_value *size = with_int(b, bits, OP_ANDI, F16_SIGN - 1);
  ir_value *normal = with_int(b, with_int(b, size, OP_SHLI, F16_DROPPED_BITS), OP_ADDI, F16_REBIAS);
  ir_value *is_finite = compare_int(b, size, CMPI_SLT, F16_INFINITY);
  ir_value *result =
      from_bits(f, build_select(b, is_finite, normal, with_int(b, normal, OP_ADDI, F16_REBIAS)));
  ir_value *units = from_small_int(f, size), *subnormal = times(f, units, number(f, 0x1p-24));
  result = choose(f, compare_int(b, size, CMPI_SLT, F16_FIRST_NORMAL), subnormal, result);
  return with_sign_of(f, result, from_bits(f, with_int(b, bits, OP_SHLI, 16)));
}

static ir_value *shift_right_to_even(ir_builder *b, ir_value *bits, int count) {
  ir_value *is_odd = with_int(b, with_int(b, bits, OP_SHRUI, count), OP_ANDI, 1);
  ir_value *bumped = build_binary(b, OP_ADDI, with_int(b, bits, OP_ADDI, (1 << (count - 1)) - 1), is_odd);
  return with_int(b, bumped, OP_SHRUI, count);
}

static ir_value *narrow_to_f16(formula *f, ir_value *x) {
  ir_builder *b = f->b;
  ir_value *size = magnitude(f, x), *half = number(f, 0.5);
  ir_value *normal =
      shift_right_to_even(b, with_int(b, bits_of(f, size), OP_SUBI, F16_REBIAS), F16_DROPPED_BITS);
  normal = with_int(b, normal, OP_MINSI, F16_INFINITY);
  /* The last place of 0.5 is that of an f16 subnormal, so the addition does the rounding. */
  ir_value *subnormal = with_int(b, bits_of(f, plus(f, size, half)), OP_ANDI, F16_SIGN - 1);
  ir_value *bits = build_select(b, compare(f, size, CMPF_OLT, 0x1p-14), subnormal, normal);
  return build_binary(b, OP_ORI, bits,
                      with_int(b, with_int(b, bits_of(f, x), OP_SHRUI, 16), OP_ANDI, F16_SIGN));
}

/* An inexact f64 becomes the neighbouring f32 that is odd, which a second rounding cannot take for a tie. */
static ir_value *round_to_odd(formula *f, ir_value *x) {
  ir_builder *b = f->b;
  ir_value *nearest = build_cast(b, OP_TRUNCF, x, ELEMENT_F32), *bits = bits_of(f, nearest);
  ir_value *back = build_cast(b, OP_EXTF, nearest, ELEMENT_F64), *size = magnitude(f, x);
  ir_value *went_up = build_cmpf(b, CMPF_OGT, magnitude(f, back), size);
  ir_value *odd = with_int(b, build_select(b, went_up, with_int(b, bits, OP_SUBI, 1), bits), OP_ORI, 1);
  return from_bits(f, build_select(b, build_cmpf(b, CMPF_ONE, back, x), odd, bits));
}

static ir_value *widen(formula *f, ir_value *x) {
  ir_builder *b = f->b;
  bool is_f16 = x->type->element == ELEMENT_F16;
  if (is_f16 && f->machine->has_f16_conversion) return build_cast(b, OP_EXTF, x, ELEMENT_F32);
  ir_value *bits = resize_int(b, build_cast(b, OP_BITCAST, x, ELEMENT_I16), ELEMENT_I32);
  return is_f16 ? widen_f16(f, bits) : from_bits(f, with_int(b, bits, OP_SHLI, 16));
}

static ir_value *narrow(formula *f, ir_value *x, ir_element to) {
  ir_builder *b = f->b;
  bool is_f16 = to == ELEMENT_F16;
  if (is_f16 && f->machine->has_f16_conversion && !f->machine->may_truncate_to_f16)
    return build_cast(b, OP_TRUNCF, x, to);
  ir_value *bits = is_f16 ? narrow_to_f16(f, x) : shift_right_to_even(b, bits_of(f, x), 16);
  ir_value *nan = build_int(b, bits->type, is_f16 ? F16_NAN : BF16_NAN);
  bits = build_select(b, build_cmpf(b, CMPF_UNO, x, x), nan, bits);
  return build_cast(b, OP_BITCAST, resize_int(b, bits, ELEMENT_I16), to);
}

ir_value *convert_float(ir_builder *b, const target *machine, ir_value *x, ir_element to) {
  if (x->type->element == to) return x;
  formula f = begin_formula(b, machine, ir_vector_type(b->context, ELEMENT_F32, x->type->lanes));
  if (element_bits(x->type->element) == 16) x = widen(&f, x);
  if (element_bits(to) > 16) return build_float_cast(b, x, to);
  return narrow(&f, x->type->element == ELEMENT_F64 ? round_to_odd(&f, x) : x, to);
}

ir_value *convert_saturating(formula *f, ir_opcode opcode, ir_value *x, ir_element to) {
  ir_builder *b = f->b;
  bool is_signed = opcode == OP_FPTOSI;
  int value_bits = element_bits(to) - is_signed;
  double limit = ldexp(1, value_bits), lowest = is_signed ? -limit : 0;
  uint64_t largest = value_bits == 64 ? UINT64_MAX : (UINT64_C(1) << value_bits) - 1;

  ir_value *fits = compare(f, x, CMPF_OLT, limit), *raised = extremum(f, OP_MAXIMUMF, number(f, lowest), x);
  ir_value *safe = choose(f, fits, raised, number(f, 0));
  ir_value *result = value_bits < 32 ? resize_int(b, build_cast(b, OP_FPTOSI, safe, ELEMENT_I32), to)
                                     : build_cast(b, opcode, safe, to);
  ir_value *overflows = compare(f, x, CMPF_OGE, limit);
  return build_select(b, overflows, build_int(b, result->type, (int64_t)largest), result);
}
