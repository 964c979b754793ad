#include "runtime/cuda/api.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

enum { OLDEST_DRIVER = 11040 }; /* the first with every call that api.def requires */

cuda_api cuda;
static tw_error opening;

static const struct {
  const char *symbol;
  size_t offset;
} symbols[] = {
#define CUDA_CALL(member, symbol, ...) {#symbol, offsetof(cuda_api, member)},
#include "runtime/cuda/api.def"
#undef CUDA_CALL
};

/* Returns the first symbol that is missing, or NULL. */
static const char *load_symbols(void *library) {
  const char *missing = NULL;
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
    void *address = dlsym(library, symbols[i].symbol);
    memcpy((char *)&cuda + symbols[i].offset, &address, sizeof address);
    if (!address && !missing && symbols[i].offset < offsetof(cuda_api, encode_tensor_map))
      missing = symbols[i].symbol;
  }
  return missing;
}

/* The library is never closed: the driver has threads of its own. */
static tw_status start_driver(tw_error *out_error) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return error_set(out_error, TW_NO_DEVICE, "no NVIDIA driver is installed (libcuda.so.1 did not load)");
  const char *missing = load_symbols(library);
  int version = 0;
  if (cuda.driver_version && cuda.driver_version(&version) == CUDA_SUCCESS && version &&
      version < OLDEST_DRIVER)
    return error_set(out_error, TW_NO_DEVICE,
                     "the NVIDIA driver is too old: it supports CUDA %d.%d, and 11.4 is needed; "
                     "upgrade it to version 470 or later",
                     version / 1000, version % 1000 / 10);
  if (missing)
    return error_set(out_error, TW_NO_DEVICE,
                     "the NVIDIA driver lacks %s; upgrade it to version 470 or later", missing);
  CUresult result = cuda.init(0);
  if (result == CUDA_ERROR_NO_DEVICE)
    return error_set(out_error, TW_NO_DEVICE, "the NVIDIA driver finds no card; check CUDA_VISIBLE_DEVICES");
  if (result == CUDA_ERROR_STUB_LIBRARY)
    return error_set(out_error, TW_NO_DEVICE,
                     "libcuda.so.1 is the CUDA toolkit's stub, not an NVIDIA driver");
  return cuda_check(result, "start the NVIDIA driver", out_error);
}

static void open_once(void) { opening.status = start_driver(&opening); }

tw_status cuda_open(tw_error *out_error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_once);
  return opening.status == TW_OK ? TW_OK : error_set(out_error, TW_NO_DEVICE, "%s", opening.message);
}

/* For the errors after which the card is sound, but is not to be had. NULL for the others. */
static const char *why_unusable(CUresult result) {
  switch (result) {
  case CUDA_ERROR_DEVICE_UNAVAILABLE:
    return "its compute mode forbids that, or reserves it for another process";
  case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    return "the NVIDIA driver's libnvidia-ptxjitcompiler.so.1 is missing";
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION: return "the NVIDIA driver is too old for its PTX; upgrade it";
  case CUDA_ERROR_JIT_COMPILATION_DISABLED:
    return "the driver may not compile PTX; unset CUDA_DISABLE_PTX_JIT";
  default: return NULL;
  }
}

/* These refuse one call, and leave the session sound. */
static tw_status status_of(CUresult result) {
  if (result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_NO_BINARY_FOR_GPU) return TW_NO_DEVICE;
  if (result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
    return TW_UNSUPPORTED;
  return TW_DEVICE_LOST;
}

/* After a kernel's fault, all further work on the card gives the same error. */
static bool outlasts_the_session(CUresult result) {
  return result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_LAUNCH_TIMEOUT ||
         (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED);
}

tw_status cuda_check(CUresult result, const char *action, tw_error *out_error) {
  if (result == CUDA_SUCCESS) return TW_OK;
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    return error_set(
        out_error, TW_OUT_OF_MEMORY,
        "cannot %s: out of memory; use smaller inputs or --precision f16, or stop other programs "
        "that use the card",
        action);
  if (why_unusable(result))
    return error_set(out_error, TW_NO_DEVICE, "cannot %s: %s", action, why_unusable(result));
  const char *name = NULL, *meaning = NULL;
  cuda.error_name(result, &name);
  cuda.error_string(result, &meaning);
  return error_set(out_error, status_of(result), "cannot %s: %s (%s, %u)%s", action,
                   meaning ? meaning : "unknown error", name ? name : "CUDA error", result,
                   outlasts_the_session(result) ? "; restart the process to use the card again" : "");
}
