#include "machine/asynchrony.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static uint32_t thread_coordinate(const launch *plan, uint32_t thread, int axis) {
  for (int inner = 0; inner < axis; inner++) thread /= plan->block[inner];
  return thread % plan->block[axis];
}

void warp_fault(warp *self, const instruction *op, uint32_t lane, fault_kind kind, const char *format, ...) {
  thread_block *block = self->block;
  const launch *plan = block->plan;
  char cause[MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  if (self == block->visitor)
    strncat(cause, " (by another block of the cluster)", sizeof cause - strlen(cause) - 1);
  uint32_t thread = self == block->visitor ? lane : self->first_thread + lane;
  fprintf(stderr, "cuda-sim: kernel %.*s, PTX line %d (%.*s), block (%u,%u,%u), thread (%u,%u,%u): %s\n",
          plan->function->name.length, plan->function->name.start, op->line, op->mnemonic.length,
          op->mnemonic.start, block->index[0], block->index[1], block->index[2],
          thread_coordinate(plan, thread, 0), thread_coordinate(plan, thread, 1),
          thread_coordinate(plan, thread, 2), cause);
  block->cluster->fault = kind;
  longjmp(block->cluster->failure, 1);
}

static bool varies_by_lane(const value *constant) {
  return constant->kind == VALUE_SPECIAL &&
         (constant->bits < SPECIAL_NTID || constant->bits == SPECIAL_LANEID);
}

static bool varies_by_block(const value *constant) {
  return constant->kind == VALUE_SPECIAL && constant->bits >= SPECIAL_CTAID &&
         constant->bits < SPECIAL_NCTAID;
}

static uint64_t constant_bits(const warp *self, const value *constant, uint32_t lane) {
  const launch *plan = self->block->plan;
  uint64_t which = constant->bits;
  if (constant->kind == VALUE_LITERAL) return constant->bits;
  if (which < SPECIAL_NTID) return thread_coordinate(plan, self->first_thread + lane, (int)which);
  if (which < SPECIAL_CTAID) return plan->block[which - SPECIAL_NTID];
  if (which < SPECIAL_NCTAID) return self->block->index[which - SPECIAL_CTAID];
  if (which < SPECIAL_LANEID) return plan->grid[which - SPECIAL_NCTAID];
  if (which == SPECIAL_LANEID) return lane;
  if (which == SPECIAL_CLUSTER_RANK) return self->block->rank;
  return which == SPECIAL_WARPID ? self->first_thread / LANES : plan->function->dynamic_address;
}

static void set_constant(const warp *self, const value *constant) {
  void *lanes = self->registers + constant->offset;
  uint64_t bits[LANES], first = constant_bits(self, constant, 0);
  EACH_LANE(lane) bits[lane] = first;
  if (varies_by_lane(constant))
    for (uint32_t lane = 1; lane < LANES; lane++) bits[lane] = constant_bits(self, constant, lane);
  if (constant->wide)
    memcpy(lanes, bits, sizeof bits);
  else
    EACH_LANE(lane)((uint32_t *)lanes)[lane] = (uint32_t)bits[lane];
}

static void create_warps(thread_block *block) {
  const launch *plan = block->plan;
  const kernel *function = plan->function;
  uint32_t threads = plan->block[0] * plan->block[1] * plan->block[2];
  block->warp_count = (int)((threads + LANES - 1) / LANES);
  block->warps = POOL_NEW(&block->memory, warp, block->warp_count);
  for (uint32_t first = 0; first < threads; first += LANES) {
    warp *self = &block->warps[first / LANES];
    *self = (warp){.registers = pool_allocate(&block->memory, function->register_bytes + WIDEST_REGISTER),
                   .block = block,
                   .first_thread = first,
                   .launched = threads - first < LANES ? (1u << (threads - first)) - 1 : ALL_LANES,
                   .local = pool_allocate(&block->memory, (size_t)LANES * function->local_bytes),
                   .local_written = pool_allocate(&block->memory, (size_t)LANES * function->local_bytes)};
    /* A register that is never set reads as NaN. */
    memset(self->registers, 0xff, function->register_bytes);
    for (int index = 0; index < function->constant_count; index++)
      set_constant(self, &function->constants[index]);
  }
}

static void start_warp(warp *self) {
  const kernel *function = self->block->plan->function;
  for (int index = 0; index < function->constant_count; index++)
    if (varies_by_block(&function->constants[index])) set_constant(self, &function->constants[index]);
  memset(self->local_written, 0, (size_t)LANES * function->local_bytes);
  self->live = self->launched;
  self->early = self->block->plan->starts_early ? self->launched : 0;
  self->groups[0] = (lane_group){.mask = self->launched};
  self->group_count = 1;
  self->product_count = self->register_limit = 0;
}

/* Hardware lets exited threads count as arrived, and warps meet at different barriers. Here they may not. */
static const instruction *common_barrier(thread_block *block) {
  for (warp *each = block->warps; each < block->warps + block->warp_count; each++)
    if (!each->barrier && each->group_count) warp_fail_stuck(each);
  const instruction *first = block->warps[0].barrier;
  for (int index = 1; index < block->warp_count; index++) {
    const instruction *other = block->warps[index].barrier;
    if (other == first) continue;
    warp_fault(&block->warps[first ? 0 : index], first ? first : other, 0, FAULT_OTHER,
               "divergent barrier: warp %d %s", first ? index : 0,
               first && other ? "waits at another one" : "exits without reaching it");
  }
  return first;
}

static bool awaits_mbarrier(const thread_block *block) {
  for (const warp *each = block->warps; each < block->warps + block->warp_count; each++)
    if (!each->barrier && each->group_count) return true;
  return false;
}

static void pass_barrier(thread_block *block) {
  for (int index = 0; index < block->warp_count; index++) block->warps[index].barrier = NULL;
  shared_barrier(block);
}

/* Runs until it has ended, or waits for another block. False if it could not move. */
static bool run_block(thread_block *block) {
  for (bool has_ever_moved = false;; has_ever_moved = true) {
    bool has_moved = false;
    for (int index = 0; index < block->warp_count; index++) has_moved |= warp_run(&block->warps[index]);
    if (has_moved) continue;
    const instruction *barrier = awaits_mbarrier(block) ? NULL : common_barrier(block);
    if (!barrier || barrier->mode) return has_ever_moved;
    pass_barrier(block);
  }
}

/* For blocks that cannot move. False if they have all ended. */
static bool pass_cluster_barrier(thread_block *first, thread_block *end) {
  thread_block *waiting = NULL, *ended = NULL;
  for (thread_block *block = first; block < end; block++)
    *(common_barrier(block) ? &waiting : &ended) = block;
  if (!waiting) return false;
  if (ended)
    warp_fault(waiting->warps, waiting->warps->barrier, 0, FAULT_OTHER,
               "divergent barrier: block %u of the cluster exits without reaching it", ended->rank);
  for (thread_block *block = first; block < end; block++) pass_barrier(block);
  order_cluster(first);
  return true;
}

static void run_cluster(thread_block *first) {
  thread_block *end = first + first->plan->function->cluster;
  for (thread_block *block = first; block < end; block++) {
    memcpy(block->index + 1, (uint32_t[]){first->index[1], first->index[2]}, 2 * sizeof(uint32_t));
    block->index[0] = first->index[0] + block->rank;
    shared_reset(block);
    for (int index = 0; index < block->warp_count; index++) start_warp(&block->warps[index]);
  }
  for (bool has_moved = true; has_moved || pass_cluster_barrier(first, end);) {
    has_moved = false;
    for (thread_block *block = first; block < end; block++) has_moved |= run_block(block);
  }
  for (thread_block *block = first; block < end && first->plan->function->is_asynchronous; block++)
    check_block_end(block);
}

static void run_grid(thread_block *first) {
  if (setjmp(first->failure)) return;
  const uint32_t *grid = first->plan->grid;
  uint32_t *index = first->index;
  for (index[2] = 0; index[2] < grid[2]; index[2]++)
    for (index[1] = 0; index[1] < grid[1]; index[1]++)
      for (index[0] = 0; index[0] < grid[0]; index[0] += first->plan->function->cluster) run_cluster(first);
}

fault_kind machine_run(const launch *plan) {
  kernel *function = plan->function;
  for (int index = 0; index < function->instruction_count; index++)
    memset(function->instructions[index].counts, 0, sizeof function->instructions[index].counts);
  for (int index = 0; index < function->block_count; index++) function->blocks[index].visits = 0;
  thread_block blocks[MAX_CLUSTER] = {0};
  for (uint32_t rank = 0; rank < function->cluster; rank++) {
    blocks[rank] = (thread_block){.plan = plan, .rank = rank, .cluster = blocks};
    create_warps(&blocks[rank]);
    blocks[rank].shared = shared_create(&blocks[rank]);
  }
  run_grid(blocks);
  for (uint32_t rank = 0; rank < function->cluster; rank++) pool_release(&blocks[rank].memory);
  return blocks->fault;
}
