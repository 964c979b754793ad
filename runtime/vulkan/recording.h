/* A slice of a command list as a command buffer, which is recorded once and submitted in every run with the
 * same shapes and tensors.
 *
 * A kernel that depends on a cache's length reads its scalars from a table in the device's memory. So one
 * recording also serves many steps of generation, until a grid grows or a cache moves. */
#ifndef RUNTIME_VULKAN_RECORDING_H
#define RUNTIME_VULKAN_RECORDING_H

#include "runtime/vulkan/pacer.h"
#include "runtime/vulkan/program.h"
#include "runtime/vulkan/stream.h"

enum { KEPT_RECORDINGS = 16 };

typedef struct recording {
  list_digest key;
  uint64_t last_use;        /* 0 while it holds no slice */
  uint64_t last_submission; /* which must have ended before it changes, or is submitted again */
  VkCommandBuffer commands;
  vulkan_buffer *arguments; /* those past the push constants, or NULL */
} recording;

/* A zeroed one is empty. */
typedef struct recording_cache {
  recording entries[KEPT_RECORDINGS], *latest;
  uint64_t clock, latest_version, latest_serial;
  vulkan_buffer *scalar_table; /* or NULL */
} recording_cache;

/* What stays the same for all the slices of a list. */
typedef struct list_run {
  recording_cache *cache;
  vulkan_stream *stream;
  vulkan_program *program;
  const command_list *list;
  VkQueryPool
      timestamps; /* or NULL. With them, commands run one at a time, and no recording is used again. */
} list_run;

/* Comes before the list's slices. */
tw_status upload_scalar_table(const list_run *run, tw_error *out_error);
tw_status enqueue_slice(const list_run *run, const list_slice *slice, tw_error *out_error);
/* Their command buffers go with the stream's pool. */
void release_recordings(recording_cache *cache, vulkan_context *context);

#endif
