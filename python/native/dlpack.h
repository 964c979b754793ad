/* The layout of DLPack's unversioned tensor, which every producer and consumer takes. */
#ifndef PYTHON_NATIVE_DLPACK_H
#define PYTHON_NATIVE_DLPACK_H

#include <stdint.h>

#define DLPACK_CAPSULE "dltensor"

enum { DLPACK_CUDA = 2 };
enum { DLPACK_INT = 0, DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4, DLPACK_BOOL = 6 };

typedef struct dlpack_tensor {
  void *data;
  int32_t device_type, device_index;
  int32_t rank;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
  void *owner;
  void (*release)(struct dlpack_tensor *self);
} dlpack_tensor;

#endif
