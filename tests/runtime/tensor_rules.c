/* The rules of tw_session_run, on the device that the first argument names. */
#include "fixture.h"

#include <pthread.h>
#include <stdio.h>

static const char *device;
static tw_module *module;
static tw_session *session;

static void assert_refused(model_call *call, tw_status status, const char *message) {
  assert_int_equal(run_call(session, call), status);
  assert_contains(tw_session_error(session), message);
  free_call(call);
  assert_true(runs_correctly(session, 3, 2));
  assert_string_equal(tw_session_error(session), "");
}

TEST(shapes_change_from_run_to_run) {
  const int64_t rows[] = {1, 13, 1025, 13, 13, 13, 64, 1};
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
    assert_true(runs_correctly(session, rows[i], rows[i] + 1));
}

TEST(empty_tensors_need_no_data) {
  model_call call = make_call(0, 0);
  for (int i = 0; i < TENSOR_COUNT; i++) call.inputs[i].data = NULL;
  assert_runs(session, &call);
  assert_true(has_right_outputs(&call));
  free_call(&call);
  assert_true(runs_correctly(session, 5, 0));
}

TEST(a_wrong_type_or_shape_names_the_input) {
  model_call call = make_call(3, 2);
  call.inputs[IDS].dtype = TW_INT32;
  assert_refused(&call, TW_BAD_INPUT, "input 'ids' has dtype int32, but the model takes int64");
  call = make_call(3, 2);
  call.inputs[X].rank = 1;
  assert_refused(&call, TW_BAD_INPUT, "input 'x' has rank 1");
  call = make_call(3, 2);
  call.inputs[X].rank = 1000;
  assert_refused(&call, TW_BAD_INPUT, "input 'x' has rank 1000");
  call = make_call(3, 2);
  call.inputs[X].shape[1] = 5;
  assert_refused(&call, TW_BAD_INPUT, "input 'x' has shape [3, 5], but the model takes [rows, 4]");
  call = make_call(3, 2);
  call.inputs[IDS].shape[0] = -1;
  assert_refused(&call, TW_BAD_INPUT, "input 'ids' has shape [-1]");
  call = make_call(3, 2);
  call.inputs[Y].data = NULL;
  assert_refused(&call, TW_BAD_INPUT, "input 'y': its data is NULL");
  assert_int_equal(tw_session_run(session, call.inputs, 2, call.outputs, 3), TW_BAD_INPUT);
  assert_contains(tw_session_error(session), "3 input(s)");
}

TEST(dimensions_are_checked) {
  model_call call = make_call(3, 2);
  call.inputs[Y].shape[0] = 2;
  assert_refused(&call, TW_BAD_INPUT, "needs both to be 'rows'");
  call = make_call(3, 2);
  call.inputs[X].shape[0] = MAX_ROWS + 1;
  assert_refused(&call, TW_BAD_INPUT, "dimension 'rows' was compiled for 0..100000");
  call = make_call(3, 7);
  assert_refused(&call, TW_BAD_INPUT, "node 'limit': too many picks (where rows = 3, picks = 7)");
  call = make_call(3, 2);
  call.inputs[IDS].shape[0] = INT64_MAX;
  assert_refused(&call, TW_BAD_INPUT, "too large");
}

TEST(a_bad_index_names_the_node) {
  model_call call = make_call(3, 2);
  call.ids[1] = 3;
  assert_refused(&call, TW_BAD_INPUT, "pick");
}

TEST(strided_inputs_are_read_in_order) {
  enum { ROWS = 7 };
  model_call call = make_call(ROWS, 3);
  float transposed[COLUMNS][ROWS], reversed[ROWS];
  for (int i = 0; i < ROWS; i++) {
    for (int j = 0; j < COLUMNS; j++) transposed[j][i] = call.x[i * COLUMNS + j];
    reversed[ROWS - 1 - i] = call.y[i];
  }
  call.ids[1] = call.ids[2] = call.ids[0];
  const int64_t x_strides[] = {1, ROWS}, backwards[] = {-1}, repeated[] = {0}, huge[] = {INT64_MAX};
  call.inputs[X].data = transposed;
  call.inputs[X].strides = x_strides;
  call.inputs[Y].data = reversed;
  call.inputs[Y].byte_offset = (ROWS - 1) * sizeof(float);
  call.inputs[Y].strides = backwards;
  call.inputs[IDS].strides = repeated;
  assert_runs(session, &call);
  assert_true(has_right_outputs(&call));
  call.inputs[IDS].strides = huge;
  assert_refused(&call, TW_BAD_INPUT, "input 'ids': its strides overflow");
}

TEST(a_callers_buffer_is_filled_and_not_passed) {
  enum { ROWS = 5 };
  float buffer[1 + ROWS * COLUMNS + 1] = {[0] = -1, [1 + ROWS * COLUMNS] = -1};
  model_call call = make_call(ROWS, 2);
  call.outputs[SCALED] = (tw_tensor){.data = buffer, .byte_offset = 4, .capacity = ROWS * COLUMNS * 4 - 1};
  assert_int_equal(run_call(session, &call), TW_BUFFER_TOO_SMALL);
  assert_contains(tw_session_error(session), "output 'scaled': it needs 80 bytes");
  assert_int_equal(call.outputs[SCALED].shape[0], ROWS);
  assert_int_equal(call.outputs[PICKED].shape[0], 2);
  assert_true(buffer[2] == 0);
  call.outputs[SCALED].capacity++;
  assert_runs(session, &call);
  assert_true(has_right_outputs(&call));
  assert_ptr_equal(call.outputs[SCALED].data, buffer);
  assert_int_equal(call.outputs[SCALED].flags, 0);
  assert_int_equal(call.outputs[PICKED].flags, TW_TENSOR_SESSION_OWNED);
  assert_true(buffer[0] == -1 && buffer[1 + ROWS * COLUMNS] == -1);
  free_call(&call);
}

TEST(an_output_may_replace_an_input) {
  model_call call = make_call(9, 2), expected = make_call(9, 2);
  call.outputs[SCALED] = (tw_tensor){.data = call.x, .capacity = 9 * COLUMNS * sizeof(float)};
  assert_runs(session, &call);
  memcpy(expected.outputs, call.outputs, sizeof call.outputs);
  assert_true(has_right_outputs(&expected));
  free_call(&call);
  free_call(&expected);
}

TEST(an_owned_output_feeds_the_next_run) {
  for (int32_t memory = TW_MEMORY_HOST; memory <= TW_MEMORY_DEVICE; memory++) {
    model_call call = make_call(6, 1);
    for (int run = 0; run < 6; run++) {
      call.outputs[SCALED].memory = memory;
      assert_runs(session, &call);
      call.inputs[X] = call.outputs[SCALED];
      for (int i = 0; i < 6 * COLUMNS; i++)
        call.x[i] = 2 * call.x[i] + call.y[i / COLUMNS] + (float)(i % COLUMNS);
    }
    call.outputs[SCALED].memory = TW_MEMORY_HOST;
    assert_runs(session, &call);
    assert_true(has_right_outputs(&call));
    free_call(&call);
  }
}

TEST(a_profile_names_each_dispatch) {
  assert_int_equal(session_set_profiling(session, true, NULL), TW_OK);
  assert_true(runs_correctly(session, 10, 3));
  const dispatch_profile *profile;
  assert_int_equal(session_profile(session, &profile), 3);
  assert_string_equal(profile[0].nodes, "scale");
  assert_int_equal(profile[0].flops, 3 * 10 * COLUMNS);
  assert_string_equal(profile[1].nodes, "pick");
  assert_string_equal(profile[2].kernel, "copy");
  assert_int_equal(session_set_profiling(session, false, NULL), TW_OK);
}

static void *run_own_session(void *argument) {
  const tw_session_options options = {.size = sizeof options, .device = device, .threads = 3};
  tw_session *own = NULL;
  bool is_right = tw_session_create(module, &options, &own, NULL) == TW_OK;
  const int64_t rows = strcmp(device, "cpu") == 0 ? 40000 : 300;
  for (int run = 0; is_right && run < 8; run++) is_right = runs_correctly(own, rows + run / 3, 50);
  tw_session_close(own);
  return is_right ? argument : NULL;
}

TEST(sessions_run_at_once) {
  pthread_t threads[8];
  for (int i = 0; i < 8; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, run_own_session, threads), 0);
  int right = 0;
  for (int i = 0; i < 8; i++) {
    void *result = NULL;
    pthread_join(threads[i], &result);
    right += result != NULL;
  }
  assert_int_equal(right, 8);
}

TEST(a_session_outlives_its_module) {
  tw_module_close(module);
  module = NULL;
  assert_true(runs_correctly(session, 4, 4));
}

int main(int argument_count, char **arguments) {
  device = argument_count > 1 ? arguments[1] : "cpu";
  require_device(device);
  compiled_model model = compile_test_model(device);
  module = open_module(model);
  const tw_session_options options = {.size = sizeof options, .device = device};
  tw_error error;
  if (tw_session_create(module, &options, &session, &error) != TW_OK) {
    fprintf(stderr, "%s\n", error.message);
    return EXIT_FAILURE;
  }
  const struct CMUnitTest tests[] = {cmocka_unit_test(shapes_change_from_run_to_run),
                                     cmocka_unit_test(empty_tensors_need_no_data),
                                     cmocka_unit_test(a_wrong_type_or_shape_names_the_input),
                                     cmocka_unit_test(dimensions_are_checked),
                                     cmocka_unit_test(a_bad_index_names_the_node),
                                     cmocka_unit_test(strided_inputs_are_read_in_order),
                                     cmocka_unit_test(a_callers_buffer_is_filled_and_not_passed),
                                     cmocka_unit_test(an_output_may_replace_an_input),
                                     cmocka_unit_test(an_owned_output_feeds_the_next_run),
                                     cmocka_unit_test(a_profile_names_each_dispatch),
                                     cmocka_unit_test(sessions_run_at_once),
                                     cmocka_unit_test(a_session_outlives_its_module)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  tw_session_close(session);
  tw_module_close(module);
  free(model.data);
  return failures;
}
