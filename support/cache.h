/* Results kept between processes, one file per key, under $XDG_CACHE_HOME/tilewright.
 *
 * An entry appears whole or not at all and ends with a checksum, so no lock is needed. Trouble with the
 * folder or with an entry is a miss and never an error. */
#ifndef SUPPORT_CACHE_H
#define SUPPORT_CACHE_H

#include "support/file.h"

/* A 128-bit hash of a sequence of fields. Start with a zeroed one. */
typedef struct cache_key {
  uint64_t words[2];
} cache_key;

void key_add_bytes(cache_key *key, const void *data, size_t size);
void key_add_integer(cache_key *key, int64_t value);
/* NULL differs from every string. */
void key_add_string(cache_key *key, const char *string);

/* Each has a folder of its own, and nothing else in the cache's folder is ever touched. */
typedef enum {
  CACHE_MODULES,
  CACHE_IR,
  CACHE_KERNELS,
  CACHE_PROGRAMS, /* which the runtime's OpenCL driver writes */
  CACHE_TARGETS,
  CACHE_GRAIN_COUNT
} cache_grain;

typedef struct cache {
  arena *pool;
  const char *folder; /* NULL if the user has no home */
  uint64_t limit;     /* in bytes; 0 turns the cache off */
  bool has_grown;
} cache;

/* Creates nothing, and closes what exists to other users. Fails if TILEWRIGHT_CACHE_SIZE is malformed. */
cache *cache_open(arena *pool);
const char *cache_grain_name(cache_grain grain);

/* The bytes last as long as the arena, and start a page. Their data is NULL on a miss. */
byte_span cache_find(cache *store, cache_grain grain, cache_key key);
/* Makes the grain's folder, and tells whether entries can be put there. */
bool cache_is_writable(cache *store, cache_grain grain);
/* The entry is the pieces, end to end. */
void cache_put(cache *store, cache_grain grain, cache_key key, const byte_span *pieces, size_t count);

/* If anything was put, removes the entries that were used longest ago until the rest fit the limit. */
void cache_trim(cache *store);
/* The same for one grain, whether or not anything was put. */
void cache_trim_grain(cache *store, cache_grain grain, uint64_t limit);

typedef struct cache_usage {
  uint64_t entries, bytes;
} cache_usage;

cache_usage cache_measure(cache *store, cache_grain grain);
/* Fails on an entry that cannot be removed. */
void cache_clear(cache *store);

#endif
