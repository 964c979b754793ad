#include "driver/compile/tuning_file.h"
#include "driver/module/targets.h"
#include "runtime/clock.h"
#include "support/path.h"
#include "tools/cli/model_flags.h"
#include "tools/cli/wording.h"
#include "tools/model/module_notes.h"
#include "tools/model/progress.h"

#include <string.h>
#include <sys/stat.h>

static void print_explanation(const char *explanation, void *stream) {
  progress_clear();
  print_message(stream, explanation);
}

static const char *tuning_key(arena *pool, const char *variant, const char *used, const char *shape) {
  return arena_format(pool, "'%s' for %s in %s", shape, variant, used);
}

static hash_map tuning_keys_of(const model *compiled) {
  hash_map keys = {.pool = compiled->pool};
  const cJSON *variant = NULL, *dispatch = NULL;
  cJSON_ArrayForEach (variant, compiled->targets) {
    const char *name = descriptor_string(variant, "name"), *used = descriptor_string(variant, "precision");
    const target_notes *notes = read_notes(compiled->pool, compiled->module, name);
    const cJSON *dispatches = notes ? cJSON_GetObjectItemCaseSensitive(notes->json, "dispatches") : NULL;
    cJSON_ArrayForEach (dispatch, dispatches)
      map_put_string(&keys, tuning_key(compiled->pool, name, used, descriptor_string(dispatch, "tuned_as")),
                     dispatch);
  }
  return keys;
}

/* A file that was tuned with other flags would otherwise do nothing, unnoticed. */
static void print_tuning_use(const model *compiled, const char *path) {
  enum { MOST_NAMED = 5 };
  arena *pool = compiled->pool;
  const tuning tuned = parse_tuning(pool, path, file_map(pool, path));
  const hash_map keys = tuning_keys_of(compiled);
  string_list unmatched = {0};
  VEC_FOR_EACH (kernel, &tuned.kernels) {
    const char *key = tuning_key(pool, kernel->target, precision_name(kernel->used), kernel->shape);
    if (!map_get_string(&keys, key)) VEC_PUSH(pool, &unmatched, key);
  }
  const size_t used = tuned.kernels.count - unmatched.count;
  printf("  tuning %s: %zu of %zu entries apply%s\n", path, used, tuned.kernels.count,
         used || !tuned.kernels.count
             ? ""
             : "; give the --precision, --dim and --shape that it was tuned with, and its target");
  for (size_t i = 0; i < unmatched.count && i < MOST_NAMED; i++)
    printf("    no kernel matches %s\n", unmatched.items[i]);
  if (unmatched.count > MOST_NAMED) printf("    nor %zu more\n", unmatched.count - MOST_NAMED);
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
