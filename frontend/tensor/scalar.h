/* Scalar arithmetic. IR integers have no sign, so what depends on one takes a dtype. */
#ifndef FRONTEND_TENSOR_SCALAR_H
#define FRONTEND_TENSOR_SCALAR_H

#include "frontend/tensor/sizes.h"
#include "midend/ir/float_codes.h"

typedef enum {
  COMBINE_ADD,
  COMBINE_SUB,
  COMBINE_MUL,
  COMBINE_DIV,
  COMBINE_REM,
  COMBINE_MIN,
  COMBINE_MAX
} combination;

ir_opcode combination_opcode(combination how, data_type dtype);
ir_value *scalar_combine(builder *t, combination how, data_type dtype, ir_value *x, ir_value *y);
ir_value *scalar_less(builder *t, data_type dtype, ir_value *x, ir_value *y);
ir_value *scalar_at_most(builder *t, data_type dtype, ir_value *x, ir_value *y);
ir_value *scalar_equal(builder *t, ir_value *x, ir_value *y);
/* Whether `x` is the minimum or the maximum that was found, which a NaN always is. */
ir_value *scalar_matches_extremum(builder *t, ir_value *x, ir_value *extremum);
ir_value *scalar_abs(builder *t, data_type dtype, ir_value *x);

static inline const ir_type *scalar_type(builder *t, data_type dtype) {
  return ir_scalar_type(t->b->context, dtype_element(dtype));
}
/* A constant as `dtype` stores it, and one of the type of `like`. */
ir_value *scalar_constant(builder *t, data_type dtype, double number);
ir_value *scalar_like(builder *t, const ir_value *like, double number);
/* Between a 16-bit float and the f32 that arithmetic is done in. Other types pass through. */
ir_value *scalar_widen(builder *t, ir_value *x);
ir_value *scalar_narrow(builder *t, ir_value *x, data_type dtype);
/* A float saturates into an integer, and an integer wraps. The result is as `to` stores it. */
ir_value *scalar_convert(builder *t, ir_value *x, data_type from, data_type to);
ir_value *scalar_of_index(builder *t, const expr *index, data_type dtype);
static inline ir_value *scalar_i64(builder *t, const expr *index) {
  return scalar_of_index(t, index, DTYPE_I64);
}
/* Its range is unknown, so clamp it before using it. */
const expr *scalar_to_index(builder *t, ir_value *x);
/* `so_far`, which may be NULL, and 0 <= index < extent. */
ir_value *scalar_is_within(builder *t, ir_value *so_far, const expr *index, const expr *extent);

/* Shorthands for floats, so that formulas read as formulas. */
static inline ir_value *plus(builder *t, ir_value *x, ir_value *y) {
  return build_binary(t->b, OP_ADDF, x, y);
}
static inline ir_value *minus(builder *t, ir_value *x, ir_value *y) {
  return build_binary(t->b, OP_SUBF, x, y);
}
static inline ir_value *times(builder *t, ir_value *x, ir_value *y) {
  return build_binary(t->b, OP_MULF, x, y);
}
static inline ir_value *over(builder *t, ir_value *x, ir_value *y) {
  return build_binary(t->b, OP_DIVF, x, y);
}
static inline ir_value *apply(builder *t, ir_opcode opcode, ir_value *x) {
  return build_unary(t->b, opcode, x);
}
static inline ir_value *shifted(builder *t, ir_value *x, double by) {
  return plus(t, x, scalar_like(t, x, by));
}
static inline ir_value *scaled(builder *t, ir_value *x, double by) {
  return by == 1 ? x : times(t, x, scalar_like(t, x, by));
}
static inline ir_value *reciprocal(builder *t, ir_value *x) { return over(t, scalar_like(t, x, 1), x); }
/* Says of an exp or a quotient that it is a softmax's weight, which may be 0 where it would be subnormal. */
static inline ir_value *as_weight(ir_value *x) {
  if (ir_defined_by(x, OP_EXP) || ir_defined_by(x, OP_DIVF)) ir_set_int(x->op, KEY_FLUSHES, 1);
  return x;
}
static inline ir_value *is_below(builder *t, ir_value *x, double bound) {
  return build_cmpf(t->b, CMPF_OLT, x, scalar_like(t, x, bound));
}
static inline ir_value *is_above(builder *t, ir_value *x, double bound) {
  return build_cmpf(t->b, CMPF_OGT, x, scalar_like(t, x, bound));
}
static inline ir_value *clamped(builder *t, ir_value *x, double low, double high) {
  x = build_binary(t->b, OP_MAXIMUMF, x, scalar_like(t, x, low));
  return build_binary(t->b, OP_MINIMUMF, x, scalar_like(t, x, high));
}

/* The weight of a sample that lies `distance` away from the place being interpolated. */
static inline ir_value *linear_weight(builder *t, ir_value *distance) {
  return clamped(t, minus(t, scalar_like(t, distance, 1), distance), 0, 1);
}

/* `a` is the filter's slope at a distance of 1. */
static inline ir_value *cubic_weight(builder *t, ir_value *distance, double a) {
  ir_value *square = times(t, distance, distance);
  ir_value *near = shifted(t, times(t, shifted(t, scaled(t, distance, a + 2), -(a + 3)), square), 1);
  ir_value *beyond = shifted(t, clamped(t, distance, 1, 2), -2);
  ir_value *far = scaled(t, times(t, times(t, beyond, beyond), shifted(t, beyond, 1)), a);
  return build_select(t->b, is_below(t, distance, 1), near, far);
}

/* Of a float of 8 bits or fewer. Gives an f32. */
ir_value *decode_float(builder *t, ir_value *code, data_type from);
/* `x` is an f32 or an f64. */
ir_value *encode_float(builder *t, ir_value *x, data_type to, float_rounding rounding);

#endif
