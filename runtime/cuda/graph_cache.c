#include "runtime/cuda/graph_cache.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static XXH128_hash_t digest_of(const module_code *code, const command_list *list) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  for (const device_command *command = list->commands; command < list->commands + list->count; command++) {
    const module_kernel *kernel = command->kind == COMMAND_LAUNCH ? &code->kernels[command->kernel] : NULL;
    const uint64_t head[] = {command->kind, command->kernel, command->count};
    XXH3_128bits_update(&state, head, sizeof head);
    XXH3_128bits_update(&state, command->buffers,
                        (kernel ? kernel->buffer_count : 2) * sizeof(device_buffer));
    if (kernel) XXH3_128bits_update(&state, command->scalars, kernel->scalar_count * sizeof(int64_t));
  }
  return XXH3_128bits_digest(&state);
}

static void evict(cached_graph *entry) {
  if (entry->executable) cuda.executable_destroy(entry->executable);
  *entry = (cached_graph){0};
}

static cached_graph *find_or_replace(graph_cache *cache, XXH128_hash_t hash) {
  const uint64_t digest[2] = {hash.low64, hash.high64};
  cached_graph *oldest = cache->entries;
  for (cached_graph *entry = cache->entries; entry < cache->entries + GRAPH_CACHE_SIZE; entry++) {
    if (entry->last_use && memcmp(entry->digest, digest, sizeof digest) == 0) return entry;
    if (entry->last_use < oldest->last_use) oldest = entry;
  }
  evict(oldest);
  memcpy(oldest->digest, digest, sizeof digest);
  return oldest;
}

cached_graph *graph_cache_use(graph_cache *cache, const module_code *code, const command_list *list) {
  if (list->version != cache->latest_version) cache->latest = find_or_replace(cache, digest_of(code, list));
  cache->latest_version = list->version;
  cache->latest->last_use = ++cache->clock;
  cache->latest->uses++;
  return cache->latest;
}

void graph_cache_clear(graph_cache *cache) {
  for (int i = 0; i < GRAPH_CACHE_SIZE; i++) evict(&cache->entries[i]);
  cache->latest_version = 0;
}
