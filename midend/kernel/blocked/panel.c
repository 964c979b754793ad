#include "midend/kernel/blocked/panel.h"

#include "midend/ir/access.h"

enum { MAX_LANES = 128, TRANSPOSED_WORDS = 4 };

void prefetch(ir_builder *b, ir_value *buffer, const expr *offset, int locality) {
  const expr *indices[IR_MAX_RANK];
  for (int i = 0; i < buffer->type->rank; i++)
    indices[i] = i == buffer->type->rank - 1 ? offset : ir_int(b->context, 0);
  ir_set_int(build_access(b, OP_PREFETCH, NULL, buffer, indices), KEY_LOCALITY, locality);
}

span block_of(const expr *total, const expr *number, int64_t size) {
  const expr *first = expr_mul_int(number, size);
  if (expr_is_multiple(total, size) && total->min > 0) return (span){first, expr_constant(total->pool, size)};
  return (span){first, expr_min_int(expr_sub(total, first), size)};
}

span even_share(const expr *total, const expr *number, const expr *shares, int64_t unit) {
  const expr *units = expr_ceil_div_int(total, unit);
  const expr *first = expr_mul_int(expr_div(expr_mul(number, units), shares), unit);
  const expr *end = expr_mul_int(expr_div(expr_mul(expr_add_int(number, 1), units), shares), unit);
  return (span){first, expr_sub(expr_is_multiple(total, unit) ? end : expr_min(end, total), first)};
}

ir_value *scratch_rows(variant *v, ir_element element, int64_t rows, int64_t columns) {
  /* An odd number of cache lines per row spreads the rows of a tile over the cache's sets. */
  int64_t line = line_elements(element), lines = (columns + line - 1) / line | 1;
  return variant_buffer(v, element, (int64_t[]){rows, lines * line}, 2, false);
}

static int word_steps(ir_element element) { return (int)sizeof(float) / element_bytes(element); }

ir_value *scratch_panels(variant *v, int64_t columns, int64_t depth, tile_shape tile) {
  const ir_element element = product_element(tile.product);
  const int steps = word_steps(element);
  return variant_buffer(
      v, element,
      (int64_t[]){columns / tile_columns(tile), (depth + steps - 1) / steps, tile_columns(tile), steps}, 4,
      false);
}

ir_value *load_from_panel(ir_builder *b, ir_value *panels, const expr *panel, const expr *k,
                          const expr *column) {
  const expr *const *dims = panels->type->dims;
  return build_load(
      b, panels,
      (const expr *[]){expr_div(panel, dims[2]), expr_div(k, dims[3]), column, expr_mod(k, dims[3])});
}

/* The vector has one word for each of some columns. */
static void store_to_panel(ir_builder *b, ir_value *vector, ir_value *panels, const expr *column,
                           const expr *k) {
  const expr *lane = begin_lanes(b, vector->type->lanes, NULL), *width = panels->type->dims[2],
             *steps = panels->type->dims[3];
  const expr *indices[] = {expr_div(column, width), expr_div(k, steps),
                           expr_add(expr_mod(column, width), expr_div(lane, steps)), expr_mod(lane, steps)};
  build_store(b, build_extract_lane(b, vector, lane), panels, indices);
  end_region(b);
}

bool is_depth_contiguous(const ir_block *region) {
  bool moves = false;
  IR_FOR_EACH_OP (top, region)
    IR_WALK (op, top) {
      if (op->opcode != OP_LOAD) continue;
      access_kind kind =
          access_along(op, region->arguments[region->argument_count - 1], TRANSPOSED_WORDS).kind;
      if (kind > ACCESS_CONTIGUOUS) return false;
      moves |= kind == ACCESS_CONTIGUOUS;
    }
  return moves;
}

ir_value *interleave_words(ir_builder *b, ir_value *x, ir_value *y, int unit, int half) {
  int64_t picks[MAX_LANES];
  const int lanes = x->type->lanes, steps = word_steps(x->type->element);
  for (int lane = 0, i = 0; lane < lanes; i = ++lane / steps)
    picks[lane] = (i / 4 * 4 + 2 * half + (unit == 1 ? i % 4 / 2 : i % 2)) * steps + lane % steps +
                  (i / unit % 2 ? lanes : 0);
  return build_shuffle(b, x, y, picks, lanes);
}

/* Four words of a vector's columns, as 4x4 transposes side by side: these shuffles stay within 16 bytes. */
static void pack_transposed(ir_builder *b, ir_value *panels, int lanes, const panel_source *source,
                            const expr *column, const expr *k) {
  const int steps = word_steps(panels->type->element);
  ir_value *runs[MAX_LANES], *rows[4], *pairs[4];
  for (int i = 0; i < lanes; i++) {
    const expr *own = expr_add_int(expr_add(source->columns.first, column), i),
               *step = begin_lanes(b, TRANSPOSED_WORDS * steps, NULL);
    runs[i] = end_region_yielding(b, source->element(b, own, expr_add(k, step), source->state));
  }
  for (int i = 0; i < 4; i++) rows[i] = build_concatenation(b, runs + i, lanes / 4, 4);
  for (int i = 0; i < 4; i++) pairs[i] = interleave_words(b, rows[i & 2], rows[(i & 2) + 1], 1, i & 1);
  for (int i = 0; i < 4; i++)
    store_to_panel(b, interleave_words(b, pairs[i / 2], pairs[2 + i / 2], 2, i & 1), panels, column,
                   expr_add_int(k, (int64_t)i * steps));
}

static void pack_steps(ir_builder *b, ir_value *panels, int lanes, const panel_source *source,
                       const expr *column, const expr *first_step, const expr *active) {
  const int steps = word_steps(panels->type->element);
  const expr *k = begin_for(b, first_step, source->depth, steps);
  ir_value *rows[sizeof(float)];
  for (int i = 0; i < steps; i++) {
    const expr *own = expr_add(expr_add(source->columns.first, column), begin_lanes(b, lanes, active));
    rows[i] = end_region_yielding(b, source->element(b, own, expr_add_int(k, i), source->state));
  }
  ir_value *words = build_concatenation(b, rows, steps, 1);
  int64_t picks[MAX_LANES];
  for (int i = 0; steps > 1 && i < lanes * steps; i++) picks[i] = i % steps * lanes + i / steps;
  store_to_panel(b, steps > 1 ? build_shuffle(b, words, words, picks, lanes * steps) : words, panels, column,
                 k);
  end_region(b);
}

void pack_panels(ir_builder *b, ir_value *panels, tile_shape tile, const panel_source *source) {
  const expr *zero = ir_int(b->context, 0), *transposed = zero;
  int lanes =
      source->is_depth_contiguous || tile.vectors % 2 || tile.product ? tile.lanes : tile_columns(tile);
  const expr *column = begin_for(b, zero, expr_round_up(source->columns.count, tile_columns(tile)), lanes);
  const expr *remaining = expr_sub(source->column_limit, expr_add(source->columns.first, column));
  bool is_ragged = !expr_is_multiple(source->column_limit, tile_columns(tile));
  if (is_ragged) begin_if(b, build_less(b, ir_int(b->context, lanes - 1), remaining));
  if (source->is_depth_contiguous) {
    const int run = TRANSPOSED_WORDS * word_steps(panels->type->element);
    transposed = expr_mul_int(expr_div_int(source->depth, run), run);
    pack_transposed(b, panels, lanes, source, column, begin_for(b, zero, transposed, run));
    end_region(b);
  }
  pack_steps(b, panels, lanes, source, column, transposed, NULL);
  if (is_ragged) {
    begin_else(b, NULL, 0);
    pack_steps(b, panels, lanes, source, column, zero, remaining);
    end_region(b);
  }
  end_region(b);
}

/* Four words at a time, so that the shifts which take them out of their bytes are constants. */
void decode_panels(ir_builder *b, ir_value *panels, tile_shape tile, const panel_source *source, int period) {
  const int steps = word_steps(panels->type->element);
  const int unrolled =
      expr_is_multiple(period ? ir_int(b->context, period) : source->depth, (int64_t)TILE_UNROLL * steps)
          ? TILE_UNROLL
          : 1;
  const expr *zero = ir_int(b->context, 0);
  const expr *column =
      begin_for(b, zero, expr_round_up(source->columns.count, tile_columns(tile)), tile.lanes);
  const expr *first = expr_add(source->columns.first, column);
  if (!expr_is_multiple(source->column_limit, tile_columns(tile)))
    first = expr_min(first, expr_add_int(source->column_limit, -tile.lanes));
  const expr *k = period ? begin_for(b, zero, source->depth, period) : zero;
  k = expr_add(
      k, begin_for(b, zero, period ? ir_int(b->context, period) : source->depth, (int64_t)unrolled * steps));
  for (int i = 0; i < unrolled; i++, k = expr_add_int(k, steps)) {
    const expr *lane = begin_lanes(b, tile.lanes * steps, NULL);
    ir_value *element = source->element(b, expr_add(first, expr_div_int(lane, steps)),
                                        expr_add(k, expr_mod_int(lane, steps)), source->state);
    store_to_panel(b, end_region_yielding(b, element), panels, column, k);
  }
  for (int loops = period ? 3 : 2; loops > 0; loops--) end_region(b);
}
