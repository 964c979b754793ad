/* Follows a plan's steps. Dispatches and copies gather in one list, which goes to the device only when the
 * host needs a result, when memory must move, or at the end. */
#include "runtime/session/session.h"

#include <inttypes.h>
#include <string.h>

static tw_status check_stop(tw_session *session) {
  return *session->binding.list.stop ? error_set(&session->error, TW_CANCELLED, "the run was cancelled")
                                     : TW_OK;
}

static tw_status submit(tw_session *session) {
  const plan_binding *binding = &session->binding;
  RETURN_IF_FAILED(check_stop(session));
  if (!binding->list.count) return TW_OK;
  RETURN_IF_FAILED(session->driver->run(session->queue, session->loaded->program, &binding->list,
                                        session->is_profiling ? session->milliseconds : NULL,
                                        &session->error));
  if (session->is_profiling) record_profile(session);
  return check_stop(session);
}

static tw_status flush(tw_session *session) {
  RETURN_IF_FAILED(submit(session));
  binding_clear_list(&session->binding);
  return TW_OK;
}

static tw_status fail_at_index(tw_session *session, const char *message) {
  int64_t words[STATUS_WORDS];
  if (session->shared_status_word) {
    memcpy(words, session->shared_status_word, sizeof words);
  } else {
    const tw_status status = session->driver->read(
        session->queue, words, session->binding.spaces[BUFFER_STATUS]->place, sizeof words, &session->error);
    RETURN_IF_FAILED(session->driver->finish(session->queue, &session->error));
    RETURN_IF_FAILED(status);
  }
  char detail[BAD_INDEX_TEXT_BYTES];
  describe_bad_index(words + bad_index_record(session->status_word), detail);
  return error_set(&session->error, TW_BAD_INPUT, "%s: %s", message, detail);
}

tw_status wait_for_kernels(tw_session *session) {
  const launch_plan *plan = session->loaded->plan;
  const int32_t *shared = session->shared_status_word;
  session->status_word = 0;
  if (plan->message_count && !shared)
    RETURN_IF_FAILED(session->driver->read(session->queue, &session->status_word,
                                           session->binding.spaces[BUFFER_STATUS]->place,
                                           sizeof session->status_word, &session->error));
  RETURN_IF_FAILED(session->driver->finish(session->queue, &session->error));
  if (shared) session->status_word = *shared;
  if (!session->status_word) return TW_OK;
  const uint32_t message = (uint32_t)session->status_word - 1;
  if (message < plan->message_count && plan->reports_indices)
    return fail_at_index(session, plan->messages[message]);
  return error_set(&session->error, TW_BAD_INPUT, "%s",
                   message < plan->message_count ? plan->messages[message] : "a kernel reported a failure");
}

static tw_status set_variable(tw_session *session, const plan_step *step, int64_t variable, int64_t number) {
  plan_values *values = &session->binding.values;
  const model_dim *range = &session->loaded->plan->variables[variable];
  values_set(values, values->dim_count + (uint32_t)variable, number);
  if (number < range->min || number > range->max)
    return error_set(&session->error, TW_BAD_INPUT, "%s%s%s is %" PRId64 ", but must be at %s %" PRId64,
                     step->text, *step->text ? ": " : "", range->name, number,
                     number < range->min ? "least" : "most", number < range->min ? range->min : range->max);
  if (number % range->divisor == 0) return TW_OK;
  return error_set(&session->error, TW_BAD_INPUT, "%s%s%s is %" PRId64 ", but must be a multiple of %" PRId64,
                   step->text, *step->text ? ": " : "", range->name, number, range->divisor);
}

static tw_status read_variables(tw_session *session, const plan_step *step) {
  int64_t tallied = 0;
  if (step->tally.is_known && take_tally(session, &step->tally, &tallied))
    return set_variable(session, step, step->variables.at[0], tallied);
  const uint64_t bytes = step->variables.count * sizeof(int64_t);
  bound_space source;
  RETURN_IF_FAILED(binding_find_buffer(&session->binding, step->buffers.at[0], &source, &session->error));
  if (source.size != bytes)
    return error_set(&session->error, TW_BAD_INPUT, "the module is damaged: a read has the wrong size");
  RETURN_IF_FAILED(flush(session));
  RETURN_IF_FAILED(reserve_block(session, &session->read_block, true, bytes));
  int64_t *numbers = session->read_block.handle;
  if (bytes)
    RETURN_IF_FAILED(session->driver->read(session->queue, numbers, source.place, bytes, &session->error));
  RETURN_IF_FAILED(wait_for_kernels(session));
  for (uint32_t i = 0; i < step->variables.count; i++)
    RETURN_IF_FAILED(set_variable(session, step, step->variables.at[i], numbers[i]));
  return TW_OK;
}

/* The old block goes only once nothing on the device can still be using it. */
static tw_status grow_arena(tw_session *session, session_block *block, uint64_t size, uint64_t kept) {
  RETURN_IF_FAILED(flush(session));
  if (!kept) {
    RETURN_IF_FAILED(session->driver->finish(session->queue, &session->error));
    return reserve_block(session, block, false, size);
  }
  session_block larger = {.size = block->size};
  RETURN_IF_FAILED(reserve_block(session, &larger, false, size));
  tw_error later;
  tw_status status = session->driver->copy(session->queue, (device_buffer){.handle = larger.handle},
                                           (device_buffer){.handle = block->handle}, kept, &session->error);
  tw_status finished = session->driver->finish(session->queue, status == TW_OK ? &session->error : &later);
  release_block(session, block);
  *block = larger;
  return status == TW_OK ? finished : status;
}

/* Only an arena of one tensor keeps bytes, and that cannot be split. */
static tw_status reserve_arena(tw_session *session, uint32_t index, uint64_t kept) {
  if (!kept && must_split_arena(session, index)) {
    RETURN_IF_FAILED(flush(session));
    RETURN_IF_FAILED(session->driver->finish(session->queue, &session->error));
    return place_split_arena(session, index);
  }
  session_block *block = &session->arenas[index];
  const uint64_t size = session->binding.spaces[BUFFER_ARENA][index].size;
  note_need(session, size);
  if (!block->handle || block->size < size) RETURN_IF_FAILED(grow_arena(session, block, size, kept));
  binding_place(&session->binding, BUFFER_ARENA, index, (device_buffer){.handle = block->handle});
  return TW_OK;
}

static tw_status reserve_space(tw_session *session, const plan_step *step) {
  plan_binding *binding = &session->binding;
  const bound_space *space = &binding->spaces[step->space][step->index];
  const uint64_t wanted = (uint64_t)value_of(&binding->values, step->value), before = space->size;
  RETURN_IF_FAILED(binding_size_space(binding, step->space, step->index, &session->error));
  if (step->space == BUFFER_OUTPUT) return place_output(session, step->index);
  return error_add_context(&session->error,
                           reserve_arena(session, step->index, wanted < before ? wanted : before),
                           "reserving scratch memory");
}

static tw_status grow_output(tw_session *session, const plan_step *step) {
  const int64_t first = value_of(&session->binding.values, step->value);
  int64_t numbers[GROW_VARIABLE_COUNT];
  RETURN_IF_FAILED(binding_size_space(&session->binding, BUFFER_OUTPUT, step->index, &session->error));
  RETURN_IF_FAILED(place_growing_output(session, step, first, numbers));
  for (int i = 0; i < GROW_VARIABLE_COUNT; i++)
    RETURN_IF_FAILED(set_variable(session, step, step->variables.at[i], numbers[i]));
  return TW_OK;
}

static tw_status add_command(tw_session *session, const plan_step *step) {
  plan_binding *binding = &session->binding;
  if (!binding_has_room(binding, step)) {
    /* What a device has been given cannot be taken back, so a long loop keeps only one list ahead of it. */
    RETURN_IF_FAILED(session->driver->finish(session->queue, &session->error));
    binding->list.has_sequel = true;
    RETURN_IF_FAILED(flush(session));
  }
  RETURN_IF_FAILED(binding_add_command(binding, step, &session->error));
  if (!session->observer || !binding->list.count) return TW_OK;
  const device_command command = binding->commands[0];
  RETURN_IF_FAILED(flush(session));
  return report_step(session, step, &command);
}

/* `*next` is the step after this one, unless this one jumps. */
static tw_status take_step(tw_session *session, const plan_step *step, uint32_t *next) {
  plan_binding *binding = &session->binding;
  values_evaluate(&binding->values, step->value_count);
  switch (step->tag) {
  case RECORD_ASSERT: return binding_check_assertion(binding, step, &session->error);
  case RECORD_READ: return read_variables(session, step);
  case RECORD_RESERVE: return reserve_space(session, step);
  case RECORD_GROW: return grow_output(session, step);
  case RECORD_ASSIGN: {
    const int64_t number = value_of(&binding->values, step->value);
    RETURN_IF_FAILED(binding_check_overflow(binding, &session->error));
    return set_variable(session, step, step->index, number);
  }
  case RECORD_JUMP:
    RETURN_IF_FAILED(check_stop(session));
    if (value_of(&binding->values, step->value) >= 0) *next = step->index;
    return binding_check_overflow(binding, &session->error);
  default: return add_command(session, step);
  }
}

/* What an earlier run left in them is not this run's. */
static void empty_late_spaces(tw_session *session) {
  const launch_plan *plan = session->loaded->plan;
  bound_space **spaces = session->binding.spaces;
  for (uint32_t i = 0; i < plan->arena_count; i++)
    if (plan->arenas[i].is_late) spaces[BUFFER_ARENA][i] = (bound_space){0};
  for (uint32_t i = 0; i < plan->output_count; i++)
    if (plan->outputs[i].is_late) spaces[BUFFER_OUTPUT][i] = (bound_space){0};
}

tw_status follow_steps(tw_session *session) {
  const launch_plan *plan = session->loaded->plan;
  plan_binding *binding = &session->binding;
  if (binding->holds_whole_run && !session->observer) return submit(session);
  binding_clear_list(binding);
  empty_late_spaces(session);
  for (uint32_t next = 0; next < plan->step_count;) {
    const plan_step *step = &plan->steps[next++];
    RETURN_IF_FAILED(take_step(session, step, &next));
  }
  binding->holds_whole_run = !plan->has_flow && !session->observer;
  return submit(session);
}
