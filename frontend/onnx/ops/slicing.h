/* What Split shares with SplitToSequence. */
#ifndef FRONTEND_ONNX_OPS_SLICING_H
#define FRONTEND_ONNX_OPS_SLICING_H

#include "frontend/tensor/sizes.h"

/* Demands that the sizes sum to the axis. */
void value_split(builder *t, value *x, int axis, size_list sizes, value **out_parts);

#endif
