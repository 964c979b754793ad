/* Searches for faster schedules of a model's slowest kernels, and keeps them in a tuning file. */
#ifndef TOOLS_TUNE_TUNE_H
#define TOOLS_TUNE_TUNE_H

#include "tools/tune/search.h"
#include "tools/tune/trial.h"

typedef struct tune_request {
  const char *output;
  const char *candidates; /* a file, or NULL for the built-in lists */
  double seconds;         /* 0 for the default */
  /* Unless NULL: once it is set, the search ends after its current trial, and keeps what it has found. */
  const atomic_uchar *wrap_up;
} tune_request;

typedef struct tuner {
  arena *pool;
  tune_request asked;
  test_bench bench;
  const char *target;
  precision used;
  tuning given;
  candidate_list configured;
  double start, deadline, round_milliseconds;

  /* The results. */
  VEC(shape_search) searches; /* slowest first */
  size_t tried, rejected;
  double whole_ratio; /* of the model's time to its default, or 0 if that is unknown */
} tuner;

/* Builds the default, which is `bench.usual.built`. The request's tuning file gives the first candidates. */
tuner *begin_tuning(arena *pool, const model_request *request, const tune_request *asked);
/* The output is rewritten after each round. */
void run_tuning(tuner *t, const tensor_list *inputs);

#endif
