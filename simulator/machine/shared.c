/* Shared memory, and the checks for unwritten bytes, races and unfinished copies.
 *
 * Each cell, as wide as the kernel's narrowest access, has a stamp for its last write and one for its
 * reads. A stamp is a time and a thread, and time advances at barriers. Two threads race when they touch a
 * cell with no barrier in between and one of them writes, unless both write the same value. Lanes of one
 * warp race like any other threads. Reads far outnumber writes, so they are only logged, and are stamped
 * when a write comes near one of them before the next barrier. ordering.c adds the order that mbarriers give.
 */
#include "machine/shared_state.h"

#include <inttypes.h>
#include <string.h>

shared_memory *shared_create(thread_block *block) {
  const kernel *function = block->plan->function;
  shared_memory *shared = POOL_NEW(&block->memory, shared_memory, 1);
  shared->size = (function->dynamic_address + block->plan->dynamic_shared + WIDEST_ACCESS) / WIDEST_ACCESS *
                 WIDEST_ACCESS;
  shared->cell_shift = (uint32_t)__builtin_ctz(function->narrowest_shared_access);
  shared->data = pool_allocate(&block->memory, shared->size);
  shared->writes = POOL_NEW(&block->memory, uint32_t, shared->size >> shared->cell_shift);
  shared->reads = POOL_NEW(&block->memory, uint32_t, shared->size >> shared->cell_shift);
  shared->maybe_read = pool_allocate(&block->memory, shared->size / WIDEST_ACCESS);
  for (uint32_t cell = 0; cell < shared->size >> shared->cell_shift; cell++) shared->writes[cell] = OUTSIDE;
  shared->is_asynchronous = function->is_asynchronous;
  for (int index = 0; shared->is_asynchronous && index < block->warp_count; index++) {
    shared->warps[index].read_times = POOL_NEW(&block->memory, uint32_t, shared->size / CHUNK);
    for (int kind = 0; kind < LASTING_KINDS; kind++)
      shared->warps[index].lasting[kind].groups = POOL_NEW(&block->memory, uint32_t, shared->size / CHUNK);
  }
  block->visitor = POOL_NEW(&block->memory, warp, 1);
  *block->visitor = (warp){.block = block, .first_thread = BY_TENSOR_COPY};
  return shared;
}

static void clear_array(shared_memory *shared, uint64_t address, uint32_t size) {
  size_t first = address >> shared->cell_shift, bytes = (size >> shared->cell_shift) * sizeof(uint32_t);
  memset(shared->writes + first, UNWRITTEN, bytes);
  memset(shared->reads + first, 0, bytes);
}

void shared_reset(thread_block *block) {
  shared_memory *shared = block->shared;
  const kernel *function = block->plan->function;
  for (int index = 0; index < function->shared_count; index++)
    clear_array(shared, function->shared[index].address, function->shared[index].size);
  clear_array(shared, function->dynamic_address, block->plan->dynamic_shared);
  for (int index = 0; index < block->warp_count; index++) shared->warps[index].copy_count = 0;
  shared->now = 0;
  if (shared->is_asynchronous) ordering_reset(block);
  shared_barrier(block);
}

void shared_barrier(thread_block *block) {
  shared_memory *shared = block->shared;
  if (shared->now > LATEST_TIME / 2 && !shared->is_asynchronous) {
    for (uint32_t cell = 0; cell < shared->size >> shared->cell_shift; cell++) {
      shared->reads[cell] = 0;
      if (shared->writes[cell] != UNWRITTEN && shared->writes[cell] < IN_FLIGHT) shared->writes[cell] = TICK;
    }
    shared->now = TICK;
  }
  shared->barrier_time = shared->now += TICK;
  for (int index = 0; index < block->warp_count; index++) shared->warps[index].barrier_time = shared->now;
  shared->log_count = 0;
  memset(shared->maybe_read, 0, shared->size / WIDEST_ACCESS);
  if (shared->is_asynchronous) ordering_barrier(block);
}

uint32_t shared_tick(warp *self, const instruction *op) {
  shared_memory *shared = self->block->shared;
  if (shared->now >= LATEST_TIME)
    warp_fault(self, op, 0, FAULT_OTHER, "more synchronization in one block than the simulator can follow");
  return shared->now += TICK;
}

void shared_warp_barrier(warp *self, const instruction *op) {
  state_of(self)->barrier_time = shared_tick(self, op);
}

static bool same_warp(uint32_t earlier, uint32_t own) {
  return !((earlier ^ own) & (WARP_BITS | SEVERAL_WARPS));
}

static bool ordered(const shared_memory *shared, uint32_t earlier, uint32_t own, uint32_t warp_time) {
  return earlier < shared->barrier_time || !((earlier ^ own) % TICK) ||
         (same_warp(earlier, own) && earlier < warp_time) ||
         (!(earlier & SEVERAL_WARPS) && earlier < shared->warps[warp_of(own)].clock.known[warp_of(earlier)]);
}

/* A cell's stamp names only the last of several warps that read it. */
static bool follows_all_readers(const shared_memory *shared, uint32_t address, uint32_t own) {
  for (uint32_t index = 0; index < LANES && shared->warps[index].read_times; index++)
    if (index != warp_of(own) && !ordered(shared, shared->warps[index].read_times[address / CHUNK], own, 0))
      return false;
  return true;
}

static uint32_t merge(const shared_memory *shared, uint32_t earlier, uint32_t own, uint32_t warp_time) {
  if (ordered(shared, earlier, own, warp_time)) return own;
  return own | (same_warp(earlier, own) ? SEVERAL_LANES : SEVERAL_WARPS);
}

static void stamp_logged_reads(shared_memory *shared) {
  for (const logged_read *read = shared->log; shared->log_count; shared->log_count--, read++) {
    ACTIVE_LANES(lane, read->mask) {
      if (shared->is_asynchronous)
        shared->warps[warp_of(read->first_stamp)].read_times[read->address[lane] / CHUNK] =
            read->first_stamp + lane;
      uint32_t *cells = shared->reads + (read->address[lane] >> shared->cell_shift);
      for (uint32_t cell = 0; cell < read->size >> shared->cell_shift; cell++)
        cells[cell] = merge(shared, cells[cell], read->first_stamp + lane, read->warp_time);
    }
  }
}

static _Noreturn void fail_bounds(const access *request, uint32_t lane) {
  const launch *plan = request->self->block->plan;
  const kernel *function = plan->function;
  variable near = {
      .name = {"dynamic memory", 14}, .address = function->dynamic_address, .size = plan->dynamic_shared};
  for (int index = function->shared_count - 1; index >= 0; index--)
    if (request->address[lane] + 512 < near.address || !near.size) near = function->shared[index];
  warp_fault(request->self, request->op, lane, FAULT_ADDRESS,
             "out-of-bounds shared access of %u bytes at offset %" PRId64 " of %.*s, which has %u",
             request->size, (int64_t)(request->address[lane] - near.address), near.name.length,
             near.name.start, near.size);
}

static _Noreturn void fail_race(const access *request, uint32_t lane, const char *own, const char *other,
                                uint32_t stamp) {
  warp_fault(request->self, request->op, lane, FAULT_OTHER,
             "shared-memory race: %s of 0x%" PRIx64 " after a %s by thread %u%s, with no barrier in between",
             own, request->address[lane], other, stamp & THREAD_BITS,
             stamp & (SEVERAL_LANES | SEVERAL_WARPS) ? " and others" : "");
}

/* Narrows the addresses, giving inactive lanes that of an active one, and counts the bank conflicts. */
INLINE void locate(access *request, uint32_t *address) {
  shared_memory *shared = request->self->block->shared;
  uint32_t mask = request->mask, highest = 0;
  uint64_t stand_in = request->address[__builtin_ctz(mask)], all_bits = 0;
  for (int lane = 0; lane < LANES; lane++) {
    uint64_t own = request->address[lane], chosen = mask & lane_bits[lane] ? own : stand_in;
    all_bits |= chosen;
    address[lane] = (uint32_t)chosen;
    highest = address[lane] > highest ? address[lane] : highest;
  }
  if (all_bits & (request->size - 1)) check_alignment(request, "shared");
  if (all_bits >> 32 || highest >= shared->size) {
    ACTIVE_LANES(lane, mask) if (request->address[lane] >= shared->size) fail_bounds(request, lane);
  }
  request->op->counts[COUNT_BANK_CONFLICTS] +=
      count_bank_conflicts(shared->patterns, address, mask, request->size);
}

static void check_each_read(const access *request) {
  const shared_memory *shared = request->self->block->shared;
  ACTIVE_LANES(lane, request->mask) {
    uint32_t own = shared->now + request->self->first_thread + lane;
    for (uint32_t cell = 0; cell < request->size >> shared->cell_shift; cell++) {
      uint32_t stamp = shared->writes[(request->address[lane] >> shared->cell_shift) + cell];
      if (stamp == OUTSIDE) fail_bounds(request, lane);
      if (stamp == UNWRITTEN || stamp == IN_FLIGHT)
        warp_fault(request->self, request->op, lane, FAULT_OTHER, "read of %s at 0x%" PRIx64,
                   stamp ? "a cp.async target before its wait" : "unwritten shared memory",
                   request->address[lane]);
      if (!ordered(shared, stamp, own, state_of(request->self)->barrier_time))
        fail_race(request, lane, "read", "write", stamp);
    }
  }
}

/* Whether every cell was written before the last barrier. */
INLINE bool settled(const shared_memory *shared, const uint32_t *address, uint32_t cells) {
  typedef uint32_t four_stamps __attribute__((vector_size(16), aligned(4)));
  uint32_t latest = shared->barrier_time - 1, late = 0;
  four_stamps late_four = {0};
  for (int lane = 0; lane < LANES; lane++) {
    /* Stamps have 31 bits, so a difference that is negative sets the top one. */
    const uint32_t *stamps = shared->writes + (address[lane] >> shared->cell_shift);
    for (uint32_t cell = 0; cell + 4 <= cells; cell += 4) {
      four_stamps four = *(const four_stamps *)(stamps + cell);
      late_four |= (four - 1) | (latest - four);
    }
    for (uint32_t cell = 0; cell < cells % 4; cell++) late |= (stamps[cell] - 1) | (latest - stamps[cell]);
  }
  return !((late | late_four[0] | late_four[1] | late_four[2] | late_four[3]) >> 31);
}

VECTORIZED static void load(access *request) {
  warp *self = request->self;
  shared_memory *shared = self->block->shared;
  if (shared->log_count == LOG_CAPACITY) stamp_logged_reads(shared);
  if (shared->log_count == shared->log_capacity)
    POOL_APPEND(&self->block->memory, shared->log, shared->log_capacity);
  logged_read *read = &shared->log[shared->log_count++];
  locate(request, read->address);
  if (!WITH_CONSTANT_SIZE(request->size >> shared->cell_shift, settled, shared, read->address))
    check_each_read(request);
  read->mask = request->mask;
  read->size = request->size;
  read->first_stamp = shared->now + self->first_thread;
  read->warp_time = state_of(self)->barrier_time;
  uint32_t lowest = UINT32_MAX, highest = 0;
  for (int lane = 0; lane < LANES; lane++) {
    lowest = read->address[lane] < lowest ? read->address[lane] : lowest;
    highest = read->address[lane] > highest ? read->address[lane] : highest;
  }
  memset(shared->maybe_read + lowest / WIDEST_ACCESS, 1,
         highest / WIDEST_ACCESS - lowest / WIDEST_ACCESS + 1);
  uint8_t *data = shared->data;
  EACH_LANE(lane) request->bytes[lane] = data + read->address[lane];
}

void shared_load(access *request) {
  request->op->counts[COUNT_SHARED_LOADS]++;
  load(request);
}

static void stamp_contested_write(const access *request, uint32_t lane, const uint8_t *data,
                                  bool asynchronous) {
  shared_memory *shared = request->self->block->shared;
  uint32_t own = shared->now + request->self->first_thread + lane,
           warp_time = state_of(request->self)->barrier_time;
  uint32_t address = (uint32_t)request->address[lane], width = 1u << shared->cell_shift;
  if (shared->maybe_read[address / WIDEST_ACCESS]) stamp_logged_reads(shared);
  if (shared->is_asynchronous) check_lasting_readers(request->self, request->op, lane, address);
  for (uint32_t byte = 0; byte < request->size; byte += width) {
    uint32_t cell = (address + byte) >> shared->cell_shift, stamp = shared->writes[cell];
    if (stamp == OUTSIDE) fail_bounds(request, lane);
    bool same = !memcmp(shared->data + address + byte, data + byte, width);
    if (stamp == IN_FLIGHT && !(same && asynchronous))
      warp_fault(request->self, request->op, lane, FAULT_OTHER,
                 "write to a cp.async target before its wait at 0x%x", address);
    if (!same && !ordered(shared, stamp, own, warp_time)) fail_race(request, lane, "write", "write", stamp);
    if (!ordered(shared, shared->reads[cell], own, warp_time) &&
        !(shared->is_asynchronous && shared->reads[cell] & SEVERAL_WARPS &&
          follows_all_readers(shared, address, own)))
      fail_race(request, lane, "write", "read", shared->reads[cell]);
    shared->writes[cell] = asynchronous ? IN_FLIGHT : merge(shared, stamp, own, warp_time);
  }
}

INLINE void store_lanes(const access *request, const uint32_t *address, lane_data data, bool asynchronous,
                        uint32_t size) {
  const shared_memory *shared = request->self->block->shared;
  uint32_t first_stamp = shared->now + request->self->first_thread, cells = size >> shared->cell_shift;
  ACTIVE_LANES(lane, request->mask) {
    uint32_t *stamps = shared->writes + (address[lane] >> shared->cell_shift);
    bool contested = shared->is_asynchronous || shared->maybe_read[address[lane] / WIDEST_ACCESS];
    for (uint32_t cell = 0; cell < cells; cell++) contested |= stamps[cell] >= shared->barrier_time;
    if (contested)
      stamp_contested_write(request, lane, data[lane], asynchronous);
    else
      for (uint32_t cell = 0; cell < cells; cell++)
        stamps[cell] = asynchronous ? IN_FLIGHT : first_stamp + lane;
    memcpy(shared->data + address[lane], data[lane], size);
  }
}

VECTORIZED static void store(access *request, uint32_t *address, lane_data data, bool asynchronous) {
  locate(request, address);
  WITH_CONSTANT_SIZE(request->size, store_lanes, request, address, data, asynchronous);
}

void shared_store(access *request, lane_data data, bool asynchronous) {
  request->op->counts[COUNT_SHARED_STORES]++;
  uint32_t address[LANES];
  store(request, address, data, asynchronous);
  if (!asynchronous) return;
  warp_state *state = state_of(request->self);
  if (state->copy_count == state->copy_capacity)
    POOL_APPEND(&request->self->block->memory, state->copies, state->copy_capacity);
  pending_copy *copy = &state->copies[state->copy_count++];
  memcpy(copy->address, address, sizeof address);
  memcpy(copy->group, state->committed, sizeof copy->group);
  copy->mask = request->mask;
  copy->size = request->size;
  copy->serial = state->copy_serial++;
}

void shared_start_write(warp *self, instruction *op, uint32_t lane, uint32_t address, const uint8_t *data) {
  shared_memory *shared = self->block->shared;
  access request;
  request.self = self;
  request.op = op;
  request.size = CHUNK;
  request.address[lane] = address;
  if (address >= shared->size) fail_bounds(&request, lane);
  stamp_contested_write(&request, lane, data, true);
  memcpy(shared->data + address, data, CHUNK);
}

void shared_land_copies(warp *self, uint32_t mask, uint32_t serial) {
  const shared_memory *shared = self->block->shared;
  warp_state *state = state_of(self);
  int kept = 0;
  for (int index = 0; index < state->copy_count; index++) {
    pending_copy *copy = &state->copies[index];
    const uint32_t done = copy->serial < serial ? copy->mask & mask : 0;
    ACTIVE_LANES(lane, done)
    for (uint32_t cell = 0; cell < copy->size >> shared->cell_shift; cell++)
      shared->writes[(copy->address[lane] >> shared->cell_shift) + cell] = shared->now + BY_THREAD_COPY;
    copy->mask &= ~done;
    if (copy->mask) state->copies[kept++] = *copy;
  }
  state->copy_count = kept;
}

void shared_commit_copies(warp *self, uint32_t mask) {
  warp_state *state = state_of(self);
  ACTIVE_LANES(lane, mask) state->committed[lane]++;
}

INLINE void stamp_copy(const warp *self, const pending_copy *copy, uint32_t mask, uint32_t cells) {
  const shared_memory *shared = self->block->shared;
  uint32_t first_stamp = shared->now + self->first_thread, shift = shared->cell_shift,
           *writes = shared->writes;
  ACTIVE_LANES(lane, mask) {
    uint32_t *stamps = writes + (copy->address[lane] >> shift);
    for (uint32_t cell = 0; cell < cells; cell++) stamps[cell] = first_stamp + lane;
  }
}

void shared_wait_for_copies(warp *self, uint32_t mask, uint32_t allowed) {
  shared_memory *shared = self->block->shared;
  warp_state *state = state_of(self);
  int kept = 0;
  for (int index = 0; index < state->copy_count; index++) {
    pending_copy *copy = &state->copies[index];
    uint32_t done = 0;
    for (int lane = 0; lane < LANES; lane++)
      done |= lane_bits[lane] & truth(state->committed[lane] - copy->group[lane] > allowed);
    done &= copy->mask & mask;
    WITH_CONSTANT_SIZE(copy->size >> shared->cell_shift, stamp_copy, self, copy, done);
    copy->mask &= ~done;
    if (copy->mask) state->copies[kept++] = *copy;
  }
  state->copy_count = kept;
  if (!shared->is_asynchronous) return;
  state->waited_at = shared->now += TICK;
  state->waited_serial = state->copy_serial;
}
