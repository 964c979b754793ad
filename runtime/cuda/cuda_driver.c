/* An NVIDIA card as a device: a session's stream, and how its commands get onto it. */
#include "runtime/cuda/graph_cache.h"
#include "runtime/cuda/transfer.h"
#include "runtime/host_memory.h"

#include <inttypes.h>

typedef struct cuda_queue {
  device_queue base;
  cuda_context context;
  CUstream stream;         /* the caller's, or our own */
  CUstream own_stream;     /* it waits for the default stream, where a caller may be making the inputs */
  CUstream capture_stream; /* apart, so that a capture gets in nobody's way */
  cuda_transfers transfers;
  graph_cache graphs;
  uint64_t *arguments;
  CUtensorMap *tensor_maps;
  void **parameters; /* the address of each argument, and then of each tensor map */
  CUevent *events;
  size_t event_count;
} cuda_queue;

static void close_queue(device_queue *base) {
  cuda_queue *queue = (cuda_queue *)base;
  if (queue->context.handle && cuda_enter(&queue->context, NULL) == TW_OK) {
    graph_cache_clear(&queue->graphs);
    transfer_release(&queue->transfers);
    for (size_t i = 0; i < queue->event_count; i++) cuda.event_destroy(queue->events[i]);
    if (queue->own_stream) cuda.stream_destroy(queue->own_stream);
    if (queue->capture_stream) cuda.stream_destroy(queue->capture_stream);
    cuda_leave(TW_OK);
  }
  cuda_context_release(&queue->context);
  free(queue->arguments);
  free(queue->tensor_maps);
  free(queue->parameters);
  free(queue->events);
  free(queue);
}

static tw_status create_stream(unsigned flags, CUstream *out_stream, tw_error *out_error) {
  CUstream stream = NULL;
  RETURN_IF_FAILED(cuda_check(cuda.stream_create(&stream, flags), "create a stream", out_error));
  *out_stream = stream;
  return TW_OK;
}

static tw_status create_streams(cuda_queue *queue, CUstream callers, tw_error *out_error) {
  RETURN_IF_FAILED(cuda_context_retain(queue->base.index, &queue->context, out_error));
  RETURN_IF_FAILED(cuda_enter(&queue->context, out_error));
  tw_status status = create_stream(CU_STREAM_NON_BLOCKING, &queue->capture_stream, out_error);
  if (status == TW_OK && !callers) status = create_stream(CU_STREAM_DEFAULT, &queue->own_stream, out_error);
  queue->stream = queue->transfers.stream = callers ? callers : queue->own_stream;
  return cuda_leave(status);
}

static tw_status open_queue(int index, const tw_session_options *options, device_queue **out_queue,
                            tw_error *out_error) {
  cuda_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return error_out_of_memory(out_error);
  queue->base.index = index;
  tw_status status = create_streams(queue, options->cuda_stream, out_error);
  if (status != TW_OK) {
    close_queue(&queue->base);
    return status;
  }
  queue->base.context = queue->context.handle;
  *out_queue = &queue->base;
  return TW_OK;
}

static tw_status write_buffer(device_queue *base, device_buffer to, const void *from, uint64_t size,
                              tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  RETURN_IF_FAILED(cuda_enter(&queue->context, out_error));
  return cuda_leave(transfer_write(&queue->transfers, cuda_address(to), from, size, out_error));
}

static tw_status read_buffer(device_queue *base, void *to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  RETURN_IF_FAILED(cuda_enter(&queue->context, out_error));
  return cuda_leave(transfer_read(&queue->transfers, to, cuda_address(from), size, out_error));
}

static tw_status enqueue_copy(CUstream stream, device_buffer to, device_buffer from, uint64_t size,
                              tw_error *out_error) {
  return cuda_check(cuda.copy(cuda_address(to), cuda_address(from), size, stream), "copy on the card",
                    out_error);
}

static tw_status copy_buffer(device_queue *base, device_buffer to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  RETURN_IF_FAILED(cuda_enter(&queue->context, out_error));
  return cuda_leave(enqueue_copy(queue->stream, to, from, size, out_error));
}

static tw_status finish(device_queue *base, tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  if (cuda_enter(&queue->context, out_error) != TW_OK) return transfer_abandon(&queue->transfers, out_error);
  return cuda_leave(transfer_finish(&queue->transfers, out_error));
}

static tw_status encode_tensor_map(const module_tensor_map *map, const device_command *command,
                                   CUtensorMap *out_map, tw_error *out_error) {
  static const uint32_t every_element[MAX_TENSOR_MAP_RANK] = {1, 1, 1, 1, 1};
  const uint64_t *offset = (const uint64_t *)command->scalars + map->first_scalar, *extents = offset + 1;
  void *start = (void *)(uintptr_t)(cuda_address(command->buffers[map->buffer]) + *offset);
  const CUtensorMapSwizzle swizzle = map->swizzle_bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : map->swizzle_bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                                : CU_TENSOR_MAP_SWIZZLE_32B;
  return cuda_check(
      cuda.encode_tensor_map(out_map, CU_TENSOR_MAP_DATA_TYPE_UINT16, map->rank, start, extents,
                             extents + map->rank, map->box, every_element, CU_TENSOR_MAP_INTERLEAVE_NONE,
                             swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      "describe a tensor to the card", out_error);
}

/* A launch copies its tensor maps, into a graph too. They follow from its buffers and scalars, by which
 * graphs are looked up, so a graph never replays a stale one. */
static tw_status set_parameters(cuda_queue *queue, const module_kernel *kernel, const device_command *command,
                                tw_error *out_error) {
  const uint32_t scalars =
      kernel->tensor_map_count ? kernel->tensor_maps->first_scalar : kernel->scalar_count;
  uint64_t *argument = queue->arguments;
  void **parameter = queue->parameters;
  for (uint32_t i = 0; i < kernel->buffer_count; i++) *argument++ = cuda_address(command->buffers[i]);
  for (uint32_t i = 0; i < scalars; i++) *argument++ = (uint64_t)command->scalars[i];
  for (uint64_t *each = queue->arguments; each < argument; each++) *parameter++ = each;
  for (uint32_t i = 0; i < kernel->tensor_map_count; i++) {
    RETURN_IF_FAILED(encode_tensor_map(&kernel->tensor_maps[i], command, &queue->tensor_maps[i], out_error));
    *parameter++ = &queue->tensor_maps[i];
  }
  return TW_OK;
}

static CUresult launch(CUfunction function, const module_kernel *kernel, unsigned workgroups,
                       bool starts_early, CUstream stream, void **parameters) {
  const unsigned shared_bytes = (unsigned)kernel->shared_bytes;
  if (!starts_early)
    return cuda.launch(function, workgroups, 1, 1, kernel->threads, 1, 1, shared_bytes, stream, parameters,
                       NULL);
  CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config = {workgroups, 1, 1, kernel->threads, 1, 1, shared_bytes, stream, &early, 1};
  return cuda.launch_with(&config, function, parameters, NULL);
}

static tw_status enqueue(cuda_queue *queue, const cuda_program *program, const device_command *command,
                         bool follows_launch, CUstream stream, tw_error *out_error) {
  if (command->kind == COMMAND_COPY)
    return enqueue_copy(stream, command->buffers[1], command->buffers[0], command->count, out_error);
  const module_kernel *kernel = &program->code->kernels[command->kernel];
  if (command->count > INT32_MAX)
    return error_set(out_error, TW_BAD_INPUT,
                     "the inputs are too large: %s would need %" PRIu64 " workgroups", kernel->name,
                     command->count);
  RETURN_IF_FAILED(
      error_add_context(out_error, set_parameters(queue, kernel, command, out_error), "%s", kernel->name));
  unsigned workgroups = (unsigned)command->count;
  if (kernel->is_persistent && workgroups > (unsigned)program->multiprocessors)
    workgroups = (unsigned)program->multiprocessors;
  const bool starts_early = follows_launch && kernel->may_start_early && program->overlaps_launches;
  const CUresult result = launch(program->functions[command->kernel], kernel, workgroups, starts_early,
                                 stream, queue->parameters);
  return error_add_context(out_error, cuda_check(result, "launch", out_error), "%s", kernel->name);
}

static tw_status enqueue_all(cuda_queue *queue, const cuda_program *program, const command_list *list,
                             CUstream stream, tw_error *out_error) {
  for (size_t i = 0; i < list->count; i++) {
    const bool follows_launch = i > 0 && list->commands[i - 1].kind == COMMAND_LAUNCH;
    RETURN_IF_FAILED(enqueue(queue, program, &list->commands[i], follows_launch, stream, out_error));
  }
  return TW_OK;
}

/* NULL on any failure: the list is then launched command by command, which reports a fault that is real. */
static CUgraphExec capture(cuda_queue *queue, const cuda_program *program, const command_list *list) {
  if (cuda.capture_begin(queue->capture_stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) != CUDA_SUCCESS)
    return NULL;
  const tw_status status = enqueue_all(queue, program, list, queue->capture_stream, NULL);
  CUgraph graph = NULL;
  CUgraphExec executable = NULL;
  if (cuda.capture_end(queue->capture_stream, &graph) != CUDA_SUCCESS) return NULL;
  if (status != TW_OK || cuda.graph_instantiate(&executable, graph, 0) != CUDA_SUCCESS) executable = NULL;
  cuda.graph_destroy(graph);
  return executable;
}

static tw_status replay(cuda_queue *queue, const cuda_program *program, const command_list *list,
                        tw_error *out_error) {
  cached_graph *graph = graph_cache_use(&queue->graphs, program->code, list);
  if (graph->uses == 2) graph->executable = capture(queue, program, list);
  if (!graph->executable) return enqueue_all(queue, program, list, queue->stream, out_error);
  return cuda_check(cuda.graph_launch(graph->executable, queue->stream), "launch the graph", out_error);
}

static tw_status reserve_events(cuda_queue *queue, size_t count, tw_error *out_error) {
  if (count <= queue->event_count) return TW_OK;
  CUevent *events = realloc(queue->events, count * sizeof(CUevent));
  if (!events) return error_out_of_memory(out_error);
  for (queue->events = events; queue->event_count < count; queue->event_count++)
    RETURN_IF_FAILED(
        cuda_check(cuda.event_create(&events[queue->event_count], 0), "create an event", out_error));
  return TW_OK;
}

static tw_status run_timed(cuda_queue *queue, const cuda_program *program, const command_list *list,
                           double *out_milliseconds, tw_error *out_error) {
  RETURN_IF_FAILED(reserve_events(queue, list->count + 1, out_error));
  for (size_t i = 0; i <= list->count; i++) {
    RETURN_IF_FAILED(
        cuda_check(cuda.event_record(queue->events[i], queue->stream), "time a kernel", out_error));
    if (i < list->count)
      RETURN_IF_FAILED(enqueue(queue, program, &list->commands[i], false, queue->stream, out_error));
  }
  RETURN_IF_FAILED(transfer_finish(&queue->transfers, out_error));
  for (size_t i = 0; i < list->count; i++) {
    float elapsed = 0;
    RETURN_IF_FAILED(cuda_check(cuda.event_elapsed(&elapsed, queue->events[i], queue->events[i + 1]),
                                "time a kernel", out_error));
    out_milliseconds[i] = elapsed;
  }
  return TW_OK;
}

static tw_status reserve_arguments(cuda_queue *queue, const cuda_program *program, tw_error *out_error) {
  if (queue->parameters) return TW_OK;
  const size_t count = program->max_arguments, maps = program->max_tensor_maps;
  if (maps && !queue->tensor_maps &&
      !(queue->tensor_maps = aligned_alloc(_Alignof(CUtensorMap), maps * sizeof(CUtensorMap))))
    return error_out_of_memory(out_error);
  if ((!queue->arguments && !NEW_ARRAY(queue->arguments, count)) ||
      !NEW_ARRAY(queue->parameters, count + maps))
    return error_out_of_memory(out_error);
  return TW_OK;
}

static tw_status run(device_queue *base, device_program *handle, const command_list *list,
                     double *out_milliseconds, tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  const cuda_program *program = (const cuda_program *)handle;
  RETURN_IF_FAILED(reserve_arguments(queue, program, out_error));
  RETURN_IF_FAILED(cuda_enter(&queue->context, out_error));
  return cuda_leave(out_milliseconds ? run_timed(queue, program, list, out_milliseconds, out_error)
                                     : replay(queue, program, list, out_error));
}

const device_driver cuda_driver = {
    .kind = "cuda",
    .handles_are_addresses = true,
    .alignment = 16,
    .count_devices = cuda_count_devices,
    .describe = cuda_describe,
    .rate_target = cuda_rate_target,
    .open_queue = open_queue,
    .close_queue = close_queue,
    .load_program = cuda_load_program,
    .unload_program = cuda_unload_program,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .write = write_buffer,
    .read = read_buffer,
    .copy = copy_buffer,
    .run = run,
    .finish = finish,
};
