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

/* A cache's memory holds so many runs, each with room for so many rows. */
typedef struct cache_layout {
  uint64_t runs, room, row_bytes;
} cache_layout;

/* What is known of an output that may come back as a past. Several threads' runs may be given one at once. */
typedef struct cache_state {
  void *handle; /* NULL where there is nothing to know */
  cache_layout layout;
  _Atomic int64_t length; /* the most rows that a caller may be holding */
  bool is_own_block;      /* so it may be continued in place, and is never reattached */
  bool is_shared;         /* it is the device's memory, and the host reaches it too */
} cache_state;

/* Says that every output will be detached, so each must come in a block of about its own size. A cache that
 * is wanted in host memory may then come in shared memory, and so stay on the device until the host reads it.
 */
void lend_outputs(tw_session *session);
/* Takes the memory of a session-owned output of the latest run, which succeeded. */
detached_memory detach_output(tw_session *session, size_t index);
/* Offers such memory for that output of the next run. The session takes it if it has room. */
void reattach_output(tw_session *session, size_t index, detached_memory *memory);
/* The input that an output may continue, or -1. */
int64_t past_of_output(const tw_session *session, size_t index);
/* Of that output of the latest run. Whoever detaches its memory keeps a copy. */
const cache_state *latest_cache(const tw_session *session, size_t index);
/* Says which detached cache is the past of that output in the next run, or NULL. If the output then has the
 * same data, it has no memory of its own to detach. */
void offer_cache(tw_session *session, size_t index, cache_state *earlier);
/* Whether runs may change rows that a caller still holds. */
void allow_overwriting(tw_session *session, bool is_allowed);
void release_detached(detached_memory *memory);

#endif
