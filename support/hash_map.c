#include "support/hash_map.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define ADDRESS_KEY SIZE_MAX /* in place of a size: the key is compared as an address */

#define INLINED inline __attribute__((always_inline)) /* so that addresses get code of their own */

typedef struct hash_entry {
  const void *key, *value;
  size_t size;
  uint64_t hash;
} hash_entry;

uint64_t hash_bytes(const void *data, size_t size) { return XXH3_64bits(data, size); }

static inline hash_entry probe_for(const void *key, size_t size) {
  uint64_t hash = size == ADDRESS_KEY ? hash_combine(0, (uintptr_t)key) : hash_bytes(key, size);
  return (hash_entry){.key = key, .size = size, .hash = hash};
}

static inline bool same_key(const hash_entry *a, const hash_entry *b) {
  if (a->hash != b->hash || a->size != b->size) return false;
  return a->size == ADDRESS_KEY ? a->key == b->key : memcmp(a->key, b->key, a->size) == 0;
}

static INLINED hash_entry *find_slot(const hash_map *map, const hash_entry *probe) {
  size_t at = probe->hash & (map->capacity - 1);
  while (map->entries[at].key && !same_key(&map->entries[at], probe)) at = (at + 1) & (map->capacity - 1);
  return &map->entries[at];
}

static void grow(hash_map *map) {
  hash_map old = *map;
  size_t capacity = old.capacity ? old.capacity * 2 : 16;
  map->entries = ARENA_NEW(map->pool, hash_entry, capacity);
  map->capacity = capacity;
  for (size_t i = 0; i < old.capacity; i++)
    if (old.entries[i].key) *find_slot(map, &old.entries[i]) = old.entries[i];
}

static INLINED void *get(const hash_map *map, const void *key, size_t size) {
  if (!map->count) return NULL;
  hash_entry probe = probe_for(key, size);
  return (void *)find_slot(map, &probe)->value;
}

static INLINED void put(hash_map *map, const void *key, size_t size, const void *value) {
  if (map->count * 4 >= map->capacity * 3) grow(map);
  hash_entry probe = probe_for(key, size);
  hash_entry *slot = find_slot(map, &probe);
  if (!slot->key) {
    if (size != ADDRESS_KEY) probe.key = arena_copy(map->pool, key, size);
    *slot = probe;
    map->count++;
  }
  slot->value = value;
}

void *map_get(const hash_map *map, const void *key) { return get(map, key, ADDRESS_KEY); }

void map_put(hash_map *map, const void *key, const void *value) { put(map, key, ADDRESS_KEY, value); }

void *map_get_bytes(const hash_map *map, const void *key, size_t size) { return get(map, key, size); }

void map_put_bytes(hash_map *map, const void *key, size_t size, const void *value) {
  put(map, key, size, value);
}

void *map_get_string(const hash_map *map, const char *key) { return map_get_bytes(map, key, strlen(key)); }

void map_put_string(hash_map *map, const char *key, const void *value) {
  map_put_bytes(map, key, strlen(key), value);
}
