/* The attributes and operands that many ops have. */
#include "frontend/tensor/read_back.h"
#include "frontend/tosa/ops.h"

bool ignores_nans(node *n) {
  const data_type dtype = operand_at(n, 0)->dtype;
  return READ_ENUM(n, find_attr(n, "nan_mode"), "PROPAGATE", "IGNORE") &&
         (dtype_is_float(dtype) || dtype_is_coded(dtype));
}

dim_list sizes_in_attr(node *n, const char *name, int count, int64_t least) {
  const int_list given = read_ints(n, need_attr(n, name));
  if (given.count != count) op_fail(n->t, "'%s' has %d items, and needs %d", name, given.count, count);
  dim_list sizes = {0};
  for (int i = 0; i < count; i++) {
    if (given.at[i] < least || given.at[i] > INT32_MAX)
      op_fail(n->t, "%lld is out of range for '%s'", (long long)given.at[i], name);
    dims_append(n->t, &sizes, size_of(n->t, given.at[i]));
  }
  return sizes;
}

size_list list_in_operand(node *n, int position, int count, int64_t least) {
  builder *t = n->t;
  value *list = operand_at(n, position);
  value_expect_integers(t, list);
  if (value_count(t, list) != count)
    op_fail(t, "operand %d has the shape %s, and needs %d items", position, shape_text(t, &list->shape),
            count);
  const size_list given = read_back_list(t, list, least, INT32_MAX);
  for (int i = 0; i < count; i++) {
    const expr *size = given.at[i];
    if (size->max < least || size->min > INT32_MAX)
      op_fail(t, "%s is out of range for operand %d", expr_describe(size), position);
    size_require(t, expr_add_int(size, -least),
                 arena_format(t->pool, "operand %d is out of range", position));
  }
  return given;
}

int axis_in_attr(node *n) {
  return checked_axis(n->t, read_int(n, need_attr(n, "axis"), 0), operand_at(n, 0)->shape.count);
}

value *operand_less_zero(node *n, int position, int zero_position, data_type dtype) {
  builder *t = n->t;
  value *x = operand_at(n, position), *zero = operand_at(n, zero_position);
  const bool is_real = dtype_is_float(x->dtype) || dtype_is_coded(x->dtype);
  if (is_real ? !dtype_is_float(dtype) : dtype != DTYPE_I32 && dtype != DTYPE_I64)
    op_fail(t, "%s cannot be summed as %s", dtype_name(x->dtype), dtype_name(dtype));
  if (is_real) return value_converted(t, x, dtype);
  value_expect_integers(t, zero);
  value_expect_shape(t, zero, dims_of(size_of(t, 1)), "the size of a zero point and 1");
  if (x->dtype == DTYPE_I64) op_refuse(t, "it does not take %s", dtype_name(x->dtype));
  return value_converted(t, value_less_zero_points(t, x, (quantization){.zero = zero}), dtype);
}

void expect_integer_result(node *n) {
  const data_type dtype = result_dtype(n);
  if (dtype_is_float(dtype) || dtype_is_coded(dtype) || dtype == DTYPE_BOOL)
    op_fail(n->t, "it gives integers, not %s", dtype_name(dtype));
}
