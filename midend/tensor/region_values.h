/* Moving a scalar out of the region that computes it: to another region of its op, or into a table. */
#ifndef MIDEND_TENSOR_REGION_VALUES_H
#define MIDEND_TENSOR_REGION_VALUES_H

#include "midend/ir/clone.h"
#include "midend/ir/core_ops.h"

/* Bit i is set where `value` depends on index i of the region. */
uint64_t indices_behind(ir_value *value, const ir_block *region);
/* The same bits for the region's indices of one group. */
uint64_t indices_of_group(const ir_block *region, dim_group group);

/* Emits what computes `value`, which lies at any depth of `region`, at another point. */
ir_value *emit_value_at(ir_builder *b, ir_value *value, const ir_block *region, const core_space *point);

/* Opens a map, before the region's op, over the indices in the set. `out_point` is the region's point there,
 * and 0 along the others. */
void begin_table(ir_builder *b, const ir_block *region, uint64_t indices, core_space *out_point);
/* What that map gave for `point`. */
ir_value *read_table(ir_builder *b, ir_value *table, const ir_block *region, uint64_t indices,
                     const core_space *point);

/* Makes the region's sum an i32, which its users see multiplied by what `scale` emits. */
void sum_in_integers(ir_block *region,
                     ir_value *(*scale)(ir_builder *b, const core_space *point, const void *state),
                     const void *state);
/* For a pass that derives a value from `old`: the uses that `old` had before. */
ir_op_list users_of(const ir_value *old);
void redirect_users(const ir_op_list *users, const ir_value *old, ir_value *replacement);

/* Looks through the conversions that only store a value in a narrow tensor. */
ir_value *unrounded(ir_value *value);
/* The integer that `value` extends, or the code of the 8-bit float that it decodes. Otherwise itself. */
ir_value *unwidened(ir_value *value);

#endif
