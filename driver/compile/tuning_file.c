#include "driver/compile/tuning_file.h"

#include "driver/module/json_writer.h"
#include "driver/module/targets.h"
#include "support/spelling.h"

#include <math.h>
#include <string.h>

static void delete_json(void *json) { cJSON_Delete(json); }

const cJSON *parse_json_object(arena *pool, const char *path, byte_span bytes) {
  const char *start = arena_string(pool, bytes.size ? (const char *)bytes.data : "", bytes.size),
             *end = start;
  cJSON *root = cJSON_ParseWithOpts(start, &end, true);
  if (root) arena_defer(pool, delete_json, root);
  if (!root || strlen(start) != bytes.size) {
    int line = 1;
    for (const char *at = start; at < end && *at; at++) line += *at == '\n';
    arena_fail(pool, TW_BAD_INPUT, "%s:%d: this is not valid JSON", path, line);
  }
  if (!cJSON_IsObject(root)) arena_fail(pool, TW_BAD_INPUT, "%s: it must hold a JSON object", path);
  return root;
}

schedule_choice read_choice(arena *pool, const char *where, const char *name) {
  if (choice_named(name) != CHOICE_COUNT) return choice_named(name);
  const char *names[CHOICE_COUNT];
  for (int i = 0; i < CHOICE_COUNT; i++) names[i] = ir_key_names[choice_table[i].key];
  arena_fail(pool, TW_BAD_INPUT, "%s: a schedule has no '%s'%s", where, name,
             suggest_name(pool, name, names, CHOICE_COUNT));
}

int read_choice_value(arena *pool, const char *where, schedule_choice choice, const cJSON *value) {
  const choice_info *info = &choice_table[choice];
  const double number = cJSON_GetNumberValue(value);
  if (!(number >= info->least && number <= info->most) || number != floor(number))
    arena_fail(pool, TW_BAD_INPUT, "%s: '%s' must be a whole number from %d to %d", where,
               ir_key_names[info->key], info->least, info->most);
  return (int)number;
}

static const char *read_text(arena *pool, const char *where, const cJSON *object, const char *key) {
  const char *value = cJSON_GetStringValue(json_member(object, key));
  if (!value) arena_fail(pool, TW_BAD_INPUT, "%s: it needs a string '%s'", where, key);
  return value;
}

static tuned_kernel read_kernel(arena *pool, const char *where, const cJSON *entry) {
  tuned_kernel kernel = {.target = read_text(pool, where, entry, "target")};
  const char *used = read_text(pool, where, entry, "precision");
  if (!find_precision(used, &kernel.used))
    arena_fail(pool, TW_BAD_INPUT, "%s: unknown precision '%s'", where, used);
  kernel.shape = read_text(pool, where, entry, "shape");
  const double speedup = cJSON_GetNumberValue(json_member(entry, "speedup"));
  kernel.speedup = speedup > 0 && speedup < 1e6 ? speedup : 0;
  const cJSON *choices = json_member(entry, "schedule"), *value = NULL;
  if (!cJSON_IsObject(choices)) arena_fail(pool, TW_BAD_INPUT, "%s: it needs an object 'schedule'", where);
  cJSON_ArrayForEach (value, choices) {
    const schedule_choice choice = read_choice(pool, where, value->string);
    kernel.chosen.choices[choice] = read_choice_value(pool, where, choice, value);
  }
  return kernel;
}

tuning parse_tuning(arena *pool, const char *path, byte_span bytes) {
  const cJSON *root = parse_json_object(pool, path, bytes), *entry = NULL;
  const double version = cJSON_GetNumberValue(json_member(root, "format_version"));
  const cJSON *kernels = json_member(root, "kernels");
  if (version > TUNING_FORMAT_VERSION)
    arena_fail(pool, TW_UNSUPPORTED,
               "%s: the tuning file has format version %g, and this release reads up to %d", path, version,
               TUNING_FORMAT_VERSION);
  if (version != TUNING_FORMAT_VERSION || !cJSON_IsArray(kernels))
    arena_fail(pool, TW_BAD_INPUT, "%s: a tuning file needs a 'format_version' and a list of 'kernels'",
               path);
  tuning tuned = {0};
  cJSON_ArrayForEach (entry, kernels) {
    const char *where = arena_format(pool, "%s: kernel %zu", path, tuned.kernels.count + 1);
    VEC_PUSH(pool, &tuned.kernels, read_kernel(pool, where, entry));
  }
  return tuned;
}

static byte_span print_kernel(arena *pool, const tuned_kernel *kernel) {
  cJSON *entry = json_create(pool);
  json_add_string(pool, entry, "target", kernel->target);
  json_add_string(pool, entry, "precision", precision_name(kernel->used));
  json_add_string(pool, entry, "shape", kernel->shape);
  cJSON *choices = json_add(pool, entry, "schedule", cJSON_CreateObject());
  for (int i = 0; i < CHOICE_COUNT; i++)
    if (kernel->chosen.choices[i])
      json_add_integer(pool, choices, ir_key_names[choice_table[i].key], kernel->chosen.choices[i]);
  if (kernel->speedup > 0)
    json_add(pool, entry, "speedup", cJSON_CreateNumber(round(kernel->speedup * 100) / 100));
  return json_print(pool, entry);
}

/* A line per kernel, which suits people, grep and diff. */
void write_tuning(arena *pool, const char *path, const tuning *tuned) {
  text out = {.pool = pool};
  text_format(&out, "{\n  \"format_version\": %d,\n  \"kernels\": [", TUNING_FORMAT_VERSION);
  VEC_FOR_EACH (kernel, &tuned->kernels)
    text_format(&out, "%s\n    %s", kernel == tuned->kernels.items ? "" : ",",
                (const char *)print_kernel(pool, kernel).data);
  text_add(&out, "\n  ]\n}\n");
  file_write(pool, path, out.data, out.length);
}
