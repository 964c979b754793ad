#include "driver/json_writer.h"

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

byte_span json_print(arena *pool, const cJSON *root) {
  char *json = cJSON_PrintUnformatted(root);
  if (!json) fail_out_of_memory(pool);
  arena_defer(pool, cJSON_free, json);
  return (byte_span){(const uint8_t *)json, strlen(json)};
}

cJSON *json_parse(arena *pool, byte_span bytes) {
  cJSON *root = cJSON_ParseWithLength((const char *)bytes.data, bytes.size);
  if (root) arena_defer(pool, delete_json, root);
  return root;
}
