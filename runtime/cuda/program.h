/* A card, and a target's kernels loaded on it. */
#ifndef RUNTIME_CUDA_PROGRAM_H
#define RUNTIME_CUDA_PROGRAM_H

#include "runtime/cuda/api.h"
#include "runtime/device.h"
#include "runtime/lock.h"

/* A reference to a card's primary context, which is the one that other CUDA libraries use too. */
typedef struct cuda_context {
  CUdevice device;
  CUcontext handle; /* NULL until retained */
} cuda_context;

tw_status cuda_context_retain(int index, cuda_context *out_context, tw_error *out_error);
void cuda_context_release(cuda_context *context);
/* Every call into the driver stands between these two, which leave the thread's own context and capture mode
 * as they were. Meanwhile the mode is relaxed: otherwise, while any thread captures a graph, allocating or
 * waiting would fail and spoil that capture. */
tw_status cuda_enter(const cuda_context *context, CUstreamCaptureMode *out_mode, tw_error *out_error);
/* Returns `status`. */
tw_status cuda_leave(CUstreamCaptureMode mode, tw_status status);

typedef struct cuda_program {
  cuda_context context;
  const module_code *code;
  process_lock lock;              /* held while kernels are loaded */
  CUmodule *modules;              /* per unit; NULL until it is loaded */
  _Atomic(CUfunction) *functions; /* per kernel; likewise */
  size_t max_arguments, max_tensor_maps;
  int multiprocessors;
  bool overlaps_launches;
  bool takes_cubins; /* the card is of the target's own generation */
} cuda_program;

static inline CUdeviceptr cuda_address(device_buffer buffer) {
  return (uintptr_t)buffer.handle + buffer.offset;
}

tw_status cuda_count_devices(int *out_count, tw_error *out_error);
void cuda_describe(int index, device_info *out_info);
int cuda_rate_target(const device_info *info, const char *target, tw_error *out_error);

tw_status cuda_load_program(device_queue *queue, const module_code *code, device_program **out_program,
                            tw_error *out_error);
void cuda_unload_program(device_program *handle);
tw_status cuda_allocate(device_program *handle, uint64_t size, void **out_handle, tw_error *out_error);
void cuda_release(device_program *handle, void *memory, uint64_t size);

#endif
