#include "runtime/module/plan.h"

#include "runtime/dtype.h"
#include "runtime/host_memory.h"
#include "runtime/module/module.h"

#include <stdlib.h>

static tw_status fail_malformed(tw_error *out_error, uint32_t tag) {
  return error_set(out_error, TW_BAD_INPUT,
                   "the module is damaged: a record of kind %u is missing or malformed", tag);
}

static void read_dim(record_reader *fields, int64_t least, model_dim *dim) {
  dim->name = read_string(fields);
  dim->min = read_word(fields, least, INT64_MAX);
  dim->max = read_word(fields, dim->min, INT64_MAX);
  dim->divisor = read_word(fields, 1, INT64_MAX);
}

static void read_tensor(record_reader *fields, model_tensor *tensor) {
  tensor->name = read_string(fields);
  tensor->dtype = (int32_t)read_word(fields, 0, INT32_MAX);
  fields->is_bad |= !tensor_dtype_bytes(tensor->dtype);
}

static void read_input(record_reader *fields, model_interface *interface) {
  model_tensor *input = &interface->inputs[interface->input_count++];
  read_tensor(fields, input);
  input->axes = read_list(fields, -(int64_t)interface->dim_count, INT64_MAX);
  fields->is_bad |= input->axes.count > TW_MAX_RANK;
}

tw_status read_interface(record_reader section, model_interface *out_interface, tw_error *out_error) {
  uint32_t counts[RECORD_TAG_COUNT];
  RETURN_IF_FAILED(count_records(section, RECORD_DIM, RECORD_OUTPUT, counts, out_error));
  if (!NEW_ARRAY(out_interface->dims, counts[RECORD_DIM]) ||
      !NEW_ARRAY(out_interface->inputs, counts[RECORD_INPUT]) ||
      !NEW_ARRAY(out_interface->outputs, counts[RECORD_OUTPUT]))
    return error_out_of_memory(out_error);
  record_reader fields;
  for (uint32_t tag; next_record(&section, &tag, &fields);) {
    if (tag == RECORD_DIM) read_dim(&fields, 0, &out_interface->dims[out_interface->dim_count++]);
    if (tag == RECORD_INPUT) read_input(&fields, out_interface);
    if (tag == RECORD_OUTPUT) read_tensor(&fields, &out_interface->outputs[out_interface->output_count++]);
    if (fields.is_bad) return fail_malformed(out_error, tag);
  }
  return TW_OK;
}

void free_interface(model_interface *interface) {
  free(interface->dims);
  free(interface->inputs);
  free(interface->outputs);
}

static word_list read_indices(record_reader *fields, uint32_t count) {
  return read_list(fields, 0, (int64_t)count - 1);
}

static uint32_t read_section(record_reader *fields, const tw_module *module, section_kind kind) {
  uint32_t section = read_index(fields, module->section_count);
  fields->is_bad |= module->sections[section].entry.kind != kind;
  return section;
}

static void read_value(record_reader *fields, const tw_module *module, launch_plan *plan) {
  plan_value *value = &plan->values[plan->value_count];
  value->op = read_index(fields, VALUE_OP_COUNT);
  if (value->op == VALUE_CONSTANT) {
    value->left = read_word(fields, INT64_MIN, INT64_MAX);
  } else if (value->op == VALUE_DIM) {
    value->left = read_index(fields, module->interface.dim_count + plan->variable_count);
  } else {
    value->left = read_index(fields, plan->value_count);
    value->right = read_index(fields, plan->value_count);
  }
  plan->value_count++;
}

static void read_unit(record_reader *fields, const tw_module *module, launch_plan *plan) {
  uint32_t section = read_section(fields, module, SECTION_CODE);
  plan->unit_sections[plan->code.unit_count] = section;
  module_unit *unit = &plan->units[plan->code.unit_count++];
  unit->format = (uint32_t)read_word(fields, 0, UINT32_MAX);
  unit->needs = (uint32_t)read_word(fields, 0, UINT32_MAX);
  unit->data = section_data(module, section);
  unit->size = module->sections[section].entry.size;
}

static void read_kernel(record_reader *fields, launch_plan *plan) {
  plan_launch *launch = &plan->launches[plan->code.kernel_count];
  module_kernel *kernel = &plan->kernels[plan->code.kernel_count++];
  kernel->name = read_string(fields);
  kernel->unit = read_index(fields, plan->code.unit_count);
  kernel->offset = (uint64_t)read_word(fields, 0, (int64_t)plan->units[kernel->unit].size - 1);
  kernel->shared_bytes = (uint64_t)read_word(fields, 0, INT64_MAX / 2);
  kernel->threads = (uint32_t)read_word(fields, 1, INT32_MAX);
  kernel->buffer_count = (uint32_t)read_word(fields, 0, INT32_MAX);
  launch->grid = read_index(fields, plan->value_count);
  launch->guard = read_word(fields, -1, (int64_t)plan->value_count - 1);
  launch->scalars = read_indices(fields, plan->value_count);
  kernel->scalar_count = launch->scalars.count;
  kernel->is_persistent = fields->at < fields->end && read_word(fields, 0, 1);
  kernel->may_start_early = fields->at < fields->end && read_word(fields, 0, 1);
  kernel->takes_stop_flag = fields->at < fields->end && read_word(fields, 0, kernel->scalar_count > 0);
  kernel->cluster = fields->at < fields->end ? (uint32_t)read_word(fields, 1, 8) : 1;
  kernel->read_only = fields->at < fields->end ? (uint64_t)read_word(fields, 0, INT64_MAX) : 0;
  kernel->tensor_maps = plan->tensor_maps + plan->tensor_map_count;
}

static void read_tensor_map(record_reader *fields, launch_plan *plan) {
  fields->is_bad |= !plan->code.kernel_count;
  if (fields->is_bad) return;
  module_kernel *kernel = &plan->kernels[plan->code.kernel_count - 1];
  module_tensor_map *map = &plan->tensor_maps[plan->tensor_map_count++];
  fields->is_bad |= kernel->reads_scalar_table;
  kernel->tensor_map_count++;
  map->buffer = read_index(fields, kernel->buffer_count);
  map->first_scalar = read_index(fields, kernel->scalar_count);
  map->element_bytes = (uint32_t)read_word(fields, 1, 2);
  map->swizzle_bytes = (uint32_t)read_word(fields, 32, 128);
  const word_list box = read_list(fields, 1, 256);
  fields->is_bad |= box.count < 1 || box.count > MAX_TENSOR_MAP_RANK ||
                    (map->swizzle_bytes & (map->swizzle_bytes - 1)) ||
                    2 * box.count > kernel->scalar_count - map->first_scalar;
  for (; !fields->is_bad && map->rank < box.count; map->rank++)
    map->box[map->rank] = (uint32_t)box.at[map->rank];
}

static void read_scalar_table(record_reader *fields, launch_plan *plan) {
  fields->is_bad |= !plan->code.kernel_count;
  if (fields->is_bad) return;
  module_kernel *kernel = &plan->kernels[plan->code.kernel_count - 1];
  fields->is_bad |= !kernel->scalar_count || kernel->tensor_map_count;
  kernel->reads_scalar_table = plan->code.has_scalar_tables = true;
}

static void read_trial(record_reader *fields, launch_plan *plan) {
  fields->is_bad |= !plan->code.kernel_count;
  if (fields->is_bad) return;
  plan_trial *trial = &plan->trials[plan->trial_count++];
  trial->kernel = plan->code.kernel_count - 1;
  trial->instruction = read_string(fields);
  for (int side = 0; side < 2; side++) trial->is_unsigned[side] = read_word(fields, 0, 1);
  const module_kernel *kernel = &plan->kernels[trial->kernel];
  const plan_value *grid = &plan->values[plan->launches[trial->kernel].grid];
  fields->is_bad |=
      kernel->buffer_count != 2 || kernel->scalar_count || grid->op != VALUE_CONSTANT || grid->left < 1;
}

static void read_arena(record_reader *fields, launch_plan *plan) {
  plan_arena *arena = &plan->arenas[plan->arena_count++];
  arena->size = read_index(fields, plan->value_count);
  arena->max_bytes = read_word(fields, -1, INT64_MAX);
}

static void read_buffer(record_reader *fields, const tw_module *module, launch_plan *plan) {
  const uint32_t counts[BUFFER_SPACE_COUNT] = {[BUFFER_INPUT] = module->interface.input_count,
                                               [BUFFER_OUTPUT] = module->interface.output_count,
                                               [BUFFER_WEIGHT] = plan->weight_count,
                                               [BUFFER_ARENA] = plan->arena_count,
                                               [BUFFER_STATUS] = 1,
                                               [BUFFER_RUN_KEY] = plan->takes_run_key};
  plan_buffer *buffer = &plan->buffers[plan->buffer_count++];
  buffer->space = read_index(fields, BUFFER_SPACE_COUNT);
  buffer->index = read_index(fields, counts[buffer->space]);
  buffer->offset = read_index(fields, plan->value_count);
  buffer->size = read_index(fields, plan->value_count);
}

static void read_output_shape(record_reader *fields, launch_plan *plan) {
  word_list shape = read_indices(fields, plan->value_count);
  fields->is_bad |= shape.count > TW_MAX_RANK;
  plan->outputs[plan->output_count++].shape = shape;
}

/* So many buffers, with no count before them. */
static word_list read_buffers(record_reader *fields, const launch_plan *plan, uint32_t count) {
  const word_list buffers = {fields->at, count};
  for (uint32_t i = 0; i < count; i++) read_index(fields, plan->buffer_count);
  return buffers;
}

static void read_dispatch(record_reader *fields, launch_plan *plan, plan_step *step) {
  step->index = plan->dispatch_count++;
  step->kernels = read_indices(fields, plan->code.kernel_count);
  step->buffers = read_indices(fields, plan->buffer_count);
  step->text = read_string(fields);
  step->flops = read_index(fields, plan->value_count);
  step->bytes = read_index(fields, plan->value_count);
  fields->is_bad |= !step->kernels.count;
  for (uint32_t i = 0; i < step->kernels.count; i++)
    fields->is_bad |= plan->kernels[step->kernels.at[i]].buffer_count != step->buffers.count;
}

static void read_reservation(record_reader *fields, const tw_module *module, launch_plan *plan,
                             plan_step *step) {
  step->space = read_index(fields, BUFFER_SPACE_COUNT);
  const bool is_output = step->space == BUFFER_OUTPUT;
  step->index = read_index(fields, is_output ? module->interface.output_count : plan->arena_count);
  step->value = read_index(fields, plan->value_count);
  fields->is_bad |= !is_output && step->space != BUFFER_ARENA;
  *(is_output ? &plan->outputs[step->index].is_late : &plan->arenas[step->index].is_late) = true;
}

static void read_growth(record_reader *fields, const tw_module *module, launch_plan *plan, plan_step *step) {
  step->index = read_index(fields, module->interface.output_count);
  step->past = read_index(fields, module->interface.input_count);
  if (fields->is_bad) return;
  step->axis = (int32_t)read_index(fields, module->interface.inputs[step->past].axes.count);
  step->value = read_index(fields, plan->value_count);
  step->variables = read_indices(fields, plan->variable_count);
  fields->is_bad |= step->variables.count != GROW_VARIABLE_COUNT;
  plan->outputs[step->index].is_late = true;
  plan->outputs[step->index].growth = step;
}

static void read_tally(record_reader *fields, const model_interface *interface, plan_step *step) {
  plan_tally *tally = &step->tally;
  tally->is_known = true;
  tally->input = read_index(fields, interface->input_count);
  tally->sums_rows = read_word(fields, 0, 1);
  tally->takes_greatest = read_word(fields, 0, 1);
  tally->offset = (int32_t)read_word(fields, INT32_MIN, INT32_MAX);
  fields->is_bad = fields->is_bad || step->variables.count != 1 ||
                   tensor_dtype_bytes(interface->inputs[tally->input].dtype) == 2;
}

static void read_step(record_reader *fields, record_tag tag, const tw_module *module, launch_plan *plan) {
  plan_step *step = &plan->steps[plan->step_count++];
  *step = (plan_step){.tag = tag, .text = "", .value_count = plan->value_count};
  plan->has_flow |= is_flow(tag);
  switch (tag) {
  case RECORD_ASSERT:
    step->value = read_index(fields, plan->value_count);
    step->text = read_string(fields);
    break;
  case RECORD_COPY: step->buffers = read_buffers(fields, plan, 2); break;
  case RECORD_READ:
    step->buffers = read_buffers(fields, plan, 1);
    step->variables = read_indices(fields, plan->variable_count);
    step->text = read_string(fields);
    if (fields->at < fields->end) read_tally(fields, &module->interface, step);
    break;
  case RECORD_ASSIGN:
    step->index = read_index(fields, plan->variable_count);
    step->value = read_index(fields, plan->value_count);
    break;
  case RECORD_JUMP:
    step->value = read_index(fields, plan->value_count);
    step->index = read_index(fields, UINT32_MAX);
    break;
  case RECORD_RESERVE: read_reservation(fields, module, plan, step); break;
  case RECORD_GROW: read_growth(fields, module, plan, step); break;
  default: read_dispatch(fields, plan, step);
  }
}

static void read_plan_record(record_reader *fields, uint32_t tag, const tw_module *module,
                             launch_plan *plan) {
  switch (tag) {
  case RECORD_TARGET:
    plan->code.target = read_string(fields);
    plan->device = read_string(fields);
    break;
  case RECORD_VALUE: read_value(fields, module, plan); break;
  case RECORD_UNIT: read_unit(fields, module, plan); break;
  case RECORD_KERNEL: read_kernel(fields, plan); break;
  case RECORD_TENSOR_MAP: read_tensor_map(fields, plan); break;
  case RECORD_SCALAR_TABLE: read_scalar_table(fields, plan); break;
  case RECORD_TRIAL: read_trial(fields, plan); break;
  case RECORD_WEIGHT:
    plan->weight_sections[plan->weight_count++] = read_section(fields, module, SECTION_WEIGHT);
    break;
  case RECORD_RUN_KEY: plan->takes_run_key = true; break;
  case RECORD_INDEX_REPORTS: plan->reports_indices = true; break;
  case RECORD_ARENA: read_arena(fields, plan); break;
  case RECORD_MESSAGE: plan->messages[plan->message_count++] = read_string(fields); break;
  case RECORD_BUFFER: read_buffer(fields, module, plan); break;
  case RECORD_OUTPUT_SHAPE: read_output_shape(fields, plan); break;
  case RECORD_VARIABLE: read_dim(fields, INT64_MIN, &plan->variables[plan->variable_count++]); break;
  default:
    if (is_step(tag)) read_step(fields, tag, module, plan);
  }
}

static bool allocate_plan(launch_plan *plan, const uint32_t *counts) {
  size_t steps = 0;
  for (uint32_t tag = 0; tag < RECORD_TAG_COUNT; tag++) steps += is_step(tag) ? counts[tag] : 0;
  return NEW_ARRAY(plan->units, counts[RECORD_UNIT]) && NEW_ARRAY(plan->unit_sections, counts[RECORD_UNIT]) &&
         NEW_ARRAY(plan->kernels, counts[RECORD_KERNEL]) &&
         NEW_ARRAY(plan->tensor_maps, counts[RECORD_TENSOR_MAP]) &&
         NEW_ARRAY(plan->launches, counts[RECORD_KERNEL]) &&
         NEW_ARRAY(plan->weight_sections, counts[RECORD_WEIGHT]) &&
         NEW_ARRAY(plan->values, counts[RECORD_VALUE]) && NEW_ARRAY(plan->buffers, counts[RECORD_BUFFER]) &&
         NEW_ARRAY(plan->arenas, counts[RECORD_ARENA]) && NEW_ARRAY(plan->messages, counts[RECORD_MESSAGE]) &&
         NEW_ARRAY(plan->outputs, counts[RECORD_OUTPUT_SHAPE]) &&
         NEW_ARRAY(plan->variables, counts[RECORD_VARIABLE]) &&
         NEW_ARRAY(plan->trials, counts[RECORD_TRIAL]) && NEW_ARRAY(plan->steps, steps);
}

tw_status read_plan(const tw_module *module, record_reader section, launch_plan *out_plan,
                    tw_error *out_error) {
  uint32_t counts[RECORD_TAG_COUNT];
  RETURN_IF_FAILED(count_records(section, RECORD_TARGET, RECORD_TAG_COUNT - 1, counts, out_error));
  if (counts[RECORD_TARGET] != 1) return fail_malformed(out_error, RECORD_TARGET);
  if (counts[RECORD_OUTPUT_SHAPE] != module->interface.output_count)
    return fail_malformed(out_error, RECORD_OUTPUT_SHAPE);
  if (!allocate_plan(out_plan, counts)) return error_out_of_memory(out_error);
  out_plan->code.units = out_plan->units;
  out_plan->code.kernels = out_plan->kernels;
  record_reader fields;
  for (uint32_t tag; next_record(&section, &tag, &fields);) {
    read_plan_record(&fields, tag, module, out_plan);
    if (fields.is_bad) return fail_malformed(out_error, tag);
  }
  for (const plan_step *step = out_plan->steps; step < out_plan->steps + out_plan->step_count; step++)
    if ((step->tag == RECORD_JUMP && step->index > out_plan->step_count) ||
        (step->tag == RECORD_GROW && (uint32_t)step->axis >= out_plan->outputs[step->index].shape.count))
      return fail_malformed(out_error, step->tag);
  return TW_OK;
}

void free_plan(launch_plan *plan) {
  free(plan->units);
  free(plan->unit_sections);
  free(plan->kernels);
  free(plan->tensor_maps);
  free(plan->launches);
  free(plan->weight_sections);
  free(plan->values);
  free(plan->buffers);
  free(plan->arenas);
  free(plan->messages);
  free(plan->outputs);
  free(plan->variables);
  free(plan->steps);
  free(plan->trials);
}
