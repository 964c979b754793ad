/* What the importers of TOSA's ops share, and the functions that ops.def names. */
#ifndef FRONTEND_TOSA_OPS_H
#define FRONTEND_TOSA_OPS_H

#include "frontend/dialect/node.h"
#include "frontend/dialect/reader.h"
#include "frontend/tensor/formulas.h"

typedef value *tosa_importer(builder *t, node *n);
typedef ir_value *tosa_formula(builder *t, node *n, ir_value *const *x);

#define TOSA_OP(name, min, max, takes, importer, detail) tosa_importer tosa_##importer;
#define TOSA_FORMULA(name, count, takes, formula, detail) tosa_formula tosa_##formula##_formula;
#include "frontend/tosa/ops.def"

/* Broadcasts the operands together, and applies the row's formula. */
tosa_importer tosa_elementwise;

/* A float as `dtype` stores it. One of 8 bits overflows, where other importers' would saturate. */
ir_value *float_as(builder *t, ir_value *x, data_type dtype);
/* Whether nan_mode is IGNORE, and the first operand can hold a NaN. */
bool ignores_nans(node *n);
/* An integer attribute with `count` items, or a shape operand with that many, none of them below `least`. */
dim_list sizes_in_attr(node *n, const char *name, int count, int64_t least);
size_list list_in_operand(node *n, int position, int count, int64_t least);
int axis_in_attr(node *n);
void expect_integer_result(node *n);
/* The operand at `position` less the zero point at `zero_position`, as `dtype`. Floats have no zero point. */
value *operand_less_zero(node *n, int position, int zero_position, data_type dtype);

/* fixed_point.c. Its scalars are i64. */
/* An integer type, without its sign if the attribute `flag` says so. */
data_type as_flagged(node *n, const char *flag, data_type dtype);
/* The only element of an integer tensor. It is a constant if the tensor is. */
ir_value *load_single_integer(builder *t, value *v);
bool rounds_twice(node *n);
/* x * multiplier / 2^shift, rounded to the nearest. Double rounding adds 2^30 away from zero first. */
ir_value *fixed_point_scaled(builder *t, ir_value *x, ir_value *multiplier, ir_value *shift, bool is_double);
/* x + zero, limited to the range of `dtype` and of that type. */
ir_value *saturated_sum(builder *t, ir_value *x, ir_value *zero, data_type dtype);

/* reductions.c. Maps floats to values whose minimum or maximum, as `how` says, keeps the op's nan_mode, and
 * back. */
value *comparable_of(node *n, value *x, combination how);
value *of_comparable(builder *t, value *keys, data_type dtype);

/* softmax.c. The result of a mul or a select that ends a softmax, or NULL. */
value *as_softmax(builder *t, node *n);

/* forms.c */
void read_tosa_form(reader *r, source_op *op);
void read_tosa_branches(reader *r, source_op *op);
void read_tosa_loop(reader *r, source_op *op);
void read_tosa_variable(reader *r, source_op *op);
void read_tosa_variable_access(reader *r, source_op *op);

/* variables.c */
void thread_variables(source_program *program);

#endif
