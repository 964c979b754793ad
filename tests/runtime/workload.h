/* The two test models behind one call, for tests that put either under strain. */
#ifndef TESTS_RUNTIME_WORKLOAD_H
#define TESTS_RUNTIME_WORKLOAD_H

#include "fixture.h"

enum { STRAIGHT, FLOW, WORKLOAD_COUNT, MAX_WORKLOAD_SIZE = 64 };

typedef struct workload {
  const char *path;
  /* Neither allocates nor asserts. A run with a wrong result gives TW_INTERNAL_ERROR. */
  tw_status (*run)(tw_session *session, int64_t size);
} workload;

extern const workload workloads[WORKLOAD_COUNT];

/* flow.mlir's tensors. Its inputs point into the struct, and its outputs start zeroed. */
enum { DOUBLED, GATHERED, AGAIN, FLOW_OUTPUTS, FLOW_INPUTS = 2 };
typedef struct flow_call {
  int64_t x[MAX_WORKLOAD_SIZE], turns;
  tw_tensor inputs[FLOW_INPUTS], outputs[FLOW_OUTPUTS];
} flow_call;

void make_flow_call(int64_t turns, flow_call *out_call);
tw_status run_flow_call(tw_session *session, flow_call *call);
bool has_right_flow_outputs(const flow_call *call);

/* A module, a session and three runs, the last of which repeats a shape. Each is closed again. */
typedef struct lifetime {
  const workload *work;
  compiled_model model;
  const char *device;
  /* Called before the session is tried again, and before it is closed. */
  void (*stop_failing)(void);
} lifetime;

/* Returns the first failure, having checked its message and that the session recovered. */
tw_status live_through_failure(const lifetime *life);

#endif
