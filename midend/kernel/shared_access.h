/* Which elements of a workgroup's shared memory each thread touches, for padding and for barriers. */
#ifndef MIDEND_KERNEL_SHARED_ACCESS_H
#define MIDEND_KERNEL_SHARED_ACCESS_H

#include "midend/ir/access.h"

/* Each thread touches `run` elements along the last dimension, starting at `indices`. */
typedef struct shared_access {
  const ir_op *op;
  ir_value *buffer;
  const expr *indices[IR_MAX_RANK];
  int run;
} shared_access;

/* False where `op` is no access to shared memory. One that is contiguous over tw.lanes counts as one run. */
bool describe_shared_access(const ir_op *op, shared_access *out_access);
/* The index as that thread computes it, with every other variable at its first value. */
int64_t index_for_thread(const expr *index, int thread);

#endif
