/* Products of f32 with fewer multiplications, for processors that add beside their multiply-adds. */
#ifndef MIDEND_TENSOR_PAIR_PRODUCTS_H
#define MIDEND_TENSOR_PAIR_PRODUCTS_H

#include "midend/ir/ir.h"

/* Whether some contraction has the sizes and the weights for it. */
bool has_product_to_pair(const ir_op *module);

#endif
