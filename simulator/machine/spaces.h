/* A warp's accesses to each state space, checked and counted. Sizes are powers of two up to 16, and the
 * addresses of inactive lanes are ignored. */
#ifndef MACHINE_SPACES_H
#define MACHINE_SPACES_H

#include "machine/machine.h"

enum { WIDEST_ACCESS = 16 };

typedef struct access {
  warp *self;
  instruction *op;
  uint32_t mask, size;
  uint64_t address[LANES];
  uint8_t *bytes[LANES]; /* where the host holds each lane's data */
} access;

typedef uint8_t lane_data[LANES][WIDEST_ACCESS];

/* Calls an inline function with the size as a last, constant argument. */
#define WITH_CONSTANT_SIZE(size, function, ...)                                                              \
  ((size) == 4    ? function(__VA_ARGS__, 4)                                                                 \
   : (size) == 16 ? function(__VA_ARGS__, 16)                                                                \
   : (size) == 8  ? function(__VA_ARGS__, 8)                                                                 \
   : (size) == 2  ? function(__VA_ARGS__, 2)                                                                 \
                  : function(__VA_ARGS__, 1))

void check_alignment(const access *request, const char *space);

/* These fill in `bytes`. For a store, they count those bytes as written. */
void global_locate(access *request, bool store);
void local_locate(access *request, bool store);
void parameter_locate(access *request);
/* Like a load from global memory, of only the first `lengths` bytes in each lane. */
void global_locate_prefixes(access *request, const uint32_t *lengths);

struct shared_memory *shared_create(thread_block *block);
/* Makes it all unwritten, for the next thread block. */
void shared_reset(thread_block *block);
void shared_load(access *request);
/* An asynchronous store cannot be read until its thread has committed it and waited for it. */
void shared_store(access *request, lane_data data, bool asynchronous);
void shared_commit_copies(warp *self, uint32_t mask);
/* Completes all but the newest `allowed` groups of each lane. */
void shared_wait_for_copies(warp *self, uint32_t mask, uint32_t allowed);
/* These order the accesses before them with those after: of the whole block, or of one warp. */
void shared_barrier(thread_block *block);
void shared_warp_barrier(warp *self, const instruction *op);

/* Moving a whole access by some words keeps its conflicts, so a kernel has few patterns worth counting. */
enum { BANK_PATTERNS = 128 };
typedef struct bank_pattern {
  uint32_t offsets[LANES], mask, size, conflicts;
} bank_pattern;

/* The passes through the banks that an access takes beyond the fewest possible. */
uint32_t count_bank_conflicts(bank_pattern known[BANK_PATTERNS], const uint32_t *addresses, uint32_t mask,
                              uint32_t size);

#endif
