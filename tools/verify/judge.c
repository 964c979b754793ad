/* A result beyond the tolerance may still be right, as where a sum cancels or an ArgMax is nearly tied. So
 * the interpreter runs once more, with a few bits fewer than the device keeps. What that does to a tensor is
 * as much as rounding can explain. */
#include "tools/verify/judge.h"

#include "driver/module/targets.h"
#include "runtime/introspect.h"
#include "tools/cli/progress.h"

#include <math.h>
#include <string.h>

static const struct {
  double tolerance;
  int coarse_bits;
} accuracies[] = {[PRECISION_F32] = {2e-4, 17},
                  [PRECISION_TF32] = {1e-2, 8},
                  [PRECISION_INT16] = {1e-2, 8},
                  [PRECISION_F16] = {1e-2, 8},
                  [PRECISION_BF16] = {5e-2, 6}};
static const double least_without_graph = 1e-3; /* since there is then no second run */

double judge_tolerance(const judge *j) {
  if (j->given_tolerance >= 0) return j->given_tolerance;
  return fmax(accuracies[j->accuracy].tolerance, j->source ? 0 : least_without_graph);
}

const reference *exact_reference(judge *j) {
  if (j->exact) return j->exact;
  j->graph = import_graph(j->pool, j->source, &j->options);
  j->exact = run_reference(j->graph, &j->inputs, j->session.seed, 0);
  if (j->exact->narrowest > j->accuracy) j->accuracy = j->exact->narrowest;
  return j->exact;
}

static void run_coarsely(void *state) {
  judge *j = state;
  exact_reference(j);
  j->coarse = run_reference(j->graph, &j->inputs, j->session.seed, accuracies[j->accuracy].coarse_bits);
}

/* NULL where a tolerance was given, which then decides alone. Empty if the run fails. */
static const reference *coarse_reference(judge *j) {
  if (!j->source || j->given_tolerance >= 0) return NULL;
  if (!j->coarse && arena_try(j->pool, run_coarsely, j, NULL) != TW_OK)
    j->coarse = ARENA_NEW(j->pool, reference, 1);
  return j->coarse;
}

static verdict weigh(const judge *j, difference found, const tw_tensor *coarse, const tw_tensor *exact) {
  verdict result = {.found = found, .is_wrong = is_different(&found)};
  if (!result.is_wrong || !coarse || !exact) return result;
  const difference noise = compare_tensors(coarse, exact, judge_tolerance(j));
  result.is_sensitive = is_within_noise(&found, &noise);
  result.is_wrong = !result.is_sensitive;
  return result;
}

verdict judge_output(judge *j, const tw_tensor *actual, const named_tensor *expected) {
  const difference found = compare_tensors(actual, &expected->tensor, judge_tolerance(j));
  const reference *coarse = is_different(&found) ? coarse_reference(j) : NULL;
  return weigh(j, found, coarse ? find_tensor(&coarse->outputs, expected->name) : NULL,
               j->exact ? find_tensor(&j->exact->outputs, expected->name) : NULL);
}

verdict judge_result(judge *j, const tw_tensor *actual, const node_result *expected) {
  const difference found = compare_tensors(actual, &expected->tensor, judge_tolerance(j));
  const reference *run = is_different(&found) ? coarse_reference(j) : NULL;
  const node_result *coarse = run ? result_in_turn(run, expected->value, expected->turn) : NULL;
  return weigh(j, found, coarse ? &coarse->tensor : NULL, &expected->tensor);
}

typedef struct trial {
  judge *owner;
  arena *pool;
  tw_compile_options options;
  model built;
} trial;

static void run_trial(void *state) {
  trial *t = state;
  t->built = model_compile(t->pool, t->owner->source, &t->options);
  model_begin_session(&t->built, &t->owner->session);
  model_run(&t->built, &t->owner->inputs);
}

static void drop_trial(void *state) {
  trial *t = state;
  if (t->pool) arena_destroy(t->pool);
  t->pool = NULL;
}

bool is_right_with(judge *j, tw_compile_options options, const char *activity) {
  options.dump_folder = NULL;
  options.no_cache = true;
  progress_watch(&options, activity);
  trial *t = ARENA_NEW(j->pool, trial, 1);
  arena_defer(j->pool, drop_trial, t);
  *t = (trial){.owner = j, .pool = arena_create(), .options = options};
  if (!t->pool) arena_fail(j->pool, TW_OUT_OF_MEMORY, "out of memory");
  bool is_right = arena_try(t->pool, run_trial, t, NULL) == TW_OK;
  const tensor_list outputs = is_right ? model_outputs(&t->built) : (tensor_list){0};
  VEC_FOR_EACH (expected, &j->expected) {
    const tw_tensor *actual = find_tensor(&outputs, expected->name);
    is_right = is_right && actual && actual->dtype == expected->tensor.dtype &&
               !judge_output(j, actual, expected).is_wrong;
  }
  drop_trial(t);
  progress_clear();
  return is_right;
}

precision precision_in_use(const model *built) {
  precision used = PRECISION_F32;
  const cJSON *item = NULL;
  cJSON_ArrayForEach (item, built->targets)
    if (strcmp(descriptor_string(item, "name"), session_target(built->session)) == 0 &&
        find_precision(descriptor_string(item, "precision"), &used))
      return used;
  return PRECISION_F32;
}
