/* Products whose operands are integers with a scale for each run of the depth:
 *
 *   for each run:  totals += float(sum of the run's products) * the column's scale * the row's scale
 *
 * Where the rhs keeps a zero point, the sums start from that times the negated sum of the row's run, which is
 * stored after the row's scale. */
#include "midend/ir/access.h"
#include "midend/kernel/blocked/contraction.h"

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

static void start_from_zero_points(ir_builder *b, const contraction *c, product_sums *sums) {
  ir_value *zeros[MAX_TILE_SUMS];
  for (int v = 0; v < sums->vectors; v++) zeros[v] = emit_column_part(b, c, v, true);
  for (int row = 0; row < sums->rows && zeros[0]; row++) {
    const ir_op *scale = emit_row_scale(b, c, row)->op;
    const expr *indices[IR_MAX_RANK];
    const int last = access_indices(scale, indices) - 1;
    indices[last] = expr_add_int(indices[last], 1);
    ir_value *sum = build_broadcast(b, build_load(b, access_target(scale), indices), sums->lanes);
    sum = build_cast(b, OP_BITCAST, sum, ELEMENT_I32);
    for (int v = 0; v < sums->vectors; v++) set_sums(sums, row, v, build_binary(b, OP_MULI, sum, zeros[v]));
  }
}

register_tile sum_scaled_runs(ir_builder *b, contraction *c, tile_shape shape) {
  register_tile totals = build_zero_tile(b, shape);
  c->run = begin_loop(b, constant(c, 0), c->runs.count, 1, totals.sums, tile_sum_count(shape));
  product_sums sums = start_tile(b, shape);
  start_from_zero_points(b, c, &sums);
  multiply_run(b, c, &sums);
  ir_value *column_scales[MAX_TILE_SUMS];
  for (int v = 0; v < shape.vectors; v++) column_scales[v] = emit_column_part(b, c, v, false);
  for (int row = 0; row < shape.rows; row++) {
    ir_value *scale = build_broadcast(b, emit_row_scale(b, c, row), shape.lanes);
    for (int v = 0, i = row * shape.vectors; v < shape.vectors; v++, i++) {
      ir_value *sum = build_cast(b, OP_SITOFP, sums_at(b, &sums, row, v), ELEMENT_F32);
      if (column_scales[v]) sum = build_binary(b, OP_MULF, sum, column_scales[v]);
      totals.sums[i] = build_fma(b, sum, scale, totals.sums[i]);
    }
  }
  end_loop(b, totals.sums, tile_sum_count(shape));
  return totals;
}
