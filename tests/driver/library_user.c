/* Uses libleft.so (y = 2 * x) and libmodel.so (y = x + 100), whose x is float32 [rows, 64], in one program.
 * The argument "buffers" checks tensors instead, and a library's path loads and unloads that library. */
#define _GNU_SOURCE
#include "libleft.h"
#include "libmodel.h"

#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/runtime.h>
#include <unistd.h>

#define CHECK(condition)                                                                                     \
  ((condition) ? (void)0 : (fprintf(stderr, "%d: %s\n", __LINE__, #condition), _Exit(1)))

enum { COLUMNS = 64, MANY_ROWS = 4096, THREADS = 4 };

typedef int infer_function(const tw_tensor *, size_t, tw_tensor *, size_t);

static float x[MANY_ROWS * COLUMNS];

static tw_tensor rows_of(int first, int count) {
  return (tw_tensor){.data = x,
                     .byte_offset = first * sizeof(float[COLUMNS]),
                     .dtype = TW_FLOAT32,
                     .rank = 2,
                     .shape = {count, COLUMNS}};
}

static void check_rows(const tw_tensor *y, int first, int count, float scale, float shift) {
  CHECK(y->dtype == TW_FLOAT32 && y->rank == 2 && y->shape[0] == count && y->shape[1] == COLUMNS);
  for (int i = 0; i < count * COLUMNS; i++)
    CHECK(((float *)y->data)[i] == x[first * COLUMNS + i] * scale + shift);
}

static int count_threads(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (const struct dirent *task; (task = readdir(tasks));) count += task->d_name[0] != '.';
  closedir(tasks);
  return count;
}

/* A thread that has been joined may stay listed for a moment. */
static int has_threads(int expected) {
  for (int attempt = 0; attempt < 5000 && count_threads() != expected; attempt++) usleep(1000);
  return count_threads() == expected;
}

static void use_buffers_and_strides(void) {
  float y[3 * COLUMNS + 1] = {[3 * COLUMNS] = -1};
  tw_tensor input = rows_of(0, 3), output = {.data = y, .capacity = sizeof(float[3 * COLUMNS])};
  input.strides = (int64_t[]){1, 3};
  CHECK(left_infer(&input, 1, &output, 1) == TW_OK && output.data == y);
  for (int i = 0; i < 3 * COLUMNS; i++) CHECK(y[i] == 2 * x[i / COLUMNS + 3 * (i % COLUMNS)]);
  input = rows_of(0, 4);
  CHECK(left_infer(&input, 1, &output, 1) == TW_BUFFER_TOO_SMALL && output.shape[0] == 4 &&
        y[3 * COLUMNS] == -1);
  CHECK(*left_error() && !*model_error());
  tw_tensor doubled = {0}, again = {0};
  CHECK(left_infer(&input, 1, &doubled, 1) == TW_OK && doubled.flags == TW_TENSOR_SESSION_OWNED);
  CHECK(left_infer(&doubled, 1, &again, 1) == TW_OK);
  check_rows(&again, 0, 4, 4, 0);
}

static void *use_both(void *argument) {
  const int own = (int)(intptr_t)argument;
  tw_tensor left = {0}, right = {0};
  for (int round = 0; round < 50; round++) {
    const int rows = round % 10 ? round + own : 2000;
    const tw_tensor input = rows_of(own, rows);
    CHECK(left_infer(&input, 1, &left, 1) == TW_OK && model_infer(&input, 1, &right, 1) == TW_OK);
    check_rows(&left, own, rows, 2, 0);
    check_rows(&right, own, rows, 1, 100);
  }
  CHECK(!*left_error());
  return NULL;
}

static atomic_int runs;

static void *run_forever(void *unused) {
  float y[COLUMNS];
  for (;; runs++) {
    tw_tensor input = rows_of(5, 1), output = {.data = y, .capacity = sizeof y};
    CHECK(left_infer(&input, 1, &output, 1) == TW_OK);
    check_rows(&output, 5, 1, 2, 0);
  }
  return unused;
}

static void use_linked(void) {
  tw_session_options options = {.size = sizeof options, .device = "abacus", .threads = 3};
  CHECK(strstr(left_descriptor(), "\"twice\"") && strstr(model_descriptor(), "\"more\""));
  CHECK(model_init(&options) == TW_BAD_INPUT && strstr(model_error(), "abacus"));
  options.device = "cpu";
  CHECK(model_init(&options) == TW_OK && strcmp(model_device(), "cpu") == 0);
  CHECK(model_init(NULL) == TW_BAD_INPUT && strstr(model_error(), "has started") && !*left_error());
  pthread_t threads[THREADS];
  for (intptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, use_both, (void *)i) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  left_shutdown();
  model_shutdown();
  CHECK(has_threads(1));

  /* Another thread keeps running through shutdowns, and through the program's exit. */
  CHECK(pthread_create(threads, NULL, run_forever, NULL) == 0);
  for (int i = 0; i < 10; i++) {
    for (const int seen = runs; runs == seen;) usleep(100);
    left_shutdown();
  }
}

static pthread_barrier_t meeting;

static void *run_and_outlive(void *infer) {
  tw_tensor input = rows_of(0, MANY_ROWS), output = {0};
  CHECK(((infer_function *)infer)(&input, 1, &output, 1) == TW_OK);
  check_rows(&output, 0, MANY_ROWS, 2, 0);
  pthread_barrier_wait(&meeting);
  pthread_barrier_wait(&meeting);
  return NULL;
}

static void load_and_unload(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  CHECK(library);
  int (*init)(const tw_session_options *) = dlsym(library, "model_init");
  CHECK(init(&(tw_session_options){.size = sizeof(tw_session_options), .threads = 3}) == TW_OK);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run_and_outlive, dlsym(library, "model_infer")) == 0);
  pthread_barrier_wait(&meeting);
  CHECK(count_threads() > 2);
  dlclose(library);
  CHECK(!dlopen(path, RTLD_NOW | RTLD_NOLOAD) && has_threads(2));
  pthread_barrier_wait(&meeting);
  pthread_join(thread, NULL);
}

int main(int count, char **arguments) {
  for (int i = 0; i < MANY_ROWS * COLUMNS; i++) x[i] = (float)i;
  pthread_barrier_init(&meeting, NULL, 2);
  if (count == 1) {
    use_linked();
  } else if (strcmp(arguments[1], "buffers") == 0) {
    use_buffers_and_strides();
  } else {
    for (int i = 0; i < 3; i++) load_and_unload(arguments[1]);
  }
  return 0;
}
