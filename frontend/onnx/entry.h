/* The arguments and results of the entry function, with their names and types. */
#ifndef FRONTEND_ONNX_ENTRY_H
#define FRONTEND_ONNX_ENTRY_H

#include "frontend/onnx/model_proto.h"
#include "frontend/tensor/value.h"

/* Returns the value of each input. */
value **add_entry_arguments(builder *t, ir_op *entry, const model_input_list *inputs);
/* Ends the entry. */
void return_entry_results(builder *t, ir_op *entry, const name_list *names, value *const *outputs);

#endif
