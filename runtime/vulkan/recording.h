/* A command list as command buffers, which are recorded once and submitted on every run with the same shapes
 * and tensors. It is cut into segments, so that a run can be cancelled between two, and so that none lasts
 * long enough for a driver to take the device for hung. */
#ifndef RUNTIME_VULKAN_RECORDING_H
#define RUNTIME_VULKAN_RECORDING_H

#include "runtime/vulkan/program.h"
#include "runtime/vulkan/stream.h"

enum { SEGMENT_COMMANDS = 32, KEPT_RECORDINGS = 8 };

typedef struct recording {
  uint64_t key[2];
  uint64_t last_use;        /* 0 while it holds no list */
  uint64_t last_submission; /* which must have ended before it changes, or is submitted again */
  VkCommandBuffer *segments;
  size_t segment_count, segment_capacity;
  vulkan_buffer *arguments; /* those past the push constants, or NULL */
} recording;

/* A zeroed one is empty. */
typedef struct recording_cache {
  recording entries[KEPT_RECORDINGS], *latest;
  uint64_t clock, latest_version, latest_serial;
} recording_cache;

/* The list's recording, which is ready to be submitted. With a pool of queries, it is a new one whose
 * commands run one at a time, between timestamps. */
tw_status find_recording(recording_cache *cache, vulkan_stream *stream, vulkan_program *program,
                         const command_list *list, VkQueryPool timestamps, recording **out_recording,
                         tw_error *out_error);
/* Their command buffers go with the stream's pool. */
void release_recordings(recording_cache *cache, vulkan_context *context);

#endif
