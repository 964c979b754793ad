/* A vocabulary for writing floating-point formulas as IR, for f32 and f64, scalars and vectors alike.
 * It emits only ops that the target has. */
#ifndef MIDEND_KERNEL_MATH_FORMULA_H
#define MIDEND_KERNEL_MATH_FORMULA_H

#include "midend/ir/builder.h"
#include "midend/kernel/math/coefficients.h"
#include "midend/target.h"

typedef struct formula {
  ir_builder *b;
  const target *machine;
  const ir_type *type;
  bool is_f32;
  int fraction_bits, bias;
  const approximations *fitted;
} formula;

formula begin_formula(ir_builder *b, const target *machine, const ir_type *type);

static inline ir_value *number(formula *f, double value) { return build_float(f->b, f->type, value); }
static inline ir_value *plus(formula *f, ir_value *x, ir_value *y) {
  return build_binary(f->b, OP_ADDF, x, y);
}
static inline ir_value *minus(formula *f, ir_value *x, ir_value *y) {
  return build_binary(f->b, OP_SUBF, x, y);
}
static inline ir_value *times(formula *f, ir_value *x, ir_value *y) {
  return build_binary(f->b, OP_MULF, x, y);
}
static inline ir_value *over(formula *f, ir_value *x, ir_value *y) {
  return build_binary(f->b, OP_DIVF, x, y);
}
static inline ir_value *negated(formula *f, ir_value *x) { return build_unary(f->b, OP_NEGF, x); }
static inline ir_value *magnitude(formula *f, ir_value *x) { return build_unary(f->b, OP_ABSF, x); }
static inline ir_value *compare(formula *f, ir_value *x, cmpf_predicate predicate, double y) {
  return build_cmpf(f->b, predicate, x, number(f, y));
}
static inline ir_value *choose(formula *f, ir_value *condition, ir_value *x, ir_value *y) {
  return build_select(f->b, condition, x, y);
}

/* An integer op, and an integer comparison, with a constant on the right. */
static inline ir_value *with_int(ir_builder *b, ir_value *x, ir_opcode opcode, int64_t y) {
  return build_binary(b, opcode, x, build_int(b, x->type, y));
}
static inline ir_value *compare_int(ir_builder *b, ir_value *x, cmpi_predicate predicate, int64_t y) {
  return build_cmpi(b, predicate, x, build_int(b, x->type, y));
}
/* Truncates, or extends with zeros. */
ir_value *resize_int(ir_builder *b, ir_value *x, ir_element to);

ir_value *bits_of(formula *f, ir_value *x);
ir_value *from_bits(formula *f, ir_value *bits);
/* Of an integer of any type whose value fits an i32. */
ir_value *from_small_int(formula *f, ir_value *x);
/* `x` has a clear sign bit. */
ir_value *with_sign_of(formula *f, ir_value *x, ir_value *sign);

/* Fused where the target can. */
ir_value *multiply_add(formula *f, ir_value *x, ir_value *y, ir_value *addend);
ir_value *evaluate_polynomial(formula *f, const polynomial *p, ir_value *x);
/* Horner's rule in x^2 over pairs of terms: one more rounding, and half the latency. */
ir_value *evaluate_in_pairs(formula *f, const polynomial *p, ir_value *x, ir_value *square);
/* OP_MAXIMUMF or OP_MINIMUMF. Both of these propagate NaN. */
ir_value *extremum(formula *f, ir_opcode opcode, ir_value *x, ir_value *y);
ir_value *clamp(formula *f, ir_value *x, double low, double high);
/* OP_FLOOR, OP_CEIL or OP_ROUNDEVEN. */
ir_value *round_to_integer(formula *f, ir_opcode opcode, ir_value *x);

/* An unevaluated sum, which has about twice the precision of its type. */
typedef struct wide {
  ir_value *high, *low;
} wide;

/* The constant high + low, given to twice the precision of a double. */
wide wide_number(formula *f, double high, double low);
wide exact_sum(formula *f, ir_value *x, ir_value *y);
wide exact_product(formula *f, ir_value *x, ir_value *y);
wide wide_sum(formula *f, wide x, wide y);
wide wide_product(formula *f, wide x, wide y);

/* factor * ln 2, with a high part so short that its product with any exponent is exact. */
wide split_ln2(formula *f, int factor);

#endif
