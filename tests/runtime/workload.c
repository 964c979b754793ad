#include "workload.h"

static tw_status run_straight(tw_session *session, int64_t size) {
  float x[MAX_WORKLOAD_SIZE * COLUMNS], y[MAX_WORKLOAD_SIZE];
  int64_t ids[MAX_WORKLOAD_SIZE];
  model_call call = {.rows = size, .picks = size / 2, .x = x, .y = y, .ids = ids};
  fill_call(&call);
  const tw_status status = run_call(session, &call);
  return status != TW_OK || has_right_outputs(&call) ? status : TW_INTERNAL_ERROR;
}

void make_flow_call(int64_t turns, flow_call *out_call) {
  *out_call = (flow_call){.turns = turns};
  for (int i = 0; i < MAX_WORKLOAD_SIZE; i++) out_call->x[i] = 3 * i + turns;
  out_call->inputs[0] = (tw_tensor){.data = out_call->x, .dtype = TW_INT64, .rank = 1, .shape = {turns + 1}};
  out_call->inputs[1] = (tw_tensor){.data = &out_call->turns, .dtype = TW_INT64};
}

tw_status run_flow_call(tw_session *session, flow_call *call) {
  return tw_session_run(session, call->inputs, FLOW_INPUTS, call->outputs, FLOW_OUTPUTS);
}

static bool is_triangle(const tw_tensor *output, int64_t turns) {
  const int64_t *at = output->data;
  bool is_right = output->rank == 1 && output->shape[0] == turns * (turns + 1) / 2;
  for (int64_t turn = 0; turn < turns; turn++)
    for (int64_t i = 0; is_right && i <= turn; i++) is_right = *at++ == i;
  return is_right;
}

bool has_right_flow_outputs(const flow_call *call) {
  const int64_t *doubled = call->outputs[DOUBLED].data, count = call->inputs[0].shape[0];
  bool is_right = call->outputs[DOUBLED].shape[0] == count;
  for (int64_t i = 0; is_right && i < count; i++) is_right = doubled[i] == 2 * call->x[i];
  return is_right && is_triangle(&call->outputs[GATHERED], call->turns) &&
         is_triangle(&call->outputs[AGAIN], call->turns);
}

/* From nine turns on, the slot outgrows its first block. */
static tw_status run_flow(tw_session *session, int64_t size) {
  flow_call call;
  make_flow_call(size % 12, &call);
  const tw_status status = run_flow_call(session, &call);
  return status != TW_OK || has_right_flow_outputs(&call) ? status : TW_INTERNAL_ERROR;
}

const workload workloads[WORKLOAD_COUNT] = {{MODEL_PATH, run_straight}, {FLOW_PATH, run_flow}};

tw_status live_through_failure(const lifetime *life) {
  const tw_session_options options = {.size = sizeof options, .device = life->device, .threads = 2};
  static const int64_t sizes[] = {2, 21, 21};
  tw_module *module = NULL;
  tw_session *session = NULL;
  tw_error error = {0};
  tw_status status = tw_module_open_memory(life->model.data, life->model.size, &module, &error);
  if (status == TW_OK) status = tw_session_create(module, &options, &session, &error);
  for (int run = 0; run < 3 && status == TW_OK; run++) status = life->work->run(session, sizes[run]);
  life->stop_failing();
  assert_int_not_equal(status, TW_INTERNAL_ERROR);
  if (status != TW_OK) assert_true(*(session ? tw_session_error(session) : error.message));
  if (module && !session) session = open_session(module, life->device, 2);
  if (session && status != TW_OK && status != TW_DEVICE_LOST)
    assert_int_equal(life->work->run(session, sizes[1]), TW_OK);
  tw_session_close(session);
  tw_module_close(module);
  return status;
}
