#include "provider/settings.h"

#include "driver/compile/tuning_file.h"
#include "driver/module/targets.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/introspect.h"
#include "support/spelling.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>

/* ONNX Runtime keeps a provider's options among the session's entries, under this prefix. */
#define OWN_PREFIX "ep.tilewrightexecutionprovider."

typedef enum {
  DEVICE,
  THREADS,
  PRECISION,
  KEEP_F32,
  EXCLUDE,
  TARGETS,
  TUNING,
  NO_CACHE,
  OPTION_COUNT
} option;

static const char *const option_names[OPTION_COUNT] = {"device",  "threads", "precision", "keep_f32",
                                                       "exclude", "targets", "tuning",    "no_cache"};

void log_line(const settings *s, OrtLoggingLevel level, const char *line) {
  ort_take_status(s->ort, s->ort->Logger_LogMessage(s->logger, level, line, "provider", 0, "Tilewright"),
                  NULL);
}

static option find_option(arena *pool, const char *name) {
  text known = {.pool = pool};
  for (option each = 0; each < OPTION_COUNT; each++) {
    if (strcmp(option_names[each], name) == 0) return each;
    text_format(&known, "%s%s", each ? ", " : "", option_names[each]);
  }
  arena_fail(pool, TW_BAD_INPUT, "there is no provider option '%s'; it has %s%s", name, text_string(&known),
             suggest_name(pool, name, option_names, OPTION_COUNT));
}

static name_list split_at_commas(arena *pool, const char *list) {
  name_list items = {0};
  for (size_t length; list && *list; list += length + (list[length] == ',')) {
    length = strcspn(list, ",");
    if (length) VEC_PUSH(pool, &items, arena_string(pool, list, length));
  }
  return items;
}

static int64_t read_threads(arena *pool, const char *given) {
  if (!given) return -1;
  char *end = NULL;
  const long threads = strtol(given, &end, 10);
  if (*end || threads < 0 || threads > MAX_THREADS)
    arena_fail(pool, TW_BAD_INPUT, "the option threads is '%s', and must be a number from 0 to %d", given,
               MAX_THREADS);
  return threads;
}

static bool read_switch(arena *pool, const char *name, const char *given) {
  if (!given || strcmp(given, "0") == 0 || strcasecmp(given, "false") == 0) return false;
  if (strcmp(given, "1") == 0 || strcasecmp(given, "true") == 0) return true;
  arena_fail(pool, TW_BAD_INPUT, "the option %s is '%s', and must be 0 or 1", name, given);
}

static void choose_device(settings *s, arena *pool) {
  tw_error skipped = {0}, error;
  if (find_device(s->devices, &s->device, &skipped, &error))
    arena_fail(pool, error.status, "%s", error.message);
  if (*skipped.message)
    log_line(s, ORT_LOGGING_LEVEL_INFO, arena_format(pool, "passed over %s", skipped.message));
}

/* A model that is kept should also run on the other devices of this kind. */
static const char *usual_targets(const settings *s, arena *pool) {
  const char *best = s->device.target;
  return arena_string(pool, best, s->writes_context ? strcspn(best, ":") : strlen(best));
}

typedef struct entries {
  const ort_api *ort;
  OrtKeyValuePairs *pairs;
} entries;

static void release_entries(void *resource) {
  const entries *held = resource;
  if (held->pairs) held->ort->ReleaseKeyValuePairs(held->pairs);
}

settings read_settings(const ort_api *ort, arena *pool, const OrtSessionOptions *options,
                       const OrtLogger *logger) {
  entries *held = arena_copy(pool, &(entries){ort, NULL}, sizeof *held);
  arena_defer(pool, release_entries, held);
  ort_check(ort, pool, ort->GetSessionOptionsConfigEntries(options, &held->pairs));
  const char *const *keys = NULL, *const *values = NULL, *given[OPTION_COUNT] = {0};
  size_t count = 0;
  ort->GetKeyValuePairs(held->pairs, &keys, &values, &count);
  settings s = {.ort = ort, .logger = logger};
  for (size_t i = 0; i < count; i++) {
    const char *key = keys[i], *value = *values[i] ? values[i] : NULL;
    if (strncmp(key, OWN_PREFIX, strlen(OWN_PREFIX)) == 0)
      given[find_option(pool, key + strlen(OWN_PREFIX))] = value;
    if (strcmp(key, "ep.context_enable") == 0) s.writes_context = strcmp(values[i], "1") == 0;
    if (strcmp(key, "ep.context_embed_mode") == 0) s.embeds_context = strcmp(values[i], "1") == 0;
    if (strcmp(key, "session.disable_model_compile") == 0) s.forbids_compiling = strcmp(values[i], "1") == 0;
    if (strcmp(key, "ep.context_file_path") == 0) s.context_path = value;
  }
  s.devices = given[DEVICE] ? given[DEVICE] : "cpu";
  choose_device(&s, pool);
  s.follows_device = !given[TARGETS] && !s.writes_context;
  s.threads = read_threads(pool, given[THREADS]);
  s.excluded = split_at_commas(pool, given[EXCLUDE]);
  const name_list kept = split_at_commas(pool, given[KEEP_F32]);
  s.compile = (tw_compile_options){.size = sizeof s.compile,
                                   .targets = given[TARGETS] ? given[TARGETS] : usual_targets(&s, pool),
                                   .precision = given[PRECISION],
                                   .keep_f32 = kept.items,
                                   .keep_f32_count = kept.count,
                                   .tuning = given[TUNING],
                                   .no_cache = read_switch(pool, option_names[NO_CACHE], given[NO_CACHE])};
  parse_precisions(pool, s.compile.precision);
  resolve_targets(pool, s.compile.targets);
  if (s.compile.tuning) parse_tuning(pool, s.compile.tuning, file_map(pool, s.compile.tuning));
  return s;
}
