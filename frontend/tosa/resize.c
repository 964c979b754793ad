/* Output position i samples the input at (i * denominator + offset) / numerator. All of that is integer
 * arithmetic. Interpolated integers are not divided again, so they come out scaled by the two numerators. */
#include "frontend/tosa/ops.h"

typedef struct sample {
  const expr *neighbours[2];
  const expr *rest, *unit; /* it lies rest / unit past the first */
} sample;

static sample sample_at(const expr *place, const expr *unit, const expr *size) {
  sample s = {.rest = expr_mod(place, unit), .unit = unit};
  for (int i = 0; i < 2; i++)
    s.neighbours[i] =
        expr_max_int(expr_min(expr_add_int(expr_div(place, unit), i), expr_add_int(size, -1)), 0);
  return s;
}

static ir_value *weight_of(builder *t, const sample *s, int side, data_type dtype) {
  ir_value *weight = scalar_of_index(t, side ? s->rest : expr_sub(s->unit, s->rest), dtype);
  return dtype_is_float(dtype) ? over(t, weight, scalar_of_index(t, s->unit, dtype)) : weight;
}

static ir_value *interpolate(builder *t, value *x, dim_list point, const sample *samples, data_type dtype) {
  ir_value *sum = NULL;
  for (int corner = 0; corner < 4; corner++) {
    const int sides[] = {corner / 2, corner % 2};
    for (int i = 0; i < 2; i++) point.at[1 + i] = samples[i].neighbours[sides[i]];
    ir_value *term = value_load_as(t, x, &point, dtype);
    for (int i = 0; i < 2; i++)
      term = scalar_combine(t, COMBINE_MUL, dtype, term, weight_of(t, &samples[i], sides[i], dtype));
    sum = sum ? scalar_combine(t, COMBINE_ADD, dtype, sum, term) : term;
  }
  return sum;
}

value *tosa_resize(builder *t, node *n) {
  value *x = operand_at(n, 0);
  value_expect_rank(t, x, 4);
  const bool interpolates = READ_ENUM(n, need_attr(n, "mode"), "NEAREST_NEIGHBOR", "BILINEAR");
  const size_list scale = list_in_operand(n, 1, 4, 1), offset = list_in_operand(n, 2, 2, INT32_MIN),
                  border = list_in_operand(n, 3, 2, INT32_MIN);
  const expr *numerators[] = {scale.at[0], scale.at[2]}, *denominators[] = {scale.at[1], scale.at[3]};
  dim_list shape = x->shape;
  for (int i = 0; i < 2; i++) {
    const expr *last = expr_add_int(shape.at[1 + i], -1);
    size_require(t, last, "the image is empty");
    const expr *reach = expr_add(expr_mul(last, numerators[i]), expr_sub(border.at[i], offset.at[i]));
    shape.at[1 + i] = size_require_valid(t, expr_add_int(expr_div(reach, denominators[i]), 1));
  }
  dim_list point = begin_tensor(t, &shape);
  sample samples[2];
  for (int i = 0; i < 2; i++) {
    const expr *place = expr_add(expr_mul(point.at[1 + i], denominators[i]), offset.at[i]);
    if (!interpolates) place = expr_add(place, expr_div_int(numerators[i], 2));
    samples[i] = sample_at(place, numerators[i], x->shape.at[1 + i]);
    point.at[1 + i] = samples[i].neighbours[0];
  }
  if (!interpolates) return end_view(t, x, &point);
  if (!dtype_is_float(x->dtype)) expect_integer_result(n);
  const data_type dtype = dtype_is_float(x->dtype) ? x->dtype : result_dtype(n);
  return end_tensor(t, dtype, interpolate(t, x, point, samples, dtype_widened(dtype)));
}
