/* A loop that combines values into a total. One long chain of float additions errs in proportion to its
 * length, so a sum that may be long is cut into blocks, and those are added with Kahan's compensation:
 *
 *   for start in 0 to n step 256 {
 *     part = 0;  for i in start to min(start + 256, n) { part += x[i] }
 *     total += part, and what that rounds away goes to the next block
 *   } */
#ifndef MIDEND_KERNEL_REDUCING_LOOP_H
#define MIDEND_KERNEL_REDUCING_LOOP_H

#include "midend/ir/builder.h"

enum { MAX_TOTALS = 4 };

typedef struct reducing_loop {
  ir_opcode combiner;
  const expr *begin, *end;
  int64_t step;
  int64_t additions;               /* that one iteration makes in a chain */
  int more_totals;                 /* beside the first; all of them are sums of floats, or none is */
  ir_value *outer[2 * MAX_TOTALS]; /* each total and what it has lost, where the loop is cut */
} reducing_loop;

/* These work as begin_loop and end_loop do with the totals, which are scalars or vectors. */
const expr *begin_reducing_loop(ir_builder *b, reducing_loop *loop, ir_value **total);
void end_reducing_loop(ir_builder *b, reducing_loop *loop, ir_value **total);

/* How many additions such a loop makes to the total that it is given. */
int64_t chained_additions(const reducing_loop *loop);

#endif
