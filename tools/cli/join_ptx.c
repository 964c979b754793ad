#include "tools/cli/join_ptx.h"

#include "support/hash_map.h"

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

text join_ptx(arena *pool, const module_code *code) {
  text joined = {.pool = pool}, entries = {.pool = pool};
  hash_map seen = {.pool = pool};
  for (const module_unit *unit = code->units; unit < code->units + code->unit_count; unit++) {
    if (unit->format != UNIT_PTX) continue;
    const char *start = (const char *)unit->data, *entry = strstr(start, "\n.visible .entry ");
    if (!entry) entry = start;
    add_new_directives(&joined, &seen, start, entry);
    text_append(&entries, entry, unit->size - (size_t)(entry - start));
  }
  if (entries.length) text_append(&joined, entries.data, entries.length);
  return joined;
}
