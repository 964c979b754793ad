#include "runtime/vulkan/stream.h"

#include "runtime/host_memory.h"

#include <string.h>

enum { LEAST_STAGING_BYTES = 256 << 10, MOST_STAGING_BYTES = 32 << 20 };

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

static tw_status end_batch(vulkan_stream *stream, tw_error *out_error) {
  const VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                                   VK_ACCESS_HOST_READ_BIT};
  VkCommandBuffer batch = stream->open_batch;
  stream->open_batch = NULL;
  if (stream->read_count)
    vk.CmdPipelineBarrier(batch, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host,
                          0, NULL, 0, NULL);
  return CHECKED(stream->context, out_error, EndCommandBuffer, batch);
}

tw_status stream_submit(vulkan_stream *stream, VkCommandBuffer commands, tw_error *out_error) {
  vulkan_context *context = stream->context;
  VkCommandBuffer both[] = {stream->open_batch, commands};
  if (!both[0] && !commands) return TW_OK;
  if (both[0]) RETURN_IF_FAILED(end_batch(stream, out_error));
  RETURN_IF_FAILED(check_not_lost(context, out_error));
  const uint64_t number = stream->submitted + 1;
  const VkTimelineSemaphoreSubmitInfo signal = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                .signalSemaphoreValueCount = 1,
                                                .pSignalSemaphoreValues = &number};
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .pNext = &signal,
                             .commandBufferCount = both[0] && commands ? 2 : 1,
                             .pCommandBuffers = both + !both[0],
                             .signalSemaphoreCount = 1,
                             .pSignalSemaphores = &stream->timeline};
  pthread_mutex_lock(&context->lock);
  const tw_status status = CHECKED(context, out_error, QueueSubmit, context->queue, 1, &info, NULL);
  pthread_mutex_unlock(&context->lock);
  if (status == TW_OK) stream->submitted = number;
  return status;
}

/* After a wait that fails, nothing tells what the device is still using. So the context counts as lost, and
 * its queue is drained as far as it can be. */
tw_status stream_wait(vulkan_stream *stream, uint64_t submissions, tw_error *out_error) {
  vulkan_context *context = stream->context;
  if (submissions <= stream->completed) return TW_OK;
  const VkSemaphoreWaitInfo info = {
      VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, NULL, 0, 1, &stream->timeline, &submissions};
  const tw_status status = CHECKED(context, out_error, WaitSemaphores, context->handle, &info, UINT64_MAX);
  stream->completed = status == TW_OK ? submissions : stream->submitted;
  if (status == TW_OK) return check_not_lost(context, out_error);
  context->is_lost = true;
  pthread_mutex_lock(&context->lock);
  vk.QueueWaitIdle(context->queue);
  pthread_mutex_unlock(&context->lock);
  return out_error->status = TW_DEVICE_LOST;
}

tw_status stream_finish(vulkan_stream *stream, tw_error *out_error) {
  tw_error later;
  tw_status status = stream_submit(stream, NULL, out_error);
  const tw_status waited = stream_wait(stream, stream->submitted, status == TW_OK ? out_error : &later);
  if (status == TW_OK) status = waited;
  for (const pending_read *read = stream->reads; status == TW_OK && read < stream->reads + stream->read_count;
       read++)
    memcpy(read->to, stream->staging->mapped + read->offset, read->size);
  stream->read_count = stream->staged_bytes = 0;
  stream->used_batches = 0;
  return status;
}

static tw_status open_batch(vulkan_stream *stream, tw_error *out_error) {
  if (stream->open_batch) return TW_OK;
  if (stream->used_batches == TRANSFER_BATCHES) RETURN_IF_FAILED(stream_finish(stream, out_error));
  RETURN_IF_FAILED(begin_commands(stream, &stream->batches[stream->used_batches], out_error));
  stream->open_batch = stream->batches[stream->used_batches++];
  stream->hazards.count = 0;
  record_barrier(stream->open_batch);
  return TW_OK;
}

tw_status stream_copy(vulkan_stream *stream, device_buffer to, device_buffer from, uint64_t size,
                      tw_error *out_error) {
  RETURN_IF_FAILED(open_batch(stream, out_error));
  if (needs_barrier(&stream->hazards, (device_buffer[]){from, to}, (uint64_t[]){size, size}, 2, 1))
    record_barrier(stream->open_batch);
  record_copy(stream->open_batch, to, from, size);
  return TW_OK;
}

/* A staging buffer that fills up is replaced by a larger one, so that a steady run waits only at its end. */
static tw_status make_room(vulkan_stream *stream, uint64_t wanted, tw_error *out_error) {
  const uint64_t capacity = stream->staging ? stream->staging->size : 0,
                 needed = stream->staged_bytes + wanted;
  if (needed <= capacity && stream->read_count < MAX_PENDING_READS) return TW_OK;
  RETURN_IF_FAILED(stream_finish(stream, out_error));
  uint64_t size = LEAST_STAGING_BYTES;
  while (size < needed && size < MOST_STAGING_BYTES) size *= 2;
  if (size <= capacity) return TW_OK;
  destroy_buffer(stream->context, stream->staging);
  stream->staging = NULL;
  return create_buffer(stream->context, FOR_TRANSFERS, size, &stream->staging, out_error);
}

/* Takes staging memory for the first `*out_size` of so many bytes, and leaves a batch open for their copy. */
static tw_status stage(vulkan_stream *stream, uint64_t size, device_buffer *out_place, uint64_t *out_size,
                       tw_error *out_error) {
  *out_size = size < MOST_STAGING_BYTES ? size : MOST_STAGING_BYTES;
  RETURN_IF_FAILED(make_room(stream, *out_size, out_error));
  RETURN_IF_FAILED(open_batch(stream, out_error));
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
    RETURN_IF_FAILED(stream_copy(stream, to, staged, part, out_error));
  }
  return TW_OK;
}

tw_status stream_read(vulkan_stream *stream, char *to, device_buffer from, uint64_t size,
                      tw_error *out_error) {
  for (uint64_t done = 0, part = 0; done < size; done += part, from.offset += part) {
    device_buffer staged;
    RETURN_IF_FAILED(stage(stream, size - done, &staged, &part, out_error));
    RETURN_IF_FAILED(stream_copy(stream, staged, from, part, out_error));
    stream->reads[stream->read_count++] = (pending_read){to + done, staged.offset, part};
  }
  return TW_OK;
}
