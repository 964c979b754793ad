/* How a contraction's tiles get their operands: in place, or from blocks that are packed into scratch first.
 */
#include "midend/kernel/blocked/contraction.h"
#include "midend/kernel/blocked/sweep.h"
#include "midend/tensor/narrow/rounded_products.h"

core_space point_at(const contraction *c, const expr *row, const expr *column) {
  core_space point = {.groups[GROUP_BATCH] = c->batch};
  dim_list *rows = &point.groups[GROUP_ROWS];
  if (row) *rows = dim_list_delinearize(&c->g->space.groups[GROUP_ROWS], c->line_row ? c->line_row : row);
  if (row && c->line_row)
    rows->at[rows->count - 1] = expr_add(rows->at[rows->count - 1], expr_sub(row, c->line_row));
  if (column) point.groups[GROUP_COLUMNS] = dim_list_delinearize(&c->g->space.groups[GROUP_COLUMNS], column);
  return point;
}

/* The run and the place in it are kept apart, since a sum of the two would need dividing again. */
static dim_list depth_at(const contraction *c, const expr *run, const expr *place) {
  dim_list outer = c->g->space.groups[GROUP_DEPTH];
  outer.count -= c->s.run_dims;
  dim_list point = dim_list_delinearize(&outer, expr_add(c->runs.first, run));
  expr_delinearize(expr_add(c->within_run.first, place), outer.at + outer.count, c->s.run_dims,
                   point.at + outer.count);
  point.count += c->s.run_dims;
  return point;
}

ir_value *emit_lhs(ir_builder *b, const contraction *c, const expr *row, const expr *run, const expr *place) {
  core_space point = point_at(c, row, NULL);
  point.groups[GROUP_DEPTH] = depth_at(c, run, place);
  return core_inline_region(b, c->op->regions[CONTRACT_LHS], &point, NULL);
}

ir_value *emit_rhs(ir_builder *b, const contraction *c, const expr *column, const expr *k) {
  core_space point = point_at(c, NULL, column);
  point.groups[GROUP_DEPTH] = dim_list_delinearize(&c->g->space.groups[GROUP_DEPTH], k);
  return core_inline_region(b, c->op->regions[CONTRACT_RHS], &point, NULL);
}

static ir_value *operand_in(ir_builder *b, const contraction *c, ir_value *element) {
  return as_operand(b, c->s.scales_runs ? split_scaled_operand(element).whole : element,
                    product_element(c->s.tile.product));
}

/* A run's last vector may spill into the next run, which is packed later, or into the row's slack. */
static void pack_run(ir_builder *b, const contraction *c, const expr *slot, const expr *run) {
  const expr *row = expr_min(expr_add(c->rows.first, slot), expr_add_int(c->sizes.rows, -1));
  const expr *count = c->within_run.count;
  int width = lanes_dividing(c->g->target, count, 8);
  const expr *whole =
      expr_is_multiple(count, width) ? count : expr_mul_int(expr_div_int(count, width), width);
  for (int is_rest = 0; is_rest <= (whole != count); is_rest++) {
    const expr *at = begin_for(b, is_rest ? whole : constant(c, 0), is_rest ? count : whole, width);
    const expr *lane = begin_lanes(b, width, is_rest ? expr_mod_int(count, width) : NULL);
    register_tile piece = {
        {1, 1, width, NULL},
        {end_region_yielding(b, operand_in(b, c, emit_lhs(b, c, row, run, expr_add(at, lane))))}};
    store_tile(b, &piece, c->packed_lhs, slot, expr_add(expr_mul(run, count), at));
    end_region(b);
  }
}

void pack_lhs(ir_builder *b, const contraction *c) {
  const expr *slot = begin_for(b, constant(c, 0), expr_round_up(c->rows.count, c->s.tile.rows), 1);
  pack_run(b, c, slot, begin_for(b, constant(c, 0), c->runs.count, 1));
  end_region(b);
  end_region(b);
}

static ir_value *rhs_element(ir_builder *b, const expr *column, const expr *k, const void *state) {
  const contraction *c = state;
  ir_value *element = emit_rhs(b, c, column, expr_add(c->depth.first, k)),
           *operand = operand_in(b, c, element);
  if (!has_common_zero(c)) return operand;
  ir_value *zero = as_operand(b, split_scaled_operand(element).zero, product_element(c->s.tile.product));
  return build_binary(b, OP_ADDI, operand,
                      build_binary(b, OP_SUBI, build_int(b, zero->type, (int8_t)COMMON_ZERO), zero));
}

void pack_rhs(ir_builder *b, const contraction *c) {
  const int64_t packed = ir_get_int(c->op, KEY_PACKED, 0);
  const span panel = {c->s.decodes_panel ? expr_add(c->columns.first, c->panel) : NULL,
                      constant(c, tile_columns(c->s.tile))};
  const panel_source source = {rhs_element,
                               c,
                               c->s.decodes_panel ? panel : c->columns,
                               expr_round_up(c->sizes.columns, packed ? packed : 1),
                               c->depth.count,
                               !packed && is_depth_contiguous(c->op->regions[CONTRACT_RHS])};
  if (packed)
    decode_panels(b, c->packed_rhs, c->s.tile, &source, c->s.scale_period);
  else
    pack_panels(b, c->packed_rhs, c->s.tile, &source);
}

const expr *first_row_of_tile(const contraction *c) {
  return expr_sub(expr_add(c->rows.first, c->tile_row), c->overlap);
}

static ir_value *read_lhs(ir_builder *b, int row, const expr *k, const void *state) {
  const contraction *c = state;
  k = expr_add(c->first_step, k);
  if (c->s.packs_lhs)
    return build_load(b, c->packed_lhs, (const expr *[]){expr_add_int(c->tile_row, row), k});
  return operand_in(b, c, emit_lhs(b, c, expr_add_int(first_row_of_tile(c), row), c->run, k));
}

/* A tile wider than the weights' last panels reads those panels again. */
const expr *first_column_of(const contraction *c, int vector) {
  const int lanes = c->s.tile.lanes;
  const expr *column = expr_add_int(expr_add(c->columns.first, c->panel), (int64_t)vector * lanes);
  const expr *padded = expr_round_up(c->sizes.columns, ir_get_int(c->op, KEY_PACKED, 1));
  return expr_is_multiple(padded, tile_columns(c->s.tile)) ? column
                                                           : expr_min(column, expr_add_int(padded, -lanes));
}

static ir_value *read_rhs(ir_builder *b, int vector, const expr *lane, const expr *k, const void *state) {
  const contraction *c = state;
  const int lanes = c->s.tile.lanes;
  k = expr_add(expr_mul(c->run, c->within_run.count), expr_add(c->first_step, k));
  if (c->packed_rhs)
    return load_from_panel(b, c->packed_rhs, c->s.decodes_panel ? constant(c, 0) : c->panel, k,
                           expr_add_int(lane, (int64_t)vector * lanes));
  if (ir_get_attr(c->op, KEY_PACKED)) return rhs_element(b, expr_add(first_column_of(c, vector), lane), k, c);
  const expr *column =
      expr_add(expr_add(c->columns.first, c->panel), expr_add_int(lane, (int64_t)vector * lanes));
  begin_if(b, build_less(b, column, c->sizes.columns));
  ir_value *element = rhs_element(b, column, k, c);
  begin_else(b, &element, 1);
  return end_region_yielding(b, build_zero(b, element->type));
}

/* Weights that are decoded as they are read go a block at a time, so that its scales are read once. */
void multiply_run(ir_builder *b, contraction *c, product_sums *sums) {
  const expr *depth = c->s.packs_lhs ? c->depth.count : c->within_run.count;
  const bool has_pieces = c->s.scale_period && !c->s.packs_rhs && !c->s.scales_runs;
  c->first_step = has_pieces ? begin_loop(b, constant(c, 0), depth, c->s.scale_period, sums->held.items,
                                          (int)sums->held.count)
                             : constant(c, 0);
  multiply_into_tile(b, sums, has_pieces ? constant(c, c->s.scale_period) : depth,
                     &(tile_operands){read_lhs, read_rhs, c->next_panel_offset ? prefetch_weights : NULL, c,
                                      c->s.rows_overlap, c->s.loops_over_run});
  if (has_pieces) end_loop(b, sums->held.items, (int)sums->held.count);
}
