/* Ops that compute each element from the operands' elements at the same point. */
#include "frontend/tosa/ops.h"

enum { MAX_OPERANDS = 3 };

static data_type dtype_of(const node *n) { return operand_at(n, 0)->dtype; }

/* Opens the result's map, and loads the first `count` operands there. */
static void begin_elements(builder *t, node *n, int count, ir_value **out_elements) {
  dim_list shape = operand_at(n, 0)->shape;
  for (int i = 1; i < count; i++) shape = shape_broadcast(t, &shape, &operand_at(n, i)->shape);
  const dim_list point = begin_tensor(t, &shape);
  for (int i = 0; i < count; i++) out_elements[i] = value_load_broadcast(t, operand_at(n, i), &shape, &point);
}

value *tosa_elementwise(builder *t, node *n) {
  ir_value *x[MAX_OPERANDS];
  operand_alike(n, n->operand_count - 1, 0);
  begin_elements(t, n, n->operand_count, x);
  ir_value *result = n->op->row->formula(t, n, x);
  return end_tensor(t, result->type->element == ELEMENT_I1 ? DTYPE_BOOL : dtype_of(n), result);
}

ir_value *tosa_unary_formula(builder *t, node *n, ir_value *const *x) {
  return apply(t, n->op->row->detail, x[0]);
}

ir_value *tosa_binary_formula(builder *t, node *n, ir_value *const *x) {
  return build_binary(t->b, n->op->row->detail, x[0], x[1]);
}

ir_value *tosa_combine_formula(builder *t, node *n, ir_value *const *x) {
  return scalar_combine(t, n->op->row->detail, dtype_of(n), x[0], x[1]);
}

ir_value *tosa_divide_up_formula(builder *t, node *n, ir_value *const *x) {
  ir_value *most =
      build_binary(t->b, OP_SUBI, build_binary(t->b, OP_ADDI, x[0], x[1]), scalar_like(t, x[0], 1));
  return scalar_combine(t, COMBINE_DIV, dtype_of(n), most, x[1]);
}

ir_value *tosa_abs_formula(builder *t, node *n, ir_value *const *x) {
  return scalar_abs(t, dtype_of(n), x[0]);
}

ir_value *tosa_not_formula(builder *t, node *n, ir_value *const *x) {
  (void)n;
  return scalar_not(t, x[0]);
}

ir_value *tosa_leading_zeros_formula(builder *t, node *n, ir_value *const *x) {
  (void)n;
  return scalar_count_leading_zeros(t, x[0]);
}

ir_value *tosa_sigmoid_formula(builder *t, node *n, ir_value *const *x) {
  (void)n;
  return scalar_sigmoid(t, x[0]);
}

ir_value *tosa_equal_formula(builder *t, node *n, ir_value *const *x) {
  (void)n;
  return scalar_equal(t, x[0], x[1]);
}

ir_value *tosa_greater_formula(builder *t, node *n, ir_value *const *x) {
  return (n->op->row->detail ? scalar_at_most : scalar_less)(t, dtype_of(n), x[1], x[0]);
}

ir_value *tosa_reciprocal_formula(builder *t, node *n, ir_value *const *x) {
  return reciprocal(t, n->op->row->detail ? apply(t, OP_SQRT, x[0]) : x[0]);
}

ir_value *tosa_power_formula(builder *t, node *n, ir_value *const *x) {
  double power = 0;
  ir_value *simple = ir_match_float(x[1], &power) ? scalar_simple_power(t, dtype_of(n), x[0], power) : NULL;
  return simple ? simple : build_binary(t->b, OP_POWF, x[0], x[1]);
}

/* Rounding adds the last bit that was shifted out. */
ir_value *tosa_shift_formula(builder *t, node *n, ir_value *const *x) {
  const ir_opcode how = n->op->row->detail;
  ir_value *shifted_out = scalar_shift(t, how, x[0], x[1]);
  if (how != OP_SHRSI || !read_int(n, find_attr(n, "round"), 0)) return shifted_out;
  ir_value *one = scalar_like(t, x[0], 1), *doubled = build_binary(t->b, OP_SHLI, x[0], one);
  ir_value *last = build_binary(t->b, OP_ANDI, scalar_shift(t, OP_SHRUI, doubled, x[1]), one);
  return build_binary(t->b, OP_ADDI, shifted_out, last);
}

static ir_value *first_unless_nan(builder *t, ir_value *x, ir_value *y) {
  return build_select(t->b, scalar_is_nan(t, x), y, x);
}

ir_value *tosa_extremum_formula(builder *t, node *n, ir_value *const *x) {
  if (!ignores_nans(n)) return tosa_combine_formula(t, n, x);
  return tosa_combine_formula(
      t, n, (ir_value *[]){first_unless_nan(t, x[0], x[1]), first_unless_nan(t, x[1], x[0])});
}

static ir_value *load_bound(builder *t, node *n, const char *name) {
  value *bound = read_value(n, need_attr(n, name));
  return scalar_widen(t, scalar_convert(t, value_load_single(t, bound), bound->dtype, dtype_of(n)));
}

value *tosa_clamp(builder *t, node *n) {
  ir_value *x = NULL;
  begin_elements(t, n, 1, &x);
  ir_value *low = load_bound(t, n, "min_val");
  x = scalar_combine(t, COMBINE_MAX, dtype_of(n), ignores_nans(n) ? first_unless_nan(t, x, low) : x, low);
  return end_tensor(t, dtype_of(n),
                    scalar_combine(t, COMBINE_MIN, dtype_of(n), x, load_bound(t, n, "max_val")));
}

value *tosa_select(builder *t, node *n) {
  ir_value *x[MAX_OPERANDS];
  const data_type dtype = operand_alike(n, 2, 1)->dtype;
  value *softmax = as_softmax(t, n);
  if (softmax) return softmax;
  begin_elements(t, n, MAX_OPERANDS, x);
  return end_tensor(t, dtype, build_select(t->b, x[0], x[1], x[2]));
}

ir_value *float_as(builder *t, ir_value *x, data_type dtype) {
  if (dtype_is_coded(dtype)) return encode_float(t, x, dtype, (float_rounding){.overflows = true});
  return scalar_narrow(t, x, dtype);
}

value *tosa_cast(builder *t, node *n) {
  data_type from = as_flagged(n, "input_unsigned", dtype_of(n));
  const data_type to = result_dtype(n);
  ir_value *x = NULL;
  begin_elements(t, n, 1, &x);
  if (from != DTYPE_F64 && (dtype_is_coded(from) || dtype_is_coded(to))) {
    x = scalar_convert(t, x, from, DTYPE_F32);
    from = DTYPE_F32;
  }
  if (dtype_is_coded(to)) return end_tensor(t, to, float_as(t, x, to));
  if (dtype_is_float(from) && !dtype_is_float(to) && to != DTYPE_BOOL) x = apply(t, OP_ROUNDEVEN, x);
  return end_tensor(t, to, scalar_convert(t, x, from, to));
}

value *tosa_mul(builder *t, node *n) {
  ir_value *x[2];
  const data_type from = operand_alike(n, 1, 0)->dtype, to = result_dtype(n);
  value *softmax = as_softmax(t, n);
  if (softmax) return softmax;
  begin_elements(t, n, 2, x);
  if (dtype_is_float(from)) return end_tensor(t, from, times(t, x[0], x[1]));
  expect_integer_result(n);
  ir_value *shift = load_single_integer(t, operand_at(n, 2));
  int64_t known = 0;
  const bool is_plain = ir_match_int(shift, &known) && !known;
  const data_type working = is_plain ? to : DTYPE_I64;
  for (int i = 0; i < 2; i++) x[i] = scalar_convert(t, x[i], from, working);
  if (is_plain) return end_tensor(t, to, build_binary(t->b, OP_MULI, x[0], x[1]));
  return end_tensor(t, to, scalar_convert(t, fixed_point_scaled(t, x[0], x[1], shift, false), working, to));
}

value *tosa_negate(builder *t, node *n) {
  const data_type dtype = dtype_of(n);
  ir_value *x = NULL;
  begin_elements(t, n, 1, &x);
  if (dtype_is_float(dtype)) return end_tensor(t, dtype, scalar_negated(t, x));
  x = build_binary(t->b, OP_SUBI, load_single_integer(t, operand_at(n, 1)),
                   scalar_convert(t, x, dtype, DTYPE_I64));
  return end_tensor(t, dtype, saturated_sum(t, x, load_single_integer(t, operand_at(n, 2)), dtype));
}

value *tosa_apply_scale(builder *t, node *n) {
  ir_value *x[MAX_OPERANDS];
  begin_elements(t, n, MAX_OPERANDS, x);
  for (int i = 0; i < MAX_OPERANDS; i++) x[i] = scalar_convert(t, x[i], operand_at(n, i)->dtype, DTYPE_I64);
  ir_value *result = fixed_point_scaled(t, x[0], x[1], x[2], rounds_twice(n));
  return end_tensor(t, DTYPE_I32, scalar_convert(t, result, DTYPE_I64, DTYPE_I32));
}
