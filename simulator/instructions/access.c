/* ld, st, atom, red and cp.async. */
#include "instructions/formats.h"
#include "machine/memory.h"
#include "machine/spaces.h"
#include "ptx/decoder.h"

INLINE void begin_access(access *request, warp *self, instruction *op, uint32_t mask, int address_operand,
                         int64_t offset) {
  request->self = self;
  request->op = op;
  request->mask = mask;
  request->size = type_size(op->type) * (uint32_t)op->count;
  read_addresses(self, op, address_operand, offset, request->address);
}

static state_space space_of(uint64_t address) {
  uint64_t window = address >> 56 << 56;
  return window == SHARED_WINDOW ? SPACE_SHARED : window == LOCAL_WINDOW ? SPACE_LOCAL : SPACE_GLOBAL;
}

/* Narrows the request to those of `lanes` that are in one space, and returns that space. */
static state_space take_space(access *request, uint32_t lanes) {
  request->mask = lanes;
  if (request->op->space != SPACE_GENERIC) return request->op->space;
  state_space space = space_of(request->address[__builtin_ctz(lanes)]);
  ACTIVE_LANES(lane, lanes) {
    if (space_of(request->address[lane]) != space)
      request->mask &= ~lane_bits[lane];
    else if (space != SPACE_GLOBAL)
      request->address[lane] %= SHARED_WINDOW;
  }
  return space;
}

INLINE void load_words(const access *request, int count) {
  uint32_t *registers[4];
  for (int index = 0; index < count; index++) registers[index] = lanes_of(request->self, request->op, index);
  ACTIVE_LANES(lane, request->mask) {
    const uint32_t *words = (const uint32_t *)request->bytes[lane];
    for (int index = 0; index < count; index++) registers[index][lane] = words[index];
  }
}

/* The usual load of a matmul's inner loop, as transpositions of four lanes at a time. */
INLINE void load_four_words_in_all_lanes(const access *request) {
  typedef uint32_t quad __attribute__((vector_size(16), aligned(4)));
  quad *registers[4];
  for (int index = 0; index < 4; index++) registers[index] = lanes_of(request->self, request->op, index);
  for (int group = 0; group < LANES / 4; group++) {
    const quad *const *rows = (const quad *const *)request->bytes + 4 * group;
    quad a = *rows[0], b = *rows[1], c = *rows[2], d = *rows[3];
    quad low_ab = {a[0], b[0], a[1], b[1]}, high_ab = {a[2], b[2], a[3], b[3]};
    quad low_cd = {c[0], d[0], c[1], d[1]}, high_cd = {c[2], d[2], c[3], d[3]};
    registers[0][group] = (quad){low_ab[0], low_ab[1], low_cd[0], low_cd[1]};
    registers[1][group] = (quad){low_ab[2], low_ab[3], low_cd[2], low_cd[3]};
    registers[2][group] = (quad){high_ab[0], high_ab[1], high_cd[0], high_cd[1]};
    registers[3][group] = (quad){high_ab[2], high_ab[3], high_cd[2], high_cd[3]};
  }
}

INLINE void load_elements(const access *request, unsigned size) {
  const instruction *op = request->op;
  ptx_type type = op->type;
  for (int index = 0; index < op->count; index++) {
    ACTIVE_LANES(lane, request->mask) {
      uint64_t bits = 0;
      memcpy(&bits, request->bytes[lane] + (unsigned)index * size, size);
      write_lane(request->self, op, index, lane, extend(bits, type));
    }
  }
}

INLINE void fill_registers(const access *request) {
  const instruction *op = request->op;
  unsigned size = type_size(op->type);
  if (size == 1)
    load_elements(request, 1);
  else if (size == 2)
    load_elements(request, 2);
  else if (size == 8)
    load_elements(request, 8);
  else if (op->operands[0].wide)
    load_elements(request, 4);
  else if (op->count == 1)
    load_words(request, 1);
  else if (op->count == 2)
    load_words(request, 2);
  else if (request->mask == ALL_LANES)
    load_four_words_in_all_lanes(request);
  else
    load_words(request, 4);
}

VECTORIZED static void run_load(warp *self, instruction *op, uint32_t mask) {
  access request;
  begin_access(&request, self, op, mask, op->count, op->offset);
  for (; mask; mask &= ~request.mask) {
    switch (take_space(&request, mask)) {
    case SPACE_SHARED: shared_load(&request); break;
    case SPACE_LOCAL: local_locate(&request, false); break;
    case SPACE_PARAMETER: parameter_locate(&request); break;
    default: global_locate(&request, false);
    }
    fill_registers(&request);
  }
}

/* One element at a fixed address, which decoding has checked. */
VECTORIZED static void run_load_parameter(warp *self, instruction *op, uint32_t mask) {
  (void)mask;
  uint64_t bits = 0;
  memcpy(&bits, self->block->plan->parameters + op->offset, type_size(op->type));
  bits = extend(bits, op->type);
  void *result = lanes_of(self, op, 0);
  if (op->operands[0].wide) {
    EACH_LANE(lane)((uint64_t *)result)[lane] = bits;
  } else {
    EACH_LANE(lane)((uint32_t *)result)[lane] = (uint32_t)bits;
  }
}

INLINE void gather_elements(const access *request, lane_data data, unsigned size) {
  for (int index = 0; index < request->op->count; index++) {
    const uint8_t *lanes = lanes_of(request->self, request->op, index + 1);
    size_t stride = request->op->operands[index + 1].wide ? 8 : 4;
    for (size_t lane = 0; lane < LANES; lane++)
      memcpy(data[lane] + (unsigned)index * size, lanes + lane * stride, size);
  }
}

INLINE void scatter(const access *request, lane_data data, unsigned size) {
  ACTIVE_LANES(lane, request->mask) memcpy(request->bytes[lane], data[lane], size);
}

INLINE void gather(const access *request, lane_data data, unsigned size) {
  ACTIVE_LANES(lane, request->mask) memcpy(data[lane], request->bytes[lane], size);
}

VECTORIZED static void run_store(warp *self, instruction *op, uint32_t mask) {
  access request;
  lane_data data;
  begin_access(&request, self, op, mask, 0, op->offset);
  WITH_CONSTANT_SIZE(type_size(op->type), gather_elements, &request, data);
  for (; mask; mask &= ~request.mask) {
    state_space space = take_space(&request, mask);
    if (space == SPACE_SHARED) {
      shared_store(&request, data, false);
      continue;
    }
    (space == SPACE_LOCAL ? local_locate : global_locate)(&request, true);
    WITH_CONSTANT_SIZE(request.size, scatter, &request, data);
  }
}

#define ATOMIC_OPERATIONS "add min max and or xor exch inc cas"
enum {
  ATOMIC_ADD,
  ATOMIC_MIN,
  ATOMIC_MAX,
  ATOMIC_AND,
  ATOMIC_OR,
  ATOMIC_XOR,
  ATOMIC_EXCHANGE,
  ATOMIC_INCREMENT,
  ATOMIC_SWAP
};

static uint64_t combine(const instruction *op, uint64_t old, uint64_t given, uint64_t last) {
  ptx_type type = op->type;
  bool less = type_is_signed(type) ? (int64_t)old < (int64_t)given : old < given;
  switch (op->mode) {
  case ATOMIC_ADD:
    return type_is_float(type)
               ? float_encode(float_decode(old, type) + float_decode(given, type), type, ROUND_EVEN)
               : old + given;
  case ATOMIC_MIN: return less ? old : given;
  case ATOMIC_MAX: return less ? given : old;
  case ATOMIC_AND: return old & given;
  case ATOMIC_OR: return old | given;
  case ATOMIC_XOR: return old ^ given;
  case ATOMIC_EXCHANGE: return given;
  case ATOMIC_INCREMENT: return less ? old + 1 : 0;
  default: return old == given ? last : old;
  }
}

static void run_atomic(warp *self, instruction *op, uint32_t mask) {
  access request;
  int address = op->operands[0].written;
  begin_access(&request, self, op, mask, address, op->offset);
  global_locate(&request, false);
  ACTIVE_LANES(lane, mask) {
    uint64_t old = 0;
    memcpy(&old, request.bytes[lane], request.size);
    uint64_t updated =
        combine(op, extend(old, op->type), extend(read_lane(self, op, address + 1, lane), op->type),
                read_lane(self, op, op->operand_count - 1, lane));
    memcpy(request.bytes[lane], &updated, request.size);
    if (address) write_lane(self, op, 0, lane, old);
  }
}

/* The operands are the target, the source, the source's offset and its length. */
VECTORIZED static void run_copy(warp *self, instruction *op, uint32_t mask) {
  access source, target;
  begin_access(&target, self, op, mask, 0, op->offset);
  begin_access(&source, self, op, 0, 1, (int64_t)read_lane(self, op, 2, 0));
  const uint32_t *lengths = lanes_of(self, op, 3);
  uint32_t too_long = 0, empty = 0, partial = 0;
  for (int lane = 0; lane < LANES; lane++) {
    too_long |= lane_bits[lane] & truth(lengths[lane] > target.size);
    partial |= lane_bits[lane] & truth(lengths[lane] < target.size);
    empty |= lane_bits[lane] & truth(!lengths[lane]);
  }
  ACTIVE_LANES(lane, mask & too_long)
  warp_fault(self, op, lane, FAULT_INSTRUCTION, "cp.async's source size %u exceeds its copy size",
             lengths[lane]);
  source.mask = mask & ~empty;
  if (source.mask) global_locate_prefixes(&source, lengths);
  lane_data data;
  ACTIVE_LANES(lane, mask & partial) memset(data[lane], 0, WIDEST_ACCESS);
  ACTIVE_LANES(lane, source.mask & partial) memcpy(data[lane], source.bytes[lane], lengths[lane]);
  source.mask &= ~partial;
  WITH_CONSTANT_SIZE(source.size, gather, &source, data);
  shared_store(&target, data, true);
}

static void run_commit(warp *self, instruction *op, uint32_t mask) {
  (void)op;
  shared_commit_copies(self, mask);
}

static void run_wait(warp *self, instruction *op, uint32_t mask) {
  if (op->mode) shared_commit_copies(self, mask);
  shared_wait_for_copies(self, mask, (uint32_t)op->count);
}

static void note_width(decoder *state) {
  const instruction *op = state->op;
  unsigned size = type_size(op->type) * (unsigned)op->count,
           *narrowest = &state->function->narrowest_shared_access;
  if (size > WIDEST_ACCESS || op->type == PRED) decode_unknown(state);
  if ((op->space == SPACE_SHARED || op->space == SPACE_GENERIC) && size < *narrowest) *narrowest = size;
}

/* Warps run one at a time, so orderings, scopes and cache hints change nothing. */
static void take_hints(decoder *state) {
  take_choice(state, "volatile weak relaxed acquire release acq_rel");
  take_choice(state, "cta gpu sys");
  take_choice(state, "ca cg cs lu cv wb wt L1::evict_normal L1::evict_first L1::evict_last L1::no_allocate");
  take_choice(state, "L2::64B L2::128B L2::256B");
}

static void decode_shape(decoder *state, bool is_load) {
  static const state_space spaces[] = {SPACE_GENERIC, SPACE_GLOBAL,    SPACE_SHARED, SPACE_SHARED,
                                       SPACE_LOCAL,   SPACE_PARAMETER, SPACE_GLOBAL};
  instruction *op = state->op;
  op->kind = KIND_MASKED;
  op->space = spaces[1 + take_choice(state, is_load ? "global shared shared::cta local param const"
                                                    : "global shared shared::cta local")];
  op->type = take_type(state);
  op->count = 1 << (1 + take_choice(state, "v2 v4"));
  if (is_load && op->space == SPACE_GLOBAL) take_modifier(state, "nc");
  if (state->modifier_count) take_hints(state);
  note_width(state);
}

static void decode_load(decoder *state) {
  instruction *op = state->op;
  decode_shape(state, true);
  read_vector(state, read_destination, type_size(op->type) == 8 ? op->type : NO_TYPE, op->count);
  read_address(state);
  op->execute = run_load;
  const value *base = &state->values[decoded_operand(state, op->count)->at];
  uint64_t address = base->bits + (uint64_t)op->offset, limit = state->function->parameter_bytes;
  if (op->space != SPACE_PARAMETER || base->kind != VALUE_LITERAL || op->count > 1) return;
  if (address % type_size(op->type) || address >= limit || address + type_size(op->type) > limit) return;
  op->kind = KIND_PURE;
  op->offset = (int64_t)address;
  op->execute = run_load_parameter;
}

static void decode_store(decoder *state) {
  decode_shape(state, false);
  read_address(state);
  read_vector(state, read_loose_source, state->op->type, state->op->count);
  state->op->execute = run_store;
}

static void decode_atomic(decoder *state, bool has_result) {
  instruction *op = state->op;
  decode_shape(state, false);
  op->mode = take_choice(state, ATOMIC_OPERATIONS);
  bool plain_float = op->mode == ATOMIC_ADD && (op->type == F32 || op->type == F64);
  if (op->mode == NO_INDEX || op->space > SPACE_GLOBAL || op->count > 1 ||
      (type_is_float(op->type) && !plain_float))
    decode_unknown(state);
  if (has_result) read_destination(state, op->type);
  read_address(state);
  read_source(state, op->type);
  if (op->mode == ATOMIC_SWAP) read_source(state, op->type);
  op->execute = run_atomic;
}

static void decode_copy(decoder *state) {
  instruction *op = state->op;
  int cache = take_choice(state, "ca cg");
  if (cache == NO_INDEX || take_choice(state, "shared shared::cta") == NO_INDEX ||
      !take_modifier(state, "global"))
    decode_unknown(state);
  take_choice(state, "L2::64B L2::128B L2::256B");
  read_address(state);
  int64_t target_offset = op->offset;
  read_address(state);
  add_literal(state, (uint64_t)op->offset, true);
  op->offset = target_offset;
  int64_t size = read_integer(state);
  if (size != 16 && (cache == 1 || (size != 4 && size != 8)))
    lexer_fail(&state->input, "cp.async cannot copy this size");
  if (text_is(state->input.token, ";"))
    add_literal(state, (uint64_t)size, false);
  else
    read_source(state, U32);
  op->type = B8;
  op->count = (int)size;
  op->space = SPACE_SHARED;
  op->execute = run_copy;
  note_width(state);
}

static void decode_asynchronous(decoder *state) {
  instruction *op = state->op;
  decode_require(state, 80, 70);
  op->kind = KIND_MASKED;
  op->execute = run_wait;
  if (take_modifier(state, "commit_group"))
    op->execute = run_commit;
  else if (take_modifier(state, "wait_group"))
    op->count = (int)read_integer(state);
  else if (take_modifier(state, "wait_all"))
    op->mode = 1;
  else
    decode_copy(state);
}

bool decode_access(decoder *state) {
  if (text_is(state->opcode, "ld") || text_is(state->opcode, "ldu"))
    decode_load(state);
  else if (text_is(state->opcode, "st"))
    decode_store(state);
  else if (text_is(state->opcode, "atom"))
    decode_atomic(state, true);
  else if (text_is(state->opcode, "red"))
    decode_atomic(state, false);
  else if (text_is(state->opcode, "cp") && take_modifier(state, "async"))
    decode_asynchronous(state);
  else
    return false;
  return true;
}
