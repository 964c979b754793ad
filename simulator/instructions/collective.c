/* Instructions between threads: shuffles, votes, elections, barriers and fences; and trap. */
#include "machine/spaces.h"
#include "ptx/decoder.h"

enum { SHUFFLE_UP, SHUFFLE_DOWN, SHUFFLE_BUTTERFLY, SHUFFLE_INDEX };
enum { VOTE_ALL, VOTE_ANY, VOTE_UNIFORM, VOTE_BALLOT };

INLINE void check_members(warp *self, const instruction *op, uint32_t mask) {
  const uint32_t *members = lanes_of(self, op, op->operand_count - 1);
  uint32_t named = 0;
  for (int lane = 0; lane < LANES; lane++) named |= members[lane] & lane_bits[lane];
  if (mask & ~named)
    warp_fault(self, op, (uint32_t)__builtin_ctz(mask & ~named), FAULT_INSTRUCTION,
               "the thread is not in its own member mask");
}

/* `count` is the number of destinations. A lane that takes no part supplies a NaN. */
VECTORIZED static void run_shuffle(warp *self, instruction *op, uint32_t mask) {
  check_members(self, op, mask);
  const uint32_t *data = lanes_of(self, op, op->count);
  const int32_t *distance = lanes_of(self, op, op->count + 1), *control = lanes_of(self, op, op->count + 2);
  uint32_t results[2][LANES];
  int32_t sources[LANES], mode = op->mode;
  EACH_LANE(lane) {
    int32_t given = distance[lane] & 31, segment = control[lane] >> 8 & 31;
    int32_t bound = (lane & segment) | (control[lane] & 31 & ~segment);
    int32_t source = mode == SHUFFLE_UP          ? lane - given
                     : mode == SHUFFLE_DOWN      ? lane + given
                     : mode == SHUFFLE_BUTTERFLY ? lane ^ given
                                                 : (lane & segment) | (given & ~segment);
    results[1][lane] = truth(mode == SHUFFLE_UP ? source >= bound : source <= bound);
    sources[lane] = results[1][lane] ? source : lane;
  }
  EACH_LANE(lane) results[0][lane] = data[sources[lane]] | truth(!(mask >> sources[lane] & 1));
  for (int index = 0; index < op->count; index++) {
    uint32_t *out = lanes_of(self, op, index);
    EACH_LANE(lane) out[lane] ^= (out[lane] ^ results[index][lane]) & truth(mask & lane_bits[lane]);
  }
}

static void run_vote(warp *self, instruction *op, uint32_t mask) {
  check_members(self, op, mask);
  uint32_t ayes = predicate_mask(lanes_of(self, op, 1)) ^ truth(op->count);
  ACTIVE_LANES(lane, mask) {
    uint32_t members = (uint32_t)read_lane(self, op, 2, lane) & mask, ballot = ayes & members;
    const uint32_t results[] = {truth(ballot == members), truth(ballot), truth(!ballot || ballot == members),
                                ballot};
    write_lane(self, op, 0, lane, results[op->mode]);
  }
}

/* Only a barrier of the whole warp is taken to order its accesses. */
static void run_warp_barrier(warp *self, instruction *op, uint32_t mask) {
  check_members(self, op, mask);
  if (mask == self->live) shared_warp_barrier(self, op);
}

static void run_active_mask(warp *self, instruction *op, uint32_t mask) {
  ACTIVE_LANES(lane, mask) write_lane(self, op, 0, lane, mask);
}

static void run_election(warp *self, instruction *op, uint32_t mask) {
  check_members(self, op, mask);
  const uint32_t leader = (uint32_t)__builtin_ctz(mask);
  ACTIVE_LANES(lane, mask) {
    write_lane(self, op, 0, lane, leader);
    write_lane(self, op, 1, lane, truth(lane == leader));
  }
}

static void run_fence(warp *self, instruction *op, uint32_t mask) { (void)self, (void)op, (void)mask; }

static void run_trap(warp *self, instruction *op, uint32_t mask) {
  warp_fault(self, op, (uint32_t)__builtin_ctz(mask), FAULT_OTHER, "trap");
}

static void read_members(decoder *state, warp_function *execute) {
  if (!take_modifier(state, "sync") || state->op->mode == NO_INDEX) decode_unknown(state);
  read_source(state, B32);
  state->op->kind = KIND_COLLECTIVE;
  state->op->has_member_mask = true;
  state->op->execute = execute;
}

static void decode_shuffle(decoder *state) {
  state->op->mode = take_choice(state, "up down bfly idx");
  if (!take_modifier(state, "b32")) decode_unknown(state);
  read_destination(state, B32);
  if (lexer_accept(&state->input, "|")) read_destination(state, PRED);
  state->op->count = state->op->operand_count;
  for (int index = 0; index < 3; index++) read_source(state, B32);
  read_members(state, run_shuffle);
}

static void decode_vote(decoder *state) {
  state->op->mode = take_choice(state, "all any uni ballot");
  if (take_type(state) != (state->op->mode == VOTE_BALLOT ? B32 : PRED)) decode_unknown(state);
  read_destination(state, B32);
  state->op->count = lexer_accept(&state->input, "!");
  read_source(state, PRED);
  read_members(state, run_vote);
}

static void decode_barrier(decoder *state) {
  if (take_modifier(state, "warp")) {
    read_members(state, run_warp_barrier);
    return;
  }
  take_modifier(state, "cta");
  take_modifier(state, "aligned");
  if (!take_modifier(state, "sync")) decode_unknown(state);
  read_integer(state);
  state->op->kind = KIND_BARRIER;
}

static void decode_simple(decoder *state, warp_function *execute) {
  state->op->kind = KIND_MASKED;
  state->op->execute = execute;
}

bool decode_collective(decoder *state) {
  text opcode = state->opcode;
  if (text_is(opcode, "shfl")) {
    decode_shuffle(state);
  } else if (text_is(opcode, "elect")) {
    decode_require(state, 90, 80);
    read_destination(state, B32);
    lexer_expect(&state->input, "|");
    read_destination(state, PRED);
    read_members(state, run_election);
  } else if (text_is(opcode, "vote")) {
    decode_vote(state);
  } else if (text_is(opcode, "bar") || text_is(opcode, "barrier")) {
    decode_barrier(state);
  } else if (text_is(opcode, "activemask")) {
    read_destination(state, take_type(state));
    decode_simple(state, run_active_mask);
  } else if (text_is(opcode, "membar") || text_is(opcode, "fence")) {
    take_choice(state, "sc acq_rel");
    take_choice(state, "cta gl gpu sys");
    decode_simple(state, run_fence);
  } else if (text_is(opcode, "trap")) {
    decode_simple(state, run_trap);
  } else {
    return false;
  }
  return true;
}
