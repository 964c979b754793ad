/* The discrete Fourier transform. A complex number is a last axis of two parts. */
#ifndef FRONTEND_TENSOR_FOURIER_H
#define FRONTEND_TENSOR_FOURIER_H

#include "frontend/tensor/scalar.h"

enum { REAL, IMAGINARY, COMPLEX_PARTS };

/* sin(2 pi (steps / period + quarters / 4)) */
ir_value *sine_of_turns(builder *t, const expr *steps, const expr *period, const expr *quarters,
                        data_type dtype);

/* From [rows, length, 1 or 2], of a type that arithmetic is done in, to [rows, bins, parts]. The inverse is
 * not divided by the length. */
value *compute_fourier_rows(builder *t, value *x, const expr *bins, int parts, bool is_inverse);

static inline const expr *half_spectrum(const expr *length) {
  return expr_add_int(expr_div_int(length, 2), 1);
}

#endif
