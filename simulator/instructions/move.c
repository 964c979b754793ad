/* mov, with its packing and unpacking forms, selp and cvta. */
#include "machine/machine.h"
#include "machine/memory.h"
#include "ptx/decoder.h"

// clang-format off
UNIFORM_FUNCTION(copy_32, uint32_t, a)
UNIFORM_FUNCTION(copy_64, uint64_t, a)
UNIFORM_FUNCTION(select_32, uint32_t, c ? a : b)
LANE_FUNCTION(select_64, uint64_t, uint64_t, uint64_t, uint32_t, c ? a : b)
UNIFORM_FUNCTION(offset_address, uint64_t, a + b)
UNIFORM_FUNCTION(pack_2x8, uint32_t, (a & 0xff) | b << 8)
UNIFORM_FUNCTION(pack_4x8, uint32_t, (a & 0xff) | (b & 0xff) << 8 | (c & 0xff) << 16 | d << 24)
UNIFORM_FUNCTION(pack_2x16, uint32_t, (a & 0xffff) | b << 16)
LANE_FUNCTION(pack_4x16, uint64_t, uint16_t, uint16_t, uint16_t, a | (uint64_t)b << 16 | (uint64_t)c << 32 | (uint64_t)d << 48)
LANE_FUNCTION(pack_2x32, uint64_t, uint32_t, uint32_t, uint32_t, a | (uint64_t)b << 32)
// clang-format on

VECTORIZED static void run_unpack(warp *self, instruction *op, uint32_t mask) {
  (void)mask;
  uint64_t whole[LANES];
  read_addresses(self, op, op->count, 0, whole);
  for (int index = 0; index < op->count; index++) {
    uint32_t *part = lanes_of(self, op, index),
             shift = 8 * type_size(op->type) / (uint32_t)op->count * (uint32_t)index;
    EACH_LANE(lane) part[lane] = (uint32_t)(whole[lane] >> shift);
  }
}

static int read_parts(decoder *state, void (*read)(decoder *, ptx_type)) {
  int count = 0;
  for (; !lexer_accept(&state->input, "}"); count++) read(state, B32);
  lexer_accept(&state->input, ",");
  if (count != 2 && (count != 4 || type_size(state->op->type) < 4))
    lexer_fail(&state->input, "a vector of %d parts", count);
  return count;
}

static void decode_mov(decoder *state) {
  instruction *op = state->op;
  unsigned size = type_size(op->type = take_type(state));
  if (lexer_accept(&state->input, "{")) {
    op->count = read_parts(state, read_destination);
    op->execute = run_unpack;
    read_source(state, op->type);
    return;
  }
  read_destination(state, op->type);
  if (!lexer_accept(&state->input, "{")) {
    read_source(state, op->type);
    op->compute = size == 8 ? copy_64 : copy_32;
  } else if (read_parts(state, read_source) == 2) {
    op->compute = size == 8 ? pack_2x32 : size == 4 ? pack_2x16 : pack_2x8;
  } else {
    op->compute = size == 8 ? pack_4x16 : pack_4x8;
  }
}

static void decode_select(decoder *state) {
  ptx_type type = take_type(state);
  read_destination(state, type);
  read_source(state, type);
  read_source(state, type);
  read_source(state, PRED);
  state->op->compute = type_size(type) == 8 ? select_64 : select_32;
}

static void decode_address_conversion(decoder *state) {
  static const uint64_t windows[] = {0, 0, SHARED_WINDOW, LOCAL_WINDOW, PARAMETER_WINDOW};
  int space = take_choice(state, "global const shared local param");
  if (space == NO_INDEX || !take_modifier(state, "u64")) decode_unknown(state);
  read_destination(state, U64);
  read_source(state, U64);
  add_literal(state, take_modifier(state, "to") ? -windows[space] : windows[space], true);
  state->op->compute = offset_address;
}

bool decode_move(decoder *state) {
  if (text_is(state->opcode, "mov"))
    decode_mov(state);
  else if (text_is(state->opcode, "selp"))
    decode_select(state);
  else if (text_is(state->opcode, "cvta"))
    decode_address_conversion(state);
  else
    return false;
  return true;
}
