#include "ptx/pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64, FIRST_CAPACITY = 16 };

struct pool_block {
  struct pool_block *next;
};

void *host_allocate(size_t size) {
  void *memory = aligned_alloc(CACHE_LINE, (size / CACHE_LINE + 1) * CACHE_LINE);
  if (!memory) {
    fputs("cuda-sim: out of host memory\n", stderr);
    abort();
  }
  return memset(memory, 0, size);
}

void *pool_allocate(pool *owner, size_t size) {
  struct pool_block *block = host_allocate(CACHE_LINE + size);
  block->next = owner->blocks;
  owner->blocks = block;
  return (char *)block + CACHE_LINE;
}

void pool_release(pool *owner) {
  while (owner->blocks) {
    struct pool_block *block = owner->blocks;
    owner->blocks = block->next;
    free(block);
  }
}

void *pool_grow(pool *owner, void *items, size_t count, size_t item_size) {
  if (!items) return pool_allocate(owner, FIRST_CAPACITY * item_size);
  if (count < FIRST_CAPACITY || (count & (count - 1))) return items;
  return memcpy(pool_allocate(owner, 2 * count * item_size), items, count * item_size);
}
