#include "driver/module/json_writer.h"

#include "support/text.h"

#include <inttypes.h>
#include <string.h>

static _Noreturn void fail_out_of_memory(arena *pool) { arena_fail(pool, TW_OUT_OF_MEMORY, "out of memory"); }
static void delete_json(void *root) { cJSON_Delete(root); }

cJSON *json_create(arena *pool) {
  cJSON *root = cJSON_CreateObject();
  if (!root) fail_out_of_memory(pool);
  arena_defer(pool, delete_json, root);
  return root;
}

cJSON *json_add(arena *pool, cJSON *parent, const char *key, cJSON *item) {
  if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item)) return item;
  cJSON_Delete(item);
  fail_out_of_memory(pool);
}

/* As text, since cJSON's numbers are doubles. */
void json_add_integer(arena *pool, cJSON *parent, const char *key, int64_t value) {
  json_add(pool, parent, key, cJSON_CreateRaw(arena_format(pool, "%" PRId64, value)));
}

void json_add_string(arena *pool, cJSON *parent, const char *key, const char *value) {
  json_add(pool, parent, key, value ? cJSON_CreateString(value) : cJSON_CreateNull());
}

/* The length of the character at `at`, or 0 where that is not UTF-8. */
static size_t character_length(const uint8_t *at) {
  if (*at < 0xc2 || *at > 0xf4) return *at < 0x80;
  const size_t length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
  uint32_t code = *at & 0x7fu >> length;
  for (size_t i = 1; i < length; i++) {
    if (at[i] >> 6 != 2) return 0;
    code = code << 6 | (at[i] & 0x3fu);
  }
  const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  return code >= least[length] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? length : 0;
}

const char *json_as_utf8(arena *pool, const char *string) {
  const uint8_t *at = (const uint8_t *)string;
  while (*at && character_length(at)) at += character_length(at);
  if (!*at) return string;
  text out = {.pool = pool};
  for (at = (const uint8_t *)string; *at; at += character_length(at) + !character_length(at))
    if (character_length(at))
      text_append(&out, (const char *)at, character_length(at));
    else
      text_format(&out, "%c%c", 0xc0 | *at >> 6, 0x80 | (*at & 0x3f));
  return text_string(&out);
}

byte_span json_print(arena *pool, const cJSON *root) {
  char *json = cJSON_PrintUnformatted(root);
  if (!json) fail_out_of_memory(pool);
  arena_defer(pool, cJSON_free, json);
  const char *valid = json_as_utf8(pool, json);
  return (byte_span){(const uint8_t *)valid, strlen(valid)};
}

cJSON *json_parse(arena *pool, byte_span bytes) {
  cJSON *root = cJSON_ParseWithLength((const char *)bytes.data, bytes.size);
  if (root) arena_defer(pool, delete_json, root);
  return root;
}
