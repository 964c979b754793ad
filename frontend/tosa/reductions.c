/* Reductions along one axis.
 *
 * To ignore NaNs, floats are compared as integers of the same order, among which a NaN is the one that always
 * loses. That integer has the bits of a NaN, so a result that had nothing else to choose from is one. */
#include "frontend/tensor/reductions.h"
#include "frontend/tosa/ops.h"

/* Between the bits of a float and such an integer, in either direction. */
static ir_value *reordered(builder *t, ir_value *bits) {
  ir_value *signs =
      build_binary(t->b, OP_SHRSI, bits, scalar_like(t, bits, element_bits(bits->type->element) - 1));
  return build_binary(t->b, OP_XORI, bits, build_binary(t->b, OP_SHRUI, signs, scalar_like(t, bits, 1)));
}

value *comparable_of(node *n, value *x, combination how) {
  builder *t = n->t;
  if (dtype_is_coded(x->dtype)) x = value_converted(t, x, DTYPE_F32);
  if (!ignores_nans(n)) return x;
  const data_type real = dtype_widened(x->dtype), whole = real == DTYPE_F64 ? DTYPE_I64 : DTYPE_I32;
  const dim_list point = begin_tensor(t, &x->shape);
  ir_value *element = value_load(t, x, &point), *zero = scalar_like(t, element, 0);
  ir_value *plain = build_select(t->b, scalar_equal(t, element, zero), zero, element); /* -0 ties with 0 */
  ir_value *key = reordered(t, scalar_reinterpreted(t, plain, real, whole));
  ir_value *loser = build_identity(t->b, combination_opcode(how, whole), key->type);
  return end_tensor(t, whole, build_select(t->b, scalar_is_nan(t, element), loser, key));
}

value *of_comparable(builder *t, value *keys, data_type dtype) {
  if (keys->dtype == dtype) return keys;
  const data_type real = dtype == DTYPE_F64 ? dtype : DTYPE_F32;
  const dim_list point = begin_tensor(t, &keys->shape);
  ir_value *x = value_load(t, keys, &point);
  if (!dtype_is_float(keys->dtype)) x = scalar_reinterpreted(t, reordered(t, x), keys->dtype, real);
  return end_tensor(t, dtype, float_as(t, x, dtype));
}

static statistic statistic_of(node *n) {
  return (statistic){.axes = axis_bit(axis_in_attr(n)), .combine = n->op->row->detail};
}

value *tosa_reduce(builder *t, node *n) { return compute_statistic(t, operand_at(n, 0), statistic_of(n)); }

value *tosa_reduce_to_extremum(builder *t, node *n) {
  const statistic recipe = statistic_of(n);
  value *x = operand_at(n, 0);
  return of_comparable(t, compute_statistic(t, comparable_of(n, x, recipe.combine), recipe), x->dtype);
}

value *tosa_find_extremum(builder *t, node *n) {
  statistic recipe = statistic_of(n);
  recipe.drops_axes = true;
  value *positions = find_extremum(t, comparable_of(n, operand_at(n, 0), recipe.combine), recipe, false);
  return value_converted(t, positions, result_dtype(n));
}
