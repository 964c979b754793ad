/* What a session does when the driver refuses its code, a launch or a graph. The simulated card is a Hopper.
 */
#include "fixture.h"
#include "runtime/cuda/api.h"

static compiled_model model;
static cuda_api real;
static CUresult refusal;
static const char *refused_text;

static CUresult load_unless_refused(CUmodule *module, const void *text, unsigned count, CUjit_option *options,
                                    void **values) {
  return strstr(text, refused_text) ? refusal : real.module_load(module, text, count, options, values);
}

TEST(refused_code_gives_way_to_the_next_best) {
  const CUresult errors[] = {CUDA_ERROR_INVALID_PTX, CUDA_ERROR_NO_BINARY_FOR_GPU,
                             CUDA_ERROR_UNSUPPORTED_PTX_VERSION};
  cuda.module_load = load_unless_refused;
  refused_text = "sm_90a";
  for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
    refusal = errors[i];
    tw_module *module = open_module(model);
    tw_session *session = open_session(module, "cuda", 0);
    assert_string_equal(session_target(session), "cuda:sm_80");
    assert_contains(tw_session_skipped_devices(session), "cuda:0: its cuda:sm_90a code: cannot load");
    assert_true(runs_correctly(session, 9, 2));
    tw_session_close(session);
    tw_module_close(module);
  }
  refused_text = ".target";
  tw_module *module = open_module(model);
  tw_session *session = NULL;
  const tw_session_options options = {.size = sizeof options, .device = "cuda"};
  assert_int_equal(tw_session_create(module, &options, &session, NULL), TW_NO_DEVICE);
  tw_module_close(module);
  cuda = real;
}

static CUresult refuse_launch(const CUlaunchConfig *config, CUfunction function, void **parameters,
                              void **extra) {
  (void)config, (void)function, (void)parameters, (void)extra;
  return refusal;
}

TEST(only_a_fault_loses_the_card) {
  static const struct {
    CUresult error;
    tw_status status;
  } cases[] = {{CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, TW_UNSUPPORTED},
               {CUDA_ERROR_INVALID_VALUE, TW_UNSUPPORTED},
               {CUDA_ERROR_ILLEGAL_ADDRESS, TW_DEVICE_LOST}};
  tw_module *module = open_module(model);
  model_call call = make_call(9, 2);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    tw_session *session = open_session(module, "cuda", 0);
    refusal = cases[i].error;
    cuda.launch_with = refuse_launch;
    memset(call.outputs, 0, sizeof call.outputs);
    assert_int_equal(run_call(session, &call), cases[i].status);
    cuda = real;
    const bool is_lost = cases[i].status == TW_DEVICE_LOST;
    assert_int_equal(strstr(tw_session_error(session), "restart the process") != NULL, is_lost);
    assert_true(is_lost || runs_correctly(session, 9, 2));
    tw_session_close(session);
  }
  free_call(&call);
  tw_module_close(module);
}

static int refused_edges;

static CUresult refuse_edges(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                             const CUgraphEdgeData *edges, size_t count) {
  (void)graph, (void)from, (void)to, (void)edges;
  refused_edges += (int)count;
  return CUDA_ERROR_INVALID_VALUE;
}

TEST(a_refused_graph_gives_way_to_launches) {
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, "cuda", 0);
  cuda.graph_add_edges = refuse_edges;
  for (int run = 0; run < 4; run++) assert_true(runs_correctly(session, 9, 2));
  cuda = real;
  assert_int_equal(refused_edges, 1);
  tw_session_close(session);
  tw_module_close(module);
}

int main(void) {
  model = compile_test_model("cuda");
  if (cuda_open(NULL) != TW_OK) return EXIT_FAILURE;
  real = cuda;
  const struct CMUnitTest tests[] = {cmocka_unit_test(refused_code_gives_way_to_the_next_best),
                                     cmocka_unit_test(only_a_fault_loses_the_card),
                                     cmocka_unit_test(a_refused_graph_gives_way_to_launches)};
  const int failures = cmocka_run_group_tests(tests, NULL, NULL);
  free(model.data);
  return failures;
}
