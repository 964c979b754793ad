/* What is particular to CUDA, on the simulator. An argument gives the variant that a session must choose, or
 * the message that it must fail with, under the simulator's settings in the environment. */
#include "runtime/cuda/api.h"
#include "workload.h"

#include <dlfcn.h>
#include <stdio.h>

static compiled_model model;
static uint64_t (*call_count)(const char *symbol);
static uint64_t (*live_objects)(void);
static uint64_t (*fail_call)(uint64_t nth, CUresult error);
static CUresult (*download)(void *to, CUdeviceptr from, size_t size);
static CUresult (*current_context)(CUcontext *out_context);

static void enter_context(void) {
  CUcontext context;
  assert_int_equal(cuda.context_retain(&context, 0), CUDA_SUCCESS);
  assert_int_equal(cuda.context_push(context), CUDA_SUCCESS);
}

static void leave_context(void) {
  CUcontext context;
  assert_int_equal(cuda.context_pop(&context), CUDA_SUCCESS);
  assert_int_equal(cuda.context_release(0), CUDA_SUCCESS);
}

static void *allocate_on_card(size_t size) {
  CUdeviceptr address = 0;
  assert_int_equal(cuda.allocate(&address, size), CUDA_SUCCESS);
  return (void *)(uintptr_t)address;
}

TEST(repeated_shapes_replay_as_graphs_and_allocate_nothing) {
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, "cuda", 0);
  assert_string_equal(tw_session_device(session), "cuda:0");
  assert_string_equal(session_target(session), "cuda:sm_80");
  for (int run = 0; run < 4; run++) assert_true(runs_correctly(session, run % 2 ? 5 : 40, 3));
  const char *const idle[] = {"cuLaunchKernel", "cuMemAlloc_v2", "cuMemAllocHost_v2",
                              "cuGraphInstantiateWithFlags"};
  uint64_t before[4], graphs = call_count("cuGraphLaunch"), waits = call_count("cuStreamSynchronize");
  for (int i = 0; i < 4; i++) before[i] = call_count(idle[i]);
  for (int run = 0; run < 6; run++) assert_true(runs_correctly(session, run % 2 ? 5 : 40, 3));
  for (int i = 0; i < 4; i++) assert_int_equal(call_count(idle[i]), before[i]);
  assert_int_equal(call_count("cuGraphLaunch"), graphs + 6);
  assert_int_equal(call_count("cuStreamSynchronize"), waits + 6);
  CUcontext context;
  assert_int_equal(current_context(&context), CUDA_SUCCESS);
  assert_null(context);
  tw_session_close(session);
  tw_module_close(module);
}

static int count_early_launches(tw_session *session) {
  char path[] = "/tmp/tilewright-counts-XXXXXX", line[4096];
  FILE *counts = fdopen(mkstemp(path), "r");
  assert_non_null(counts);
  setenv("CUDA_SIM_COUNTS", path, 1);
  assert_true(runs_correctly(session, 9, 2));
  unsetenv("CUDA_SIM_COUNTS");
  int count = 0;
  while (fgets(line, sizeof line, counts)) count += strstr(line, "\"starts_early\": true") != NULL;
  fclose(counts);
  remove(path);
  return count;
}

/* During a capture, the host program's other threads could not wait for the context. */
TEST(graphs_keep_early_starts_and_need_no_capture) {
  setenv("CUDA_SIM_CAPABILITY", "9.0", 1);
  for (int is_new = 0; is_new < 2; is_new++) {
    setenv("CUDA_SIM_DRIVER_VERSION", is_new ? "12030" : "11040", 1);
    assert_int_equal(cuda.init(0), CUDA_SUCCESS);
    tw_module *module = open_module(model);
    tw_session *session = open_session(module, "cuda", 0);
    const uint64_t graphs = call_count("cuGraphLaunch"), copies = call_count("cuGraphAddMemcpyNode");
    for (int run = 0; run < 3; run++) assert_int_equal(count_early_launches(session), is_new);
    assert_int_equal(call_count("cuGraphLaunch"), graphs + 2);
    assert_int_equal(call_count("cuGraphAddMemcpyNode"), copies + 1);
    assert_int_equal(call_count("cuStreamBeginCapture_v2"), 0);
    tw_session_close(session);
    tw_module_close(module);
  }
  unsetenv("CUDA_SIM_CAPABILITY");
  unsetenv("CUDA_SIM_DRIVER_VERSION");
  assert_int_equal(cuda.init(0), CUDA_SUCCESS);
}

TEST(a_bad_index_is_reported_without_a_copy) {
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, "cuda", 0);
  model_call call = make_call(9, 2);
  const uint64_t uploads = call_count("cuMemcpyHtoDAsync_v2"), downloads = call_count("cuMemcpyDtoHAsync_v2");
  for (int run = 0; run < 4; run++) {
    call.ids[1] = run % 2 ? 8 : 9;
    assert_int_equal(run_call(session, &call), run % 2 ? TW_OK : TW_BAD_INPUT);
    if (run % 2 == 0) assert_contains(tw_session_error(session), "node 'pick': index out of range");
  }
  assert_int_equal(call_count("cuMemcpyHtoDAsync_v2") - uploads, 4 * TENSOR_COUNT);
  assert_int_equal(call_count("cuMemcpyDtoHAsync_v2") - downloads, 4 * TENSOR_COUNT);
  free_call(&call);
  tw_session_close(session);
  tw_module_close(module);
}

TEST(graphs_are_bounded_and_all_is_released) {
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, "cuda", 0);
  enter_context(); /* so that the context's end does not tidy up for the runtime */
  for (int run = 0; run < 200; run++) assert_true(runs_correctly(session, 100 - run / 2, 1));
  assert_in_range(live_objects(), 32, 60);
  tw_session_close(session);
  tw_module_close(module);
  assert_int_equal(live_objects(), 0);
  leave_context();
}

TEST(sessions_share_code_and_weights) {
  tw_module *module = open_module(model);
  tw_session *first = open_session(module, "cuda", 0);
  const uint64_t loads = call_count("cuModuleLoadDataEx"), uploads = call_count("cuMemcpyHtoDAsync_v2");
  tw_session *second = open_session(module, "cuda:0", 0);
  assert_int_equal(call_count("cuModuleLoadDataEx"), loads);
  assert_int_equal(call_count("cuMemcpyHtoDAsync_v2"), uploads);
  tw_session_close(first);
  assert_true(runs_correctly(second, MAX_ROWS, 2)); /* several pieces of the pinned buffer */
  tw_session_close(second);
  tw_module_close(module);
}

/* x goes in at `offset`, on the caller's stream, transposed or not; `scaled` comes out at the same offset. */
static void run_on_card(tw_session *session, CUstream stream, uint64_t offset, bool is_transposed) {
  enum { ROWS = 9, BYTES = ROWS * COLUMNS * sizeof(float) };
  model_call call = make_call(ROWS, 2);
  void *x = allocate_on_card(offset + BYTES), *scaled = allocate_on_card(offset + BYTES), *pinned = NULL;
  assert_int_equal(cuda.allocate_pinned(&pinned, BYTES), CUDA_SUCCESS);
  for (int i = 0; i < ROWS * COLUMNS; i++)
    ((float *)pinned)[is_transposed ? i % COLUMNS * ROWS + i / COLUMNS : i] = call.x[i];
  assert_int_equal(cuda.upload((uintptr_t)x + offset, pinned, BYTES, stream), CUDA_SUCCESS);
  const int64_t strides[] = {1, ROWS};
  call.inputs[X].data = x;
  call.inputs[X].byte_offset = offset;
  call.inputs[X].memory = TW_MEMORY_DEVICE;
  call.inputs[X].strides = is_transposed ? strides : NULL;
  call.outputs[SCALED] =
      (tw_tensor){.data = scaled, .byte_offset = offset, .capacity = BYTES, .memory = TW_MEMORY_DEVICE};
  for (int run = 0; run < 3; run++) assert_runs(session, &call);
  assert_int_equal(download(pinned, (uintptr_t)scaled + offset, BYTES), CUDA_SUCCESS);
  call.outputs[SCALED].data = pinned;
  call.outputs[SCALED].byte_offset = 0;
  assert_true(has_right_outputs(&call));
  cuda.release((uintptr_t)x);
  cuda.release((uintptr_t)scaled);
  cuda.release_pinned(pinned);
  free_call(&call);
}

TEST(device_pointers_follow_the_callers_stream) {
  enter_context();
  CUstream stream;
  assert_int_equal(cuda.stream_create(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  tw_module *module = open_module(model);
  const tw_session_options options = {.size = sizeof options, .device = "cuda", .cuda_stream = stream};
  tw_session *session = NULL;
  assert_int_equal(tw_session_create(module, &options, &session, NULL), TW_OK);
  run_on_card(session, stream, 0, false);
  run_on_card(session, stream, 32, false);
  run_on_card(session, stream, 4, false);
  run_on_card(session, stream, 0, true);
  tw_session_close(session);
  session = open_session(module, "cuda", 0);
  run_on_card(session, NULL, 0, false);
  tw_session_close(session);
  tw_module_close(module);
  cuda.stream_destroy(stream);
  leave_context();
}

TEST(a_run_recovers_from_a_full_card) {
  setenv("CUDA_SIM_MEMORY", "1048576", 1);
  assert_int_equal(cuda.init(0), CUDA_SUCCESS);
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, "cuda", 0);
  model_call call = make_call(MAX_ROWS, 1);
  assert_int_equal(run_call(session, &call), TW_OUT_OF_MEMORY);
  assert_contains(tw_session_error(session), "MiB free: out of memory; use smaller inputs");
  assert_true(runs_correctly(session, 10, 1));
  free_call(&call);
  tw_session_close(session);
  tw_module_close(module);
}

static int check_outcome(const char *expected) {
  tw_module *module = open_module(model);
  tw_session *session = NULL;
  tw_error error;
  const tw_session_options options = {.size = sizeof options, .device = "cuda"};
  tw_status status = tw_session_create(module, &options, &session, &error);
  const char *outcome = session ? session_target(session) : error.message;
  puts(outcome);
  bool is_right =
      strstr(outcome, expected) && (session ? runs_correctly(session, 9, 2) : status == TW_NO_DEVICE);
  tw_session_close(session);
  tw_module_close(module);
  return !is_right;
}

static bool was_reached;

static void stop_failing(void) { was_reached = fail_call(0, CUDA_SUCCESS) == 0; }

static uint64_t unmatched_pushes(void) {
  return call_count("cuCtxPushCurrent_v2") - call_count("cuCtxPopCurrent_v2");
}

/* The test holds the context, so that its end does not tidy up for the runtime. Only where the context cannot
 * be entered can nothing be freed before then. */
static void fail_each_call(const workload *work, CUresult error) {
  const lifetime life = {work, compile_test_file(work->path, "cuda"), "cuda", stop_failing};
  int refusals = 0;
  for (uint64_t nth = 1; nth == 1 || was_reached; nth++) {
    CUcontext context;
    assert_int_equal(cuda.context_retain(&context, 0), CUDA_SUCCESS);
    const uint64_t pushes = unmatched_pushes();
    fail_call(nth, error);
    const tw_status status = live_through_failure(&life);
    assert_true(status == TW_OK || was_reached);
    refusals += status != TW_OK;
    assert_int_equal(current_context(&context), CUDA_SUCCESS);
    assert_null(context);
    if (live_objects() && unmatched_pushes() == pushes)
      fail_msg("failing call %d leaks on the card", (int)nth);
    assert_int_equal(cuda.context_release(0), CUDA_SUCCESS);
    assert_int_equal(live_objects(), 0);
  }
  assert_true(refusals > 30);
  free(life.model.data);
}

TEST(any_driver_call_may_fail) {
  for (int i = 0; i < WORKLOAD_COUNT; i++) {
    fail_each_call(&workloads[i], CUDA_ERROR_OUT_OF_MEMORY);
    fail_each_call(&workloads[i], CUDA_ERROR_LAUNCH_FAILED);
  }
}

TEST(a_card_that_is_not_to_be_had_is_not_lost) {
  const CUresult errors[] = {CUDA_ERROR_DEVICE_UNAVAILABLE, CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
                             CUDA_ERROR_UNSUPPORTED_PTX_VERSION, CUDA_ERROR_JIT_COMPILATION_DISABLED};
  const lifetime life = {&workloads[STRAIGHT], model, "cuda", stop_failing};
  for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
    fail_call(9, errors[i]); /* opens the card */
    assert_int_equal(live_through_failure(&life), TW_NO_DEVICE);
  }
}

static int run_simulator_tests(void) {
  void *simulator = dlopen("libcuda.so.1", RTLD_NOW);
  if (!simulator || cuda_open(NULL) != TW_OK) return EXIT_FAILURE;
  *(void **)&call_count = dlsym(simulator, "cuda_sim_call_count");
  *(void **)&live_objects = dlsym(simulator, "cuda_sim_live_objects");
  *(void **)&fail_call = dlsym(simulator, "cuda_sim_fail_call");
  *(void **)&download = dlsym(simulator, "cuMemcpyDtoH_v2");
  *(void **)&current_context = dlsym(simulator, "cuCtxGetCurrent");
  const struct CMUnitTest tests[] = {cmocka_unit_test(repeated_shapes_replay_as_graphs_and_allocate_nothing),
                                     cmocka_unit_test(graphs_keep_early_starts_and_need_no_capture),
                                     cmocka_unit_test(a_bad_index_is_reported_without_a_copy),
                                     cmocka_unit_test(graphs_are_bounded_and_all_is_released),
                                     cmocka_unit_test(sessions_share_code_and_weights),
                                     cmocka_unit_test(device_pointers_follow_the_callers_stream),
                                     cmocka_unit_test(a_run_recovers_from_a_full_card),
                                     cmocka_unit_test(any_driver_call_may_fail),
                                     cmocka_unit_test(a_card_that_is_not_to_be_had_is_not_lost)};
  return call_count ? cmocka_run_group_tests(tests, NULL, NULL) : EXIT_FAILURE;
}

int main(int argument_count, char **arguments) {
  model = compile_test_model("cuda");
  int failures = argument_count > 1 ? check_outcome(arguments[1]) : run_simulator_tests();
  free(model.data);
  return failures;
}
