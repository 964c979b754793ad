/* Builds the whole model with some schedules, checks its outputs, and times each shape beside the default.
 * Kernels are timed in place, so the caches hold what they would in a real run. */
#ifndef TOOLS_TUNE_TRIAL_H
#define TOOLS_TUNE_TRIAL_H

#include "midend/schedule.h"
#include "tools/model/model.h"

typedef struct timed_build {
  model built;
  string_list shape_of_step; /* NULL for a step that is not tuned */
} timed_build;

typedef struct test_bench {
  arena *pool;
  model_request request; /* its tuning file is rewritten for each build */
  tensor_list inputs, expected;
  double tolerance;
  timed_build usual;
} test_bench;

/* Of a shape's time to the default's. */
typedef struct timing {
  double ratio;
  double noise; /* the ratio's standard error */
} timing;

typedef struct trial {
  const tuning *schedules;
  const double *ratios_to_beat; /* per kernel; only one that beats its own is timed a second time */
  timing *timings;              /* per kernel, and then one for the whole run */
} trial;

/* Builds the default. */
test_bench open_bench(arena *pool, const model_request *request);
/* Runs it, and keeps its outputs as the right ones. */
void run_default(test_bench *bench, const tensor_list *inputs);
/* The shapes' times in one run of the default, by shape. */
double time_of_shape(const timed_build *build, const char *shape);
/* False if the build fails, or gives other results than the default. */
bool run_trial(test_bench *bench, const trial *wanted);
/* By more than the noise. */
bool beats(const timing *measured, double ratio);

#endif
