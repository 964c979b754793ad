#include "tools/tune/trial.h"

#include "driver/compile/tuning_file.h"
#include "driver/module/targets.h"
#include "runtime/clock.h"
#include "runtime/introspect.h"
#include "runtime/module/module.h"
#include "tools/model/module_notes.h"
#include "tools/profile/statistics.h"
#include "tools/verify/judge.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MIN_PAIRS = 5, MAX_PAIRS = 200, MEASURE_MS = 400 };
static const double least_gain = 0.02, standard_errors = 2.5;

static void remove_file(void *path) { unlink(path); }

static const char *make_scratch_file(arena *pool) {
  const char *folder = getenv("TMPDIR");
  char *path = arena_format(pool, "%s/tilewright-tune-XXXXXX", folder && *folder ? folder : "/tmp");
  const int descriptor = mkstemp(path);
  if (descriptor < 0) arena_fail(pool, TW_IO_ERROR, "%s: %s", path, strerror(errno));
  close(descriptor);
  arena_defer(pool, remove_file, path);
  return path;
}

static timed_build build_with(arena *pool, const test_bench *bench, const tuning *schedules) {
  write_tuning(pool, bench->request.options.tuning, schedules);
  timed_build build = {.built = model_compile(pool, &bench->request, NULL)};
  model_begin_session(&build.built);
  tw_error error;
  check_status(pool, session_set_profiling(build.built.session, true, &error), &error);
  build.shape_of_step = note_of_each_step(&build.built, "tuned_as");
  return build;
}

test_bench open_bench(arena *pool, const model_request *request) {
  test_bench bench = {.pool = pool, .request = *request};
  tw_compile_options *options = &bench.request.options;
  device_info device;
  tw_error error;
  check_status(pool, find_device(request->session.device, &device, NULL, &error), &error);
  if (strstr(device.name, "simulator"))
    arena_fail(pool, TW_UNSUPPORTED, "%s is a simulator (%s), whose times say nothing of a real device",
               device.id, device.name);
  if (!options->targets) options->targets = arena_format(pool, "%s", device.target);
  if (!single_variant(pool, options->targets))
    fail_usage(pool, "one variant is tuned at a time, such as --target %s", device.target);
  bench.request.session.device = arena_format(pool, "%s", device.id);
  options->tuning = make_scratch_file(pool);
  options->no_cache = true; /* which a stream of modules that are run once would only empty */
  options->dump_folder = NULL;
  bench.usual = build_with(pool, &bench, &(tuning){0});
  return bench;
}

void run_default(test_bench *bench, const tensor_list *inputs) {
  bench->inputs = *inputs;
  for (int run = 0; run < 3; run++) model_run(&bench->usual.built, inputs);
  bench->expected = model_outputs(&bench->usual.built);
  judge accuracy = {.accuracy = precision_in_use(&bench->usual.built), .given_tolerance = -1};
  VEC_FOR_EACH (output, &bench->expected) {
    const byte_span bytes = tensor_bytes(&output->tensor);
    output->tensor.data = arena_copy(bench->pool, bytes.data, bytes.size);
    accuracy.accuracy = coarser(accuracy.accuracy, output->tensor.dtype);
  }
  bench->tolerance = judge_tolerance(&accuracy);
}

/* NULL stands for the whole run. */
double time_of_shape(const timed_build *build, const char *shape) {
  const dispatch_profile *steps = NULL;
  double total = 0;
  for (size_t i = session_profile(build->built.session, &steps); i-- > 0;) {
    const char *own = build->shape_of_step.items[steps[i].step];
    if (!shape || (own && strcmp(own, shape) == 0)) total += steps[i].milliseconds;
  }
  return total;
}

bool beats(const timing *measured, double ratio) {
  return measured->ratio < ratio - fmax(least_gain * ratio, standard_errors * measured->noise);
}

typedef struct attempt {
  test_bench *bench;
  const trial *wanted;
  timed_build build;
  bool is_right;
} attempt;

/* The two take turns, so that a drift in the machine's speed touches both. */
static void time_in_pairs(attempt *a, timing *out_timings) {
  const size_t count = a->wanted->schedules->kernels.count;
  double *ratios = ARENA_NEW(a->build.built.pool, double, (count + 1) * MAX_PAIRS);
  const double start = clock_milliseconds();
  size_t pairs = 0;
  for (; pairs < MAX_PAIRS && (pairs < MIN_PAIRS || clock_milliseconds() - start < MEASURE_MS); pairs++) {
    model_run(&a->bench->usual.built, &a->bench->inputs);
    model_run(&a->build.built, &a->bench->inputs);
    for (size_t i = 0; i <= count; i++) {
      const char *shape = i < count ? a->wanted->schedules->kernels.items[i].shape : NULL;
      const double usual = time_of_shape(&a->bench->usual, shape);
      ratios[i * MAX_PAIRS + pairs] = usual > 0 ? time_of_shape(&a->build, shape) / usual : 1;
    }
  }
  for (size_t i = 0; i <= count; i++) {
    out_timings[i].ratio = median_of(ratios + i * MAX_PAIRS, pairs);
    out_timings[i].noise = error_of_median(ratios + i * MAX_PAIRS, pairs);
  }
}

static void run_attempt(arena *scratch, void *state) {
  attempt *a = state;
  const trial *wanted = a->wanted;
  a->build = build_with(scratch, a->bench, wanted->schedules);
  model_run(&a->build.built, &a->bench->inputs);
  const tensor_list outputs = model_outputs(&a->build.built);
  for (size_t i = 0; i < outputs.count; i++) {
    const difference found =
        compare_tensors(&outputs.items[i].tensor, &a->bench->expected.items[i].tensor, a->bench->tolerance);
    if (is_different(&found)) return;
  }
  time_in_pairs(a, wanted->timings);
  const size_t count = wanted->schedules->kernels.count;
  bool has_winner = false;
  for (size_t i = 0; i < count; i++) has_winner |= beats(&wanted->timings[i], wanted->ratios_to_beat[i]);
  /* Among many candidates some win by luck, so a win must repeat. The worse of the two timings stands. */
  timing *again = ARENA_NEW(a->build.built.pool, timing, count + 1);
  if (has_winner) time_in_pairs(a, again);
  for (size_t i = 0; has_winner && i < count; i++)
    if (again[i].ratio + standard_errors * again[i].noise >
        wanted->timings[i].ratio + standard_errors * wanted->timings[i].noise)
      wanted->timings[i] = again[i];
  a->is_right = true;
}

bool run_trial(test_bench *bench, const trial *wanted) {
  attempt a = {.bench = bench, .wanted = wanted};
  tw_error error;
  if (try_in_scratch(&bench->usual.built, run_attempt, &a, &error) == TW_DEVICE_LOST)
    check_status(bench->pool, TW_DEVICE_LOST, &error);
  return a.is_right;
}
