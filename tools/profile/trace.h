/* Profiled runs in the Trace Event format, which Perfetto and Chromium open. */
#ifndef DRIVER_CLI_TRACE_H
#define DRIVER_CLI_TRACE_H

#include "runtime/introspect.h"
#include "tools/cli/model.h"

typedef struct profiled_run {
  double start, end; /* in milliseconds */
  size_t count;
  const dispatch_profile *dispatches;
} profiled_run;

void write_trace(const model *started, const profiled_run *runs, size_t count, const char *path);

#endif
