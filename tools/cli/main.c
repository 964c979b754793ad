#include "support/deep_stack.h"
#include "support/spelling.h"
#include "tools/cli/command.h"
#include "tools/cli/timeout.h"
#include "tools/cli/wording.h"
#include "tools/model/progress.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

enum { EXIT_OK = 0, EXIT_FAILED = 1, EXIT_MISUSED = 2 };

static const command *const commands[] = {&compile_command, &run_command,  &bench_command,
                                          &verify_command,  &tune_command, &inspect_command,
                                          &devices_command, &opt_command,  &cache_command};

typedef struct invocation {
  arguments given;
  char **words;
  int count;
} invocation;

static void print_overview(FILE *stream) {
  fprintf(stream,
          "Tilewright compiles a model ahead of time for CPUs, and for GPUs with CUDA, OpenCL or Vulkan.\n\n"
          "Usage: tilewright COMMAND [arguments]\n\n");
  for (size_t i = 0; i < COUNT_OF(commands); i++)
    fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
  fprintf(stream,
          "\nEnvironment:\n"
          "  TILEWRIGHT_DEVICE       The devices to try when --device is not given\n"
          "  TILEWRIGHT_OPENCL_FORM  Forces OpenCL kernels to be spirv or source\n"
          "  TILEWRIGHT_CACHE_SIZE   The compile cache's limit: 5G by default, and 0 for no cache\n"
          "  XDG_CACHE_HOME          The cache is in its tilewright folder; by default it is ~/.cache\n");
  fprintf(stream, "\nExamples:\n"
                  "  tilewright compile model.onnx -o model.twm --target cpu,cuda,opencl\n"
                  "  tilewright run model.twm --input x=image.npy --output out.npz\n\n"
                  "'tilewright COMMAND --help' lists a command's flags, and --version prints the version.\n");
}

static const command *find_command(arguments *given, const char *name) {
  const char *names[COUNT_OF(commands)];
  for (size_t i = 0; i < COUNT_OF(commands); i++) {
    if (strcmp(commands[i]->name, name) == 0) return commands[i];
    names[i] = commands[i]->name;
  }
  usage_fail(given, "there is no command '%s'%s", name,
             suggest_name(given->pool, name, names, COUNT_OF(names)));
}

static bool asks_for_help(char *const *words, int count) {
  for (int i = 0; i < count && strcmp(words[i], "--") != 0; i++)
    if (strcmp(words[i], "--help") == 0 || strcmp(words[i], "-h") == 0) return true;
  return false;
}

static void dispatch(void *argument) {
  invocation *call = argument;
  arguments *given = &call->given;
  bool is_help = strcmp(call->words[0], "help") == 0 || asks_for_help(call->words, 1);
  if (strcmp(call->words[0], "--version") == 0) {
    printf("tilewright %s\n", TW_VERSION);
  } else if (is_help && call->count == 1) {
    print_overview(stdout);
  } else if (is_help || asks_for_help(call->words, call->count)) {
    print_command_help(find_command(given, call->words[is_help]));
  } else {
    given->command = find_command(given, call->words[0]);
    arguments_parse(given, call->words + 1, call->count - 1);
    start_timeout(given);
    given->command->run(given);
  }
  if (fflush(stdout) || ferror(stdout))
    arena_fail(given->pool, TW_IO_ERROR, "cannot write to standard output: %s", strerror(errno));
}

int main(int argc, char **argv) {
  if (argc < 2) {
    print_overview(stderr);
    return EXIT_MISUSED;
  }
  signal(SIGXFSZ, SIG_IGN); /* so that a file size limit fails a write, which then cleans up */
  invocation call = {.given.pool = arena_create(), .words = argv + 1, .count = argc - 1};
  tw_error error = {TW_OUT_OF_MEMORY, "out of memory"};
  bool succeeded =
      call.given.pool && try_on_deep_stack(call.given.pool, dispatch, &call, NULL, &error) == TW_OK;
  const bool is_misused =
      !succeeded && call.given.pool && latest_refusal(call.given.pool).remedy == REMEDY_MEND_OPTIONS;
  if (!succeeded) {
    progress_clear();
    fputs("tilewright: error: ", stderr);
    print_message(stderr, error.message);
    fputc('\n', stderr);
  }
  if (is_misused)
    fprintf(stderr, "See 'tilewright %s%s--help'.\n", call.given.command ? call.given.command->name : "",
            call.given.command ? " " : "");
  arena_destroy(call.given.pool);
  return succeeded ? EXIT_OK : is_misused ? EXIT_MISUSED : EXIT_FAILED;
}
