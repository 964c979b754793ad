/* Work that goes on beside the threads, and what orders it: mbarriers, tensor copies, wgmma and the fence
 * between the generic and the async proxy. Addresses are in shared memory. */
#ifndef MACHINE_ASYNCHRONY_H
#define MACHINE_ASYNCHRONY_H

#include "machine/spaces.h"

enum { WARPGROUP_WARPS = 4, TENSOR_MAP_BYTES = 128, TENSOR_MAP_MAGIC = 0x70616d74, MAX_TENSOR_RANK = 5 };

/* What the opaque CUtensorMap holds here. The first dimension is the innermost. */
typedef struct tensor_map {
  uint32_t magic;
  uint8_t rank, element_bytes, swizzle_bytes; /* 16 stands for no swizzle */
  uint64_t address, dims[MAX_TENSOR_RANK], strides[MAX_TENSOR_RANK];
  uint16_t box[MAX_TENSOR_RANK];
} tensor_map;

INLINE uint32_t shared_address(const warp *self, const instruction *op, int index, uint32_t lane,
                               int64_t offset) {
  return (uint32_t)read_lane(self, op, index, lane) + (uint32_t)offset;
}

/* The 16-byte chunks of each 128 bytes trade places, by the low bits of that line's number. */
INLINE uint32_t swizzled(uint32_t address, uint32_t swizzle_bytes) {
  return address ^ (address >> 7 & (swizzle_bytes / 16 - 1)) << 4;
}

void mbarrier_initialize(warp *self, instruction *op, uint32_t lane, uint32_t address, uint32_t count);
void mbarrier_invalidate(warp *self, const instruction *op, uint32_t lane, uint32_t address);
void mbarrier_arrive(warp *self, const instruction *op, uint32_t lane, uint32_t address, uint32_t count,
                     uint32_t expected_bytes);
/* The thread arrives once its cp.async so far have landed. `is_extra` makes the barrier expect that. */
void mbarrier_arrive_after_copies(warp *self, const instruction *op, uint32_t lane, uint32_t address,
                                  bool is_extra);
/* The barrier counts `bytes` at `target` once they have landed. */
void mbarrier_track_bytes(warp *self, const instruction *op, uint32_t lane, uint32_t address, uint32_t target,
                          uint32_t bytes);
/* Whether the phase of this parity is complete. Copies land only here, when a thread would wait for them. */
bool mbarrier_has_passed(warp *self, const instruction *op, uint32_t lane, uint32_t address, uint32_t parity);
void mbarrier_acquire(warp *self, const instruction *op, uint32_t lane, uint32_t address);

void fence_async_proxy(warp *self, const instruction *op);
/* Starts to copy the box at `origin` to `target`, and returns its bytes. */
uint32_t copy_tensor_box(warp *self, instruction *op, uint32_t lane, const tensor_map *map,
                         const int64_t *origin, uint32_t target);
/* A chunk of 16 bytes, which must not be written until this wgmma group, counted from 0, has been retired. */
const uint16_t *read_for_matrix(warp *self, const instruction *op, uint32_t address, uint32_t group);
void retire_matrix_group(warp *self);

/* Fails if a copy is still under way, or the warps of a warpgroup have not done alike. */
void check_block_end(thread_block *block);

#endif
