/* Tuning files, which are JSON. docs/reference/formats.md has the format. Failures name the file. */
#ifndef DRIVER_COMPILE_TUNING_FILE_H
#define DRIVER_COMPILE_TUNING_FILE_H

#include "midend/schedule.h"

#include <cjson/cJSON.h>

enum { TUNING_FORMAT_VERSION = 1 };

/* `path` is for messages. */
tuning parse_tuning(arena *pool, const char *path, byte_span bytes);
void write_tuning(arena *pool, const char *path, const tuning *tuned);

/* Fails unless the bytes are a JSON object, and names the line if they are not JSON. */
const cJSON *parse_json_object(arena *pool, const char *path, byte_span bytes);
/* These two fail, with `where` first in the message, unless it is a choice or one of its values. */
schedule_choice read_choice(arena *pool, const char *where, const char *name);
int read_choice_value(arena *pool, const char *where, schedule_choice choice, const cJSON *value);

#endif
