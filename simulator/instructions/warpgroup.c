/* wgmma and setmaxnreg. Each warp of a warpgroup computes its own 16 rows, laid out as mma.sync's are.
 *
 * A product is computed when it is issued, but set aside. Until a wait retires its group, each accumulator
 * holds a signalling NaN that names its result: a move or another wgmma passes that on, and arithmetic
 * spoils it. */
#include "instructions/formats.h"
#include "machine/asynchrony.h"
#include "ptx/decoder.h"

#include <stdio.h>

enum { ROWS = 16, DEPTH_BYTES = 32, CHUNK_BYTES = 16, MAX_COLUMNS = 256, MAX_PRODUCTS = 128 };
enum { TOKEN = 0x7fa00000, TOKEN_BITS = 0x7fff };
enum { A_IN_REGISTERS = 1, TRANSPOSE_A = 2, TRANSPOSE_B = 4, NEGATE = 8 };

typedef struct product {
  uint32_t group;
  uint32_t sums[MAX_COLUMNS / 2][LANES];
} product;

typedef struct product_queue {
  product *slots[MAX_PRODUCTS]; /* a ring */
  uint32_t first;               /* the oldest that is unfinished, counted as the warp's product_count is */
  uint32_t committed, retired;  /* groups */
  bool is_fenced;
  uint32_t block[3];
} product_queue;

static product_queue *queue_of(warp *self, const instruction *op, uint32_t mask) {
  if (mask != ALL_LANES || self->block->warp_count % WARPGROUP_WARPS)
    warp_fault(self, op, 0, FAULT_INSTRUCTION, "it needs a whole warpgroup");
  if (!self->products) self->products = POOL_NEW(&self->block->memory, product_queue, 1);
  product_queue *queue = self->products;
  if (memcmp(queue->block, self->block->index, sizeof queue->block) != 0) {
    memcpy(queue->block, self->block->index, sizeof queue->block);
    queue->first = queue->committed = queue->retired = 0;
    queue->is_fenced = false;
  }
  return queue;
}

/* NULL unless the register holds the token of one of the `count` oldest products. */
static const uint32_t *result_behind(const product_queue *queue, const uint32_t *lanes, uint32_t count) {
  const uint32_t slot = (lanes[0] & TOKEN_BITS) / MAX_COLUMNS, sum = lanes[0] % MAX_COLUMNS;
  if ((lanes[0] & ~(uint32_t)TOKEN_BITS) != TOKEN || lanes[LANES - 1] != lanes[0] || sum >= MAX_COLUMNS / 2)
    return NULL;
  return (slot - queue->first) % MAX_PRODUCTS < count ? queue->slots[slot]->sums[sum] : NULL;
}

/* 16 bytes, or the 4 of a register. */
INLINE void widen(const void *elements, int count, ptx_type type, float *out) {
  const uint16_t *halves = elements;
  const uint8_t *bytes = elements;
  if (type == F16)
    for (int i = 0; i < count; i++) out[i] = f16_to_float(halves[i]);
  else if (type == BF16)
    for (int i = 0; i < count; i++) out[i] = float_from_bits((uint32_t)halves[i] << 16);
  else
    for (int i = 0; i < count; i++) out[i] = byte_to_float(bytes[i], type);
}

/* Where the chunk that starts at [line, k] lies, with k in pairs of bytes. It runs along k, or if transposed,
 * across it. */
static uint32_t chunk_address(uint64_t descriptor, bool is_transposed, uint32_t line, uint32_t k) {
  static const uint32_t widths[] = {16, 128, 64, 32};
  const uint32_t start = (descriptor & 0x3fff) << 4, leading = (descriptor >> 16 & 0x3fff) << 4,
                 stride = (descriptor >> 32 & 0x3fff) << 4, width = widths[descriptor >> 62];
  uint32_t offset;
  if (width == 16)
    offset = line / 8 * stride + k / 8 * leading + (is_transposed ? k : line) % 8 * width;
  else if (is_transposed)
    offset = 2 * line / width * leading + 2 * line % width + k / 8 * stride + k % 8 * width;
  else
    offset = line / 8 * stride + line % 8 * width + 2 * k;
  return swizzled(start + offset, width);
}

/* Fills out[k][i] with the element of line `first + i`. */
VECTORIZED static void read_matrix(warp *self, const instruction *op, int position, ptx_type type,
                                   bool is_transposed, uint32_t first, uint32_t count,
                                   float (*out)[MAX_COLUMNS]) {
  const uint64_t descriptor = read_lane(self, op, position, 0);
  for (uint32_t lane = 1; lane < LANES; lane++)
    if (read_lane(self, op, position, lane) != descriptor)
      warp_fault(self, op, lane, FAULT_INSTRUCTION, "a matrix descriptor differs between lanes");
  if (descriptor >> 49 & 7)
    warp_fault(self, op, 0, FAULT_INSTRUCTION, "a descriptor's base offset is not simulated");
  const uint32_t size = type_size(type), run = CHUNK_BYTES / size;
  for (uint32_t line = 0; line < count; line += is_transposed ? run : 1)
    for (uint32_t k = 0; k < DEPTH_BYTES / size; k += is_transposed ? 1 : run) {
      const void *chunk =
          read_for_matrix(self, op, chunk_address(descriptor, is_transposed, first + line, k * size / 2),
                          self->products->committed);
      float values[CHUNK_BYTES];
      if (size == 1)
        widen(chunk, CHUNK_BYTES, type, values);
      else
        widen(chunk, CHUNK_BYTES / 2, type, values);
      for (uint32_t i = 0; i < run; i++) *(is_transposed ? &out[k][line + i] : &out[k + i][line]) = values[i];
    }
}

static void read_fragments(const warp *self, const instruction *op, int position, float (*out)[MAX_COLUMNS]) {
  const int run = 4 / (int)type_size(op->type);
  for (int tile = 0; tile < 4; tile++) {
    const uint32_t *words = lanes_of(self, op, position + tile);
    for (int lane = 0; lane < LANES; lane++) {
      uint16_t word[2];
      float values[4];
      memcpy(word, &words[lane], sizeof word);
      widen(word, run, op->type, values);
      for (int i = 0; i < run; i++)
        out[(tile / 2 * 4 + lane % 4) * run + i][tile % 2 * 8 + lane / 4] = values[i];
    }
  }
}

/* One instruction's sum of integers is below 2^24, so a float holds it. */
VECTORIZED static void multiply(const instruction *op, float (*a)[MAX_COLUMNS], float (*b)[MAX_COLUMNS],
                                uint32_t (*sums)[LANES]) {
  const int columns = 2 * op->count, depth = DEPTH_BYTES / (int)type_size(op->type);
  const float sign = op->mode & NEGATE ? -1 : 1;
  for (int row = 0; row < ROWS; row++) {
    float line[MAX_COLUMNS];
    for (int column = 0; column < columns; column++) line[column] = a[0][row] * b[0][column];
    for (int k = 1; k < depth; k++)
      for (int column = 0; column < columns; column++) line[column] += a[k][row] * b[k][column];
    for (int column = 0; column < columns; column++) {
      uint32_t *sum = &sums[column / 8 * 4 + row / 8 * 2 + column % 2][row % 8 * 4 + column % 8 / 2];
      const float real = float_from_bits(*sum) + sign * line[column];
      *sum = !type_is_float(op->type) ? *sum + (uint32_t)(int32_t)line[column]
                                      : float_bits(op->type >= E4M3 ? shorten_sum(real) : real);
    }
  }
}

/* The operands are `count` accumulators, A's descriptor or its 4 registers, B's descriptor, and scale-d. */
static void run_product(warp *self, instruction *op, uint32_t mask) {
  product_queue *queue = queue_of(self, op, mask);
  const uint32_t unfinished = self->product_count - queue->first, slot = self->product_count % MAX_PRODUCTS;
  if (unfinished == MAX_PRODUCTS)
    warp_fault(self, op, 0, FAULT_OTHER, "too many wgmma are unfinished to simulate");
  if (!queue->slots[slot]) queue->slots[slot] = POOL_NEW(&self->block->memory, product, 1);
  product *made = queue->slots[slot];
  made->group = queue->committed;
  const bool accumulates = read_lane(self, op, op->operand_count - 1, 0);
  for (int sum = 0; sum < op->count; sum++) {
    uint32_t *lanes = lanes_of(self, op, sum);
    const uint32_t *earlier = result_behind(queue, lanes, unfinished);
    if ((!earlier || op->mode & A_IN_REGISTERS) && !queue->is_fenced)
      warp_fault(self, op, 0, FAULT_OTHER, "wgmma takes registers with no wgmma.fence since the last wait");
    memcpy(made->sums[sum], earlier ? earlier : lanes, sizeof made->sums[sum]);
    if (!accumulates) memset(made->sums[sum], 0, sizeof made->sums[sum]);
    EACH_LANE(lane) lanes[lane] = TOKEN + slot * MAX_COLUMNS + (uint32_t)sum;
  }
  float a[DEPTH_BYTES][MAX_COLUMNS], b[DEPTH_BYTES][MAX_COLUMNS];
  if (op->mode & A_IN_REGISTERS)
    read_fragments(self, op, op->count, a);
  else
    read_matrix(self, op, op->count, op->type, op->mode & TRANSPOSE_A,
                self->first_thread / LANES % WARPGROUP_WARPS * ROWS, ROWS, a);
  read_matrix(self, op, op->operand_count - 2, op->source_type, op->mode & TRANSPOSE_B, 0,
              2 * (uint32_t)op->count, b);
  multiply(op, a, b, made->sums);
  self->product_count++;
  op->counts[COUNT_TENSOR_CORE]++;
  op->counts[COUNT_WARPGROUP_PRODUCTS]++;
}

static void run_fence(warp *self, instruction *op, uint32_t mask) {
  queue_of(self, op, mask)->is_fenced = true;
}

static void run_commit(warp *self, instruction *op, uint32_t mask) { queue_of(self, op, mask)->committed++; }

static void run_wait(warp *self, instruction *op, uint32_t mask) {
  product_queue *queue = queue_of(self, op, mask);
  for (; queue->committed - queue->retired > (uint32_t)op->count; queue->retired++) retire_matrix_group(self);
  uint32_t count = 0;
  while (queue->first + count < self->product_count &&
         queue->slots[(queue->first + count) % MAX_PRODUCTS]->group < queue->retired)
    count++;
  const uint32_t size = self->block->plan->function->register_bytes;
  for (uint32_t at = 0; count && at < size; at += LANES * sizeof(float)) {
    const uint32_t *result = result_behind(queue, (const uint32_t *)(self->registers + at), count);
    if (result) memcpy(self->registers + at, result, LANES * sizeof(float));
  }
  queue->first += count;
  queue->is_fenced = false;
}

static void run_set_limit(warp *self, instruction *op, uint32_t mask) {
  queue_of(self, op, mask);
  self->register_limit = (uint32_t)op->count;
}

static bool read_flag(decoder *state, int64_t clear, int64_t set) {
  const int64_t number = read_integer(state);
  if (number != clear && number != set) lexer_fail(&state->input, "wgmma has a scale or a flag out of range");
  return number == set;
}

static void decode_product(decoder *state) {
  instruction *op = state->op;
  const ptx_type sum = take_type(state);
  op->type = take_type(state);
  op->source_type = take_type(state);
  const bool takes_bytes = type_size(op->type) == 1;
  if (sum_type(op->type, op->source_type) != sum || op->type == TF32) decode_unknown(state);
  for (int columns = 8; columns <= MAX_COLUMNS && !op->count;
       columns += sum == S32 && columns >= 32 ? 16 : 8) {
    char shape[32];
    snprintf(shape, sizeof shape, "m64n%dk%d", columns, takes_bytes ? 32 : 16);
    if (take_modifier(state, shape)) op->count = columns / 2;
  }
  if (!op->count) decode_unknown(state);
  if (sum == S32 && op->type != op->source_type) decode_require(state, 90, 84);
  read_vector(state, read_destination, sum, op->count);
  op->mode = text_is(state->input.token, "{") ? A_IN_REGISTERS : 0;
  read_vector(state, read_source, op->mode ? B32 : B64, op->mode ? 4 : 1);
  read_source(state, B64);
  read_source(state, PRED);
  for (int side = 0; sum == F32 && side < 2; side++) op->mode ^= read_flag(state, 1, -1) ? NEGATE : 0;
  if (!takes_bytes && !(op->mode & A_IN_REGISTERS) && read_flag(state, 0, 1)) op->mode |= TRANSPOSE_A;
  if (!takes_bytes && read_flag(state, 0, 1)) op->mode |= TRANSPOSE_B;
  /* They are read as well, so their slots in the register file are not free before this. */
  for (int i = 0; i < op->count; i++) decoded_operand(state, i)->written = false;
  op->execute = run_product;
}

bool decode_warpgroup(decoder *state) {
  instruction *op = state->op;
  const bool sets_limit = text_is(state->opcode, "setmaxnreg");
  if (!sets_limit && !text_is(state->opcode, "wgmma")) return false;
  decode_require(state, 90, 80);
  if (!state->function->module->is_specific) lexer_fail(&state->input, "wgmma and setmaxnreg need sm_90a");
  if (!take_modifier(state, "sync") || !take_modifier(state, "aligned")) decode_unknown(state);
  op->kind = KIND_COLLECTIVE;
  state->function->is_asynchronous = true;
  if (sets_limit) {
    if (take_choice(state, "inc dec") == NO_INDEX || take_type(state) != U32) decode_unknown(state);
    op->count = (int)read_integer(state);
    if (op->count < 24 || op->count > 256 || op->count % 8)
      lexer_fail(&state->input, "setmaxnreg cannot take this count");
    op->execute = run_set_limit;
  } else if (take_modifier(state, "mma_async")) {
    decode_product(state);
  } else if (take_modifier(state, "wait_group")) {
    op->count = (int)read_integer(state);
    op->execute = run_wait;
  } else if (take_modifier(state, "commit_group")) {
    op->execute = run_commit;
  } else {
    if (!take_modifier(state, "fence")) decode_unknown(state);
    op->execute = run_fence;
  }
  return true;
}
