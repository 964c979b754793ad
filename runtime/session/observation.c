/* Looking into a run: the time of each step, and its buffers once it has finished. */
#include "runtime/host_memory.h"
#include "runtime/session/session.h"

#include <string.h>

static const char *kernel_name(const tw_session *session, const device_command *command) {
  return command->kind == COMMAND_COPY ? "copy" : session->loaded->plan->kernels[command->kernel].name;
}

static uint32_t position_of(const tw_session *session, const plan_step *step) {
  return (uint32_t)(step - session->loaded->plan->steps);
}

uint64_t session_arena_bytes(const tw_session *session) {
  uint64_t total = 0;
  for (uint32_t i = 0; i < session->loaded->plan->arena_count; i++)
    total += session->binding.spaces[BUFFER_ARENA][i].size;
  return total;
}

tw_status session_set_profiling(tw_session *session, bool is_on, tw_error *out_error) {
  const uint32_t steps = session->loaded->plan->step_count;
  if ((!session->milliseconds && !NEW_ARRAY(session->milliseconds, session->binding.command_capacity)) ||
      (!session->profile && !NEW_ARRAY(session->profile, steps)) ||
      (!session->profile_of_step && !NEW_ARRAY(session->profile_of_step, steps)))
    return error_out_of_memory(out_error);
  session->is_profiling = is_on;
  return TW_OK;
}

void clear_profile(tw_session *session) {
  if (session->profile_count)
    memset(session->profile_of_step, 0, session->loaded->plan->step_count * sizeof(dispatch_profile *));
  session->profile_count = 0;
}

/* In a loop, work is counted at the sizes of the latest turn. */
void record_profile(tw_session *session) {
  const plan_binding *binding = &session->binding;
  for (size_t i = 0; i < binding->list.count; i++) {
    const device_command *command = &binding->commands[i];
    const plan_step *step = binding->steps[i];
    dispatch_profile **known = &session->profile_of_step[position_of(session, step)];
    if (!*known) {
      *known = &session->profile[session->profile_count++];
      **known = (dispatch_profile){
          .step = position_of(session, step), .kernel = kernel_name(session, command), .nodes = step->text};
    }
    dispatch_profile *entry = *known;
    entry->milliseconds += session->milliseconds[i];
    if (command->kind == COMMAND_COPY) {
      entry->bytes += 2 * (int64_t)command->count;
      continue;
    }
    (void)__builtin_add_overflow(entry->flops, binding->values.numbers[step->flops], &entry->flops);
    (void)__builtin_add_overflow(entry->bytes, binding->values.numbers[step->bytes], &entry->bytes);
    entry->workgroups += (int64_t)command->count;
  }
}

size_t session_profile(const tw_session *session, const dispatch_profile **out_dispatches) {
  *out_dispatches = session->profile;
  return session->profile_count;
}

void session_observe(tw_session *session, step_observer *observer, void *state) {
  session->observer = observer;
  session->observer_state = state;
}

tw_status report_step(tw_session *session, const plan_step *step, const device_command *command) {

  const observed_step observed = {.step = position_of(session, step),
                                  .dispatch = step->tag == RECORD_DISPATCH ? (int64_t)step->index : -1,
                                  .kernel = kernel_name(session, command),
                                  .nodes = step->text,
                                  .buffer_count = step->buffers.count};
  RETURN_IF_FAILED(session->driver->finish(session->queue, &session->error));
  session->observed = step;
  return session->observer(session->observer_state, session, &observed, &session->error);
}

/* The step has run, so its buffers are known to fit. */
static bound_space observed_buffer(tw_session *session, size_t position) {
  bound_space buffer;
  binding_find_buffer(&session->binding, session->observed->buffers.at[position], &buffer, NULL);
  return buffer;
}

uint64_t observed_buffer_bytes(tw_session *session, size_t position) {
  return observed_buffer(session, position).size;
}

tw_status read_observed_buffer(tw_session *session, size_t position, void *to, tw_error *out_error) {
  const bound_space buffer = observed_buffer(session, position);
  if (!buffer.size) return TW_OK;
  RETURN_IF_FAILED(session->driver->read(session->queue, to, buffer.place, buffer.size, out_error));
  return session->driver->finish(session->queue, out_error);
}
