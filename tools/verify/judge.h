/* Decides whether a build's results are right, and tries builds with other options. */
#ifndef DRIVER_CLI_VERIFY_JUDGE_H
#define DRIVER_CLI_VERIFY_JUDGE_H

#include "tools/cli/model.h"
#include "tools/verify/compare.h"
#include "tools/verify/reference.h"

typedef struct judge {
  arena *pool;
  const char *source; /* the model's file, or NULL where there is only a module */
  tw_compile_options options;
  tw_session_options session;
  tensor_list inputs, expected;
  precision accuracy;
  double given_tolerance; /* or -1 */
  /* These are made when first needed. */
  const ir_op *graph;
  const reference *exact, *coarse;
} judge;

typedef struct verdict {
  difference found;
  bool is_wrong;
  bool is_sensitive; /* beyond the tolerance, but by no more than rounding explains */
} verdict;

/* Of the target that its session runs. */
precision precision_in_use(const model *built);
double judge_tolerance(const judge *j);
const reference *exact_reference(judge *j);

verdict judge_output(judge *j, const tw_tensor *actual, const named_tensor *expected);
verdict judge_result(judge *j, const tw_tensor *actual, const node_result *expected);

/* Whether the source, compiled with `options`, gives the expected outputs. */
bool is_right_with(judge *j, tw_compile_options options, const char *activity);

#endif
