/* ldmatrix, stmatrix and mma.sync.
 *
 * A register holds a tile of 8 rows by 16 bytes: lane 4r + w has word w of row r. In an mma, A's registers
 * are its upper tile, its lower tile, and where the depth is 32 bytes the two to their right. B's are tiles
 * of its transpose, left to right. C and D have 16 rows of 8 sums: lane 4r + w holds columns 2w and 2w + 1 of
 * row r in its first two registers, and of row r + 8 in the others. The shape m8n8k16 has only the upper half
 * of each. */
#include "instructions/formats.h"
#include "machine/memory.h"
#include "machine/spaces.h"
#include "ptx/decoder.h"

enum { TILE_ROWS = 8, ROW_BYTES = 16, MAX_PLANES = 8 };
enum { MODE_HALVES = 3, MODE_CLAMPS = 4 };

typedef float matrix_row __attribute__((vector_size(32), aligned(4)));

static void require_whole_warp(warp *self, const instruction *op, uint32_t mask) {
  if (mask != ALL_LANES)
    warp_fault(self, op, (uint32_t)__builtin_ctz(mask), FAULT_INSTRUCTION,
               "a matrix instruction needs all 32 lanes, not 0x%08x", mask);
}

VECTORIZED static void run_load_matrix(warp *self, instruction *op, uint32_t mask) {
  require_whole_warp(self, op, mask);
  access request;
  request.self = self;
  request.op = op;
  request.mask = ALL_LANES >> (LANES - TILE_ROWS * op->count);
  request.size = ROW_BYTES;
  read_addresses(self, op, op->count, op->offset, request.address);
  shared_load(&request);
  for (int tile = 0; tile < op->count; tile++) {
    uint16_t rows[TILE_ROWS][TILE_ROWS], *result = lanes_of(self, op, tile);
    for (int row = 0; row < TILE_ROWS; row++)
      memcpy(rows[row], request.bytes[TILE_ROWS * tile + row], ROW_BYTES);
    if (!op->mode) {
      memcpy(result, rows, sizeof rows);
      continue;
    }
    for (int column = 0; column < TILE_ROWS; column++)
      for (int row = 0; row < TILE_ROWS; row++) result[TILE_ROWS * column + row] = rows[row][column];
  }
}

static void run_store_matrix(warp *self, instruction *op, uint32_t mask) {
  require_whole_warp(self, op, mask);
  access request = {
      .self = self, .op = op, .mask = ALL_LANES >> (LANES - TILE_ROWS * op->count), .size = ROW_BYTES};
  lane_data rows;
  read_addresses(self, op, 0, op->offset, request.address);
  for (int tile = 0; tile < op->count; tile++)
    memcpy(rows + TILE_ROWS * tile, lanes_of(self, op, 1 + tile), (size_t)TILE_ROWS * ROW_BYTES);
  shared_store(&request, rows, false);
}

/* Spreads a tile into planes of one float a lane: its words, their halves or their bytes. */
INLINE void unpack_tile(const uint32_t *tile, ptx_type type, float (*planes)[LANES]) {
  if (type == TF32) {
    EACH_LANE(lane) planes[0][lane] = float_from_bits(tile[lane] & 0xffffe000);
  } else if (type_size(type) == 1) {
    for (int byte = 0; byte < 4; byte++)
      EACH_LANE(lane) planes[byte][lane] = byte_to_float(tile[lane] >> 8 * byte, type);
  } else if (type == BF16) {
    EACH_LANE(lane) planes[0][lane] = float_from_bits(tile[lane] << 16);
    EACH_LANE(lane) planes[1][lane] = float_from_bits(tile[lane] & 0xffff0000);
  } else {
    EACH_LANE(lane) planes[0][lane] = f16_to_float(tile[lane]);
    EACH_LANE(lane) planes[1][lane] = f16_to_float(tile[lane] >> 16);
  }
}

/* Eight rows. A plane and a word name the same k in A as in B, and the order of the sum is unspecified. */
INLINE void multiply_rows(float (*a)[LANES], float (*b)[TILE_ROWS], int planes, const float *even,
                          const float *odd, float *sums) {
  EACH_LANE(lane) {
    sums[2 * lane] = even[lane];
    sums[2 * lane + 1] = odd[lane];
  }
  matrix_row rows[TILE_ROWS];
  for (int row = 0; row < TILE_ROWS; row++) rows[row] = ((matrix_row *)sums)[row];
  for (int plane = 0; plane < planes; plane++)
    for (int word = 0; word < 4; word++)
      for (int row = 0; row < TILE_ROWS; row++)
        rows[row] += a[plane][4 * row + word] * *(matrix_row *)b[4 * plane + word];
  for (int row = 0; row < TILE_ROWS; row++) ((matrix_row *)sums)[row] = rows[row];
}

INLINE uint32_t add_integers(int64_t x, int64_t y, bool clamps) {
  return (uint32_t)(clamps && x + y > INT32_MAX   ? INT32_MAX
                    : clamps && x + y < INT32_MIN ? INT32_MIN
                                                  : x + y);
}

/* `count` is the number of B's registers, `source_type` is B's type, and `mode` has the number of halves. One
 * instruction's sum of integers is below 2^24, so a float holds it. */
VECTORIZED static void run_multiply(warp *self, instruction *op, uint32_t mask) {
  static const float zeros[LANES];
  require_whole_warp(self, op, mask);
  op->counts[COUNT_TENSOR_CORE]++;
  const bool is_float = type_is_float(op->type);
  const int halves = op->mode & MODE_HALVES, per_tile = 4 / (int)type_size(op->type),
            planes = per_tile * op->count;
  const int first_a = 2 * halves, first_b = first_a + halves * op->count, first_c = first_b + op->count;
  float a[2][MAX_PLANES][LANES], transposed[MAX_PLANES][LANES], b[4 * MAX_PLANES][TILE_ROWS],
      sums[2][2 * LANES];
  for (int tile = 0; tile < op->count; tile++) {
    for (int half = 0; half < halves; half++)
      unpack_tile(lanes_of(self, op, first_a + halves * tile + half), op->type, a[half] + per_tile * tile);
    unpack_tile(lanes_of(self, op, first_b + tile), op->source_type, transposed + per_tile * tile);
  }
  for (int plane = 0; plane < planes; plane++)
    for (int column = 0; column < TILE_ROWS; column++)
      for (int word = 0; word < 4; word++) b[4 * plane + word][column] = transposed[plane][4 * column + word];
  for (int half = 0; half < halves; half++)
    multiply_rows(a[half], b, planes, is_float ? lanes_of(self, op, first_c + 2 * half) : zeros,
                  is_float ? lanes_of(self, op, first_c + 2 * half + 1) : zeros, sums[half]);
  uint32_t results[4][LANES];
  for (int i = 0; i < 2 * halves; i++) {
    const uint32_t *earlier = lanes_of(self, op, first_c + i);
    const float *sum = &sums[i / 2][i % 2];
    if (!is_float) EACH_LANE(lane)
    results[i][lane] = add_integers((int32_t)earlier[lane], (int32_t)sum[2 * lane], op->mode & MODE_CLAMPS);
    else EACH_LANE(lane) results[i][lane] =
        float_bits(per_tile == 4 ? shorten_sum(sum[2 * lane]) : sum[2 * lane]);
  }
  for (int i = 0; i < 2 * halves; i++) memcpy(lanes_of(self, op, i), results[i], sizeof results[i]);
}

static void decode_move_matrix(decoder *state) {
  instruction *op = state->op;
  int count = take_choice(state, "x1 x2 x4");
  if (count == NO_INDEX || !take_modifier(state, "m8n8") || !take_modifier(state, "b16"))
    decode_unknown(state);
  decode_require(state, 75, 65);
  op->count = 1 << count;
  if (text_is(state->opcode, "stmatrix")) {
    decode_require(state, 90, 78);
    op->execute = run_store_matrix;
    read_address(state);
    read_vector(state, read_source, B32, op->count);
  } else {
    op->mode = take_modifier(state, "trans");
    op->execute = run_load_matrix;
    read_vector(state, read_destination, B32, op->count);
    read_address(state);
  }
  if (take_choice(state, "shared shared::cta") == NO_INDEX) op->offset -= (int64_t)SHARED_WINDOW;
}

static void decode_multiply(decoder *state) {
  instruction *op = state->op;
  const bool is_half = take_modifier(state, "m8n8k16"), clamps = take_modifier(state, "satfinite");
  const int halves = is_half ? 1 : 2;
  const int depth = is_half ? 16 : 2 << (1 + take_choice(state, "m16n8k4 m16n8k8 m16n8k16 m16n8k32"));
  if (state->modifier_count != 6 || !text_is(state->modifiers[0], "row") || !take_modifier(state, "row") ||
      !take_modifier(state, "col"))
    decode_unknown(state);
  const ptx_type sum = take_type(state);
  op->type = take_type(state);
  op->source_type = take_type(state);
  op->count = depth * (int)type_size(op->type) / ROW_BYTES;
  op->mode = halves | (clamps ? MODE_CLAMPS : 0);
  if (sum_type(op->type, op->source_type) != sum || take_type(state) != sum || op->count < 1 ||
      op->count > 2 || ((is_half || clamps) && sum != S32))
    decode_unknown(state);
  if (is_half || (op->type == F16 && depth == 8))
    decode_require(state, 75, 65);
  else if (op->type >= E4M3)
    decode_require(state, 89, depth == 32 ? 84 : 87);
  else
    decode_require(state, 80, 70);
  op->execute = run_multiply;
  read_vector(state, read_destination, sum, 2 * halves);
  read_vector(state, read_source, B32, halves * op->count);
  read_vector(state, read_source, B32, op->count);
  read_vector(state, read_source, sum, 2 * halves);
}

bool decode_matrix(decoder *state) {
  bool is_multiply = text_is(state->opcode, "mma");
  if (!is_multiply && !text_is(state->opcode, "ldmatrix") && !text_is(state->opcode, "stmatrix"))
    return false;
  if (!take_modifier(state, "sync") || !take_modifier(state, "aligned")) decode_unknown(state);
  state->op->kind = KIND_COLLECTIVE;
  (is_multiply ? decode_multiply : decode_move_matrix)(state);
  return true;
}
