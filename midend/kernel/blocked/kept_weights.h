/* A fused softmax computes each exponential twice. This keeps the first in the result:
 *
 *   total = sum over k of exp(x[k] - m)         total = sum over k of (y[k] = exp(x[k] - m))
 *   y[j] = exp(x[j] - m) / total           =>   y[j] = y[j] / total
 */
#ifndef MIDEND_KERNEL_BLOCKED_KEPT_WEIGHTS_H
#define MIDEND_KERNEL_BLOCKED_KEPT_WEIGHTS_H

#include "midend/kernel/generator.h"

/* Rewrites a variant's copy of a map whose rows lie along its dimension `dim`, if it has that form. */
void keep_weights(const ir_op *map, int dim);

#endif
