/* The analysis that fusion, layout, vectorizing and the generators all rest on: how does a read or a
 * write move as one index steps?
 *
 *   along %k, in aligned runs of 8        pattern
 *   bias[%n]                              invariant
 *   x[%m, %k], y[%k floordiv 32, %m, %k mod 32]   contiguous
 *   w[%k, %n]                             strided
 *   table[ids[%k]], x[%m, %k floordiv 3]  arbitrary */
#ifndef MIDEND_IR_ACCESS_H
#define MIDEND_IR_ACCESS_H

#include "midend/ir/builder.h"

typedef enum { ACCESS_INVARIANT, ACCESS_CONTIGUOUS, ACCESS_STRIDED, ACCESS_ARBITRARY } access_kind;

typedef struct access_pattern {
  access_kind kind;
  const expr *stride; /* in elements; NULL when arbitrary */
  int64_t alignment;  /* in elements: divides the offset at which each run starts; 0 if that is always 0 */
} access_pattern;

/* These take an INDEXED op. */
ir_value *access_target(const ir_op *op);
/* Returns the rank. */
int access_indices(const ir_op *op, const expr **out_indices);
/* Replaces the target and its indices. */
void access_retarget(ir_op *op, ir_value *target, const expr *const *indices);
/* In elements from the start of the storage. */
const expr *access_offset(const ir_op *op);
/* The same for the shaped operand at `position`. */
const expr *access_offset_of(const ir_op *op, int position);

/* Over each run of `run` consecutive values of `index` that starts at a multiple of `run`; or, where `run`
 * is 0, over all its values. */
access_pattern access_along(const ir_op *op, ir_value *index, int run);

/* The length of the aligned runs of `index` within which the access stays where it is: 32 for %k floordiv 32,
 * and 0 if it never moves. */
int64_t access_period(const ir_op *op, ir_value *index);
/* Whether its place follows from data, and not from loop variables and symbols alone. */
bool access_is_lookup(const ir_op *op);

/* The buffer that `buffer` is a view of, through any number of views, or itself. */
ir_value *storage_of(ir_value *buffer);
/* Whether it is an argument that its kernel never writes. */
bool is_read_only_argument(const ir_value *buffer);

/* Whether `value` is computed from `source`, through operands, regions or loads. */
bool value_depends_on(ir_value *value, const ir_value *source);

#endif
