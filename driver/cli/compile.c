#include "driver/cli/clock.h"
#include "driver/cli/model.h"
#include "driver/cli/progress.h"
#include "driver/cli/wording.h"

#include <sys/stat.h>

static void print_explanation(const char *explanation, void *stream) {
  progress_clear();
  fputs(explanation, stream);
}

static void run_compile(arguments *given) {
  const char *source = argument_file(given), *output = argument_value(given, "-o");
  if (!output) usage_fail(given, "'compile' needs -o OUT.twm or -o libNAME.so");
  if (is_same_file(source, output)) usage_fail(given, "-o %s would overwrite the model", output);
  tw_compile_options options = compile_options_from(given);
  if (argument_value(given, "--explain-copies")) options.explain_copies = print_explanation;
  if (argument_value(given, "--explain-memory")) options.explain_memory = print_explanation;
  options.explain_data = stdout;
  tw_error error;
  double start = clock_milliseconds();
  progress_watch(&options, "compiling");
  const tw_status status = tw_compile(source, output, &options, &error);
  progress_clear();
  check_status(given->pool, status, &error);
  double seconds = (clock_milliseconds() - start) / 1e3;

  struct stat written;
  if (stat(output, &written) != 0 || !S_ISREG(written.st_mode)) return;
  model compiled = model_open(given->pool, output);
  printf("%s: %s, compiled in %.1f s\n", output, describe_bytes(given->pool, (double)written.st_size),
         seconds);
  model_print(&compiled);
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
