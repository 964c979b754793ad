/* What optional passes are worth: the model is built without them, and timed beside the default. */
#ifndef TOOLS_PROFILE_ABLATION_H
#define TOOLS_PROFILE_ABLATION_H

#include "tools/model/model.h"

typedef struct ablation {
  const char *passes; /* between commas; empty for the default */
  bool changes_nothing;
  double milliseconds, ratio, arena_bytes, weight_bytes, dispatches;
} ablation;

/* The first row. `wanted_runs` is 0 for as many as a second and a half allows. */
ablation measure_default(model *usual, const tensor_list *inputs, size_t wanted_runs);
ablation measure_without(model *usual, const tensor_list *inputs, size_t wanted_runs, const ablation *first,
                         const char *passes);

#endif
