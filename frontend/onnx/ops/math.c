/* Functions of one number. */
#include "frontend/onnx/ops/elementwise.h"

#include <math.h>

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
  case KIND_Acos: return scalar_acos(t, x);
  case KIND_Acosh: return scalar_acosh(t, x);
  case KIND_Asin: return scalar_asin(t, x);
  case KIND_Asinh: return scalar_asinh(t, x);
  case KIND_Atanh: return scalar_atanh(t, x);
  case KIND_BitwiseNot:
  case KIND_Not: return scalar_not(t, x);
  case KIND_Cosh: return scalar_cosh(t, x);
  case KIND_IsInf: return is_infinite(t, n, x);
  case KIND_IsNaN: return scalar_is_nan(t, x);
  case KIND_Neg: return scalar_negated(t, x);
  case KIND_Reciprocal: return reciprocal(t, x);
  case KIND_Sign: return scalar_sign(t, dtype, x);
  case KIND_Sinh: return scalar_sinh(t, x);
  case KIND_Tan: return scalar_tan(t, x);
  default: return apply(t, opcodes[n->kind], x);
  }
}

value *import_math(builder *t, node *n) { return map_elements(t, n, 1, n->inputs[0]->dtype, math_formula); }

value *import_real_math(builder *t, node *n) { return import_through_floats(t, n, import_math); }
