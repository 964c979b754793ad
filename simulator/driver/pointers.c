/* What the driver knows of an address. */
#include "driver/driver.h"
#include "machine/memory.h"

enum { MEMORY_TYPE = 2, DEVICE_POINTER, IS_LEGACY_IPC_CAPABLE = 10, RANGE_START };
enum { TYPE_HOST = 1, TYPE_DEVICE };

static bool is_reachable(const allocation *block) {
  return block && (block->pinned || context_reaches(block->card));
}

static CUresult query(void *result, int attribute, CUdeviceptr pointer) {
  const allocation *block = memory_find(pointer, 1);
  switch (attribute) {
  case MEMORY_TYPE: *(unsigned *)result = !block ? 0 : block->pinned ? TYPE_HOST : TYPE_DEVICE; break;
  case DEVICE_POINTER: *(CUdeviceptr *)result = is_reachable(block) ? pointer : 0; break;
  case IS_LEGACY_IPC_CAPABLE: *(unsigned *)result = block && !block->pinned; break;
  case RANGE_START: *(CUdeviceptr *)result = block ? block->address : 0; break;
  default: return refuse(CUDA_ERROR_NOT_SUPPORTED, "attribute %d is not simulated", attribute);
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *result, int attribute, CUdeviceptr pointer) {
  ENTER(NEEDS_CONTEXT);
  const allocation *block = memory_find(pointer, 1);
  if (!block || (attribute == DEVICE_POINTER && !is_reachable(block))) return CUDA_ERROR_INVALID_VALUE;
  return query(result, attribute, pointer);
}

/* An unknown address gives zeros, and no error. */
CUresult cuPointerGetAttributes(unsigned count, const int *attributes, void **results, CUdeviceptr pointer) {
  ENTER(NEEDS_CONTEXT);
  for (unsigned index = 0; index < count; index++) TRY(query(results[index], attributes[index], pointer));
  return CUDA_SUCCESS;
}
