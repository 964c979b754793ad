/* Building JSON in a way that fails through the arena. `key` is NULL in an array. */
#ifndef DRIVER_MODULE_JSON_WRITER_H
#define DRIVER_MODULE_JSON_WRITER_H

#include "support/file.h"

#include <cjson/cJSON.h>

/* An empty object that is deleted with the arena. */
cJSON *json_create(arena *pool);
/* The parent owns the item from here on. Returns the item. */
cJSON *json_add(arena *pool, cJSON *parent, const char *key, cJSON *item);
void json_add_integer(arena *pool, cJSON *parent, const char *key, int64_t value);
/* A NULL value becomes null. */
void json_add_string(arena *pool, cJSON *parent, const char *key, const char *value);
/* Without spaces. A NUL follows the bytes. */
byte_span json_print(arena *pool, const cJSON *root);
/* JSON is UTF-8, and a name in a model need not be. A stray byte is read as Latin-1, which keeps names apart.
 * json_print does this itself. */
const char *json_as_utf8(arena *pool, const char *string);
/* NULL unless the bytes are JSON. The result is deleted with the arena. */
cJSON *json_parse(arena *pool, byte_span bytes);
static inline const cJSON *json_member(const cJSON *object, const char *key) {
  return cJSON_GetObjectItemCaseSensitive(object, key);
}

#endif
