/* Hash maps in an arena. They cannot be iterated, so addresses never decide the order of any output. */
#ifndef SUPPORT_HASH_MAP_H
#define SUPPORT_HASH_MAP_H

#include "support/arena.h"

/* Start one as `hash_map map = {.pool = pool}`, and keep to one kind of key. NULL values mean absent. */
typedef struct hash_map {
  arena *pool;
  struct hash_entry *entries;
  size_t count, capacity;
} hash_map;

uint64_t hash_bytes(const void *data, size_t size);

static inline uint64_t hash_combine(uint64_t seed, uint64_t value) {
  uint64_t mixed = (seed ^ (value + 0x9e3779b97f4a7c15U + (seed << 6))) * 0xff51afd7ed558ccdU;
  return mixed ^ (mixed >> 32);
}

/* Keys that are addresses. */
void *map_get(const hash_map *map, const void *key);
void map_put(hash_map *map, const void *key, const void *value);

/* Keys that are runs of bytes, which the map copies. */
void *map_get_bytes(const hash_map *map, const void *key, size_t size);
void map_put_bytes(hash_map *map, const void *key, size_t size, const void *value);
void *map_get_string(const hash_map *map, const char *key);
void map_put_string(hash_map *map, const char *key, const void *value);

#endif
