/* What the parts of join-products share. */
#ifndef MIDEND_BUFFER_JOINING_H
#define MIDEND_BUFFER_JOINING_H

#include "midend/ir/core_ops.h"
#include "midend/target.h"

/* Whether `other` touches a buffer that `writer` writes. */
bool writes_for(const ir_op *writer, const ir_op *other);
/* Whether neither touches a buffer that the other writes. */
bool are_independent(const ir_op *a, const ir_op *b);
/* Whether it only gives a value, so that core ops may change places with it. */
bool only_defines(const ir_op *op);
/* Whether one kernel may take all of their buffers. */
bool fit_one_kernel(const ir_op_list *members, const target *machine);

void join_cache_maps(ir_op *module, const target *machine);

#endif
