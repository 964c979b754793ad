/* Decides whether a build's results are right, and tries builds with other options. */
#ifndef TOOLS_VERIFY_JUDGE_H
#define TOOLS_VERIFY_JUDGE_H

#include "tools/verify/compare.h"
#include "tools/verify/reference.h"

typedef struct judge {
  arena *pool;
  model *built;
  model_request source; /* builds it again; the path is NULL where there is only a module */
  tensor_list inputs, expected;
  precision accuracy;
  double given_tolerance; /* or a negative number */
  /* These are made when first needed. */
  const ir_op *graph;
  const reference *exact, *coarse;
} judge;

typedef struct verdict {
  difference found;
  bool is_wrong;
  bool is_sensitive; /* beyond the tolerance, but by no more than rounding explains */
} verdict;

/* "right", "rounded" or "wrong" */
static inline const char *verdict_name(const verdict *weighed) {
  return weighed->is_wrong ? "wrong" : weighed->is_sensitive ? "rounded" : "right";
}

/* Of the target that its session runs. */
precision precision_in_use(const model *built);
double judge_tolerance(const judge *j);
const reference *exact_reference(judge *j);

verdict judge_output(judge *j, const tw_tensor *actual, const named_tensor *expected);
verdict judge_result(judge *j, const tw_tensor *actual, const node_result *expected);

/* Whether the source, compiled with `options`, gives the expected outputs. */
bool is_right_with(judge *j, tw_compile_options options, const char *activity);

#endif
