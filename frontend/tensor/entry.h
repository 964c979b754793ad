/* The arguments and results of the entry function, with their names and types. */
#ifndef FRONTEND_TENSOR_ENTRY_H
#define FRONTEND_TENSOR_ENTRY_H

#include "frontend/tensor/inputs.h"
#include "frontend/tensor/value.h"

/* The position of the function to compile: the one called `name`, or if that is NULL, main or else the only
 * public one. */
size_t choose_entry(arena *pool, const char *path, const name_list *functions, const bool *is_private,
                    const char *name);

/* Returns the value of each input. */
value **add_entry_arguments(builder *t, ir_op *entry, const model_input_list *inputs);
/* Ends the entry. */
void return_entry_results(builder *t, ir_op *entry, const name_list *names, value *const *outputs);

#endif
