/* Logarithms, and powers through them. */
#include "midend/kernel/math/expansions.h"

#include <math.h>

/* x = 2^exponent * (1 + fraction), where 1 + fraction lies between sqrt(1/2) and sqrt 2. */
typedef struct decomposed {
  ir_value *exponent, *fraction;
} decomposed;

static decomposed decompose(formula *f, ir_value *x) {
  ir_builder *b = f->b;
  ir_value *is_subnormal = compare(f, x, CMPF_OLT, ldexp(1, 1 - f->bias)), *zero = number(f, 0);
  ir_value *bits = bits_of(f, choose(f, is_subnormal, times(f, x, number(f, 0x1p60)), x));
  ir_value *offset = build_binary(b, OP_SUBI, bits, bits_of(f, number(f, M_SQRT1_2)));
  ir_value *exponent = with_int(b, offset, OP_SHRSI, f->fraction_bits);
  bits = build_binary(b, OP_SUBI, bits, with_int(b, exponent, OP_SHLI, f->fraction_bits));
  exponent = from_small_int(f, exponent);
  exponent = minus(f, exponent, choose(f, is_subnormal, number(f, 60), zero));
  ir_value *one = number(f, 1);
  return (decomposed){exponent, minus(f, from_bits(f, bits), one)};
}

/* With s = t / (2 + t), log(1 + t) = 2 s + s^3 P, and 2 s = t - s t keeps the leading term exact. */
static ir_value *log_plus(formula *f, ir_value *x, ir_value *correction) {
  decomposed parts = decompose(f, x);
  ir_value *t = parts.fraction, *s = over(f, t, plus(f, t, number(f, 2))), *square = times(f, s, s);
  ir_value *series = evaluate_polynomial(f, &f->fitted->log, square);
  series = multiply_add(f, square, series, negated(f, t));
  wide ln2 = split_ln2(f, 1);
  ir_value *small = multiply_add(f, s, series, multiply_add(f, parts.exponent, ln2.low, correction));
  ir_value *result = multiply_add(f, parts.exponent, ln2.high, plus(f, t, small));

  result = choose(f, compare(f, x, CMPF_OLT, INFINITY), result, x);
  result = choose(f, compare(f, x, CMPF_OEQ, 0), number(f, -INFINITY), result);
  return choose(f, compare(f, x, CMPF_OLT, 0), number(f, NAN), result);
}

ir_value *expand_log(formula *f, ir_value *x) { return log_plus(f, x, number(f, 0)); }

ir_value *expand_log1p(formula *f, ir_value *x) {
  ir_value *one = number(f, 1), *sum = plus(f, x, one);
  ir_value *result = log_plus(f, sum, over(f, minus(f, x, minus(f, sum, one)), sum));
  return choose(f, compare(f, x, CMPF_OEQ, 0), x, result);
}

/* Of a positive, finite x. A power multiplies the error of its logarithm by up to the largest exponent. */
static wide wide_log(formula *f, ir_value *x) {
  decomposed parts = decompose(f, x);
  wide divisor = exact_sum(f, parts.fraction, number(f, 2)),
       s = {over(f, parts.fraction, divisor.high), NULL};
  wide back = exact_product(f, s.high, divisor.high);
  ir_value *excess = multiply_add(f, s.high, divisor.low, back.low);
  s.low = over(f, minus(f, minus(f, parts.fraction, back.high), excess), divisor.high);

  wide square = wide_product(f, s, s), two_thirds = wide_number(f, 2.0 / 3, 0x1p-53 / 3);
  ir_value *series = evaluate_polynomial(f, &f->fitted->power, square.high);
  wide factor = exact_sum(f, two_thirds.high, multiply_add(f, square.high, series, two_thirds.low));
  wide tail = wide_product(f, wide_product(f, square, s), factor), twice = s, whole = split_ln2(f, 1);
  twice.high = plus(f, s.high, s.high);
  twice.low = plus(f, s.low, s.low);
  whole.high = times(f, whole.high, parts.exponent);
  whole.low = times(f, whole.low, parts.exponent);
  wide sum = wide_sum(f, whole, wide_sum(f, twice, tail));
  return exact_sum(f, sum.high, sum.low);
}

static ir_value *is_integer(formula *f, ir_value *x) {
  return build_cmpf(f->b, CMPF_OEQ, round_to_integer(f, OP_ROUNDEVEN, x), x);
}

static ir_value *power_of_magnitude(formula *f, ir_value *size, ir_value *y) {
  /* Past this bound every base but 1 overflows or underflows, as with an infinite exponent. */
  double bound = ldexp(1, f->fraction_bits + 12);
  wide exponent = {clamp(f, y, -bound, bound), NULL};
  exponent.low = number(f, 0);
  ir_value *result = expand_wide_exp(f, wide_product(f, wide_log(f, size), exponent));

  ir_value *is_ordinary = compare(f, size, CMPF_OGT, 0);
  is_ordinary = build_and(f->b, is_ordinary, compare(f, size, CMPF_OLT, INFINITY));
  ir_value *inverse = over(f, number(f, 1), size);
  ir_value *extreme = choose(f, compare(f, y, CMPF_OLT, 0), inverse, size);
  return choose(f, is_ordinary, result, choose(f, compare(f, y, CMPF_UNO, 0), y, extreme));
}

ir_value *expand_power(formula *f, ir_value *x, ir_value *y) {
  ir_builder *b = f->b;
  double constant = 0;
  if (ir_match_float(y, &constant) && constant == 2) return times(f, x, x);
  if (constant == 3) return times(f, times(f, x, x), x);

  ir_value *result = power_of_magnitude(f, magnitude(f, x), y), *is_whole = is_integer(f, y);
  ir_value *is_even = is_integer(f, times(f, y, number(f, 0.5)));
  ir_value *unless_even = choose(f, is_whole, with_sign_of(f, result, x), result);
  result = choose(f, is_even, result, unless_even);
  ir_value *has_no_root = compare(f, x, CMPF_OLT, 0);
  has_no_root = build_and(b, has_no_root, compare(f, x, CMPF_OGT, -INFINITY));
  result = choose(f, is_whole, result, choose(f, has_no_root, number(f, NAN), result));
  ir_value *is_one = compare(f, x, CMPF_OEQ, 1);
  is_one = build_binary(b, OP_ORI, is_one, compare(f, y, CMPF_OEQ, 0));
  return choose(f, is_one, number(f, 1), result);
}
