/* A program written against release 0.1.0. It declares that release's interface itself, so a change to a
 * struct or a number in the headers breaks it as it would break a program that is already built.
 *
 *   caller MODULE.twm DEVICE */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct tensor {
  void *data;
  uint64_t byte_offset, capacity;
  int32_t dtype, memory, flags, rank;
  int64_t shape[12];
  const int64_t *strides;
  uint64_t reserved[4];
} tensor;

typedef struct error {
  int status;
  char message[2044];
} error;

typedef struct session_options {
  size_t size;
  const char *device;
  int64_t threads;
  void *cuda_stream, *opencl_queue;
} session_options;

int tw_module_open(const char *path, void **out_module, error *out_error);
const char *tw_module_descriptor(const void *module);
void tw_module_close(void *module);
int tw_session_create(void *module, const session_options *options, void **out_session, error *out_error);
int tw_session_run(void *session, const tensor *inputs, size_t input_count, tensor *outputs,
                   size_t output_count);
const char *tw_session_error(const void *session);
void tw_session_close(void *session);

enum { OK = 0, BUFFER_TOO_SMALL = 2, INT32 = 6, INT64 = 7, BOOL = 9, COUNT = 5, MAX_TURNS = 40 };

static void require(int condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

/* Each turn adds x, or takes it away. The first run has no room for the steps, and learns their shape. */
static void check_run(void *session, int64_t turns, uint8_t negates) {
  int32_t x[COUNT] = {1, -2, 30, 0, 7}, steps[MAX_TURNS][COUNT];
  const tensor inputs[] = {{.data = x, .dtype = INT32, .rank = 1, .shape = {COUNT}},
                           {.data = &turns, .dtype = INT64},
                           {.data = &negates, .dtype = BOOL}};
  tensor outputs[2] = {{0}, {.data = steps, .capacity = 1}};
  require(tw_session_run(session, inputs, 3, outputs, 2) == BUFFER_TOO_SMALL,
          "a small buffer went unnoticed");
  require(outputs[1].rank == 2 && outputs[1].shape[0] == turns && outputs[1].shape[1] == COUNT,
          "a shape is wrong");
  outputs[1].capacity = sizeof steps;
  int status = tw_session_run(session, inputs, 3, outputs, 2);
  require(status == OK, tw_session_error(session));
  const int32_t *last = (const int32_t *)((const char *)outputs[0].data + outputs[0].byte_offset);
  for (int i = 0; i < COUNT; i++) {
    for (int turn = 0; turn < turns; turn++)
      require(steps[turn][i] == x[i] * (negates ? -turn : turn + 2), "a step is wrong");
    require(last[i] == steps[turns - 1][i], "the last value is wrong");
  }
}

int main(int count, char **arguments) {
  require(count == 3, "usage: caller MODULE.twm DEVICE");
  const session_options options = {.size = sizeof options, .device = arguments[2]};
  error failure = {0};
  void *module, *session;
  require(tw_module_open(arguments[1], &module, &failure) == OK, failure.message);
  require(strstr(tw_module_descriptor(module), "\"steps\"") != NULL, "the descriptor lacks the output");
  require(tw_session_create(module, &options, &session, &failure) == OK, failure.message);
  check_run(session, 1, 0);
  check_run(session, MAX_TURNS, 1);
  check_run(session, 3, 0);
  tw_session_close(session);
  tw_module_close(module);
  return EXIT_SUCCESS;
}
