#include "midend/kernel/blocked/tile.h"

#include "midend/kernel/blocked/sweep.h"

/* Beyond these a tile gains nothing: the rows' addresses, or the streams of weights, cost more. */
enum { MAX_TILE_ROWS = 12, MAX_TILE_VECTORS = 8 };
enum { MAX_STRAIGHT_STEPS = 9, MIN_LANES = 4, WIDE_LANES = 16 };

bool nearly_divides(int height, int64_t rows) {
  enum { ROWS_PER_WASTED = 80 };
  return (height - rows % height) % height * ROWS_PER_WASTED <= rows;
}

/* With such a height, the kernel needs no second one. Intel's cores lose a tenth in a low tile, which pays
 * only among few rows, as 7 does for an image of 49. */
static int height_dividing(tile_shape shape, int64_t rows) {
  enum { LEAST_ROWS = 7, LEAST_SUMS = 14, FULL_SUMS = 20, FEW_ROWS = 64 };
  const int least_sums = rows <= FEW_ROWS ? LEAST_SUMS : FULL_SUMS;
  for (int height = shape.rows; height >= LEAST_ROWS && height * shape.vectors >= least_sums; height--)
    if (nearly_divides(height, rows)) return height;
  return shape.rows;
}

tile_shape choose_tile(const target *machine, const product_row *product, const expr *rows,
                       const expr *columns) {
  int lanes = native_lanes(machine), spare = product ? product->spare_registers : machine->has_fma ? 2 : 3;
  const int right = product ? product->right_registers : 1;
  while (lanes > MIN_LANES && columns->max <= lanes / 2) lanes /= 2;
  int vectors = machine->vector_registers >= 32 && lanes <= 4 && !(product && product->m > 1) ? 4 : 2;
  while (vectors > 1 && columns->max <= (int64_t)vectors / 2 * lanes) vectors /= 2;
  const bool fits_three = expr_is_constant(columns) && expr_is_multiple(columns, 3 * (int64_t)lanes) &&
                          !expr_is_multiple(columns, 2 * (int64_t)lanes);
  const bool nearly_three =
      columns->max > 2 * (int64_t)lanes && columns->max < 3 * (int64_t)lanes && !product;
  if (columns->max == 3 * (int64_t)lanes ||
      ((fits_three || nearly_three) && machine->vector_registers >= 32 && vectors == 2))
    vectors = 3;
  if (!product && lanes >= WIDE_LANES && expr_is_constant(columns)) {
    /* One tile takes five or seven vectors, where pairs of them would leave half of the last empty. */
    const int64_t all = (columns->constant + lanes - 1) / lanes;
    if (all == 5 || all == 7) vectors = (int)all;
  }
  if (!product && machine->has_fma && machine->vector_registers < 32 && vectors == 3) spare = 1;
  int most_rows = (machine->vector_registers - vectors * right - spare) / vectors;
  if (product) most_rows -= most_rows % product->m;
  tile_shape shape = {most_rows < MAX_TILE_ROWS ? most_rows : MAX_TILE_ROWS, vectors, lanes, product};
  if (!expr_is_constant(rows)) return shape;
  if (rows->constant >= shape.rows) {
    if (product_element(product) == ELEMENT_F32) shape.rows = height_dividing(shape, rows->constant);
    return shape;
  }
  /* Too few rows to fill the registers: take more columns instead. */
  shape.rows = rows->constant > 1 ? (int)rows->constant : 1;
  while (shape.vectors < MAX_TILE_VECTORS && columns->max >= 2 * (int64_t)tile_columns(shape) &&
         2 * shape.vectors * (shape.rows > 1 || right > 1 ? shape.rows + right : 1) + spare <=
             machine->vector_registers)
    shape.vectors *= 2;
  return shape;
}

register_tile build_zero_tile(ir_builder *b, tile_shape shape) {
  register_tile tile = {.shape = shape};
  ir_value *zero = build_zero(b, ir_vector_type(b->context, ELEMENT_F32, shape.lanes));
  for (int i = 0; i < tile_sum_count(shape); i++) tile.sums[i] = zero;
  return tile;
}

static const expr *begin_tile_vector(ir_builder *b, tile_shape shape, int sum, const expr **indices) {
  const expr *lane = begin_lanes(b, shape.lanes, NULL);
  indices[0] = expr_add_int(indices[0], sum / shape.vectors);
  indices[1] = expr_add(expr_add_int(indices[1], (int64_t)(sum % shape.vectors) * shape.lanes), lane);
  return lane;
}

register_tile load_tile(ir_builder *b, tile_shape shape, ir_value *buffer, const expr *row,
                        const expr *column) {
  register_tile tile = {.shape = shape};
  for (int i = 0; i < tile_sum_count(shape); i++) {
    const expr *indices[] = {row, column};
    begin_tile_vector(b, shape, i, indices);
    tile.sums[i] = end_region_yielding(b, build_load(b, buffer, indices));
  }
  return tile;
}

void store_tile(ir_builder *b, const register_tile *tile, ir_value *buffer, const expr *row,
                const expr *column) {
  for (int i = 0; i < tile_sum_count(tile->shape); i++) {
    const expr *indices[] = {row, column}, *lane = begin_tile_vector(b, tile->shape, i, indices);
    build_store(b, build_extract_lane(b, tile->sums[i], lane), buffer, indices);
    end_region(b);
  }
}

typedef struct tile_step {
  const product_sums *sums;
  const tile_operands *operands;
  const expr *k;
} tile_step;

/* Where an instruction takes two rows and the tile has one left, it takes that one twice. */
static operand_registers read_left(ir_builder *b, int first, int count, const void *state) {
  const tile_step *step = state;
  if (!step->sums->product)
    return (operand_registers){{step->operands->lhs(b, first, step->k, step->operands->state)}};
  ir_value *rows[2];
  for (int i = 0; i < count; i++) {
    const expr *k = expr_add(step->k, begin_lanes(b, step->sums->product->k, NULL));
    const int row = first + i < step->sums->rows ? first + i : first;
    rows[i] = end_region_yielding(b, step->operands->lhs(b, row, k, step->operands->state));
  }
  return (operand_registers){{build_concatenation(b, rows, count, 1)}};
}

/* A vector's columns, each with one word of steps, which is how packed weights lie. */
static ir_value *read_words(ir_builder *b, const tile_step *step, int vector, const expr *k, int steps) {
  const expr *lane = begin_lanes(b, step->sums->lanes * steps, NULL);
  return end_region_yielding(b, step->operands->rhs(b, vector, expr_div_int(lane, steps),
                                                    expr_add(k, expr_mod_int(lane, steps)),
                                                    step->operands->state));
}

/* An instruction that takes two rows takes half of the columns, with two words of each. */
static operand_registers read_right(ir_builder *b, int first, int count, const void *state) {
  const tile_step *step = state;
  const int depth = product_depth(step->sums->product), lanes = step->sums->lanes,
            steps = depth * count / lanes;
  ir_value *words = read_words(b, step, first / lanes, step->k, steps);
  if (count == lanes) return (operand_registers){{words}};
  ir_value *next = read_words(b, step, first / lanes, expr_add_int(step->k, steps), steps);
  int64_t *picks = ARENA_NEW(b->context->arena, int64_t, (size_t)count * (size_t)depth);
  for (int i = 0; i < count * depth; i++)
    picks[i] = (i % depth / steps * lanes + first % lanes + i / depth) * steps + i % steps;
  return (operand_registers){{build_shuffle(b, words, next, picks, count * depth)}};
}

static operand_registers read_paired_left(ir_builder *b, int row, int count, const void *state) {
  const tile_step *step = state;
  operand_registers left = {0};
  (void)count;
  for (int i = 0; i < PAIRED_STEP; i++)
    left.at[i] = step->operands->lhs(b, row, expr_add_int(step->k, i), step->operands->state);
  return left;
}

static operand_registers read_paired_right(ir_builder *b, int first, int count, const void *state) {
  const tile_step *step = state;
  operand_registers right = {0};
  for (int i = 0; i < PAIRED_STEP; i++)
    right.at[i] = read_words(b, step, first / count, expr_add_int(step->k, i), 1);
  return right;
}

static void multiply_steps(ir_builder *b, product_sums *sums, const expr *k, int64_t count,
                           const tile_operands *operands) {
  for (int i = 0; i < count; i++) {
    const tile_step step = {sums, operands, expr_add_int(k, (int64_t)i * product_depth(sums->product))};
    add_step(b, sums, &(step_operands){read_left, read_right, &step});
  }
}

static void multiply_range(ir_builder *b, product_sums *sums, const expr *begin, const expr *end, int unroll,
                           const tile_operands *operands) {
  const expr *k = begin_loop(b, begin, end, (int64_t)unroll * product_depth(sums->product), sums->held.items,
                             (int)sums->held.count);
  if (operands->prefetch && unroll == TILE_UNROLL) operands->prefetch(b, k, operands->state);
  multiply_steps(b, sums, k, unroll, operands);
  end_loop(b, sums->held.items, (int)sums->held.count);
}

static void multiply_in_pairs(ir_builder *b, product_sums *sums, const expr *depth,
                              const tile_operands *operands) {
  const expr *whole =
      expr_is_multiple(depth, PAIRED_RUN) ? depth : expr_mul_int(expr_div_int(depth, PAIRED_RUN), PAIRED_RUN);
  const expr *k =
      begin_loop(b, ir_int(b->context, 0), whole, PAIRED_RUN, sums->held.items, (int)sums->held.count);
  for (int i = 0; i < PAIRED_RUN; i += PAIRED_STEP) {
    const tile_step step = {sums, operands, expr_add_int(k, i)};
    if (operands->prefetch) operands->prefetch(b, step.k, operands->state);
    add_paired_step(b, sums, &(step_operands){read_paired_left, read_paired_right, &step},
                    i ? OP_SUBF : OP_ADDF);
  }
  end_loop(b, sums->held.items, (int)sums->held.count);
  product_sums plain = {NULL, sums->rows, sums->vectors, sums->lanes, sums->held};
  if (whole != depth) multiply_range(b, &plain, whole, depth, 1, operands);
}

void multiply_into_tile(ir_builder *b, product_sums *sums, const expr *depth, const tile_operands *operands) {
  if (is_paired(sums->product)) {
    multiply_in_pairs(b, sums, depth, operands);
    return;
  }
  const int64_t step = product_depth(sums->product), stride = TILE_UNROLL * step;
  const expr *zero = ir_int(b->context, 0);
  /* A step of a matrix instruction fills a loop, and the loads of several would spill the sums. */
  if (operands->is_rolled || (sums->product && sums->product->m > 1)) {
    multiply_range(b, sums, zero, depth, 1, operands);
    return;
  }
  if (!operands->is_looped && expr_is_constant(depth) && depth->constant <= MAX_STRAIGHT_STEPS * step) {
    multiply_steps(b, sums, zero, depth->constant / step, operands);
    return;
  }
  const expr *unrolled =
      expr_is_multiple(depth, stride) ? depth : expr_mul_int(expr_div_int(depth, stride), stride);
  multiply_range(b, sums, zero, unrolled, TILE_UNROLL, operands);
  if (unrolled != depth) multiply_range(b, sums, unrolled, depth, 1, operands);
}

register_tile finish_tile(ir_builder *b, const product_sums *sums) {
  register_tile tile = {.shape = {sums->rows, sums->vectors, sums->lanes, sums->product}};
  for (int i = 0; i < tile_sum_count(tile.shape); i++)
    tile.sums[i] = sums_at(b, sums, i / sums->vectors, i % sums->vectors);
  return tile;
}
