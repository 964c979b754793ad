#include "backend-ptx/join.h"

#include <string.h>

/* The lines before an entry give the version and the target, and declare shared memory. Each may stand only
 * once in a module. Labels and registers belong to their entry, so they cannot clash. */
static void add_new_directives(text *joined, hash_map *seen, const char *at, const char *end) {
  for (size_t length; at < end; at += length) {
    length = strcspn(at, "\n") + 1;
    if (*at != '.' || map_get_bytes(seen, at, length)) continue;
    map_put_bytes(seen, at, length, at);
    text_append(joined, at, length);
  }
}

void join_ptx_units(arena *pool, target_code *code) {
  if (!code->units.count) return;
  static const char opening[] = "\n.visible .entry ";
  text joined = {.pool = pool}, entries = {.pool = pool};
  hash_map seen = {.pool = pool};
  VEC_FOR_EACH (unit, &code->units) {
    const char *start = (const char *)unit->bytes.data;
    const char *entry = memmem(start, unit->bytes.size, opening, strlen(opening));
    if (!entry) arena_fail(pool, TW_INTERNAL_ERROR, "the generated PTX has no entry");
    add_new_directives(&joined, &seen, start, entry);
    text_append(&entries, entry, unit->bytes.size - (size_t)(entry - start));
  }
  text_append(&joined, entries.data, entries.length);
  code->units.count = 1;
  code->units.items[0].bytes = (byte_span){(const uint8_t *)joined.data, joined.length};
  VEC_FOR_EACH (kernel, &code->kernels) kernel->unit = 0;
}
