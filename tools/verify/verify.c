#include "driver/module/targets.h"
#include "runtime/dtype.h"
#include "runtime/introspect.h"
#include "tools/cli/inputs.h"
#include "tools/cli/timeout.h"
#include "tools/verify/searches.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static double read_tolerance(arguments *given) {
  const char *digits = argument_value(given, "--tolerance");
  char *end = NULL;
  const double tolerance = digits ? strtod(digits, &end) : -1;
  if (digits && (*end || !isfinite(tolerance) || tolerance < 0))
    usage_fail(given, "--tolerance needs a number such as 1e-3, not '%s'", digits);
  return tolerance;
}

/* A module does not hold its graph. NAME.twm is taken to come from NAME.onnx or NAME.mlir beside it. */
static const char *find_source(arguments *given) {
  const char *path = argument_file(given), *source = argument_value(given, "--source");
  if (!is_module(path)) {
    if (source) usage_fail(given, "--source goes with a module, and %s is a source itself", path);
    return path;
  }
  static const char *const extensions[] = {"onnx", "mlir"};
  for (size_t i = 0; !source && has_extension(path, ".twm") && i < COUNT_OF(extensions); i++) {
    const char *beside =
        arena_format(given->pool, "%.*s%s", (int)(strlen(path) - strlen("twm")), path, extensions[i]);
    if (access(beside, R_OK) == 0) source = beside;
  }
  if (!source && !argument_value(given, "--data"))
    usage_fail(
        given,
        "%s does not hold its graph, so there is nothing to compare with; give --source MODEL or --data DIR",
        path);
  return source;
}

/* The path of each input's or output's file in a test_data_set folder, or NULL. The files go by their
 * tensors' names where the model knows any of those, and otherwise by their numbers. */
static const char **find_data_files(arena *pool, const char *folder, const char *role,
                                    const cJSON *described) {
  const size_t count = (size_t)cJSON_GetArraySize(described);
  const char **by_name = ARENA_NEW(pool, const char *, count),
             **by_number = ARENA_NEW(pool, const char *, count);
  bool has_names = false;
  for (size_t number = 0;; number++) {
    const char *path = arena_format(pool, "%s/%s_%zu.pb", folder, role, number);
    if (access(path, F_OK) != 0) return has_names ? by_name : by_number;
    if (number < count) by_number[number] = path;
    const tensor_list held = read_tensor_file(pool, path);
    for (size_t i = 0; i < count && held.count; i++) {
      if (strcmp(held.items[0].name, descriptor_string(cJSON_GetArrayItem(described, (int)i), "name")) != 0)
        continue;
      by_name[i] = path;
      has_names = true;
    }
  }
}

static void read_data(arguments *given, const model *built, const char *folder, judge *j) {
  arena *pool = given->pool;
  const char **inputs = find_data_files(pool, folder, "input", built->inputs),
             **outputs = find_data_files(pool, folder, "output", built->outputs);
  const cJSON *item = NULL;
  cJSON_ArrayForEach (item, built->outputs) {
    const char *name = descriptor_string(item, "name"), *path = *outputs++;
    if (!path) continue;
    const tw_tensor tensor = read_one_tensor(pool, path, name);
    if (tensor.dtype != described_dtype(built, item))
      arena_fail(pool, TW_BAD_INPUT, "output '%s' is %s, but %s holds %s", name,
                 descriptor_string(item, "dtype"), path, tensor_dtype_name(tensor.dtype));
    VEC_PUSH(pool, &j->expected, (named_tensor){name, tensor});
  }
  if (!j->expected.count)
    arena_fail(pool, TW_BAD_INPUT, "%s has no output_0.pb; --data takes a folder such as test_data_set_0",
               folder);
  cJSON_ArrayForEach (item, built->inputs) {
    const char *name = descriptor_string(item, "name"), *path = *inputs++;
    if (!path) arena_fail(pool, TW_BAD_INPUT, "%s has no input_N.pb for the input '%s'", folder, name);
    VEC_PUSH(pool, &given->flags, (given_flag){"--input", arena_format(pool, "%s=%s", name, path), false});
  }
}

static judge create_judge(arguments *given, model *built, const char *source, double tolerance) {
  judge j = {.pool = given->pool,
             .source = source,
             .options = compile_options_from(given),
             .session = session_options_from(given),
             .accuracy = precision_in_use(built),
             .given_tolerance = tolerance};
  j.session.device = tw_session_device(built->session);
  j.options.targets = session_target(built->session);
  if (built->is_precompiled && !j.options.precision) j.options.precision = precision_name(j.accuracy);
  const char *folder = argument_value(given, "--data");
  if (folder) read_data(given, built, folder, &j);
  j.inputs = read_inputs(given, built);
  if (!folder) make_up_inputs(given, built, &j.inputs);
  VEC_FOR_EACH (each, &j.inputs) j.accuracy = coarser(j.accuracy, each->tensor.dtype);
  return j;
}

static void interpret_source(void *state) { exact_reference(state); }

/* Returns false for a failure that the compiler is to blame for. If the inputs are, the interpreter fails
 * too. */
static bool run_on_device(judge *j, model *built) {
  const tw_status status = model_try_run(built, &j->inputs);
  if (status == TW_OK) return true;
  if (!j->source || arena_try(j->pool, interpret_source, j, NULL) != TW_OK) model_fail_run(built, status);
  return false;
}

/* Returns how many of the expected outputs are wrong. */
static size_t count_wrong(judge *j, const tensor_list *actual, const tensor_list *expected, bool prints) {
  size_t wrong = 0;
  VEC_FOR_EACH (each, expected) {
    const tw_tensor *tensor = find_tensor(actual, each->name);
    if (!tensor || tensor->dtype != each->tensor.dtype)
      arena_fail(j->pool, TW_BAD_INPUT, "the output '%s' of %s is not one of the module's", each->name,
                 j->source);
    const verdict weighed = judge_output(j, tensor, each);
    wrong += weighed.is_wrong;
    if (!prints) continue;
    printf("  %s: %s, ", each->name, tensor_describe(j->pool, tensor));
    if (weighed.is_wrong)
      printf("WRONG: %s\n", describe_difference(j->pool, &weighed.found, &each->tensor));
    else if (weighed.is_sensitive)
      printf("within what rounding does to this output; %zu of %zu elements are over the tolerance\n",
             weighed.found.wrong, weighed.found.count);
    else
      printf(weighed.found.most ? "right, with errors of up to %.1e\n" : "right, exactly\n",
             weighed.found.most);
  }
  return wrong;
}

static void explain_mismatch(judge *j, model *built, bool lists_kernels) {
  find_departing_kernel(j, built, lists_kernels, true);
  fflush(stdout);
  const bool can_rebuild = !built->is_precompiled || !is_right_with(j, j->options, "compiling afresh");
  if (precision_in_use(built) == PRECISION_F16) find_overflows(j, can_rebuild);
  if (can_rebuild)
    find_faulty_pass(j);
  else
    printf("\nA fresh build of %s is right. To search the passes, give the flags that the module was "
           "compiled with.\n",
           j->source);
}

static void run_verify(arguments *given) {
  const char *folder = argument_value(given, "--data"), *source = find_source(given);
  const bool lists_kernels = argument_value(given, "--kernels") != NULL;
  if (folder && argument_value(given, "--input"))
    usage_fail(given, "--data has its own inputs; leave out --input");
  if (lists_kernels && !source) usage_fail(given, "--kernels needs the graph; give --source MODEL");
  const double tolerance = read_tolerance(given);
  model built = model_start(given, source ? ALLOWS_ALL_FLAGS : ALLOWS_NO_FLAGS);
  judge j = create_judge(given, &built, source, tolerance);

  const bool has_run = run_on_device(&j, &built);
  if (!folder) j.expected = exact_reference(&j)->outputs;
  VEC_FOR_EACH (each, &j.expected) j.accuracy = coarser(j.accuracy, each->tensor.dtype);
  printf("Compared with %s%s, to a tolerance of %g:\n", folder ? "" : "the interpreter on ",
         folder ? folder : source, judge_tolerance(&j));
  if (!has_run) printf("  The run fails: %s\n", tw_session_error(built.session));
  const tensor_list outputs = has_run ? model_outputs(&built) : (tensor_list){0};
  const size_t wrong = has_run ? count_wrong(&j, &outputs, &j.expected, true) : j.expected.count;
  fflush(stdout);

  const bool is_compiled_wrongly =
      wrong && source &&
      (!folder || !has_run || count_wrong(&j, &outputs, &exact_reference(&j)->outputs, false));
  if (is_compiled_wrongly) {
    explain_mismatch(&j, &built, lists_kernels);
  } else if (wrong) {
    printf(source ? "\nThe interpreter agrees with the device, so no pass or kernel is at fault. Either the "
                    "data is not this "
                    "model's, or an operator is imported wrongly.\n"
                  : "\nTo find the kernel at fault, give --source MODEL.\n");
  }
  if (lists_kernels && !is_compiled_wrongly && exact_reference(&j))
    find_departing_kernel(&j, &built, true, false);
  if (source && j.options.precision && strcmp(j.options.precision, "f16") == 0 &&
      precision_in_use(&built) != PRECISION_F16) {
    printf("\n%s computes in f32, whatever --precision allows.\n", session_target(built.session));
    find_overflows(&j, false);
  }
  fflush(stdout);
  if (wrong)
    arena_fail(j.pool, TW_BAD_INPUT, "%zu of %zu outputs %s wrong", wrong, j.expected.count,
               wrong == 1 ? "is" : "are");
}

static const flag flags[] = {
    {"--data", "DIR", "Take inputs and expected outputs from an ONNX test_data_set folder", false},
    {"--source", "MODEL", "What a .twm was compiled from; by default the model of the same name beside it",
     false},
    {"--tolerance", "ERROR", "The largest error allowed, relative to an element plus its tensor's mean",
     false},
    {"--kernels", NULL, "List the error of every kernel", false},
    {0}};

const command verify_command = {
    .name = "verify",
    .file = "MODEL",
    .summary = "Check a model's outputs on a device, and find the kernel and the pass at fault",
    .examples = "  tilewright verify resnet50.onnx --device cuda --precision f16\n"
                "  tilewright verify bert.twm --source bert.onnx --data test_data_set_0\n",
    .flags = {flags, session_flags, timeout_flags, compile_flags},
    .run = run_verify};
