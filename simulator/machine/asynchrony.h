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

/* mapa puts one more than a block's rank above these bits. Without that an address is the block's own. */
enum { RANK_SHIFT = 24 };
/* The warp that acts for `self` in that block of its cluster: itself, or a visitor that knows what it knows.
 */
warp *visit_block(warp *self, const instruction *op, uint32_t lane, uint32_t rank);
/* Lets other blocks use the mbarriers that the block has, once a barrier of the cluster follows. */
void publish_mbarriers(thread_block *block);
/* After each of the cluster's blocks has passed a barrier. */
void order_cluster(thread_block *first);

void fence_async_proxy(warp *self, const instruction *op);
/* Starts to copy the box at `origin` to `target` in the blocks of each rank in `ranks`, and to count its
 * bytes at their `barrier`. */
void copy_tensor_box(warp *self, instruction *op, uint32_t lane, const tensor_map *map, const int64_t *origin,
                     uint32_t target, uint32_t barrier, uint32_t ranks);
/* The other way. `source` must not be written until the thread has committed the store and waited for it. */
void store_tensor_box(warp *self, instruction *op, uint32_t lane, const tensor_map *map,
                      const int64_t *origin, uint32_t source);
void commit_tensor_stores(warp *self, uint32_t mask);
void wait_for_tensor_stores(warp *self, uint32_t mask, uint32_t allowed);
/* A chunk of 16 bytes, which must not be written until this wgmma group, counted from 0, has been retired. */
const uint16_t *read_for_matrix(warp *self, const instruction *op, uint32_t address, uint32_t group);
void retire_matrix_group(warp *self);

/* Fails if a copy is still under way, or the warps of a warpgroup have not done alike. */
void check_block_end(thread_block *block);

#endif
