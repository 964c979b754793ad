#ifndef MIDEND_TENSOR_STRETCH_SCORES_H
#define MIDEND_TENSOR_STRETCH_SCORES_H

#include "midend/ir/ir.h"

/* Where `map` broadcasts a product's batch on its way to a softmax, gives the product the map's batch. The
 * new product stands before the map, and its result has the same number as the map's. */
void stretch_scores(ir_op *map);

#endif
