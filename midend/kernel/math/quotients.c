/* Division and square roots for a target that gives them only within a few ulp. There 6 / 3 may fall short of
 * 2, and a floor or a rounding after it would be off by one. One step of Newton's method on an exact
 * remainder gives the nearest number, except within a hair of a tie. */
#include "midend/kernel/math/expansions.h"

#include <math.h>

/* The upper half of the digits, and the rest. The product of two such parts is exact. */
static wide split_digits(formula *f, ir_value *x) {
  const int64_t kept = -((int64_t)1 << (f->fraction_bits / 2 + 1));
  ir_value *high = from_bits(f, with_int(f->b, bits_of(f, x), OP_ANDI, kept));
  return (wide){high, minus(f, x, high)};
}

/* x - a * b, where the two nearly cancel. */
static ir_value *remainder_of(formula *f, ir_value *x, ir_value *a, ir_value *b) {
  const wide left = split_digits(f, negated(f, a)), right = split_digits(f, b);
  x = multiply_add(f, left.high, right.high, x);
  x = multiply_add(f, left.high, right.low, x);
  x = multiply_add(f, left.low, right.high, x);
  return multiply_add(f, left.low, right.low, x);
}

/* Below this, a part of a remainder could be subnormal, and be flushed. */
static double least_exact(const formula *f) { return ldexp(1, 2 * f->fraction_bits + 4 - f->bias); }

static ir_value *is_finite(formula *f, ir_value *x) {
  return compare(f, magnitude(f, x), CMPF_OLT, INFINITY);
}

/* An infinity's bits follow those of the largest number. */
static ir_value *without_overflow(formula *f, ir_value *x) {
  return choose(f, is_finite(f, x), x, from_bits(f, with_int(f->b, bits_of(f, x), OP_SUBI, 1)));
}

/* Near the largest number, either of the rough quotient and the true one may overflow alone. A step that has
 * itself overflowed gives a NaN, or an infinity of the other sign. */
static ir_value *corrected_quotient(formula *f, ir_value *x, ir_value *y, ir_value *reciprocal) {
  double known = 0;
  const bool may_overflow = !ir_match_float(reciprocal, &known) || fabs(known) > 1;
  ir_value *rough = times(f, x, reciprocal), *start = may_overflow ? without_overflow(f, rough) : rough;
  ir_value *better = multiply_add(f, remainder_of(f, x, start, y), reciprocal, start);
  ir_value *is_exact = compare(f, magnitude(f, x), CMPF_OGT, least_exact(f));
  is_exact = build_and(f->b, is_exact, compare(f, magnitude(f, rough), CMPF_OGT, least_exact(f)));
  ir_value *is_sound = may_overflow
                           ? compare(f, times(f, better, with_sign_of(f, number(f, 1), rough)), CMPF_OGT, 0)
                           : is_finite(f, better);
  return choose(f, build_and(f->b, is_exact, is_sound), better, rough);
}

/* It multiplies by a reciprocal, which the largest and the smallest divisors do not have. */
ir_value *expand_quotient(formula *f, ir_value *x, ir_value *y) {
  const double step = 0x1p32, limit = ldexp(1, f->bias - 31);
  double known = 0;
  if (ir_match_float(y, &known) && fabs(known) > 1 / limit && fabs(known) < limit)
    return corrected_quotient(f, x, y, number(f, 1 / known));
  ir_value *size = magnitude(f, y);
  ir_value *scale = choose(f, compare(f, size, CMPF_OLT, 1 / limit), number(f, step), number(f, 1));
  scale = choose(f, compare(f, size, CMPF_OGT, limit), number(f, 1 / step), scale);
  y = times(f, y, scale);
  return corrected_quotient(f, times(f, x, scale), y, over(f, number(f, 1), y));
}

ir_value *expand_square_root(formula *f, ir_value *x) {
  const double step = ldexp(1, 2 * f->fraction_bits);
  ir_value *is_tiny = compare(f, x, CMPF_OLT, least_exact(f));
  x = times(f, x, choose(f, is_tiny, number(f, step * step), number(f, 1)));
  ir_value *rough = build_unary(f->b, OP_SQRT, x);
  ir_value *better = multiply_add(f, remainder_of(f, x, rough, rough), over(f, number(f, 0.5), rough), rough);
  ir_value *is_positive = compare(f, x, CMPF_OGT, 0);
  return times(f, choose(f, build_and(f->b, is_positive, is_finite(f, better)), better, rough),
               choose(f, is_tiny, number(f, 1 / step), number(f, 1)));
}
