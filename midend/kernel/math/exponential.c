/* exp and the functions that are built like it. */
#include "midend/kernel/math/expansions.h"

#include <math.h>

typedef struct exponent {
  ir_value *value; /* an integer, as a float */
  ir_value *power; /* 2^value where that is normal, and 0 where the value is minus the bias */
} exponent;

/* Adding 1.5 * 2^fraction_bits rounds x * scale to an integer and leaves it in the low bits, from where
 * one shift moves it into the exponent field. */
static exponent nearest_exponent(formula *f, ir_value *x, double scale) {
  ir_value *shift = number(f, ldexp(1.5, f->fraction_bits) + f->bias);
  ir_value *shifted = multiply_add(f, x, number(f, scale), shift);
  ir_value *power = from_bits(f, with_int(f->b, bits_of(f, shifted), OP_SHLI, f->fraction_bits));
  return (exponent){minus(f, shifted, shift), power};
}

/* x * 2^n in two steps, which reach the subnormals and infinity. */
static ir_value *scale_by(formula *f, ir_value *x, ir_value *n) {
  exponent first = nearest_exponent(f, n, 0.5), second = nearest_exponent(f, minus(f, n, first.value), 1);
  return times(f, times(f, x, first.power), second.power);
}

static ir_value *subtract_ln2s(formula *f, ir_value *x, ir_value *n, int count) {
  wide ln2 = split_ln2(f, -count);
  return multiply_add(f, n, ln2.low, multiply_add(f, n, ln2.high, x));
}

static double overflow_bound(const formula *f) { return (f->bias + 2) * M_LN2; }

/* e^x = e^r * 2^n * 2^n. The square covers the whole range with one shift, and at the lower clamp 2^n is
 * zero, so a masked score never passes through the subnormals, where some processors are slow.
 * A target's own exp2 is not used: on an H100 that made the error 2.2 ulp. */
ir_value *expand_exp(formula *f, ir_value *x) {

  x = clamp(f, x, -2 * f->bias * M_LN2, overflow_bound(f));
  exponent n = nearest_exponent(f, x, M_LOG2E / 2);
  ir_value *r = subtract_ln2s(f, x, n.value, 2), *square = times(f, r, r);
  ir_value *growth = multiply_add(f, evaluate_in_pairs(f, &f->fitted->exp, r, square), square, r);
  return times(f, multiply_add(f, growth, n.power, n.power), n.power);
}

/* At the clamp 2^n is zero. */
static ir_value *exp_up_to_0(formula *f, ir_value *x, const polynomial *fitted) {
  x = extremum(f, OP_MAXIMUMF, number(f, -f->bias * M_LN2), x);
  exponent n = nearest_exponent(f, x, M_LOG2E);
  return times(f, evaluate_polynomial(f, fitted, multiply_add(f, n.value, number(f, -M_LN2), x)), n.power);
}

ir_value *expand_flushing_exp(formula *f, ir_value *x) {
  return exp_up_to_0(
      f, x, &(polynomial){6, {1, 0.999999707, 0.499991495, 0.166676362, 0.0418979307, 0.00829031482}});
}

ir_value *expand_short_exp(formula *f, ir_value *x) {
  return exp_up_to_0(f, x, &(polynomial){5, {1, 0.99996684, 0.50003014, 0.16787474, 0.041513848}});
}

/* With the Pade approximant e^r = (Q + r P) / (Q - r P), whose error is 6e-9, the function's own division
 * serves for e^r as well. At the upper clamp 2^n is infinite, and the result exactly 0. */
ir_value *expand_logistic(formula *f, ir_value *x, int sign) {
  const double lowest = -30, highest = 128 * M_LN2;
  x = sign > 0 ? clamp(f, x, lowest, highest) : clamp(f, x, -highest, -lowest);
  exponent n = nearest_exponent(f, x, sign * M_LOG2E);
  ir_value *signed_r = subtract_ln2s(f, x, n.value, sign), *square = times(f, signed_r, signed_r);
  ir_value *p = evaluate_polynomial(f, &(polynomial){2, {sign / 2.0, sign / 120.0}}, square);
  ir_value *q = evaluate_polynomial(f, &(polynomial){2, {1, 0.1}}, square);
  ir_value *above = multiply_add(f, signed_r, p, q), *below = multiply_add(f, negated(f, signed_r), p, q);
  return over(f, below, multiply_add(f, n.power, above, below));
}

/* e^r - 1 - r + addend, for |r| <= ln 2 / 2. */
static ir_value *exp_tail(formula *f, ir_value *r, ir_value *addend) {
  ir_value *square = times(f, r, r);
  return multiply_add(f, square, evaluate_polynomial(f, &f->fitted->expm1, r), addend);
}

ir_value *expand_exp2(formula *f, ir_value *x) {
  x = clamp(f, x, -2 * f->bias, f->bias + 2);
  ir_value *n = nearest_exponent(f, x, 1).value, *fraction = minus(f, x, n);
  ir_value *r = times(f, fraction, number(f, M_LN2)), *growth = exp_tail(f, r, r);
  return scale_by(f, plus(f, growth, number(f, 1)), n);
}

ir_value *expand_wide_exp(formula *f, wide x) {
  ir_value *high = clamp(f, x.high, -2 * f->bias * M_LN2, overflow_bound(f));
  ir_value *is_unclamped = build_cmpf(f->b, CMPF_OEQ, high, x.high);
  ir_value *low = choose(f, is_unclamped, x.low, number(f, 0));
  ir_value *n = nearest_exponent(f, high, M_LOG2E).value;
  wide ln2 = split_ln2(f, -1);
  high = multiply_add(f, n, ln2.high, high);
  wide r = exact_sum(f, high, multiply_add(f, n, ln2.low, low));
  wide head = exact_sum(f, number(f, 1), r.high);
  ir_value *tail = exp_tail(f, r.high, multiply_add(f, r.low, head.high, head.low));
  return scale_by(f, plus(f, head.high, tail), n);
}

/* 2^n (e^r - 1) + (2^n - 1), worked at half the size so that the last binade does not overflow early. */
ir_value *expand_expm1(formula *f, ir_value *x) {
  ir_value *clamped = clamp(f, x, -40, overflow_bound(f) - 0.6), *half = number(f, 0.5);
  ir_value *n = nearest_exponent(f, clamped, M_LOG2E).value, *r = subtract_ln2s(f, clamped, n, 1);
  ir_value *power = nearest_exponent(f, minus(f, n, number(f, 1)), 1).power, *growth = exp_tail(f, r, r);
  ir_value *halved = multiply_add(f, power, growth, minus(f, power, half));
  ir_value *is_tiny = compare(f, magnitude(f, x), CMPF_OLT, 0x1p-60);
  return choose(f, is_tiny, x, plus(f, halved, halved));
}

/* x P(x^2) / Q(x^2) for a function that levels off at 1. The quotient has passed 1 at `limit`. */
static ir_value *saturating_ratio(formula *f, ir_value *x, const polynomial *numerator,
                                  const polynomial *denominator, double limit) {
  x = clamp(f, x, -limit, limit);
  ir_value *square = times(f, x, x), *fourth = times(f, square, square);
  ir_value *dividend = times(f, x, evaluate_in_pairs(f, numerator, square, fourth));
  return clamp(f, over(f, dividend, evaluate_in_pairs(f, denominator, square, fourth)), -1, 1);
}

ir_value *expand_tanh(formula *f, ir_value *x) {
  if (f->is_f32) return saturating_ratio(f, x, &f->fitted->tanh, &f->fitted->tanh_denominator, 10);
  ir_value *size = clamp(f, magnitude(f, x), 0, 20), *growth = expand_expm1(f, plus(f, size, size));
  return with_sign_of(f, over(f, growth, plus(f, growth, number(f, 2))), x);
}

ir_value *expand_erf(formula *f, ir_value *x) {
  if (f->is_f32) return saturating_ratio(f, x, &f->fitted->erf, &f->fitted->erf_denominator, 4);
  ir_value *size = clamp(f, magnitude(f, x), 0, 6), *square = times(f, size, size), *one = number(f, 1);
  ir_value *near = multiply_add(f, size, evaluate_polynomial(f, &f->fitted->erf, square), size);
  ir_value *inverse = over(f, one, plus(f, size, number(f, 2)));
  ir_value *factor = evaluate_polynomial(f, &f->fitted->erfc, minus(f, inverse, number(f, 0.25)));
  ir_value *far = minus(f, one, times(f, factor, expand_exp(f, negated(f, square))));
  return with_sign_of(f, choose(f, compare(f, size, CMPF_OLT, 1), near, far), x);
}
