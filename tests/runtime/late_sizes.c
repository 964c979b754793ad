/* The rules of tw_session_run where sizes depend on data, on the device that the first argument names. */
#include "workload.h"

#include <pthread.h>

enum { TURNS = 40, ELEMENTS = TURNS * (TURNS + 1) / 2, UNTOUCHED = -7 };

static const char *device;
static tw_module *module;
static tw_session *session;

static void assert_flows(flow_call *call) {
  if (run_flow_call(session, call) != TW_OK) fail_msg("%s", tw_session_error(session));
  assert_true(has_right_flow_outputs(call));
}

TEST(a_buffer_that_is_too_small_learns_every_shape) {
  for (int output = 0; output < FLOW_OUTPUTS; output++) {
    int64_t buffer[ELEMENTS + 1];
    for (int i = 0; i <= ELEMENTS; i++) buffer[i] = UNTOUCHED;
    const uint64_t count = output == DOUBLED ? TURNS + 1 : ELEMENTS;
    flow_call call;
    make_flow_call(TURNS, &call);
    call.outputs[output] = (tw_tensor){.data = buffer, .capacity = count * sizeof *buffer - 1};
    assert_int_equal(run_flow_call(session, &call), TW_BUFFER_TOO_SMALL);
    assert_int_equal(call.outputs[DOUBLED].shape[0], TURNS + 1);
    assert_int_equal(call.outputs[GATHERED].shape[0], ELEMENTS);
    assert_int_equal(call.outputs[AGAIN].shape[0], ELEMENTS);
    for (int i = 0; i <= ELEMENTS; i++) assert_true(buffer[i] == UNTOUCHED);
    call.outputs[output].capacity++;
    assert_flows(&call);
    assert_ptr_equal(call.outputs[output].data, buffer);
    assert_true(buffer[count] == UNTOUCHED);
  }
}

TEST(an_empty_result_fits_any_buffer) {
  int64_t buffer = UNTOUCHED;
  flow_call call;
  make_flow_call(0, &call);
  call.outputs[GATHERED] = (tw_tensor){.data = &buffer};
  assert_flows(&call);
  assert_true(buffer == UNTOUCHED);
}

TEST(a_failed_read_leaves_the_session_and_the_last_outputs_usable) {
  flow_call good, bad;
  make_flow_call(TURNS, &good);
  make_flow_call(3, &bad);
  assert_flows(&good);
  bad.turns = 5001;
  assert_int_equal(run_flow_call(session, &bad), TW_BAD_INPUT);
  assert_contains(tw_session_error(session), "node 'count': the number of turns is 5001");
  assert_true(has_right_flow_outputs(&good));
  bad.turns = 3;
  assert_flows(&bad);
}

TEST(a_late_output_feeds_a_run_that_makes_a_larger_one) {
  for (int32_t memory = TW_MEMORY_HOST; memory <= TW_MEMORY_DEVICE; memory++) {
    flow_call call;
    make_flow_call(3, &call);
    call.outputs[GATHERED].memory = memory;
    assert_int_equal(run_flow_call(session, &call), TW_OK);
    call.inputs[0] = call.outputs[GATHERED];
    memcpy(call.x, (int64_t[]){0, 0, 1, 0, 1, 2}, 6 * sizeof *call.x);
    call.outputs[GATHERED].memory = TW_MEMORY_HOST;
    call.turns = 200 + 100 * memory;
    assert_flows(&call);
  }
}

TEST(a_late_output_may_replace_an_input) {
  flow_call call;
  make_flow_call(9, &call);
  call.outputs[GATHERED] = (tw_tensor){.data = call.x, .capacity = sizeof call.x};
  assert_int_equal(run_flow_call(session, &call), TW_OK);
  flow_call expected;
  make_flow_call(9, &expected);
  memcpy(expected.outputs, call.outputs, sizeof call.outputs);
  assert_true(has_right_flow_outputs(&expected));
}

static void *run_own_session(void *first_size) {
  const tw_session_options options = {.size = sizeof options, .device = device, .threads = 2};
  tw_session *own = NULL;
  tw_status status = tw_session_create(module, &options, &own, NULL);
  for (int run = 0; status == TW_OK && run < 30; run++)
    status = workloads[FLOW].run(own, *(int *)first_size + run);
  tw_session_close(own);
  return status == TW_OK ? first_size : NULL;
}

TEST(eight_sessions_take_different_paths_at_once) {
  pthread_t threads[8];
  int first_sizes[] = {0, 1, 2, 3, 4, 5, 6, 7}, right = 0;
  for (int i = 0; i < 8; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, run_own_session, &first_sizes[i]), 0);
  for (int i = 0; i < 8; i++) {
    void *result = NULL;
    pthread_join(threads[i], &result);
    right += result != NULL;
  }
  assert_int_equal(right, 8);
}

int main(int argument_count, char **arguments) {
  device = argument_count > 1 ? arguments[1] : "cpu";
  require_device(device);
  const compiled_model model = compile_test_file(FLOW_PATH, device);
  module = open_module(model);
  session = open_session(module, device, 0);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_buffer_that_is_too_small_learns_every_shape),
      cmocka_unit_test(an_empty_result_fits_any_buffer),
      cmocka_unit_test(a_failed_read_leaves_the_session_and_the_last_outputs_usable),
      cmocka_unit_test(a_late_output_feeds_a_run_that_makes_a_larger_one),
      cmocka_unit_test(a_late_output_may_replace_an_input),
      cmocka_unit_test(eight_sessions_take_different_paths_at_once)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  tw_session_close(session);
  tw_module_close(module);
  free(model.data);
  return failures;
}
