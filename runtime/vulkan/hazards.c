#include "runtime/vulkan/hazards.h"

static tracked_access access_of(const device_buffer *buffers, const uint64_t *sizes, uint32_t i,
                                uint64_t read_only) {
  return (tracked_access){buffers[i].handle, buffers[i].offset, buffers[i].offset + sizes[i],
                          i >= 64 || !(read_only >> i & 1)};
}

static bool conflicts(const hazard_tracker *tracker, tracked_access next) {
  for (const tracked_access *earlier = tracker->accesses; earlier < tracker->accesses + tracker->count;
       earlier++)
    if ((earlier->writes || next.writes) && earlier->handle == next.handle && earlier->start < next.end &&
        next.start < earlier->end)
      return true;
  return false;
}

bool needs_barrier(hazard_tracker *tracker, const device_buffer *buffers, const uint64_t *sizes,
                   uint32_t count, uint64_t read_only) {
  bool is_needed = tracker->has_overflowed || tracker->count + count > MAX_TRACKED_ACCESSES;
  for (uint32_t i = 0; i < count && !is_needed; i++)
    is_needed = sizes[i] && conflicts(tracker, access_of(buffers, sizes, i, read_only));
  if (is_needed) tracker->count = 0;
  tracker->has_overflowed = count > MAX_TRACKED_ACCESSES;
  for (uint32_t i = 0; i < count && !tracker->has_overflowed; i++)
    if (sizes[i]) tracker->accesses[tracker->count++] = access_of(buffers, sizes, i, read_only);
  return is_needed;
}
