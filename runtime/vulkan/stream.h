/* A session's work on its context's queue: submissions, counted by a timeline semaphore, and transfers.
 *
 * Work gathers until the host must wait, so a run's uploads, kernels and downloads are one submission. The
 * host never maps the memory that kernels use, so a discrete card and a GPU that shares the host's memory
 * take the same path: through a staging buffer. Each command buffer opens with a barrier. */
#ifndef RUNTIME_VULKAN_STREAM_H
#define RUNTIME_VULKAN_STREAM_H

#include "runtime/list_digest.h"
#include "runtime/vulkan/context.h"

enum { TRANSFER_BATCHES = 8, MAX_TRANSFERS = 256, MAX_QUEUED = 2 * TRANSFER_BATCHES };

typedef struct pending_read {
  void *to;
  uint64_t offset, size; /* in the staging buffer */
} pending_read;

typedef struct transfer {
  device_buffer to, from;
  uint64_t size;
} transfer;

/* Transfers that follow each other. It is recorded again only if they differ from those of its last use. */
typedef struct transfer_batch {
  VkCommandBuffer commands;
  list_digest key;
} transfer_batch;

typedef struct vulkan_stream {
  vulkan_context *context;
  VkCommandPool pool;
  VkSemaphore timeline;
  uint64_t submitted, completed;
  uint64_t busy_since, busy_nanoseconds; /* the latter sums up how long it has had work, until it is reset */

  VkCommandBuffer queued[MAX_QUEUED]; /* for the next submission */
  uint32_t queued_count;
  transfer transfers[MAX_TRANSFERS]; /* that follow those */
  size_t transfer_count;

  /* Since the last finish */
  transfer_batch batches[TRANSFER_BATCHES];
  int used_batches;
  vulkan_buffer *staging;
  uint64_t staged_bytes;
  pending_read reads[MAX_TRANSFERS];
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
/* They will be in the submission of the number `*out_submission`, counting from 1. */
tw_status stream_enqueue(vulkan_stream *stream, VkCommandBuffer commands, uint64_t *out_submission,
                         tw_error *out_error);
/* Starts all that has been enqueued. */
tw_status stream_submit(vulkan_stream *stream, tw_error *out_error);
/* Until so many submissions have ended. The last need not have started. */
tw_status stream_wait(vulkan_stream *stream, uint64_t submissions, tw_error *out_error);
tw_status stream_finish(vulkan_stream *stream, tw_error *out_error);

/* Allocates it if it is NULL, and otherwise empties it. */
tw_status begin_commands(vulkan_stream *stream, VkCommandBuffer *commands, tw_error *out_error);
/* Between all kernels and copies before it, even of earlier submissions, and all after it. */
void record_barrier(VkCommandBuffer commands);
void record_copy(VkCommandBuffer commands, device_buffer to, device_buffer from, uint64_t size);
list_digest digest_with_copy(list_digest digest, device_buffer to, device_buffer from, uint64_t size);

#endif
