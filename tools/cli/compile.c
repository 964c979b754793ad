#include "driver/compile/tuning_file.h"
#include "driver/module/targets.h"
#include "runtime/clock.h"
#include "support/path.h"
#include "tools/cli/model_flags.h"
#include "tools/cli/progress.h"
#include "tools/cli/wording.h"
#include "tools/model/module_notes.h"

#include <string.h>
#include <sys/stat.h>

static void print_explanation(const char *explanation, void *stream) {
  progress_clear();
  fputs(explanation, stream);
}

static bool has_shape(const target_notes *notes, const char *shape) {
  const cJSON *dispatch = NULL;
  cJSON_ArrayForEach (dispatch, cJSON_GetObjectItemCaseSensitive(notes->json, "dispatches"))
    if (strcmp(descriptor_string(dispatch, "tuned_as"), shape) == 0) return true;
  return false;
}

/* A file that was tuned with other flags would otherwise do nothing, unnoticed. */
static void print_tuning_use(const model *compiled, const char *path) {
  const tuning tuned = parse_tuning(compiled->pool, path, file_map(compiled->pool, path));
  size_t used = 0;
  const cJSON *variant = NULL;
  cJSON_ArrayForEach (variant, compiled->targets) {
    const char *name = descriptor_string(variant, "name");
    const target_notes *notes = read_notes(compiled->pool, compiled->module, name);
    VEC_FOR_EACH (kernel, &tuned.kernels)
      used += notes && strcmp(kernel->target, name) == 0 &&
              strcmp(precision_name(kernel->used), descriptor_string(variant, "precision")) == 0 &&
              has_shape(notes, kernel->shape);
  }
  printf("  tuning %s: %zu of %zu entries apply%s\n", path, used, tuned.kernels.count,
         used || !tuned.kernels.count
             ? ""
             : "; give the --precision, --dim and --shape that it was tuned with, and its target");
}

static void run_compile(arguments *given) {
  const char *source = argument_file(given), *output = argument_value(given, "-o");
  if (!output) usage_fail(given, "'compile' needs -o OUT.twm or -o libNAME.so");
  if (is_same_file(source, output)) usage_fail(given, "-o %s would overwrite the model", output);
  model_request request = request_from(given, ALLOWS_ALL_FLAGS);
  if (argument_value(given, "--explain-copies")) request.options.explain_copies = print_explanation;
  if (argument_value(given, "--explain-memory")) request.options.explain_memory = print_explanation;
  request.options.explain_data = stdout;
  double start = clock_milliseconds();
  compile_request(given->pool, &request, "compiling", output, &(size_t){0});
  double seconds = (clock_milliseconds() - start) / 1e3;

  struct stat written;
  if (stat(output, &written) != 0 || !S_ISREG(written.st_mode)) return;
  model compiled = model_open(given->pool, output);
  printf("%s: %s, compiled in %.1f s\n", output, describe_bytes(given->pool, (double)written.st_size),
         seconds);
  model_print(&compiled);
  if (request.options.tuning) print_tuning_use(&compiled, request.options.tuning);
}

static const flag flags[] = {
    {"-o", "OUT.twm|libNAME.so", "The module to write, or a library with its .h and .json", false},
    {"--explain-copies", NULL, "Tell what forces each copy or new buffer", false},
    {"--explain-memory", NULL, "Print each target's memory plan", false},
    {0}};

const command compile_command = {
    .name = "compile",
    .file = "MODEL",
    .summary = "Compile an .onnx or .mlir model into a module or a shared library",
    .examples = "  tilewright compile resnet50.onnx -o resnet50.twm --target cpu,cuda,opencl\n"
                "  tilewright compile bert.onnx -o bert.twm --target cuda --precision f16 --dim seq=1..512\n",
    .flags = {flags, compile_flags},
    .run = run_compile};
