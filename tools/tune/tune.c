/* Each round tries one schedule for each of the slowest shapes, all in one build. */
#include "tools/tune/tune.h"

#include "driver/compile/tuning_file.h"
#include "driver/module/json_writer.h"
#include "driver/module/targets.h"
#include "runtime/clock.h"
#include "runtime/introspect.h"
#include "support/path.h"
#include "tools/verify/judge.h"

#include <stdlib.h>

enum { DEFAULT_SECONDS = 60, SHAPES_PER_ROUND = 16 };

static bool is_wrapping_up(const tuner *t) { return t->asked.wrap_up && *t->asked.wrap_up; }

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
  /* Not the variant that was asked for: one whose instructions the model does not use gives way to a plainer.
   */
  const target *machine = single_variant(t->pool, session_target(t->bench.usual.built.session));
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
  write_tuning(t->pool, t->asked.output, &all);
}

/* Leaves time to confirm the result. */
static bool has_time(const tuner *t) {
  return !is_wrapping_up(t) && clock_milliseconds() + 2 * t->round_milliseconds < t->deadline;
}

static void show_savings(const tuner *t) {
  double saved = 0;
  VEC_FOR_EACH (search, &t->searches) saved += search->milliseconds * (1 - search->best_ratio);
  const double done = (clock_milliseconds() - t->start) / (t->deadline - t->start);
  show_progress(&t->bench.request, "tuning", done < 1 ? done : 1,
                arena_format(t->pool, "%zu schedules tried, %.3f ms saved", t->tried, saved));
}

/* NULL if the build fails or is wrong. */
static const timing *measure(tuner *t, const tuning *schedules, bool is_against_default) {
  const size_t count = schedules->kernels.count;
  double *to_beat = ARENA_NEW(t->pool, double, count);
  for (size_t i = 0; i < count; i++)
    to_beat[i] = is_against_default ? 1 : search_for(t, schedules->kernels.items[i].shape)->best_ratio;
  const trial wanted = {schedules, to_beat, ARENA_NEW(t->pool, timing, count + 1)};
  show_savings(t);
  return run_trial(&t->bench, &wanted) ? wanted.timings : NULL;
}

/* A build that is wrong is halved until the schedule at fault stands alone. */
static void try_schedules(tuner *t, tuned_kernel *kernels, size_t count) {
  const timing *timings = measure(t, &(tuning){{kernels, count, count}}, false);
  if (!timings && is_wrapping_up(t)) return;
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
  if (!best.kernels.count || is_wrapping_up(t)) return 0;
  const timing *timings = measure(t, &best, true);
  if (!timings && is_wrapping_up(t)) return 0;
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

/* Such as the model, or its external data. */
static bool holds_other_data(arena *pool, const char *path) {
  struct stat file;
  if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || !file.st_size) return false;
  return !cJSON_IsObject(json_parse(pool, file_map(pool, path)));
}

tuner *begin_tuning(arena *pool, const model_request *request, const tune_request *asked) {
  const char *start = request->options.tuning, *lists = asked->candidates;
  tuner *t = ARENA_NEW(pool, tuner, 1);
  *t = (tuner){.pool = pool, .asked = *asked, .start = clock_milliseconds()};
  t->deadline = t->start + 1000 * (asked->seconds ? asked->seconds : DEFAULT_SECONDS);
  if (is_module(request->path)) fail_usage(pool, "%s is compiled already; tune its source", request->path);
  if (!asked->output) fail_usage(pool, "tune needs -o TUNING.json");
  if (holds_other_data(pool, asked->output) || (lists && is_same_file(asked->output, lists)))
    fail_usage(pool, "-o %s would overwrite something other than a tuning file", asked->output);
  if (start) t->given = parse_tuning(pool, start, file_map(pool, start));
  if (lists) t->configured = read_candidates(pool, lists);
  t->bench = open_bench(pool, request);
  t->used = precision_in_use(&t->bench.usual.built);
  return t;
}

void run_tuning(tuner *t, const tensor_list *inputs) {
  run_default(&t->bench, inputs);
  list_shapes(t, t->asked.candidates ? &t->configured : NULL);
  for (bool is_first = true; (is_first || has_time(t)) && run_round(t, is_first);) is_first = false;
  t->whole_ratio = confirm(t);
  save(t);
  show_progress(&t->bench.request, NULL, 0, NULL);
}
