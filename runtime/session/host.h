/* Runs a session inside another engine, which has memory and threads of its own. */
#ifndef RUNTIME_SESSION_HOST_H
#define RUNTIME_SESSION_HOST_H

#include "runtime/cpu/thread_pool.h"

#include <tilewright/runtime.h>

typedef struct session_host {
  /* Called once for each output that has no data, as soon as it has its shape. It may set the data and the
   * capacity, or leave the output to the session. */
  tw_status (*supply_output)(void *state, size_t index, tw_tensor *output, tw_error *out_error);
  thread_lender *lend_threads; /* NULL for the module's own */
  void *state;
} session_host;

/* Comes before the first run. The host must last as long as the session. */
void session_set_host(tw_session *session, const session_host *host);

#endif
