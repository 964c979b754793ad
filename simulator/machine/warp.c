/* Runs one warp.
 *
 * A divergent branch splits the lanes into groups. The group at the block of lowest rank runs first, and
 * groups that meet join, so lanes reconverge after an if and at the end of each loop iteration. A group
 * that reaches a collective instruction without its partners is parked there while the others run, as
 * is one that waits for an mbarrier. */
#include "machine/asynchrony.h"

#include <limits.h>
#include <string.h>

enum { PARKED = INT_MAX, MAX_RESULTS = 4 };

static void add_group(warp *self, int position, int priority, uint32_t mask) {
  for (int index = 0; index < self->group_count; index++) {
    lane_group *group = &self->groups[index];
    if (group->position != position || group->priority != priority) continue;
    group->mask |= mask;
    return;
  }
  self->groups[self->group_count++] = (lane_group){position, priority, mask};
}

/* Lanes that go round a loop wait for those that are still in the iteration. */
static void add_successor(warp *self, const basic_block *from, int position, uint32_t mask) {
  const kernel *function = self->block->plan->function;
  const basic_block *to = &function->blocks[function->block_of[position]];
  add_group(self, position, to->rank <= from->rank ? to->loop_end : to->rank, mask);
}

static uint32_t missing_partners(const warp *self, const instruction *op, uint32_t mask) {
  uint32_t members = ALL_LANES;
  if (op->has_member_mask)
    members = (uint32_t)read_lane(self, op, op->operand_count - 1, (uint32_t)__builtin_ctz(mask));
  return members & self->live & ~mask;
}

static _Noreturn void fail_divergent(warp *self, const instruction *op, uint32_t mask) {
  warp_fault(self, op, (uint32_t)__builtin_ctz(mask), FAULT_OTHER,
             "divergent %s: only lanes 0x%08x of the warp reach it",
             op->kind == KIND_BARRIER ? "barrier" : "warp-wide instruction", mask);
}

INLINE uint32_t guard_mask(const warp *self, const instruction *op) {
  if (!op->guarded) return ALL_LANES;
  return predicate_mask(lanes_of(self, op, op->operand_count)) ^ truth(op->guard_negated);
}

static bool must_wait(warp *self, const instruction *op, uint32_t mask) {
  if (op->kind != KIND_WAIT) return missing_partners(self, op, mask);
  ACTIVE_LANES(lane, mask & guard_mask(self, op))
  if (!mbarrier_has_passed(self, op, lane, shared_address(self, op, 1, lane, op->offset),
                           (uint32_t)read_lane(self, op, 2, lane)))
    return true;
  return false;
}

/* False if every group must wait. */
static bool take_group(warp *self, lane_group *out_group) {
  const instruction *instructions = self->block->plan->function->instructions;
  int best = NO_INDEX;
  for (int index = 0; index < self->group_count; index++) {
    const lane_group *group = &self->groups[index];
    if (group->priority == PARKED && must_wait(self, &instructions[group->position], group->mask)) continue;
    if (best == NO_INDEX || group->priority < self->groups[best].priority) best = index;
  }
  if (best == NO_INDEX) return false;
  *out_group = self->groups[best];
  self->groups[best] = self->groups[--self->group_count];
  return true;
}

void warp_fail_stuck(warp *self) {
  const instruction *instructions = self->block->plan->function->instructions;
  for (const lane_group *group = self->groups; group < self->groups + self->group_count; group++)
    if (instructions[group->position].kind == KIND_WAIT)
      warp_fault(self, &instructions[group->position], (uint32_t)__builtin_ctz(group->mask), FAULT_OTHER,
                 "deadlock: the mbarrier's phase can never complete");
  fail_divergent(self, &instructions[self->groups[0].position], self->groups[0].mask);
}

INLINE void compute(uint8_t *registers, lane_function *function, const uint32_t *at) {
  function(registers + at[0], registers + at[1], registers + at[2], registers + at[3], registers + at[4]);
}

INLINE void run_pure(warp *self, instruction *op, const step *quick, uint32_t mask) {
  if (op->execute)
    op->execute(self, op, mask);
  else
    compute(self->registers, op->compute, quick->at);
}

VECTORIZED static void run_partially(warp *self, instruction *op, const step *quick, uint32_t mask) {
  uint64_t saved[MAX_RESULTS][LANES];
  int count = 0;
  for (; count < op->operand_count && op->operands[count].written; count++) {
    if (op->operands[count].wide)
      memcpy(saved[count], lanes_of(self, op, count), 8 * LANES);
    else
      memcpy(saved[count], lanes_of(self, op, count), 4 * LANES);
  }
  run_pure(self, op, quick, mask);
  for (int index = 0; index < count; index++) {
    if (op->operands[index].wide) {
      uint64_t *result = lanes_of(self, op, index);
      EACH_LANE(lane)
      result[lane] ^= (result[lane] ^ saved[index][lane]) & -(uint64_t) !(mask & lane_bits[lane]);
    } else {
      uint32_t *result = lanes_of(self, op, index), *old = (uint32_t *)saved[index];
      EACH_LANE(lane) result[lane] ^= (result[lane] ^ old[lane]) & truth(!(mask & lane_bits[lane]));
    }
  }
}

static void leave_block(warp *self, const basic_block *block, const instruction *last, uint32_t mask,
                        uint32_t taken) {
  if (last->kind == KIND_EXIT)
    self->live &= ~taken;
  else if (taken)
    add_successor(self, block, (int)last->offset, taken);
  if (mask & ~taken) add_successor(self, block, block->end, mask & ~taken);
}

/* Runs a group to the end of its block, or until it must wait. Returns the barrier, if it is at one. */
VECTORIZED static const instruction *run_group(warp *self, lane_group group) {
  const kernel *function = self->block->plan->function;
  basic_block *block = &function->blocks[function->block_of[group.position]];
  block->visits += group.position == block->first && group.priority != PARKED;
  uint8_t *registers = self->registers;
  bool converged = group.mask == self->live;
  const step *steps = function->steps, *end = steps + block->end;
  for (const step *next = steps + group.position; next < end; next++) {
    if (converged && next->compute) {
      compute(registers, next->compute, next->at);
      continue;
    }
    int position = (int)(next - steps);
    instruction *op = &function->instructions[position];
    uint32_t mask = group.mask & guard_mask(self, op);
    if (op->kind >= KIND_BRANCH) {
      leave_block(self, block, op, group.mask, mask);
      return NULL;
    }
    if (!mask) continue;
    if (op->kind == KIND_WAIT && must_wait(self, op, mask)) {
      add_group(self, position, PARKED, group.mask);
      return NULL;
    }
    if (op->kind >= KIND_COLLECTIVE && missing_partners(self, op, mask)) {
      if (mask != group.mask) fail_divergent(self, op, mask);
      add_group(self, position, PARKED, mask);
      return NULL;
    }
    if (op->kind == KIND_BARRIER) {
      if (mask != self->launched) fail_divergent(self, op, mask);
      op->counts[COUNT_BARRIERS]++;
      add_group(self, position + 1, 0, mask);
      return op;
    }
    if (op->kind != KIND_PURE)
      op->execute(self, op, mask);
    else if (mask == self->live)
      run_pure(self, op, next, mask);
    else
      run_partially(self, op, next, mask);
  }
  add_successor(self, block, block->end, group.mask);
  return NULL;
}

bool warp_run(warp *self) {
  bool has_moved = false;
  for (lane_group group; !self->barrier && take_group(self, &group); has_moved = true)
    self->barrier = run_group(self, group);
  return has_moved;
}
