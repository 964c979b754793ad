/* A launch plan, evaluated for one set of dimensions and one place for each buffer. The work is redone
 * only when those change, and never allocates. */
#ifndef RUNTIME_SESSION_BINDING_H
#define RUNTIME_SESSION_BINDING_H

#include "runtime/module/program.h"

/* An input, an output, a weight, an arena or the status word. */
typedef struct bound_space {
  device_buffer place;
  uint64_t size;
} bound_space;

typedef struct plan_binding {
  const model_interface *interface;
  const loaded_program *loaded;
  bool is_evaluated, is_placed;
  int64_t *dims, *values;
  bound_space *spaces[BUFFER_SPACE_COUNT];
  command_list list;
  device_command *commands;
  const plan_step **steps; /* per command */
  device_buffer *buffers;  /* the commands point into these two */
  int64_t *scalars;
} plan_binding;

/* Fills a zeroed struct, which must be freed even after a failure. */
tw_status binding_create(const tw_module *module, const loaded_program *loaded, plan_binding *out_binding,
                         tw_error *out_error);
void binding_free(plan_binding *binding);

/* Checks the model's assertions, sets the size of each space, and chooses each dispatch's variant. */
tw_status binding_evaluate(plan_binding *binding, const int64_t *dims, tw_error *out_error);
void binding_place(plan_binding *binding, buffer_space space, uint32_t index, device_buffer place);
/* Once every space has been placed. */
const command_list *binding_commands(plan_binding *binding);

#endif
