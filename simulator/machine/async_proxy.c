/* Shared memory as TMA writes it and wgmma reads it: in chunks of 16 bytes, and for as long as they last. */
#include "machine/memory.h"
#include "machine/shared_state.h"

#include <inttypes.h>
#include <string.h>

enum { SECTOR_BYTES = 32, LONGEST_ROW = 256 * 8 };

void check_matrix_readers(warp *self, const instruction *op, uint32_t lane, uint32_t address) {
  const shared_memory *shared = self->block->shared;
  for (int index = 0; index < self->block->warp_count; index++) {
    const warp_state *reader = &shared->warps[index];
    const int group = (int)reader->matrix_reads[address / CHUNK];
    if (!group) continue;
    if (group > reader->retired_count)
      warp_fault(self, op, lane, FAULT_OTHER, "write to 0x%x while a wgmma of warp %d may be reading it",
                 address, index);
    if (reader != state_of(self) && reader->retired_at[group - 1] >= state_of(self)->clock.known[index])
      warp_fault(self, op, lane, FAULT_OTHER,
                 "shared-memory race: write of 0x%x after a wgmma of warp %d, with no barrier in between",
                 address, index);
  }
}

static const char *hazard_of(const warp *self, uint32_t stamp) {
  const vector_clock *clock = &state_of(self)->clock;
  if (stamp == OUTSIDE) return "an address that is out of bounds";
  if (stamp == UNWRITTEN) return "unwritten shared memory";
  if (stamp == IN_FLIGHT) return "the target of a copy before its wait";
  if (stamp < clock->fenced[warp_of(stamp)]) return NULL;
  if (stamp % TICK != BY_TENSOR_COPY)
    return "a write that no barrier and fence.proxy.async have made visible";
  return stamp < clock->known[ENGINE_WARP] ? NULL : "a tensor copy that this warp has not waited for";
}

const uint16_t *read_for_matrix(warp *self, const instruction *op, uint32_t address, uint32_t group) {
  const shared_memory *shared = self->block->shared;
  for (uint32_t cell = 0, checked = OUTSIDE - 2; cell < (uint32_t)CHUNK >> shared->cell_shift; cell++) {
    const uint32_t stamp =
        address < shared->size ? shared->writes[(address >> shared->cell_shift) + cell] : OUTSIDE;
    const char *hazard = stamp == checked ? NULL : hazard_of(self, stamp);
    if (hazard)
      warp_fault(self, op, 0, stamp == OUTSIDE ? FAULT_ADDRESS : FAULT_OTHER, "wgmma reads %s, at 0x%x",
                 hazard, address);
    checked = stamp;
  }
  state_of(self)->matrix_reads[address / CHUNK] = group + 1;
  return (const uint16_t *)(shared->data + address);
}

void retire_matrix_group(warp *self) {
  warp_state *state = state_of(self);
  if (state->retired_count == state->retired_capacity)
    POOL_APPEND(&self->block->memory, state->retired_at, state->retired_capacity);
  state->retired_at[state->retired_count++] = self->block->shared->now;
}

/* One row of a box along the innermost dimension. What lies outside the tensor reads as zero. */
static void read_row(warp *self, instruction *op, uint32_t lane, const tensor_map *map, const int64_t *at,
                     uint8_t *row) {
  memset(row, 0, (size_t)map->box[0] * map->element_bytes);
  const int64_t first = at[0] < 0 ? 0 : at[0], last = at[0] + map->box[0];
  const int64_t count = (last < (int64_t)map->dims[0] ? last : (int64_t)map->dims[0]) - first;
  uint64_t address = map->address + (uint64_t)first * map->element_bytes;
  for (int axis = 1; axis < map->rank; axis++) {
    if (at[axis] < 0 || (uint64_t)at[axis] >= map->dims[axis]) return;
    address += (uint64_t)at[axis] * map->strides[axis];
  }
  if (count <= 0) return;
  const uint64_t size = (uint64_t)count * map->element_bytes;
  const allocation *block = memory_find(address, size);
  if (!block)
    warp_fault(self, op, lane, FAULT_ADDRESS, "the tensor map reaches past its allocation, at 0x%" PRIx64,
               address);
  if (memchr(block->written + (address - block->address), 0, size))
    warp_fault(self, op, lane, FAULT_OTHER, "tensor copy of unwritten global memory at 0x%" PRIx64, address);
  memcpy(row + (first - at[0]) * map->element_bytes, block->data + (address - block->address), size);
  op->counts[COUNT_GLOBAL_SECTORS] += (address + size - 1) / SECTOR_BYTES - address / SECTOR_BYTES + 1;
}

uint32_t copy_tensor_box(warp *self, instruction *op, uint32_t lane, const tensor_map *map,
                         const int64_t *origin, uint32_t target) {
  const uint32_t row_bytes = (uint32_t)map->box[0] * map->element_bytes;
  const uint32_t alignment = 8 * (uint32_t)map->swizzle_bytes;
  if (target % alignment)
    warp_fault(self, op, lane, FAULT_ALIGNMENT, "a tensor copy's target must be aligned to %u bytes",
               alignment);
  if (origin[0] * map->element_bytes % CHUNK)
    warp_fault(self, op, lane, FAULT_ALIGNMENT, "a tensor copy's box must start at a multiple of 16 bytes");
  if (map->swizzle_bytes > CHUNK && row_bytes != map->swizzle_bytes)
    warp_fault(self, op, lane, FAULT_INSTRUCTION, "a box narrower than its swizzle is not simulated");
  uint32_t rows = 1;
  for (int axis = 1; axis < map->rank; axis++) rows *= map->box[axis];
  for (uint32_t number = 0; number < rows; number++) {
    int64_t at[MAX_TENSOR_RANK] = {origin[0]};
    for (uint32_t axis = 1, rest = number; axis < map->rank; rest /= map->box[axis++])
      at[axis] = origin[axis] + rest % map->box[axis];
    uint8_t row[LONGEST_ROW];
    read_row(self, op, lane, map, at, row);
    for (uint32_t byte = 0; byte < row_bytes; byte += CHUNK)
      shared_start_write(self, op, lane, swizzled(target + number * row_bytes + byte, map->swizzle_bytes),
                         row + byte);
  }
  op->counts[COUNT_TENSOR_COPIES]++;
  return rows * row_bytes;
}
