/* Straight-line code for the ops that targets lack. Only the remainder has a loop. */
#ifndef MIDEND_KERNEL_MATH_EXPANSIONS_H
#define MIDEND_KERNEL_MATH_EXPANSIONS_H

#include "midend/kernel/math/formula.h"

typedef ir_value *unary_expansion(formula *f, ir_value *x);
typedef ir_value *binary_expansion(formula *f, ir_value *x, ir_value *y);

/* exponential.c */
unary_expansion expand_exp, expand_exp2, expand_expm1, expand_tanh, expand_erf;
/* For x <= 0 in f32. They give 0 in place of a subnormal number, and the short one is only within 4e-6. */
unary_expansion expand_flushing_exp, expand_short_exp;
/* 1 / (1 + e^(sign * x)) in f32, where `sign` is 1 or -1. */
ir_value *expand_logistic(formula *f, ir_value *x, int sign);
/* Exact wherever the result can be represented. */
ir_value *expand_wide_exp(formula *f, wide x);

/* logarithm.c */
unary_expansion expand_log, expand_log1p;
binary_expansion expand_power;

/* periodic.c */
unary_expansion expand_sin, expand_cos, expand_atan;
binary_expansion expand_remainder;

/* quotients.c */
binary_expansion expand_quotient;
unary_expansion expand_square_root;

/* round_trips.c */
void keep_round_trips(ir_op *kernel, const target *machine);

/* conversions.c */
ir_value *convert_float(ir_builder *b, const target *machine, ir_value *x, ir_element to);
/* OP_FPTOSI or OP_FPTOUI, from f32 or f64. */
ir_value *convert_saturating(formula *f, ir_opcode opcode, ir_value *x, ir_element to);

#endif
