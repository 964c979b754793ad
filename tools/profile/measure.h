/* How long a model takes, and each of its dispatches. */
#ifndef TOOLS_PROFILE_MEASURE_H
#define TOOLS_PROFILE_MEASURE_H

#include "runtime/introspect.h"
#include "tools/model/model.h"

enum { PROFILED_RUNS = 5 };

typedef struct profiled_run {
  double start, end; /* in milliseconds */
  size_t count;
  const dispatch_profile *dispatches;
} profiled_run;

typedef struct measurement {
  size_t runs;
  double median, min, p90; /* in milliseconds */
  size_t dispatch_count;
  dispatch_profile *dispatches; /* with their median times; NULL without a profile */
  const char **ops;             /* of each dispatch, by the model's names if the module has them */
  size_t profiled_count;
  profiled_run profiled[PROFILED_RUNS];
} measurement;

/* With no `wanted_runs`, it warms up and then takes a second's worth. */
measurement measure_runs(model *started, const tensor_list *inputs, size_t wanted_runs);
/* Adds runs that are apart from the measured ones, since timing each dispatch slows a run down. */
void profile_runs(model *started, const tensor_list *inputs, measurement *result);
double billions_per_second(int64_t amount, double milliseconds);
/* What `bench --json` prints and `inspect --profile` reads. */
cJSON *measurement_as_json(const model *started, const tensor_list *inputs, const measurement *result);
/* The profiled runs in the Trace Event format, which Perfetto and Chromium open. */
void write_trace(const model *started, const measurement *result, const char *path);

#endif
