/* Ops that combine several broadcast inputs point by point. */
#include "frontend/onnx/ops/elementwise.h"

/* A square and whatever is computed from statistics, constants and scalars stay f32, so that a 16-bit norm
 * that is written out as separate nodes does not overflow. */
static bool stays_wide(builder *t, node *n, int count) {
  if (n->kind == KIND_Pow || (n->kind == KIND_Mul && n->inputs[0] == n->inputs[1])) return true;
  bool any_is_wide = false;
  for (int i = 0; i < count; i++) {
    if (!value_is_wide(n->inputs[i]) && !n->inputs[i]->data && value_count(t, n->inputs[i]) != 1)
      return false;
    any_is_wide |= value_is_wide(n->inputs[i]);
  }
  return any_is_wide;
}

value *map_elements(builder *t, node *n, int count, data_type dtype, element_formula *formula) {
  dim_list shape = {0};
  for (int i = 0; i < count; i++) shape = shape_broadcast(t, &shape, &node_input(n, i)->shape);
  ir_value **elements = ARENA_NEW(t->pool, ir_value *, (size_t)count);
  dim_list point = begin_tensor(t, &shape);
  for (int i = 0; i < count; i++)
    elements[i] = i && n->inputs[i] == n->inputs[0] ? elements[0]
                                                    : value_load_broadcast(t, n->inputs[i], &shape, &point);
  ir_value *result = formula(t, n, elements);
  if (result->type->element == ELEMENT_I1) return end_tensor(t, DTYPE_BOOL, result);
  return (stays_wide(t, n, count) ? end_wide_tensor : end_tensor)(t, dtype, result);
}

static ir_value *modulus(builder *t, node *n, data_type dtype, ir_value *x, ir_value *y) {
  ir_value *rest = scalar_combine(t, COMBINE_REM, dtype, x, y), *zero = scalar_like(t, x, 0);
  if (node_int(n, "fmod", 0) || dtype_is_unsigned(dtype)) return rest;
  /* The result takes the divisor's sign. */
  ir_value *is_wrong = build_select(t->b, scalar_less(t, dtype, y, zero), scalar_less(t, dtype, zero, rest),
                                    scalar_less(t, dtype, rest, zero));
  rest = build_select(t->b, is_wrong, scalar_combine(t, COMBINE_ADD, dtype, rest, y), rest);
  if (!dtype_is_float(dtype)) return rest;
  ir_value *size = apply(t, OP_ABSF, rest); /* so does a zero */
  return build_select(t->b, is_below(t, y, 0), apply(t, OP_NEGF, size), size);
}

static ir_value *binary_formula(builder *t, node *n, ir_value *const *x) {
  data_type dtype = n->inputs[0]->dtype;
  switch (n->kind) {
  case KIND_Add: return scalar_combine(t, COMBINE_ADD, dtype, x[0], x[1]);
  case KIND_Sub: return scalar_combine(t, COMBINE_SUB, dtype, x[0], x[1]);
  case KIND_Mul: return scalar_combine(t, COMBINE_MUL, dtype, x[0], x[1]);
  case KIND_Div: return scalar_combine(t, COMBINE_DIV, dtype, x[0], x[1]);
  case KIND_Mod: return modulus(t, n, dtype, x[0], x[1]);
  case KIND_BitShift:
    if (!NODE_CHOICE(n, "direction", "LEFT", "RIGHT")) return scalar_shift(t, OP_SHLI, x[0], x[1]);
    return scalar_shift(t, dtype_is_unsigned(dtype) ? OP_SHRUI : OP_SHRSI, x[0], x[1]);
  case KIND_And:
  case KIND_BitwiseAnd: return build_binary(t->b, OP_ANDI, x[0], x[1]);
  case KIND_Or:
  case KIND_BitwiseOr: return build_binary(t->b, OP_ORI, x[0], x[1]);
  case KIND_Xor:
  case KIND_BitwiseXor: return build_binary(t->b, OP_XORI, x[0], x[1]);
  case KIND_Less: return scalar_less(t, dtype, x[0], x[1]);
  case KIND_Greater: return scalar_less(t, dtype, x[1], x[0]);
  case KIND_LessOrEqual: return scalar_at_most(t, dtype, x[0], x[1]);
  case KIND_GreaterOrEqual: return scalar_at_most(t, dtype, x[1], x[0]);
  default: return scalar_equal(t, x[0], x[1]);
  }
}

value *import_binary(builder *t, node *n) {
  return map_elements(t, n, 2, node_input_alike(n, 1)->dtype, binary_formula);
}

/* LLVM's time grows with the square of a kernel's size, so more inputs than this are combined in halves. */
enum { MAX_COMBINED_INPUTS = 200 };

static ir_value *combine_all(builder *t, node *n, ir_value *const *x, int count) {
  combination how = n->kind == KIND_Min ? COMBINE_MIN : n->kind == KIND_Max ? COMBINE_MAX : COMBINE_ADD;
  ir_value *result = x[0];
  for (int i = 1; i < count; i++) result = scalar_combine(t, how, n->inputs[0]->dtype, result, x[i]);
  return result;
}

static value *combine_part(builder *t, node *n, value *const *inputs, int count) {
  if (count > MAX_COMBINED_INPUTS) {
    value *early = combine_part(t, n, inputs, count / 2);
    return combine_part(t, n, (value *[]){early, combine_part(t, n, inputs + count / 2, count - count / 2)},
                        2);
  }
  dim_list shape = {0};
  for (int i = 0; i < count; i++) shape = shape_broadcast(t, &shape, &inputs[i]->shape);
  ir_value *elements[MAX_COMBINED_INPUTS];
  dim_list point = begin_tensor(t, &shape);
  for (int i = 0; i < count; i++) elements[i] = value_load_broadcast(t, inputs[i], &shape, &point);
  return end_wide_tensor(t, inputs[0]->dtype, combine_all(t, n, elements, count));
}

static ir_value *variadic_formula(builder *t, node *n, ir_value *const *x) {
  ir_value *result = combine_all(t, n, x, n->input_count > MAX_COMBINED_INPUTS ? 1 : n->input_count);
  return n->kind == KIND_Mean ? over(t, result, scalar_like(t, result, n->input_count)) : result;
}

value *import_variadic(builder *t, node *n) {
  for (int i = 0; i < n->input_count; i++) node_input_alike(n, i);
  node last = *n;
  const bool is_long = n->input_count > MAX_COMBINED_INPUTS;
  value *combined = is_long ? combine_part(t, n, n->inputs, n->input_count) : NULL;
  if (is_long) last.inputs = &combined;
  return map_elements(t, &last, is_long ? 1 : n->input_count, n->inputs[0]->dtype, variadic_formula);
}

static ir_value *where_formula(builder *t, node *n, ir_value *const *x) {
  (void)n;
  return build_select(t->b, x[0], x[1], x[2]);
}

value *import_where(builder *t, node *n) {
  if (node_input(n, 1)->dtype != node_input(n, 2)->dtype)
    op_fail(t, "inputs 1 and 2 have different element types");
  return map_elements(t, n, 3, n->inputs[1]->dtype, where_formula);
}

static ir_value *pow_formula(builder *t, node *n, ir_value *const *x) {
  data_type base = dtype_widened(n->inputs[0]->dtype), exponent = n->inputs[1]->dtype;
  const uint8_t *known = value_count(t, n->inputs[1]) == 1 ? n->inputs[1]->data : NULL;
  ir_value *simple = known ? scalar_simple_power(t, base, x[0], stored_real(exponent, known, 0)) : NULL;
  if (simple) return simple;
  if (!dtype_is_float(base) && !dtype_is_float(exponent))
    return scalar_integer_power(t, base, x[0], exponent, x[1]);
  data_type real = dtype_is_float(base) ? base : DTYPE_F64;
  ir_value *left = scalar_convert(t, x[0], base, real), *right = scalar_convert(t, x[1], exponent, real);
  return scalar_convert(t, build_binary(t->b, OP_POWF, left, right), real, base);
}

value *import_pow(builder *t, node *n) { return map_elements(t, n, 2, n->inputs[0]->dtype, pow_formula); }
