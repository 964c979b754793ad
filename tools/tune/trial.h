/* Builds the whole model with some schedules, checks its outputs, and times each shape beside the default.
 * Kernels are timed in place, so the caches hold what they would in a real run. */
#ifndef DRIVER_CLI_TUNE_TRIAL_H
#define DRIVER_CLI_TUNE_TRIAL_H

#include "midend/schedule.h"
#include "tools/cli/model.h"

typedef struct timed_build {
  model built;
  VEC(const char *) shape_of_step; /* NULL for a step that is not tuned */
} timed_build;

typedef struct test_bench {
  arena *pool;
  const char *source, *scratch_path;
  tw_compile_options options;
  tw_session_options session;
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

/* Builds and runs the default. */
test_bench open_bench(arguments *given);
/* The shapes' times in one run of the default, by shape. */
double time_of_shape(const timed_build *build, const char *shape);
/* False if the build fails, or gives other results than the default. */
bool run_trial(test_bench *bench, const trial *wanted);
/* By more than the noise. */
bool beats(const timing *measured, double ratio);

#endif
