/* A program written against the compiler of release 0.1.0. It declares that release's interface itself, so a
 * change to the options' layout breaks it as it would break a program that is already built.
 *
 *   caller MODEL.onnx TUNING.json TARGETS DUMP_FOLDER MODULE.twm */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct error {
  int status;
  char message[2044];
} error;

typedef struct dim_option {
  const char *name;
  int64_t min, max;
} dim_option;

typedef struct list {
  const void *items;
  size_t count;
} list;

typedef struct compile_options {
  size_t size;
  const char *targets, *precision;
  list keep_f32, dims, shapes, consts, disabled_passes;
  const char *dump_folder, *entry;
  list model, plugins;
  void (*explain_copies)(const char *text, void *data);
  void (*explain_memory)(const char *text, void *data);
  void *explain_data;
  void (*progress)(const char *stage, double done, void *data);
  void *progress_data;
  int64_t no_cache;
  const char *tuning;
} compile_options;

int tw_compile(const char *model_path, const char *module_path, const compile_options *options,
               error *out_error);

static void count_stage(const char *stage, double done, void *count) { *(int *)count += *stage && done >= 0; }

int main(int count, char **arguments) {
  if (count != 6) return EXIT_FAILURE;
  int stages = 0;
  const dim_option length = {"length", 1, 64};
  const compile_options options = {.size = sizeof options,
                                   .targets = arguments[3],
                                   .precision = "f32",
                                   .dims = {&length, 1},
                                   .dump_folder = arguments[4],
                                   .progress = count_stage,
                                   .progress_data = &stages,
                                   .no_cache = 1,
                                   .tuning = arguments[2]};
  error failure = {0};
  if (tw_compile(arguments[1], arguments[5], &options, &failure) == 0 && stages) return EXIT_SUCCESS;
  fprintf(stderr, "%s\n", failure.message);
  return EXIT_FAILURE;
}
