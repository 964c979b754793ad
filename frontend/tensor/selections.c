/* A running count of the chosen elements gives each its place in the result, and the host reads the last
 * count back as the result's size. */
#include "frontend/tensor/movement.h"
#include "frontend/tensor/read_back.h"
#include "frontend/tensor/reductions.h"

value *running_counts(builder *t, value *flags) {
  int axis = flags->shape.count - 1;
  data_type dtype = flags->shape.at[axis]->max <= INT32_MAX ? DTYPE_I32 : DTYPE_I64;
  dim_list point = begin_tensor(t, &flags->shape);
  value *ones = end_tensor(t, dtype, scalar_convert(t, value_load(t, flags, &point), DTYPE_BOOL, dtype));
  return value_scanned(t, ones, axis, (scan_kind){.how = COMBINE_ADD});
}

/* How many are true before `end` in the row of `point`. */
static ir_value *count_before(builder *t, value *counts, dim_list point, const expr *end) {
  point.at[point.count - 1] = expr_add_int(end, -1);
  ir_value *none = scalar_constant(t, counts->dtype, 0);
  ir_value *count = value_load_if(t, build_less(t->b, size_of(t, 0), end), counts, &point, none);
  return scalar_convert(t, count, counts->dtype, DTYPE_I64);
}

static const expr *read_fullest_row(builder *t, value *counts, const char *label) {
  const expr *length = counts->shape.at[counts->shape.count - 1];
  dim_list rows = dims_slice(&counts->shape, 0, counts->shape.count - 1), point = {0};
  begin_tensor(t, &point);
  if (rows.count) point = begin_reduction(t, OP_MAXUI, &rows);
  point.count++;
  ir_value *count = count_before(t, counts, point, length);
  if (rows.count) count = end_region_yielding(t->b, count);
  return read_back_count(t, end_tensor(t, DTYPE_I64, count), label, length->max);
}

value *positions_by_counts(builder *t, value *counts, const char *label) {
  int axis = counts->shape.count - 1;
  dim_list shape = counts->shape;
  if (expr_is(shape.at[axis], 0)) return value_filled(t, DTYPE_I64, &shape, 0);
  shape.at[axis] = read_fullest_row(t, counts, label);
  value *padding = axis ? value_filled(t, DTYPE_I64, &shape, -1) : NULL;
  dim_list point = begin_update(t, &counts->shape);
  update_target positions = padding ? update_existing(t, padding) : update_fresh(t, DTYPE_I64, &shape);
  const expr *own = point.at[axis];
  ir_value *place = count_before(t, counts, point, own);
  begin_if(t->b, scalar_less(t, DTYPE_I64, place, count_before(t, counts, point, expr_add_int(own, 1))));
  point.at[axis] = scalar_to_index(t, place);
  update_store(t, positions, &point, scalar_i64(t, own));
  end_region(t->b);
  end_region(t->b);
  return positions.result;
}

value *positions_of_true(builder *t, value *flags, const char *label) {
  return positions_by_counts(t, running_counts(t, flags), label);
}
