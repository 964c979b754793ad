/* Ops that read or write at positions which a tensor gives. */
#include "frontend/onnx/node.h"

#include <math.h>

value *import_gather(builder *t, node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1);
  return value_gathered(t, x, indices, node_axis_of(n, x, 0));
}

value *import_gather_elements(builder *t, node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1);
  return value_gathered_elements(t, x, indices, node_axis_of(n, x, 0));
}

/* How many axes an index names. */
static int64_t index_width(builder *t, const value *indices) {
  value_expect_ranks(t, indices, 1, MAX_RANK);
  const expr *width = indices->shape.at[indices->shape.count - 1];
  if (!expr_is_constant(width)) refuse_open_size(t, width, "its rank depends on %s");
  return width->constant;
}

value *import_gather_nd(builder *t, node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1);
  return value_gathered_slices(t, x, indices, index_width(t, indices), node_int(n, "batch_dims", 0));
}

/* A float is truncated. */
static const expr *one_hot_depth(builder *t, node *n, value *depth) {
  if (!dtype_is_float(depth->dtype)) return node_size(n, depth);
  depth = node_list(n, depth, 1);
  symbolic known = fold_element(t, depth, 0);
  if (known.numerator) return expr_div_int(known.numerator, known.denominator);
  if (known.is_known && fabs(known.real) < 0x1p62) return size_of(t, (int64_t)known.real);
  return read_back_list(t, depth, 0, INT64_MAX).at[0];
}

value *import_one_hot(builder *t, node *n) {
  value *indices = n->inputs[0], *given_depth = node_input(n, 1), *values = node_input(n, 2);
  const expr *depth = size_require_valid(t, one_hot_depth(t, n, given_depth));
  value_expect_shape(t, values, dims_of(size_of(t, 2)), "the number of values and 2");
  int rank = indices->shape.count + 1, axis = checked_axis(t, node_int(n, "axis", -1), rank);
  uint32_t others = ~axis_bit(axis);
  dim_list shape = dims_replace(dims_repeat(depth, rank), others, &indices->shape);
  dim_list point = begin_tensor(t, &shape), which = dims_pick(&point, others);
  dim_list off = dims_of(size_of(t, 0)), on = dims_of(size_of(t, 1));
  ir_value *hot = load_position(t, indices, &which, n->opset < 11 ? off.at[0] : depth);
  ir_value *is_hot = scalar_equal(t, hot, scalar_i64(t, point.at[axis]));
  ir_value *element =
      build_select(t->b, is_hot, value_load_stored(t, values, &on), value_load_stored(t, values, &off));
  return end_tensor(t, values->dtype, element);
}

value *import_reverse_sequence(builder *t, node *n) {
  value *x = n->inputs[0], *lengths = node_input(n, 1);
  int time = checked_axis(t, node_int(n, "time_axis", 0), x->shape.count);
  int batch = checked_axis(t, node_int(n, "batch_axis", 1), x->shape.count);
  value_expect_integers(t, lengths);
  value_expect_shape(t, lengths, dims_of(x->shape.at[batch]), "the number of lengths and the batch size");
  dim_list point = begin_tensor(t, &x->shape), which = dims_of(point.at[batch]);
  ir_value *length = value_load_as(t, lengths, &which, DTYPE_I64);
  ir_value *own = scalar_i64(t, point.at[time]);
  ir_value *mirrored = build_binary(t->b, OP_SUBI, length, scalar_i64(t, expr_add_int(point.at[time], 1)));
  ir_value *source = build_select(t->b, scalar_less(t, DTYPE_I64, own, length), mirrored, own);
  point.at[time] = build_checked_index(t->b, source, x->shape.at[time]);
  return end_view(t, x, &point);
}

static scatter_kind read_reduction(node *n) {
  if (n->opset < 16 || n->kind == KIND_Scatter) return SCATTER_REPLACE;
  return NODE_CHOICE(n, "reduction", "none", "add", "mul", "min", "max", n->opset < 29 ? NULL : "mean");
}

value *import_scatter_elements(builder *t, node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1), *updates = node_input_alike(n, 2);
  return value_scattered_elements(t, x, indices, updates, node_axis_of(n, x, 0), read_reduction(n));
}

value *import_scatter_nd(builder *t, node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1), *updates = node_input_alike(n, 2);
  return value_scattered_slices(t, x, indices, updates, read_reduction(n));
}

value *import_tensor_scatter(builder *t, node *n) {
  value *cache = n->inputs[0], *updates = node_input_alike(n, 1), *starts = node_optional_input(n, 2);
  int axis = node_axis_of(n, cache, -2);
  bool wraps = NODE_CHOICE(n, "mode", "linear", "circular");
  if (axis == 0) op_fail(t, "its axis cannot be the batch");
  value_expect_rank(t, updates, cache->shape.count);
  const expr *capacity = cache->shape.at[axis];
  dim_list shape = cache->shape;
  shape.at[axis] = updates->shape.at[axis];
  require_update_shape(t, updates, &shape);
  size_require(t, expr_sub(capacity, shape.at[axis]), "the update is longer than the cache");
  dim_list from = begin_update(t, &shape), to = from, batch = dims_of(from.at[0]);
  update_target y = update_existing(t, cache);
  if (starts) {
    value_expect_integers(t, starts);
    value_expect_shape(t, starts, dims_of(shape.at[0]), "the number of write indices and the batch size");
    ir_value *start = value_load_as(t, starts, &batch, DTYPE_I64);
    const expr *position = expr_add(scalar_to_index(t, start), from.at[axis]);
    to.at[axis] =
        wraps ? expr_mod(position, capacity) : build_checked_index(t->b, scalar_i64(t, position), capacity);
  }
  update_store(t, y, &to, value_load_stored(t, updates, &from));
  end_region(t->b);
  return y.result;
}

static dim_list unpooled_shape(builder *t, node *n, const value *x) {
  int rank = x->shape.count - 2;
  int_list kernel = node_ints(n, "kernel_shape"), strides = node_ints(n, "strides"),
           pads = node_ints(n, "pads");
  if (kernel.count != rank || (strides.at && strides.count != rank) || (pads.at && pads.count != 2 * rank))
    op_fail(t, "its kernel_shape, strides or pads do not fit a rank of %d", x->shape.count);
  value *given = node_optional_input(n, 2);
  if (given) return shape_of_sizes(t, node_sizes(n, node_list(n, given, x->shape.count)));
  dim_list shape = x->shape;
  for (int i = 0; i < rank; i++) {
    const expr *span = expr_mul_int(expr_add_int(shape.at[2 + i], -1), strides.at ? strides.at[i] : 1);
    span = expr_add_int(span, kernel.at[i]);
    if (pads.at) span = expr_sub(span, expr_add_int(size_of(t, pads.at[i]), pads.at[rank + i]));
    shape.at[2 + i] = size_require_valid(t, span);
  }
  return shape;
}

/* Indices count through the whole result, as those of MaxPool do through its input. */
value *import_max_unpool(builder *t, node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1);
  value_expect_ranks(t, x, 3, MAX_RANK);
  require_update_shape(t, indices, &x->shape);
  dim_list shape = unpooled_shape(t, n, x), flat = dims_of(size_product(t, &shape));
  value *zeros = value_filled(t, x->dtype, &flat, 0);
  dim_list tuples = x->shape;
  dims_append(t, &tuples, size_of(t, 1));
  value *y = value_scattered_slices(t, zeros, value_reshaped(t, indices, &tuples), x, SCATTER_REPLACE);
  return value_reshaped(t, y, &shape);
}
