#include "midend/kernel/reducing_loop.h"

#include <math.h>

enum { MAX_CHAIN = 256 };

static int64_t block_iterations(const reducing_loop *loop) {
  return loop->additions < MAX_CHAIN ? MAX_CHAIN / loop->additions : 1;
}

static bool is_long(const reducing_loop *loop) {
  return loop->end->max > block_iterations(loop) * loop->step;
}

int64_t chained_additions(const reducing_loop *loop) {
  if (is_long(loop) || loop->end->max < 1) return 1;
  return (loop->end->max + loop->step - 1) / loop->step * loop->additions;
}

const expr *begin_reducing_loop(ir_builder *b, reducing_loop *loop, ir_value **total) {
  const int count = 1 + loop->more_totals;
  if (loop->combiner != OP_ADDF || !is_long(loop))
    return begin_loop(b, loop->begin, loop->end, loop->step, total, count);
  int64_t span = block_iterations(loop) * loop->step;
  for (int i = 0; i < count; i++) {
    loop->outer[i] = total[i];
    loop->outer[count + i] = total[i] = build_zero(b, total[i]->type);
  }
  const expr *start = begin_loop(b, loop->begin, loop->end, span, loop->outer, 2 * count);
  return begin_loop(b, start, expr_min(expr_add_int(start, span), loop->end), loop->step, total, count);
}

static void add_compensated(ir_builder *b, ir_value *part, ir_value **total, ir_value **owed) {
  part = build_binary(b, OP_ADDF, part, *owed);
  ir_value *sum = build_binary(b, OP_ADDF, *total, part);
  ir_value *lost = build_binary(b, OP_SUBF, part, build_binary(b, OP_SUBF, sum, *total));
  /* Compensating an infinite sum would make it NaN. */
  ir_value *size = build_unary(b, OP_ABSF, lost);
  ir_value *is_finite = build_cmpf(b, CMPF_OLT, size, build_float(b, lost->type, INFINITY));
  *total = sum;
  *owed = build_select(b, is_finite, lost, build_zero(b, lost->type));
}

void end_reducing_loop(ir_builder *b, reducing_loop *loop, ir_value **total) {
  const int count = 1 + loop->more_totals;
  end_loop(b, total, count);
  if (!loop->outer[0]) return;
  for (int i = 0; i < count; i++) add_compensated(b, total[i], &loop->outer[i], &loop->outer[count + i]);
  end_loop(b, loop->outer, 2 * count);
  for (int i = 0; i < count; i++) total[i] = loop->outer[i];
}
