#include "runtime/vulkan/stream.h"

#include "runtime/clock.h"
#include "runtime/host_memory.h"
#include "runtime/vulkan/hazards.h"

#include <string.h>

enum { LEAST_STAGING_BYTES = 256 << 10, MOST_STAGING_BYTES = 32 << 20, POLLED_NANOSECONDS = 4 * 1000 * 1000 };

tw_status stream_open(vulkan_stream *stream, int index, tw_error *out_error) {
  RETURN_IF_FAILED(acquire_context(index, &stream->context, out_error));
  vulkan_context *context = stream->context;
  const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                        VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                        context->device->queue_family};
  const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &type};
  RETURN_IF_FAILED(CREATE(context, out_error, CommandPool, &pool, &stream->pool));
  return CREATE(context, out_error, Semaphore, &semaphore, &stream->timeline);
}

void stream_close(vulkan_stream *stream) {
  vulkan_context *context = stream->context;
  if (!context) return;
  vk.DestroyCommandPool(context->handle, stream->pool, NULL);
  vk.DestroySemaphore(context->handle, stream->timeline, NULL);
  destroy_buffer(context, stream->staging);
  release_context(context);
}

tw_status begin_commands(vulkan_stream *stream, VkCommandBuffer *commands, tw_error *out_error) {
  vulkan_context *context = stream->context;
  const VkCommandBufferAllocateInfo one = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = stream->pool,
                                           .commandBufferCount = 1};
  const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  RETURN_IF_FAILED(check_not_lost(context, out_error));
  if (!*commands)
    RETURN_IF_FAILED(CHECKED(context, out_error, AllocateCommandBuffers, context->handle, &one, commands));
  return CHECKED(context, out_error, BeginCommandBuffer, *commands, &info);
}

void record_barrier(VkCommandBuffer commands) {
  const VkFlags stages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  const VkFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
  const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes,
                                   writes | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT};
  vk.CmdPipelineBarrier(commands, stages, stages, 0, 1, &barrier, 0, NULL, 0, NULL);
}

void record_copy(VkCommandBuffer commands, device_buffer to, device_buffer from, uint64_t size) {
  const vulkan_buffer *source = from.handle, *destination = to.handle;
  vk.CmdCopyBuffer(commands, source->handle, destination->handle, 1,
                   &(VkBufferCopy){from.offset, to.offset, size});
}

list_digest digest_with_copy(list_digest digest, device_buffer to, device_buffer from, uint64_t size) {
  const vulkan_buffer *source = from.handle, *destination = to.handle;
  const uint64_t words[] = {source->serial, from.offset, destination->serial, to.offset, size};
  return digest_extended(digest, words, sizeof words);
}

static tw_status record_transfers(vulkan_stream *stream, size_t count, VkCommandBuffer *commands,
                                  tw_error *out_error) {
  const VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                                   VK_ACCESS_HOST_READ_BIT};
  hazard_tracker hazards = {0};
  bool downloads = false;
  RETURN_IF_FAILED(begin_commands(stream, commands, out_error));
  record_barrier(*commands);
  for (const transfer *each = stream->transfers; each < stream->transfers + count; each++) {
    if (needs_barrier(&hazards, (device_buffer[]){each->from, each->to}, (uint64_t[]){each->size, each->size},
                      2, 1))
      record_barrier(*commands);
    record_copy(*commands, each->to, each->from, each->size);
    downloads |= each->to.handle == stream->staging;
  }
  if (downloads)
    vk.CmdPipelineBarrier(*commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1,
                          &to_host, 0, NULL, 0, NULL);
  return CHECKED(stream->context, out_error, EndCommandBuffer, *commands);
}

/* The first of the transfers made sure of a batch, and the queue always has a place to spare. */
static tw_status queue_transfers(vulkan_stream *stream, tw_error *out_error) {
  const size_t count = stream->transfer_count;
  if (!count) return TW_OK;
  stream->transfer_count = 0;
  transfer_batch *batch = &stream->batches[stream->used_batches++];
  list_digest key = {0};
  for (const transfer *each = stream->transfers; each < stream->transfers + count; each++)
    key = digest_with_copy(key, each->to, each->from, each->size);
  if (!digests_are_equal(key, batch->key)) {
    batch->key = (list_digest){0};
    RETURN_IF_FAILED(record_transfers(stream, count, &batch->commands, out_error));
    batch->key = key;
  }
  stream->queued[stream->queued_count++] = batch->commands;
  return TW_OK;
}

tw_status stream_enqueue(vulkan_stream *stream, VkCommandBuffer commands, uint64_t *out_submission,
                         tw_error *out_error) {
  RETURN_IF_FAILED(stream->queued_count + 3 > MAX_QUEUED ? stream_submit(stream, out_error)
                                                         : queue_transfers(stream, out_error));
  stream->queued[stream->queued_count++] = commands;
  *out_submission = stream->submitted + 1;
  return TW_OK;
}

/* After a failure, what was enqueued is dropped. */
tw_status stream_submit(vulkan_stream *stream, tw_error *out_error) {
  vulkan_context *context = stream->context;
  tw_status status = queue_transfers(stream, out_error);
  const uint64_t number = stream->submitted + 1;
  const VkTimelineSemaphoreSubmitInfo signal = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                .signalSemaphoreValueCount = 1,
                                                .pSignalSemaphoreValues = &number};
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &signal,
                             .commandBufferCount = stream->queued_count,
                             .pCommandBuffers = stream->queued,
                             .signalSemaphoreCount = 1,
                             .pSignalSemaphores = &stream->timeline};
  stream->queued_count = 0;
  if (status != TW_OK || !info.commandBufferCount) return status;
  RETURN_IF_FAILED(check_not_lost(context, out_error));
  if (stream->completed == stream->submitted) stream->busy_since = monotonic_nanoseconds();
  pthread_mutex_lock(&context->lock);
  status = CHECKED(context, out_error, QueueSubmit, context->queue, 1, &info, NULL);
  pthread_mutex_unlock(&context->lock);
  if (status == TW_OK) stream->submitted = number;
  return status;
}

/* Waking a thread takes a good part of a card's short run. Other devices need the processor, or its power. */
static tw_status poll_or_sleep(vulkan_stream *stream, uint64_t submissions, tw_error *out_error) {
  vulkan_context *context = stream->context;
  while (context->device->is_discrete && monotonic_nanoseconds() - stream->busy_since < POLLED_NANOSECONDS) {
    uint64_t reached = 0;
    RETURN_IF_FAILED(
        CHECKED(context, out_error, GetSemaphoreCounterValue, context->handle, stream->timeline, &reached));
    /* A driver may release all waiters of a lost device with the greatest value. */
    if (reached > stream->submitted)
      return error_set(out_error, TW_DEVICE_LOST, "the Vulkan device was lost");
    if (reached >= submissions) return TW_OK;
  }
  const VkSemaphoreWaitInfo info = {
      VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, NULL, 0, 1, &stream->timeline, &submissions};
  return CHECKED(context, out_error, WaitSemaphores, context->handle, &info, UINT64_MAX);
}

/* After a wait that fails, nothing tells what the device is still using. So the context counts as lost, and
 * its queue is drained as far as it can be. */
tw_status stream_wait(vulkan_stream *stream, uint64_t submissions, tw_error *out_error) {
  vulkan_context *context = stream->context;
  if (submissions > stream->submitted) RETURN_IF_FAILED(stream_submit(stream, out_error));
  if (submissions > stream->submitted) submissions = stream->submitted; /* it had been dropped */
  if (submissions <= stream->completed) return TW_OK;
  const tw_status status = poll_or_sleep(stream, submissions, out_error);
  stream->completed = status == TW_OK ? submissions : stream->submitted;
  if (stream->completed == stream->submitted)
    stream->busy_nanoseconds += monotonic_nanoseconds() - stream->busy_since;
  if (status == TW_OK) return check_not_lost(context, out_error);
  context->is_lost = true;
  pthread_mutex_lock(&context->lock);
  vk.QueueWaitIdle(context->queue);
  pthread_mutex_unlock(&context->lock);
  return out_error->status = TW_DEVICE_LOST;
}

tw_status stream_finish(vulkan_stream *stream, tw_error *out_error) {
  tw_error later;
  tw_status status = stream_submit(stream, out_error);
  const tw_status waited = stream_wait(stream, stream->submitted, status == TW_OK ? out_error : &later);
  if (status == TW_OK) status = waited;
  for (const pending_read *read = stream->reads; status == TW_OK && read < stream->reads + stream->read_count;
       read++)
    memcpy(read->to, stream->staging->mapped + read->offset, read->size);
  stream->read_count = stream->staged_bytes = 0;
  stream->used_batches = 0;
  return status;
}

static tw_status admit_transfer(vulkan_stream *stream, tw_error *out_error) {
  RETURN_IF_FAILED(check_not_lost(stream->context, out_error));
  const bool is_full = stream->transfer_count == MAX_TRANSFERS || stream->read_count == MAX_TRANSFERS ||
                       stream->used_batches == TRANSFER_BATCHES;
  return is_full ? stream_finish(stream, out_error) : TW_OK;
}

tw_status stream_copy(vulkan_stream *stream, device_buffer to, device_buffer from, uint64_t size,
                      tw_error *out_error) {
  RETURN_IF_FAILED(admit_transfer(stream, out_error));
  stream->transfers[stream->transfer_count++] = (transfer){to, from, size};
  return TW_OK;
}

/* A staging buffer that fills up is replaced by a larger one, so that a steady run waits only at its end. */
static tw_status make_room(vulkan_stream *stream, uint64_t wanted, tw_error *out_error) {
  const uint64_t capacity = stream->staging ? stream->staging->size : 0,
                 needed = stream->staged_bytes + wanted;
  if (needed <= capacity) return TW_OK;
  RETURN_IF_FAILED(stream_finish(stream, out_error));
  uint64_t size = LEAST_STAGING_BYTES;
  while (size < needed && size < MOST_STAGING_BYTES) size *= 2;
  if (size <= capacity) return TW_OK;
  destroy_buffer(stream->context, stream->staging);
  stream->staging = NULL;
  return create_buffer(stream->context, FOR_TRANSFERS, size, &stream->staging, out_error);
}

/* Takes staging memory for the first `*out_size` of so many bytes, and leaves a place for their transfer. */
static tw_status stage(vulkan_stream *stream, uint64_t size, device_buffer *out_place, uint64_t *out_size,
                       tw_error *out_error) {
  *out_size = size < MOST_STAGING_BYTES ? size : MOST_STAGING_BYTES;
  RETURN_IF_FAILED(admit_transfer(stream, out_error));
  RETURN_IF_FAILED(make_room(stream, *out_size, out_error));
  *out_place = (device_buffer){stream->staging, stream->staged_bytes};
  stream->staged_bytes += round_up(*out_size, CACHE_LINE);
  return TW_OK;
}

tw_status stream_write(vulkan_stream *stream, device_buffer to, const char *from, uint64_t size,
                       tw_error *out_error) {
  for (uint64_t done = 0, part = 0; done < size; done += part, to.offset += part) {
    device_buffer staged;
    RETURN_IF_FAILED(stage(stream, size - done, &staged, &part, out_error));
    memcpy(stream->staging->mapped + staged.offset, from + done, part);
    stream->transfers[stream->transfer_count++] = (transfer){to, staged, part};
  }
  return TW_OK;
}

tw_status stream_read(vulkan_stream *stream, char *to, device_buffer from, uint64_t size,
                      tw_error *out_error) {
  for (uint64_t done = 0, part = 0; done < size; done += part, from.offset += part) {
    device_buffer staged;
    RETURN_IF_FAILED(stage(stream, size - done, &staged, &part, out_error));
    stream->transfers[stream->transfer_count++] = (transfer){staged, from, part};
    stream->reads[stream->read_count++] = (pending_read){to + done, staged.offset, part};
  }
  return TW_OK;
}
