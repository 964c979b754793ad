/* OpenCL behind the device table: queues, memory and runs. */
#include "runtime/clock.h"
#include "runtime/opencl/program.h"
#include "runtime/opencl/variants.h"

#include <stdlib.h>

enum { MAX_PENDING_COMMANDS = 4096, FIRST_STRIDE = 8, STRIDE_GROWTH = 8, STRIDE_NS = 250000000 };

typedef struct opencl_queue {
  device_queue base;
  opencl_device *device;
  cl_handle context, handle;
  /* One for each command since the last wait. Only its event tells that a command failed as it ran: clFinish
   * need not. */
  cl_handle events[MAX_PENDING_COMMANDS];
  size_t event_count;
  uint64_t stride; /* how many commands a run enqueues before it waits */
} opencl_queue;

static opencl_queue *queue_of(device_queue *queue) { return (opencl_queue *)queue; }

static void close_queue(device_queue *base) {
  opencl_queue *queue = queue_of(base);
  while (queue->event_count) cl.ReleaseEvent(queue->events[--queue->event_count]);
  if (queue->handle) cl.ReleaseCommandQueue(queue->handle);
  if (queue->context) opencl_release_context(queue->device, queue->context);
  free(queue);
}

/* A NULL context is the device's shared one. */
static tw_status attach(opencl_queue *queue, int index, cl_handle context, tw_error *out_error) {
  queue->device = opencl_device_at(index);
  const device_info *info = &queue->device->info;
  if (*info->problem) return error_set(out_error, TW_NO_DEVICE, "%s: %s", info->name, info->problem);
  RETURN_IF_FAILED(opencl_acquire_context(queue->device, &context, out_error));
  queue->context = context;
  queue->base = (device_queue){index, context};
  return TW_OK;
}

static tw_status create_handle(const opencl_queue *queue, cl_ulong properties, cl_handle *out_handle,
                               tw_error *out_error) {
  cl_int code = CL_SUCCESS;
  cl_handle handle = cl.CreateCommandQueue(queue->context, queue->device->handle, properties, &code);
  if (code == CL_SUCCESS) *out_handle = handle;
  return opencl_check(code, "clCreateCommandQueue", out_error);
}

static tw_status create_queue(opencl_queue *queue, int index, tw_error *out_error) {
  RETURN_IF_FAILED(attach(queue, index, NULL, out_error));
  return create_handle(queue, 0, &queue->handle, out_error);
}

static tw_status adopt_queue(opencl_queue *queue, cl_handle handle, tw_error *out_error) {
  int count = 0;
  RETURN_IF_FAILED(opencl_count_devices(&count, out_error));
  cl_handle context = NULL, device = NULL;
  cl_ulong properties = 0;
  if (cl.GetCommandQueueInfo(handle, CL_QUEUE_CONTEXT, sizeof context, &context, NULL) != CL_SUCCESS ||
      cl.GetCommandQueueInfo(handle, CL_QUEUE_DEVICE, sizeof device, &device, NULL) != CL_SUCCESS ||
      cl.GetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL) != CL_SUCCESS)
    return error_set(out_error, TW_BAD_INPUT, "opencl_queue is not a valid command queue");
  if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
    return error_set(out_error, TW_BAD_INPUT, "opencl_queue must run its commands in order");
  int index = opencl_index_of(device);
  if (index < 0) return error_set(out_error, TW_UNSUPPORTED, "opencl_queue is on a sub-device");
  RETURN_IF_FAILED(attach(queue, index, context, out_error));
  RETURN_IF_FAILED(OPENCL_CALL(out_error, RetainCommandQueue, handle));
  queue->handle = handle;
  return TW_OK;
}

static tw_status open_queue(int index, const tw_session_options *options, device_queue **out_queue,
                            tw_error *out_error) {
  opencl_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return error_out_of_memory(out_error);
  queue->stride = FIRST_STRIDE;
  tw_status status = options->opencl_queue ? adopt_queue(queue, options->opencl_queue, out_error)
                                           : create_queue(queue, index, out_error);
  if (status == TW_OK)
    *out_queue = &queue->base;
  else
    close_queue(&queue->base);
  return status;
}

static tw_status allocate(device_program *program, uint64_t size, void **out_handle, tw_error *out_error) {
  cl_int code = CL_SUCCESS;
  cl_handle buffer = cl.CreateBuffer(opencl_program_context(program), CL_MEM_READ_WRITE, size, NULL, &code);
  if (code == CL_SUCCESS) *out_handle = buffer;
  return opencl_check(code, "clCreateBuffer", out_error);
}

static void release(device_program *program, void *handle, uint64_t size) {
  (void)program;
  (void)size;
  cl.ReleaseMemObject(handle);
}

#define QUERY_BUFFER(name, value)                                                                            \
  RETURN_IF_FAILED(OPENCL_CALL(out_error, GetMemObjectInfo, handle, name, sizeof(value), &(value), NULL))

static tw_status examine(device_queue *queue, void *handle, buffer_facts *out_facts, tw_error *out_error) {
  cl_handle context = NULL, whole = NULL, host = NULL;
  cl_ulong flags = 0;
  size_t start = 0, size = 0;
  QUERY_BUFFER(CL_MEM_CONTEXT, context);
  if (context != queue_of(queue)->context)
    return error_set(out_error, TW_BAD_INPUT, "its cl_mem is of another context than the session's");
  QUERY_BUFFER(CL_MEM_FLAGS, flags);
  QUERY_BUFFER(CL_MEM_SIZE, size);
  QUERY_BUFFER(CL_MEM_ASSOCIATED_MEMOBJECT, whole);
  QUERY_BUFFER(CL_MEM_OFFSET, start);
  if (flags & CL_MEM_USE_HOST_PTR) QUERY_BUFFER(CL_MEM_HOST_PTR, host);
  *out_facts = (buffer_facts){.owner = host    ? NULL
                                       : whole ? whole
                                               : handle,
                              .start = host ? (uintptr_t)host : start,
                              .size = size,
                              .is_read_only = flags & CL_MEM_READ_ONLY,
                              .is_write_only = flags & CL_MEM_WRITE_ONLY};
  return TW_OK;
}

/* After such a failure the specification promises nothing of the context. */
static tw_status check_outcome(cl_handle event, tw_error *out_error) {
  cl_int outcome = CL_SUCCESS;
  RETURN_IF_FAILED(OPENCL_CALL(out_error, GetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                               sizeof outcome, &outcome, NULL));
  if (outcome >= 0) return TW_OK;
  opencl_check(outcome, "a command on the device", out_error);
  return out_error->status = TW_DEVICE_LOST;
}

static tw_status finish(device_queue *base, tw_error *out_error) {
  opencl_queue *queue = queue_of(base);
  tw_status status = OPENCL_CALL(out_error, Finish, queue->handle);
  for (size_t i = 0; i < queue->event_count; i++) {
    if (status == TW_OK) status = check_outcome(queue->events[i], out_error);
    cl.ReleaseEvent(queue->events[i]);
  }
  queue->event_count = 0;
  return status;
}

static cl_handle *next_event(device_queue *queue) {
  return &queue_of(queue)->events[queue_of(queue)->event_count];
}

/* `status` is that of the call which was given next_event. */
static tw_status keep_event(device_queue *queue, tw_status status, tw_error *out_error) {
  RETURN_IF_FAILED(status);
  return ++queue_of(queue)->event_count < MAX_PENDING_COMMANDS ? TW_OK : finish(queue, out_error);
}

static tw_status write_buffer(device_queue *queue, device_buffer to, const void *from, uint64_t size,
                              tw_error *out_error) {
  const tw_status status = OPENCL_CALL(out_error, EnqueueWriteBuffer, queue_of(queue)->handle, to.handle,
                                       false, to.offset, size, from, 0, NULL, next_event(queue));
  return keep_event(queue, status, out_error);
}

static tw_status read_buffer(device_queue *queue, void *to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  const tw_status status = OPENCL_CALL(out_error, EnqueueReadBuffer, queue_of(queue)->handle, from.handle,
                                       false, from.offset, size, to, 0, NULL, next_event(queue));
  return keep_event(queue, status, out_error);
}

static tw_status enqueue_copy(cl_handle queue, device_buffer to, device_buffer from, uint64_t size,
                              cl_handle *out_event, tw_error *out_error) {
  return OPENCL_CALL(out_error, EnqueueCopyBuffer, queue, from.handle, to.handle, from.offset, to.offset,
                     size, 0, NULL, out_event);
}

static tw_status copy_buffer(device_queue *queue, device_buffer to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  const tw_status status =
      enqueue_copy(queue_of(queue)->handle, to, from, size, next_event(queue), out_error);
  return keep_event(queue, status, out_error);
}

static tw_status enqueue(cl_handle queue, device_program *program, const device_command *command,
                         cl_handle *out_event, tw_error *out_error) {
  if (command->kind == COMMAND_LAUNCH) return opencl_launch(program, queue, command, out_event, out_error);
  return enqueue_copy(queue, command->buffers[1], command->buffers[0], command->count, out_event, out_error);
}

static tw_status measure(cl_handle queue, cl_handle event, double *out_milliseconds, tw_error *out_error) {
  cl_ulong start = 0, end = 0;
  RETURN_IF_FAILED(OPENCL_CALL(out_error, Finish, queue));
  RETURN_IF_FAILED(check_outcome(event, out_error));
  RETURN_IF_FAILED(OPENCL_CALL(out_error, GetEventProfilingInfo, event, CL_PROFILING_COMMAND_START,
                               sizeof start, &start, NULL));
  RETURN_IF_FAILED(
      OPENCL_CALL(out_error, GetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
  *out_milliseconds = (double)(end - start) / 1e6;
  return TW_OK;
}

/* On a queue of its own, since a caller's may keep no times and ordinary runs should not pay for them. */
static tw_status run_timed(device_queue *queue, device_program *program, const command_list *list,
                           double *out_milliseconds, tw_error *out_error) {
  cl_handle timed = NULL;
  RETURN_IF_FAILED(finish(queue, out_error));
  RETURN_IF_FAILED(create_handle(queue_of(queue), CL_QUEUE_PROFILING_ENABLE, &timed, out_error));
  tw_status status = TW_OK;
  for (size_t i = 0; i < list->count && status == TW_OK; i++) {
    cl_handle event = NULL;
    status = enqueue(timed, program, &list->commands[i], &event, out_error);
    if (status != TW_OK) break;
    status = measure(timed, event, &out_milliseconds[i], out_error);
    cl.ReleaseEvent(event);
  }
  cl.ReleaseCommandQueue(timed);
  return status;
}

/* A command cannot be taken back, so a run that may be cancelled enqueues about STRIDE_NS of work at a time.
 * The stride soon outgrows a short run, which then waits only at its end. */
static tw_status pace(opencl_queue *queue, tw_error *out_error) {
  if (queue->event_count < queue->stride) return TW_OK;
  const uint64_t start = monotonic_nanoseconds();
  RETURN_IF_FAILED(finish(&queue->base, out_error));
  const uint64_t waited = monotonic_nanoseconds() - start;
  queue->stride = 1 + queue->stride * STRIDE_NS / (waited + STRIDE_NS / STRIDE_GROWTH);
  return TW_OK;
}

static tw_status run(device_queue *queue, device_program *program, const command_list *list,
                     double *out_milliseconds, tw_error *out_error) {
  if (out_milliseconds) return run_timed(queue, program, list, out_milliseconds, out_error);
  for (size_t i = 0; i < list->count; i++) {
    RETURN_IF_FAILED(pace(queue_of(queue), out_error));
    if (*list->stop) break;
    const tw_status status =
        enqueue(queue_of(queue)->handle, program, &list->commands[i], next_event(queue), out_error);
    RETURN_IF_FAILED(keep_event(queue, status, out_error));
  }
  return TW_OK;
}

const device_driver opencl_driver = {.kind = "opencl",
                                     .alignment = 16,
                                     .count_devices = opencl_count_devices,
                                     .describe = opencl_describe,
                                     .rate_target = opencl_rate_target,
                                     .open_queue = open_queue,
                                     .close_queue = close_queue,
                                     .load_program = opencl_load_program,
                                     .unload_program = opencl_unload_program,
                                     .accepts_kernel = opencl_accepts_kernel,
                                     .allocate = allocate,
                                     .release = release,
                                     .examine = examine,
                                     .write = write_buffer,
                                     .read = read_buffer,
                                     .copy = copy_buffer,
                                     .run = run,
                                     .finish = finish};
