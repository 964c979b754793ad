/* Runs a launch: one cluster of thread blocks after another, and in that one warp at a time until it must
 * wait. */
#ifndef MACHINE_MACHINE_H
#define MACHINE_MACHINE_H

#include "machine/lanes.h"

#include <setjmp.h>

/* Numbered as the Driver API's errors. */
typedef enum fault_kind {
  FAULT_NONE = 0,
  FAULT_ADDRESS = 700,
  FAULT_INSTRUCTION = 715,
  FAULT_ALIGNMENT = 716,
  FAULT_OTHER = 719
} fault_kind;

typedef struct launch {
  kernel *function;
  uint32_t grid[3], block[3], dynamic_shared;
  const uint8_t *parameters;
  bool starts_early; /* the launch before it may still be running */
} launch;

typedef struct thread_block {
  const launch *plan;
  uint32_t index[3];
  uint32_t rank;                /* in its cluster */
  struct thread_block *cluster; /* its first block */
  warp *warps;
  int warp_count;
  warp *visitor; /* stands here for a warp of another block of the cluster */
  struct shared_memory *shared;
  pool memory;
  fault_kind fault; /* these two are used in the cluster's first block */
  jmp_buf failure;
} thread_block;

/* Lanes of a warp that are at the same instruction. */
typedef struct lane_group {
  int position, priority; /* the lowest priority runs first */
  uint32_t mask;
} lane_group;

struct warp {
  uint8_t *registers;
  thread_block *block;
  uint32_t first_thread;
  uint32_t launched, live; /* masks */
  uint32_t early;          /* the lanes that have yet to wait for the launch before */
  lane_group groups[LANES];
  int group_count;
  uint8_t *local, *local_written;         /* the kernel's local_bytes for each lane */
  const instruction *barrier;             /* where it waits for the block, or NULL */
  struct product_queue *products;         /* its wgmma state, or NULL */
  uint32_t product_count, register_limit; /* the wgmma that it has issued; what setmaxnreg set, or 0 */
};

/* Prints the cause of a fault. */
fault_kind machine_run(const launch *plan);
/* Appends the counts of the launch that has just run to a file, as a line of JSON. */
bool machine_write_counts(const launch *plan, const char *path);

/* Runs until the warp is at a barrier, waits for an mbarrier or has exited. False if it could not move. */
bool warp_run(warp *self);
/* Faults if a lane that has not waited for the launch before writes, or reads what a kernel may write. */
void check_launch_order(warp *self, const instruction *op, uint32_t lane, uint64_t address, bool store);
/* Of a warp that cannot move and is at no barrier. */
_Noreturn void warp_fail_stuck(warp *self);
_Noreturn void warp_fault(warp *self, const instruction *op, uint32_t lane, fault_kind kind,
                          const char *format, ...) PRINTF_LIKE(5);

INLINE void *lanes_of(const warp *self, const instruction *op, int index) {
  return self->registers + op->operands[index].at;
}

INLINE uint64_t read_lane(const warp *self, const instruction *op, int index, uint32_t lane) {
  const void *lanes = lanes_of(self, op, index);
  return op->operands[index].wide ? ((const uint64_t *)lanes)[lane] : ((const uint32_t *)lanes)[lane];
}

INLINE void write_lane(const warp *self, const instruction *op, int index, uint32_t lane, uint64_t bits) {
  void *lanes = lanes_of(self, op, index);
  if (op->operands[index].wide)
    ((uint64_t *)lanes)[lane] = bits;
  else
    ((uint32_t *)lanes)[lane] = (uint32_t)bits;
}

/* An address operand plus an offset, for every lane. */
INLINE void read_addresses(const warp *self, const instruction *op, int index, int64_t offset,
                           uint64_t *out) {
  const void *base = lanes_of(self, op, index);
  if (op->operands[index].wide) {
    EACH_LANE(lane) out[lane] = ((const uint64_t *)base)[lane] + (uint64_t)offset;
  } else {
    EACH_LANE(lane) out[lane] = ((const uint32_t *)base)[lane] + (uint32_t)offset;
  }
}

#endif
