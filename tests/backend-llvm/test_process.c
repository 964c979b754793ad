#include "backend-llvm/process.h"

#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* Each input is larger than a socket's buffer, so writing and reading have to take turns. */
enum { INPUT_COUNT = 5, INPUT_BYTES = 1 << 20 };

typedef struct trial {
  arena *pool;
  const char *const *arguments;
  byte_span inputs[INPUT_COUNT];
  const text *outputs;
  tw_error error;
} trial;

static int set_up(void **state) {
  arena *pool = arena_create();
  trial *run = ARENA_NEW(pool, trial, 1);
  run->pool = pool;
  for (size_t i = 0; i < INPUT_COUNT; i++) {
    uint8_t *data = ARENA_NEW(pool, uint8_t, INPUT_BYTES + i);
    for (size_t j = 0; j < INPUT_BYTES + i; j++) data[j] = (uint8_t)((i + j) % 251);
    run->inputs[i] = (byte_span){data, INPUT_BYTES + i};
  }
  *state = run;
  return 0;
}

static int tear_down(void **state) {
  arena_destroy(((trial *)*state)->pool);
  return 0;
}

static int count_descriptors(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 256; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

static void run_trial(void *argument) {
  trial *run = argument;
  run->outputs = run_processes(run->pool, run->arguments, run->inputs, INPUT_COUNT);
}

/* Also checks that no child and no descriptor is left. */
static tw_status run_program(trial *run, const char *const *arguments) {
  int descriptors = count_descriptors();
  run->arguments = arguments;
  tw_status status = arena_try(run->pool, run_trial, run, &run->error);
  assert_int_equal(count_descriptors(), descriptors);
  assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
  assert_int_equal(errno, ECHILD);
  return status;
}

static tw_status run_script(trial *run, const char *script) {
  return run_program(run, (const char *[]){"/bin/sh", "-c", script, NULL});
}

static void assert_echoed(const trial *run) {
  for (size_t i = 0; i < INPUT_COUNT; i++) {
    assert_int_equal(run->outputs[i].length, run->inputs[i].size);
    assert_memory_equal(run->outputs[i].data, run->inputs[i].data, run->inputs[i].size);
  }
}

static void each_input_gets_its_own_output(void **state) {
  assert_int_equal(run_script(*state, "head -c 500000 /dev/zero >&2; cat"), TW_OK);
  assert_echoed(*state);
}

static void a_child_that_reads_nothing_fails_with_its_message(void **state) {
  trial *run = *state;
  assert_int_equal(run_script(run, "echo no registers left >&2; exit 3"), TW_INTERNAL_ERROR);
  assert_string_equal(run->error.message, "/bin/sh exited with status 3: no registers left");
}

static void a_crash_is_an_error(void **state) {
  trial *run = *state;
  assert_int_equal(run_script(run, "kill -KILL $$"), TW_INTERNAL_ERROR);
  assert_string_equal(run->error.message, "/bin/sh was ended by signal 9");
}

static void a_failure_ends_the_other_children(void **state) {
  const char *only_the_first_fails = "test $(wc -c) = 1048576 && exit 1; exec sleep 1000";
  assert_int_equal(run_script(*state, only_the_first_fails), TW_INTERNAL_ERROR);
}

static void a_missing_program_is_an_error(void **state) {
  trial *run = *state;
  assert_int_not_equal(run_program(run, (const char *[]){"/no/such/program", NULL}), TW_OK);
  assert_non_null(strstr(run->error.message, "/no/such/program"));
}

static void the_host_may_ignore_its_children(void **state) {
  signal(SIGCHLD, SIG_IGN);
  tw_status status = run_script(*state, "cat");
  signal(SIGCHLD, SIG_DFL);
  assert_int_equal(status, TW_OK);
  assert_echoed(*state);
}

static void the_host_may_have_closed_its_streams(void **state) {
  int saved[] = {dup(STDIN_FILENO), dup(STDOUT_FILENO)};
  for (int stream = 0; stream < 2; stream++) close(stream);
  tw_status status = run_script(*state, "cat");
  for (int stream = 0; stream < 2; stream++) {
    dup2(saved[stream], stream);
    close(saved[stream]);
  }
  assert_int_equal(status, TW_OK);
  assert_echoed(*state);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(each_input_gets_its_own_output),
      cmocka_unit_test(a_child_that_reads_nothing_fails_with_its_message),
      cmocka_unit_test(a_crash_is_an_error),
      cmocka_unit_test(a_failure_ends_the_other_children),
      cmocka_unit_test(a_missing_program_is_an_error),
      cmocka_unit_test(the_host_may_ignore_its_children),
      cmocka_unit_test(the_host_may_have_closed_its_streams),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
