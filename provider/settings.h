/* What a session's options ask of the provider. docs/guide/execution-provider.md describes them. */
#ifndef PROVIDER_SETTINGS_H
#define PROVIDER_SETTINGS_H

#include "frontend/tensor/inputs.h"
#include "provider/ort_api.h"
#include "runtime/device.h"

typedef struct settings {
  const ort_api *ort;
  const OrtLogger *logger;
  const char *devices; /* as they were asked for */
  device_info device;
  int64_t threads; /* negative to run on ONNX Runtime's */
  name_list excluded;
  tw_compile_options compile;
  bool writes_context, embeds_context, forbids_compiling;
  bool follows_device;      /* the code is for the device alone, and may be compiled again for a later one */
  const char *context_path; /* or NULL */
} settings;

/* They last as long as the arena. Fails on an option that is unknown or wrong. */
settings read_settings(const ort_api *ort, arena *pool, const OrtSessionOptions *options,
                       const OrtLogger *logger);

/* To the session's log. */
void log_line(const settings *s, OrtLoggingLevel level, const char *line);

#endif
