/* A launch plan's steps as a device's commands, for the current values and one place for each buffer.
 * Nothing here allocates once the binding is made. */
#ifndef RUNTIME_SESSION_BINDING_H
#define RUNTIME_SESSION_BINDING_H

#include "runtime/module/program.h"
#include "runtime/session/values.h"

/* An allocation that holds the buffers whose offsets in an arena lie from `start` to the next part's. */
typedef struct arena_part {
  uint64_t start, size;
  void *handle;
} arena_part;

/* An input, an output, a weight, an arena, the status word or the run's key. */
typedef struct bound_space {
  device_buffer place;
  uint64_t size;
  uint64_t spare;          /* the bytes of a cache's spare rows, which `size` leaves out */
  const arena_part *parts; /* instead of `place`, where the count is not 0 */
  uint32_t part_count;
} bound_space;

typedef struct plan_binding {
  const model_interface *interface;
  const loaded_program *loaded;
  plan_values values;
  bound_space *spaces[BUFFER_SPACE_COUNT];
  bool has_dims;
  bool holds_whole_run; /* the list is a plan without flow, and is right for the dimensions and places */
  command_list list;
  device_command *commands;
  bool *is_built;          /* per kernel: the driver has been asked to */
  const plan_step **steps; /* per command */
  device_buffer *buffers;  /* the commands point into these two */
  uint64_t *sizes;
  int64_t *scalars;
  size_t buffer_count, scalar_count;
  size_t command_capacity, buffer_capacity, scalar_capacity;
} plan_binding;

/* Fills a zeroed struct, which must be freed even after a failure. */
tw_status binding_create(const tw_module *module, const loaded_program *loaded, plan_binding *out_binding,
                         tw_error *out_error);
void binding_free(plan_binding *binding);

/* Checks the assertions that come before any flow, and sizes each space that no step reserves. */
tw_status binding_set_dims(plan_binding *binding, const int64_t *dims, tw_error *out_error);
/* Sizes an output or an arena from the current values. */
tw_status binding_size_space(plan_binding *binding, buffer_space space, uint32_t index, tw_error *out_error);
void binding_place(plan_binding *binding, buffer_space space, uint32_t index, device_buffer place);

/* Each of these needs the step's values to be up to date. */
tw_status binding_check_assertion(plan_binding *binding, const plan_step *step, tw_error *out_error);
tw_status binding_find_buffer(plan_binding *binding, int64_t buffer, bound_space *out_buffer,
                              tw_error *out_error);
/* Fails if a value that was used has overflowed. */
tw_status binding_check_overflow(plan_binding *binding, tw_error *out_error);

void binding_clear_list(plan_binding *binding);
/* An empty list has room for any step, and for the whole of a plan that does not loop. */
bool binding_has_room(const plan_binding *binding, const plan_step *step);
/* Adds a dispatch or a copy, unless it has nothing to do. */
tw_status binding_add_command(plan_binding *binding, const plan_step *step, tw_error *out_error);

#endif
