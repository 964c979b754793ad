/* A session's work on its context's queue: submissions, counted by a timeline semaphore, and transfers.
 *
 * The host never maps the memory that kernels use, so a discrete card and a GPU that shares the host's memory
 * take the same path: through a staging buffer. Each command buffer that follows other work opens with a
 * barrier. */
#ifndef RUNTIME_VULKAN_STREAM_H
#define RUNTIME_VULKAN_STREAM_H

#include "runtime/vulkan/context.h"
#include "runtime/vulkan/hazards.h"

enum { TRANSFER_BATCHES = 4, MAX_PENDING_READS = 256 };

typedef struct pending_read {
  void *to;
  uint64_t offset, size; /* in the staging buffer */
} pending_read;

typedef struct vulkan_stream {
  vulkan_context *context;
  VkCommandPool pool;
  VkSemaphore timeline;
  uint64_t submitted, completed;

  /* Since the last finish */
  VkCommandBuffer batches[TRANSFER_BATCHES], open_batch;
  int used_batches;
  hazard_tracker hazards; /* of the open batch */
  vulkan_buffer *staging;
  uint64_t staged_bytes;
  pending_read reads[MAX_PENDING_READS];
  size_t read_count;
} vulkan_stream;

/* Fills a zeroed stream, which must be closed even after a failure. */
tw_status stream_open(vulkan_stream *stream, int index, tw_error *out_error);
void stream_close(vulkan_stream *stream);

tw_status stream_write(vulkan_stream *stream, device_buffer to, const char *from, uint64_t size,
                       tw_error *out_error);
tw_status stream_read(vulkan_stream *stream, char *to, device_buffer from, uint64_t size,
                      tw_error *out_error);
tw_status stream_copy(vulkan_stream *stream, device_buffer to, device_buffer from, uint64_t size,
                      tw_error *out_error);
/* Submits the transfers so far, and then `commands` unless that is NULL. */
tw_status stream_submit(vulkan_stream *stream, VkCommandBuffer commands, tw_error *out_error);
/* Until so many submissions have ended. */
tw_status stream_wait(vulkan_stream *stream, uint64_t submissions, tw_error *out_error);
tw_status stream_finish(vulkan_stream *stream, tw_error *out_error);

/* Allocates it if it is NULL, and otherwise empties it. */
tw_status begin_commands(vulkan_stream *stream, VkCommandBuffer *commands, tw_error *out_error);
/* Between all kernels and copies before it, even of earlier submissions, and all after it. */
void record_barrier(VkCommandBuffer commands);
void record_copy(VkCommandBuffer commands, device_buffer to, device_buffer from, uint64_t size);

#endif
