/* Products whose operands are integers with a scale for each run of the depth:
 *
 *   for each run:  totals += float(sum of the run's products) * the column's scale * the row's scale
 *
 * Where the rhs keeps a zero point, the sums start from that times the negated sum of the row's run, which is
 * stored after the row's scale.
 *
 * Biased sums start from the bits of a float as well, so they need no converting. One multiply-add then takes
 * the bias away and applies the row's scale, and rounds just as the multiplication alone would. */
#include "midend/ir/access.h"
#include "midend/kernel/blocked/contraction.h"
#include "midend/tensor/narrow/rounded_products.h"

/* One part of the run's rhs, for a vector of columns. NULL where the rhs has no such part. */
static ir_value *emit_column_part(ir_builder *b, const contraction *c, int vector, bool is_zero) {
  const scaled_operand form = split_scaled_operand(region_yield(c->op->regions[CONTRACT_RHS]));
  if (!(is_zero ? form.zero : form.scale)) return NULL;
  const expr *column = expr_add(first_column_of(c, vector), begin_lanes(b, c->s.tile.lanes, NULL));
  const expr *k = expr_add(c->depth.first, expr_mul(c->run, c->within_run.count));
  const scaled_operand parts = split_scaled_operand(emit_rhs(b, c, column, k));
  return end_region_yielding(b, is_zero ? parts.zero : parts.scale);
}

static ir_value *emit_row_scale(ir_builder *b, const contraction *c, int row) {
  ir_value *scale =
      split_scaled_operand(emit_lhs(b, c, expr_add_int(first_row_of_tile(c), row), c->run, constant(c, 0)))
          .scale;
  if (!scale || !ir_defined_by(scale, OP_LOAD))
    ir_fail(c->op, TW_BAD_INPUT, "with 'scaled_runs', the lhs must read its scale");
  return scale;
}

static ir_value *emit_row_part(ir_builder *b, const contraction *c, int row, run_part part) {
  ir_value *scale = emit_row_scale(b, c, row);
  const expr *indices[IR_MAX_RANK];
  const int last = access_indices(scale->op, indices) - 1;
  indices[last] = expr_add_int(indices[last], part);
  return build_broadcast(b, build_load(b, access_target(scale->op), indices), c->s.tile.lanes);
}

static run_part last_run_part(const contraction *c) {
  if (!c->s.scales_runs) return RUN_SCALE;
  const scaled_operand rhs = split_scaled_operand(region_yield(c->op->regions[CONTRACT_RHS]));
  const ir_value *scale = split_scaled_operand(region_yield(c->op->regions[CONTRACT_LHS])).scale;
  if (!rhs.zero || !rhs.scale || !scale || !ir_defined_by(scale, OP_LOAD)) return RUN_SCALE;
  const ir_type *parts = access_target(scale->op)->type;
  return (run_part)(parts->dims[parts->rank - 1]->constant - 1);
}

bool has_common_zero(const contraction *c) { return c->s.decodes_panel && last_run_part(c) == RUN_SUM; }

static ir_value *emit_start(ir_builder *b, const contraction *c, run_part last, int row, ir_value *zero) {
  ir_value *start = emit_row_part(b, c, row, last == RUN_SUM ? RUN_SUM : RUN_START);
  /* This is exact, and cheaper than multiplying integers. */
  if (last == RUN_SUM)
    start = build_fma(b, start, build_cast(b, OP_SITOFP, zero, ELEMENT_F32),
                      build_float(b, start->type, SUM_BIAS));
  start = build_cast(b, OP_BITCAST, start, ELEMENT_I32);
  return last >= RUN_OFFSET ? start : build_binary(b, OP_MULI, start, zero);
}

static void start_from_zero_points(ir_builder *b, const contraction *c, product_sums *sums, run_part last) {
  ir_value *zeros[MAX_TILE_SUMS];
  for (int v = 0; v < sums->vectors; v++) zeros[v] = emit_column_part(b, c, v, true);
  for (int row = 0; row < sums->rows && zeros[0]; row++)
    for (int v = 0; v < sums->vectors; v++) set_sums(sums, row, v, emit_start(b, c, last, row, zeros[v]));
}

static void add_to_totals(ir_builder *b, const contraction *c, const product_sums *sums, bool is_biased,
                          register_tile *totals) {
  ir_value *column_scales[MAX_TILE_SUMS], **total = totals->sums;
  for (int v = 0; v < sums->vectors; v++) column_scales[v] = emit_column_part(b, c, v, false);
  for (int row = 0; row < sums->rows; row++) {
    ir_value *scale = emit_row_part(b, c, row, RUN_SCALE),
             *offset = is_biased ? emit_row_part(b, c, row, RUN_OFFSET) : NULL;
    for (int v = 0; v < sums->vectors; v++, total++) {
      ir_value *sum =
          build_cast(b, is_biased ? OP_BITCAST : OP_SITOFP, sums_at(b, sums, row, v), ELEMENT_F32);
      if (column_scales[v])
        sum = is_biased ? build_fma(b, sum, scale, offset) : build_binary(b, OP_MULF, sum, scale);
      *total = build_fma(b, sum, column_scales[v] ? column_scales[v] : scale, *total);
    }
  }
}

register_tile sum_scaled_runs(ir_builder *b, contraction *c, tile_shape shape) {
  if (c->s.decodes_panel) {
    prefetch_for_tile(b, c);
    prefetch_for_epilogue(b, c, shape);
  }
  register_tile totals = build_zero_tile(b, shape);
  c->run = begin_loop(b, constant(c, 0), c->runs.count, 1, totals.sums, tile_sum_count(shape));
  const run_part last = has_common_zero(c) ? RUN_OFFSET : last_run_part(c);
  const bool is_biased = last >= RUN_OFFSET;
  if (!c->s.decodes_panel) prefetch_for_run(b, c);
  product_sums sums = start_tile(b, shape);
  start_from_zero_points(b, c, &sums, last);
  multiply_run(b, c, &sums);
  add_to_totals(b, c, &sums, is_biased, &totals);
  end_loop(b, totals.sums, tile_sum_count(shape));
  for (int i = 0; is_biased && i < tile_sum_count(shape); i++)
    totals.sums[i] = build_binary(b, OP_MULF, totals.sums[i], build_float(b, totals.sums[i]->type, SUM_UNIT));
  return totals;
}
