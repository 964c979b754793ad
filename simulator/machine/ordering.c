/* mbarriers, and the order that they give to accesses.
 *
 * Each warp has a vector clock. An arrival adds the warp's clock to the barrier's, and a wait takes that of
 * the phase that it saw complete. So a race is found whichever way the warps happened to be scheduled. */
#include "machine/shared_state.h"

#include <string.h>

enum { MAX_COUNT = (1 << 20) - 1, REGISTER_FILE = 65536 };

/* A tensor copy, or a thread's cp.async up to `serial`. */
typedef struct landing {
  warp *owner;
  const instruction *op;
  uint32_t lane, target, bytes, serial;
} landing;

typedef struct mbarrier {
  uint32_t address, parity; /* of the current phase */
  bool is_valid, is_published;
  /* Arrivals from other blocks that nothing here has waited for: in the current phase, and in one that is
   * over */
  const instruction *visit, *unseen_visit;
  int64_t count, pending, bytes;
  vector_clock gathered, released;
  landing *landings;
  int landing_count, landing_capacity;
} mbarrier;

static void join(vector_clock *into, const vector_clock *from) {
  EACH_LANE(index) {
    if (from->known[index] > into->known[index]) into->known[index] = from->known[index];
    if (from->fenced[index] > into->fenced[index]) into->fenced[index] = from->fenced[index];
  }
  for (int rank = 0; rank < MAX_CLUSTER; rank++) {
    EACH_LANE(index) {
      const uint32_t theirs = from->peers[rank][index], ours = into->peers[rank][index];
      into->peers[rank][index] = theirs > ours ? theirs : ours;
    }
  }
}

void ordering_reset(thread_block *block) {
  shared_memory *shared = block->shared;
  shared->mbarrier_count = 0;
  for (warp_state *state = shared->warps; state < shared->warps + block->warp_count; state++) {
    state->clock = (vector_clock){0};
    state->last_store_group = state->committed_stores = 0;
    state->storing_lanes = 0;
    state->waited_at = 0;
    memset(state->read_times, 0, shared->size / CHUNK * sizeof(uint32_t));
    for (lasting_reads *reads = state->lasting; reads < state->lasting + LASTING_KINDS; reads++) {
      reads->retired_count = 0;
      memset(reads->groups, 0, shared->size / CHUNK * sizeof(uint32_t));
    }
  }
}

void ordering_barrier(thread_block *block) {
  vector_clock all = {0};
  EACH_LANE(index) all.known[index] = block->shared->barrier_time;
  for (int index = 0; index < block->warp_count; index++) join(&all, &block->shared->warps[index].clock);
  for (int index = 0; index < block->warp_count; index++) block->shared->warps[index].clock = all;
}

static vector_clock clock_now(warp *self, const instruction *op) {
  vector_clock clock = state_of(self)->clock;
  if (self != self->block->visitor) clock.known[self->first_thread / LANES] = shared_tick(self, op);
  return clock;
}

warp *visit_block(warp *self, const instruction *op, uint32_t lane, uint32_t rank) {
  const thread_block *own = self->block;
  if (rank == own->rank) return self;
  if (rank >= own->plan->function->cluster)
    warp_fault(self, op, lane, FAULT_ADDRESS, "the cluster has no block of rank %u", rank);
  warp *visitor = own->cluster[rank].visitor;
  vector_clock *clock = &state_of(visitor)->clock;
  *clock = clock_now(self, op);
  memcpy(clock->peers[own->rank], clock->known, sizeof clock->known);
  memcpy(clock->known, clock->peers[rank], sizeof clock->known);
  memset(clock->fenced, 0, sizeof clock->fenced);
  return visitor;
}

void publish_mbarriers(thread_block *block) {
  for (int index = 0; index < block->shared->mbarrier_count; index++)
    block->shared->mbarriers[index].is_published = true;
}

void order_cluster(thread_block *first) {
  const thread_block *end = first + first->plan->function->cluster;
  for (const thread_block *block = first; block < end; block++) {
    shared_memory *shared = block->shared;
    for (int index = 0; index < shared->mbarrier_count; index++)
      shared->mbarriers[index].visit = shared->mbarriers[index].unseen_visit = NULL;
    for (warp_state *state = shared->warps; state < shared->warps + block->warp_count; state++)
      for (const thread_block *peer = first; peer < end; peer++)
        EACH_LANE(index) state->clock.peers[peer->rank][index] = peer->shared->barrier_time;
  }
}

void fence_async_proxy(warp *self, const instruction *op) {
  const vector_clock clock = clock_now(self, op);
  memcpy(state_of(self)->clock.fenced, clock.known, sizeof clock.known);
}

static mbarrier *barrier_at(const shared_memory *shared, uint32_t address) {
  for (int index = 0; index < shared->mbarrier_count; index++)
    if (shared->mbarriers[index].address == address) return &shared->mbarriers[index];
  return NULL;
}

static mbarrier *find_barrier(warp *self, const instruction *op, uint32_t lane, uint32_t address) {
  const shared_memory *shared = self->block->shared;
  mbarrier *barrier = barrier_at(shared, address);
  if (!barrier || !barrier->is_valid)
    warp_fault(self, op, lane, FAULT_OTHER, "there is no initialized mbarrier at 0x%x", address);
  const uint32_t made = shared->writes[address >> shared->cell_shift];
  if (warp_of(made) != self->first_thread / LANES && made >= state_of(self)->clock.known[warp_of(made)])
    warp_fault(self, op, lane, FAULT_OTHER,
               "the mbarrier at 0x%x is used with no barrier since it was written", address);
  if (self == self->block->visitor && !barrier->is_published)
    warp_fault(self, op, lane, FAULT_OTHER, "the mbarrier at 0x%x is used with no fence.mbarrier_init",
               address);
  return barrier;
}

void mbarrier_initialize(warp *self, instruction *op, uint32_t lane, uint32_t address, uint32_t count) {
  shared_memory *shared = self->block->shared;
  if (!count || count > MAX_COUNT)
    warp_fault(self, op, lane, FAULT_INSTRUCTION, "an mbarrier cannot count %u", count);
  access request = {.self = self, .op = op, .mask = lane_bits[lane], .size = sizeof(uint64_t)};
  lane_data opaque = {{0}};
  request.address[lane] = address;
  shared_store(&request, opaque, false);
  mbarrier *barrier = barrier_at(shared, address);
  if (!barrier && shared->mbarrier_count == shared->mbarrier_capacity)
    *POOL_APPEND(&self->block->memory, shared->mbarriers, shared->mbarrier_capacity) = (mbarrier){0};
  if (!barrier) barrier = &shared->mbarriers[shared->mbarrier_count++];
  *barrier = (mbarrier){.address = address,
                        .is_valid = true,
                        .count = count,
                        .pending = count,
                        .landings = barrier->landings,
                        .landing_capacity = barrier->landing_capacity};
}

static void require_landed(const mbarrier *barrier, const char *event) {
  for (int index = 0; index < barrier->landing_count; index++) {
    const landing *copy = &barrier->landings[index];
    if (copy->bytes)
      warp_fault(copy->owner, copy->op, copy->lane, FAULT_OTHER, "%s before this copy was waited for", event);
  }
}

void mbarrier_invalidate(warp *self, const instruction *op, uint32_t lane, uint32_t address) {
  mbarrier *barrier = find_barrier(self, op, lane, address);
  require_landed(barrier, "its mbarrier was invalidated");
  barrier->is_valid = false;
}

static void count_off(mbarrier *barrier, int64_t arrivals, int64_t bytes, const landing *cause) {
  barrier->pending -= arrivals;
  barrier->bytes -= bytes;
  if (barrier->pending < 0)
    warp_fault(cause->owner, cause->op, cause->lane, FAULT_OTHER,
               "more arrivals than the mbarrier's phase expects");
  if (barrier->bytes > MAX_COUNT || barrier->bytes < -MAX_COUNT)
    warp_fault(cause->owner, cause->op, cause->lane, FAULT_OTHER, "an mbarrier cannot count so many bytes");
  if (barrier->pending || barrier->bytes) return;
  barrier->parity ^= 1;
  barrier->pending = barrier->count;
  barrier->released = barrier->gathered;
  if (barrier->visit) barrier->unseen_visit = barrier->visit;
  barrier->visit = NULL;
}

void mbarrier_arrive(warp *self, const instruction *op, uint32_t lane, uint32_t address, uint32_t count,
                     uint32_t expected_bytes) {
  mbarrier *barrier = find_barrier(self, op, lane, address);
  const vector_clock clock = clock_now(self, op);
  join(&barrier->gathered, &clock);
  if (self == self->block->visitor) barrier->visit = op;
  count_off(barrier, count, -(int64_t)expected_bytes, &(landing){self, op, lane, 0, 0, 0});
}

static void add_landing(mbarrier *barrier, landing copy) {
  if (barrier->landing_count == barrier->landing_capacity)
    POOL_APPEND(&copy.owner->block->memory, barrier->landings, barrier->landing_capacity);
  barrier->landings[barrier->landing_count++] = copy;
}

void mbarrier_arrive_after_copies(warp *self, const instruction *op, uint32_t lane, uint32_t address,
                                  bool is_extra) {
  mbarrier *barrier = find_barrier(self, op, lane, address);
  barrier->pending += is_extra;
  add_landing(barrier, (landing){self, op, lane, 0, 0, state_of(self)->copy_serial});
}

void mbarrier_track_bytes(warp *self, const instruction *op, uint32_t lane, uint32_t address, uint32_t target,
                          uint32_t bytes) {
  add_landing(find_barrier(self, op, lane, address), (landing){self, op, lane, target, bytes, 0});
}

/* The arrival also stands for the copies before it that their own thread has waited for since. */
static void land_thread_copies(mbarrier *barrier, const landing *copy) {
  const warp_state *state = state_of(copy->owner);
  uint32_t *known = &barrier->gathered.known[copy->owner->first_thread / LANES];
  shared_land_copies(copy->owner, lane_bits[copy->lane], copy->serial);
  if (copy->serial <= state->waited_serial && *known < state->waited_at) *known = state->waited_at;
}

static void land(mbarrier *barrier, const landing *copy) {
  shared_memory *shared = copy->owner->block->shared;
  if (!copy->bytes) land_thread_copies(barrier, copy);
  for (uint32_t byte = 0; byte < copy->bytes; byte += 1u << shared->cell_shift)
    shared->writes[(copy->target + byte) >> shared->cell_shift] = shared->now + BY_TENSOR_COPY;
  barrier->gathered.known[ENGINE_WARP] = shared->now + TICK;
  count_off(barrier, !copy->bytes, copy->bytes, copy);
}

/* As few land as complete the phase, so a barrier that expects too few bytes leaves the rest in flight. */
bool mbarrier_has_passed(warp *self, const instruction *op, uint32_t lane, uint32_t address,
                         uint32_t parity) {
  mbarrier *barrier = find_barrier(self, op, lane, address);
  int landed = 0;
  while (barrier->parity == (parity & 1) && landed < barrier->landing_count)
    land(barrier, &barrier->landings[landed++]);
  if (landed) {
    barrier->landing_count -= landed;
    memmove(barrier->landings, barrier->landings + landed, (size_t)barrier->landing_count * sizeof(landing));
    shared_tick(self, op);
  }
  return barrier->parity != (parity & 1);
}

void mbarrier_acquire(warp *self, const instruction *op, uint32_t lane, uint32_t address) {
  mbarrier *barrier = find_barrier(self, op, lane, address);
  join(&state_of(self)->clock, &barrier->released);
  barrier->unseen_visit = NULL;
}

/* setmaxnreg only trades the registers that the block was launched with, and waits for ever for any more. */
static void check_warpgroups(thread_block *block) {
  const kernel *function = block->plan->function;
  const instruction *end = &function->instructions[function->instruction_count - 1];
  const uint32_t share = REGISTER_FILE / LANES / (uint32_t)block->warp_count / 8 * 8;
  uint32_t total = 0;
  for (int index = 0; index < block->warp_count; index++) {
    warp *self = &block->warps[index];
    const warp *first = self - index % WARPGROUP_WARPS;
    if (self->product_count != first->product_count || self->register_limit != first->register_limit)
      warp_fault(self, end, 0, FAULT_INSTRUCTION, "the warps of a warpgroup differ in wgmma or setmaxnreg");
    total += self->register_limit ? self->register_limit : share;
  }
  if (total > share * (uint32_t)block->warp_count)
    warp_fault(block->warps, end, 0, FAULT_OTHER,
               "setmaxnreg asks for more registers than the block can have");
}

void check_block_end(thread_block *block) {
  for (int index = 0; index < block->shared->mbarrier_count; index++) {
    const mbarrier *barrier = &block->shared->mbarriers[index];
    require_landed(barrier, "the block ended");
    if (barrier->visit || barrier->unseen_visit)
      warp_fault(block->visitor, barrier->visit ? barrier->visit : barrier->unseen_visit, 0, FAULT_OTHER,
                 "the block may have ended before this arrival");
  }
  for (warp *each = block->warps; each < block->warps + block->warp_count; each++)
    if (state_of(each)->last_store_group > state_of(each)->lasting[READS_BY_STORE].retired_count)
      warp_fault(each, state_of(each)->last_store, 0, FAULT_OTHER,
                 "the block ended before this store was waited for");
  check_warpgroups(block);
}
