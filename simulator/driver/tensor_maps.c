/* Tensor maps, held to the rules that the Driver API gives for their arguments. */
#include "driver/driver.h"
#include "machine/asynchrony.h"

#include <string.h>

_Static_assert(sizeof(tensor_map) <= TENSOR_MAP_BYTES, "it must fit a CUtensorMap");

static const char *broken_rule(const tensor_map *map, const uint32_t *box, const uint32_t *element_strides) {
  if (map->address % 16) return "the address must be a multiple of 16";
  for (int axis = 0; axis < map->rank; axis++) {
    if (!map->dims[axis] || map->dims[axis] > UINT64_C(1) << 32)
      return "a dimension must lie between 1 and 2^32";
    if (map->strides[axis] % 16 || map->strides[axis] >> 40)
      return "a stride must be a multiple of 16 below 2^40";
    if (!box[axis] || box[axis] > 256) return "a side of the box must lie between 1 and 256";
    if (!element_strides[axis] || element_strides[axis] > 8)
      return "an element stride must lie between 1 and 8";
  }
  const uint32_t row_bytes = box[0] * map->element_bytes;
  if (row_bytes % 16) return "the box's rows must be a multiple of 16 bytes";
  return map->swizzle_bytes > 16 && row_bytes > map->swizzle_bytes
             ? "the box's rows are wider than the swizzle"
             : NULL;
}

CUresult cuTensorMapEncodeTiled(void *map, int data_type, uint32_t rank, void *address, const uint64_t *dims,
                                const uint64_t *strides, const uint32_t *box, const uint32_t *element_strides,
                                int interleave, int swizzle, int l2_promotion, int fill) {
  static const uint8_t element_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  ENTER(NEEDS_CONTEXT);
  if (device.capability < 90)
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need compute capability 9.0");
  if (!map || (uintptr_t)map % 64)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the map must be aligned to 64 bytes");
  if (!rank || rank > MAX_TENSOR_RANK)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the rank must lie between 1 and 5");
  if ((unsigned)data_type >= sizeof element_bytes || (unsigned)swizzle > 3 || (unsigned)l2_promotion > 3)
    return refuse(CUDA_ERROR_INVALID_VALUE, "unknown data type, swizzle or L2 promotion");
  tensor_map made = {TENSOR_MAP_MAGIC, (uint8_t)rank, element_bytes[data_type], (uint8_t)(16 << swizzle),
                     .address = (uintptr_t)address};
  bool skips_elements = false;
  for (uint32_t axis = 0; axis < rank; axis++) {
    made.dims[axis] = dims[axis];
    made.strides[axis] = axis ? strides[axis - 1] : 0;
    made.box[axis] = (uint16_t)box[axis];
    skips_elements |= axis && element_strides[axis] != 1;
  }
  const char *broken = broken_rule(&made, box, element_strides);
  if (broken) return refuse(CUDA_ERROR_INVALID_VALUE, "%s", broken);
  if (interleave || fill || skips_elements)
    return refuse(CUDA_ERROR_NOT_SUPPORTED, "interleaving, NaN fill and element strides are not simulated");
  memset(map, 0, TENSOR_MAP_BYTES);
  memcpy(map, &made, sizeof made);
  return CUDA_SUCCESS;
}
