/* Each round tries one schedule for each of the slowest shapes, all in one build. */
#include "driver/compile/tuning_file.h"
#include "driver/module/json_writer.h"
#include "driver/module/targets.h"
#include "tools/cli/clock.h"
#include "tools/cli/progress.h"
#include "tools/tune/search.h"
#include "tools/tune/trial.h"
#include "tools/verify/judge.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { DEFAULT_SECONDS = 60, SHAPES_PER_ROUND = 16 };

static volatile sig_atomic_t is_interrupted;

typedef struct tuner {
  arena *pool;
  test_bench bench;
  const char *output, *target;
  precision used;
  tuning given;
  VEC(shape_search) searches; /* slowest first */
  double start, deadline, round_milliseconds;
  size_t tried, rejected;
} tuner;

static void interrupt(int number) {
  (void)number;
  is_interrupted = true;
}

/* A second Ctrl-C ends the process, and the file holds what had been found by the last round. */
static void catch_interrupt(void) {
  struct sigaction action = {.sa_handler = interrupt, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
  sigaction(SIGINT, &action, NULL);
}

static shape_search *search_for(const tuner *t, const char *shape) {
  VEC_FOR_EACH (search, &t->searches)
    if (strcmp(search->shape, shape) == 0) return search;
  return NULL;
}

static shape_search *search_for_kernel(const tuner *t, const tuned_kernel *kernel) {
  return strcmp(kernel->target, t->target) == 0 && kernel->used == t->used ? search_for(t, kernel->shape)
                                                                           : NULL;
}

static int slowest_first(const void *left, const void *right) {
  const shape_search *a = left, *b = right;
  if (a->milliseconds != b->milliseconds) return a->milliseconds < b->milliseconds ? 1 : -1;
  return strcmp(a->shape, b->shape);
}

static void list_shapes(tuner *t, const candidate_list *configured) {
  const target *machine = resolve_targets(t->pool, t->bench.options.targets).items[0].machine;
  t->target = machine->name;
  VEC_FOR_EACH (shape, &t->bench.usual.shape_of_step) {
    if (!*shape || search_for(t, *shape)) continue;
    shape_search search = start_search(t->pool, *shape, machine, configured);
    search.milliseconds = time_of_shape(&t->bench.usual, *shape);
    if (search.milliseconds > 0) VEC_PUSH(t->pool, &t->searches, search);
  }
  if (t->searches.count) qsort(t->searches.items, t->searches.count, sizeof(shape_search), slowest_first);
  VEC_FOR_EACH (kernel, &t->given.kernels)
    if (search_for_kernel(t, kernel)) search_for_kernel(t, kernel)->given = &kernel->chosen;
}

static tuned_kernel kernel_of(const tuner *t, const shape_search *search, tuned_schedule chosen) {
  return (tuned_kernel){t->target, t->used, search->shape, chosen, 1 / search->best_ratio};
}

static tuning best_so_far(const tuner *t) {
  tuning best = {0};
  VEC_FOR_EACH (search, &t->searches)
    if (!is_default(&search->best)) VEC_PUSH(t->pool, &best.kernels, kernel_of(t, search, search->best));
  return best;
}

/* What was given for other shapes and targets stays, as does what has not had its turn. */
static void save(const tuner *t) {
  tuning all = best_so_far(t);
  VEC_FOR_EACH (kernel, &t->given.kernels) {
    const shape_search *search = search_for_kernel(t, kernel);
    if (!search || !search->is_measured) VEC_PUSH(t->pool, &all.kernels, *kernel);
  }
  write_tuning(t->pool, t->output, &all);
}

/* Leaves time to confirm the result. */
static bool has_time(const tuner *t) {
  return !is_interrupted && clock_milliseconds() + 2 * t->round_milliseconds < t->deadline;
}

static void show_progress(const tuner *t) {
  double saved = 0;
  VEC_FOR_EACH (search, &t->searches) saved += search->milliseconds * (1 - search->best_ratio);
  const double done = (clock_milliseconds() - t->start) / (t->deadline - t->start);
  progress_show("tuning", done < 1 ? done : 1,
                arena_format(t->pool, "%zu schedules tried, %.3f ms saved", t->tried, saved));
}

/* NULL if the build fails or is wrong. */
static const timing *measure(tuner *t, const tuning *schedules, bool is_against_default) {
  const size_t count = schedules->kernels.count;
  double *to_beat = ARENA_NEW(t->pool, double, count);
  for (size_t i = 0; i < count; i++)
    to_beat[i] = is_against_default ? 1 : search_for(t, schedules->kernels.items[i].shape)->best_ratio;
  const trial wanted = {schedules, to_beat, ARENA_NEW(t->pool, timing, count + 1)};
  show_progress(t);
  return run_trial(&t->bench, &wanted) ? wanted.timings : NULL;
}

/* A build that is wrong is halved until the schedule at fault stands alone. */
static void try_schedules(tuner *t, tuned_kernel *kernels, size_t count) {
  const timing *timings = measure(t, &(tuning){{kernels, count, count}}, false);
  if (!timings && is_interrupted) return;
  if (!timings && count > 1) {
    if (has_time(t)) try_schedules(t, kernels, count / 2);
    if (has_time(t)) try_schedules(t, kernels + count / 2, count - count / 2);
    return;
  }
  t->tried += count;
  t->rejected += !timings;
  for (size_t i = 0; i < count; i++) {
    shape_search *search = search_for(t, kernels[i].shape);
    search->is_measured = true;
    if (!timings || !beats(&timings[i], search->best_ratio)) continue;
    search->best = kernels[i].chosen;
    search->best_ratio = timings[i].ratio;
  }
}

static bool run_round(tuner *t, bool is_first) {
  tuning round = {0};
  VEC_FOR_EACH (search, &t->searches) {
    tuned_schedule next;
    if ((round.kernels.count < SHAPES_PER_ROUND || (is_first && search->given)) &&
        next_schedule(t->pool, search, &next))
      VEC_PUSH(t->pool, &round.kernels, kernel_of(t, search, next));
  }
  if (!round.kernels.count) return false;
  const double start = clock_milliseconds();
  try_schedules(t, round.kernels.items, round.kernels.count);
  t->round_milliseconds = is_first ? 0 : clock_milliseconds() - start;
  save(t);
  return true;
}

/* The winners have run only beside other candidates. Together they must still be right, and each still ahead.
 * Returns the whole run's ratio, or 0 if it is unknown. */
static double confirm(tuner *t) {
  const tuning best = best_so_far(t);
  if (!best.kernels.count || is_interrupted) return 0;
  const timing *timings = measure(t, &best, true);
  if (!timings && is_interrupted) return 0;
  bool keeps_all = timings != NULL;
  for (size_t i = 0; i < best.kernels.count; i++) {
    shape_search *search = search_for(t, best.kernels.items[i].shape);
    const bool is_ahead = timings && timings[i].ratio < 1;
    search->best_ratio = is_ahead ? timings[i].ratio : 1;
    if (!is_ahead) search->best = (tuned_schedule){0};
    keeps_all &= is_ahead;
  }
  return keeps_all ? timings[best.kernels.count].ratio : 0;
}

static bool has_candidates(const tuner *t) {
  VEC_FOR_EACH (search, &t->searches)
    if (search->candidates.count || search->given) return true;
  return false;
}

static void print_results(const tuner *t, double whole_ratio) {
  size_t improved = 0;
  VEC_FOR_EACH (search, &t->searches) {
    if (is_default(&search->best)) continue;
    if (!improved++) printf("  default ms   tuned ms  shape\n");
    printf("%12.3f %10.3f  %s:", search->milliseconds, search->milliseconds * search->best_ratio,
           search->shape);
    for (int i = 0; i < CHOICE_COUNT; i++)
      if (search->best.choices[i])
        printf(" %s=%d", ir_key_names[choice_table[i].key], search->best.choices[i]);
    printf("\n");
  }
  if (!t->searches.count)
    printf("nothing to tune: the run has no matrix product, convolution or attention with a schedule\n");
  else if (!has_candidates(t))
    printf("nothing to tune: no candidate applies to this model's kernels on %s\n", t->target);
  else
    printf(
        "%s%zu of %zu shapes improved; %zu schedules tried in %.0f s, %zu rejected as wrong or unbuildable\n",
        is_interrupted ? "interrupted: " : "", improved, t->searches.count, t->tried,
        (clock_milliseconds() - t->start) / 1000, t->rejected);
  if (whole_ratio > 0) printf("the model takes %.1f%% of its default time\n", 100 * whole_ratio);
  printf("wrote %s, for compile --tuning\n", t->output);
}

/* Such as the model, or its external data. */
static bool holds_other_data(arena *pool, const char *path) {
  struct stat file;
  if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || !file.st_size) return false;
  return !cJSON_IsObject(json_parse(pool, file_map(pool, path)));
}

static void run_tune(arguments *given) {
  arena *pool = given->pool;
  const char *start = argument_value(given, "--tuning"), *lists = argument_value(given, "--candidates");
  const int64_t seconds = argument_count(given, "--budget");
  tuner t = {.pool = pool, .output = argument_value(given, "-o"), .start = clock_milliseconds()};
  t.deadline = t.start + 1000.0 * (double)(seconds ? seconds : DEFAULT_SECONDS);
  if (is_module(argument_file(given)))
    usage_fail(given, "%s is compiled already; tune its source", given->file);
  if (!t.output) usage_fail(given, "tune needs -o TUNING.json");
  if (holds_other_data(pool, t.output) || (lists && is_same_file(t.output, lists)))
    usage_fail(given, "-o %s would overwrite something other than a tuning file", t.output);
  if (start) t.given = parse_tuning(pool, start, file_map(pool, start));
  const candidate_list configured = lists ? read_candidates(pool, lists) : (candidate_list){0};
  t.bench = open_bench(given);
  t.used = precision_in_use(&t.bench.usual.built);
  list_shapes(&t, lists ? &configured : NULL);
  catch_interrupt();
  for (bool is_first = true; (is_first || has_time(&t)) && run_round(&t, is_first);) is_first = false;
  const double whole_ratio = confirm(&t);
  save(&t);
  progress_clear();
  print_results(&t, whole_ratio);
}

static const flag flags[] = {
    {"-o", "TUNING.json", "The file to write, for compile --tuning", false},
    {"--budget", "SECONDS", "How long to search; 60 by default", false},
    {"--candidates", "FILE.json", "Lists of values to try, in place of the built-in ones", false},
    {0}};

const command tune_command = {.name = "tune",
                              .file = "MODEL",
                              .summary = "Search for faster schedules of a model's slowest kernels",
                              .examples = "  tilewright tune resnet50.onnx --budget 120 -o tuning.json\n"
                                          "  tilewright tune bert.onnx --tuning tuning.json -o tuning.json\n"
                                          "  tilewright compile bert.onnx --tuning tuning.json -o bert.twm\n",
                              .flags = {flags, session_flags, compile_flags},
                              .run = run_tune};
