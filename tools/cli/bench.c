#include "driver/module/json_writer.h"
#include "tools/cli/clock.h"
#include "tools/cli/inputs.h"
#include "tools/cli/timeout.h"
#include "tools/profile/ablation.h"
#include "tools/profile/statistics.h"
#include "tools/profile/trace.h"

#include <stdlib.h>

enum { WARM_UP_MS = 200, MEASURE_MS = 1000, MIN_RUNS = 10, MAX_RUNS = 100000, PROFILED_RUNS = 5 };

typedef struct measurement {
  size_t runs;
  double median, min, p90; /* in milliseconds */
  size_t dispatch_count;
  dispatch_profile *dispatches;
} measurement;

static measurement measure(model *started, const tensor_list *inputs, size_t wanted_runs) {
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

/* These runs are apart from the measured ones, since timing each dispatch slows a run down. */
static void profile(model *started, const tensor_list *inputs, profiled_run *out_runs, size_t count) {
  tw_error error;
  check_status(started->pool, session_set_profiling(started->session, true, &error), &error);
  for (profiled_run *run = out_runs; run < out_runs + count; run++) {
    run->start = clock_milliseconds();
    model_run(started, inputs);
    run->end = clock_milliseconds();
    run->count = session_profile(started->session, &run->dispatches);
    run->dispatches = arena_copy(started->pool, run->dispatches, run->count * sizeof *run->dispatches);
  }
}

/* Equal inputs take equal steps, so the runs line up. */
static void take_medians(arena *pool, const profiled_run *runs, size_t count, measurement *result) {
  result->dispatch_count = runs[0].count;
  result->dispatches = arena_copy(pool, runs[0].dispatches, runs[0].count * sizeof *result->dispatches);
  for (size_t i = 0; i < result->dispatch_count; i++) {
    double times[PROFILED_RUNS];
    for (size_t run = 0; run < count; run++)
      times[run] = i < runs[run].count ? runs[run].dispatches[i].milliseconds : 0;
    result->dispatches[i].milliseconds = median_of(times, count);
  }
}

static double billions_per_second(int64_t amount, double milliseconds) {
  return milliseconds > 0 ? (double)amount / milliseconds / 1e6 : 0;
}

static void print_table(arena *pool, const tensor_list *inputs, const measurement *result) {
  for (size_t i = 0; i < inputs->count; i++)
    printf("input %s: %s\n", inputs->items[i].name, tensor_describe(pool, &inputs->items[i].tensor));
  double total = 0;
  for (size_t i = 0; i < result->dispatch_count; i++) total += result->dispatches[i].milliseconds;
  if (result->dispatch_count) printf("\n   #        ms      %%   GFLOP/s     GB/s  nodes (kernel)\n");
  for (size_t i = 0; i < result->dispatch_count; i++) {
    const dispatch_profile *each = &result->dispatches[i];
    printf("%4zu %9.3f %6.1f %9.1f %8.1f  %s%s(%s)\n", i, each->milliseconds,
           total > 0 ? 100 * each->milliseconds / total : 0,
           billions_per_second(each->flops, each->milliseconds),
           billions_per_second(each->bytes, each->milliseconds), each->nodes, *each->nodes ? " " : "",
           each->kernel);
  }
  if (result->dispatch_count) printf("     %9.3f in all\n\n", total);
  printf("median %.3f ms (min %.3f, 90th percentile %.3f) over %zu run%s\n", result->median, result->min,
         result->p90, result->runs, result->runs == 1 ? "" : "s");
}

/* cJSON's functions accept NULL, so a failed allocation shows up in the flag and nowhere else. */
static bool add_dispatch(cJSON *list, const dispatch_profile *dispatch) {
  cJSON *item = cJSON_CreateObject();
  double milliseconds = dispatch->milliseconds;
  return cJSON_AddItemToArray(list, item) && cJSON_AddNumberToObject(item, "step", dispatch->step) &&
         cJSON_AddStringToObject(item, "kernel", dispatch->kernel) &&
         cJSON_AddStringToObject(item, "nodes", dispatch->nodes) &&
         cJSON_AddNumberToObject(item, "median_ms", milliseconds) &&
         cJSON_AddNumberToObject(item, "gflops", billions_per_second(dispatch->flops, milliseconds)) &&
         cJSON_AddNumberToObject(item, "gbps", billions_per_second(dispatch->bytes, milliseconds));
}

static bool add_input(cJSON *shapes, const named_tensor *input) {
  double sizes[TW_MAX_RANK];
  for (int i = 0; i < input->tensor.rank; i++) sizes[i] = (double)input->tensor.shape[i];
  return cJSON_AddItemToObject(shapes, input->name, cJSON_CreateDoubleArray(sizes, input->tensor.rank));
}

static void print_json(const model *started, const tensor_list *inputs, const measurement *result) {
  cJSON *root = cJSON_CreateObject();
  bool is_whole = cJSON_AddNumberToObject(root, "median_ms", result->median) &&
                  cJSON_AddNumberToObject(root, "min_ms", result->min) &&
                  cJSON_AddNumberToObject(root, "p90_ms", result->p90) &&
                  cJSON_AddNumberToObject(root, "runs", (double)result->runs) &&
                  cJSON_AddStringToObject(root, "device", tw_session_device(started->session)) &&
                  cJSON_AddStringToObject(root, "target", session_target(started->session));
  cJSON *shapes = cJSON_AddObjectToObject(root, "shapes");
  for (size_t i = 0; i < inputs->count; i++) is_whole = is_whole && add_input(shapes, &inputs->items[i]);
  cJSON *dispatches = result->dispatches ? cJSON_AddArrayToObject(root, "profile") : NULL;
  for (size_t i = 0; i < result->dispatch_count; i++)
    is_whole = is_whole && add_dispatch(dispatches, &result->dispatches[i]);
  char *printed = is_whole ? cJSON_Print(root) : NULL;
  cJSON_Delete(root);
  if (!printed) arena_fail(started->pool, TW_OUT_OF_MEMORY, "out of memory");
  arena_defer(started->pool, cJSON_free, printed);
  puts(json_as_utf8(started->pool, printed));
}

static void run_bench(arguments *given) {
  size_t wanted_runs = (size_t)argument_count(given, "--runs");
  const char *trace = argument_value(given, "--trace");
  if (trace && is_same_file(trace, argument_file(given)))
    usage_fail(given, "--trace %s would overwrite the model", trace);
  const bool ablates = argument_value(given, "--ablate") || argument_value(given, "--ablate-together");
  if (ablates && (trace || argument_value(given, "--profile")))
    usage_fail(given, "an ablation has no profile and no trace");
  model started = model_start(given, ALLOWS_SIZES);
  tensor_list inputs = read_inputs(given, &started);
  make_up_inputs(given, &started, &inputs);
  if (ablates) {
    run_ablation(given, &started, &inputs);
    return;
  }
  measurement result = measure(&started, &inputs, wanted_runs);
  profiled_run runs[PROFILED_RUNS] = {0};
  const size_t count = result.runs < PROFILED_RUNS ? result.runs : PROFILED_RUNS;
  if (trace || argument_value(given, "--profile")) profile(&started, &inputs, runs, count);
  if (trace) write_trace(&started, runs, count, trace);
  if (argument_value(given, "--profile")) take_medians(given->pool, runs, count, &result);
  if (argument_value(given, "--json"))
    print_json(&started, &inputs, &result);
  else
    print_table(given->pool, &inputs, &result);
}

static const flag flags[] = {
    {"--profile", NULL, "Also time each dispatch", false},
    {"--json", NULL, "Print the results as JSON", false},
    {"--trace", "FILE", "Write the profiled runs as a trace that Perfetto opens", false},
    {"--ablate", NULL, "Time the model without each optional pass in turn", false},
    {"--ablate-together", "PASSES", "Time it without all of these passes, between commas", true},
    {"--runs", "N", "Time this many runs; by default a second's worth, and at least 10", false},
    {0}};

const command bench_command = {.name = "bench",
                               .file = "MODEL",
                               .summary = "Time a module or a model, on given or seeded inputs",
                               .examples = "  tilewright bench resnet50.twm --threads 1 --profile\n"
                                           "  tilewright bench bert.twm --dim seq=256 --json\n"
                                           "  tilewright bench resnet50.onnx --ablate\n",
                               .flags = {flags, session_flags, timeout_flags, compile_flags},
                               .run = run_bench};
