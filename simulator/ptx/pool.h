/* Host memory for the simulator's own records. Running out of it ends the test run. */
#ifndef PTX_POOL_H
#define PTX_POOL_H

#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Zeroed, aligned to a cache line, and released with free. */
void *host_allocate(size_t size);

/* Blocks that are dropped together. */
typedef struct pool {
  struct pool_block *blocks;
} pool;

void *pool_allocate(pool *owner, size_t size);
void pool_release(pool *owner);
#define POOL_NEW(owner, type, count) ((type *)pool_allocate(owner, sizeof(type) * (count)))

/* Returns an array of `count` items that has room for one more. */
void *pool_grow(pool *owner, void *items, size_t count, size_t item_size);
#define POOL_APPEND(owner, items, count)                                                                     \
  ((items) = pool_grow(owner, items, count, sizeof *(items)), &(items)[(count)++])

#endif
