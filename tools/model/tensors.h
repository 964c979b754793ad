/* Tensors in host memory. */
#ifndef TOOLS_MODEL_TENSORS_H
#define TOOLS_MODEL_TENSORS_H

#include "support/file.h"
#include "support/vec.h"

#include <tilewright/tensor.h>

/* The tensor is dense, row-major, aligned and in host memory. */
typedef struct named_tensor {
  const char *name; /* empty if the file gives none */
  tw_tensor tensor;
} named_tensor;

typedef VEC(named_tensor) tensor_list;

/* NULL where there is none. */
const tw_tensor *find_tensor(const tensor_list *tensors, const char *name);
size_t tensor_element_count(const tw_tensor *tensor);
static inline bool tensor_is_float(const tw_tensor *tensor) {
  return tensor->dtype == TW_FLOAT32 || tensor->dtype == TW_FLOAT64 || tensor->dtype == TW_FLOAT16 ||
         tensor->dtype == TW_BFLOAT16;
}
/* A flag of a tensor from a file that does not say which type its bytes have. Until then it is uint8. */
enum { TENSOR_IS_UNTYPED = 1 << 30 };
/* Gives such a tensor the type `wanted`, which must be a narrow one. `source` names it in the error. */
void tensor_settle_type(arena *pool, const char *source, tw_tensor *tensor, int32_t wanted);
/* These count elements in the order stored. */
double tensor_element(const tw_tensor *tensor, size_t i);
void tensor_set_float(const tw_tensor *tensor, size_t i, double value);
byte_span tensor_bytes(const tw_tensor *tensor);
/* Of a tensor that has no data yet. `source` names it in the error if the size overflows. */
size_t tensor_checked_size(arena *pool, const char *source, const tw_tensor *tensor);
/* "float32 [2, 3]" */
const char *tensor_describe(arena *pool, const tw_tensor *tensor);

#endif
