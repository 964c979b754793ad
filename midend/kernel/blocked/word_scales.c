#include "midend/kernel/blocked/word_scales.h"

enum { ROW_OF_STEPS, ROW_OF_INVERSES, SCALE_ROWS };

static tile_shape in_floats(tile_shape tile) {
  return (tile_shape){tile.rows, tile.vectors, tile.lanes, NULL};
}

scaled_panels scratch_scaled_panels(variant *v, int64_t columns, int64_t depth, tile_shape tile) {
  scaled_panels scratch = {tile, scratch_panels(v, columns, depth, tile), NULL, NULL};
  if (product_sum_element(tile.product) == ELEMENT_F32) return scratch;
  scratch.floats = scratch_panels(v, columns, depth, in_floats(tile));
  scratch.scales = scratch_rows(v, ELEMENT_F32, SCALE_ROWS, columns);
  return scratch;
}

static ir_value *load_float(ir_builder *b, const scaled_panels *p, const expr *column, const expr *k) {
  return load_from_panel(b, p->floats, column, k, expr_mod_int(column, tile_columns(p->tile)));
}

static ir_value *rounded_element(ir_builder *b, const expr *column, const expr *k, const void *state) {
  const scaled_panels *p = state;
  ir_value *inverse = build_load(b, p->scales, (const expr *[]){ir_int(b->context, ROW_OF_INVERSES), column});
  return build_word(b, load_float(b, p, column, k), inverse);
}

void pack_scaled_panels(ir_builder *b, const scaled_panels *to, const panel_source *source) {
  if (!to->scales) {
    pack_panels(b, to->panels, to->tile, source);
    return;
  }
  pack_panels(b, to->floats, in_floats(to->tile), source);
  const int width = tile_columns(to->tile);
  const expr *zero = ir_int(b->context, 0), *columns = expr_round_up(source->columns.count, width);
  const expr *column = begin_for(b, zero, columns, width);
  column = expr_add(column, begin_lanes(b, width, NULL));
  ir_value *squares = build_zero(b, ir_scalar_type(b->context, ELEMENT_F32));
  ir_value *x = load_float(b, to, column, begin_loop(b, zero, source->depth, 1, &squares, 1));
  squares = build_fma(b, x, x, squares);
  end_loop(b, &squares, 1);
  const word_scale scale = build_word_scale(b, squares, source->depth, WORD_NORM);
  build_store(b, scale.step, to->scales, (const expr *[]){ir_int(b->context, ROW_OF_STEPS), column});
  build_store(b, scale.inverse, to->scales, (const expr *[]){ir_int(b->context, ROW_OF_INVERSES), column});
  end_region(b);
  end_region(b);
  pack_panels(b, to->panels, to->tile,
              &(panel_source){rounded_element, to, {zero, columns}, columns, source->depth, false});
}

void scale_columns(ir_builder *b, register_tile *tile, const scaled_panels *from, const expr *panel) {
  if (!from->scales) return;
  const tile_shape row = {1, tile->shape.vectors, tile->shape.lanes, NULL};
  const register_tile steps = load_tile(b, row, from->scales, ir_int(b->context, ROW_OF_STEPS), panel);
  for (int i = 0; i < tile_sum_count(tile->shape); i++)
    tile->sums[i] = build_binary(b, OP_MULF, build_cast(b, OP_SITOFP, tile->sums[i], ELEMENT_F32),
                                 steps.sums[i % row.vectors]);
}
