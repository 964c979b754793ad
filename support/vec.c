#include "support/vec.h"

#include <string.h>

void *vec_grow(arena *pool, void *items, size_t count, size_t *capacity, size_t needed, size_t item_size) {
  if (items && needed <= *capacity) return items;
  size_t doubled = *capacity ? *capacity * 2 : 4;
  *capacity = needed > doubled ? needed : doubled;
  void *grown = arena_alloc(pool, *capacity, item_size);
  return items ? memcpy(grown, items, count * item_size) : grown;
}
