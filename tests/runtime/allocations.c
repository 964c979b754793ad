/* Counts and fails the runtime's own allocations, which the linker routes through the wrappers below.
 * The argument names the device. SHAPE_CHANGES shortens the long test. */
#include "runtime/session/session.h"
#include "workload.h"

#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *device;
static compiled_model model;
static long allocations, failing = -1, live, long_runs;

#define WRAP(name, failure, parameters, arguments, is_counted)                                               \
  void *__real_##name parameters, *__wrap_##name parameters;                                                 \
  void *__wrap_##name parameters {                                                                           \
    if (allocations++ == failing) return failure;                                                            \
    live += (is_counted);                                                                                    \
    return __real_##name arguments;                                                                          \
  }
WRAP(malloc, NULL, (size_t size), (size), 1)
WRAP(calloc, NULL, (size_t count, size_t size), (count, size), 1)
WRAP(realloc, NULL, (void *old, size_t size), (old, size), !old)
WRAP(aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size), 1)
WRAP(mmap, MAP_FAILED, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset), 0)

void __real_free(void *block), __wrap_free(void *block);
void __wrap_free(void *block) {
  live -= block != NULL;
  __real_free(block);
}

TEST(a_steady_run_allocates_nothing) {
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, device, 2);
  model_call large = make_call(2000, 100), small = make_call(17, 3);
  assert_runs(session, &large);
  const long before = allocations;
  for (int run = 0; run < 12; run++) assert_runs(session, run % 3 ? &large : &small);
  assert_int_equal(allocations, before);
  assert_true(has_right_outputs(&large));
  free_call(&large);
  free_call(&small);
  tw_session_close(session);
  tw_module_close(module);
}

static uint64_t bytes_held(const tw_session *session) {
  uint64_t total = 0;
  for (int i = 0; i < TENSOR_COUNT; i++) {
    const output_memory *output = &session->outputs[i];
    total +=
        session->inputs[i].staged.size + output->staged.size + output->owned[0].size + output->owned[1].size;
  }
  return total;
}

TEST(memory_shrinks_after_a_large_run_unless_such_runs_return) {
  enum { PERIOD = 7 };
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, device, 2);
  model_call large = make_call(MAX_ROWS, 1), small = make_call(17, 3);
  assert_runs(session, &large);
  const uint64_t most = bytes_held(session);
  for (int run = 1; run < PERIOD; run++) {
    assert_runs(session, &small);
    assert_true(has_right_outputs(&small));
  }
  assert_in_range(bytes_held(session), 1, most / 100);
  long before = 0;
  for (int run = 0; run < 4 * PERIOD; run++) {
    if (run == 2 * PERIOD) before = allocations;
    assert_runs(session, run % PERIOD ? &small : &large);
  }
  assert_int_equal(allocations, before);
  free_call(&large);
  free_call(&small);
  tw_session_close(session);
  tw_module_close(module);
}

static bool was_reached;

static void stop_failing(void) {
  was_reached = allocations > failing;
  failing = -1;
}

TEST(any_allocation_may_fail) {
  for (const workload *work = workloads; work < workloads + WORKLOAD_COUNT; work++) {
    const lifetime life = {work, compile_test_file(work->path, device), device, stop_failing};
    const long live_before = live;
    long refusals = 0;
    for (long nth = 0; nth == 0 || was_reached; nth++) {
      failing = allocations + nth;
      const tw_status status = live_through_failure(&life);
      assert_true(status == TW_OK || status == TW_OUT_OF_MEMORY);
      assert_int_equal(live, live_before);
      refusals += status != TW_OK;
    }
    assert_true(refusals > 30);
    free(life.model.data);
  }
}

static long resident_bytes(void) {
  char line[128] = "";
  FILE *file = fopen("/proc/self/statm", "r");
  assert_true(file && fgets(line, sizeof line, file));
  fclose(file);
  return strtol(line + strcspn(line, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* Resident memory also counts what a driver keeps. A sanitizer holds on to freed blocks, and so hides that.
 */
TEST(changing_shapes_do_not_grow_memory) {
  enum { WARM_RUNS = 2000, SLACK_BYTES = 1 << 20 };
  const bool is_sanitized = dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace");
  for (const workload *work = workloads; work < workloads + WORKLOAD_COUNT; work++) {
    const compiled_model compiled = compile_test_file(work->path, device);
    tw_module *module = open_module(compiled);
    tw_session *session = open_session(module, device, 1);
    long resident = 0, allocated = 0;
    uint32_t seed = 1;
    for (long run = -WARM_RUNS; run < long_runs; run++) {
      if (run == 0) resident = resident_bytes(), allocated = allocations;
      seed = seed * 1664525 + 1013904223;
      assert_int_equal(work->run(session, (seed >> 16) % MAX_WORKLOAD_SIZE), TW_OK);
    }
    assert_int_equal(allocations, allocated);
    if (!is_sanitized) assert_in_range(resident_bytes(), 0, resident + SLACK_BYTES);
    tw_session_close(session);
    tw_module_close(module);
    free(compiled.data);
  }
}

int main(int argument_count, char **arguments) {
  device = argument_count > 1 ? arguments[1] : "cpu";
  const char *runs = getenv("SHAPE_CHANGES");
  long_runs = runs ? strtol(runs, NULL, 10) : 100000;
  require_device(device);
  model = compile_test_model(device);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_steady_run_allocates_nothing),
      cmocka_unit_test(memory_shrinks_after_a_large_run_unless_such_runs_return),
      cmocka_unit_test(any_allocation_may_fail), cmocka_unit_test(changing_shapes_do_not_grow_memory)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  free(model.data);
  return failures;
}
