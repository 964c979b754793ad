/* How much a core op does, as expressions over symbols. Both arms of a branch count. */
#ifndef MIDEND_IR_WORK_H
#define MIDEND_IR_WORK_H

#include "midend/ir/ir.h"

/* How often the op as a whole runs a region of its own, or one nested in those. A loop whose bounds are not
 * symbols or constants counts as one iteration. */
const expr *region_run_count(const ir_block *region);
/* The multiplications and additions of its sums, plus each run of an op that has one of `traits`. */
const expr *core_op_work(const ir_op *op, unsigned traits);

#endif
