#include "runtime/session/binding.h"

#include "runtime/dtype.h"
#include "runtime/host_memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

tw_status binding_create(const tw_module *module, const loaded_program *loaded, plan_binding *out_binding,
                         tw_error *out_error) {
  const launch_plan *plan = loaded->plan;
  const model_interface *interface = &module->interface;
  size_t buffer_count = 0, scalar_count = 0;
  for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    buffer_count += step->buffers.count;
    for (uint32_t i = 0; i < step->kernels.count; i++)
      scalar_count += plan->kernels[step->kernels.at[i]].scalar_count;
  }
  out_binding->interface = interface;
  out_binding->loaded = loaded;
  bound_space **spaces = out_binding->spaces;
  if (!NEW_ARRAY(out_binding->dims, interface->dim_count) ||
      !NEW_ARRAY(out_binding->values, plan->value_count) ||
      !NEW_ARRAY(out_binding->commands, plan->step_count) ||
      !NEW_ARRAY(out_binding->steps, plan->step_count) || !NEW_ARRAY(out_binding->buffers, buffer_count) ||
      !NEW_ARRAY(out_binding->scalars, scalar_count) ||
      !NEW_ARRAY(spaces[BUFFER_INPUT], interface->input_count) ||
      !NEW_ARRAY(spaces[BUFFER_OUTPUT], interface->output_count) ||
      !NEW_ARRAY(spaces[BUFFER_WEIGHT], plan->weight_count) ||
      !NEW_ARRAY(spaces[BUFFER_ARENA], plan->arena_count) || !NEW_ARRAY(spaces[BUFFER_STATUS], 1))
    return error_out_of_memory(out_error);
  out_binding->list.commands = out_binding->commands;
  for (uint32_t i = 0; i < plan->weight_count; i++)
    spaces[BUFFER_WEIGHT][i] =
        (bound_space){loaded->weights[i], module->sections[plan->weight_sections[i]].entry.size};
  spaces[BUFFER_STATUS]->size = sizeof(int32_t);
  return TW_OK;
}

void binding_free(plan_binding *binding) {
  free(binding->dims);
  free(binding->values);
  free(binding->commands);
  free(binding->steps);
  free(binding->buffers);
  free(binding->scalars);
  for (int space = 0; space < BUFFER_SPACE_COUNT; space++) free(binding->spaces[space]);
}

static tw_status fail_at_dims(const plan_binding *binding, tw_status status, const char *message,
                              tw_error *out_error) {
  char dims[TW_MAX_MESSAGE / 4] = "";
  size_t length = 0;
  for (uint32_t i = 0; i < binding->interface->dim_count && length < sizeof dims; i++)
    length += (size_t)snprintf(dims + length, sizeof dims - length, "%s%s = %" PRId64, i ? ", " : " (where ",
                               binding->interface->dims[i].name, binding->dims[i]);
  return error_set(out_error, status, "%s%s%s", message, dims, length ? ")" : "");
}

/* False on overflow. */
static bool apply(value_op op, int64_t left, int64_t right, int64_t *out_value) {
  const int64_t divisor = right < 1 ? 1 : right;
  switch (op) {
  case VALUE_ADD: return !__builtin_add_overflow(left, right, out_value);
  case VALUE_MUL: return !__builtin_mul_overflow(left, right, out_value);
  case VALUE_DIV: *out_value = left / divisor - (left % divisor < 0); return true;
  case VALUE_MOD: *out_value = left % divisor + (left % divisor < 0 ? divisor : 0); return true;
  case VALUE_MIN: *out_value = left < right ? left : right; return true;
  default: *out_value = left > right ? left : right; return true;
  }
}

static bool evaluate_values(plan_binding *binding) {
  const launch_plan *plan = binding->loaded->plan;
  int64_t *values = binding->values;
  for (uint32_t i = 0; i < plan->value_count; i++) {
    const plan_value *value = &plan->values[i];
    if (value->op == VALUE_CONSTANT)
      values[i] = value->left;
    else if (value->op == VALUE_DIM)
      values[i] = binding->dims[value->left];
    else if (!apply(value->op, values[value->left], values[value->right], &values[i]))
      return false;
  }
  return true;
}

/* False where the size is negative or overflows. */
static bool scale_size(int64_t *bytes, int64_t size) {
  return size >= 0 && !__builtin_mul_overflow(*bytes, size, bytes);
}

static bool size_spaces(plan_binding *binding) {
  const launch_plan *plan = binding->loaded->plan;
  const model_interface *interface = binding->interface;
  bool is_valid = true;
  for (uint32_t i = 0; i < interface->input_count; i++) {
    int64_t bytes = tensor_dtype_bytes(interface->inputs[i].dtype);
    const word_list axes = interface->inputs[i].axes;
    for (const int64_t *axis = axes.at; axis < axes.at + axes.count; axis++)
      is_valid &= scale_size(&bytes, *axis < 0 ? binding->dims[-1 - *axis] : *axis);
    binding->spaces[BUFFER_INPUT][i].size = (uint64_t)bytes;
  }
  for (uint32_t i = 0; i < interface->output_count; i++) {
    int64_t bytes = tensor_dtype_bytes(interface->outputs[i].dtype);
    for (uint32_t axis = 0; axis < plan->output_shapes[i].count; axis++)
      is_valid &= scale_size(&bytes, binding->values[plan->output_shapes[i].at[axis]]);
    binding->spaces[BUFFER_OUTPUT][i].size = (uint64_t)bytes;
  }
  for (uint32_t i = 0; i < plan->arena_count; i++) {
    is_valid &= binding->values[plan->arenas[i].size] >= 0;
    binding->spaces[BUFFER_ARENA][i].size = (uint64_t)binding->values[plan->arenas[i].size];
  }
  return is_valid;
}

static bool buffers_fit(const plan_binding *binding) {
  const launch_plan *plan = binding->loaded->plan;
  for (const plan_buffer *buffer = plan->buffers; buffer < plan->buffers + plan->buffer_count; buffer++) {
    uint64_t offset = (uint64_t)binding->values[buffer->offset],
             size = (uint64_t)binding->values[buffer->size];
    uint64_t limit = binding->spaces[buffer->space][buffer->index].size;
    if (size && (size > limit || offset > limit - size)) return false;
  }
  return true;
}

/* Loading the program made sure that there is one. */
static uint32_t choose_variant(const plan_binding *binding, const plan_step *step) {
  for (const int64_t *kernel = step->kernels.at;; kernel++) {
    int64_t guard = binding->loaded->plan->launches[*kernel].guard;
    if (binding->loaded->can_launch[*kernel] && (guard < 0 || binding->values[guard] >= 0))
      return (uint32_t)*kernel;
  }
}

static int64_t bytes_to_copy(const plan_binding *binding, const plan_step *step) {
  const plan_buffer *buffers = binding->loaded->plan->buffers;
  int64_t from = binding->values[buffers[step->buffers.at[0]].size];
  int64_t to = binding->values[buffers[step->buffers.at[1]].size];
  return from < to ? from : to;
}

static void list_commands(plan_binding *binding) {
  const launch_plan *plan = binding->loaded->plan;
  device_buffer *buffers = binding->buffers;
  int64_t *scalars = binding->scalars;
  binding->list.count = 0;
  for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (step->tag == RECORD_ASSERT) continue;
    device_command command = {.kind = COMMAND_COPY, .buffers = buffers, .scalars = scalars};
    int64_t count;
    if (step->tag == RECORD_COPY) {
      count = bytes_to_copy(binding, step);
    } else {
      command.kind = COMMAND_LAUNCH;
      command.kernel = choose_variant(binding, step);
      const plan_launch *launch = &plan->launches[command.kernel];
      count = binding->values[launch->grid];
      for (uint32_t i = 0; i < launch->scalars.count; i++)
        *scalars++ = binding->values[launch->scalars.at[i]];
    }
    if (count <= 0) continue;
    command.count = (uint64_t)count;
    buffers += step->buffers.count;
    binding->steps[binding->list.count] = step;
    binding->commands[binding->list.count++] = command;
  }
}

tw_status binding_evaluate(plan_binding *binding, const int64_t *dims, tw_error *out_error) {
  const launch_plan *plan = binding->loaded->plan;
  const size_t dim_bytes = binding->interface->dim_count * sizeof *dims;
  if (binding->is_evaluated && memcmp(binding->dims, dims, dim_bytes) == 0) return TW_OK;
  binding->is_evaluated = binding->is_placed = false;
  memcpy(binding->dims, dims, dim_bytes);
  if (!evaluate_values(binding))
    return fail_at_dims(binding, TW_BAD_INPUT, "the inputs are too large: a size overflows", out_error);
  for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
    if (step->tag == RECORD_ASSERT && binding->values[step->condition] < 0)
      return fail_at_dims(binding, TW_BAD_INPUT, step->text, out_error);
  if (!size_spaces(binding) || !buffers_fit(binding))
    return fail_at_dims(binding, TW_BAD_INPUT,
                        "the model cannot take these shapes: a tensor's size is negative or too large",
                        out_error);
  list_commands(binding);
  binding->is_evaluated = true;
  return TW_OK;
}

void binding_place(plan_binding *binding, buffer_space space, uint32_t index, device_buffer place) {
  device_buffer *old = &binding->spaces[space][index].place;
  binding->is_placed &= old->handle == place.handle && old->offset == place.offset;
  *old = place;
}

const command_list *binding_commands(plan_binding *binding) {
  if (binding->is_placed) return &binding->list;
  device_buffer *placed = binding->buffers;
  for (size_t i = 0; i < binding->list.count; i++) {
    const word_list buffers = binding->steps[i]->buffers;
    for (uint32_t j = 0; j < buffers.count; j++, placed++) {
      const plan_buffer *buffer = &binding->loaded->plan->buffers[buffers.at[j]];
      *placed = binding->spaces[buffer->space][buffer->index].place;
      if (binding->values[buffer->size]) placed->offset += (uint64_t)binding->values[buffer->offset];
    }
  }
  binding->is_placed = true;
  binding->list.version++;
  return &binding->list;
}
