#include "driver/module/json_writer.h"
#include "tools/profile/measure.h"

#include <inttypes.h>
#include <math.h>

/* Whole nanoseconds, so that rounding cannot make neighbours overlap. */
static int64_t nanoseconds(double milliseconds) { return llround(milliseconds * 1e6); }

static void add_microseconds(arena *pool, cJSON *event, const char *key, int64_t time) {
  json_add(pool, event, key,
           cJSON_CreateRaw(arena_format(pool, "%" PRId64 ".%03" PRId64, time / 1000, time % 1000)));
}

/* Returns the event's arguments. `length` is negative for one that names a track. */
static cJSON *add_event(arena *pool, cJSON *events, const char *name, int64_t start, int64_t length) {
  cJSON *event = json_add(pool, events, NULL, cJSON_CreateObject());
  json_add_string(pool, event, "name", name);
  json_add_string(pool, event, "ph", length < 0 ? "M" : "X");
  json_add_integer(pool, event, "pid", 1);
  json_add_integer(pool, event, "tid", 1);
  add_microseconds(pool, event, "ts", start);
  if (length >= 0) add_microseconds(pool, event, "dur", length);
  return json_add(pool, event, "args", cJSON_CreateObject());
}

/* Devices report how long each dispatch took and not when, so they are laid end to end. Returns the end. */
static int64_t add_run(arena *pool, cJSON *events, const profiled_run *run, int64_t start) {
  int64_t busy = 0, at = start, length = nanoseconds(run->end - run->start);
  for (size_t i = 0; i < run->count; i++) busy += nanoseconds(run->dispatches[i].milliseconds);
  if (busy > length) length = busy;
  add_event(pool, events, "run", start, length);
  for (const dispatch_profile *each = run->dispatches; each < run->dispatches + run->count; each++) {
    cJSON *details = add_event(pool, events, *each->nodes ? each->nodes : each->kernel, at,
                               nanoseconds(each->milliseconds));
    json_add_string(pool, details, "kernel", each->kernel);
    json_add_integer(pool, details, "flops", each->flops);
    json_add_integer(pool, details, "bytes", each->bytes);
    json_add_integer(pool, details, "workgroups", each->workgroups);
    at += nanoseconds(each->milliseconds);
  }
  return start + length;
}

void write_trace(const model *started, const measurement *result, const char *path) {
  const profiled_run *runs = result->profiled;
  arena *pool = started->pool;
  cJSON *root = json_create(pool), *events = json_add(pool, root, "traceEvents", cJSON_CreateArray());
  json_add_string(pool, add_event(pool, events, "process_name", 0, -1), "name",
                  session_device_info(started->session)->name);
  json_add_string(pool, add_event(pool, events, "thread_name", 0, -1), "name",
                  session_target(started->session));
  int64_t end = 0;
  for (size_t i = 0; i < result->profiled_count; i++) {
    const int64_t start = nanoseconds(runs[i].start - runs[0].start);
    end = add_run(pool, events, &runs[i], start > end ? start : end);
  }
  const byte_span bytes = json_print(pool, root);
  file_write(pool, path, bytes.data, bytes.size);
}
