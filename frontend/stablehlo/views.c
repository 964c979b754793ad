/* Ops that rearrange, repeat or surround elements, and those that make them from sizes. An op's dynamic form
 * has the same importer, and its sizes in further operands. */
#include "frontend/stablehlo/ops.h"

static dim_list listed_shape(const node *n, int position) {
  return n->operand_count > position ? operand_sizes(n, position, UNKNOWN, 0) : result_shape(n, 0);
}

value *hlo_iota(builder *t, node *n) {
  const dim_list shape = listed_shape(n, 0);
  const int axis = read_axis(n, need_attr(n, "iota_dimension"), shape.count);
  const data_type dtype = result_dtype(n), counted = dtype_is_narrow(dtype) ? DTYPE_I32 : dtype;
  const dim_list point = begin_tensor(t, &shape);
  return end_tensor(t, dtype, scalar_convert(t, scalar_of_index(t, point.at[axis], counted), counted, dtype));
}

value *hlo_constant_like(builder *t, node *n) {
  value *number = value_converted(t, read_value(n, need_attr(n, "value")), result_dtype(n));
  value_expect_rank(t, number, 0);
  return value_broadcast(t, number, &operand_at(n, 0)->shape);
}

value *hlo_get_dimension_size(builder *t, node *n) {
  const dim_list *shape = &operand_at(n, 0)->shape;
  const expr *size = shape->at[read_axis(n, need_attr(n, "dimension"), shape->count)];
  if (size->min > INT32_MAX) op_fail(t, "a size of %s does not fit int32", expr_describe(size));
  return value_of_integers(t, DTYPE_I32, &(dim_list){0}, &size);
}

value *hlo_set_dimension_size(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const int axis = read_axis(n, need_attr(n, "dimension"), x->shape.count);
  const expr *size = operand_sizes(n, 1, 1, 0).at[0];
  size_require(t, expr_sub(x->shape.at[axis], size), "the new size is larger than the old one");
  return value_part(t, x, axis, size_of(t, 0), size);
}

/* A constant stays one in the map, where the ops that read it can see it. */
static value *end_broadcast(builder *t, value *x, const dim_list *source) {
  ir_value *element = uniform_element(t, x);
  double real = 0;
  if (element && ir_match_float(element, &real)) element = scalar_constant(t, x->dtype, real);
  return element ? end_tensor(t, x->dtype, element) : end_view(t, x, source);
}

value *hlo_broadcast_in_dim(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const dim_list shape = listed_shape(n, 1);
  const axis_list axes = read_axes(n, need_attr(n, "broadcast_dimensions"), shape.count);
  value_expect_rank(t, x, axes.count);
  const dim_list extents = dims_at(&shape, &axes);
  shape_require_broadcast(t, &x->shape, &extents);
  if (x->data && value_count(t, x) == 1 && expr_is(size_product(t, &shape), 1))
    return value_reshaped(t, x, &shape);
  const dim_list point = begin_tensor(t, &shape), own = dims_at(&point, &axes);
  const dim_list source = point_broadcast(&x->shape, &extents, &own);
  return end_broadcast(t, x, &source);
}

value *hlo_broadcast(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const int added = read_ints(n, need_attr(n, "broadcast_sizes")).count;
  const dim_list shape = dims_concat(t, read_sizes(n, "broadcast_sizes", added, 0, UNKNOWN), &x->shape);
  const dim_list point = begin_tensor(t, &shape), source = dims_slice(&point, added, shape.count);
  return end_broadcast(t, x, &source);
}

value *hlo_reshape(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const dim_list shape = listed_shape(n, 1);
  size_require_equal(t, size_product(t, &x->shape), size_product(t, &shape), "the numbers of elements");
  return value_reshaped(t, x, &shape);
}

value *hlo_transpose(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const axis_list order = read_axes(n, need_attr(n, "permutation"), x->shape.count);
  value_expect_rank(t, x, order.count);
  return value_transposed(t, x, order.at);
}

value *value_reversed(builder *t, value *x, uint32_t axes) {
  if (!axes) return x;
  dim_list point = begin_tensor(t, &x->shape);
  for (int i = 0; i < point.count; i++)
    if (axes & axis_bit(i)) point.at[i] = expr_sub(expr_add_int(x->shape.at[i], -1), point.at[i]);
  return end_view(t, x, &point);
}

value *hlo_reverse(builder *t, node *n) {
  value *x = operand_at(n, 0);
  return value_reversed(t, x, read_axes(n, need_attr(n, "dimensions"), x->shape.count).mask);
}

value *hlo_concatenate(builder *t, node *n) {
  for (int i = 1; i < n->operand_count; i++) operand_alike(n, i, 0);
  return value_concatenated(t, n->operands, n->operand_count,
                            read_axis(n, need_attr(n, "dimension"), operand_at(n, 0)->shape.count));
}

enum { STARTS, LIMITS, STRIDES, RANGE_PARTS };

/* `[0:4, 1:9:2]` */
static void read_ranges(builder *t, const node *n, int rank, dim_list *out_parts) {
  scanner in = scan_attr(n, find_attr(n, "ranges"));
  for (scan_expect(&in, '['); scan_list_continues(&in, ']', (size_t)out_parts[STARTS].count);)
    for (int part = STARTS; part < RANGE_PARTS; part++) {
      if (part == LIMITS) scan_expect(&in, ':');
      const char *at = in.at;
      const int64_t number = part < STRIDES || scan_accept(&in, ':') ? scan_integer(&in) : 1;
      if (number < (part == STRIDES) || number > INT64_MAX / 16)
        scan_fail(&in, at, "this number is out of range");
      dims_append(t, &out_parts[part], size_of(t, number));
    }
  if (out_parts[STARTS].count != rank)
    op_fail(t, "it has %d ranges for rank %d", out_parts[STARTS].count, rank);
}

value *hlo_slice(builder *t, node *n) {
  static const char *const names[RANGE_PARTS] = {"start_indices", "limit_indices", "strides"};
  value *x = operand_at(n, 0);
  dim_list parts[RANGE_PARTS] = {{0}}, shape = x->shape;
  const bool is_pretty = find_attr(n, "ranges");
  if (is_pretty) read_ranges(t, n, shape.count, parts);
  for (int i = 0; !is_pretty && i < RANGE_PARTS; i++)
    parts[i] = n->operand_count > 1 ? operand_sizes(n, 1 + i, shape.count, i == STRIDES)
                                    : read_sizes(n, names[i], shape.count, i == STRIDES, UNKNOWN);
  for (int i = 0; i < shape.count; i++) {
    const expr *span = size_require_valid(t, expr_sub(parts[LIMITS].at[i], parts[STARTS].at[i]));
    size_require(t, expr_sub(shape.at[i], parts[LIMITS].at[i]), "a slice ends past its axis");
    shape.at[i] = expr_ceil_div(span, parts[STRIDES].at[i]);
  }
  return value_sliced(t, x, &shape, &parts[STARTS], &parts[STRIDES]);
}

const expr *dilated_size(const expr *size, const expr *step) {
  return expr_is(step, 1) ? size : expr_max_int(expr_add_int(expr_mul(expr_add_int(size, -1), step), 1), 0);
}

const expr *undilated_index(builder *t, const expr *spread, const expr *size, const expr *step,
                            bool may_overhang, ir_value **is_inside) {
  const expr *index = expr_div(spread, step);
  if (may_overhang) *is_inside = scalar_is_within(t, *is_inside, index, size);
  if (!expr_is(step, 1))
    *is_inside = build_and(t->b, *is_inside, build_less(t->b, expr_mod(spread, step), size_of(t, 1)));
  return index;
}

value *value_with_holes(builder *t, value *x, value *fill, const dim_list *before, const dim_list *after,
                        const dim_list *steps) {
  dim_list shape = x->shape;
  for (int i = 0; i < shape.count; i++)
    shape.at[i] = size_require_valid(
        t, size_sum(dilated_size(shape.at[i], steps->at[i]), expr_add(before->at[i], after->at[i])));
  dim_list point = begin_tensor(t, &shape);
  ir_value *is_inside = NULL;
  for (int i = 0; i < shape.count; i++)
    point.at[i] = undilated_index(t, expr_sub(point.at[i], before->at[i]), x->shape.at[i], steps->at[i],
                                  before->at[i]->max > 0 || after->at[i]->max > 0, &is_inside);
  ir_value *outside = fill ? value_load_stored(t, fill, &(dim_list){0}) : scalar_constant(t, x->dtype, 0);
  return end_tensor(t, x->dtype, value_load_if(t, is_inside, x, &point, outside));
}

value *hlo_pad(builder *t, node *n) {
  enum { BEFORE, AFTER, INTERIOR, PAD_PARTS };
  static const char *const names[PAD_PARTS] = {"edge_padding_low", "edge_padding_high", "interior_padding"};
  value *x = operand_at(n, 0), *fill = operand_alike(n, 1, 0);
  value_expect_rank(t, fill, 0);
  dim_list parts[PAD_PARTS];
  for (int i = 0; i < PAD_PARTS; i++) {
    const int64_t least = i == INTERIOR ? 0 : INT64_MIN;
    parts[i] = n->operand_count > 2 ? operand_sizes(n, 2 + i, x->shape.count, least)
                                    : read_sizes(n, names[i], x->shape.count, least, UNKNOWN);
  }
  for (int i = 0; i < x->shape.count; i++) parts[INTERIOR].at[i] = expr_add_int(parts[INTERIOR].at[i], 1);
  return value_with_holes(t, x, fill, &parts[BEFORE], &parts[AFTER], &parts[INTERIOR]);
}
