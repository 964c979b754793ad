#include "driver/module/json_writer.h"

#include "support/text.h"

#include <inttypes.h>
#include <stdlib.h>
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

/* Moves `*at`, in valid JSON that ends with a NUL, to the start of the next number. */
static void find_number(const char **at) {
  for (bool is_quoted = false; is_quoted || !strchr("-0123456789", **at); ++*at)
    if (**at == '\\')
      ++*at;
    else if (**at == '"')
      is_quoted = !is_quoted;
}

/* The tree is in the order of the text. A number has no use for its string, which is deleted with it. */
static void keep_digits(arena *pool, cJSON *item, const char **at) {
  for (cJSON *child = item->child; child; child = child->next) keep_digits(pool, child, at);
  if (!cJSON_IsNumber(item)) return;
  find_number(at);
  const size_t length = strspn(*at, "+-.0123456789Ee");
  if (!(item->valuestring = cJSON_malloc(length + 1))) fail_out_of_memory(pool);
  memcpy(item->valuestring, *at, length);
  item->valuestring[length] = '\0';
  *at += length;
}

cJSON *json_parse_exactly(arena *pool, const char *json) {
  cJSON *root = json_parse(pool, (byte_span){(const uint8_t *)json, strlen(json)});
  if (root) keep_digits(pool, root, &json);
  return root;
}

int64_t json_integer(const cJSON *item) {
  return cJSON_IsNumber(item) ? strtoll(item->valuestring, NULL, 10) : 0;
}
