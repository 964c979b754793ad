#include "provider/ort_api.h"

#include "runtime/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CALLS_IN_OLDEST = 390 };

/* Each of ONNX Runtime's tables is an array of functions, to which a release only appends. */
static void copy_call(void *to, const void *table, size_t position) {
  memcpy(to, (const char *)table + position * sizeof(void (*)(void)), sizeof(void (*)(void)));
}

static void copy_calls(ort_api *ort, const char *wanted, const void *calls) {
#define CALL(table, position, result, name, ...)                                                             \
  if (strcmp(#table, wanted) == 0 && ((position) < CALLS_IN_OLDEST || ort->version >= ORT_WITH_HAS_SHAPE))   \
    copy_call(&ort->name, calls, position);
#include "provider/ort_api.def"
}

OrtStatus *ort_load(const OrtApiBase *base, ort_api *out_api) {
  const char *version = base->GetVersionString();
  *out_api = (ort_api){0};
  char *rest = (char *)version;
  for (int part = 0; part < 3; part++)
    out_api->version = out_api->version * 100 + (int)strtol(rest + (*rest == '.'), &rest, 10);
  if (out_api->version < OLDEST_ORT) {
    char message[128];
    snprintf(message, sizeof message, "Tilewright needs ONNX Runtime 1.%d or later, and this is %.32s",
             OLDEST_API, version);
    copy_call(&out_api->CreateStatus, base->GetApi(1), 0);
    return out_api->CreateStatus(ORT_FAIL, message);
  }
  copy_calls(out_api, "OrtApi", base->GetApi(OLDEST_API + (out_api->version >= ORT_WITH_HAS_SHAPE)));
  copy_calls(out_api, "OrtEpApi", out_api->GetEpApi());
  const OrtModelEditorApi *editor = out_api->GetModelEditorApi();
  if (editor) copy_calls(out_api, "OrtModelEditorApi", editor);
  return NULL;
}

tw_status ort_take_status(const ort_api *ort, OrtStatus *status, tw_error *out_error) {
  if (!status) return TW_OK;
  error_set(out_error, TW_UNSUPPORTED, "%s", ort->GetErrorMessage(status));
  ort->ReleaseStatus(status);
  return TW_UNSUPPORTED;
}

void ort_check(const ort_api *ort, arena *pool, OrtStatus *status) {
  tw_error error;
  if (ort_take_status(ort, status, &error)) arena_fail(pool, error.status, "%s", error.message);
}

OrtStatus *ort_status_of(const ort_api *ort, const tw_error *error) {
  tw_error told = *error;
  error_add_context(&told, told.status, "Tilewright");
  return ort->CreateStatus(told.status == TW_BAD_INPUT     ? ORT_INVALID_ARGUMENT
                           : told.status == TW_UNSUPPORTED ? ORT_NOT_IMPLEMENTED
                                                           : ORT_FAIL,
                           told.message);
}

typedef struct attempt {
  arena *pool;
  void (*body)(arena *pool, void *state);
  void *state;
} attempt;

static void make_attempt(void *argument) {
  const attempt *a = argument;
  a->body(a->pool, a->state);
}

OrtStatus *ort_try(const ort_api *ort, void (*body)(arena *pool, void *state), void *state) {
  attempt a = {arena_create(), body, state};
  tw_error error;
  const tw_status status = a.pool ? arena_try(a.pool, make_attempt, &a, &error) : error_out_of_memory(&error);
  arena_destroy(a.pool);
  return status == TW_OK ? NULL : ort_status_of(ort, &error);
}
