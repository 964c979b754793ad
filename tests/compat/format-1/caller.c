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

enum { OK = 0, BAD_INPUT = 1, FLOAT32 = 1, INT64 = 7, WIDTH = 16, MAX_ROWS = 37, PICKS = 3 };

static void require(int condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

/* Every value is a small integer, so the result is exact. */
static float expected(const float *row, int column) {
  float sum = 0;
  for (int k = 0; k < WIDTH; k++) sum += row[k] * (float)((k * WIDTH + column) % 7 - 3);
  return sum > 0 ? sum : 0;
}

static void check_run(void *session, int64_t rows) {
  float x[MAX_ROWS * WIDTH];
  for (int i = 0; i < MAX_ROWS * WIDTH; i++) x[i] = (float)(i % 11 - 5);
  int64_t ids[PICKS] = {rows, 0, rows / 2};
  const tensor inputs[] = {{.data = x, .dtype = FLOAT32, .rank = 2, .shape = {rows, WIDTH}},
                           {.data = ids, .dtype = INT64, .rank = 1, .shape = {PICKS}}};
  tensor outputs[2] = {0};
  require(tw_session_run(session, inputs, 2, outputs, 2) == BAD_INPUT, "a bad index went unnoticed");
  require(strstr(tw_session_error(session), "pick") != NULL, tw_session_error(session));
  ids[0] = rows - 1;
  int status = tw_session_run(session, inputs, 2, outputs, 2);
  require(status == OK, tw_session_error(session));
  require(outputs[0].shape[0] == PICKS && outputs[1].shape[0] == rows, "a shape is wrong");
  const float *picked = (const float *)((const char *)outputs[0].data + outputs[0].byte_offset);
  for (int i = 0; i < PICKS * WIDTH; i++)
    require(picked[i] == expected(x + ids[i / WIDTH] * WIDTH, i % WIDTH), "a product is wrong");
  const float *same = (const float *)((const char *)outputs[1].data + outputs[1].byte_offset);
  for (int i = 0; i < rows * WIDTH; i++) require(same[i] == x[i], "the copy is wrong");
}

int main(int count, char **arguments) {
  require(count == 3, "usage: caller MODULE.twm DEVICE");
  const session_options options = {.size = sizeof options, .device = arguments[2], .threads = 2};
  error failure = {0};
  void *module, *session;
  require(tw_module_open(arguments[1], &module, &failure) == OK, failure.message);
  require(strstr(tw_module_descriptor(module), "\"rows\"") != NULL, "the descriptor lacks the dimension");
  require(tw_session_create(module, &options, &session, &failure) == OK, failure.message);
  check_run(session, 1);
  check_run(session, MAX_ROWS);
  tw_session_close(session);
  tw_module_close(module);
  return EXIT_SUCCESS;
}
