#include "runtime/vulkan/recording.h"

#include "runtime/host_memory.h"
#include "runtime/vulkan/hazards.h"
#include "support/shader_arguments.h"

#include <inttypes.h>
#include <string.h>

enum { LEAST_ARGUMENT_BYTES = 4096, LEAST_TABLE_BYTES = 64 << 10, DIGESTED_WORDS = 28 };
#define MOST_WORKGROUPS ((uint64_t)1 << 40)

/* What a slice has of a command. */
typedef struct command_part {
  const device_command *command;
  const module_kernel *kernel; /* NULL for a copy */
  uint64_t first, end;
  bool must_wait;
} command_part;

/* Each of a slice's commands must pass through here in order. */
static command_part part_at(const list_run *run, const list_slice *slice, size_t index,
                            hazard_tracker *hazards) {
  const device_command *command = &run->list->commands[index];
  const module_kernel *kernel =
      command->kind == COMMAND_LAUNCH ? &run->program->code->kernels[command->kernel] : NULL;
  return (command_part){command, kernel, index == slice->start.command ? slice->start.workgroup : 0,
                        index == slice->end.command ? slice->end.workgroup : command->count,
                        needs_barrier(hazards, command->buffers, command->sizes,
                                      kernel ? kernel->buffer_count : 2, kernel ? kernel->read_only : 1)};
}

static uint32_t argument_count(const module_kernel *kernel) {
  return kernel->buffer_count + (kernel->reads_scalar_table ? 1 : kernel->scalar_count);
}

static uint64_t argument_word(const list_run *run, const command_part *part, uint32_t position) {
  const device_command *command = part->command;
  if (position < part->kernel->buffer_count) {
    const vulkan_buffer *buffer = command->buffers[position].handle;
    return buffer ? buffer->address + command->buffers[position].offset : 0;
  }
  if (!part->kernel->reads_scalar_table)
    return (uint64_t)command->scalars[position - part->kernel->buffer_count];
  return run->cache->scalar_table->address +
         (uint64_t)(command->scalars - run->list->scalars) * sizeof(int64_t);
}

/* The old table goes only once nothing on the device can still be using it. */
tw_status upload_scalar_table(const list_run *run, tw_error *out_error) {
  const uint64_t size = run->program->code->has_scalar_tables
                            ? tabled_scalar_count(run->program->code, run->list) * sizeof(int64_t)
                            : 0;
  vulkan_buffer **table = &run->cache->scalar_table;
  if (size > (*table ? (*table)->size : 0)) {
    if (*table) RETURN_IF_FAILED(stream_finish(run->stream, out_error));
    destroy_buffer(run->stream->context, *table);
    *table = NULL;
    RETURN_IF_FAILED(
        create_buffer(run->stream->context, FOR_KERNELS, 2 * size + LEAST_TABLE_BYTES, table, out_error));
  }
  return stream_write(run->stream, (device_buffer){.handle = *table}, (const char *)run->list->scalars, size,
                      out_error);
}

/* Recording */

typedef struct recorder {
  const list_run *run;
  recording *target;
  uint64_t argument_bytes; /* used so far */
} recorder;

static void push_arguments(recorder *r, const command_part *part) {
  const uint32_t count = argument_count(part->kernel), pushed = pushed_arguments(count);
  const vulkan_buffer *rest = r->target->arguments;
  uint64_t words[PUSHED_WORDS] = {part->first};
  for (uint32_t i = 0; i < pushed; i++) words[1 + i] = argument_word(r->run, part, i);
  if (pushed < count) words[PUSHED_WORDS - 1] = rest->address + r->argument_bytes;
  for (uint32_t i = pushed; i < count; i++, r->argument_bytes += sizeof(uint64_t))
    memcpy(rest->mapped + r->argument_bytes, &(uint64_t){argument_word(r->run, part, i)}, sizeof(uint64_t));
  vk.CmdPushConstants(r->target->commands, r->run->stream->context->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                      sizeof words, words);
}

static void record_launch(recorder *r, const command_part *part) {
  VkCommandBuffer commands = r->target->commands;
  VkPipeline pipeline = NULL;
  find_pipeline(r->run->program, part->command->kernel, &pipeline, &(tw_error){0}); /* prepare has built it */
  vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  push_arguments(r, part);
  for (uint64_t first = part->first; first < part->end;) {
    const uint64_t left = part->end - first, width = left < GRID_WIDTH ? left : GRID_WIDTH;
    const uint64_t rows = left / width < MAX_GRID_ROWS ? left / width : MAX_GRID_ROWS;
    if (first != part->first)
      vk.CmdPushConstants(commands, r->run->stream->context->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          sizeof first, &first);
    vk.CmdDispatch(commands, (uint32_t)width, (uint32_t)rows, 1);
    first += width * rows;
  }
}

static device_buffer copied_place(const command_part *part, int side) {
  const device_buffer whole = part->command->buffers[side];
  return (device_buffer){whole.handle, whole.offset + part->first};
}

static void record_time(const recorder *r, size_t number) {
  if (r->run->timestamps)
    vk.CmdWriteTimestamp(r->target->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, r->run->timestamps,
                         (uint32_t)number);
}

static tw_status record(const list_run *run, const list_slice *slice, recording *target,
                        tw_error *out_error) {
  recorder r = {run, target, 0};
  hazard_tracker hazards = {0};
  RETURN_IF_FAILED(begin_commands(run->stream, &target->commands, out_error));
  if (run->timestamps && !slice->start.command && !slice->start.workgroup)
    vk.CmdResetQueryPool(target->commands, run->timestamps, 0, 2 * (uint32_t)run->list->count);
  record_barrier(target->commands);
  for (size_t i = slice->start.command; i < slice_limit(slice); i++) {
    const command_part part = part_at(run, slice, i, &hazards);
    if (!part.first) record_time(&r, 2 * i);
    if (part.must_wait || run->timestamps) record_barrier(target->commands);
    if (part.kernel)
      record_launch(&r, &part);
    else
      record_copy(target->commands, copied_place(&part, 1), copied_place(&part, 0), part.end - part.first);
    if (part.end == part.command->count) record_time(&r, 2 * i + 1);
  }
  return CHECKED(run->stream->context, out_error, EndCommandBuffer, target->commands);
}

static tw_status reserve_arguments(recording *target, vulkan_context *context, uint64_t argument_bytes,
                                   tw_error *out_error) {
  if (argument_bytes <= (target->arguments ? target->arguments->size : 0)) return TW_OK;
  destroy_buffer(context, target->arguments);
  target->arguments = NULL;
  return create_buffer(context, FOR_ARGUMENTS, round_up(argument_bytes, LEAST_ARGUMENT_BYTES),
                       &target->arguments, out_error);
}

/* Does all that may fail before the command buffer is begun. */
static tw_status prepare(const list_run *run, const list_slice *slice, recording *target,
                         tw_error *out_error) {
  uint64_t unpushed = 0;
  for (size_t i = slice->start.command; i < slice_limit(slice); i++) {
    const device_command *command = &run->list->commands[i];
    if (command->kind != COMMAND_LAUNCH) continue;
    const module_kernel *kernel = &run->program->code->kernels[command->kernel];
    if (command->count > MOST_WORKGROUPS)
      return error_set(out_error, TW_BAD_INPUT,
                       "the inputs are too large: %s would need %" PRIu64 " workgroups", kernel->name,
                       command->count);
    VkPipeline pipeline = NULL;
    RETURN_IF_FAILED(find_pipeline(run->program, command->kernel, &pipeline, out_error));
    unpushed += argument_count(kernel) - pushed_arguments(argument_count(kernel));
  }
  save_pipelines(run->program);
  return reserve_arguments(target, run->stream->context, unpushed * sizeof(uint64_t), out_error);
}

/* Finding a recording again */

/* A launch holds only addresses, so it stays right for a new buffer in the place of an old one. */
static list_digest with_launch(list_digest key, const list_run *run, const command_part *part) {
  uint64_t words[DIGESTED_WORDS] = {(uintptr_t)part->kernel, part->first, part->end, part->must_wait};
  size_t count = 4;
  for (uint32_t i = 0; i < argument_count(part->kernel); i++) {
    if (count == DIGESTED_WORDS) {
      key = digest_extended(key, words, sizeof words);
      count = 0;
    }
    words[count++] = argument_word(run, part, i);
  }
  return digest_extended(key, words, count * sizeof *words);
}

/* Of all that the command buffer holds. The buffers' sizes count only through the barriers that they need. */
static list_digest key_of(const list_run *run, const list_slice *slice) {
  list_digest key = {.low = run->program->serial};
  hazard_tracker hazards = {0};
  for (size_t i = slice->start.command; i < slice_limit(slice); i++) {
    const command_part part = part_at(run, slice, i, &hazards);
    key = part.kernel
              ? with_launch(key, run, &part)
              : digest_with_copy(digest_extended(key, &part.must_wait, sizeof part.must_wait),
                                 copied_place(&part, 1), copied_place(&part, 0), part.end - part.first);
  }
  return key;
}

/* The one with that key, or else the one that was used longest ago, emptied. */
static recording *find_or_evict(recording_cache *cache, list_digest key) {
  recording *oldest = cache->entries;
  for (recording *entry = cache->entries; entry < cache->entries + KEPT_RECORDINGS; entry++) {
    if (entry->last_use && digests_are_equal(entry->key, key)) return entry;
    if (entry->last_use < oldest->last_use) oldest = entry;
  }
  oldest->key = key;
  oldest->last_use = 0;
  return oldest;
}

/* A list's version vouches for its handles, but a new buffer may have the handle of one that is gone. */
static recording *find_recording(const list_run *run, const list_slice *slice) {
  recording_cache *cache = run->cache;
  const uint64_t serial = run->stream->context->latest_serial;
  const bool is_whole =
      !slice->start.command && !slice->start.workgroup && slice->end.command == run->list->count;
  const uint64_t version = is_whole && !run->timestamps ? run->list->version : 0;
  if (!version || version != cache->latest_version || serial != cache->latest_serial)
    cache->latest = find_or_evict(cache, run->timestamps ? (list_digest){0} : key_of(run, slice));
  cache->latest_version = version;
  cache->latest_serial = serial;
  return cache->latest;
}

tw_status enqueue_slice(const list_run *run, const list_slice *slice, tw_error *out_error) {
  recording *found = find_recording(run, slice);
  RETURN_IF_FAILED(stream_wait(run->stream, found->last_submission, out_error));
  if (!found->last_use) {
    RETURN_IF_FAILED(prepare(run, slice, found, out_error));
    RETURN_IF_FAILED(record(run, slice, found, out_error));
  }
  found->last_use = run->timestamps ? 0 : ++run->cache->clock;
  return stream_enqueue(run->stream, found->commands, &found->last_submission, out_error);
}

void release_recordings(recording_cache *cache, vulkan_context *context) {
  for (recording *entry = cache->entries; entry < cache->entries + KEPT_RECORDINGS; entry++)
    destroy_buffer(context, entry->arguments);
  destroy_buffer(context, cache->scalar_table);
}
