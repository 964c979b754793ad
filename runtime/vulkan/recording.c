#include "runtime/vulkan/recording.h"

#include "runtime/host_memory.h"
#include "runtime/module/format.h"
#include "support/shader_arguments.h"

#include <inttypes.h>
#include <string.h>

enum { LEAST_ARGUMENT_BYTES = 4096 };
#define MOST_WORKGROUPS ((uint64_t)1 << 40)

typedef struct recorder {
  vulkan_stream *stream;
  vulkan_program *program;
  recording *target;
  VkCommandBuffer commands;
  VkQueryPool timestamps;
  hazard_tracker hazards;
  uint64_t argument_bytes; /* used so far */
} recorder;

static const module_kernel *kernel_of(const module_code *code, const device_command *command) {
  return command->kind == COMMAND_LAUNCH ? &code->kernels[command->kernel] : NULL;
}

static uint32_t argument_count(const module_kernel *kernel) {
  return kernel->buffer_count + kernel->scalar_count;
}

static uint64_t argument_word(const module_kernel *kernel, const device_command *command, uint32_t position) {
  if (position >= kernel->buffer_count) return (uint64_t)command->scalars[position - kernel->buffer_count];
  const vulkan_buffer *buffer = command->buffers[position].handle;
  return buffer ? buffer->address + command->buffers[position].offset : 0;
}

static void push_arguments(recorder *r, const module_kernel *kernel, const device_command *command) {
  const uint32_t count = argument_count(kernel), pushed = pushed_arguments(count);
  const vulkan_buffer *rest = r->target->arguments;
  uint64_t words[PUSHED_WORDS] = {0};
  for (uint32_t i = 0; i < pushed; i++) words[1 + i] = argument_word(kernel, command, i);
  if (pushed < count) words[PUSHED_WORDS - 1] = rest->address + r->argument_bytes;
  for (uint32_t i = pushed; i < count; i++, r->argument_bytes += sizeof(uint64_t))
    memcpy(rest->mapped + r->argument_bytes, &(uint64_t){argument_word(kernel, command, i)},
           sizeof(uint64_t));
  vk.CmdPushConstants(r->commands, r->stream->context->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof words,
                      words);
}

static void record_launch(recorder *r, const module_kernel *kernel, const device_command *command) {
  VkPipeline pipeline = NULL;
  find_pipeline(r->program, command->kernel, &pipeline, &(tw_error){0}); /* prepare has built it */
  vk.CmdBindPipeline(r->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  push_arguments(r, kernel, command);
  for (uint64_t first = 0; first < command->count;) {
    const uint64_t left = command->count - first, width = left < GRID_WIDTH ? left : GRID_WIDTH;
    const uint64_t rows = left / width < MAX_GRID_ROWS ? left / width : MAX_GRID_ROWS;
    if (first)
      vk.CmdPushConstants(r->commands, r->stream->context->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          sizeof first, &first);
    vk.CmdDispatch(r->commands, (uint32_t)width, (uint32_t)rows, 1);
    first += width * rows;
  }
}

static void record_command(recorder *r, const device_command *command) {
  const module_kernel *kernel = kernel_of(r->program->code, command);
  const bool must_wait = needs_barrier(&r->hazards, command->buffers, command->sizes,
                                       kernel ? kernel->buffer_count : 2, kernel ? kernel->read_only : 1);
  if (must_wait || r->timestamps) record_barrier(r->commands);
  if (kernel)
    record_launch(r, kernel, command);
  else
    record_copy(r->commands, command->buffers[1], command->buffers[0], command->count);
}

static void record_time(const recorder *r, size_t number) {
  if (r->timestamps)
    vk.CmdWriteTimestamp(r->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, r->timestamps, (uint32_t)number);
}

static tw_status record_segment(recorder *r, const command_list *list, size_t segment, tw_error *out_error) {
  RETURN_IF_FAILED(begin_commands(r->stream, &r->target->segments[segment], out_error));
  r->commands = r->target->segments[segment];
  if (!segment && r->timestamps)
    vk.CmdResetQueryPool(r->commands, r->timestamps, 0, 2 * (uint32_t)list->count);
  if (!segment) record_barrier(r->commands);
  for (size_t i = segment * SEGMENT_COMMANDS; i < list->count && i < (segment + 1) * SEGMENT_COMMANDS; i++) {
    record_time(r, 2 * i);
    record_command(r, &list->commands[i]);
    record_time(r, 2 * i + 1);
  }
  return CHECKED(r->stream->context, out_error, EndCommandBuffer, r->commands);
}

/* For every entry at once, so that a new shape allocates nothing. */
static tw_status reserve_segments(recording_cache *cache, size_t count, tw_error *out_error) {
  for (recording *entry = cache->entries; entry < cache->entries + KEPT_RECORDINGS; entry++) {
    if (count <= entry->segment_capacity) continue;
    VkCommandBuffer *grown = realloc(entry->segments, count * sizeof *grown);
    if (!grown) return error_out_of_memory(out_error);
    entry->segments = grown;
    while (entry->segment_capacity < count) grown[entry->segment_capacity++] = NULL;
  }
  return TW_OK;
}

static tw_status reserve_arguments(recording *target, vulkan_context *context, uint64_t argument_bytes,
                                   tw_error *out_error) {
  if (argument_bytes <= (target->arguments ? target->arguments->size : 0)) return TW_OK;
  destroy_buffer(context, target->arguments);
  target->arguments = NULL;
  return create_buffer(context, FOR_ARGUMENTS, round_up(argument_bytes, LEAST_ARGUMENT_BYTES),
                       &target->arguments, out_error);
}

/* Does all that may fail before any command buffer is begun. */
static tw_status prepare(recorder *r, const command_list *list, tw_error *out_error) {
  uint64_t unpushed = 0;
  for (const device_command *command = list->commands; command < list->commands + list->count; command++) {
    const module_kernel *kernel = kernel_of(r->program->code, command);
    if (!kernel) continue;
    if (command->count > MOST_WORKGROUPS)
      return error_set(out_error, TW_BAD_INPUT,
                       "the inputs are too large: %s would need %" PRIu64 " workgroups", kernel->name,
                       command->count);
    if (*list->stop) return error_set(out_error, TW_CANCELLED, "the run was cancelled");
    VkPipeline pipeline = NULL;
    RETURN_IF_FAILED(find_pipeline(r->program, command->kernel, &pipeline, out_error));
    unpushed += argument_count(kernel) - pushed_arguments(argument_count(kernel));
  }
  save_pipelines(r->program);
  return reserve_arguments(r->target, r->stream->context, unpushed * sizeof(uint64_t), out_error);
}

static void add_to_key(uint64_t *key, uint64_t first, uint64_t second, uint64_t third) {
  const uint64_t words[] = {key[0], first, second, third};
  key[0] = module_checksum(words, sizeof words);
  key[1] = key[1] * 3 + key[0];
}

/* Of all that the command buffers hold. */
static void compute_key(const vulkan_program *program, const command_list *list, uint64_t *key) {
  for (const device_command *command = list->commands; command < list->commands + list->count; command++) {
    const module_kernel *kernel = kernel_of(program->code, command);
    add_to_key(key, kernel ? (uintptr_t)kernel ^ program->key.code : 0, command->count,
               kernel && kernel->scalar_count
                   ? module_checksum(command->scalars, kernel->scalar_count * sizeof(int64_t))
                   : 0);
    for (uint32_t i = 0; i < (kernel ? kernel->buffer_count : 2); i++) {
      const vulkan_buffer *buffer = command->buffers[i].handle;
      add_to_key(key, buffer ? buffer->serial : 0, command->buffers[i].offset, command->sizes[i]);
    }
  }
}

/* The one with that key, or else the one that was used longest ago, emptied. */
static recording *find_or_evict(recording_cache *cache, const uint64_t *key) {
  recording *oldest = cache->entries;
  for (recording *entry = cache->entries; entry < cache->entries + KEPT_RECORDINGS; entry++) {
    if (entry->last_use && memcmp(entry->key, key, sizeof entry->key) == 0) return entry;
    if (entry->last_use < oldest->last_use) oldest = entry;
  }
  memcpy(oldest->key, key, sizeof oldest->key);
  oldest->last_use = 0;
  return oldest;
}

/* A list's version vouches for its handles, but a new buffer may have the handle of one that is gone. */
tw_status find_recording(recording_cache *cache, vulkan_stream *stream, vulkan_program *program,
                         const command_list *list, VkQueryPool timestamps, recording **out_recording,
                         tw_error *out_error) {
  const uint64_t serial = stream->context->latest_serial;
  if (timestamps || list->version != cache->latest_version || serial != cache->latest_serial) {
    uint64_t key[2] = {timestamps ? ++cache->clock : 0, 0};
    compute_key(program, list, key);
    cache->latest = find_or_evict(cache, key);
  }
  cache->latest_version = timestamps ? 0 : list->version;
  cache->latest_serial = serial;
  recording *found = *out_recording = cache->latest;
  RETURN_IF_FAILED(stream_wait(stream, found->last_submission, out_error));
  if (!found->last_use) {
    recorder r = {.stream = stream, .program = program, .target = found, .timestamps = timestamps};
    found->segment_count = (list->count + SEGMENT_COMMANDS - 1) / SEGMENT_COMMANDS;
    RETURN_IF_FAILED(reserve_segments(cache, found->segment_count, out_error));
    RETURN_IF_FAILED(prepare(&r, list, out_error));
    for (size_t i = 0; i < found->segment_count; i++)
      RETURN_IF_FAILED(record_segment(&r, list, i, out_error));
  }
  found->last_use = timestamps ? 0 : ++cache->clock;
  return TW_OK;
}

void release_recordings(recording_cache *cache, vulkan_context *context) {
  for (recording *entry = cache->entries; entry < cache->entries + KEPT_RECORDINGS; entry++) {
    destroy_buffer(context, entry->arguments);
    free(entry->segments);
  }
}
