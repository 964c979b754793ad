/* A module that is open, and its session. Both are released with the arena, through which they fail. */
#ifndef TOOLS_MODEL_MODEL_H
#define TOOLS_MODEL_MODEL_H

#include "runtime/module/plan.h"
#include "support/refusal.h"
#include "tools/model/tensors.h"

#include <cjson/cJSON.h>
#include <tilewright/compiler.h>
#include <tilewright/runtime.h>

#define AXIS_UNKNOWN INT64_MIN

typedef VEC(const char *) string_list;

typedef struct model_request {
  const char *path;
  tw_compile_options options; /* without targets, a source is compiled for the session's device */
  tw_session_options session;
  /* These two may be NULL. */
  const atomic_uchar *stop; /* cancels compilations and runs; the arena must watch it too */
  /* `done` is from 0 to 1. A NULL activity ends the last one. */
  void (*progress)(const char *activity, double done, const char *detail);
} model_request;

typedef struct model {
  arena *pool;
  model_request request;
  tw_module *module;
  /* The module's, with the names in UTF-8. Outputs have axes too, which may be AXIS_UNKNOWN. */
  model_interface interface;
  const cJSON *descriptor, *targets; /* the second is in the first */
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

void show_progress(const model_request *request, const char *activity, double done, const char *detail);
/* Compiles as compile_within does, and shows its stages under `activity`, unless that is NULL. */
void *compile_request(arena *pool, const model_request *request, const char *activity, const char *output,
                      size_t *out_size);

bool is_module(const char *path);
/* The position of the first dimension of that name, or the number of dimensions if there is none. */
uint32_t first_dim_named(const model_interface *interface, const char *name);
model model_open(arena *pool, const char *path);
model model_compile(arena *pool, const model_request *request, const char *activity);
void model_begin_session(model *opened);
/* Opens a module or compiles a source, and begins its session. */
model model_start(arena *pool, const model_request *request);
/* For builds that are compared with this one and then dropped: its device and target, and no cache. */
model_request request_like(const model *started);

/* Runs once, with the random numbers of the seed's first run. The outputs stay valid until the next run. */
void model_run(model *started, const tensor_list *inputs);
/* The same, but a failure is left for tw_session_error or model_fail_run. */
tw_status model_try_run(model *started, const tensor_list *inputs);
_Noreturn void model_fail_run(const model *started, tw_status status);
/* Of the latest run. */
tensor_list model_outputs(const model *started);

/* Runs `body` with an arena that is dropped afterwards. Catches a failure of that arena or of the model's,
 * unless the model's arena has been told to stop. */
tw_status try_in_scratch(const model *owner, void (*body)(arena *scratch, void *state), void *state,
                         tw_error *out_error);

#endif
