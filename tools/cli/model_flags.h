/* From a command line to a model that is ready to run. */
#ifndef TOOLS_CLI_MODEL_FLAGS_H
#define TOOLS_CLI_MODEL_FLAGS_H

#include "tools/cli/command.h"

extern const flag compile_flags[], session_flags[];

/* Which of compile's flags a module that is already compiled may come with. */
typedef enum { ALLOWS_NO_FLAGS, ALLOWS_SIZES, ALLOWS_ALL_FLAGS } flag_rule;

model_request request_from(arguments *given, flag_rule rule);
/* model_start, which also tells of the device. */
model start_model(arguments *given, flag_rule rule);
void print_device(const model *started);
/* read_input_files, which also tells of conversions. */
tensor_list read_inputs(const model *opened, string_list files);

#endif
