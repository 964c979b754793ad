/* A paired product errs in proportion to a whole row and a typical column, and not to each term. That is as
 * good as a plain sum only where every weight counts. This finds out whether a matrix is of that kind. */
#ifndef MIDEND_TENSOR_PAIRING_WEIGHTS_H
#define MIDEND_TENSOR_PAIRING_WEIGHTS_H

#include "midend/ir/core_ops.h"

typedef struct pairing_weights {
  float norm;      /* a power of two near the geometric mean of the columns' norms */
  float *excesses; /* for each column, the products of its pairs, added and subtracted in turn */
} pairing_weights;

/* False unless the contraction's rhs is a plain matrix of trained f32 weights: finite, dense, not whole
 * numbers, and with no row or column that is far from the size of the others. */
bool measure_for_pairing(const ir_op *op, pairing_weights *out_weights);

#endif
