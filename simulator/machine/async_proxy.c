/* Shared memory as TMA writes and reads it and wgmma reads it: in chunks of 16 bytes, and for as long as they
 * last. */
#include "machine/memory.h"
#include "machine/shared_state.h"

#include <inttypes.h>
#include <string.h>

enum { SECTOR_BYTES = 32, LONGEST_ROW = 256 * 8 };

static const char *const reader_names[LASTING_KINDS] = {"wgmma", "tensor store"};

/* All of a warp's lanes wait for a wgmma, but only the one that started it for a store. */
static bool has_seen_retirement(const warp *self, uint32_t lane, int reader, int kind, uint32_t time) {
  const warp_state *own = state_of(self);
  if ((uint32_t)reader != self->first_thread / LANES) return time < own->clock.known[reader];
  return kind == READS_BY_MATRIX || own->storing_lanes >> lane & 1 || time < own->barrier_time;
}

void check_lasting_readers(warp *self, const instruction *op, uint32_t lane, uint32_t address) {
  for (int index = 0; index < self->block->warp_count; index++)
    for (int kind = 0; kind < LASTING_KINDS; kind++) {
      const lasting_reads *reads = &self->block->shared->warps[index].lasting[kind];
      const int group = (int)reads->groups[address / CHUNK];
      if (!group) continue;
      if (group > reads->retired_count)
        warp_fault(self, op, lane, FAULT_OTHER, "write to 0x%x while a %s of warp %d may be reading it",
                   address, reader_names[kind], index);
      if (!has_seen_retirement(self, lane, index, kind, reads->retired_at[group - 1]))
        warp_fault(self, op, lane, FAULT_OTHER,
                   "shared-memory race: write of 0x%x after a %s of warp %d, with no barrier in between",
                   address, reader_names[kind], index);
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

static const uint8_t *start_reading(warp *self, const instruction *op, uint32_t address, int kind,
                                    uint32_t group) {
  const shared_memory *shared = self->block->shared;
  for (uint32_t cell = 0, checked = OUTSIDE - 2; cell < (uint32_t)CHUNK >> shared->cell_shift; cell++) {
    const uint32_t stamp =
        address < shared->size ? shared->writes[(address >> shared->cell_shift) + cell] : OUTSIDE;
    const char *hazard = stamp == checked ? NULL : hazard_of(self, stamp);
    if (!hazard && kind == READS_BY_STORE && warp_of(stamp) == self->first_thread / LANES &&
        !(state_of(self)->storing_lanes >> stamp % LANES & 1) && stamp >= state_of(self)->barrier_time)
      hazard = "another lane's write with no barrier in between";
    if (hazard)
      warp_fault(self, op, 0, stamp == OUTSIDE ? FAULT_ADDRESS : FAULT_OTHER, "%s reads %s, at 0x%x",
                 reader_names[kind], hazard, address);
    checked = stamp;
  }
  state_of(self)->lasting[kind].groups[address / CHUNK] = group + 1;
  return shared->data + address;
}

static void retire_group(warp *self, int kind) {
  lasting_reads *reads = &state_of(self)->lasting[kind];
  if (reads->retired_count == reads->retired_capacity)
    POOL_APPEND(&self->block->memory, reads->retired_at, reads->retired_capacity);
  reads->retired_at[reads->retired_count++] = self->block->shared->now;
}

const uint16_t *read_for_matrix(warp *self, const instruction *op, uint32_t address, uint32_t group) {
  return (const uint16_t *)start_reading(self, op, address, READS_BY_MATRIX, group);
}

void retire_matrix_group(warp *self) { retire_group(self, READS_BY_MATRIX); }

/* Boxes */

/* What of one row of a box, along the innermost dimension, lies within the tensor. */
typedef struct row_part {
  uint32_t skipped, size; /* in bytes */
  uint8_t *data, *written;
} row_part;

static row_part locate_row(warp *self, instruction *op, uint32_t lane, const tensor_map *map,
                           const int64_t *origin, uint32_t number) {
  const int64_t first = origin[0] < 0 ? 0 : origin[0], last = origin[0] + map->box[0];
  const int64_t count = (last < (int64_t)map->dims[0] ? last : (int64_t)map->dims[0]) - first;
  uint64_t address = map->address + (uint64_t)first * map->element_bytes;
  for (int axis = 1; axis < map->rank; number /= map->box[axis++]) {
    const int64_t at = origin[axis] + number % map->box[axis];
    if (at < 0 || (uint64_t)at >= map->dims[axis]) return (row_part){0};
    address += (uint64_t)at * map->strides[axis];
  }
  if (count <= 0) return (row_part){0};
  const uint32_t size = (uint32_t)count * map->element_bytes;
  const allocation *block = memory_find(address, size);
  if (!block)
    warp_fault(self, op, lane, FAULT_ADDRESS, "the tensor map reaches past its allocation, at 0x%" PRIx64,
               address);
  op->counts[COUNT_GLOBAL_SECTORS] += (address + size - 1) / SECTOR_BYTES - address / SECTOR_BYTES + 1;
  return (row_part){(uint32_t)(first - origin[0]) * map->element_bytes, size,
                    block->data + (address - block->address), block->written + (address - block->address)};
}

/* Checks a copy's tile and box, and returns the box's rows. */
static uint32_t start_box(warp *self, instruction *op, uint32_t lane, const tensor_map *map,
                          const int64_t *origin, uint32_t tile) {
  const uint32_t alignment = 8 * (uint32_t)map->swizzle_bytes;
  if (tile % alignment)
    warp_fault(self, op, lane, FAULT_ALIGNMENT, "a tensor copy's tile must be aligned to %u bytes",
               alignment);
  if (origin[0] * map->element_bytes % CHUNK)
    warp_fault(self, op, lane, FAULT_ALIGNMENT, "a tensor copy's box must start at a multiple of 16 bytes");
  if (map->swizzle_bytes > CHUNK && map->box[0] * map->element_bytes != map->swizzle_bytes)
    warp_fault(self, op, lane, FAULT_INSTRUCTION, "a box narrower than its swizzle is not simulated");
  op->counts[COUNT_TENSOR_COPIES]++;
  uint32_t rows = 1;
  for (int axis = 1; axis < map->rank; axis++) rows *= map->box[axis];
  return rows;
}

/* What lies outside the tensor reads as zero. */
void copy_tensor_box(warp *self, instruction *op, uint32_t lane, const tensor_map *map, const int64_t *origin,
                     uint32_t target, uint32_t barrier, uint32_t ranks) {
  const uint32_t rows = start_box(self, op, lane, map, origin, target);
  const uint32_t row_bytes = (uint32_t)map->box[0] * map->element_bytes;
  warp *writers[LANES];
  ACTIVE_LANES(rank, ranks) {
    writers[rank] = visit_block(self, op, lane, rank);
    mbarrier_track_bytes(writers[rank], op, lane, barrier, target, rows * row_bytes);
  }
  for (uint32_t number = 0; number < rows; number++) {
    const row_part part = locate_row(self, op, lane, map, origin, number);
    uint8_t row[LONGEST_ROW];
    memset(row, 0, row_bytes);
    if (part.size && memchr(part.written, 0, part.size))
      warp_fault(self, op, lane, FAULT_OTHER, "tensor copy of unwritten global memory, in row %u of its box",
                 number);
    if (part.size) memcpy(row + part.skipped, part.data, part.size);
    ACTIVE_LANES(rank, ranks)
    for (uint32_t byte = 0; byte < row_bytes; byte += CHUNK)
      shared_start_write(writers[rank], op, lane,
                         swizzled(target + number * row_bytes + byte, map->swizzle_bytes), row + byte);
  }
}

/* What lies outside the tensor is left out, and need not have been written. */
void store_tensor_box(warp *self, instruction *op, uint32_t lane, const tensor_map *map,
                      const int64_t *origin, uint32_t source) {
  const uint32_t rows = start_box(self, op, lane, map, origin, source);
  const uint32_t row_bytes = (uint32_t)map->box[0] * map->element_bytes;
  for (int axis = 0; axis < map->rank; axis++)
    if (origin[axis] < 0)
      warp_fault(self, op, lane, FAULT_INSTRUCTION, "a tensor store cannot start below 0");
  warp_state *state = state_of(self);
  state->storing_lanes |= lane_bits[lane];
  state->last_store = op;
  state->last_store_group = state->committed_stores + 1;
  for (uint32_t number = 0; number < rows; number++) {
    const row_part part = locate_row(self, op, lane, map, origin, number);
    for (uint32_t byte = 0; byte < part.size; byte += CHUNK) {
      const uint32_t address = swizzled(source + number * row_bytes + byte, map->swizzle_bytes);
      const uint32_t size = part.size - byte < CHUNK ? part.size - byte : CHUNK;
      memcpy(part.data + byte,
             start_reading(self, op, address, READS_BY_STORE, (uint32_t)state->committed_stores), size);
      memset(part.written + byte, 1, size);
    }
  }
}

/* Groups belong to threads. Here they are the warp's, and only all of the lanes that have stored act on them.
 */
void commit_tensor_stores(warp *self, uint32_t mask) {
  state_of(self)->committed_stores += !(state_of(self)->storing_lanes & ~mask);
}

void wait_for_tensor_stores(warp *self, uint32_t mask, uint32_t allowed) {
  const warp_state *state = state_of(self);
  while (!(state->storing_lanes & ~mask) &&
         (uint32_t)(state->committed_stores - state->lasting[READS_BY_STORE].retired_count) > allowed)
    retire_group(self, READS_BY_STORE);
}
