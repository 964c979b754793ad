#include "tools/verify/verify.h"

#include "driver/module/targets.h"
#include "support/path.h"
#include "tools/verify/searches.h"

#include <unistd.h>

/* A module does not hold its graph. NAME.twm is taken to come from NAME.onnx or NAME.mlir beside it. */
const char *find_source(arena *pool, const char *path, const char *given, bool has_expected) {
  if (!is_module(path)) {
    if (given) fail_usage(pool, "--source goes with a module, and %s is a source itself", path);
    return path;
  }
  static const char *const extensions[] = {"onnx", "mlir"};
  for (size_t i = 0; !given && has_extension(path, ".twm") && i < COUNT_OF(extensions); i++) {
    const char *beside =
        arena_format(pool, "%.*s%s", (int)(strlen(path) - strlen("twm")), path, extensions[i]);
    if (access(beside, R_OK) == 0) given = beside;
  }
  if (!given && !has_expected)
    fail_usage(
        pool,
        "%s does not hold its graph, so there is nothing to compare with; give --source MODEL or --data DIR",
        path);
  return given;
}

static judge create_judge(model *built, const verify_request *asked) {
  judge j = {.pool = built->pool,
             .built = built,
             .source = request_like(built),
             .inputs = asked->inputs,
             .expected = asked->expected,
             .accuracy = precision_in_use(built),
             .given_tolerance = asked->tolerance};
  j.source.path = asked->source;
  if (built->is_precompiled && !j.source.options.precision)
    j.source.options.precision = precision_name(j.accuracy);
  VEC_FOR_EACH (each, &j.inputs) j.accuracy = coarser(j.accuracy, each->tensor.dtype);
  return j;
}

static void interpret_source(void *state) { exact_reference(state); }

/* Returns a failure that the compiler is to blame for, or NULL. If the inputs are, the interpreter fails
 * too. */
static const char *run_on_device(judge *j) {
  const tw_status status = model_try_run(j->built, &j->inputs);
  if (status == TW_OK) return NULL;
  if (!j->source.path || arena_try(j->pool, interpret_source, j, NULL) != TW_OK)
    model_fail_run(j->built, status);
  return arena_format(j->pool, "%s", tw_session_error(j->built->session));
}

static void check_outputs(judge *j, const tensor_list *expected, verification *found) {
  const tensor_list actual = model_outputs(j->built);
  VEC_FOR_EACH (each, expected) {
    const tw_tensor *tensor = find_tensor(&actual, each->name);
    if (!tensor || tensor->dtype != each->tensor.dtype)
      arena_fail(j->pool, TW_BAD_INPUT, "the output '%s' of %s is not one of the module's", each->name,
                 j->source.path);
    const verdict weighed = judge_output(j, tensor, each);
    found->wrong_count += weighed.is_wrong;
    VEC_PUSH(j->pool, &found->outputs, (output_check){each, *tensor, weighed});
  }
}

static bool departs_from_interpreter(judge *j) {
  verification second = {0};
  check_outputs(j, &exact_reference(j)->outputs, &second);
  return second.wrong_count;
}

static void announce(const judge *j, const verify_request *asked, const verification *found,
                     verify_stage stage) {
  arena_check_stop(j->pool); /* what was cancelled has looked like a wrong result */
  if (asked->announce) asked->announce(asked, j->built, found, stage);
}

verification verify_model(model *built, const verify_request *asked) {
  if (asked->lists_kernels && !asked->source)
    fail_usage(built->pool, "--kernels needs the graph; give --source MODEL");
  judge j = create_judge(built, asked);
  verification found = {.run_failure = run_on_device(&j)};
  if (!asked->expected.count) j.expected = exact_reference(&j)->outputs;
  VEC_FOR_EACH (each, &j.expected) j.accuracy = coarser(j.accuracy, each->tensor.dtype);
  found.tolerance = judge_tolerance(&j);
  found.expected_count = j.expected.count;
  if (found.run_failure)
    found.wrong_count = j.expected.count;
  else
    check_outputs(&j, &j.expected, &found);
  found.is_miscompiled = found.wrong_count && asked->source &&
                         (!asked->expected.count || found.run_failure || departs_from_interpreter(&j));
  announce(&j, asked, &found, FOUND_OUTPUTS);

  if (found.is_miscompiled || asked->lists_kernels) {
    find_departing_kernel(&j, asked->lists_kernels, &found);
    announce(&j, asked, &found, FOUND_KERNELS);
  }
  const bool uses_f16 = precision_in_use(built) == PRECISION_F16;
  if (found.is_miscompiled) {
    found.fresh_build_is_right =
        built->is_precompiled && is_right_with(&j, j.source.options, "compiling afresh");
    if (uses_f16) find_overflows(&j, !found.fresh_build_is_right, &found);
    announce(&j, asked, &found, FOUND_OVERFLOWS);
    if (!found.fresh_build_is_right) find_faulty_passes(&j, &found);
    announce(&j, asked, &found, FOUND_PASSES);
  }
  const char *allowed = j.source.options.precision;
  found.ignores_f16 = asked->source && allowed && strcmp(allowed, "f16") == 0 && !uses_f16;
  if (found.ignores_f16) {
    find_overflows(&j, false, &found);
    announce(&j, asked, &found, FOUND_OVERFLOWS);
  }
  return found;
}
