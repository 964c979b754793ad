/* A result beyond the tolerance may still be right, as where a sum cancels or an ArgMax is nearly tied. So
 * the interpreter runs once more, with a few bits fewer than the device keeps. What that does to a tensor is
 * as much as rounding can explain. */
#include "tools/verify/judge.h"

#include "driver/compile/model_source.h"
#include "driver/module/targets.h"
#include "runtime/introspect.h"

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
enum {
  BYTE_COARSE_BITS = 4
}; /* a byte has seven for the largest element of its block, and fewer for the rest */
static const double least_without_graph = 1e-3; /* since there is then no second run */

double judge_tolerance(const judge *j) {
  if (j->given_tolerance >= 0) return j->given_tolerance;
  return fmax(accuracies[j->accuracy].tolerance, j->source.path ? 0 : least_without_graph);
}

const reference *exact_reference(judge *j) {
  if (j->exact) return j->exact;
  j->graph = ir_entry_function(read_model(ir_context_create(j->pool), j->source.path, &j->source.options));
  j->exact = run_reference(j->graph, &j->source, &j->inputs, 0);
  if (j->exact->narrowest > j->accuracy) j->accuracy = j->exact->narrowest;
  if (j->exact->rounds_to_bytes) j->accuracy = PRECISION_BF16;
  return j->exact;
}

static void run_coarsely(void *state) {
  judge *j = state;
  const int bits =
      exact_reference(j)->rounds_to_bytes ? BYTE_COARSE_BITS : accuracies[j->accuracy].coarse_bits;
  j->coarse = run_reference(j->graph, &j->source, &j->inputs, bits);
}

/* NULL where a tolerance was given, which then decides alone. Empty if the run fails. */
static const reference *coarse_reference(judge *j) {
  if (!j->source.path || j->given_tolerance >= 0) return NULL;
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

typedef struct rebuild {
  judge *owner;
  model_request request;
  const char *activity;
  bool is_right;
} rebuild;

static void build_and_judge(arena *scratch, void *state) {
  rebuild *r = state;
  model built = model_compile(scratch, &r->request, r->activity);
  model_begin_session(&built);
  model_run(&built, &r->owner->inputs);
  const tensor_list outputs = model_outputs(&built);
  VEC_FOR_EACH (expected, &r->owner->expected) {
    const tw_tensor *actual = find_tensor(&outputs, expected->name);
    if (!actual || actual->dtype != expected->tensor.dtype ||
        judge_output(r->owner, actual, expected).is_wrong)
      return;
  }
  r->is_right = true;
}

bool is_right_with(judge *j, tw_compile_options options, const char *activity) {
  rebuild r = {.owner = j, .request = j->source, .activity = activity};
  r.request.options = options;
  try_in_scratch(j->built, build_and_judge, &r, NULL);
  show_progress(&j->source, NULL, 0, NULL);
  return r.is_right;
}

precision precision_in_use(const model *built) {
  precision used = PRECISION_F32;
  const cJSON *item = NULL;
  cJSON_ArrayForEach (item, built->targets)
    if (strcmp(descriptor_string(item, "name"), session_target(built->session)) == 0 &&
        find_precision(descriptor_string(item, "precision"), &used) &&
        !cJSON_HasObjectItem(cJSON_GetObjectItem(item, "unused_precisions"), precision_name(used)))
      return used;
  return PRECISION_F32;
}
