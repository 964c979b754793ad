#include "runtime/cuda/callers.h"

/* Cards are compared and not contexts, because a green context's stream takes the primary context's work. */
tw_status check_stream_card(CUstream stream, const cuda_context *context, tw_error *out_error) {
  cuda_context owner = {0};
  RETURN_IF_FAILED(cuda_check(cuda.stream_context(stream, &owner.handle), "query cuda_stream", out_error));
  if (owner.handle == context->handle) return TW_OK;
  CUstreamCaptureMode mode;
  RETURN_IF_FAILED(cuda_enter(&owner, &mode, out_error));
  RETURN_IF_FAILED(
      cuda_leave(mode, cuda_check(cuda.context_device(&owner.device), "query cuda_stream", out_error)));
  if (owner.device == context->device) return TW_OK;
  return error_set(out_error, TW_NO_DEVICE, "cuda_stream is a stream of another card");
}

tw_status check_stream_is_live(CUstream stream, tw_error *out_error) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cuda.stream_is_capturing(stream, &capture);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
      (result == CUDA_SUCCESS && capture != CU_STREAM_CAPTURE_STATUS_NONE))
    return error_set(out_error, TW_BAD_INPUT,
                     "cuda_stream is being captured, and a session must wait for its work");
  return cuda_check(result, "query cuda_stream", out_error);
}

typedef struct pointer_facts {
  bool is_reachable;
  CUdeviceptr allocation; /* its start, if it is a plain one */
} pointer_facts;

static bool reaches_pageable_memory(CUdevice device) {
  int does = 1;
  cuda.device_attribute(&does, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device);
  return does;
}

/* Only a plain allocation, which is the kind that legacy IPC can share, has an end that no tensor may cross.
 * Mapped and registered ranges can be laid side by side on purpose. */
static pointer_facts examine_pointer(CUdeviceptr address, CUdevice device) {
  CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                 CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                 CU_POINTER_ATTRIBUTE_RANGE_START_ADDR};
  unsigned memory_type = 0, is_plain = 0;
  CUdeviceptr start = 0, alias = 0;
  if (cuda.pointer_attributes(3, names, (void *[]){&memory_type, &is_plain, &start}, address) != CUDA_SUCCESS)
    memory_type = is_plain = 0;
  const CUresult result = cuda.pointer_attribute(&alias, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address);
  return (pointer_facts){result != CUDA_ERROR_INVALID_VALUE ||
                             (!memory_type && reaches_pageable_memory(device)),
                         is_plain ? start : 0};
}

tw_status check_reachable(CUdeviceptr first, uint64_t size, const cuda_context *context,
                          tw_error *out_error) {
  const CUdeviceptr last = first + size - 1;
  const pointer_facts head = examine_pointer(first, context->device),
                      tail = examine_pointer(last, context->device);
  if (!head.is_reachable)
    return error_set(out_error, TW_BAD_INPUT,
                     "it is marked as device memory, but the card cannot reach address %#llx: that is host "
                     "memory, another card's, or freed",
                     first);
  if (first <= last && tail.is_reachable && (!head.allocation || head.allocation == tail.allocation))
    return TW_OK;
  return error_set(out_error, TW_BAD_INPUT, "it reaches outside its allocation on the card");
}
