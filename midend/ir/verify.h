#ifndef MIDEND_IR_VERIFY_H
#define MIDEND_IR_VERIFY_H

#include "midend/ir/ir.h"

/* Returns NULL for a well-formed module. Otherwise it returns what is wrong, and sets the op at fault. */
const char *ir_verify(const ir_op *module, const ir_op **out_op);
/* The same for a module that may name the functions of another. `rest` may be NULL. */
const char *ir_verify_part(const ir_op *module, const ir_op *rest, const ir_op **out_op);
/* The part of that which concerns one op: its counts, attributes, types and the signatures of its regions. */
const char *ir_verify_op(const ir_op *op);

/* The parts of that for the ops from tw.set_registers on, and for an allocation with sizes from `first` on.
 */
const char *ir_verify_crew_op(const ir_op *op);
const char *ir_verify_sizes(const ir_op *op, int first, ir_type_kind kind);
bool is_matrix_register(const ir_type *type); /* 32 bits of floats, bytes or one i32 */
/* Of a tw.mma or a tw.group_mma. */
bool has_matrix_types(const ir_op *op, ir_element inputs, ir_element sums);
#define MATRIX_TYPES_RULE "it sums floats in f32 and integers in i32, and 'types' must say what bytes mean"
/* Whether `e` names only symbols and the first `placeholders` placeholders. */
bool expr_is_closed(const expr *e, int placeholders);
/* Whether `op` may take one type for the other: they are equal, or in a source function look alike. */
bool types_agree(const ir_op *op, const ir_type *type, const ir_type *other);
bool shapes_agree(const ir_op *op, const ir_type *type, const ir_type *other); /* whatever their layouts */
/* Whether the operands of `giver` from `first` on can become `values`. */
bool hands_on(const ir_op *giver, int first, ir_value *const *values, int count);

#endif
