/* Functions of single numbers that the IR lacks, written in ones that it has. Floats are f32 or f64. */
#ifndef FRONTEND_TENSOR_FORMULAS_H
#define FRONTEND_TENSOR_FORMULAS_H

#include "frontend/tensor/scalar.h"

ir_value *scalar_negated(builder *t, ir_value *x);
/* Zero and NaN stay as they are. */
ir_value *scalar_sign(builder *t, data_type dtype, ir_value *x);
ir_value *scalar_is_nan(builder *t, ir_value *x);
/* `power` is a constant. NULL unless it is one of the few that need no logarithm. */
ir_value *scalar_simple_power(builder *t, data_type dtype, ir_value *x, double power);

/* Integers and bools. */
ir_value *scalar_not(builder *t, ir_value *x);
/* `how` is OP_SHLI, OP_SHRUI or OP_SHRSI. A shift that is negative or too long leaves only what extending the
 * sign gives. */
ir_value *scalar_shift(builder *t, ir_opcode how, ir_value *x, ir_value *by);
/* A negative power truncates to 0, unless the base is 1 or -1. */
ir_value *scalar_integer_power(builder *t, data_type dtype, ir_value *base, data_type exponent_dtype,
                               ir_value *exponent);
ir_value *scalar_count_ones(builder *t, ir_value *x);
ir_value *scalar_count_leading_zeros(builder *t, ir_value *x);
/* The unsigned integers of that width. */
data_type unsigned_dtype(builder *t, data_type like);
/* The same bits in another type of their width. `x` is as `from` stores it, and the result as `to` does. */
ir_value *scalar_reinterpreted(builder *t, ir_value *x, data_type from, data_type to);

/* Floats. */
ir_value *scalar_has_sign_bit(builder *t, ir_value *x);
/* `size`, which is not negative, with the sign of `like`. */
ir_value *scalar_with_sign(builder *t, ir_value *size, ir_value *like);
/* To the nearest whole number, and a tie away from zero. */
ir_value *scalar_round_away(builder *t, ir_value *x);
ir_value *scalar_cbrt(builder *t, ir_value *x);
ir_value *scalar_sigmoid(builder *t, ir_value *x);
ir_value *scalar_tan(builder *t, ir_value *x);
ir_value *scalar_asin(builder *t, ir_value *x);
ir_value *scalar_acos(builder *t, ir_value *x);
ir_value *scalar_atan2(builder *t, ir_value *y, ir_value *x);
ir_value *scalar_sinh(builder *t, ir_value *x);
ir_value *scalar_cosh(builder *t, ir_value *x);
ir_value *scalar_asinh(builder *t, ir_value *x);
ir_value *scalar_acosh(builder *t, ir_value *x);
ir_value *scalar_atanh(builder *t, ir_value *x);

#endif
