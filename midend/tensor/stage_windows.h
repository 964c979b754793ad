#ifndef MIDEND_TENSOR_STAGE_WINDOWS_H
#define MIDEND_TENSOR_STAGE_WINDOWS_H

#include "midend/passes.h"

/* Rewrites a contraction whose windows are too short for whole vectors, and leaves any other alone. */
void stage_windows(ir_op *op, const pass_options *options);
/* The same, whatever it multiplies. Returns the op that replaces it, or itself. */
ir_op *gather_window_rows(ir_op *op);

#endif
