#include "runtime/session/inputs.h"
#include "runtime/session/session.h"

#include <inttypes.h>
#include <string.h>

static tw_status check_memory(tw_session *session, const tw_tensor *tensor, bool is_callers) {
  if (tensor->memory != TW_MEMORY_HOST && tensor->memory != TW_MEMORY_DEVICE)
    return error_set(&session->error, TW_BAD_INPUT, "its memory is %d, which is neither host nor device",
                     tensor->memory);
  if (is_callers && !tensor->data) return error_set(&session->error, TW_BAD_INPUT, "its data is NULL");
  if (is_callers && tensor->memory == TW_MEMORY_DEVICE && session->driver->uses_host_memory)
    return error_set(&session->error, TW_BAD_INPUT, "it is in device memory, but the session runs on %s",
                     session->info.id);
  return TW_OK;
}

static tw_status accept_inputs(tw_session *session, const tw_tensor *inputs) {
  const model_interface *interface = &session->module->interface;
  RETURN_IF_FAILED(bind_inputs(interface, inputs, session->dims, &session->error));
  RETURN_IF_FAILED(binding_evaluate(&session->binding, session->dims, &session->error));
  for (uint32_t i = 0; i < interface->input_count; i++) {
    session->given[i] = inputs[i];
    tw_status status = check_memory(session, &inputs[i], session->binding.spaces[BUFFER_INPUT][i].size != 0);
    RETURN_IF_FAILED(error_add_context(&session->error, status, "input '%s'", interface->inputs[i].name));
  }
  return TW_OK;
}

static void set_output_shape(const tw_session *session, uint32_t index, tw_tensor *tensor) {
  const word_list shape = session->loaded->plan->output_shapes[index];
  tensor->dtype = session->module->interface.outputs[index].dtype;
  tensor->rank = (int32_t)shape.count;
  for (uint32_t axis = 0; axis < shape.count; axis++)
    tensor->shape[axis] = session->binding.values[shape.at[axis]];
}

static tw_status accept_output(tw_session *session, uint32_t index, const tw_tensor *output) {
  const uint64_t size = session->binding.spaces[BUFFER_OUTPUT][index].size;
  tw_tensor *result = &session->outputs[index].result;
  *result = *output;
  set_output_shape(session, index, result);
  if (!result->data || result->flags & TW_TENSOR_SESSION_OWNED) {
    result->flags |= TW_TENSOR_SESSION_OWNED;
    result->strides = NULL;
    return check_memory(session, result, false);
  }
  RETURN_IF_FAILED(check_memory(session, result, true));
  if (result->capacity < size)
    return error_set(&session->error, TW_BUFFER_TOO_SMALL,
                     "it needs %" PRIu64 " bytes, and its buffer has a capacity of %" PRIu64, size,
                     result->capacity);
  if (size && !tensor_is_dense(result))
    return error_set(&session->error, TW_BAD_INPUT, "it has strides, but outputs are dense and row-major");
  return TW_OK;
}

static tw_status accept_outputs(tw_session *session, tw_tensor *outputs) {
  const model_interface *interface = &session->module->interface;
  tw_status status = TW_OK;
  for (uint32_t i = 0; status == TW_OK && i < interface->output_count; i++)
    status = error_add_context(&session->error, accept_output(session, i, &outputs[i]), "output '%s'",
                               interface->outputs[i].name);
  if (status == TW_BUFFER_TOO_SMALL)
    for (uint32_t i = 0; i < interface->output_count; i++) set_output_shape(session, i, &outputs[i]);
  return status;
}

static tw_status place_arena(tw_session *session, uint32_t index) {
  session_block *block = &session->arenas[index];
  const int64_t max_bytes = session->loaded->plan->arenas[index].max_bytes;
  /* Bounded dimensions let it be reserved once. If that much is not to be had, it grows as needed. */
  if (!block->handle && max_bytes > 0) reserve_block(session, block, false, (uint64_t)max_bytes);
  RETURN_IF_FAILED(reserve_block(session, block, false, session->binding.spaces[BUFFER_ARENA][index].size));
  binding_place(&session->binding, BUFFER_ARENA, index, (device_buffer){.handle = block->handle});
  return TW_OK;
}

static tw_status place_status_word(tw_session *session) {
  static const int32_t zero = 0;
  RETURN_IF_FAILED(reserve_block(session, &session->status_block, false, sizeof zero));
  const device_buffer place = {.handle = session->status_block.handle};
  binding_place(&session->binding, BUFFER_STATUS, 0, place);
  return session->status_word
             ? session->driver->write(session->queue, place, &zero, sizeof zero, &session->error)
             : TW_OK;
}

static tw_status enqueue_run(tw_session *session) {
  const model_interface *interface = &session->module->interface;
  const launch_plan *plan = session->loaded->plan;
  tw_error *error = &session->error;
  for (uint32_t i = 0; i < plan->arena_count; i++)
    RETURN_IF_FAILED(error_add_context(error, place_arena(session, i), "reserving scratch memory"));
  for (uint32_t i = 0; i < interface->output_count; i++)
    RETURN_IF_FAILED(
        error_add_context(error, stage_output(session, i), "output '%s'", interface->outputs[i].name));
  for (uint32_t i = 0; i < interface->input_count; i++)
    RETURN_IF_FAILED(
        error_add_context(error, stage_input(session, i), "input '%s'", interface->inputs[i].name));
  RETURN_IF_FAILED(place_status_word(session));
  const command_list *list = binding_commands(&session->binding);
  if (list->count)
    RETURN_IF_FAILED(session->driver->run(session->queue, session->loaded->program, list,
                                          session->is_profiling ? session->milliseconds : NULL, error));
  for (uint32_t i = 0; i < interface->output_count; i++) RETURN_IF_FAILED(deliver_output(session, i));
  session->status_word = 0;
  if (!plan->message_count) return TW_OK;
  return session->driver->read(session->queue, &session->status_word,
                               session->binding.spaces[BUFFER_STATUS]->place, sizeof session->status_word,
                               error);
}

static tw_status execute(tw_session *session) {
  const launch_plan *plan = session->loaded->plan;
  tw_error later;
  tw_status status = enqueue_run(session);
  tw_status finished = session->driver->finish(session->queue, status == TW_OK ? &session->error : &later);
  if (status == TW_OK) status = finished;
  if (status != TW_OK) {
    session->status_word = -1;
    return status;
  }
  if (!session->status_word) return TW_OK;
  const uint32_t message = (uint32_t)session->status_word - 1;
  return error_set(&session->error, TW_BAD_INPUT, "%s",
                   message < plan->message_count ? plan->messages[message] : "a kernel reported a failure");
}

static void record_profile(tw_session *session) {
  const plan_binding *binding = &session->binding;
  for (size_t i = 0; i < binding->list.count; i++) {
    const device_command *command = &binding->commands[i];
    const plan_step *step = binding->steps[i];
    dispatch_profile *entry = &session->profile[session->profile_count++];
    *entry =
        (dispatch_profile){.kernel = "copy", .nodes = step->text, .milliseconds = session->milliseconds[i]};
    if (command->kind == COMMAND_COPY) {
      entry->bytes = 2 * (int64_t)command->count;
      continue;
    }
    entry->kernel = session->loaded->plan->kernels[command->kernel].name;
    entry->flops = binding->values[step->flops];
    entry->bytes = binding->values[step->bytes];
    entry->workgroups = (int64_t)command->count;
  }
}

tw_status tw_session_run(tw_session *session, const tw_tensor *inputs, size_t input_count, tw_tensor *outputs,
                         size_t output_count) {
  if (!session) return TW_BAD_INPUT;
  const model_interface *interface = &session->module->interface;
  session->profile_count = 0;
  if (input_count != interface->input_count || output_count != interface->output_count)
    return error_set(&session->error, TW_BAD_INPUT,
                     "the model has %u input(s) and %u output(s), but the run was given %zu and %zu",
                     interface->input_count, interface->output_count, input_count, output_count);
  if ((input_count && !inputs) || (output_count && !outputs))
    return error_set(&session->error, TW_BAD_INPUT, "the array of inputs or of outputs is NULL");
  RETURN_IF_FAILED(accept_inputs(session, inputs));
  RETURN_IF_FAILED(accept_outputs(session, outputs));
  RETURN_IF_FAILED(execute(session));
  for (size_t i = 0; i < output_count; i++) {
    outputs[i] = session->outputs[i].result;
    session->outputs[i].turn ^= 1;
  }
  if (session->is_profiling) record_profile(session);
  session->error.message[0] = '\0';
  return TW_OK;
}
