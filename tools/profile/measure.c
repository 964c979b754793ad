#include "tools/profile/measure.h"

#include "driver/module/json_writer.h"
#include "runtime/clock.h"
#include "tools/model/module_notes.h"
#include "tools/profile/statistics.h"

#include <string.h>

enum { WARM_UP_MS = 200, MEASURE_MS = 1000, MIN_RUNS = 10, MAX_RUNS = 100000 };

measurement measure_runs(model *started, const tensor_list *inputs, size_t wanted_runs) {
  double start = clock_milliseconds();
  do model_run(started, inputs);
  while (!wanted_runs && clock_milliseconds() - start < WARM_UP_MS);

  size_t limit = wanted_runs ? wanted_runs : MAX_RUNS, runs = 0;
  double *times = ARENA_NEW(started->pool, double, limit), total = 0;
  for (; runs < limit && (wanted_runs || runs < MIN_RUNS || total < MEASURE_MS); runs++) {
    start = clock_milliseconds();
    model_run(started, inputs);
    total += times[runs] = clock_milliseconds() - start;
  }
  double median = median_of(times, runs);
  return (measurement){.runs = runs, .median = median, .min = times[0], .p90 = times[runs * 9 / 10]};
}

void profile_runs(model *started, const tensor_list *inputs, measurement *result) {
  tw_error error;
  check_status(started->pool, session_set_profiling(started->session, true, &error), &error);
  const size_t count = result->profiled_count = result->runs < PROFILED_RUNS ? result->runs : PROFILED_RUNS;
  profiled_run *runs = result->profiled;
  for (profiled_run *run = runs; run < runs + count; run++) {
    run->start = clock_milliseconds();
    model_run(started, inputs);
    run->end = clock_milliseconds();
    run->count = session_profile(started->session, &run->dispatches);
    run->dispatches = arena_copy(started->pool, run->dispatches, run->count * sizeof *run->dispatches);
  }
  /* Equal inputs take equal steps, so the runs line up. */
  result->dispatch_count = runs->count;
  result->dispatches = arena_copy(started->pool, runs->dispatches, runs->count * sizeof *runs->dispatches);
  result->ops = ARENA_NEW(started->pool, const char *, runs->count);
  const string_list ops = note_of_each_step(started, "op");
  for (size_t i = 0; i < runs->count; i++) {
    const char *op = ops.items[runs->dispatches[i].step], *kernel = runs->dispatches[i].kernel;
    result->ops[i] = op ? op : arena_string(started->pool, kernel, strcspn(kernel, "_"));
    double times[PROFILED_RUNS];
    for (size_t run = 0; run < count; run++)
      times[run] = i < runs[run].count ? runs[run].dispatches[i].milliseconds : 0;
    result->dispatches[i].milliseconds = median_of(times, count);
  }
}

double billions_per_second(int64_t amount, double milliseconds) {
  return milliseconds > 0 ? (double)amount / milliseconds / 1e6 : 0;
}

cJSON *measurement_as_json(const model *started, const tensor_list *inputs, const measurement *result) {
  arena *pool = started->pool;
  cJSON *root = json_create(pool);
  json_add(pool, root, "median_ms", cJSON_CreateNumber(result->median));
  json_add(pool, root, "min_ms", cJSON_CreateNumber(result->min));
  json_add(pool, root, "p90_ms", cJSON_CreateNumber(result->p90));
  json_add_integer(pool, root, "runs", (int64_t)result->runs);
  json_add_string(pool, root, "device", tw_session_device(started->session));
  json_add_string(pool, root, "target", session_target(started->session));
  cJSON *shapes = json_add(pool, root, "shapes", cJSON_CreateObject());
  VEC_FOR_EACH (input, inputs) {
    cJSON *shape = json_add(pool, shapes, input->name, cJSON_CreateArray());
    for (int i = 0; i < input->tensor.rank; i++) json_add_integer(pool, shape, NULL, input->tensor.shape[i]);
  }
  cJSON *list = result->dispatches ? json_add(pool, root, "profile", cJSON_CreateArray()) : NULL;
  for (size_t i = 0; i < result->dispatch_count; i++) {
    const dispatch_profile *each = &result->dispatches[i];
    cJSON *item = json_add(pool, list, NULL, cJSON_CreateObject());
    json_add_integer(pool, item, "step", each->step);
    json_add_string(pool, item, "kernel", each->kernel);
    json_add_string(pool, item, "op", result->ops[i]);
    json_add_string(pool, item, "nodes", each->nodes);
    json_add(pool, item, "median_ms", cJSON_CreateNumber(each->milliseconds));
    json_add(pool, item, "gflops", cJSON_CreateNumber(billions_per_second(each->flops, each->milliseconds)));
    json_add(pool, item, "gbps", cJSON_CreateNumber(billions_per_second(each->bytes, each->milliseconds)));
  }
  return root;
}
