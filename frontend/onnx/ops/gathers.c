/* Ops that read at positions which a tensor gives. */
#include "frontend/onnx/ops/gathers.h"

#include "frontend/onnx/fold.h"
#include "frontend/onnx/read_back.h"
#include "frontend/onnx/region.h"

#include <math.h>

static const char empty_axis_message[] = "an index is out of range: the axis is empty";

/* Counts a negative index from the end. */
static ir_value *load_position(node *n, value *indices, const dim_list *point, const expr *size) {
  ir_value *index = scalar_convert(n, value_load(n, indices, point), indices->dtype, ONNX_INT64);
  ir_value *wrapped = build_binary(n->b, OP_ADDI, index, scalar_of_index(n, size, ONNX_INT64));
  return build_select(n->b, scalar_less(n, ONNX_INT64, index, scalar_like(n, index, 0)), wrapped, index);
}

/* A loop over an empty tensor is right as long as no iteration runs, so only the run may fail. */
static const expr *index_into_nothing(node *n, const dim_list *accesses) {
  ir_builder host = host_cursor(n);
  build_assert(&host, expr_mul_int(dim_list_product(n->b->context, accesses), -1), empty_axis_message);
  return size_of(n, 0);
}

/* One known index needs no check in the kernel, which makes the gather a view. */
const expr *load_index(node *n, value *indices, const dim_list *point, const expr *size,
                       const dim_list *accesses) {
  node_expect_integers(n, indices);
  if (expr_is(size, 0) && region_is_in_loop(n)) return index_into_nothing(n, accesses);
  if (!value_is_known(indices) || value_count(n, indices) != 1) {
    size_require_elements(n, size, accesses, empty_axis_message);
    return build_checked_index(n->b, load_position(n, indices, point, size), size);
  }
  const expr *given = node_size(n, indices);
  const expr *index = expr_add(given, expr_mul(size, size_less(n, given, size_of(n, 0))));
  size_require(n, expr_min(index, expr_add_int(expr_sub(size, index), -1)),
               arena_format(n->pool, "index %s is out of range for a size of %s", expr_describe(given),
                            expr_describe(size)));
  return index;
}

value *value_gathered(node *n, value *x, value *indices, int axis) {
  int after = axis + indices->shape.count;
  dim_list trailing = dims_slice(&x->shape, axis + 1, x->shape.count);
  dim_list shape = dims_concat(n, dims_concat(n, dims_slice(&x->shape, 0, axis), &indices->shape), &trailing);
  dim_list point = begin_tensor(n, &shape), which = dims_slice(&point, axis, after);
  dim_list source = dims_slice(&point, 0, axis), rest = dims_slice(&point, after, point.count);
  dims_append(n, &source, load_index(n, indices, &which, x->shape.at[axis], &shape));
  source = dims_concat(n, source, &rest);
  return end_view(n, x, &source);
}

void import_gather(node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1);
  n->outputs[0] = value_gathered(n, x, indices, node_axis(n, node_int(n, "axis", 0), x->shape.count));
}

void require_element_indices(node *n, const value *x, const value *indices, int axis) {
  node_expect_rank(n, indices, x->shape.count, x->shape.count);
  for (int i = 0; i < x->shape.count; i++)
    if (i != axis)
      size_require(n, expr_sub(x->shape.at[i], indices->shape.at[i]), "the indices are larger than the data");
}

void import_gather_elements(node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1);
  int axis = node_axis(n, node_int(n, "axis", 0), x->shape.count);
  require_element_indices(n, x, indices, axis);
  dim_list point = begin_tensor(n, &indices->shape), source = point;
  source.at[axis] = load_index(n, indices, &point, x->shape.at[axis], &indices->shape);
  n->outputs[0] = end_view(n, x, &source);
}

/* How many axes an index names. */
static int64_t index_width(node *n, const value *indices) {
  node_expect_rank(n, indices, 1, ONNX_MAX_RANK);
  const expr *width = indices->shape.at[indices->shape.count - 1];
  refuse_if_read_back(n, width);
  if (!expr_is_constant(width))
    node_refuse(n, "its rank depends on %s; fix that with --dim", expr_describe(width));
  return width->constant;
}

void import_gather_nd(node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1);
  int64_t width = index_width(n, indices), batch = node_int(n, "batch_dims", 0);
  int lead = indices->shape.count - 1;
  if (batch < 0 || batch > lead || width > x->shape.count - batch)
    node_fail(n, "its indices name more axes than the data has");
  int indexed = (int)(batch + width);
  dim_list shape = dims_slice(&indices->shape, 0, lead),
           trailing = dims_slice(&x->shape, indexed, x->shape.count);
  for (int i = 0; i < batch; i++)
    shape.at[i] = size_require_equal(n, shape.at[i], x->shape.at[i], "the batch sizes");
  shape = dims_concat(n, shape, &trailing);
  dim_list point = begin_tensor(n, &shape), source = dims_slice(&point, 0, (int)batch);
  for (int i = (int)batch; i < indexed; i++) {
    dim_list which = dims_slice(&point, 0, lead);
    dims_append(n, &which, size_of(n, i - batch));
    dims_append(n, &source, load_index(n, indices, &which, x->shape.at[i], &shape));
  }
  trailing = dims_slice(&point, lead, point.count);
  source = dims_concat(n, source, &trailing);
  n->outputs[0] = end_view(n, x, &source);
}

/* A float is truncated. */
static const expr *one_hot_depth(node *n, value *depth) {
  if (!dtype_is_float(depth->dtype)) return node_size(n, depth);
  depth = node_list(n, depth, 1);
  symbolic known = fold_element(n, depth, 0);
  if (known.numerator) return expr_div_int(known.numerator, known.denominator);
  if (known.is_known && fabs(known.real) < 0x1p62) return size_of(n, (int64_t)known.real);
  return read_back_list(n, depth, 0, INT64_MAX).at[0];
}

void import_one_hot(node *n) {
  value *indices = n->inputs[0], *given_depth = node_input(n, 1), *values = node_input(n, 2);
  const expr *depth = size_require_valid(n, one_hot_depth(n, given_depth));
  node_expect_rank(n, values, 1, 1);
  size_require_equal(n, values->shape.at[0], size_of(n, 2), "the number of values and 2");
  int rank = indices->shape.count + 1, axis = node_axis(n, node_int(n, "axis", -1), rank);
  uint32_t others = ~axis_range(axis, axis + 1);
  dim_list shape = dims_replace(dims_repeat(depth, rank), others, &indices->shape);
  dim_list point = begin_tensor(n, &shape), which = dims_pick(&point, others);
  dim_list off = dims_of(size_of(n, 0)), on = dims_of(size_of(n, 1));
  ir_value *hot = load_position(n, indices, &which, n->opset < 11 ? off.at[0] : depth);
  ir_value *is_hot = scalar_equal(n, hot, scalar_of_index(n, point.at[axis], ONNX_INT64));
  ir_value *element =
      build_select(n->b, is_hot, value_load_stored(n, values, &on), value_load_stored(n, values, &off));
  n->outputs[0] = end_tensor(n, values->dtype, element);
}

void import_reverse_sequence(node *n) {
  value *x = n->inputs[0], *lengths = node_input(n, 1);
  int time = node_axis(n, node_int(n, "time_axis", 0), x->shape.count);
  int batch = node_axis(n, node_int(n, "batch_axis", 1), x->shape.count);
  node_expect_integers(n, lengths);
  node_expect_rank(n, lengths, 1, 1);
  size_require_equal(n, lengths->shape.at[0], x->shape.at[batch], "the number of lengths and the batch size");
  dim_list point = begin_tensor(n, &x->shape), which = dims_of(point.at[batch]);
  ir_value *length = scalar_convert(n, value_load(n, lengths, &which), lengths->dtype, ONNX_INT64);
  ir_value *own = scalar_of_index(n, point.at[time], ONNX_INT64);
  ir_value *mirrored =
      build_binary(n->b, OP_SUBI, length, scalar_of_index(n, expr_add_int(point.at[time], 1), ONNX_INT64));
  ir_value *source = build_select(n->b, scalar_less(n, ONNX_INT64, own, length), mirrored, own);
  point.at[time] = build_checked_index(n->b, source, x->shape.at[time]);
  n->outputs[0] = end_view(n, x, &point);
}
