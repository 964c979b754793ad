/* An arena that is over the device's largest allocation becomes several, each of which holds whole buffers.
 * The parts may overlap in the arena's offsets: buffers that share bytes there are never live together.
 *
 *   buffers   aaaa bbbb   dd
 *                ccccccc
 *   parts     [--]
 *                [----------]    with a limit of 12 */
#include "runtime/host_memory.h"
#include "runtime/session/session.h"

typedef struct buffer_extent {
  uint64_t start, end;
} buffer_extent;

/* Empty for a buffer of another space, and for one that cannot be used at the present sizes. */
static buffer_extent range_in_arena(const plan_binding *binding, const plan_buffer *buffer, uint32_t arena) {
  if (buffer->space != BUFFER_ARENA || buffer->index != arena) return (buffer_extent){0};
  const uint64_t offset = (uint64_t)binding->values.numbers[buffer->offset];
  const uint64_t size = (uint64_t)binding->values.numbers[buffer->size];
  const uint64_t whole = binding->spaces[BUFFER_ARENA][arena].size;
  return size <= whole && offset <= whole - size ? (buffer_extent){offset, offset + size}
                                                 : (buffer_extent){0};
}

/* The offset of the first buffer that a part from `start` has no room for, or UINT64_MAX. */
static uint64_t next_start(const plan_binding *binding, uint32_t arena, uint64_t start, uint64_t limit) {
  const launch_plan *plan = binding->loaded->plan;
  uint64_t next = UINT64_MAX;
  for (uint32_t i = 0; i < plan->buffer_count; i++) {
    const buffer_extent range = range_in_arena(binding, &plan->buffers[i], arena);
    if (range.start > start && range.end > range.start && range.end - start > limit && range.start < next)
      next = range.start;
  }
  return next;
}

static uint64_t part_size(const plan_binding *binding, uint32_t arena, uint64_t start, uint64_t next) {
  const launch_plan *plan = binding->loaded->plan;
  uint64_t end = start;
  for (uint32_t i = 0; i < plan->buffer_count; i++) {
    const buffer_extent range = range_in_arena(binding, &plan->buffers[i], arena);
    if (range.start >= start && range.start < next && range.end > range.start && range.end > end)
      end = range.end;
  }
  return end - start;
}

bool must_split_arena(const tw_session *session, uint32_t index) {
  const uint64_t limit = session->info.max_allocation;
  return limit && session->binding.spaces[BUFFER_ARENA][index].size > limit / BLOCK_GRAIN * BLOCK_GRAIN;
}

tw_status place_split_arena(tw_session *session, uint32_t index) {
  plan_binding *binding = &session->binding;
  const launch_plan *plan = session->loaded->plan;
  const uint64_t limit = session->info.max_allocation / BLOCK_GRAIN * BLOCK_GRAIN;
  split_arena *split = &session->split_arenas[index];
  /* Each part but the first starts at a buffer of its own. */
  if ((!split->blocks && !NEW_ARRAY(split->blocks, plan->buffer_count + 1)) ||
      (!split->parts && !NEW_ARRAY(split->parts, plan->buffer_count + 1)))
    return error_out_of_memory(&session->error);
  release_block(session, &session->arenas[index]);
  values_evaluate(&binding->values, plan->value_count);
  uint32_t count = 0;
  for (uint64_t start = 0, next = 0; start != UINT64_MAX; start = next, count++) {
    next = next_start(binding, index, start, limit);
    const uint64_t size = part_size(binding, index, start, next);
    RETURN_IF_FAILED(reserve_block(session, &split->blocks[count], false, size));
    split->parts[count] = (arena_part){start, size, split->blocks[count].handle};
  }
  binding_place(binding, BUFFER_ARENA, index, (device_buffer){0});
  binding->spaces[BUFFER_ARENA][index].parts = split->parts;
  binding->spaces[BUFFER_ARENA][index].part_count = count;
  return TW_OK;
}

void release_split_arena(tw_session *session, uint32_t index) {
  split_arena *split = &session->split_arenas[index];
  for (uint32_t i = 0; split->blocks && i <= session->loaded->plan->buffer_count; i++)
    release_block(session, &split->blocks[i]);
  free(split->blocks);
  free(split->parts);
  *split = (split_arena){0};
}
