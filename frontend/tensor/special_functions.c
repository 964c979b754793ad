#include "frontend/tensor/special_functions.h"

#include "frontend/tensor/formulas.h"
#include "frontend/tensor/special_coefficients.h"

#include <math.h>

/* The series in the inverse of x hold from STEPS on, and a recurrence takes smaller x there. */
enum { STEPS = 10, BESSEL_SWITCH = 20, BESSEL_TERMS = 36, BESSEL_FAR_TERMS = 24 };

/* The Bernoulli numbers B2, B4... */
static const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
enum { BERNOULLI_COUNT = COUNT_OF(bernoulli) };

/* The coefficients start with the constant. */
static ir_value *polynomial_at(builder *t, ir_value *x, const double *coefficients, size_t count) {
  ir_value *sum = scalar_like(t, x, coefficients[count - 1]);
  for (size_t i = count - 1; i-- > 0;) sum = build_fma(t->b, sum, x, scalar_like(t, x, coefficients[i]));
  return sum;
}

#define POLYNOMIAL(t, x, coefficients) polynomial_at(t, x, coefficients, COUNT_OF(coefficients))

static bool is_double(const ir_value *x) { return x->type->element == ELEMENT_F64; }
static ir_value *as_double(builder *t, ir_value *x) { return build_float_cast(t->b, x, ELEMENT_F64); }
static ir_value *like(builder *t, ir_value *y, const ir_value *x) {
  return build_float_cast(t->b, y, x->type->element);
}
static ir_value *from(builder *t, double number, ir_value *x) {
  return minus(t, scalar_like(t, x, number), x);
}
static ir_value *equals(builder *t, ir_value *x, double number) {
  return scalar_equal(t, x, scalar_like(t, x, number));
}
static ir_value *is_whole(builder *t, ir_value *x) { return scalar_equal(t, x, apply(t, OP_FLOOR, x)); }

static ir_value *unless(builder *t, ir_value *y, ir_value *condition, double number) {
  return build_select(t->b, condition, scalar_like(t, y, number), y);
}

/* With r = 1 / (x + 2), it is exp(-x * x) * r * P(1 - 4 * r). What rounding takes from the square is put
 * back. */
ir_value *scalar_erfc(builder *t, ir_value *x) {
  ir_value *size = apply(t, OP_ABSF, x);
  size = build_binary(t->b, OP_MINIMUMF, size, scalar_like(t, x, is_double(x) ? 28 : 10.5));
  ir_value *r = reciprocal(t, shifted(t, size, 2)), *u = times(t, shifted(t, size, -2), r);
  ir_value *factor = times(t, is_double(x) ? POLYNOMIAL(t, u, erfc_f64) : POLYNOMIAL(t, u, erfc_f32), r);
  ir_value *negated = apply(t, OP_NEGF, size), *exponent = times(t, negated, size);
  ir_value *lost = build_fma(t->b, negated, size, apply(t, OP_NEGF, exponent));
  factor = build_fma(t->b, factor, lost, factor);
  ir_value *y = times(t, factor, apply(t, OP_EXP, exponent));
  ir_value *mirrored = from(t, 2, y);
  return build_select(t->b, is_below(t, x, 0), mirrored, y);
}

static ir_value *refine_erf_inverse(builder *t, ir_value *y, ir_value *size) {
  ir_value *near = minus(t, apply(t, OP_ERF, y), size), *tail = scalar_erfc(t, y);
  ir_value *far = minus(t, from(t, 1, size), tail),
           *error = build_select(t->b, is_below(t, size, 0.5), near, far);
  return minus(t, y, times(t, error, scaled(t, apply(t, OP_EXP, times(t, y, y)), 1 / M_2_SQRTPI)));
}

/* The ratio to x is smooth in w = -log(1 - x * x), and in the tails in its root. Newton's method gives an f64
 * its other digits. */
ir_value *scalar_erf_inverse(builder *t, ir_value *x) {
  ir_value *size = apply(t, OP_ABSF, x), *above = shifted(t, size, 1);
  ir_value *w = apply(t, OP_NEGF, apply(t, OP_LOG, times(t, from(t, 1, size), above)));
  ir_value *center = POLYNOMIAL(t, shifted(t, w, -2.5), erf_inverse_center);
  ir_value *tail = POLYNOMIAL(t, shifted(t, apply(t, OP_SQRT, w), -3), erf_inverse_tail);
  ir_value *y = times(t, size, build_select(t->b, is_below(t, w, 5), center, tail));
  for (int step = 0; is_double(x) && step < 2; step++) y = refine_erf_inverse(t, y, size);
  return scalar_with_sign(t, unless(t, y, equals(t, size, 1), INFINITY), x);
}

/* The power series, whose terms are all positive, and from BESSEL_SWITCH on the asymptotic one. */
ir_value *scalar_bessel_i1e(builder *t, ir_value *x) {
  double near_terms[BESSEL_TERMS] = {0.5}, far_terms[BESSEL_FAR_TERMS] = {M_2_SQRTPI * M_SQRT1_2 / 2};
  for (int k = 1; k < BESSEL_TERMS; k++) near_terms[k] = near_terms[k - 1] / (4 * k * (k + 1));
  for (int k = 1; k < BESSEL_FAR_TERMS; k++)
    far_terms[k] = far_terms[k - 1] * ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k);
  ir_value *size = apply(t, OP_ABSF, as_double(t, x));
  ir_value *near = times(t, size, POLYNOMIAL(t, times(t, size, size), near_terms));
  near = times(t, near, apply(t, OP_EXP, apply(t, OP_NEGF, size)));
  ir_value *far = POLYNOMIAL(t, reciprocal(t, size), far_terms);
  far = over(t, far, apply(t, OP_SQRT, size));
  return scalar_with_sign(t, like(t, build_select(t->b, is_below(t, size, BESSEL_SWITCH), near, far), x), x);
}

/* Below a half, the gamma functions reflect: their value at x follows from that at 1 - x. */
typedef struct gamma_argument {
  ir_value *is_reflected, *is_small;
  ir_value *z, *stepped; /* x or 1 - x, and that plus STEPS if it is small */
  ir_value *angle;       /* pi times the distance from x to a whole number */
} gamma_argument;

static gamma_argument gamma_argument_of(builder *t, ir_value *x) {
  gamma_argument a = {.is_reflected = is_below(t, x, 0.5)};
  a.z = build_select(t->b, a.is_reflected, from(t, 1, x), x);
  a.is_small = is_below(t, a.z, STEPS);
  a.stepped = build_select(t->b, a.is_small, shifted(t, a.z, STEPS), a.z);
  a.angle = scaled(t, minus(t, x, apply(t, OP_ROUNDEVEN, x)), M_PI);
  return a;
}

/* Stirling's series. */
ir_value *scalar_log_gamma(builder *t, ir_value *x) {
  double terms[BERNOULLI_COUNT];
  for (int k = 1; k <= BERNOULLI_COUNT; k++) terms[k - 1] = bernoulli[k - 1] / (2 * k * (2 * k - 1));
  const gamma_argument a = gamma_argument_of(t, as_double(t, x));
  ir_value *inverse = reciprocal(t, a.stepped), *product = a.z;
  for (int i = 1; i < STEPS; i++) product = times(t, product, shifted(t, a.z, i));
  ir_value *series = shifted(t, times(t, inverse, POLYNOMIAL(t, times(t, inverse, inverse), terms)),
                             0.4189385332046727418); /* (log(2 pi) - 1) / 2 */
  ir_value *growth = shifted(t, apply(t, OP_LOG, a.stepped), -1);
  ir_value *y = build_fma(t->b, shifted(t, a.stepped, -0.5), growth, series);
  y = build_select(t->b, a.is_small, minus(t, y, apply(t, OP_LOG, product)), y);
  ir_value *sine = scaled(t, apply(t, OP_ABSF, apply(t, OP_SIN, a.angle)), M_1_PI);
  y = build_select(t->b, a.is_reflected, apply(t, OP_NEGF, plus(t, apply(t, OP_LOG, sine), y)), y);
  for (int root = 1; root <= 2; root++) y = unless(t, y, equals(t, x, root), 0);
  return like(t, unless(t, y, equals(t, apply(t, OP_ABSF, x), INFINITY), INFINITY), x);
}

ir_value *scalar_digamma(builder *t, ir_value *x) {
  double terms[BERNOULLI_COUNT];
  for (int k = 1; k <= BERNOULLI_COUNT; k++) terms[k - 1] = bernoulli[k - 1] / (2 * k);
  const gamma_argument a = gamma_argument_of(t, as_double(t, x));
  ir_value *inverse = reciprocal(t, a.stepped), *square = times(t, inverse, inverse),
           *steps = reciprocal(t, a.z);
  for (int i = 1; i < STEPS; i++) steps = plus(t, steps, reciprocal(t, shifted(t, a.z, i)));
  ir_value *series = times(t, square, POLYNOMIAL(t, square, terms));
  series = plus(t, series, scaled(t, inverse, 0.5));
  ir_value *y = minus(t, apply(t, OP_LOG, a.stepped), series);
  y = build_select(t->b, a.is_small, minus(t, y, steps), y);
  y = build_select(t->b, a.is_reflected, minus(t, y, scaled(t, reciprocal(t, scalar_tan(t, a.angle)), M_PI)),
                   y);
  return like(t, unless(t, y, build_and(t->b, a.is_reflected, is_whole(t, x)), NAN), x);
}

/* The first terms one by one, and the rest by the formula of Euler and Maclaurin. */
static ir_value *zeta_of_doubles(builder *t, ir_value *x, ir_value *q) {
  ir_value *power = apply(t, OP_NEGF, x), *end = shifted(t, q, STEPS), *inverse = reciprocal(t, end);
  ir_value *term = scaled(t, times(t, x, inverse), 0.5),
           *rest = shifted(t, over(t, end, shifted(t, x, -1)), 0.5);
  ir_value *square = times(t, inverse, inverse);
  for (int k = 1; k <= BERNOULLI_COUNT; k++) {
    rest = plus(t, rest, scaled(t, term, bernoulli[k - 1]));
    term = scaled(t, times(t, term, square), 1.0 / ((2 * k + 1) * (2 * k + 2)));
    for (int i = -1; i <= 0; i++) term = times(t, term, shifted(t, x, 2 * k + i));
  }
  ir_value *last = build_binary(t->b, OP_POWF, end, power), *y = times(t, rest, last);
  y = unless(t, y, equals(t, last, 0), 0);
  for (int i = STEPS - 1; i >= 0; i--) y = plus(t, y, build_binary(t->b, OP_POWF, shifted(t, q, i), power));
  ir_value *is_pole = is_below(t, q, 0.5);
  is_pole = build_and(t->b, is_pole, is_whole(t, q));
  ir_value *is_odd = scalar_not(t, is_whole(t, scaled(t, x, 0.5)));
  y = unless(t, y, build_and(t->b, is_pole, is_odd), NAN);
  y = unless(t, y, is_below(t, x, 1), NAN);
  return unless(t, y, equals(t, x, 1), INFINITY);
}

ir_value *scalar_zeta(builder *t, ir_value *x, ir_value *q) {
  ir_value *wide = as_double(t, x);
  return like(t, zeta_of_doubles(t, wide, as_double(t, q)), x);
}

ir_value *scalar_polygamma(builder *t, ir_value *order, ir_value *x) {
  ir_value *next = shifted(t, as_double(t, order), 1),
           *factorial = apply(t, OP_EXP, scalar_log_gamma(t, next));
  ir_value *y = like(t, times(t, factorial, zeta_of_doubles(t, next, as_double(t, x))), x),
           *negated = apply(t, OP_NEGF, y);
  y = build_select(t->b, is_whole(t, scaled(t, order, 0.5)), negated, y);
  ir_value *first = scalar_digamma(t, x);
  y = build_select(t->b, equals(t, order, 0), first, y);
  return unless(t, y, scalar_not(t, is_whole(t, order)), NAN);
}
