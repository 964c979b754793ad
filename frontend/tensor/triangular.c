/* Both are substitutions, which read back the elements that they have written. */
#include "frontend/tensor/triangular.h"

#include "frontend/tensor/movement.h"

static const expr *order_of(builder *t, const value *a) {
  const int rank = a->shape.count;
  return size_require_equal(t, a->shape.at[rank - 2], a->shape.at[rank - 1], "the sides of the matrix");
}

static dim_list matrix_point(builder *t, const dim_list *batch, const expr *row, const expr *column) {
  return dims_concat(t, *batch, &(dim_list){2, {row, column}});
}

/* A 16-bit result is rounded once, at the end. */
static update_target wide_result(builder *t, const value *like) {
  return update_fresh(t, dtype_widened(like->dtype), &like->shape);
}

/* Each column of the result is one point. */
value *solve_triangular(builder *t, value *a, triangle part, value *b) {
  const int rank = b->shape.count;
  const dim_list batch_sizes = dims_slice(&b->shape, 0, rank - 2);
  const expr *order = b->shape.at[rank - 2], *zero = size_of(t, 0), *last = expr_add_int(order, -1);
  value_expect_shape(t, a, matrix_point(t, &batch_sizes, order, order),
                     "the sizes of the matrix and of the other side");
  const dim_list extents = dims_pick(&b->shape, ~axis_bit(rank - 2)), own = begin_update(t, &extents);
  const dim_list batch = dims_slice(&own, 0, rank - 2);
  const update_target x = wide_result(t, b);
  const expr *step = begin_for(t->b, zero, order, 1), *row = part.is_lower ? step : expr_sub(last, step);
  const dim_list point = matrix_point(t, &batch, row, own.at[rank - 2]),
                 diagonal = matrix_point(t, &batch, row, row);
  ir_value *rest = value_load(t, b, &point);
  const expr *earlier = begin_loop(t->b, zero, step, 1, &rest, 1),
             *other = part.is_lower ? earlier : expr_sub(last, earlier);
  const dim_list weight = matrix_point(t, &batch, row, other),
                 solved = matrix_point(t, &batch, other, own.at[rank - 2]);
  ir_value *known = update_load(t, x, &solved);
  rest = minus(t, rest, times(t, value_load(t, a, &weight), known));
  end_loop(t->b, &rest, 1);
  update_store(t, x, &point, part.has_unit_diagonal ? rest : over(t, rest, value_load(t, a, &diagonal)));
  end_region(t->b);
  end_region(t->b);
  return value_converted(t, x.result, b->dtype);
}

/* Each matrix is one point, and is filled row by row. */
value *compute_cholesky(builder *t, value *a) {
  const expr *order = order_of(t, a), *zero = size_of(t, 0);
  const dim_list extents = dims_slice(&a->shape, 0, a->shape.count - 2), batch = begin_update(t, &extents);
  const update_target l = wide_result(t, a);
  const expr *row = begin_for(t->b, zero, order, 1), *column = begin_for(t->b, zero, expr_add_int(row, 1), 1);
  const dim_list point = matrix_point(t, &batch, row, column),
                 mirrored = matrix_point(t, &batch, column, row);
  ir_value *rest = value_load(t, a, &point);
  const expr *earlier = begin_loop(t->b, zero, column, 1, &rest, 1);
  const dim_list own = matrix_point(t, &batch, row, earlier),
                 other = matrix_point(t, &batch, column, earlier);
  ir_value *left = update_load(t, l, &own);
  rest = minus(t, rest, times(t, left, update_load(t, l, &other)));
  end_loop(t->b, &rest, 1);
  update_store(t, l, &mirrored, scalar_like(t, rest, 0));
  const dim_list diagonal = matrix_point(t, &batch, column, column);
  ir_value *below = over(t, rest, update_load(t, l, &diagonal));
  update_store(t, l, &point,
               build_select(t->b, build_less(t->b, column, row), below, apply(t, OP_SQRT, rest)));
  for (int open = 0; open < 3; open++) end_region(t->b);
  return value_converted(t, l.result, a->dtype);
}
