#include "fixture.h"

#include <stdio.h>

void require_device(const char *device) {
  device_info found;
  tw_error error;
  if (find_device(device, &found, NULL, &error) == TW_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(strstr(device, "opencl") || strstr(device, "vulkan") ? SKIPPED : EXIT_FAILURE);
}

compiled_model compile_test_file(const char *path, const char *targets) {
  const tw_compile_options options = {.size = sizeof options, .targets = targets};
  void *data = NULL;
  size_t size = 0;
  tw_error error;
  if (tw_compile_to_memory(path, &options, &data, &size, &error) == TW_OK)
    return (compiled_model){data, size};
  fprintf(stderr, "%s\n", error.message);
  exit(strstr(error.message, "unknown target") ? SKIPPED : EXIT_FAILURE);
}

compiled_model compile_test_model(const char *targets) { return compile_test_file(MODEL_PATH, targets); }

tw_module *open_module(compiled_model model) {
  tw_module *module = NULL;
  tw_error error;
  if (tw_module_open_memory(model.data, model.size, &module, &error) != TW_OK) fail_msg("%s", error.message);
  return module;
}

tw_session *open_session(tw_module *module, const char *device, int threads) {
  const tw_session_options options = {.size = sizeof options, .device = device, .threads = threads};
  tw_session *session = NULL;
  tw_error error;
  if (tw_session_create(module, &options, &session, &error) != TW_OK) fail_msg("%s", error.message);
  return session;
}

model_call make_call(int64_t rows, int64_t picks) {
  model_call call = {.rows = rows, .picks = picks};
  call.x = calloc((size_t)rows * COLUMNS + 1, sizeof *call.x);
  call.y = calloc((size_t)rows + 1, sizeof *call.y);
  call.ids = calloc((size_t)picks + 1, sizeof *call.ids);
  if (!call.x || !call.y || !call.ids) abort();
  fill_call(&call);
  return call;
}

void fill_call(model_call *call) {
  const int64_t rows = call->rows, picks = call->picks;
  for (int64_t i = 0; i < rows * COLUMNS; i++) call->x[i] = (float)i;
  for (int64_t i = 0; i < rows; i++) call->y[i] = (float)(7 * i + 1);
  for (int64_t i = 0; rows && i < picks; i++) call->ids[i] = (5 * i + 2) % rows;
  call->inputs[X] = (tw_tensor){.data = call->x, .dtype = TW_FLOAT32, .rank = 2, .shape = {rows, COLUMNS}};
  call->inputs[Y] = (tw_tensor){.data = call->y, .dtype = TW_FLOAT32, .rank = 1, .shape = {rows}};
  call->inputs[IDS] = (tw_tensor){.data = call->ids, .dtype = TW_INT64, .rank = 1, .shape = {picks}};
}

void free_call(model_call *call) {
  free(call->x);
  free(call->y);
  free(call->ids);
}

tw_status run_call(tw_session *session, model_call *call) {
  return tw_session_run(session, call->inputs, TENSOR_COUNT, call->outputs, TENSOR_COUNT);
}

static float element(const tw_tensor *tensor, int64_t index) {
  float value;
  memcpy(&value, (const char *)tensor->data + tensor->byte_offset + (size_t)index * sizeof value,
         sizeof value);
  return value;
}

bool has_right_outputs(const model_call *call) {
  const tw_tensor *out = call->outputs;
  bool is_right = out[SCALED].dtype == TW_FLOAT32 && out[SCALED].rank == 2 &&
                  out[SCALED].shape[0] == call->rows && out[SCALED].shape[1] == COLUMNS &&
                  out[PICKED].rank == 1 && out[PICKED].shape[0] == call->picks;
  for (int64_t i = 0; is_right && i < call->rows * COLUMNS; i++)
    is_right = element(&out[SCALED], i) == 2 * call->x[i] + call->y[i / COLUMNS] + (float)(i % COLUMNS) &&
               element(&out[SAME], i) == call->x[i];
  for (int64_t i = 0; is_right && i < call->picks; i++)
    is_right = element(&out[PICKED], i) == call->y[call->ids[i]];
  return is_right;
}

bool runs_correctly(tw_session *session, int64_t rows, int64_t picks) {
  model_call call = make_call(rows, picks);
  bool is_right = run_call(session, &call) == TW_OK && has_right_outputs(&call);
  free_call(&call);
  return is_right;
}
