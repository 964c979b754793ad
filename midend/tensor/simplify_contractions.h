#ifndef MIDEND_TENSOR_SIMPLIFY_CONTRACTIONS_H
#define MIDEND_TENSOR_SIMPLIFY_CONTRACTIONS_H

#include "midend/ir/ir.h"

/* Replaces a contraction by a map around a tw.reduce. */
void contraction_to_map(ir_op *op);

#endif
