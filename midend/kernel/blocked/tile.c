#include "midend/kernel/blocked/tile.h"

#include "midend/kernel/blocked/sweep.h"

/* Beyond these a tile gains nothing: the rows' addresses, or the streams of weights, cost more. */
enum { MAX_TILE_ROWS = 12, MAX_TILE_VECTORS = 8 };
enum { MAX_STRAIGHT_STEPS = 9, MIN_LANES = 4 };

tile_shape choose_tile(const target *machine, const expr *rows, const expr *columns) {
  int lanes = native_lanes(machine), spare = machine->has_fma ? 2 : 3;
  while (lanes > MIN_LANES && columns->max <= lanes / 2) lanes /= 2;
  int vectors = machine->vector_registers >= 32 && lanes <= 4 ? 4 : 2;
  while (vectors > 1 && columns->max <= (int64_t)vectors / 2 * lanes) vectors /= 2;
  if (columns->max == 3 * (int64_t)lanes) vectors = 3;
  int most_rows = (machine->vector_registers - vectors - spare) / vectors;
  tile_shape shape = {most_rows < MAX_TILE_ROWS ? most_rows : MAX_TILE_ROWS, vectors, lanes};
  if (!expr_is_constant(rows) || rows->constant >= shape.rows) return shape;
  /* Too few rows to fill the registers: take more columns instead. */
  shape.rows = rows->constant > 1 ? (int)rows->constant : 1;
  while (shape.vectors < MAX_TILE_VECTORS && columns->max >= 2 * (int64_t)tile_columns(shape) &&
         2 * shape.vectors * (shape.rows > 1 ? shape.rows + 1 : 1) + spare <= machine->vector_registers)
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

static void multiply_step(ir_builder *b, register_tile *tile, const expr *k, const tile_operands *operands) {
  tile_shape shape = tile->shape;
  ir_value *right[MAX_TILE_SUMS];
  for (int v = 0; v < shape.vectors; v++) {
    const expr *lane = begin_lanes(b, shape.lanes, NULL);
    right[v] = end_region_yielding(b, operands->rhs(b, v, lane, k, operands->state));
  }
  for (int row = 0; row < shape.rows; row++) {
    ir_value *left = build_broadcast(b, operands->lhs(b, row, k, operands->state), shape.lanes);
    for (int v = 0, i = row * shape.vectors; v < shape.vectors; v++, i++)
      tile->sums[i] = build_fma(b, left, right[v], tile->sums[i]);
  }
}

static void multiply_range(ir_builder *b, register_tile *tile, const expr *begin, const expr *end, int unroll,
                           const tile_operands *operands) {
  const expr *k = begin_loop(b, begin, end, unroll, tile->sums, tile_sum_count(tile->shape));
  if (operands->prefetch && unroll == TILE_UNROLL) operands->prefetch(b, k, operands->state);
  for (int step = 0; step < unroll; step++) multiply_step(b, tile, expr_add_int(k, step), operands);
  end_loop(b, tile->sums, tile_sum_count(tile->shape));
}

void multiply_into_tile(ir_builder *b, register_tile *tile, const expr *depth,
                        const tile_operands *operands) {
  if (expr_is_constant(depth) && depth->constant <= MAX_STRAIGHT_STEPS) {
    for (int k = 0; k < depth->constant; k++) multiply_step(b, tile, ir_int(b->context, k), operands);
    return;
  }
  const expr *unrolled = expr_is_multiple(depth, TILE_UNROLL)
                             ? depth
                             : expr_mul_int(expr_div_int(depth, TILE_UNROLL), TILE_UNROLL);
  multiply_range(b, tile, ir_int(b->context, 0), unrolled, TILE_UNROLL, operands);
  if (unrolled != depth) multiply_range(b, tile, unrolled, depth, 1, operands);
}
