#include "runtime/binary_cache.h"

#include "support/cache.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_FOLDER_BYTES = 256 << 20 };

typedef struct request {
  void (*action)(cache *store, struct request *asked);
  arena *pool;
  cache_key key;
  byte_span binary;
  void *copy;
  bool is_writable;
} request;

static void act(void *state) {
  request *asked = state;
  asked->action(cache_open(asked->pool), asked);
}

static request perform(request asked) {
  asked.pool = arena_create();
  if (asked.pool) arena_try(asked.pool, act, &asked, NULL);
  arena_destroy(asked.pool);
  return asked;
}

static void probe(cache *store, request *asked) {
  asked->is_writable = cache_is_writable(store, CACHE_PROGRAMS);
}

static void find(cache *store, request *asked) {
  asked->binary = cache_find(store, CACHE_PROGRAMS, asked->key);
  asked->copy = asked->binary.size ? malloc(asked->binary.size) : NULL;
  if (asked->copy) memcpy(asked->copy, asked->binary.data, asked->binary.size);
}

/* The runtime may be deployed without the compiler, whose own limit also covers this folder. */
static void put(cache *store, request *asked) {
  static atomic_flag is_trimmed = ATOMIC_FLAG_INIT;
  cache_put(store, CACHE_PROGRAMS, asked->key, &asked->binary, 1);
  if (store->has_grown && !atomic_flag_test_and_set(&is_trimmed))
    cache_trim_grain(store, CACHE_PROGRAMS, MAX_FOLDER_BYTES);
}

bool binary_cache_is_writable(void) { return perform((request){.action = probe}).is_writable; }

void *binary_cache_read(binary_key key, size_t *out_size) {
  const request done = perform((request){.action = find, .key = {{key.builder, key.code}}});
  *out_size = done.binary.size;
  return done.copy;
}

void binary_cache_write(binary_key key, const void *binary, size_t size) {
  perform((request){.action = put, .key = {{key.builder, key.code}}, .binary = {binary, size}});
}
