/* Where commands need a barrier between them. Vulkan lets commands overlap unless one stands there, so
 * independent kernels, such as the branches of a network, fill a device together.
 *
 *   a = f(x)   b = g(x)   | c = h(a, b)   | a = k(x)
 *                           reads what was written   writes what was read */
#ifndef RUNTIME_VULKAN_HAZARDS_H
#define RUNTIME_VULKAN_HAZARDS_H

#include "runtime/device.h"

enum { MAX_TRACKED_ACCESSES = 128 };

typedef struct tracked_access {
  const void *handle;
  uint64_t start, end;
  bool writes;
} tracked_access;

/* The accesses since the last barrier. A zeroed one has none. */
typedef struct hazard_tracker {
  tracked_access accesses[MAX_TRACKED_ACCESSES];
  size_t count;
  bool has_overflowed;
} hazard_tracker;

/* Notes a command, which writes each of its buffers that has no bit in `read_only`. Returns whether a barrier
 * must come before it. */
bool needs_barrier(hazard_tracker *tracker, const device_buffer *buffers, const uint64_t *sizes,
                   uint32_t count, uint64_t read_only);

#endif
