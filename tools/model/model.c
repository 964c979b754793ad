#include "tools/model/model.h"

#include "driver/compile/compile.h"
#include "driver/library/library.h"
#include "driver/library/library_image.h"
#include "driver/module/json_writer.h"
#include "runtime/introspect.h"
#include "runtime/module/module.h"
#include "support/path.h"

#include <stdlib.h>

void check_status(arena *pool, tw_status status, const tw_error *error) {
  if (status != TW_OK) arena_fail(pool, status, "%s", error->message);
}

const char *descriptor_string(const cJSON *object, const char *key) {
  const char *value = cJSON_GetStringValue(json_member(object, key));
  return value ? value : "";
}

double descriptor_number(const cJSON *object, const char *key) {
  return cJSON_GetNumberValue(json_member(object, key));
}

/* Opening */

static void close_module(void *module) { tw_module_close(module); }
static void close_session(void *session) { tw_session_close(session); }

static model_tensor *copy_tensors(arena *pool, const model_tensor *tensors, uint32_t count) {
  model_tensor *copies = arena_copy(pool, tensors, count * sizeof *tensors);
  for (uint32_t i = 0; i < count; i++) copies[i].name = json_as_utf8(pool, copies[i].name);
  return copies;
}

uint32_t first_dim_named(const model_interface *interface, const char *name) {
  uint32_t i = 0;
  while (i < interface->dim_count && strcmp(interface->dims[i].name, name) != 0) i++;
  return i;
}

/* Every plan has the same shapes. `described` is the output's entry in the descriptor, which names its axes.
 */
static word_list output_axes(arena *pool, const tw_module *module, const model_interface *own,
                             uint32_t output, const cJSON *described) {
  const word_list shape = module->plans->outputs[output].shape;
  int64_t *axes = ARENA_NEW(pool, int64_t, shape.count);
  for (uint32_t i = 0; i < shape.count; i++) {
    const plan_value size = module->plans->values[shape.at[i]];
    const char *name = cJSON_GetStringValue(cJSON_GetArrayItem(json_member(described, "shape"), (int)i));
    const int64_t dim = name ? first_dim_named(own, name) : own->dim_count;
    axes[i] = dim < own->dim_count                          ? -1 - dim
              : size.op == VALUE_CONSTANT && size.left >= 0 ? size.left
                                                            : AXIS_UNKNOWN;
  }
  return (word_list){axes, shape.count};
}

static model adopt(arena *pool, const model_request *request, tw_module *module) {
  arena_defer(pool, close_module, module);
  const char *json = tw_module_descriptor(module);
  const cJSON *descriptor = json_parse(pool, (byte_span){(const uint8_t *)json, strlen(json)});
  if (!descriptor) arena_fail(pool, TW_BAD_INPUT, "%s: its descriptor is not valid JSON", request->path);
  model_interface own = module->interface;
  own.inputs = copy_tensors(pool, own.inputs, own.input_count);
  own.outputs = copy_tensors(pool, own.outputs, own.output_count);
  own.dims = arena_copy(pool, own.dims, own.dim_count * sizeof *own.dims);
  for (uint32_t i = 0; i < own.dim_count; i++) own.dims[i].name = json_as_utf8(pool, own.dims[i].name);
  const cJSON *described = cJSON_GetArrayItem(json_member(descriptor, "outputs"), 0);
  for (uint32_t i = 0; module->plan_count && i < own.output_count; i++) {
    own.outputs[i].axes = output_axes(pool, module, &own, i, described);
    if (described) described = described->next;
  }
  return (model){.pool = pool,
                 .request = *request,
                 .module = module,
                 .interface = own,
                 .descriptor = descriptor,
                 .targets = json_member(descriptor, "targets")};
}

model model_open(arena *pool, const char *path) {
  tw_module *module = NULL;
  tw_error error;
  if (is_library_path(path)) {
    const byte_span bytes = library_module(file_map(pool, path));
    if (!bytes.data)
      arena_fail(pool, TW_BAD_INPUT, "%s: not a library that `tilewright compile` wrote", path);
    const tw_status status = tw_module_open_memory(bytes.data, bytes.size, &module, &error);
    if (status != TW_OK) arena_fail(pool, status, "%s: %s", path, error.message);
  } else {
    check_status(pool, tw_module_open(path, &module, &error), &error);
  }
  model opened = adopt(pool, &(model_request){.path = path}, module);
  opened.is_precompiled = true;
  return opened;
}

bool is_module(const char *path) {
  if (has_extension(path, ".twm") || is_library_path(path)) return true;
  tw_module *module = NULL;
  bool opens = tw_module_open(path, &module, NULL) == TW_OK;
  tw_module_close(module);
  return opens;
}

/* Compiling */

void show_progress(const model_request *request, const char *activity, double done, const char *detail) {
  if (request->progress) request->progress(activity, done, detail);
}

typedef struct compilation {
  const model_request *request;
  const char *activity;
} compilation;

static void show_stage(const char *stage, double done, void *state) {
  const compilation *shown = state;
  show_progress(shown->request, shown->activity, done, stage);
}

void *compile_request(arena *pool, const model_request *request, const char *activity, const char *output,
                      size_t *out_size) {
  compilation shown = {request, activity};
  tw_compile_options options = request->options;
  options.progress = activity && request->progress ? show_stage : NULL;
  options.progress_data = &shown;
  void *data = compile_within(pool, request->stop, request->path, output, &options, out_size);
  show_progress(request, NULL, 0, NULL);
  return data;
}

model model_compile(arena *pool, const model_request *request, const char *activity) {
  size_t size = 0;
  void *data = compile_request(pool, request, activity, NULL, &size);
  arena_defer(pool, free, data);
  tw_module *module = NULL;
  tw_error error;
  check_status(pool, tw_module_open_memory(data, size, &module, &error), &error);
  return adopt(pool, request, module);
}

void model_begin_session(model *opened) {
  tw_error error;
  check_status(opened->pool,
               tw_session_create(opened->module, &opened->request.session, &opened->session, &error), &error);
  arena_defer(opened->pool, close_session, opened->session);
}

/* Only a compiled model shows whether a device has the features and the memory for it. */
static model start_on_first_device(arena *pool, model_request own) {
  const char *list = own.session.device;
  tw_error skipped, error, no_later;
  device_info device;
  check_status(pool, find_device(list, &device, &skipped, &error), &error);
  for (const char *refusals = "";;) {
    own.options.targets = arena_format(pool, "%s", device.target);
    own.session.device = arena_format(pool, "%s", device.id);
    model started = model_compile(pool, &own, "compiling");
    started.request = own;
    const tw_status status = tw_session_create(started.module, &own.session, &started.session, &error);
    if (status == TW_OK) {
      arena_defer(pool, close_session, started.session);
      session_add_skipped(started.session, skipped.message);
      return started;
    }
    if (status == TW_BAD_INPUT) check_status(pool, status, &error);
    refusals = arena_format(pool, "%s%s\n", refusals, refusal_reason(&device, &error));
    if (find_later_device(list, refusals, &device, &skipped, &no_later) != TW_OK)
      arena_fail(pool, status, "%s", no_later.message);
  }
}

model model_start(arena *pool, const model_request *request) {
  const bool is_compiled = is_module(request->path);
  if (!is_compiled && !request->options.targets) return start_on_first_device(pool, *request);
  model started = is_compiled ? model_open(pool, request->path) : model_compile(pool, request, "compiling");
  started.request = *request;
  model_begin_session(&started);
  return started;
}

model_request request_like(const model *started) {
  model_request request = started->request;
  request.session.device = tw_session_device(started->session);
  request.options.targets = session_target(started->session);
  request.options.no_cache = true; /* which a stream of modules that are run once would only empty */
  request.options.dump_folder = NULL;
  return request;
}

/* Running */

tw_status model_try_run(model *started, const tensor_list *inputs) {
  const size_t result_count = started->interface.output_count;
  if (!started->fed) {
    started->fed = ARENA_NEW(started->pool, tw_tensor, inputs->count);
    started->results = ARENA_NEW(started->pool, tw_tensor, result_count);
  }
  for (size_t i = 0; i < inputs->count; i++) started->fed[i] = inputs->items[i].tensor;
  session_set_run_number(started->session, 0);
  static const atomic_uchar never;
  return session_run_until(started->session, started->request.stop ? started->request.stop : &never,
                           started->fed, inputs->count, started->results, result_count);
}

_Noreturn void model_fail_run(const model *started, tw_status status) {
  const bool may_be_a_bad_guess = started->has_seeded_inputs && status == TW_BAD_INPUT;
  arena_fail(started->pool, status, "%s%s", tw_session_error(started->session),
             may_be_a_bad_guess ? "; the inputs were made up, so give ones that suit the model with --input, "
                                  "or their sizes with --dim or --shape"
                                : "");
}

void model_run(model *started, const tensor_list *inputs) {
  const tw_status status = model_try_run(started, inputs);
  if (status != TW_OK) model_fail_run(started, status);
}

tensor_list model_outputs(const model *started) {
  tensor_list outputs = {0};
  for (uint32_t i = 0; i < started->interface.output_count; i++)
    VEC_PUSH(started->pool, &outputs,
             (named_tensor){started->interface.outputs[i].name, started->results[i]});
  return outputs;
}

typedef struct scratch_call {
  arena *scratch;
  void (*body)(arena *scratch, void *state);
  void *state;
  tw_error error;
} scratch_call;

static void call_body(void *argument) {
  const scratch_call *call = argument;
  call->body(call->scratch, call->state);
}

static void catch_scratch(void *argument) {
  scratch_call *call = argument;
  arena_try(call->scratch, call_body, call, &call->error);
}

tw_status try_in_scratch(const model *owner, void (*body)(arena *scratch, void *state), void *state,
                         tw_error *out_error) {
  scratch_call call = {arena_create(), body, state, {TW_OK, ""}};
  if (!call.scratch) arena_fail(owner->pool, TW_OUT_OF_MEMORY, "out of memory");
  arena_try(owner->pool, catch_scratch, &call, &call.error);
  arena_destroy(call.scratch);
  arena_check_stop(owner->pool);
  if (out_error) *out_error = call.error;
  return call.error.status;
}
