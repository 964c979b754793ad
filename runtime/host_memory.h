/* Memory on the host: arrays for bookkeeping, and blocks for tensors. */
#ifndef RUNTIME_HOST_MEMORY_H
#define RUNTIME_HOST_MEMORY_H

#include <stdint.h>
#include <stdlib.h>

/* A block of SMALLEST_MAPPING bytes or more has pages of its own, which go back to the system with it. */
enum { CACHE_LINE = 64, SMALLEST_MAPPING = 512 << 10, HUGE_PAGE = 2 << 20 };

/* Zeroed, with one spare element so that NULL always means out of memory. Release it with free(). */
#define NEW_ARRAY(pointer, count) ((pointer) = calloc((size_t)(count) + 1, sizeof *(pointer)))

/* Aligned to a cache line, and on huge pages where it is large. NULL when out of memory. */
void *host_allocate(uint64_t size);
/* The same on small pages, for a block of which little may ever be touched. */
void *host_allocate_sparse(uint64_t size);
/* Accepts NULL. */
void host_release(void *block, uint64_t size);

static inline uint64_t round_up(uint64_t size, uint64_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

#endif
