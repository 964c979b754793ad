/* What the ops on unsigned weights of a few bits share. */
#ifndef FRONTEND_ONNX_OPS_PACKED_WEIGHTS_H
#define FRONTEND_ONNX_OPS_PACKED_WEIGHTS_H

#include "frontend/tensor/quantize.h"

data_type packed_dtype(builder *t, int64_t bits);
/* Without zero points, the middle of the range stands for 0. */
value *middle_of(builder *t, data_type dtype);

#endif
