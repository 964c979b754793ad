/* An entry is a header, the numbers of the target's sections in the module that it names, and the summary's
 * strings. Each string follows a byte that is 0 where there is none. No weight is stored twice. */
#include "driver/cache/cached_target.h"

#include <string.h>

typedef struct entry_header {
  cache_key module;
  int64_t dispatches, weight_bytes, arena_bytes, peak_live_bytes;
  uint64_t section_count;
} entry_header;

static void put_strings(text *out, const char *const *strings, size_t count) {
  for (size_t i = 0; i < count; i++) {
    text_append(out, &(uint8_t){strings[i] != NULL}, 1);
    if (strings[i]) text_append(out, strings[i], strlen(strings[i]) + 1);
  }
}

static const char *take_strings(const char *at, const char **out_strings, size_t count) {
  for (size_t i = 0; i < count; i++) {
    out_strings[i] = *at++ ? at : NULL;
    if (out_strings[i]) at += strlen(at) + 1;
  }
  return at;
}

void put_cached_target(cache *store, const built_target *built, size_t output_count, cache_key module) {
  const plan_summary *summary = &built->summary;
  const entry_header header = {module,
                               summary->dispatches,
                               summary->weight_bytes,
                               summary->arena_bytes,
                               summary->peak_live_bytes,
                               built->sections.count};
  text entry = {.pool = store->pool};
  text_append(&entry, &header, sizeof header);
  text_append(&entry, built->sections.items, built->sections.count * sizeof *built->sections.items);
  put_strings(&entry, summary->unused, PRECISION_COUNT);
  put_strings(&entry, summary->pasts, output_count);
  cache_put(store, CACHE_TARGETS, built->key, &(byte_span){(const uint8_t *)entry.data, entry.length}, 1);
}

/* Only these two records name a section, each in its first word. */
static byte_span renumber_sections(arena *pool, byte_span plan, const int64_t *new_numbers) {
  int64_t *words = arena_copy(pool, plan.data, plan.size);
  for (size_t at = 0; at < plan.size / sizeof *words;) {
    record_header record;
    memcpy(&record, &words[at++], sizeof record);
    if (record.tag == RECORD_UNIT || record.tag == RECORD_WEIGHT) words[at] = new_numbers[words[at]];
    at += record.words;
  }
  return (byte_span){(const uint8_t *)words, plan.size};
}

static const uint8_t *find_module(cache *store, cache_key key, hash_map *modules) {
  const uint8_t *module = map_get_bytes(modules, &key, sizeof key);
  if (!module) map_put_bytes(modules, &key, sizeof key, module = cache_find(store, CACHE_MODULES, key).data);
  return module;
}

/* The checksums hold, and this very build wrote both entries, so their numbers can be trusted. */
bool add_cached_target(cache *store, cache_key key, hash_map *modules, size_t output_count,
                       module_writer *writer, plan_summary *out_summary) {
  const entry_header *header = (const void *)cache_find(store, CACHE_TARGETS, key).data;
  const uint8_t *module = header ? find_module(store, header->module, modules) : NULL;
  if (!module) return false;
  const file_header *file = (const void *)module;
  const section_entry *table = (const void *)(file + 1);
  const int64_t *numbers = (const void *)(header + 1);
  int64_t *new_numbers = ARENA_NEW(store->pool, int64_t, file->section_count);
  for (size_t i = 0; i < header->section_count; i++) {
    const section_entry *section = &table[numbers[i]];
    byte_span bytes = {module + section->offset, section->size};
    if (section->kind == SECTION_PLAN) bytes = renumber_sections(store->pool, bytes, new_numbers);
    new_numbers[numbers[i]] = add_section(writer, (section_kind)section->kind, bytes);
  }
  *out_summary = (plan_summary){.dispatches = header->dispatches,
                                .weight_bytes = header->weight_bytes,
                                .arena_bytes = header->arena_bytes,
                                .peak_live_bytes = header->peak_live_bytes,
                                .pasts = ARENA_NEW(store->pool, const char *, output_count)};
  const char *strings = (const char *)(numbers + header->section_count);
  take_strings(take_strings(strings, out_summary->unused, PRECISION_COUNT), out_summary->pasts, output_count);
  return true;
}
