#include "midend/kernel/blocked/sweep.h"

#include "midend/kernel/reducing_loop.h"

int lanes_dividing(const target *machine, const expr *extent, int most) {
  int lanes = native_lanes(machine);
  for (; most > 1 && expr_is_multiple(extent, 2 * (int64_t)lanes); most /= 2) lanes *= 2;
  return lanes;
}

static const expr *round_down(const expr *e, int to) {
  return expr_is_multiple(e, to) ? e : expr_mul_int(expr_div_int(e, to), to);
}

const expr *emit_whole_vectors(ir_builder *b, const expr *begin, const expr *end, int width,
                               element_emitter body) {
  const expr *whole = round_down(end, width), *position = begin_for(b, begin, whole, width);
  body.emit(b, expr_add(position, begin_lanes(b, width, NULL)), body.state);
  end_region(b);
  end_region(b);
  return whole;
}

void emit_sweep(ir_builder *b, const expr *begin, const expr *end, int width, element_emitter body) {
  const expr *whole = emit_whole_vectors(b, begin, end, width, body);
  if (whole == end) return;
  begin_if(b, build_less(b, whole, end));
  body.emit(b, expr_add(whole, begin_lanes(b, width, expr_mod_int(end, width))), body.state);
  end_region(b);
  end_region(b);
}

ir_value *build_combined(ir_builder *b, ir_opcode combiner, ir_value *total, ir_value *element) {
  /* The first operand is tested for NaN, and that must not wait for the total. */
  if (combiner == OP_MAXIMUMF || combiner == OP_MINIMUMF) return build_binary(b, combiner, element, total);
  if (combiner != LOOSE_MAXIMUM) return build_accumulation(b, combiner, total, element);
  return build_select(b, build_cmpf(b, CMPF_OGT, element, total), element, total);
}

static ir_value *accumulate_vector(ir_builder *b, const expr *first, const expr *active, ir_opcode combiner,
                                   ir_value *totals, element_emitter body) {
  const expr *lane = begin_lanes(b, totals->type->lanes, active);
  ir_value *total = build_extract_lane(b, totals, lane);
  ir_value *updated = end_region_yielding(
      b, build_combined(b, combiner, total, body.emit(b, expr_add(first, lane), body.state)));
  if (!active) return updated;
  lane = begin_lanes(b, totals->type->lanes, NULL);
  ir_value *is_active = build_less(b, lane, active), *kept = build_extract_lane(b, totals, lane);
  return end_region_yielding(b, build_select(b, is_active, build_extract_lane(b, updated, lane), kept));
}

void emit_reducing_sweeps(ir_builder *b, const expr *end, const ir_opcode *combiners, ir_value **totals,
                          const element_emitter *bodies, int count) {
  int width = totals[0]->type->lanes;
  const expr *whole = round_down(end, width);
  reducing_loop loop = {combiners[0], ir_int(b->context, 0), whole,
                        width,        .additions = 1,        .more_totals = count - 1};
  const expr *position = begin_reducing_loop(b, &loop, totals);
  for (int i = 0; i < count; i++)
    totals[i] = accumulate_vector(b, position, NULL, combiners[i], totals[i], bodies[i]);
  end_reducing_loop(b, &loop, totals);
  if (whole == end) return;
  begin_if(b, build_less(b, whole, end));
  ir_value *with_tail[MAX_TOTALS];
  for (int i = 0; i < count; i++)
    with_tail[i] = accumulate_vector(b, whole, expr_mod_int(end, width), combiners[i], totals[i], bodies[i]);
  begin_else(b, with_tail, count);
  end_loop(b, totals, count);
}

ir_value *fold_lanes(ir_builder *b, ir_opcode combiner, ir_value *vector, int lanes) {
  while (vector->type->lanes > lanes) {
    int half = vector->type->lanes / 2;
    const expr *lane = begin_lanes(b, half, NULL);
    ir_value *low = build_extract_lane(b, vector, lane);
    vector = end_region_yielding(
        b, build_combined(b, combiner, low, build_extract_lane(b, vector, expr_add_int(lane, half))));
  }
  return vector;
}
