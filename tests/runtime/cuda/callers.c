/* A host program's own streams, captures and memory, on the simulator with two cards. */
#include "runtime/cuda/callers.h"
#include "fixture.h"

#include <dlfcn.h>
#include <pthread.h>

enum { ROWS = 16, BYTES = ROWS * COLUMNS * sizeof(float), CAPTURE_GLOBAL = 0 };

static compiled_model model;
static tw_module *module;
static cuda_context cards[2];
static cuda_api real;
static uint64_t (*call_count)(const char *symbol);
static CUresult (*begin_capture)(CUstream stream, CUstreamCaptureMode mode);
static CUresult (*end_capture)(CUstream stream, CUgraph *out_graph);
static CUresult (*enable_peer)(CUcontext peer, unsigned flags);
static CUresult (*set_context)(CUcontext context);

static CUstream create_stream(int card) {
  CUstream stream = NULL;
  set_context(cards[card].handle);
  assert_int_equal(cuda.stream_create(&stream, CU_STREAM_NON_BLOCKING), CUDA_SUCCESS);
  set_context(cards[0].handle);
  return stream;
}

static tw_status open_on_stream(const char *device, CUstream stream, tw_session **out_session,
                                tw_error *out_error) {
  const tw_session_options options = {.size = sizeof options, .device = device, .cuda_stream = stream};
  return tw_session_create(module, &options, out_session, out_error);
}

static void assert_capture_ends_well(CUstream stream) {
  CUgraph graph = NULL;
  assert_int_equal(end_capture(stream, &graph), CUDA_SUCCESS);
  cuda.graph_destroy(graph);
}

static void *live_one_life(void *out_is_right) {
  tw_module *own = NULL;
  tw_session *session = NULL;
  const tw_session_options options = {.size = sizeof options, .device = "cuda"};
  bool is_right = tw_module_open_memory(model.data, model.size, &own, NULL) == TW_OK &&
                  tw_session_create(own, &options, &session, NULL) == TW_OK;
  for (int run = 0; is_right && run < 4; run++) is_right = runs_correctly(session, run ? 900 : 5, 2);
  tw_session_close(session);
  tw_module_close(own);
  CUstreamCaptureMode mode = CAPTURE_GLOBAL;
  cuda.exchange_capture_mode(&mode);
  *(bool *)out_is_right = is_right && mode == CAPTURE_GLOBAL;
  return NULL;
}

TEST(another_thread_may_be_capturing) {
  CUstream stream = create_stream(0);
  assert_int_equal(begin_capture(stream, CAPTURE_GLOBAL), CUDA_SUCCESS);
  pthread_t thread;
  bool is_right = false;
  assert_int_equal(pthread_create(&thread, NULL, live_one_life, &is_right), 0);
  pthread_join(thread, NULL);
  assert_capture_ends_well(stream);
  assert_true(is_right);
}

TEST(a_capturing_stream_is_refused_and_left_intact) {
  CUstream stream = create_stream(0);
  tw_session *session = NULL, *late = NULL;
  tw_error error;
  assert_int_equal(open_on_stream("cuda", stream, &session, &error), TW_OK);
  model_call call = make_call(ROWS, 2);
  assert_runs(session, &call);
  assert_int_equal(begin_capture(stream, CAPTURE_GLOBAL), CUDA_SUCCESS);
  assert_int_equal(run_call(session, &call), TW_BAD_INPUT);
  assert_contains(tw_session_error(session), "cuda_stream is being captured");
  assert_int_equal(open_on_stream("cuda", stream, &late, &error), TW_BAD_INPUT);
  assert_capture_ends_well(stream);
  assert_true(runs_correctly(session, ROWS, 2));
  free_call(&call);
  tw_session_close(session);
}

TEST(a_stream_decides_the_card) {
  CUstream stream = create_stream(1);
  tw_session *session = NULL;
  tw_error error;
  assert_int_equal(open_on_stream("cuda:0", stream, &session, &error), TW_NO_DEVICE);
  assert_contains(error.message, "cuda_stream is a stream of another card");
  assert_int_equal(open_on_stream("cuda", stream, &session, &error), TW_OK);
  assert_string_equal(tw_session_device(session), "cuda:1");
  assert_true(runs_correctly(session, ROWS, 2));
  tw_session_close(session);
}

static void *upload_x(const model_call *call, int card) {
  CUdeviceptr address = 0;
  set_context(cards[card].handle);
  assert_int_equal(cuda.allocate(&address, BYTES), CUDA_SUCCESS);
  assert_int_equal(cuda.upload(address, call->x, BYTES, NULL), CUDA_SUCCESS);
  set_context(cards[0].handle);
  return (void *)(uintptr_t)address;
}

static void place(tw_tensor *tensor, void *data, uint64_t offset) {
  tensor->data = data;
  tensor->byte_offset = offset;
  tensor->capacity = BYTES;
  tensor->memory = TW_MEMORY_DEVICE;
}

static void assert_refused(tw_session *session, model_call *call, tw_tensor *tensor, void *data,
                           uint64_t offset, const char *message) {
  const tw_tensor before = *tensor;
  place(tensor, data, offset);
  for (int run = 0; run < 2; run++) assert_int_equal(run_call(session, call), TW_BAD_INPUT);
  assert_contains(tw_session_error(session), message);
  *tensor = before;
  assert_true(runs_correctly(session, ROWS, 2));
}

TEST(memory_that_the_card_cannot_reach_is_refused) {
  tw_session *session = open_session(module, "cuda:0", 0);
  model_call call = make_call(ROWS, 2), longer = make_call(ROWS + 1, 2);
  tw_tensor *x = &call.inputs[X];
  void *own = upload_x(&call, 0), *freed = upload_x(&call, 0);
  cuda.release((uintptr_t)freed);
  assert_refused(session, &call, x, call.x, 0,
                 "input 'x': it is marked as device memory, but the card cannot");
  assert_refused(session, &call, x, freed, 0, "cannot reach");
  assert_refused(session, &call, x, upload_x(&call, 1), 0, "cannot reach");
  assert_refused(session, &call, x, own, 4, "input 'x': it reaches outside its allocation");
  assert_refused(session, &call, &call.outputs[SCALED], own, 16, "output 'scaled': it reaches outside");
  place(x, own, 0);
  assert_runs(session, &call);
  assert_refused(session, &longer, &longer.inputs[X], own, 0, "it reaches outside");
  x->strides = (const int64_t[]){-COLUMNS, 1};
  assert_refused(session, &call, x, own, 0, "cannot reach");
  free_call(&call);
  free_call(&longer);
  tw_session_close(session);
}

TEST(memory_that_it_can_reach_is_checked_once) {
  tw_session *session = open_session(module, "cuda:1", 0);
  model_call call = make_call(ROWS, 2);
  void *places[] = {upload_x(&call, 1), upload_x(&call, 0), NULL};
  set_context(cards[1].handle);
  assert_int_equal(enable_peer(cards[0].handle, 0), CUDA_SUCCESS);
  assert_int_equal(cuda.allocate_pinned(&places[2], BYTES), CUDA_SUCCESS);
  memcpy(places[2], call.x, BYTES);
  set_context(cards[0].handle);
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    place(&call.inputs[X], places[i], 0);
    assert_runs(session, &call);
    const uint64_t queries = call_count("cuPointerGetAttribute");
    assert_runs(session, &call);
    assert_true(has_right_outputs(&call));
    assert_int_equal(call_count("cuPointerGetAttribute"), queries);
  }
  free_call(&call);
  tw_session_close(session);
}

static bool pieces_are_plain;

/* As if each 64 bytes had been allocated, or mapped, on their own. */
static CUresult describe_piece(unsigned count, CUpointer_attribute *names, void **results,
                               CUdeviceptr address) {
  const CUresult result = real.pointer_attributes(count, names, results, address);
  for (unsigned i = 0; i < count; i++) {
    if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) *(CUdeviceptr *)results[i] = address / 64 * 64;
    if (names[i] == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
      *(unsigned *)results[i] = pieces_are_plain;
  }
  return result;
}

TEST(a_tensor_may_span_mappings_but_not_allocations) {
  CUdeviceptr address = 0;
  assert_int_equal(cuda.allocate(&address, BYTES), CUDA_SUCCESS);
  cuda.pointer_attributes = describe_piece;
  assert_int_equal(check_reachable(address, BYTES, cards, NULL), TW_OK);
  assert_int_equal(check_reachable(address, BYTES + 1, cards, NULL), TW_BAD_INPUT);
  pieces_are_plain = true;
  assert_int_equal(check_reachable(address, 64, cards, NULL), TW_OK);
  assert_int_equal(check_reachable(address, 65, cards, NULL), TW_BAD_INPUT);
  cuda = real;
}

static CUresult claim_pageable_access(int *result, CUdevice_attribute attribute, CUdevice device) {
  const CUresult outcome = real.device_attribute(result, attribute, device);
  if (attribute == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS) *result = 1;
  return outcome;
}

TEST(some_cards_reach_all_host_memory) {
  model_call call = make_call(ROWS, 2);
  cuda.device_attribute = claim_pageable_access;
  assert_int_equal(check_reachable((uintptr_t)call.x, BYTES, cards, NULL), TW_OK);
  assert_int_equal(check_reachable((uintptr_t)upload_x(&call, 1), BYTES, cards, NULL), TW_BAD_INPUT);
  assert_int_equal(check_reachable((uintptr_t)upload_x(&call, 0), BYTES + 1, cards, NULL), TW_BAD_INPUT);
  cuda = real;
  free_call(&call);
}

int main(void) {
  model = compile_test_model("cuda");
  void *simulator = dlopen("libcuda.so.1", RTLD_NOW);
  if (!simulator || cuda_open(NULL) != TW_OK) return EXIT_FAILURE;
  real = cuda;
  *(void **)&call_count = dlsym(simulator, "cuda_sim_call_count");
  *(void **)&begin_capture = dlsym(simulator, "cuStreamBeginCapture_v2");
  *(void **)&end_capture = dlsym(simulator, "cuStreamEndCapture");
  *(void **)&enable_peer = dlsym(simulator, "cuCtxEnablePeerAccess");
  *(void **)&set_context = dlsym(simulator, "cuCtxSetCurrent");
  if (!call_count || cuda_context_retain(0, &cards[0], NULL) || cuda_context_retain(1, &cards[1], NULL))
    return EXIT_FAILURE;
  set_context(cards[0].handle);
  module = open_module(model);
  const struct CMUnitTest tests[] = {cmocka_unit_test(another_thread_may_be_capturing),
                                     cmocka_unit_test(a_capturing_stream_is_refused_and_left_intact),
                                     cmocka_unit_test(a_stream_decides_the_card),
                                     cmocka_unit_test(memory_that_the_card_cannot_reach_is_refused),
                                     cmocka_unit_test(memory_that_it_can_reach_is_checked_once),
                                     cmocka_unit_test(a_tensor_may_span_mappings_but_not_allocations),
                                     cmocka_unit_test(some_cards_reach_all_host_memory)};
  const int failures = cmocka_run_group_tests(tests, NULL, NULL);
  tw_module_close(module);
  for (int i = 0; i < 2; i++) cuda_context_release(&cards[i]);
  free(model.data);
  return failures;
}
