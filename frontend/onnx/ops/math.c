/* Functions of one number. Those that the IR lacks are written in ones that it has. */
#include "frontend/onnx/ops/conversions.h"
#include "frontend/onnx/ops/elementwise.h"

#include <math.h>

/* Beyond this, x * x + 1 is x * x in every float type. */
static const double large = 1e9;

/* Squaring a half keeps the range that exp(x) / 2 would lose. */
static ir_value *hyperbolic_cosine(node *n, ir_value *x) {
  ir_value *root = apply(n, OP_EXP, scaled(n, apply(n, OP_ABSF, x), 0.5));
  ir_value *half = times(n, scaled(n, root, 0.5), root);
  return plus(n, half, over(n, scalar_like(n, x, 0.25), half));
}

static ir_value *inverse_hyperbolic(node *n, ir_value *x, ir_value *excess) {
  ir_value *far = shifted(n, apply(n, OP_LOG, x), M_LN2);
  return build_select(n->b, is_above(n, x, large), far, apply(n, OP_LOG1P, excess));
}

static ir_value *inverse_hyperbolic_sine(node *n, ir_value *x) {
  ir_value *size = apply(n, OP_ABSF, x), *square = times(n, x, x);
  ir_value *excess = plus(n, size, over(n, square, shifted(n, apply(n, OP_SQRT, shifted(n, square, 1)), 1)));
  ir_value *result = inverse_hyperbolic(n, size, excess);
  return build_select(n->b, is_below(n, x, 0), apply(n, OP_NEGF, result), result);
}

static ir_value *inverse_hyperbolic_cosine(node *n, ir_value *x) {
  ir_value *below = shifted(n, x, -1), *root = apply(n, OP_SQRT, below);
  return inverse_hyperbolic(n, x, plus(n, below, times(n, root, apply(n, OP_SQRT, shifted(n, x, 1)))));
}

static ir_value *inverse_trigonometric(node *n, ir_value *x) {
  ir_value *below = minus(n, scalar_like(n, x, 1), x), *above = shifted(n, x, 1);
  if (n->kind == KIND_Asin) return apply(n, OP_ATAN, over(n, x, apply(n, OP_SQRT, times(n, below, above))));
  return scaled(n, apply(n, OP_ATAN, apply(n, OP_SQRT, over(n, below, above))), 2);
}

/* Zero and NaN stay as they are. */
static ir_value *sign(node *n, onnx_dtype dtype, ir_value *x) {
  ir_value *zero = scalar_like(n, x, 0);
  ir_value *result = build_select(n->b, scalar_less(n, dtype, zero, x), scalar_like(n, x, 1), x);
  return build_select(n->b, scalar_less(n, dtype, x, zero), scalar_like(n, x, -1), result);
}

static ir_value *is_infinite(node *n, ir_value *x) {
  bool negative = node_int(n, "detect_negative", 1), positive = node_int(n, "detect_positive", 1);
  if (!negative && !positive) return build_bool(n->b, false);
  if (negative && positive) x = apply(n, OP_ABSF, x);
  return scalar_equal(n, x, scalar_like(n, x, positive ? INFINITY : -INFINITY));
}

static ir_value *math_formula(node *n, ir_value *const *inputs) {
  ir_value *x = inputs[0];
  onnx_dtype dtype = n->inputs[0]->dtype;
  switch (n->kind) {
  case KIND_Abs: return scalar_abs(n, dtype, x);
  case KIND_Acos:
  case KIND_Asin: return inverse_trigonometric(n, x);
  case KIND_Acosh: return inverse_hyperbolic_cosine(n, x);
  case KIND_Asinh: return inverse_hyperbolic_sine(n, x);
  case KIND_Atan: return apply(n, OP_ATAN, x);
  case KIND_Atanh:
    return scaled(n, minus(n, apply(n, OP_LOG1P, x), apply(n, OP_LOG1P, apply(n, OP_NEGF, x))), 0.5);
  case KIND_BitwiseNot:
  case KIND_Not: return build_binary(n->b, OP_XORI, x, scalar_like(n, x, -1));
  case KIND_Ceil: return apply(n, OP_CEIL, x);
  case KIND_Cos: return apply(n, OP_COS, x);
  case KIND_Cosh: return hyperbolic_cosine(n, x);
  case KIND_Erf: return apply(n, OP_ERF, x);
  case KIND_Exp: return apply(n, OP_EXP, x);
  case KIND_Expm1: return apply(n, OP_EXPM1, x);
  case KIND_Floor: return apply(n, OP_FLOOR, x);
  case KIND_IsInf: return is_infinite(n, x);
  case KIND_IsNaN: return build_cmpf(n->b, CMPF_UNO, x, x);
  case KIND_Log: return apply(n, OP_LOG, x);
  case KIND_Log1p: return apply(n, OP_LOG1P, x);
  case KIND_Neg:
    return dtype_is_float(dtype) ? apply(n, OP_NEGF, x)
                                 : build_binary(n->b, OP_SUBI, scalar_like(n, x, 0), x);
  case KIND_Reciprocal: return reciprocal(n, x);
  case KIND_Round: return apply(n, OP_ROUNDEVEN, x);
  case KIND_Sign: return sign(n, dtype, x);
  case KIND_Sin: return apply(n, OP_SIN, x);
  case KIND_Sinh: return times(n, apply(n, OP_TANH, x), hyperbolic_cosine(n, x));
  case KIND_Sqrt: return apply(n, OP_SQRT, x);
  case KIND_Tan: return over(n, apply(n, OP_SIN, x), apply(n, OP_COS, x));
  default: return apply(n, OP_TANH, x);
  }
}

void import_math(node *n) { n->outputs[0] = map_elements(n, 1, n->inputs[0]->dtype, math_formula); }

void import_real_math(node *n) { import_through_floats(n, import_math); }
