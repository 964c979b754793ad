/* Triangular matrices. The last two axes of a tensor are a matrix of floats, and any others a batch. */
#ifndef FRONTEND_TENSOR_TRIANGULAR_H
#define FRONTEND_TENSOR_TRIANGULAR_H

#include "frontend/tensor/value.h"

/* The part of a square matrix that is read. */
typedef struct triangle {
  bool is_lower, has_unit_diagonal;
} triangle;

/* The x for which a x = b. */
value *solve_triangular(builder *t, value *a, triangle part, value *b);
/* The lower triangle l for which l l' = a, with zeros above it. It reads the lower triangle of `a`, and gives
 * NaN where that is not positive definite. */
value *compute_cholesky(builder *t, value *a);

#endif
