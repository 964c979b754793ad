/* The element types of tensors, which unlike the IR's have a sign, and a tensor in the host's memory. */
#ifndef FRONTEND_TENSOR_DTYPE_H
#define FRONTEND_TENSOR_DTYPE_H

#include "midend/ir/type.h"
#include "support/file.h"
#include "tilewright/tensor.h"

typedef enum {
#define DTYPE(id, number, ...) DTYPE_##id = (number),
#include "frontend/tensor/dtypes.def"
} data_type;

enum { MAX_RANK = TW_MAX_RANK };

typedef struct host_tensor {
  const char *name;
  data_type dtype;
  int rank;
  int64_t dims[MAX_RANK];
  byte_span data; /* row-major and little-endian, at any alignment; lasts as long as the arena */
} host_tensor;

/* As in numpy; it also names some types that are not supported. */
const char *dtype_name(int64_t dtype);
/* Both are 0 for a type that is not supported. */
int dtype_bits(int64_t dtype);
static inline int dtype_bytes(int64_t dtype) { return (dtype_bits(dtype) + 7) / 8; }
ir_element dtype_element(data_type dtype);

static inline bool dtype_is_narrow(int64_t dtype) { return dtype >= DTYPE_E4M3 && dtype_bits(dtype); }
/* A float of 16 bits or more, which the IR computes with. */
static inline bool dtype_is_float(data_type dtype) { return element_is_float(dtype_element(dtype)); }
/* A narrower float. It can only be moved and converted. */
bool dtype_is_coded(data_type dtype);
bool dtype_is_unsigned(data_type dtype); /* bool and codes are */
/* A float type stays. An integer type gives a float that holds its values, as far as one can. */
data_type dtype_for_reals(data_type dtype);
/* The type that arithmetic is done in. */
data_type dtype_widened(data_type dtype);

/* Spreads `count` elements of 2, 4 or 6 bits, which fill each byte from its low end, to a byte each. */
void unpack_elements(data_type dtype, const uint8_t *packed, size_t count, uint8_t *out_bytes);
/* An element of constant data. An integer is extended as its sign says. */
int64_t stored_int(data_type dtype, const uint8_t *data, size_t position);
double stored_real(data_type dtype, const uint8_t *data, size_t position);
/* The number that the code of a narrow float stands for. */
double real_of_code(data_type dtype, int code);

#endif
