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
  if (loop->combiner != OP_ADDF || !is_long(loop))
    return begin_loop(b, loop->begin, loop->end, loop->step, total, 1);
  int64_t span = block_iterations(loop) * loop->step;
  loop->outer[0] = *total;
  loop->outer[1] = *total = build_zero(b, (*total)->type);
  const expr *start = begin_loop(b, loop->begin, loop->end, span, loop->outer, 2);
  return begin_loop(b, start, expr_min(expr_add_int(start, span), loop->end), loop->step, total, 1);
}

void end_reducing_loop(ir_builder *b, reducing_loop *loop, ir_value **total) {
  end_loop(b, total, 1);
  if (!loop->outer[0]) return;
  ir_value *part = build_binary(b, OP_ADDF, *total, loop->outer[1]);
  ir_value *sum = build_binary(b, OP_ADDF, loop->outer[0], part);
  ir_value *lost = build_binary(b, OP_SUBF, part, build_binary(b, OP_SUBF, sum, loop->outer[0]));
  /* Compensating an infinite sum would make it NaN. */
  ir_value *size = build_unary(b, OP_ABSF, lost);
  ir_value *is_finite = build_cmpf(b, CMPF_OLT, size, build_float(b, lost->type, INFINITY));
  loop->outer[0] = sum;
  loop->outer[1] = build_select(b, is_finite, lost, build_zero(b, lost->type));
  end_loop(b, loop->outer, 2);
  *total = loop->outer[0];
}
