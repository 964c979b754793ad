/* Vulkan behind the device table. */
#include "runtime/host_memory.h"
#include "runtime/vulkan/recording.h"

typedef struct vulkan_queue {
  device_queue base;
  vulkan_stream stream;
  recording_cache recordings;
  slice_pacer pacer;
} vulkan_queue;

static vulkan_stream *stream_of(device_queue *queue) { return &((vulkan_queue *)queue)->stream; }

static void close_queue(device_queue *base) {
  if (vulkan_is_inherited()) return;
  vulkan_queue *queue = (vulkan_queue *)base;
  release_recordings(&queue->recordings, queue->stream.context);
  stream_close(&queue->stream);
  pacer_release(&queue->pacer);
  free(queue);
}

static tw_status open_queue(int index, const tw_session_options *options, device_queue **out_queue,
                            tw_error *out_error) {
  (void)options;
  vulkan_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return error_out_of_memory(out_error);
  const tw_status status = stream_open(&queue->stream, index, out_error);
  queue->base = (device_queue){index, queue->stream.context};
  if (status == TW_OK)
    *out_queue = &queue->base;
  else
    close_queue(&queue->base);
  return status;
}

static uint64_t free_bytes(device_queue *queue) { return bytes_left(stream_of(queue)->context); }

static tw_status allocate(device_program *program, uint64_t size, void **out_handle, tw_error *out_error) {
  vulkan_buffer *buffer = NULL;
  RETURN_IF_FAILED(
      create_buffer(((vulkan_program *)program)->context, FOR_KERNELS, size, &buffer, out_error));
  *out_handle = buffer;
  return TW_OK;
}

static void release(device_program *program, void *handle, uint64_t size) {
  (void)size;
  destroy_buffer(((vulkan_program *)program)->context, handle);
}

static tw_status examine(device_queue *queue, void *handle, buffer_facts *out_facts, tw_error *out_error) {
  if (!owns_buffer(stream_of(queue)->context, handle))
    return error_set(out_error, TW_BAD_INPUT,
                     "on Vulkan, device memory must be an output of a session on the same device");
  *out_facts = (buffer_facts){.owner = handle, .size = ((const vulkan_buffer *)handle)->size};
  return TW_OK;
}

static tw_status write_buffer(device_queue *queue, device_buffer to, const void *from, uint64_t size,
                              tw_error *out_error) {
  return stream_write(stream_of(queue), to, from, size, out_error);
}

static tw_status read_buffer(device_queue *queue, void *to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  return stream_read(stream_of(queue), to, from, size, out_error);
}

static tw_status copy_buffer(device_queue *queue, device_buffer to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  return stream_copy(stream_of(queue), to, from, size, out_error);
}

static tw_status finish(device_queue *base, tw_error *out_error) {
  vulkan_queue *queue = (vulkan_queue *)base;
  const tw_status status = stream_finish(&queue->stream, out_error);
  pacer_learn(&queue->pacer, (double)queue->stream.busy_nanoseconds);
  queue->stream.busy_nanoseconds = 0;
  return status;
}

/* A slice that does not fit beside those before it waits for them, and is cut again by what they have taught.
 * So the device never has much that a cancelled run cannot take back. */
static tw_status enqueue(vulkan_queue *queue, vulkan_program *program, const command_list *list,
                         VkQueryPool timestamps, tw_error *out_error) {
  const list_run run = {&queue->recordings, &queue->stream, program, list, timestamps};
  slice_pacer *pacer = &queue->pacer;
  RETURN_IF_FAILED(pacer_follow(pacer, queue->stream.context->device, program->code, out_error));
  RETURN_IF_FAILED(upload_scalar_table(&run, out_error));
  for (list_position next = {0}; next.command < list->count;) {
    if (*list->stop) return error_set(out_error, TW_CANCELLED, "the run was cancelled");
    const list_slice slice = pacer_cut(pacer, list, next);
    if (pacer->pending_nanoseconds > 0 &&
        pacer->pending_nanoseconds + slice.nanoseconds > SLICE_NANOSECONDS) {
      RETURN_IF_FAILED(finish(&queue->base, out_error));
      continue;
    }
    RETURN_IF_FAILED(enqueue_slice(&run, &slice, out_error));
    pacer_add_pending(pacer, list, &slice);
    next = slice.end;
  }
  return list->has_sequel ? stream_submit(&queue->stream, out_error) : TW_OK;
}

static tw_status read_times(vulkan_context *context, VkQueryPool timestamps, size_t count,
                            double *out_milliseconds, tw_error *out_error) {
  const vulkan_device *device = context->device;
  for (size_t i = 0; i < count; i++) {
    uint64_t ticks[2] = {0};
    RETURN_IF_FAILED(CHECKED(context, out_error, GetQueryPoolResults, context->handle, timestamps,
                             2 * (uint32_t)i, 2, sizeof ticks, ticks, sizeof *ticks, VK_QUERY_RESULT_64_BIT));
    const uint64_t elapsed = (ticks[1] - ticks[0]) & UINT64_MAX >> (64 - device->timestamp_bits);
    out_milliseconds[i] = (double)elapsed * device->tick_nanoseconds / 1e6;
  }
  return TW_OK;
}

static tw_status run_timed(vulkan_queue *queue, vulkan_program *program, const command_list *list,
                           double *out_milliseconds, tw_error *out_error) {
  vulkan_context *context = queue->stream.context;
  if (!context->device->timestamp_bits)
    return error_set(out_error, TW_UNSUPPORTED, "the device cannot time its kernels");
  const VkQueryPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                      .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                      .queryCount = 2 * (uint32_t)list->count};
  VkQueryPool timestamps = NULL;
  tw_error later;
  RETURN_IF_FAILED(CREATE(context, out_error, QueryPool, &info, &timestamps));
  tw_status status = enqueue(queue, program, list, timestamps, out_error);
  const tw_status finished = finish(&queue->base, status == TW_OK ? out_error : &later);
  if (status == TW_OK) status = finished;
  if (status == TW_OK) status = read_times(context, timestamps, list->count, out_milliseconds, out_error);
  vk.DestroyQueryPool(context->handle, timestamps, NULL);
  return status;
}

static tw_status run(device_queue *base, device_program *handle, const command_list *list,
                     double *out_milliseconds, tw_error *out_error) {
  vulkan_queue *queue = (vulkan_queue *)base;
  vulkan_program *program = (vulkan_program *)handle;
  RETURN_IF_FAILED(check_not_lost(queue->stream.context, out_error));
  return out_milliseconds ? run_timed(queue, program, list, out_milliseconds, out_error)
                          : enqueue(queue, program, list, NULL, out_error);
}

const device_driver vulkan_driver = {.kind = "vulkan",
                                     .alignment = 16,
                                     .count_devices = vulkan_count_devices,
                                     .describe = vulkan_describe,
                                     .rate_target = vulkan_rate_target,
                                     .open_queue = open_queue,
                                     .close_queue = close_queue,
                                     .load_program = vulkan_load_program,
                                     .unload_program = vulkan_unload_program,
                                     .accepts_kernel = vulkan_accepts_kernel,
                                     .build_kernels = vulkan_build_kernels,
                                     .free_bytes = free_bytes,
                                     .allocate = allocate,
                                     .release = release,
                                     .examine = examine,
                                     .write = write_buffer,
                                     .read = read_buffer,
                                     .copy = copy_buffer,
                                     .run = run,
                                     .finish = finish};
