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

void emit_sweep(ir_builder *b, const expr *begin, const expr *end, int width, element_emitter body) {
  const expr *whole = round_down(end, width), *position = begin_for(b, begin, whole, width);
  body.emit(b, expr_add(position, begin_lanes(b, width, NULL)), body.state);
  end_region(b);
  end_region(b);
  if (whole == end) return;
  begin_if(b, build_less(b, whole, end));
  body.emit(b, expr_add(whole, begin_lanes(b, width, expr_mod_int(end, width))), body.state);
  end_region(b);
  end_region(b);
}

static ir_value *combine(ir_builder *b, ir_opcode combiner, ir_value *total, ir_value *element) {
  if (combiner != LOOSE_MAXIMUM) return build_accumulation(b, combiner, total, element);
  return build_select(b, build_cmpf(b, CMPF_OGT, element, total), element, total);
}

static ir_value *accumulate_vector(ir_builder *b, const expr *first, const expr *active, ir_opcode combiner,
                                   ir_value *totals, element_emitter body) {
  const expr *lane = begin_lanes(b, totals->type->lanes, active);
  ir_value *total = build_extract_lane(b, totals, lane);
  ir_value *updated =
      end_region_yielding(b, combine(b, combiner, total, body.emit(b, expr_add(first, lane), body.state)));
  if (!active) return updated;
  lane = begin_lanes(b, totals->type->lanes, NULL);
  ir_value *is_active = build_less(b, lane, active), *kept = build_extract_lane(b, totals, lane);
  return end_region_yielding(b, build_select(b, is_active, build_extract_lane(b, updated, lane), kept));
}

ir_value *emit_reducing_sweep(ir_builder *b, const expr *end, ir_opcode combiner, ir_value *totals,
                              element_emitter body) {
  int width = totals->type->lanes;
  const expr *whole = round_down(end, width);
  reducing_loop loop = {combiner, ir_int(b->context, 0), whole, width, .additions = 1};
  const expr *position = begin_reducing_loop(b, &loop, &totals);
  totals = accumulate_vector(b, position, NULL, combiner, totals, body);
  end_reducing_loop(b, &loop, &totals);
  if (whole == end) return totals;
  begin_if(b, build_less(b, whole, end));
  ir_value *with_tail = accumulate_vector(b, whole, expr_mod_int(end, width), combiner, totals, body);
  begin_else(b, &with_tail, 1);
  return end_region_yielding(b, totals);
}

ir_value *fold_lanes(ir_builder *b, ir_opcode combiner, ir_value *vector, int lanes) {
  while (vector->type->lanes > lanes) {
    int half = vector->type->lanes / 2;
    const expr *lane = begin_lanes(b, half, NULL);
    ir_value *low = build_extract_lane(b, vector, lane);
    vector = end_region_yielding(
        b, combine(b, combiner, low, build_extract_lane(b, vector, expr_add_int(lane, half))));
  }
  return vector;
}
