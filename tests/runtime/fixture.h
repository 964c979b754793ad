/* model.mlir, compiled, with inputs for it and a check of its outputs. */
#ifndef TESTS_RUNTIME_FIXTURE_H
#define TESTS_RUNTIME_FIXTURE_H

#include "runtime/introspect.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/compiler.h>

#include <cmocka.h>

enum { X, Y, IDS, SCALED = 0, PICKED, SAME, TENSOR_COUNT, COLUMNS = 4, MAX_ROWS = 100000 };
enum { SKIPPED = 77 }; /* the exit status that CTest takes for a skip */

typedef struct compiled_model {
  uint8_t *data;
  size_t size;
} compiled_model;

/* Exits with SKIPPED if the device is OpenCL's or Vulkan's, and there is none. */
void require_device(const char *device);
/* These exit with SKIPPED if the build lacks the target. */
compiled_model compile_test_file(const char *path, const char *targets);
compiled_model compile_test_model(const char *targets);
tw_module *open_module(compiled_model model);
tw_session *open_session(tw_module *module, const char *device, int threads);

/* Host tensors whose values encode their coordinates. The outputs start zeroed. */
typedef struct model_call {
  int64_t rows, picks;
  float *x, *y;
  int64_t *ids;
  tw_tensor inputs[TENSOR_COUNT], outputs[TENSOR_COUNT];
} model_call;

model_call make_call(int64_t rows, int64_t picks);
/* For a call that has its sizes and arrays. */
void fill_call(model_call *call);
void free_call(model_call *call);
tw_status run_call(tw_session *session, model_call *call);
/* These two do not assert, so any thread may use them. */
bool has_right_outputs(const model_call *call);
bool runs_correctly(tw_session *session, int64_t rows, int64_t picks);

#define assert_contains(text, part)                                                                          \
  do {                                                                                                       \
    if (!strstr(text, part)) fail_msg("\"%s\" does not contain \"%s\"", text, part);                         \
  } while (0)
#define assert_runs(session, call)                                                                           \
  do {                                                                                                       \
    if (run_call(session, call) != TW_OK) fail_msg("%s", tw_session_error(session));                         \
  } while (0)
#define TEST(name) static void name(void **state __attribute__((unused)))

#endif
