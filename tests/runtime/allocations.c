/* Counts and fails the runtime's own allocations, which the linker routes through the wrappers below. */
#include "fixture.h"

#include <sys/mman.h>

static const char *device;
static compiled_model model;
static long allocations, failing = -1, live;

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

static tw_status open_and_run(model_call *call) {
  const tw_session_options options = {.size = sizeof options, .device = device, .threads = 2};
  tw_module *module = NULL;
  tw_session *session = NULL;
  tw_status status = tw_module_open_memory(model.data, model.size, &module, NULL);
  if (status == TW_OK) status = tw_session_create(module, &options, &session, NULL);
  if (status == TW_OK) status = run_call(session, call);
  if (session && status != TW_OK) assert_runs(session, call);
  if (session) assert_true(has_right_outputs(call));
  tw_session_close(session);
  tw_module_close(module);
  return status;
}

TEST(any_allocation_may_fail) {
  model_call call = make_call(50, 7);
  const long live_before = live;
  long refusals = 0;
  for (long nth = 0; nth == 0 || allocations > failing; nth++) {
    failing = allocations + nth;
    tw_status status = open_and_run(&call);
    assert_true(status == TW_OK || status == TW_OUT_OF_MEMORY);
    assert_int_equal(live, live_before);
    refusals += status != TW_OK;
  }
  failing = -1;
  assert_true(refusals > 30);
  free_call(&call);
}

int main(int argument_count, char **arguments) {
  device = argument_count > 1 ? arguments[1] : "cpu";
  model = compile_test_model(device);
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_steady_run_allocates_nothing),
                                     cmocka_unit_test(any_allocation_may_fail)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  free(model.data);
  return failures;
}
