#include "frontend/tensor/formulas.h"

#include <math.h>

/* Beyond this, x * x + 1 is x * x in every float type. */
static const double large = 1e9;

ir_value *scalar_negated(builder *t, ir_value *x) {
  return element_is_float(x->type->element) ? apply(t, OP_NEGF, x)
                                            : build_binary(t->b, OP_SUBI, scalar_like(t, x, 0), x);
}

ir_value *scalar_sign(builder *t, data_type dtype, ir_value *x) {
  ir_value *zero = scalar_like(t, x, 0);
  ir_value *result = build_select(t->b, scalar_less(t, dtype, zero, x), scalar_like(t, x, 1), x);
  return build_select(t->b, scalar_less(t, dtype, x, zero), scalar_like(t, x, -1), result);
}

ir_value *scalar_is_nan(builder *t, ir_value *x) { return build_cmpf(t->b, CMPF_UNO, x, x); }

ir_value *scalar_simple_power(builder *t, data_type dtype, ir_value *x, double power) {
  if (power == 1) return x;
  if (power == 2) return scalar_combine(t, COMBINE_MUL, dtype, x, x);
  if (power == 3)
    return scalar_combine(t, COMBINE_MUL, dtype, scalar_combine(t, COMBINE_MUL, dtype, x, x), x);
  if (!dtype_is_float(dtype)) return NULL;
  return power == 0.5 ? apply(t, OP_SQRT, x) : power == -1 ? reciprocal(t, x) : NULL;
}

ir_value *scalar_not(builder *t, ir_value *x) {
  return build_binary(t->b, OP_XORI, x, scalar_like(t, x, -1));
}

ir_value *scalar_shift(builder *t, ir_opcode how, ir_value *x, ir_value *by) {
  const int width = element_bits(x->type->element);
  int64_t known = 0;
  if (ir_match_int(by, &known) && known >= 0 && known < width) return build_binary(t->b, how, x, by);
  ir_value *longest = scalar_like(t, by, width - 1);
  if (how == OP_SHRSI) return build_binary(t->b, how, x, build_binary(t->b, OP_MINUI, by, longest));
  ir_value *fits = build_cmpi(t->b, CMPI_ULE, by, longest), *moved = build_binary(t->b, how, x, by);
  return build_select(t->b, fits, moved, scalar_like(t, x, 0));
}

/* By squaring. */
ir_value *scalar_integer_power(builder *t, data_type dtype, ir_value *base, data_type exponent_dtype,
                               ir_value *exponent) {
  ir_value *one = scalar_like(t, base, 1), *zero = scalar_like(t, exponent, 0), *power = one, *square = base;
  for (int bit = 0; bit < element_bits(base->type->element) && bit < element_bits(exponent->type->element);
       bit++) {
    ir_value *mask = build_int(t->b, exponent->type, (int64_t)(UINT64_C(1) << bit));
    ir_value *is_clear = scalar_equal(t, build_binary(t->b, OP_ANDI, exponent, mask), zero);
    power = build_select(t->b, is_clear, power, build_binary(t->b, OP_MULI, power, square));
    square = build_binary(t->b, OP_MULI, square, square);
  }
  ir_value *is_unit = scalar_equal(t, scalar_abs(t, dtype, base), one);
  ir_value *inverse = build_select(t->b, is_unit, power, scalar_like(t, base, 0));
  return build_select(t->b, scalar_less(t, exponent_dtype, exponent, zero), inverse, power);
}

static ir_value *moved_down(builder *t, ir_value *x, int by) {
  return build_binary(t->b, OP_SHRUI, x, scalar_like(t, x, by));
}

/* Neighbouring fields of 1, 2, 4... bits are added into fields of twice the width. */
ir_value *scalar_count_ones(builder *t, ir_value *x) {
  for (int field = 1; field < element_bits(x->type->element); field *= 2) {
    ir_value *mask = build_int(t->b, x->type, (int64_t)(UINT64_MAX / ((UINT64_C(1) << field) + 1)));
    ir_value *high = build_binary(t->b, OP_ANDI, moved_down(t, x, field), mask);
    x = build_binary(t->b, OP_ADDI, build_binary(t->b, OP_ANDI, x, mask), high);
  }
  return x;
}

ir_value *scalar_count_leading_zeros(builder *t, ir_value *x) {
  for (int by = 1; by < element_bits(x->type->element); by *= 2)
    x = build_binary(t->b, OP_ORI, x, moved_down(t, x, by));
  return scalar_count_ones(t, scalar_not(t, x));
}

data_type unsigned_dtype(builder *t, data_type like) {
  static const data_type by_bits[] = {
      [2] = DTYPE_U2, [4] = DTYPE_U4, [8] = DTYPE_U8, [16] = DTYPE_U16, [32] = DTYPE_U32, [64] = DTYPE_U64};
  const data_type found = like == DTYPE_BOOL ? like : by_bits[dtype_bits(like)];
  if (!found) op_refuse(t, "%s cannot be split or joined", dtype_name(like));
  return found;
}

ir_value *scalar_reinterpreted(builder *t, ir_value *x, data_type from, data_type to) {
  if (from == to) return x;
  if (to == DTYPE_BOOL || (dtype_bits(to) < 8 && !dtype_is_coded(to)))
    return scalar_convert(t, x, DTYPE_U8, to);
  if (dtype_bits(to) < 8) return build_binary(t->b, OP_ANDI, x, scalar_like(t, x, (1 << dtype_bits(to)) - 1));
  if (x->type->element == dtype_element(to)) return x;
  return build_cast(t->b, from == DTYPE_BOOL ? OP_EXTUI : OP_BITCAST, x, dtype_element(to));
}

ir_value *scalar_has_sign_bit(builder *t, ir_value *x) {
  x = build_cast(t->b, OP_BITCAST, x, x->type->element == ELEMENT_F64 ? ELEMENT_I64 : ELEMENT_I32);
  return build_cmpi(t->b, CMPI_SLT, x, scalar_like(t, x, 0));
}

ir_value *scalar_with_sign(builder *t, ir_value *size, ir_value *like) {
  ir_value *is_negative = scalar_has_sign_bit(t, like);
  return build_select(t->b, is_negative, apply(t, OP_NEGF, size), size);
}

ir_value *scalar_round_away(builder *t, ir_value *x) {
  ir_value *size = apply(t, OP_ABSF, x), *whole = apply(t, OP_FLOOR, size);
  ir_value *stays = is_below(t, minus(t, size, whole), 0.5);
  return scalar_with_sign(t, build_select(t->b, stays, whole, shifted(t, whole, 1)), x);
}

/* A third is not a float, and a step of Newton's method makes up for that. */
ir_value *scalar_cbrt(builder *t, ir_value *x) {
  ir_value *size = apply(t, OP_ABSF, x),
           *root = build_binary(t->b, OP_POWF, size, scalar_like(t, x, 1.0 / 3));
  ir_value *step = scaled(t, minus(t, over(t, size, times(t, root, root)), root), 1.0 / 3);
  ir_value *is_exact = scalar_is_nan(t, step);
  return scalar_with_sign(t, build_select(t->b, is_exact, root, plus(t, root, step)), x);
}

ir_value *scalar_sigmoid(builder *t, ir_value *x) {
  return reciprocal(t, shifted(t, apply(t, OP_EXP, apply(t, OP_NEGF, x)), 1));
}

ir_value *scalar_tan(builder *t, ir_value *x) { return over(t, apply(t, OP_SIN, x), apply(t, OP_COS, x)); }

ir_value *scalar_asin(builder *t, ir_value *x) {
  ir_value *below = minus(t, scalar_like(t, x, 1), x), *above = shifted(t, x, 1);
  return apply(t, OP_ATAN, over(t, x, apply(t, OP_SQRT, times(t, below, above))));
}

ir_value *scalar_acos(builder *t, ir_value *x) {
  ir_value *below = minus(t, scalar_like(t, x, 1), x), *above = shifted(t, x, 1);
  return scaled(t, apply(t, OP_ATAN, apply(t, OP_SQRT, over(t, below, above))), 2);
}

/* Two zeros have a slope of 0, and two infinities one of 1. */
ir_value *scalar_atan2(builder *t, ir_value *y, ir_value *x) {
  ir_value *rise = apply(t, OP_ABSF, y), *run = apply(t, OP_ABSF, x), *slope = over(t, rise, run);
  ir_value *tied = scalar_sign(t, DTYPE_F32, rise);
  ir_value *angle = apply(t, OP_ATAN, build_select(t->b, scalar_equal(t, rise, run), tied, slope));
  ir_value *opposite = minus(t, scalar_like(t, x, M_PI), angle);
  return scalar_with_sign(t, build_select(t->b, scalar_has_sign_bit(t, x), opposite, angle), y);
}

/* Squaring a half keeps the range that exp(x) / 2 would lose. */
ir_value *scalar_cosh(builder *t, ir_value *x) {
  ir_value *root = apply(t, OP_EXP, scaled(t, apply(t, OP_ABSF, x), 0.5));
  ir_value *half = times(t, scaled(t, root, 0.5), root);
  return plus(t, half, over(t, scalar_like(t, x, 0.25), half));
}

ir_value *scalar_sinh(builder *t, ir_value *x) { return times(t, apply(t, OP_TANH, x), scalar_cosh(t, x)); }

static ir_value *inverse_hyperbolic(builder *t, ir_value *x, ir_value *excess) {
  ir_value *far = shifted(t, apply(t, OP_LOG, x), M_LN2);
  return build_select(t->b, is_above(t, x, large), far, apply(t, OP_LOG1P, excess));
}

ir_value *scalar_asinh(builder *t, ir_value *x) {
  ir_value *size = apply(t, OP_ABSF, x), *square = times(t, x, x);
  ir_value *excess = plus(t, size, over(t, square, shifted(t, apply(t, OP_SQRT, shifted(t, square, 1)), 1)));
  ir_value *result = inverse_hyperbolic(t, size, excess);
  return build_select(t->b, is_below(t, x, 0), apply(t, OP_NEGF, result), result);
}

ir_value *scalar_acosh(builder *t, ir_value *x) {
  ir_value *below = shifted(t, x, -1), *root = apply(t, OP_SQRT, below);
  return inverse_hyperbolic(t, x, plus(t, below, times(t, root, apply(t, OP_SQRT, shifted(t, x, 1)))));
}

ir_value *scalar_atanh(builder *t, ir_value *x) {
  return scaled(t, minus(t, apply(t, OP_LOG1P, x), apply(t, OP_LOG1P, apply(t, OP_NEGF, x))), 0.5);
}
