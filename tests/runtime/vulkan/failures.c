/* Each call of Vulkan fails in turn, by way of imitation_loader.c. The argument is the step from one failing
 * call to the next. The validation layers report any object that is left behind. */
#include "runtime/vulkan/api.h"
#include "workload.h"

#include <dlfcn.h>

static bool (*imitate_failure)(long calls, VkResult result);
static long step;
static bool was_reached;

static void stop_failing(void) { was_reached = imitate_failure(-1, VK_SUCCESS); }

static void fail_each_call(VkResult result, tw_status expected) {
  const lifetime life = {&workloads[FLOW], compile_test_file(FLOW_PATH, "vulkan"), "vulkan", stop_failing};
  long refusals = 0;
  for (long nth = 0; nth == 0 || was_reached; nth += step) {
    imitate_failure(nth, result);
    const tw_status status = live_through_failure(&life);
    /* A wait that fails leaves the device's state unknown, whatever the reason. */
    assert_true(status == TW_OK || status == expected || status == TW_DEVICE_LOST);
    refusals += status == expected;
  }
  assert_true(refusals > 30 / step);
  free(life.model.data);
}

TEST(any_call_may_lack_memory) { fail_each_call(VK_ERROR_OUT_OF_HOST_MEMORY, TW_OUT_OF_MEMORY); }

TEST(any_call_may_lose_the_device) { fail_each_call(VK_ERROR_DEVICE_LOST, TW_DEVICE_LOST); }

TEST(a_new_session_works_beside_those_whose_device_was_lost) {
  const compiled_model model = compile_test_model("vulkan");
  tw_module *module = open_module(model);
  tw_session *first = open_session(module, "vulkan", 1), *second = open_session(module, "vulkan", 1);
  model_call call = make_call(5, 3);
  assert_runs(first, &call);
  imitate_failure(0, VK_ERROR_DEVICE_LOST);
  assert_int_equal(run_call(first, &call), TW_DEVICE_LOST);
  assert_contains(tw_session_error(first), "VK_ERROR_DEVICE_LOST");
  assert_int_equal(run_call(second, &call), TW_DEVICE_LOST);
  assert_contains(tw_session_error(second), "a new session");

  tw_session *third = open_session(module, "vulkan", 1);
  assert_true(runs_correctly(third, 5, 3));
  assert_int_equal(run_call(first, &call), TW_DEVICE_LOST);
  tw_session_close(first);
  tw_session_close(second);
  assert_true(runs_correctly(third, 7, 2));
  tw_session_close(third);
  tw_module_close(module);
  free_call(&call);
  free(model.data);
}

TEST(device_memory_of_the_callers_own_is_refused) {
  const compiled_model model = compile_test_model("vulkan");
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, "vulkan", 1);
  model_call call = make_call(5, 3);
  call.inputs[X].memory = TW_MEMORY_DEVICE;
  assert_int_equal(run_call(session, &call), TW_BAD_INPUT);
  assert_contains(tw_session_error(session), "must be an output of a session");
  tw_session_close(session);
  tw_module_close(module);
  free_call(&call);
  free(model.data);
}

int main(int argument_count, char **arguments) {
  step = argument_count > 1 ? strtol(arguments[1], NULL, 10) : 1;
  require_device("vulkan");
  imitate_failure = (__typeof__(imitate_failure))dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "imitate_failure");
  if (!imitate_failure) return SKIPPED;
  const struct CMUnitTest tests[] = {cmocka_unit_test(any_call_may_lack_memory),
                                     cmocka_unit_test(any_call_may_lose_the_device),
                                     cmocka_unit_test(a_new_session_works_beside_those_whose_device_was_lost),
                                     cmocka_unit_test(device_memory_of_the_callers_own_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
