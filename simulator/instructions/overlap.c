/* What a kernel does to overlap the one before it: griddepcontrol and prefetches. */
#include "machine/machine.h"
#include "machine/memory.h"
#include "ptx/decoder.h"

static void run_wait(warp *self, instruction *op, uint32_t mask) {
  (void)op;
  self->early &= ~mask;
}

/* Launches run one after another here, so there is nothing to release. */
static void run_release(warp *self, instruction *op, uint32_t mask) {
  (void)self;
  (void)op;
  (void)mask;
}

static void run_prefetch(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask) {
    if (!memory_find(read_lane(self, op, 0, lane) + (uint64_t)op->offset, 1))
      warp_fault(self, op, lane, FAULT_ADDRESS, "out-of-bounds prefetch");
  }
}

bool decode_overlap(decoder *state) {
  instruction *op = state->op;
  if (text_is(op->mnemonic, "prefetch.global.L2")) {
    read_address(state);
    op->execute = run_prefetch;
  } else if (text_is(op->mnemonic, "griddepcontrol.wait")) {
    op->execute = run_wait;
  } else if (text_is(op->mnemonic, "griddepcontrol.launch_dependents")) {
    op->execute = run_release;
  } else {
    return false;
  }
  if (op->execute != run_prefetch) decode_require(state, 90, 78);
  state->modifier_count = 0;
  op->kind = KIND_MASKED;
  return true;
}
