/* The layout of DLPack's unversioned tensor, which every consumer takes, and of its versioned one, which
 * alone can be read-only. */
#ifndef PYTHON_NATIVE_DLPACK_H
#define PYTHON_NATIVE_DLPACK_H

#include <stdint.h>

#define DLPACK_CAPSULE "dltensor"
#define DLPACK_VERSIONED_CAPSULE "dltensor_versioned"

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
} dlpack_tensor;

typedef struct dlpack_unversioned {
  dlpack_tensor tensor;
  void *owner;
  void (*release)(struct dlpack_unversioned *self);
} dlpack_unversioned;

typedef struct dlpack_versioned {
  uint32_t major, minor;
  void *owner;
  void (*release)(struct dlpack_versioned *self);
  uint64_t flags;
  dlpack_tensor tensor;
} dlpack_versioned;

#endif
