/* Functions of one number. Those that the IR lacks are written in ones that it has. */
#include "frontend/onnx/ops/elementwise.h"

#include <math.h>

/* Beyond this, x * x + 1 is x * x in every float type. */
static const double large = 1e9;

/* Squaring a half keeps the range that exp(x) / 2 would lose. */
static ir_value *hyperbolic_cosine(builder *t, ir_value *x) {
  ir_value *root = apply(t, OP_EXP, scaled(t, apply(t, OP_ABSF, x), 0.5));
  ir_value *half = times(t, scaled(t, root, 0.5), root);
  return plus(t, half, over(t, scalar_like(t, x, 0.25), half));
}

static ir_value *inverse_hyperbolic(builder *t, ir_value *x, ir_value *excess) {
  ir_value *far = shifted(t, apply(t, OP_LOG, x), M_LN2);
  return build_select(t->b, is_above(t, x, large), far, apply(t, OP_LOG1P, excess));
}

static ir_value *inverse_hyperbolic_sine(builder *t, ir_value *x) {
  ir_value *size = apply(t, OP_ABSF, x), *square = times(t, x, x);
  ir_value *excess = plus(t, size, over(t, square, shifted(t, apply(t, OP_SQRT, shifted(t, square, 1)), 1)));
  ir_value *result = inverse_hyperbolic(t, size, excess);
  return build_select(t->b, is_below(t, x, 0), apply(t, OP_NEGF, result), result);
}

static ir_value *inverse_hyperbolic_cosine(builder *t, ir_value *x) {
  ir_value *below = shifted(t, x, -1), *root = apply(t, OP_SQRT, below);
  return inverse_hyperbolic(t, x, plus(t, below, times(t, root, apply(t, OP_SQRT, shifted(t, x, 1)))));
}

static ir_value *inverse_trigonometric(builder *t, node *n, ir_value *x) {
  ir_value *below = minus(t, scalar_like(t, x, 1), x), *above = shifted(t, x, 1);
  if (n->kind == KIND_Asin) return apply(t, OP_ATAN, over(t, x, apply(t, OP_SQRT, times(t, below, above))));
  return scaled(t, apply(t, OP_ATAN, apply(t, OP_SQRT, over(t, below, above))), 2);
}

/* Zero and NaN stay as they are. */
static ir_value *sign(builder *t, data_type dtype, ir_value *x) {
  ir_value *zero = scalar_like(t, x, 0);
  ir_value *result = build_select(t->b, scalar_less(t, dtype, zero, x), scalar_like(t, x, 1), x);
  return build_select(t->b, scalar_less(t, dtype, x, zero), scalar_like(t, x, -1), result);
}

static ir_value *is_infinite(builder *t, node *n, ir_value *x) {
  bool negative = node_int(n, "detect_negative", 1), positive = node_int(n, "detect_positive", 1);
  if (!negative && !positive) return build_bool(t->b, false);
  if (negative && positive) x = apply(t, OP_ABSF, x);
  return scalar_equal(t, x, scalar_like(t, x, positive ? INFINITY : -INFINITY));
}

static ir_value *math_formula(builder *t, node *n, ir_value *const *inputs) {
  static const ir_opcode opcodes[KIND_COUNT] = {
      [KIND_Atan] = OP_ATAN,   [KIND_Ceil] = OP_CEIL,       [KIND_Cos] = OP_COS,     [KIND_Erf] = OP_ERF,
      [KIND_Exp] = OP_EXP,     [KIND_Expm1] = OP_EXPM1,     [KIND_Floor] = OP_FLOOR, [KIND_Log] = OP_LOG,
      [KIND_Log1p] = OP_LOG1P, [KIND_Round] = OP_ROUNDEVEN, [KIND_Sin] = OP_SIN,     [KIND_Sqrt] = OP_SQRT,
      [KIND_Tanh] = OP_TANH};
  ir_value *x = inputs[0];
  data_type dtype = n->inputs[0]->dtype;
  switch (n->kind) {
  case KIND_Abs: return scalar_abs(t, dtype, x);
  case KIND_Acos:
  case KIND_Asin: return inverse_trigonometric(t, n, x);
  case KIND_Acosh: return inverse_hyperbolic_cosine(t, x);
  case KIND_Asinh: return inverse_hyperbolic_sine(t, x);
  case KIND_Atanh:
    return scaled(t, minus(t, apply(t, OP_LOG1P, x), apply(t, OP_LOG1P, apply(t, OP_NEGF, x))), 0.5);
  case KIND_BitwiseNot:
  case KIND_Not: return build_binary(t->b, OP_XORI, x, scalar_like(t, x, -1));
  case KIND_Cosh: return hyperbolic_cosine(t, x);
  case KIND_IsInf: return is_infinite(t, n, x);
  case KIND_IsNaN: return build_cmpf(t->b, CMPF_UNO, x, x);
  case KIND_Neg:
    return dtype_is_float(dtype) ? apply(t, OP_NEGF, x)
                                 : build_binary(t->b, OP_SUBI, scalar_like(t, x, 0), x);
  case KIND_Reciprocal: return reciprocal(t, x);
  case KIND_Sign: return sign(t, dtype, x);
  case KIND_Sinh: return times(t, apply(t, OP_TANH, x), hyperbolic_cosine(t, x));
  case KIND_Tan: return over(t, apply(t, OP_SIN, x), apply(t, OP_COS, x));
  default: return apply(t, opcodes[n->kind], x);
  }
}

value *import_math(builder *t, node *n) { return map_elements(t, n, 1, n->inputs[0]->dtype, math_formula); }

value *import_real_math(builder *t, node *n) { return import_through_floats(t, n, import_math); }
