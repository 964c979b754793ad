#include "midend/kernel/math/formula.h"

#include <math.h>

formula begin_formula(ir_builder *b, const target *machine, const ir_type *type) {
  if (type->element == ELEMENT_F32) return (formula){b, machine, type, true, 23, 127, &f32_approximations};
  return (formula){b, machine, type, false, 52, 1023, &f64_approximations};
}

ir_value *resize_int(ir_builder *b, ir_value *x, ir_element to) {
  if (x->type->element == to) return x;
  return build_cast(b, element_bits(x->type->element) < element_bits(to) ? OP_EXTUI : OP_TRUNCI, x, to);
}

ir_value *bits_of(formula *f, ir_value *x) {
  return build_cast(f->b, OP_BITCAST, x, f->is_f32 ? ELEMENT_I32 : ELEMENT_I64);
}

ir_value *from_bits(formula *f, ir_value *bits) {
  return build_cast(f->b, OP_BITCAST, bits, f->type->element);
}

ir_value *from_small_int(formula *f, ir_value *x) {
  return build_cast(f->b, OP_SITOFP, resize_int(f->b, x, ELEMENT_I32), f->type->element);
}

ir_value *with_sign_of(formula *f, ir_value *x, ir_value *sign) {
  ir_value *sign_bit = with_int(f->b, bits_of(f, sign), OP_ANDI, f->is_f32 ? INT32_MIN : INT64_MIN);
  return from_bits(f, build_binary(f->b, OP_ORI, bits_of(f, x), sign_bit));
}

ir_value *multiply_add(formula *f, ir_value *x, ir_value *y, ir_value *addend) {
  return f->machine->has_fma || f->machine->has_loose_floats ? build_fma(f->b, x, y, addend)
                                                             : plus(f, times(f, x, y), addend);
}

ir_value *evaluate_polynomial(formula *f, const polynomial *p, ir_value *x) {
  ir_value *sum = number(f, p->coefficients[p->count - 1]);
  for (int i = p->count - 2; i >= 0; i--) sum = multiply_add(f, sum, x, number(f, p->coefficients[i]));
  return sum;
}

ir_value *evaluate_in_pairs(formula *f, const polynomial *p, ir_value *x, ir_value *square) {
  ir_value *sum = NULL;
  for (int i = (p->count - 1) / 2 * 2; i >= 0; i -= 2) {
    ir_value *pair = number(f, p->coefficients[i]);
    if (i + 1 < p->count) pair = multiply_add(f, x, number(f, p->coefficients[i + 1]), pair);
    sum = sum ? multiply_add(f, sum, square, pair) : pair;
  }
  return sum;
}

static bool is_known_number(const ir_value *x) {
  double constant = 0;
  return ir_match_float(x, &constant) && !isnan(constant);
}

/* select(x > y, x, y) is one instruction on x86, and passes on a NaN in y. Only x needs a second look. */
ir_value *extremum(formula *f, ir_opcode opcode, ir_value *x, ir_value *y) {
  if (f->machine->has_nan_min_max) return build_binary(f->b, opcode, x, y);
  if (is_known_number(y) && !is_known_number(x)) return extremum(f, opcode, y, x);
  ir_value *best = choose(f, build_cmpf(f->b, opcode == OP_MAXIMUMF ? CMPF_OGT : CMPF_OLT, x, y), x, y);
  return is_known_number(x) ? best : choose(f, build_cmpf(f->b, CMPF_UNO, x, x), x, best);
}

ir_value *clamp(formula *f, ir_value *x, double low, double high) {
  x = extremum(f, OP_MAXIMUMF, number(f, low), x);
  return extremum(f, OP_MINIMUMF, number(f, high), x);
}

ir_value *round_to_integer(formula *f, ir_opcode opcode, ir_value *x) {
  if (f->machine->has_rounding) return build_unary(f->b, opcode, x);
  if (opcode == OP_CEIL) return negated(f, round_to_integer(f, OP_FLOOR, negated(f, x)));
  double first_without_fraction = ldexp(1, f->fraction_bits);
  ir_value *size = magnitude(f, x), *shift = number(f, first_without_fraction);
  ir_value *nearest = with_sign_of(f, minus(f, plus(f, size, shift), shift), x);
  nearest = choose(f, compare(f, size, CMPF_OLT, first_without_fraction), nearest, x);
  if (opcode == OP_ROUNDEVEN) return nearest;
  ir_value *below = minus(f, nearest, number(f, 1));
  return choose(f, build_cmpf(f->b, CMPF_OGT, nearest, x), below, nearest);
}

wide wide_number(formula *f, double high, double low) {
  ir_value *rounded = number(f, high);
  return (wide){rounded, number(f, f->is_f32 ? high - (float)high : low)};
}

wide exact_sum(formula *f, ir_value *x, ir_value *y) {
  ir_value *sum = plus(f, x, y), *y_share = minus(f, sum, x);
  ir_value *x_error = minus(f, x, minus(f, sum, y_share));
  return (wide){sum, plus(f, x_error, minus(f, y, y_share))};
}

/* Veltkamp's split into two halves, whose products with each other are exact. */
static wide halves_of(formula *f, ir_value *x) {
  ir_value *scaled = times(f, x, number(f, ldexp(1, f->fraction_bits / 2 + 1) + 1));
  ir_value *high = minus(f, scaled, minus(f, scaled, x));
  return (wide){high, minus(f, x, high)};
}

wide exact_product(formula *f, ir_value *x, ir_value *y) {
  ir_value *product = times(f, x, y), *error = negated(f, product);
  if (f->machine->has_fma) return (wide){product, build_fma(f->b, x, y, error)};
  wide left = halves_of(f, x), right = halves_of(f, y);
  error = multiply_add(f, left.high, right.high, error);
  error = multiply_add(f, left.high, right.low, error);
  error = multiply_add(f, left.low, right.high, error);
  return (wide){product, multiply_add(f, left.low, right.low, error)};
}

wide wide_sum(formula *f, wide x, wide y) {
  wide sum = exact_sum(f, x.high, y.high);
  return (wide){sum.high, plus(f, sum.low, plus(f, x.low, y.low))};
}

wide wide_product(formula *f, wide x, wide y) {
  wide product = exact_product(f, x.high, y.high);
  return (wide){product.high, multiply_add(f, x.high, y.low, multiply_add(f, x.low, y.high, product.low))};
}

wide split_ln2(formula *f, int factor) {
  const double rest_of_ln2 = 0x1.abc9e3b39803fp-56;
  int kept_bits = f->is_f32 ? 15 : 40;
  double high = ldexp(round(ldexp(M_LN2, kept_bits)), -kept_bits);
  ir_value *high_part = number(f, factor * high);
  return (wide){high_part, number(f, factor * (M_LN2 - high + rest_of_ln2))};
}
