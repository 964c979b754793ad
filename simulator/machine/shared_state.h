/* The state of a block's shared memory, for shared.c, ordering.c and async_proxy.c. */
#ifndef MACHINE_SHARED_STATE_H
#define MACHINE_SHARED_STATE_H

#include "machine/asynchrony.h"

enum {
  THREAD_BITS = 0x3ff,
  WARP_BITS = 0x3e0,
  SEVERAL_LANES = 0x400,
  SEVERAL_WARPS = 0x800, /* others than the stamp's own thread took part */
  TICK = 0x1000,
  UNWRITTEN = 0,
  LATEST_TIME = 0x7f000000,
  IN_FLIGHT = 0x7ffffffe,
  OUTSIDE = 0x7fffffff,
  LOG_CAPACITY = 2048,
  CHUNK = WIDEST_ACCESS,
  /* What lands through an mbarrier is stamped as by these threads of a last warp, the copy engine. */
  ENGINE_WARP = LANES - 1,
  BY_TENSOR_COPY = ENGINE_WARP * LANES,
  BY_THREAD_COPY = BY_TENSOR_COPY + 1
};

typedef struct logged_read {
  uint32_t address[LANES], mask, size, first_stamp, warp_time;
} logged_read;

typedef struct pending_copy {
  uint32_t address[LANES], group[LANES], mask, size, serial;
} pending_copy;

/* Per warp, the time before which its accesses come first; and before which its writes also reach the async
 * proxy. Each block has its own time, and `peers` is `known` for the cluster's others. */
typedef struct vector_clock {
  uint32_t known[LANES], fenced[LANES], peers[MAX_CLUSTER][LANES];
} vector_clock;

/* Reads that go on beside a warp, in groups that it waits for in order. */
enum { READS_BY_MATRIX, READS_BY_STORE, LASTING_KINDS };
typedef struct lasting_reads {
  uint32_t *groups;     /* per chunk, the last that read it, from 1 */
  uint32_t *retired_at; /* per group, from 0 */
  int retired_count, retired_capacity;
} lasting_reads;

typedef struct warp_state {
  uint32_t barrier_time; /* of its last bar.warp.sync */
  uint32_t committed[LANES];
  pending_copy *copies;
  int copy_count, copy_capacity;
  uint32_t copy_serial;
  uint32_t waited_at, waited_serial; /* the time and the copy_serial of its latest cp.async.wait */
  vector_clock clock;
  uint32_t *read_times; /* per chunk, the stamp of its last read by this warp */
  lasting_reads lasting[LASTING_KINDS];
  const instruction *last_store; /* of a tensor, which is in this group, counted from 1 */
  int last_store_group, committed_stores;
  uint32_t storing_lanes;
} warp_state;

typedef struct shared_memory {
  uint8_t *data;
  uint32_t size, cell_shift;
  uint32_t *writes, *reads;
  uint32_t now, barrier_time;
  uint8_t *maybe_read; /* since the barrier, for every 16 bytes */
  logged_read *log;
  int log_count, log_capacity;
  warp_state warps[LANES];
  bank_pattern patterns[BANK_PATTERNS];
  bool is_asynchronous; /* as the kernel is; without that the clocks stay 0 */
  struct mbarrier *mbarriers;
  int mbarrier_count, mbarrier_capacity;
} shared_memory;

static inline warp_state *state_of(const warp *self) {
  return &self->block->shared->warps[self->first_thread / LANES];
}
static inline uint32_t warp_of(uint32_t stamp) { return (stamp & WARP_BITS) / LANES; }

/* Advances time, so that all accesses so far have stamps below the result. */
uint32_t shared_tick(warp *self, const instruction *op);
/* Completes the copies that the lanes had started before the `serial`th, as the copy engine's writes. */
void shared_land_copies(warp *self, uint32_t mask, uint32_t serial);
/* Checks a write of one chunk, which stays in flight until its cells get another stamp. */
void shared_start_write(warp *self, instruction *op, uint32_t lane, uint32_t address, const uint8_t *data);

void ordering_reset(thread_block *block);
void ordering_barrier(thread_block *block);
/* Fails if a wgmma or a tensor store that read the chunk may still be doing so. */
void check_lasting_readers(warp *self, const instruction *op, uint32_t lane, uint32_t address);

#endif
