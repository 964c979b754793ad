/* The polynomials behind the elementary functions. scripts/fit_polynomials.py fits them. */
#ifndef MIDEND_KERNEL_MATH_COEFFICIENTS_H
#define MIDEND_KERNEL_MATH_COEFFICIENTS_H

#include <stdint.h>

/* The constant term comes first. */
typedef struct polynomial {
  int count;
  double coefficients[16];
} polynomial;

typedef struct approximations {
  polynomial exp;   /* e^r = 1 + r + r^2 P(r), for |r| <= ln 2 */
  polynomial expm1; /* the same, for |r| <= ln 2 / 2 */
  polynomial log;   /* log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), for |s| <= 3 - sqrt 8 */
  polynomial power; /* the same as 2 s + s^3 (2 / 3 + s^2 P(s^2)), to ten more bits */
  polynomial sin;   /* x + x^3 P(x^2), for |x| <= pi / 4 */
  polynomial cos;   /* 1 + x^2 P(x^2), likewise */
  polynomial atan;  /* x + x^3 P(x^2), for |x| <= sqrt 2 - 1 */

  polynomial tanh, tanh_denominator; /* f32: x P(x^2) / Q(x^2), until that rounds to 1 */
  polynomial erf, erf_denominator;   /* f32: likewise. f64: x + x P(x^2), for |x| <= 1 */
  polynomial erfc;                   /* f64: e^(-x^2) P(1 / (x + 2) - 1 / 4), for x in [1, 6] */
} approximations;

extern const approximations f32_approximations, f64_approximations;

/* The bits of 1 / (2 pi), with the binary point after the second word. */
enum { TURN_WORDS = 40 };
extern const uint32_t turns_per_radian[TURN_WORDS];

#endif
