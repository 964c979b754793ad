/* From a command line to compile options, an open module and a session. Each is released with the arena. */
#ifndef DRIVER_CLI_MODEL_H
#define DRIVER_CLI_MODEL_H

#include "tools/cli/command.h"
#include "tools/tensor_files/tensor_file.h"

#include <cjson/cJSON.h>
#include <tilewright/compiler.h>
#include <tilewright/runtime.h>

extern const flag compile_flags[], session_flags[];

typedef struct model {
  arena *pool;
  tw_module *module;
  const cJSON *inputs, *outputs, *dims, *targets; /* from the descriptor */
  tw_session *session;
  tw_tensor *fed, *results; /* one per input, and one per output */
  bool is_precompiled, has_seeded_inputs;
} model;

/* Fails with the error, unless its status is TW_OK. */
void check_status(arena *pool, tw_status status, const tw_error *error);
/* Of an object in the descriptor; empty if it is absent. */
const char *descriptor_string(const cJSON *object, const char *key);
/* Likewise; NaN if it is absent. */
double descriptor_number(const cJSON *object, const char *key);

tw_compile_options compile_options_from(arguments *given);
tw_session_options session_options_from(arguments *given);

/* Which of compile's flags a module that is already compiled may come with. */
typedef enum { ALLOWS_NO_FLAGS, ALLOWS_SIZES, ALLOWS_ALL_FLAGS } flag_rule;

bool is_module(const char *path);
model model_open(arena *pool, const char *path);
model model_compile(arena *pool, const char *path, const tw_compile_options *options);
void model_begin_session(model *opened, const tw_session_options *options);
/* Opens the command's file, compiling it first if it is a source, and starts a session. */
model model_start(arguments *given, flag_rule rule);
/* Runs once, with the random numbers of the seed's first run. The outputs stay valid until the next run. */
void model_run(model *started, const tensor_list *inputs);
/* The same, but a failure is left for tw_session_error or model_fail_run. */
tw_status model_try_run(model *started, const tensor_list *inputs);
_Noreturn void model_fail_run(const model *started, tw_status status);
/* Of the latest run. */
tensor_list model_outputs(const model *started);
/* Lists the inputs, outputs, dimensions and targets. */
void model_print(const model *opened);

#endif
