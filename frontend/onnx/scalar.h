/* Scalar arithmetic with ONNX's meaning. IR integers have no sign, so what depends on one takes a dtype. */
#ifndef FRONTEND_ONNX_SCALAR_H
#define FRONTEND_ONNX_SCALAR_H

#include "frontend/onnx/sizes.h"

typedef enum {
  COMBINE_ADD,
  COMBINE_SUB,
  COMBINE_MUL,
  COMBINE_DIV,
  COMBINE_REM,
  COMBINE_MIN,
  COMBINE_MAX
} combination;

ir_opcode combination_opcode(combination how, onnx_dtype dtype);
ir_value *scalar_combine(node *n, combination how, onnx_dtype dtype, ir_value *x, ir_value *y);
ir_value *scalar_less(node *n, onnx_dtype dtype, ir_value *x, ir_value *y);
ir_value *scalar_at_most(node *n, onnx_dtype dtype, ir_value *x, ir_value *y);
ir_value *scalar_equal(node *n, ir_value *x, ir_value *y);
/* Whether `x` is the minimum or the maximum that was found, which a NaN always is. */
ir_value *scalar_matches_extremum(node *n, ir_value *x, ir_value *extremum);
ir_value *scalar_abs(node *n, onnx_dtype dtype, ir_value *x);

/* A constant as `dtype` stores it, and one of the type of `like`. */
ir_value *scalar_constant(node *n, onnx_dtype dtype, double number);
ir_value *scalar_like(node *n, const ir_value *like, double number);
/* Between a 16-bit float and the f32 that arithmetic is done in. Other types pass through. */
ir_value *scalar_widen(node *n, ir_value *x);
ir_value *scalar_narrow(node *n, ir_value *x, onnx_dtype dtype);
/* As Cast does. The result is as `to` stores it. */
ir_value *scalar_convert(node *n, ir_value *x, onnx_dtype from, onnx_dtype to);
ir_value *scalar_of_index(node *n, const expr *index, onnx_dtype dtype);
/* Its range is unknown, so clamp it before using it. */
const expr *scalar_to_index(node *n, ir_value *x);
/* `so_far`, which may be NULL, and 0 <= index < extent. */
ir_value *scalar_is_within(node *n, ir_value *so_far, const expr *index, const expr *extent);

/* Shorthands for floats, so that formulas read as formulas. */
static inline ir_value *plus(node *n, ir_value *x, ir_value *y) { return build_binary(n->b, OP_ADDF, x, y); }
static inline ir_value *minus(node *n, ir_value *x, ir_value *y) { return build_binary(n->b, OP_SUBF, x, y); }
static inline ir_value *times(node *n, ir_value *x, ir_value *y) { return build_binary(n->b, OP_MULF, x, y); }
static inline ir_value *over(node *n, ir_value *x, ir_value *y) { return build_binary(n->b, OP_DIVF, x, y); }
static inline ir_value *apply(node *n, ir_opcode opcode, ir_value *x) { return build_unary(n->b, opcode, x); }
static inline ir_value *shifted(node *n, ir_value *x, double by) { return plus(n, x, scalar_like(n, x, by)); }
static inline ir_value *scaled(node *n, ir_value *x, double by) {
  return by == 1 ? x : times(n, x, scalar_like(n, x, by));
}
static inline ir_value *reciprocal(node *n, ir_value *x) { return over(n, scalar_like(n, x, 1), x); }
static inline ir_value *is_below(node *n, ir_value *x, double bound) {
  return build_cmpf(n->b, CMPF_OLT, x, scalar_like(n, x, bound));
}
static inline ir_value *is_above(node *n, ir_value *x, double bound) {
  return build_cmpf(n->b, CMPF_OGT, x, scalar_like(n, x, bound));
}
static inline ir_value *clamped(node *n, ir_value *x, double low, double high) {
  x = build_binary(n->b, OP_MAXIMUMF, x, scalar_like(n, x, low));
  return build_binary(n->b, OP_MINIMUMF, x, scalar_like(n, x, high));
}

#endif
