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
  RETURN_IF_FAILED(binding_set_dims(&session->binding, session->dims, &session->error));
  for (uint32_t i = 0; i < interface->input_count; i++) {
    session->given[i] = inputs[i];
    tw_status status = check_memory(session, &inputs[i], session->binding.spaces[BUFFER_INPUT][i].size != 0);
    if (status == TW_OK) status = examine_input(session, i);
    RETURN_IF_FAILED(error_add_context(&session->error, status, "input '%s'", interface->inputs[i].name));
  }
  return TW_OK;
}

static bool is_session_owned(const tw_tensor *output) {
  return !output->data || output->flags & TW_TENSOR_SESSION_OWNED;
}

static tw_status accept_output(tw_session *session, uint32_t index, const tw_tensor *output) {
  output_memory *memory = &session->outputs[index];
  memory->result = *output;
  memory->is_placed = memory->is_too_small = false;
  if (is_session_owned(output)) {
    memory->result.flags |= TW_TENSOR_SESSION_OWNED;
    memory->result.strides = NULL;
  }
  return check_memory(session, output, !is_session_owned(output));
}

static tw_status name_output(tw_session *session, uint32_t index, tw_status status) {
  return error_add_context(&session->error, status, "output '%s'",
                           session->module->interface.outputs[index].name);
}

static tw_status shape_output(tw_session *session, uint32_t index) {
  const word_list shape = session->loaded->plan->outputs[index].shape;
  const uint64_t size = session->binding.spaces[BUFFER_OUTPUT][index].size;
  output_memory *memory = &session->outputs[index];
  tw_tensor *result = &memory->result;
  result->dtype = session->module->interface.outputs[index].dtype;
  result->rank = (int32_t)shape.count;
  for (uint32_t axis = 0; axis < shape.count; axis++)
    result->shape[axis] = session->binding.values.numbers[shape.at[axis]];
  if (session->host && !result->data) {
    RETURN_IF_FAILED(session->host->supply_output(session->host->state, index, result, &session->error));
    if (result->data) result->flags &= ~TW_TENSOR_SESSION_OWNED;
  }
  memory->is_placed = true;
  memory->is_too_small = !is_session_owned(result) && result->capacity < size;
  if (size && !memory->is_too_small && !tensor_is_dense(result))
    return error_set(&session->error, TW_BAD_INPUT, "it has strides, but outputs are dense and row-major");
  return TW_OK;
}

tw_status place_output(tw_session *session, uint32_t index) {
  RETURN_IF_FAILED(name_output(session, index, shape_output(session, index)));
  if (session->outputs[index].is_too_small && !session->loaded->plan->has_flow) return TW_OK;
  return name_output(session, index, stage_output(session, index));
}

tw_status place_growing_output(tw_session *session, const plan_step *step, int64_t first,
                               int64_t *out_variables) {
  const output_memory *memory = &session->outputs[step->index];
  bool is_in_place;
  RETURN_IF_FAILED(name_output(session, step->index, shape_output(session, step->index)));
  RETURN_IF_FAILED(name_output(session, step->index, place_cache(session, step, first, &is_in_place)));
  out_variables[VARIABLE_PAST_ROOM] =
      session->given[step->past].shape[step->axis] + (int64_t)session->inputs[step->past].spare_rows;
  out_variables[VARIABLE_ROOM] =
      memory->cache.layout.room ? (int64_t)memory->cache.layout.room : memory->result.shape[step->axis];
  out_variables[VARIABLE_IS_IN_PLACE] = is_in_place;
  return TW_OK;
}

static tw_status check_capacities(tw_session *session) {
  for (uint32_t i = 0; i < session->module->interface.output_count; i++) {
    const output_memory *memory = &session->outputs[i];
    if (!memory->is_placed)
      return error_set(&session->error, TW_BAD_INPUT, "the module is damaged: an output is never reserved");
    if (memory->is_too_small)
      return name_output(session, i,
                         error_set(&session->error, TW_BUFFER_TOO_SMALL,
                                   "it needs %" PRIu64 " bytes, and its buffer has a capacity of %" PRIu64,
                                   session->binding.spaces[BUFFER_OUTPUT][i].size, memory->result.capacity));
  }
  return TW_OK;
}

static tw_status place_arena(tw_session *session, uint32_t index) {
  if (must_split_arena(session, index)) return place_split_arena(session, index);
  release_split_arena(session, index);
  session_block *block = &session->arenas[index];
  const int64_t max_bytes = session->loaded->plan->arenas[index].max_bytes;
  /* Bounded dimensions let it be reserved once. If that much is not to be had, it grows as needed. */
  if (!block->handle && max_bytes > 0) reserve_bound(session, block, (uint64_t)max_bytes);
  RETURN_IF_FAILED(reserve_block(session, block, false, session->binding.spaces[BUFFER_ARENA][index].size));
  binding_place(&session->binding, BUFFER_ARENA, index, (device_buffer){.handle = block->handle});
  return TW_OK;
}

static tw_status place_status_word(tw_session *session) {
  static const int32_t zero = 0;
  int32_t *shared = session->shared_status_word;
  if (shared) {
    *shared = 0;
    binding_place(&session->binding, BUFFER_STATUS, 0, (device_buffer){.handle = shared});
    return TW_OK;
  }
  RETURN_IF_FAILED(reserve_block(session, &session->status_block, false, STATUS_BYTES));
  const device_buffer place = {.handle = session->status_block.handle};
  binding_place(&session->binding, BUFFER_STATUS, 0, place);
  return session->status_word
             ? session->driver->write(session->queue, place, &zero, sizeof zero, &session->error)
             : TW_OK;
}

/* Where sizes depend on data, only a whole run can tell a caller how large each output must be. */
static tw_status run_plan(tw_session *session) {
  const model_interface *interface = &session->module->interface;
  const launch_plan *plan = session->loaded->plan;
  tw_error *error = &session->error;
  for (uint32_t i = 0; i < interface->output_count; i++)
    if (!plan->outputs[i].is_late) RETURN_IF_FAILED(place_output(session, i));
  if (!plan->has_flow) RETURN_IF_FAILED(check_capacities(session));
  for (uint32_t i = 0; i < plan->arena_count; i++)
    if (!plan->arenas[i].is_late)
      RETURN_IF_FAILED(error_add_context(error, place_arena(session, i), "reserving scratch memory"));
  for (uint32_t i = 0; i < interface->input_count; i++)
    RETURN_IF_FAILED(
        error_add_context(error, stage_input(session, i), "input '%s'", interface->inputs[i].name));
  RETURN_IF_FAILED(place_status_word(session));
  if (plan->takes_run_key) RETURN_IF_FAILED(place_run_key(session));
  RETURN_IF_FAILED(follow_steps(session));
  RETURN_IF_FAILED(check_capacities(session));
  for (uint32_t i = 0; i < interface->output_count; i++) RETURN_IF_FAILED(deliver_output(session, i));
  return wait_for_kernels(session);
}

static tw_status execute(tw_session *session, tw_tensor *outputs) {
  const tw_status status = run_plan(session);
  /* A caller tries these again, and sizes may depend on what is drawn. */
  if (status != TW_BUFFER_TOO_SMALL && status != TW_CANCELLED) session->run_number++;
  if (status == TW_OK) return TW_OK;
  tw_error later;
  session->driver->finish(session->queue, &later);
  session->status_word = -1;
  clear_profile(session);
  for (uint32_t i = 0; status == TW_BUFFER_TOO_SMALL && i < session->module->interface.output_count; i++) {
    const tw_tensor *result = &session->outputs[i].result;
    outputs[i].dtype = result->dtype;
    outputs[i].rank = result->rank;
    memcpy(outputs[i].shape, result->shape, sizeof result->shape);
  }
  return status;
}

tw_status session_run_until(tw_session *session, const atomic_uchar *stop, const tw_tensor *inputs,
                            size_t input_count, tw_tensor *outputs, size_t output_count) {
  session->binding.list.stop = stop;
  const model_interface *interface = &session->module->interface;
  clear_profile(session);
  if (input_count != interface->input_count || output_count != interface->output_count)
    return error_set(&session->error, TW_BAD_INPUT,
                     "the model has %u input(s) and %u output(s), but the run was given %zu and %zu",
                     interface->input_count, interface->output_count, input_count, output_count);
  if ((input_count && !inputs) || (output_count && !outputs))
    return error_set(&session->error, TW_BAD_INPUT, "the array of inputs or of outputs is NULL");
  RETURN_IF_FAILED(secure_module(session->module, &session->error));
  RETURN_IF_FAILED(accept_inputs(session, inputs));
  for (uint32_t i = 0; i < output_count; i++)
    RETURN_IF_FAILED(name_output(session, i, accept_output(session, i, &outputs[i])));
  tw_status status = execute(session, outputs);
  if (status == TW_OK) status = secure_module(session->module, &session->error); /* it may have been lost */
  settle_caches(session, status == TW_OK);
  review_blocks(session, status == TW_OK);
  RETURN_IF_FAILED(status);
  for (size_t i = 0; i < output_count; i++) {
    outputs[i] = session->outputs[i].result;
    session->outputs[i].turn ^= 1;
  }

  session->error.message[0] = '\0';
  return TW_OK;
}

tw_status tw_session_run(tw_session *session, const tw_tensor *inputs, size_t input_count, tw_tensor *outputs,
                         size_t output_count) {
  if (!session) return TW_BAD_INPUT;
  atomic_store_explicit(&session->is_cancelled, 0, memory_order_relaxed);
  return session_run_until(session, &session->is_cancelled, inputs, input_count, outputs, output_count);
}

void tw_session_cancel(tw_session *session) {
  if (session) session->is_cancelled = 1;
}
