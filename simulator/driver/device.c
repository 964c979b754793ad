/* The simulated card, as the environment describes it at each cuInit while no context exists. */
#include "driver/driver.h"

#include <stdio.h>
#include <stdlib.h>

device_facts device;
const uint32_t max_block[3] = {1024, 1024, 64}, max_grid[3] = {INT32_MAX, 65535, 65535};

static const char *setting(const char *name, const char *fallback) {
  const char *given = getenv(name);
  return given && *given ? given : fallback;
}

int driver_version(void) { return atoi(setting("CUDA_SIM_DRIVER_VERSION", "13000")); }

CUresult device_check(CUdevice handle) {
  return handle >= 0 && handle < device.count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult read_settings(void) {
  int major, minor;
  if (sscanf(setting("CUDA_SIM_CAPABILITY", "8.0"), "%2d.%1d", &major, &minor) != 2)
    return refuse(CUDA_ERROR_INVALID_VALUE, "CUDA_SIM_CAPABILITY must look like 7.5");
  int capability = 10 * major + minor;
  uint32_t shared_kib = capability < 70    ? 48
                        : capability < 75  ? 96
                        : capability < 80  ? 64
                        : capability == 80 ? 163
                        : capability == 90 ? 227
                                           : 99;
  device =
      (device_facts){.count = atoi(setting("CUDA_SIM_DEVICES", "1")),
                     .capability = capability,
                     .multiprocessors = atoi(setting("CUDA_SIM_MULTIPROCESSORS", capability < 80   ? "40"
                                                                                 : capability < 90 ? "108"
                                                                                                   : "132")),
                     .shared_limit = 1024 * shared_kib,
                     .memory_bytes = strtoull(setting("CUDA_SIM_MEMORY", "17179869184"), NULL, 0)};
  if (device.count > MAX_CARDS) device.count = MAX_CARDS;
  device.initialized = device.count > 0;
  return device.count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuInit(unsigned flags) {
  ENTER(NEEDS_NOTHING);
  if (flags) return refuse(CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
  return context_exists() ? CUDA_SUCCESS : read_settings();
}

CUresult cuDriverGetVersion(int *version) {
  ENTER(NEEDS_NOTHING);
  *version = driver_version();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  ENTER(NEEDS_INIT);
  *count = device.count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *handle, int ordinal) {
  ENTER(NEEDS_INIT);
  *handle = ordinal;
  return device_check(ordinal);
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice handle) {
  ENTER(NEEDS_INIT);
  TRY(device_check(handle));
  if (capacity <= 0) return CUDA_ERROR_INVALID_VALUE;
  snprintf(name, (size_t)capacity, "PTX simulator (sm_%d)", device.capability);
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice handle) {
  ENTER(NEEDS_INIT);
  *bytes = device.memory_bytes;
  return device_check(handle);
}

CUresult cuDeviceGetAttribute(int *result, int attribute, CUdevice handle) {
  enum {
    THREADS = 1,
    BLOCK_X,
    BLOCK_Y,
    BLOCK_Z,
    GRID_X,
    GRID_Y,
    GRID_Z,
    SHARED,
    WARP_SIZE = 10,
    MULTIPROCESSORS = 16,
    UNIFIED_ADDRESSING = 41,
    MAJOR = 75,
    MINOR,
    PAGEABLE_ACCESS = 88,
    CONCURRENT_MANAGED_ACCESS,
    SHARED_OPT_IN = 97
  };
  ENTER(NEEDS_INIT);
  TRY(device_check(handle));
  switch (attribute) {
  case THREADS: *result = MAX_BLOCK_THREADS; break;
  case BLOCK_X:
  case BLOCK_Y:
  case BLOCK_Z: *result = (int)max_block[attribute - BLOCK_X]; break;
  case GRID_X:
  case GRID_Y:
  case GRID_Z: *result = (int)max_grid[attribute - GRID_X]; break;
  case SHARED: *result = DEFAULT_SHARED_LIMIT; break;
  case WARP_SIZE: *result = LANES; break;
  case MULTIPROCESSORS: *result = device.multiprocessors; break;
  case UNIFIED_ADDRESSING: *result = 1; break;
  case CONCURRENT_MANAGED_ACCESS: *result = driver_version() >= 12020; break;
  case PAGEABLE_ACCESS: *result = 0; break;
  case MAJOR: *result = device.capability / 10; break;
  case MINOR: *result = device.capability % 10; break;
  case SHARED_OPT_IN: *result = (int)device.shared_limit; break;
  default: return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d is not simulated", attribute);
  }
  return CUDA_SUCCESS;
}
