/* Special functions of an f32 or an f64. The first two work in their operand's type. The others cancel too
 * much for that, and work in f64. */
#ifndef FRONTEND_TENSOR_SPECIAL_FUNCTIONS_H
#define FRONTEND_TENSOR_SPECIAL_FUNCTIONS_H

#include "frontend/tensor/scalar.h"

ir_value *scalar_erfc(builder *t, ir_value *x);
ir_value *scalar_erf_inverse(builder *t, ir_value *x);

/* exp(-|x|) times the modified Bessel function of the first kind and of order 1. */
ir_value *scalar_bessel_i1e(builder *t, ir_value *x);
/* Of the gamma function's size. */
ir_value *scalar_log_gamma(builder *t, ir_value *x);
ir_value *scalar_digamma(builder *t, ir_value *x);
ir_value *scalar_polygamma(builder *t, ir_value *order, ir_value *x);
/* Hurwitz's: the sum of (q + k) to the power of -x, for k from 0 on. */
ir_value *scalar_zeta(builder *t, ir_value *x, ir_value *q);

#endif
