/* What a run needs of a device's memory whatever its inputs, so that a device without it can be passed over.
 */
#include "runtime/host_memory.h"
#include "runtime/session/session.h"

static void add_spaces(const bound_space *spaces, uint32_t count, bool is_divisible, memory_need *need) {
  for (const bound_space *space = spaces; space < spaces + count; space++) {
    if (__builtin_add_overflow(need->total, space->size, &need->total)) need->total = UINT64_MAX;
    if (!is_divisible && space->size > need->largest) need->largest = space->size;
  }
}

/* The model may refuse the least sizes of its dimensions, and then nothing is known. */
tw_status find_least_memory(const tw_module *module, const launch_plan *plan, memory_need *out_need,
                            tw_error *out_error) {
  const model_interface *interface = &module->interface;
  const loaded_program unloaded = {.plan = plan};
  plan_binding binding = {0};
  int64_t *dims = NULL;
  *out_need = (memory_need){0};
  const tw_status status = NEW_ARRAY(dims, interface->dim_count)
                               ? binding_create(module, &unloaded, &binding, out_error)
                               : error_out_of_memory(out_error);
  for (uint32_t i = 0; dims && i < interface->dim_count; i++) dims[i] = interface->dims[i].min;
  if (status == TW_OK && binding_set_dims(&binding, dims, NULL) == TW_OK) {
    add_spaces(binding.spaces[BUFFER_INPUT], interface->input_count, false, out_need);
    add_spaces(binding.spaces[BUFFER_OUTPUT], interface->output_count, false, out_need);
    add_spaces(binding.spaces[BUFFER_ARENA], plan->arena_count, true, out_need);
  }
  binding_free(&binding);
  free(dims);
  return status;
}
