/* Lets a binding keep an output for as long as it likes, with no copy, by taking its memory from the session.
 */
#ifndef RUNTIME_SESSION_DETACH_H
#define RUNTIME_SESSION_DETACH_H

#include "runtime/device.h"

/* Host memory needs nothing else to stay open. Device memory needs its module. */
typedef struct detached_memory {
  void *handle; /* NULL once it is released or reattached */
  uint64_t size;
  const device_driver *driver; /* NULL for host memory */
  device_program *program;
} detached_memory;

/* Says that every output will be detached, so each must come in a block of about its own size. */
void lend_outputs(tw_session *session);
/* Takes the memory of a session-owned output of the latest run, which succeeded. */
detached_memory detach_output(tw_session *session, size_t index);
/* Offers such memory for that output of the next run. The session takes it if it has room. */
void reattach_output(tw_session *session, size_t index, detached_memory *memory);
/* Copies from device memory of the session's own module and device, and waits. */
tw_status download_detached(tw_session *session, const detached_memory *memory, void *to, uint64_t size);
void release_detached(detached_memory *memory);

#endif
