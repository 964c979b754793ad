/* Allocation, copies and fills. */
#include "driver/driver.h"
#include "machine/memory.h"

#include <inttypes.h>
#include <string.h>

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
  ENTER(NEEDS_SOUND_CONTEXT);
  *total = device.memory_bytes;
  *available = memory_device_bytes() < *total ? *total - memory_device_bytes() : 0;
  return CUDA_SUCCESS;
}

static CUresult allocate(size_t size, bool pinned, uint64_t *address) {
  TRY(captures_allow_unsafe_call());
  if (!size) return refuse(CUDA_ERROR_INVALID_VALUE, "the size is 0");
  if (!pinned && (size > device.memory_bytes || memory_device_bytes() > device.memory_bytes - size))
    return CUDA_ERROR_OUT_OF_MEMORY;
  allocation *block = memory_allocate(size, pinned);
  if (!block) return CUDA_ERROR_OUT_OF_MEMORY;
  block->card = context_card();
  *address = block->address;
  return CUDA_SUCCESS;
}

static CUresult allocate_pinned(void **pointer, size_t size) {
  uint64_t address = 0;
  TRY(allocate(size, true, &address));
  *pointer = (void *)(uintptr_t)address;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t size) {
  ENTER(NEEDS_SOUND_CONTEXT);
  uint64_t address = 0;
  TRY(allocate(size, false, &address));
  *pointer = address;
  return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t size, unsigned flags) {
  ENTER(NEEDS_SOUND_CONTEXT);
  if (flags != 1) return refuse(CUDA_ERROR_NOT_SUPPORTED, "only CU_MEM_ATTACH_GLOBAL is simulated");
  uint64_t address = 0;
  TRY(allocate(size, true, &address));
  memory_find(address, 1)->is_managed = true;
  *pointer = address;
  return CUDA_SUCCESS;
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr pointer, size_t size, CUmemLocation place, unsigned flags,
                               CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(stream_resolve(&stream));
  const allocation *block = memory_find(pointer, size);
  if (!block || !block->is_managed || flags || place.type != 1)
    return refuse(CUDA_ERROR_INVALID_VALUE, "only managed memory is prefetched, and only to a card");
  return device_check(place.id);
}

CUresult cuMemAllocHost_v2(void **pointer, size_t size) {
  ENTER(NEEDS_SOUND_CONTEXT);
  return allocate_pinned(pointer, size);
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
  ENTER(NEEDS_SOUND_CONTEXT);
  return flags > 7 ? refuse(CUDA_ERROR_INVALID_VALUE, "unknown flags") : allocate_pinned(pointer, size);
}

/* Freeing waits for the device, as it does in NVIDIA's driver. */
static CUresult release(uint64_t address, bool pinned) {
  if (!address) return CUDA_SUCCESS;
  TRY(captures_allow_unsafe_call());
  allocation *block = memory_find(address, 1);
  if (!block || block->address != address || (block->pinned && !block->is_managed) != pinned)
    return refuse(CUDA_ERROR_INVALID_VALUE, "0x%" PRIx64 " is not such an allocation", address);
  CUresult result = streams_synchronize_all();
  memory_free(block);
  return result;
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  ENTER(NEEDS_CONTEXT);
  return release(pointer, false);
}

CUresult cuMemFreeHost(void *pointer) {
  ENTER(NEEDS_CONTEXT);
  return release((uintptr_t)pointer, true);
}

static CUresult check_range(uint64_t address, uint64_t size) {
  if (memory_find(address, size)) return CUDA_SUCCESS;
  return refuse(CUDA_ERROR_INVALID_VALUE, "%" PRIu64 " bytes at 0x%" PRIx64 " are not inside an allocation",
                size, address);
}

static bool is_pinned(const void *pointer) { return memory_find((uintptr_t)pointer, 1) != NULL; }

static work *create_copy(uint64_t target, uint64_t source, uint64_t size, size_t payload_size) {
  work *item = work_create(payload_size);
  item->kind = WORK_COPY;
  item->target = target;
  item->source = source;
  item->size = size;
  return item;
}

CUresult create_device_copy(uint64_t target, uint64_t source, uint64_t size, work **out_item) {
  TRY(check_range(target, size));
  TRY(check_range(source, size));
  if (target < source + size && source < target + size)
    return refuse(CUDA_ERROR_INVALID_VALUE, "the ranges overlap");
  *out_item = create_copy(target, source, size, 0);
  return CUDA_SUCCESS;
}

static CUresult copy_on_device(uint64_t target, uint64_t source, uint64_t size, CUstream stream) {
  if (!size) return CUDA_SUCCESS;
  work *item = NULL;
  TRY(create_device_copy(target, source, size, &item));
  return stream_submit(stream, item);
}

static CUresult refuse_pageable_capture(CUstream stream) {
  TRY(stream_resolve(&stream));
  return stream->capture ? capture_invalidate(stream) : CUDA_SUCCESS;
}

static uint64_t copied_bytes;

uint64_t cuda_sim_copied_bytes(void) {
  ENTER(NEEDS_NOTHING);
  return copied_bytes;
}

/* Pageable memory is staged at once, and pinned memory is read only when the copy runs. */
static CUresult upload(uint64_t target, const void *source, size_t size, CUstream stream) {
  copied_bytes += size;
  if (!size || is_pinned(source)) return copy_on_device(target, (uintptr_t)source, size, stream);
  TRY(check_range(target, size));
  TRY(refuse_pageable_capture(stream));
  work *item = create_copy(target, 0, size, size);
  memcpy(item->payload, source, size);
  return stream_submit(stream, item);
}

static CUresult download(void *target, uint64_t source, size_t size, CUstream stream) {
  copied_bytes += size;
  if (!size || is_pinned(target)) return copy_on_device((uintptr_t)target, source, size, stream);
  TRY(check_range(source, size));
  TRY(refuse_pageable_capture(stream));
  work *item = create_copy(0, source, size, 0);
  item->pageable_target = target;
  TRY(stream_submit(stream, item));
  return stream_synchronize(stream);
}

/* From pageable memory this may return before the bytes have arrived, as NVIDIA documents. */
CUresult cuMemcpyHtoD_v2(CUdeviceptr target, const void *source, size_t size) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(stream_synchronize(NULL));
  TRY(upload(target, source, size, NULL));
  return is_pinned(source) ? stream_synchronize(NULL) : CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH_v2(void *target, CUdeviceptr source, size_t size) {
  ENTER(NEEDS_SOUND_CONTEXT);
  TRY(download(target, source, size, NULL));
  return stream_synchronize(NULL);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr target, const void *source, size_t size, CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  return upload(target, source, size, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *target, CUdeviceptr source, size_t size, CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  return download(target, source, size, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  return copy_on_device(target, source, size, stream);
}

static CUresult fill(uint64_t target, uint32_t pattern, uint64_t size, CUstream stream) {
  if (!size) return CUDA_SUCCESS;
  TRY(check_range(target, size));
  work *item = work_create(0);
  *item = (work){.kind = WORK_FILL, .target = target, .size = size, .pattern = pattern};
  return stream_submit(stream, item);
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char pattern, size_t count, CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  return fill(target, pattern * 0x01010101u, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned pattern, size_t count, CUstream stream) {
  ENTER(NEEDS_SOUND_CONTEXT);
  if (target % 4 || count > SIZE_MAX / 4) return refuse(CUDA_ERROR_INVALID_VALUE, "misaligned, or too long");
  return fill(target, pattern, 4 * count, stream);
}

typedef struct span {
  uint8_t *data, *written; /* `written` is NULL in host memory */
} span;

static CUresult find_span(uint64_t address, uint64_t size, span *out) {
  allocation *block = memory_find(address, size);
  if (!block)
    return refuse(CUDA_ERROR_ILLEGAL_ADDRESS, "a copy or fill uses 0x%" PRIx64 ", which has been freed",
                  address);
  uint64_t offset = address - block->address;
  *out = (span){block->data + offset, block->pinned ? NULL : block->written + offset};
  return CUDA_SUCCESS;
}

/* Unwritten bytes stay unwritten through a copy on the device, and must not reach the host. */
CUresult run_transfer(const work *item) {
  span target = {item->pageable_target, NULL}, source = {(uint8_t *)item->payload, NULL};
  if (item->target) TRY(find_span(item->target, item->size, &target));
  if (item->source) TRY(find_span(item->source, item->size, &source));
  const uint8_t *hole = source.written && !target.written ? memchr(source.written, 0, item->size) : NULL;
  if (hole)
    return refuse(CUDA_ERROR_LAUNCH_FAILED,
                  "read of unwritten global memory: byte %td of a copy of %" PRIu64 " bytes to the host",
                  hole - source.written, item->size);
  if (item->kind == WORK_COPY)
    memcpy(target.data, source.data, item->size);
  else
    for (uint64_t byte = 0; byte < item->size; byte++)
      target.data[byte] = (uint8_t)(item->pattern >> byte % 4 * 8);
  if (target.written && source.written)
    memcpy(target.written, source.written, item->size);
  else if (target.written)
    memset(target.written, 1, item->size);
  return CUDA_SUCCESS;
}
