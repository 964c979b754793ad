/* Ops that write at positions which a tensor gives. Updates that could meet in one element are applied by one
 * point, in their order, so the last one stays and a sum has the same bits in every run. */
#include "frontend/onnx/ops/gathers.h"
#include "frontend/onnx/ops/update.h"

enum { NO_REDUCTION };

static int read_reduction(node *n) {
  if (n->opset < 16 || n->kind == KIND_Scatter) return NO_REDUCTION;
  return node_choice(n, "reduction", (const char *const[]){"none", "add", "mul", "min", "max", NULL});
}

static void apply_update(node *n, int reduction, update_target y, const dim_list *to, value *updates,
                         const dim_list *from) {
  static const combination numbers[] = {COMBINE_ADD, COMBINE_MUL, COMBINE_MIN, COMBINE_MAX};
  static const combination truths[] = {COMBINE_MAX, COMBINE_MIN, COMBINE_MIN, COMBINE_MAX};
  if (reduction == NO_REDUCTION) {
    update_store(n, y, to, value_load_stored(n, updates, from));
    return;
  }
  combination how = (updates->dtype == ONNX_BOOL ? truths : numbers)[reduction - 1];
  update_store(n, y, to,
               scalar_combine(n, how, updates->dtype, update_load(n, y, to), value_load(n, updates, from)));
}

static void require_shape(node *n, const value *updates, const dim_list *shape) {
  node_expect_rank(n, updates, shape->count, shape->count);
  for (int i = 0; i < shape->count; i++)
    size_require_equal(n, updates->shape.at[i], shape->at[i], "the sizes of the updates and of their places");
}

void import_scatter_elements(node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1), *updates = node_input_alike(n, 2);
  int axis = node_axis(n, node_int(n, "axis", 0), x->shape.count), reduction = read_reduction(n);
  require_element_indices(n, x, indices, axis);
  require_shape(n, updates, &indices->shape);
  dim_list rows = indices->shape;
  rows.at[axis] = size_of(n, 1);
  dim_list from = begin_update(n, &rows), to = from;
  update_target y = update_existing(n, x);
  from.at[axis] = begin_for(n->b, size_of(n, 0), indices->shape.at[axis], 1);
  to.at[axis] = load_index(n, indices, &from, x->shape.at[axis], &indices->shape);
  apply_update(n, reduction, y, &to, updates, &from);
  end_region(n->b);
  end_region(n->b);
  n->outputs[0] = y.result;
}

void import_scatter_nd(node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1), *updates = node_input_alike(n, 2);
  node_expect_rank(n, indices, 1, ONNX_MAX_RANK);
  int last = indices->shape.count - 1;
  node_expect_rank(n, updates, last, last + x->shape.count);
  int width = last + x->shape.count - updates->shape.count;
  size_require_equal(n, indices->shape.at[last], size_of(n, width),
                     "the length of an index and the axes that it must name");
  int reduction = read_reduction(n);
  dim_list tuples = dims_slice(&indices->shape, 0, last);
  dim_list slice = dims_slice(&x->shape, width, x->shape.count), shape = dims_concat(n, tuples, &slice);
  require_shape(n, updates, &shape);
  dim_list within = begin_update(n, &slice), tuple = tuples, to = {0};
  update_target y = update_existing(n, x);
  for (int i = 0; i < tuples.count; i++) tuple.at[i] = begin_for(n->b, size_of(n, 0), tuples.at[i], 1);
  for (int i = 0; i < width; i++) {
    dim_list which = tuple;
    dims_append(n, &which, size_of(n, i));
    dims_append(n, &to, load_index(n, indices, &which, x->shape.at[i], &shape));
  }
  dim_list from = dims_concat(n, tuple, &within);
  to = dims_concat(n, to, &within);
  apply_update(n, reduction, y, &to, updates, &from);
  for (int i = 0; i <= tuples.count; i++) end_region(n->b);
  n->outputs[0] = y.result;
}

void import_tensor_scatter(node *n) {
  value *cache = n->inputs[0], *updates = node_input_alike(n, 1), *starts = node_optional_input(n, 2);
  int axis = node_axis(n, node_int(n, "axis", -2), cache->shape.count);
  bool wraps = node_choice(n, "mode", (const char *const[]){"linear", "circular", NULL});
  if (axis == 0) node_fail(n, "its axis cannot be the batch");
  node_expect_rank(n, updates, cache->shape.count, cache->shape.count);
  const expr *capacity = cache->shape.at[axis];
  dim_list shape = cache->shape;
  shape.at[axis] = updates->shape.at[axis];
  require_shape(n, updates, &shape);
  size_require(n, expr_sub(capacity, shape.at[axis]), "the update is longer than the cache");
  dim_list from = begin_update(n, &shape), to = from, batch = dims_of(from.at[0]);
  update_target y = update_existing(n, cache);
  if (starts) {
    node_expect_integers(n, starts);
    node_expect_rank(n, starts, 1, 1);
    size_require_equal(n, starts->shape.at[0], shape.at[0], "the number of write indices and the batch size");
    ir_value *start = scalar_convert(n, value_load(n, starts, &batch), starts->dtype, ONNX_INT64);
    const expr *position = expr_add(scalar_to_index(n, start), from.at[axis]);
    to.at[axis] = wraps ? expr_mod(position, capacity)
                        : build_checked_index(n->b, scalar_of_index(n, position, ONNX_INT64), capacity);
  }
  apply_update(n, NO_REDUCTION, y, &to, updates, &from);
  end_region(n->b);
  n->outputs[0] = y.result;
}

static dim_list unpooled_shape(node *n, const value *x) {
  int rank = x->shape.count - 2;
  int_list kernel = node_ints(n, "kernel_shape"), strides = node_ints(n, "strides"),
           pads = node_ints(n, "pads");
  if (kernel.count != rank || (strides.at && strides.count != rank) || (pads.at && pads.count != 2 * rank))
    node_fail(n, "its kernel_shape, strides or pads do not fit a rank of %d", x->shape.count);
  value *given = node_optional_input(n, 2);
  if (given) return shape_of_sizes(n, node_sizes(n, node_list(n, given, x->shape.count)));
  dim_list shape = x->shape;
  for (int i = 0; i < rank; i++) {
    const expr *span = expr_mul_int(expr_add_int(shape.at[2 + i], -1), strides.at ? strides.at[i] : 1);
    span = expr_add_int(span, kernel.at[i]);
    if (pads.at) span = expr_sub(span, expr_add_int(size_of(n, pads.at[i]), pads.at[rank + i]));
    shape.at[2 + i] = size_require_valid(n, span);
  }
  return shape;
}

/* Indices count through the whole result, as those of MaxPool do through its input. */
void import_max_unpool(node *n) {
  value *x = n->inputs[0], *indices = node_input(n, 1);
  node_expect_rank(n, x, 3, ONNX_MAX_RANK);
  require_shape(n, indices, &x->shape);
  dim_list shape = unpooled_shape(n, x), flat = dims_of(dim_list_product(n->b->context, &shape));
  value *zeros = value_filled(n, x->dtype, &flat, 0);
  dim_list from = x->shape;
  begin_update(n, &(dim_list){0});
  update_target y = update_existing(n, zeros);
  for (int i = 0; i < from.count; i++) from.at[i] = begin_for(n->b, size_of(n, 0), x->shape.at[i], 1);
  dim_list to = dims_of(load_index(n, indices, &from, flat.at[0], &x->shape));
  apply_update(n, NO_REDUCTION, y, &to, x, &from);
  for (int i = 0; i <= from.count; i++) end_region(n->b);
  n->outputs[0] = value_reshaped(n, y.result, &shape);
}
