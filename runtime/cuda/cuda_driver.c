/* An NVIDIA card as a device: a session's stream, and how its commands get onto it. */
#include "runtime/cuda/callers.h"
#include "runtime/cuda/commands.h"
#include "runtime/cuda/graph_cache.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/transfer.h"
#include "runtime/host_memory.h"

typedef struct cuda_queue {
  device_queue base;
  cuda_context context;
  CUstreamCaptureMode mode; /* the calling thread's, during a call */
  CUstream stream;          /* the caller's, or our own */
  CUstream own_stream;  /* it waits for the legacy default stream, where a caller may be making the inputs */
  bool has_work;        /* since the last finish */
  int32_t *status_word; /* pinned */
  cuda_transfers transfers;
  graph_cache graphs;
  cuda_parameters parameters;
  CUevent *events;
  size_t event_count;
} cuda_queue;

static tw_status enter(cuda_queue *queue, tw_error *out_error) {
  return cuda_enter(&queue->context, &queue->mode, out_error);
}

static tw_status leave(const cuda_queue *queue, tw_status status) { return cuda_leave(queue->mode, status); }

static tw_status enter_to_enqueue(cuda_queue *queue, tw_error *out_error) {
  RETURN_IF_FAILED(enter(queue, out_error));
  if (!queue->has_work && !queue->own_stream) {
    const tw_status status = check_stream_is_live(queue->stream, out_error);
    if (status != TW_OK) return leave(queue, status);
  }
  queue->has_work = true;
  return TW_OK;
}

static void close_queue(device_queue *base) {
  cuda_queue *queue = (cuda_queue *)base;
  if (queue->context.handle && enter(queue, NULL) == TW_OK) {
    graph_cache_clear(&queue->graphs);
    scalar_table_release(&queue->parameters.table);
    transfer_release(&queue->transfers);
    for (size_t i = 0; i < queue->event_count; i++) cuda.event_destroy(queue->events[i]);
    if (queue->status_word) cuda.release_pinned(queue->status_word);
    if (queue->own_stream) cuda.stream_destroy(queue->own_stream);
    leave(queue, TW_OK);
  }
  cuda_context_release(&queue->context);
  parameters_release(&queue->parameters);
  free(queue->events);
  free(queue);
}

static tw_status furnish_queue(cuda_queue *queue, CUstream stream, tw_error *out_error) {
  if (stream) {
    RETURN_IF_FAILED(check_stream_card(stream, &queue->context, out_error));
    RETURN_IF_FAILED(check_stream_is_live(stream, out_error));
  } else {
    RETURN_IF_FAILED(
        cuda_check(cuda.stream_create(&stream, CU_STREAM_DEFAULT), "create a stream", out_error));
    queue->own_stream = stream;
  }
  queue->stream = queue->transfers.stream = stream;
  void *word = NULL;
  RETURN_IF_FAILED(cuda_check(cuda.allocate_pinned(&word, STATUS_BYTES), "pin host memory", out_error));
  queue->status_word = word;
  return TW_OK;
}

static tw_status open_queue(int index, const tw_session_options *options, device_queue **out_queue,
                            tw_error *out_error) {
  cuda_queue *queue = calloc(1, sizeof *queue);
  if (!queue) return error_out_of_memory(out_error);
  queue->base.index = index;
  tw_status status = cuda_context_retain(index, &queue->context, out_error);
  if (status == TW_OK) status = enter(queue, out_error);
  if (status == TW_OK) status = leave(queue, furnish_queue(queue, options->cuda_stream, out_error));
  if (status != TW_OK) {
    close_queue(&queue->base);
    return status;
  }
  queue->base.context = queue->context.handle;
  *out_queue = &queue->base;
  return TW_OK;
}

static tw_status check_addresses(device_queue *base, device_buffer first, uint64_t size,
                                 tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  RETURN_IF_FAILED(enter(queue, out_error));
  return leave(queue, check_reachable(cuda_address(first), size, &queue->context, out_error));
}

/* Only where managed memory moves page by page, when the other side touches it. Elsewhere the host could not
 * touch it while any kernel runs. */
static void *allocate_shared(device_queue *base, uint64_t size) {
  cuda_queue *queue = (cuda_queue *)base;
  int is_paged = 0;
  cuda.device_attribute(&is_paged, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, queue->context.device);
  if (!is_paged || !cuda.prefetch || enter_to_enqueue(queue, NULL) != TW_OK) return NULL;
  CUdeviceptr address = 0;
  if (cuda.allocate_managed(&address, size, CU_MEM_ATTACH_GLOBAL) != CUDA_SUCCESS) address = 0;
  /* This only saves the faults of the first touch. */
  if (address)
    cuda.prefetch(address, size, (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, queue->context.device}, 0,
                  queue->stream);
  leave(queue, TW_OK);
  return (void *)(uintptr_t)address;
}

static int32_t *status_word(device_queue *base) { return ((cuda_queue *)base)->status_word; }

static tw_status write_buffer(device_queue *base, device_buffer to, const void *from, uint64_t size,
                              tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  RETURN_IF_FAILED(enter_to_enqueue(queue, out_error));
  return leave(queue, transfer_write(&queue->transfers, cuda_address(to), from, size, out_error));
}

static tw_status read_buffer(device_queue *base, void *to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  RETURN_IF_FAILED(enter_to_enqueue(queue, out_error));
  return leave(queue, transfer_read(&queue->transfers, to, cuda_address(from), size, out_error));
}

static tw_status copy_buffer(device_queue *base, device_buffer to, device_buffer from, uint64_t size,
                             tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  RETURN_IF_FAILED(enter_to_enqueue(queue, out_error));
  return leave(queue, enqueue_device_copy(queue->stream, to, from, size, out_error));
}

static tw_status finish(device_queue *base, tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  if (!queue->has_work) return TW_OK;
  queue->has_work = false;
  if (enter(queue, out_error) != TW_OK) return transfer_abandon(&queue->transfers, out_error);
  return leave(queue, transfer_finish(&queue->transfers, out_error));
}

static tw_status replay(cuda_queue *queue, const cuda_program *program, const command_list *list,
                        tw_error *out_error) {
  CUgraphExec graph = graph_cache_use(&queue->graphs, &queue->parameters, program, list);
  if (!graph) return enqueue_commands(&queue->parameters, program, list, queue->stream, out_error);
  return cuda_check(cuda.graph_launch(graph, queue->stream), "launch the graph", out_error);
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
    const command_list one = {.commands = list->commands + i, .count = i < list->count};
    RETURN_IF_FAILED(enqueue_commands(&queue->parameters, program, &one, queue->stream, out_error));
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

static tw_status run(device_queue *base, device_program *handle, const command_list *list,
                     double *out_milliseconds, tw_error *out_error) {
  cuda_queue *queue = (cuda_queue *)base;
  cuda_program *program = (cuda_program *)handle;
  RETURN_IF_FAILED(cuda_load_kernels(program, list, out_error));
  RETURN_IF_FAILED(parameters_reserve(&queue->parameters, program, out_error));
  RETURN_IF_FAILED(enter_to_enqueue(queue, out_error));
  const tw_status filled =
      program->code->has_scalar_tables
          ? scalar_table_fill(&queue->parameters.table, &queue->transfers, program->code, list, out_error)
          : TW_OK;
  if (filled != TW_OK) return leave(queue, filled);
  return leave(queue, out_milliseconds ? run_timed(queue, program, list, out_milliseconds, out_error)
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
    .allocate_shared = allocate_shared,
    .release = cuda_release,
    .check_addresses = check_addresses,
    .status_word = status_word,
    .write = write_buffer,
    .read = read_buffer,
    .copy = copy_buffer,
    .run = run,
    .finish = finish,
};
