#include "midend/kernel/blocked/panel.h"

#include "midend/ir/access.h"

enum { MAX_LANES = 16, TRANSPOSED_STEPS = 4 };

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

ir_value *scratch_rows(variant *v, int64_t rows, int64_t columns) {
  /* An odd number of cache lines per row spreads the rows of a tile over the cache's sets. */
  int64_t lines = (columns + CACHE_LINE_FLOATS - 1) / CACHE_LINE_FLOATS | 1;
  return variant_buffer(v, ELEMENT_F32, (int64_t[]){rows, lines * CACHE_LINE_FLOATS}, 2, false);
}

ir_value *scratch_panels(variant *v, int64_t columns, int64_t depth, tile_shape tile) {
  return variant_buffer(v, ELEMENT_F32, (int64_t[]){columns / tile_columns(tile), depth, tile_columns(tile)},
                        3, false);
}

ir_value *load_from_panel(ir_builder *b, ir_value *panels, const expr *panel, const expr *k,
                          const expr *column) {
  return build_load(b, panels, (const expr *[]){expr_div(panel, panels->type->dims[2]), k, column});
}

static void store_to_panel(ir_builder *b, ir_value *vector, ir_value *panels, const expr *column,
                           const expr *k) {
  const expr *lane = begin_lanes(b, vector->type->lanes, NULL), *width = panels->type->dims[2];
  const expr *indices[] = {expr_div(column, width), k, expr_add(expr_mod(column, width), lane)};
  build_store(b, build_extract_lane(b, vector, lane), panels, indices);
  end_region(b);
}

bool is_depth_contiguous(const ir_block *region) {
  bool moves = false;
  IR_FOR_EACH_OP (top, region)
    IR_WALK (op, top) {
      if (op->opcode != OP_LOAD) continue;
      access_kind kind =
          access_along(op, region->arguments[region->argument_count - 1], TRANSPOSED_STEPS).kind;
      if (kind > ACCESS_CONTIGUOUS) return false;
      moves |= kind == ACCESS_CONTIGUOUS;
    }
  return moves;
}

static ir_value *build_shuffle(ir_builder *b, ir_value *x, ir_value *y, const int64_t *picks, int count) {
  ir_value *shuffled = build_value(b, OP_SHUFFLE_LANES, ir_vector_type(b->context, ELEMENT_F32, count),
                                   (ir_value *[]){x, y}, 2);
  ir_set_attr(shuffled->op, KEY_MASK, attr_ints(b->context, picks, count));
  return shuffled;
}

static ir_value *concatenate(ir_builder *b, ir_value *const *parts, int count, ptrdiff_t step) {
  if (count == 1) return parts[0];
  ir_value *low = concatenate(b, parts, count / 2, step),
           *high = concatenate(b, parts + count / 2 * step, count / 2, step);
  int64_t picks[MAX_LANES];
  for (int i = 0; i < 2 * low->type->lanes; i++) picks[i] = i;
  return build_shuffle(b, low, high, picks, 2 * low->type->lanes);
}

/* Within each group of four lanes, alternates `unit` lanes of x and of y, from their low or high halves. */
static ir_value *interleave(ir_builder *b, ir_value *x, ir_value *y, int unit, int half) {
  int64_t picks[MAX_LANES];
  int lanes = x->type->lanes;
  for (int i = 0; i < lanes; i++)
    picks[i] = i / 4 * 4 + 2 * half + (unit == 1 ? i % 4 / 2 : i % 2) + (i / unit % 2 ? lanes : 0);
  return build_shuffle(b, x, y, picks, lanes);
}

/* Four steps of a vector's columns, as 4x4 transposes side by side: these shuffles stay within 16 bytes. */
static void pack_transposed(ir_builder *b, ir_value *panels, int lanes, const panel_source *source,
                            const expr *column, const expr *k) {
  ir_value *runs[MAX_LANES], *rows[4], *pairs[4];
  for (int i = 0; i < lanes; i++) {
    const expr *own = expr_add_int(expr_add(source->columns.first, column), i),
               *step = begin_lanes(b, TRANSPOSED_STEPS, NULL);
    runs[i] = end_region_yielding(b, source->element(b, own, expr_add(k, step), source->state));
  }
  for (int i = 0; i < 4; i++) rows[i] = concatenate(b, runs + i, lanes / 4, 4);
  for (int i = 0; i < 4; i++) pairs[i] = interleave(b, rows[i & 2], rows[(i & 2) + 1], 1, i & 1);
  for (int i = 0; i < 4; i++)
    store_to_panel(b, interleave(b, pairs[i / 2], pairs[2 + i / 2], 2, i & 1), panels, column,
                   expr_add_int(k, i));
}

static void pack_steps(ir_builder *b, ir_value *panels, int lanes, const panel_source *source,
                       const expr *column, const expr *first_step, const expr *active) {
  const expr *k = begin_for(b, first_step, source->depth, 1), *lane = begin_lanes(b, lanes, active);
  ir_value *element =
      source->element(b, expr_add(expr_add(source->columns.first, column), lane), k, source->state);
  store_to_panel(b, end_region_yielding(b, element), panels, column, k);
  end_region(b);
}

void pack_panels(ir_builder *b, ir_value *panels, tile_shape tile, const panel_source *source) {
  const expr *zero = ir_int(b->context, 0), *transposed = zero;
  int lanes = source->is_depth_contiguous || tile.vectors % 2 ? tile.lanes : tile_columns(tile);
  const expr *column = begin_for(b, zero, expr_round_up(source->columns.count, tile_columns(tile)), lanes);
  const expr *remaining = expr_sub(source->column_limit, expr_add(source->columns.first, column));
  bool is_ragged = !expr_is_multiple(source->column_limit, tile_columns(tile));
  if (is_ragged) begin_if(b, build_less(b, ir_int(b->context, lanes - 1), remaining));
  if (source->is_depth_contiguous) {
    transposed = expr_mul_int(expr_div_int(source->depth, TRANSPOSED_STEPS), TRANSPOSED_STEPS);
    pack_transposed(b, panels, lanes, source, column, begin_for(b, zero, transposed, TRANSPOSED_STEPS));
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
