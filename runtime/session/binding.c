#include "runtime/session/binding.h"

#include "runtime/dtype.h"
#include "runtime/host_memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Many turns of a loop go to the device as one list, which on a card is one graph. */
enum { LOOP_COMMANDS = 1024, LOOP_ARGUMENTS = 8 * LOOP_COMMANDS };

static size_t most_scalars(const launch_plan *plan, const plan_step *step) {
  size_t most = 0;
  for (uint32_t i = 0; i < step->kernels.count; i++)
    if (plan->kernels[step->kernels.at[i]].scalar_count > most)
      most = plan->kernels[step->kernels.at[i]].scalar_count;
  return most;
}

static bool create_list(const launch_plan *plan, plan_binding *binding) {
  binding->command_capacity = (size_t)plan->step_count + (plan->has_flow ? LOOP_COMMANDS : 0);
  binding->buffer_capacity = binding->scalar_capacity = plan->has_flow ? LOOP_ARGUMENTS : 0;
  for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    binding->buffer_capacity += step->buffers.count;
    binding->scalar_capacity += most_scalars(plan, step);
  }
  binding->list.commands = NEW_ARRAY(binding->commands, binding->command_capacity);
  binding->list.scalars = NEW_ARRAY(binding->scalars, binding->scalar_capacity);
  return binding->commands && binding->scalars && NEW_ARRAY(binding->steps, binding->command_capacity) &&
         NEW_ARRAY(binding->buffers, binding->buffer_capacity) &&
         NEW_ARRAY(binding->sizes, binding->buffer_capacity);
}

tw_status binding_create(const tw_module *module, const loaded_program *loaded, plan_binding *out_binding,
                         tw_error *out_error) {
  const launch_plan *plan = loaded->plan;
  const model_interface *interface = &module->interface;
  out_binding->interface = interface;
  out_binding->loaded = loaded;
  bound_space **spaces = out_binding->spaces;
  if (!values_create(plan, interface->dim_count, &out_binding->values) || !create_list(plan, out_binding) ||
      !NEW_ARRAY(spaces[BUFFER_INPUT], interface->input_count) ||
      !NEW_ARRAY(spaces[BUFFER_OUTPUT], interface->output_count) ||
      !NEW_ARRAY(spaces[BUFFER_WEIGHT], plan->weight_count) ||
      !NEW_ARRAY(spaces[BUFFER_ARENA], plan->arena_count) || !NEW_ARRAY(spaces[BUFFER_STATUS], 1) ||
      !NEW_ARRAY(spaces[BUFFER_RUN_KEY], 1) || !NEW_ARRAY(out_binding->is_built, plan->code.kernel_count))
    return error_out_of_memory(out_error);
  for (uint32_t i = 0; loaded->weights && i < plan->weight_count; i++)
    spaces[BUFFER_WEIGHT][i] = (bound_space){.place = loaded->weights[i],
                                             .size = module->sections[plan->weight_sections[i]].entry.size};
  spaces[BUFFER_STATUS]->size = STATUS_BYTES;
  spaces[BUFFER_RUN_KEY]->size = sizeof(uint64_t);
  return TW_OK;
}

void binding_free(plan_binding *binding) {
  values_free(&binding->values);
  free(binding->commands);
  free(binding->steps);
  free(binding->is_built);
  free(binding->buffers);
  free(binding->sizes);
  free(binding->scalars);
  for (int space = 0; space < BUFFER_SPACE_COUNT; space++) free(binding->spaces[space]);
}

static const char *input_with_dim(const model_interface *interface, uint32_t dim) {
  for (uint32_t i = 0; i < interface->input_count; i++)
    for (uint32_t axis = 0; axis < interface->inputs[i].axes.count; axis++)
      if (interface->inputs[i].axes.at[axis] == -1 - (int64_t)dim) return interface->inputs[i].name;
  return "";
}

/* A name is listed again for each input in which it has another size. */
static tw_status fail_at_dims(plan_binding *binding, const char *message, tw_error *out_error) {
  const model_dim *named = binding->interface->dims;
  const int64_t *sizes = binding->values.dims;
  char dims[TW_MAX_MESSAGE / 4] = "";
  size_t length = 0;
  for (uint32_t i = 0; i < binding->interface->dim_count && length < sizeof dims; i++) {
    uint32_t first = 0;
    while (strcmp(named[first].name, named[i].name) != 0) first++;
    if (first < i && sizes[first] == sizes[i]) continue;
    length += (size_t)snprintf(dims + length, sizeof dims - length, "%s%s = %" PRId64 "%s%s",
                               i ? ", " : " (where ", named[i].name, sizes[i], first < i ? " in " : "",
                               first < i ? input_with_dim(binding->interface, i) : "");
  }
  const char *cause = binding->values.gave_overflow ? "the inputs are too large: a size overflows; " : "";
  binding->values.gave_overflow = false;
  return error_set(out_error, TW_BAD_INPUT, "%s%s%s%s", cause, message, dims, length ? ")" : "");
}

static tw_status check_size(plan_binding *binding, bool is_valid, tw_error *out_error) {
  if (is_valid && !binding->values.gave_overflow) return TW_OK;
  return fail_at_dims(binding, "the model cannot take these shapes: a tensor's size is negative or too large",
                      out_error);
}

tw_status binding_check_overflow(plan_binding *binding, tw_error *out_error) {
  return check_size(binding, true, out_error);
}

tw_status binding_check_assertion(plan_binding *binding, const plan_step *step, tw_error *out_error) {
  const bool holds = value_of(&binding->values, step->value) >= 0;
  return holds && !binding->values.gave_overflow ? TW_OK : fail_at_dims(binding, step->text, out_error);
}

/* False where the size is negative or overflows. */
static bool scale_size(int64_t *bytes, int64_t size) {
  return size >= 0 && !__builtin_mul_overflow(*bytes, size, bytes);
}

/* Later values wait for their steps. A decoder has thousands, and its first read would spoil most of them. */
static int64_t evaluated(plan_binding *binding, int64_t id) {
  if (binding->loaded->plan->values[id].op != VALUE_CONSTANT)
    values_evaluate(&binding->values, (uint32_t)id + 1);
  return value_of(&binding->values, id);
}

tw_status binding_size_space(plan_binding *binding, buffer_space space, uint32_t index, tw_error *out_error) {
  const launch_plan *plan = binding->loaded->plan;
  int64_t bytes = 1;
  bool is_valid = true;
  if (space == BUFFER_INPUT) {
    const word_list axes = binding->interface->inputs[index].axes;
    bytes = tensor_dtype_bytes(binding->interface->inputs[index].dtype);
    for (const int64_t *axis = axes.at; axis < axes.at + axes.count; axis++)
      is_valid &= scale_size(&bytes, *axis < 0 ? binding->values.dims[-1 - *axis] : *axis);
  } else if (space == BUFFER_OUTPUT) {
    const word_list shape = plan->outputs[index].shape;
    bytes = tensor_dtype_bytes(binding->interface->outputs[index].dtype);
    for (uint32_t axis = 0; axis < shape.count; axis++)
      is_valid &= scale_size(&bytes, evaluated(binding, shape.at[axis]));
  } else {
    is_valid = scale_size(&bytes, evaluated(binding, plan->arenas[index].size));
  }
  binding->spaces[space][index].size = is_valid ? (uint64_t)bytes : 0;
  return check_size(binding, is_valid, out_error);
}

static tw_status size_early_spaces(plan_binding *binding, tw_error *out_error) {
  const launch_plan *plan = binding->loaded->plan;

  for (uint32_t i = 0; i < binding->interface->output_count; i++)
    if (!plan->outputs[i].is_late) RETURN_IF_FAILED(binding_size_space(binding, BUFFER_OUTPUT, i, out_error));
  for (uint32_t i = 0; i < plan->arena_count; i++)
    if (!plan->arenas[i].is_late) RETURN_IF_FAILED(binding_size_space(binding, BUFFER_ARENA, i, out_error));
  return TW_OK;
}

tw_status binding_set_dims(plan_binding *binding, const int64_t *dims, tw_error *out_error) {
  const launch_plan *plan = binding->loaded->plan;
  for (uint32_t i = 0; i < binding->interface->dim_count; i++)
    binding->has_dims &= !values_set(&binding->values, i, dims[i]);
  binding->values.gave_overflow = false;
  if (binding->has_dims) return TW_OK;
  binding->holds_whole_run = false;
  for (uint32_t i = 0; i < binding->interface->input_count; i++)
    RETURN_IF_FAILED(binding_size_space(binding, BUFFER_INPUT, i, out_error));
  for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count && !is_flow(step->tag);
       step++) {
    if (step->tag != RECORD_ASSERT) continue;
    values_evaluate(&binding->values, step->value_count);
    RETURN_IF_FAILED(binding_check_assertion(binding, step, out_error));
  }
  RETURN_IF_FAILED(size_early_spaces(binding, out_error));
  binding->has_dims = true;
  return TW_OK;
}

void binding_place(plan_binding *binding, buffer_space space, uint32_t index, device_buffer place) {
  device_buffer *old = &binding->spaces[space][index].place;
  binding->holds_whole_run &= old->handle == place.handle && old->offset == place.offset;
  *old = place;
  binding->spaces[space][index].part_count = 0;
}

tw_status binding_find_buffer(plan_binding *binding, int64_t buffer, bound_space *out_buffer,
                              tw_error *out_error) {
  const plan_buffer *part = &binding->loaded->plan->buffers[buffer];
  bound_space whole = binding->spaces[part->space][part->index];
  const uint64_t size = (uint64_t)value_of(&binding->values, part->size);
  uint64_t offset = size ? (uint64_t)value_of(&binding->values, part->offset) : 0;
  whole.size += whole.spare;
  if (whole.part_count) {
    const arena_part *holder = &whole.parts[whole.part_count - 1];
    while (holder->start > offset) holder--;
    whole = (bound_space){.place.handle = holder->handle, .size = holder->size};
    offset -= holder->start;
  }
  *out_buffer = (bound_space){.place = {whole.place.handle, whole.place.offset + offset}, .size = size};
  return check_size(binding, size <= whole.size && offset <= whole.size - size, out_error);
}

void binding_clear_list(plan_binding *binding) {
  binding->list.count = binding->buffer_count = binding->scalar_count = 0;
  binding->list.version++;
  binding->holds_whole_run = binding->list.has_sequel = false;
}

bool binding_has_room(const plan_binding *binding, const plan_step *step) {
  return binding->list.count < binding->command_capacity &&
         binding->buffer_count + step->buffers.count <= binding->buffer_capacity &&
         binding->scalar_count + most_scalars(binding->loaded->plan, step) <= binding->scalar_capacity;
}

static bool has_fallback(const loaded_program *loaded, const plan_step *step, uint32_t position) {
  for (uint32_t i = position + 1; i < step->kernels.count; i++)
    if (loaded->can_launch[step->kernels.at[i]] && loaded->plan->launches[step->kernels.at[i]].guard < 0)
      return true;
  return false;
}

/* The variant that a dispatch takes unless the driver refuses it. A guard of a later step may be out of date.
 */
static int64_t likely_variant(const plan_binding *binding, const plan_step *step) {
  for (const int64_t *kernel = step->kernels.at;; kernel++) {
    const int64_t guard = binding->loaded->plan->launches[*kernel].guard;
    if (binding->loaded->can_launch[*kernel] && (guard < 0 || binding->values.numbers[guard] >= 0))
      return *kernel;
  }
}

/* Shapes that call for one new variant call for many, which are built faster together. Loading the program
 * built those without a guard. */
static tw_status build_ahead(plan_binding *binding, const plan_step *step, tw_error *out_error) {
  const loaded_program *loaded = binding->loaded;
  if (!loaded->driver->build_kernels) return TW_OK;
  const int64_t first = likely_variant(binding, step);
  if (binding->is_built[first] || loaded->plan->launches[first].guard < 0) return TW_OK;
  values_evaluate(&binding->values, loaded->plan->value_count);
  for (; step < loaded->plan->steps + loaded->plan->step_count; step++)
    if (step->tag == RECORD_DISPATCH) binding->is_built[likely_variant(binding, step)] = true;
  const tw_status status =
      loaded->driver->build_kernels(loaded->program, binding->is_built, binding->list.stop, out_error);
  if (status == TW_OK || status == TW_UNSUPPORTED) return TW_OK;
  memset(binding->is_built, 0, loaded->plan->code.kernel_count * sizeof *binding->is_built);
  return status;
}

/* Loading the program made sure that there is one. */
static uint32_t choose_variant(plan_binding *binding, const plan_step *step) {
  const loaded_program *loaded = binding->loaded;
  for (uint32_t i = 0;; i++) {
    const uint32_t kernel = (uint32_t)step->kernels.at[i];
    const int64_t guard = loaded->plan->launches[kernel].guard;
    if (!loaded->can_launch[kernel] || (guard >= 0 && value_of(&binding->values, guard) < 0)) continue;
    if (!loaded->driver->accepts_kernel || !has_fallback(loaded, step, i) ||
        loaded->driver->accepts_kernel(loaded->program, kernel))
      return kernel;
  }
}

/* Its overflow fails no run. */
static int64_t estimate_of(const plan_binding *binding, value_id id) {
  const int64_t number = binding->values.numbers[id];
  return binding->values.overflows[id] ? INT64_MAX : number > 0 ? number : 0;
}

tw_status binding_add_command(plan_binding *binding, const plan_step *step, tw_error *out_error) {
  device_buffer *buffers = binding->buffers + binding->buffer_count;
  int64_t *scalars = binding->scalars + binding->scalar_count;
  uint64_t *sizes = binding->sizes + binding->buffer_count;
  device_command command = {.kind = COMMAND_COPY, .buffers = buffers, .scalars = scalars, .sizes = sizes};
  int64_t count = INT64_MAX;
  for (uint32_t i = 0; i < step->buffers.count; i++) {
    bound_space buffer;
    RETURN_IF_FAILED(binding_find_buffer(binding, step->buffers.at[i], &buffer, out_error));
    buffers[i] = buffer.place;
    sizes[i] = buffer.size;
    if (buffer.size < (uint64_t)count) count = (int64_t)buffer.size;
  }
  word_list launch_scalars = {0};
  if (step->tag == RECORD_DISPATCH) {
    RETURN_IF_FAILED(build_ahead(binding, step, out_error));
    command.kind = COMMAND_LAUNCH;
    command.kernel = choose_variant(binding, step);
    const plan_launch *launch = &binding->loaded->plan->launches[command.kernel];
    count = value_of(&binding->values, launch->grid);
    launch_scalars = launch->scalars;
  }
  for (uint32_t i = 0; i < launch_scalars.count; i++)
    scalars[i] = value_of(&binding->values, launch_scalars.at[i]);
  RETURN_IF_FAILED(binding_check_overflow(binding, out_error));
  if (count <= 0) return TW_OK;
  command.count = (uint64_t)count;
  command.flops = step->tag == RECORD_DISPATCH ? estimate_of(binding, step->flops) : 0;
  command.bytes = step->tag == RECORD_DISPATCH ? estimate_of(binding, step->bytes) : count;
  binding->buffer_count += step->buffers.count;
  /* The later commands' scalars lie in the same place whichever variant this is. */
  binding->scalar_count += most_scalars(binding->loaded->plan, step);
  binding->steps[binding->list.count] = step;
  binding->commands[binding->list.count++] = command;
  return TW_OK;
}
