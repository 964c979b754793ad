/* The element types of a model's inputs and outputs. */
#ifndef RUNTIME_DTYPE_H
#define RUNTIME_DTYPE_H

#include <tilewright/tensor.h>

/* The name in numpy or ml_dtypes, or NULL for an unknown type. */
const char *tensor_dtype_name(int32_t dtype);
/* 0 for an unknown type. */
uint32_t tensor_dtype_bytes(int32_t dtype);

#endif
