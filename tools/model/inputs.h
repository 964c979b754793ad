/* The tensors that a run takes, in the module's order. An input that has no value yet has a dtype of 0. */
#ifndef TOOLS_MODEL_INPUTS_H
#define TOOLS_MODEL_INPUTS_H

#include "tools/model/ports.h"

tensor_list blank_inputs(const model *opened);
/* "'x', 'y'" */
const char *list_inputs(arena *pool, const tensor_list *inputs, bool only_missing);
/* Fails on an unknown name, with `where` first in the message. */
size_t find_input(arena *pool, const tensor_list *inputs, const char *name, const char *where);
const port *find_input_port(arena *pool, const tensor_list *inputs, const port_list *ports, const char *name);
/* `source` holds the tensor. Returns whether it had to be converted to the input's type. */
bool set_input(const model *opened, tensor_list *inputs, size_t position, tw_tensor tensor,
               const char *source);
/* The same for a whole sequence or optional. Returns the type that was converted, or 0. */
int32_t set_port(const model *opened, tensor_list *inputs, const port *p, const port_value *value,
                 const char *source);
static inline bool port_is_blank(const tensor_list *inputs, const port *p) {
  return !inputs->items[p->position].tensor.dtype &&
         !inputs->items[p->position + p->is_sequence].tensor.dtype;
}
/* Makes each optional that has no value yet absent. */
void leave_out_optionals(const model *opened, tensor_list *inputs);
/* Fills those that are left with seeded values, sized by the request's dims and shapes or by a guess. */
void make_up_inputs(model *opened, tensor_list *inputs);
/* Adds what an output should be, if it has that name and type. */
void expect_output(const model *opened, tensor_list *expected, const char *name, tw_tensor tensor,
                   const char *source);
void expect_value(const model *opened, tensor_list *expected, const char *name, const port_value *value,
                  const char *source);

/* Reads a whole string of decimal digits. */
bool read_size(const char *digits, int64_t *out_value);

#endif
