/* The ops of the affine dialect. Each holds maps, and the operands of each map in turn:
 *
 *   op                      maps                           operands before them    after them
 *   affine.apply, min, max  map
 *   affine.load             map                            the memref
 *   affine.store            map                            the value, the memref
 *   affine.for              lowerBoundMap, upperBoundMap                           initial values */
#ifndef MIDEND_MLIR_AFFINE_H
#define MIDEND_MLIR_AFFINE_H

#include "midend/ir/core_ops.h"
#include "midend/mlir/ops.h"

typedef struct affine_map {
  int dimensions, variables; /* the variables after the dimensions are symbols */
  const ir_attr *results;    /* expressions, in which placeholder i is variable i */
  int first_operand;
} affine_map;

/* The attributes that hold an op's maps, ending in NULL. */
const ir_key *affine_map_keys(ir_opcode opcode);
const ir_attr *attr_affine_map(ir_context *context, const affine_map *map);
/* Whether an attribute is one that attr_affine_map could have made. */
bool attr_is_affine_map(const ir_attr *attr);
affine_map affine_map_of(const ir_op *op, int which);

dim_list affine_results(const ir_op *op, int which);
/* The least of a map's results, or the greatest. */
const expr *affine_extremum(const ir_op *op, int which, bool is_least);
static inline const expr *affine_bound(const ir_op *loop, bool is_upper) {
  return affine_extremum(loop, is_upper, is_upper);
}

#endif
