/* How values pass through ops: from a destination to a result, and into, around and out of regions. */
#ifndef MIDEND_IR_CARRIED_H
#define MIDEND_IR_CARRIED_H

#include "midend/ir/builder.h"

/* The operand whose buffer a result may take, or NULL where it has none. */
ir_value *destination_of(const ir_value *result);
/* Its position, or -1. */
int destination_position(const ir_value *result);

/* scf.for, affine.for or scf.while. Its last operands start what it carries, which are the last arguments of
 * its first region, and its last region yields their next values. */
static inline bool is_loop(const ir_op *op) { return ir_has_trait(op, TRAIT_REPEATS); }
static inline bool is_while_loop(const ir_op *op) { return is_loop(op) && op->region_count == 2; }
int carried_count(const ir_op *loop);
ir_value *carried_argument(const ir_op *loop, int i);
int carried_initial_position(const ir_op *loop, int i);
static inline ir_op *carried_yield(const ir_op *loop) { return loop->regions[loop->region_count - 1]->last; }
/* NULL unless `value` is such an argument. */
ir_value *initial_value_of(const ir_value *value);
/* Each takes the value out of the op's operands, arguments, yields and results. */
void remove_carried(ir_op *loop, int i);
void remove_branch_result(ir_op *branch, int i);
bool loop_is_known_to_run(const ir_op *loop);

/* The values that control flow or a select may hand on as `value`; returns how many. */
int incoming_values(const ir_value *value, ir_value *out_values[2]);

/* What `value` is a cast or a reshape of, or itself: the same elements in the same order. */
ir_value *without_reshapes(ir_value *value);

/* The allocations, arguments and other buffers of their own that a memref may be a view of. */
typedef struct storage_set {
  ir_value_list buffers;
  bool is_whole; /* only casts lie between */
} storage_set;
storage_set possible_storages(ir_value *buffer);
bool may_share_storage(ir_value *buffer, ir_value *other);

#endif
