/* Ops that cut tensors apart, join them or surround them. */
#include "frontend/onnx/ops/slicing.h"

#include "frontend/onnx/node.h"

/* No axis is this long, so exporters' "to the end" markers need no symbolic clamp. */
static const int64_t beyond_any_size = INT64_C(1) << 48;

static bool is_single_step(int64_t step) { return step >= beyond_any_size || step <= -beyond_any_size; }

/* Counts a negative position from the end. The result may still lie outside the axis. */
static const expr *absolute_position(builder *t, const expr *position, const expr *size) {
  if (position->min >= beyond_any_size) return size;
  if (position->max <= -beyond_any_size) return size_of(t, -1);
  return expr_add(position, expr_mul(size, size_less(t, position, size_of(t, 0))));
}

/* min(end, size) - max(start, 0), as a minimum of differences. Terms then cancel, so `size` appears once
 * and a chain of slices does not double its expression at each link. */
static const expr *forward_span(builder *t, const expr *start, const expr *end, const expr *size) {
  const expr *last = size_min(t, end, size), *first = size_max(t, start, size_of(t, 0));
  bool is_end_open = last != end && last != size, is_start_open = first != start && !expr_is(first, 0);
  if (is_end_open) return expr_min(forward_span(t, start, end, end), forward_span(t, start, size, size));
  return is_start_open ? expr_min(expr_sub(last, start), last) : expr_sub(last, first);
}

static void slice_axis(builder *t, const expr *start, const expr *end, int64_t step, const expr **size,
                       const expr **out_first) {
  const expr *zero = size_of(t, 0);
  start = absolute_position(t, start, *size);
  end = absolute_position(t, end, *size);
  *out_first = size_max(t, start, zero);
  if (step < 0) *out_first = size_min(t, *out_first, expr_add_int(*size, -1));
  const expr *span =
      step > 0 ? forward_span(t, start, end, *size) : expr_sub(*out_first, size_max(t, end, size_of(t, -1)));
  span = size_max(t, span, zero);
  *size = is_single_step(step) ? expr_min_int(span, 1) : expr_ceil_div_int(span, step > 0 ? step : -step);
}

/* The start and the end of each sliced axis, and its step or NULL for 1. */
typedef struct slice_lists {
  value *starts, *ends, *steps;
} slice_lists;

typedef struct sliced_axis {
  int axis;
  const expr *first, *step, *length; /* NULL until they are read back */
} sliced_axis;

static ir_value *load_clamped_position(builder *t, value *list, int position, ir_value *size, ir_value *low,
                                       ir_value *high) {
  ir_value *given = list_load_integer(t, list, position);
  ir_value *is_from_end = scalar_less(t, DTYPE_I64, given, scalar_like(t, given, 0));
  given = build_select(t->b, is_from_end, build_binary(t->b, OP_ADDI, given, size), given);
  return build_binary(t->b, OP_MINSI, build_binary(t->b, OP_MAXSI, given, low), high);
}

/* What slice_axis does, on numbers that only the run knows. */
static void read_sliced_axis(builder *t, node *n, size_reader *r, const slice_lists *lists, int position,
                             sliced_axis *a) {
  const expr *axis_size = n->inputs[0]->shape.at[a->axis];
  ir_value *size = scalar_i64(t, axis_size), *zero = scalar_like(t, size, 0), *one = scalar_like(t, size, 1);
  ir_value *step = lists->steps ? list_load_integer(t, lists->steps, position) : one;
  ir_value *longest = build_binary(t->b, OP_ADDI, size, one);
  step = build_binary(t->b, OP_MAXSI, build_binary(t->b, OP_MINSI, step, longest),
                      build_binary(t->b, OP_SUBI, zero, longest));
  ir_value *is_backward = scalar_less(t, DTYPE_I64, step, zero);
  ir_value *low = build_select(t->b, is_backward, scalar_like(t, size, -1), zero),
           *high = build_binary(t->b, OP_ADDI, size, low);
  ir_value *first = load_clamped_position(t, lists->starts, position, size, zero, high);
  ir_value *span =
      build_binary(t->b, OP_SUBI, load_clamped_position(t, lists->ends, position, size, low, high), first);
  ir_value *overhang = build_binary(t->b, OP_SUBI, step, build_select(t->b, is_backward, low, one));
  ir_value *length = build_binary(t->b, OP_DIVSI, build_binary(t->b, OP_ADDI, span, overhang), step);
  const char *of_axis = arena_format(t->pool, "of its slice of axis %d", a->axis);
  a->length = add_size(r, build_binary(t->b, OP_MAXSI, length, zero),
                       arena_format(t->pool, "the length %s", of_axis), 0, axis_size->max);
  if (!a->first)
    a->first = add_size(r, build_binary(t->b, OP_MAXSI, first, zero),
                        arena_format(t->pool, "the start %s", of_axis), 0, axis_size->max);
  if (!a->step) a->step = add_size(r, step, list_label(t, lists->steps, position), INT64_MIN, INT64_MAX);
}

/* Fills in what is known when compiling. */
static void plan_sliced_axis(builder *t, node *n, const slice_lists *lists, int position, sliced_axis *a) {
  const expr *start = list_known_size(t, lists->starts, position),
             *end = list_known_size(t, lists->ends, position);
  const expr *step = lists->steps ? list_known_size(t, lists->steps, position) : size_of(t, 1);
  if (!step || !expr_is_constant(step)) return;
  if (!step->constant) op_fail(t, "a step is 0");
  a->step = is_single_step(step->constant) ? size_of(t, 1) : step;
  const expr *size = n->inputs[0]->shape.at[a->axis];
  if (start) slice_axis(t, start, end ? end : start, step->constant, &size, &a->first);
  if (start && end) a->length = size;
}

static value *slice_list(builder *t, node *n, value *given, int count) {
  if (!given) return NULL;
  value_expect_integers(t, given);
  fold_with_interpreter(t, given);
  return node_list(n, given, count);
}

value *import_slice(builder *t, node *n) {
  value *x = n->inputs[0], *starts = node_moved_list(n, "starts", 1, 10),
        *ends = node_moved_list(n, "ends", 2, 10);
  if (!starts || !ends) op_fail(t, "its starts or ends are missing");
  int_list axes = node_moved_ints(n, "axes", 3, 10);
  int count = axes.at ? axes.count : node_list_length(n, starts), unknown_count = 0;
  node_axis_set(n, axes, x->shape.count);
  slice_lists lists = {slice_list(t, n, starts, count), slice_list(t, n, ends, count),
                       slice_list(t, n, node_moved_list(n, "steps", 4, 10), count)};
  sliced_axis sliced[MAX_RANK];
  for (int i = 0; i < count; i++) {
    int axis = checked_axis(t, axes.at ? axes.at[i] : i, x->shape.count);
    sliced[i] = (sliced_axis){.axis = axis};
    plan_sliced_axis(t, n, &lists, i, &sliced[i]);
    unknown_count += !sliced[i].first + !sliced[i].step + !sliced[i].length;
  }
  if (unknown_count) {
    size_reader r = begin_sizes(t, unknown_count);
    for (int i = 0; i < count; i++)
      if (!sliced[i].length) read_sliced_axis(t, n, &r, &lists, i, &sliced[i]);
    end_sizes(&r);
  }
  dim_list shape = x->shape, firsts = dims_repeat(size_of(t, 0), shape.count),
           steps = dims_repeat(size_of(t, 1), shape.count);
  for (const sliced_axis *a = sliced; a < sliced + count; a++) {
    size_require(t, expr_add_int(expr_max(a->step, expr_mul_int(a->step, -1)), -1), "a step is 0");
    shape.at[a->axis] = a->length;
    firsts.at[a->axis] = a->first;
    steps.at[a->axis] = a->step;
  }
  return value_sliced(t, x, &shape, &firsts, &steps);
}

/* From opset 18 on, the last of equal parts may be short. */
static size_list even_parts(builder *t, node *n, const expr *total) {
  const int count = n->output_count;
  const expr **sizes = ARENA_NEW(t->pool, const expr *, (size_t)count);
  const expr *part = n->opset < 18 ? size_divide_evenly(t, total, size_of(t, count), "the axis")
                                   : expr_ceil_div_int(total, count);
  for (int i = 0; i < count; i++) sizes[i] = part;
  if (n->opset >= 18) sizes[count - 1] = expr_sub(total, expr_mul_int(part, count - 1));
  return (size_list){count, sizes};
}

void value_split(builder *t, value *x, int axis, size_list sizes, value **out_parts) {
  const expr *offset = size_of(t, 0), *sum = offset;
  for (int i = 0; i < sizes.count; i++) sum = size_sum(sum, sizes.at[i]);
  size_require_equal(t, sum, x->shape.at[axis], "the sum of the parts and the axis");
  for (int i = 0; i < sizes.count; i++) {
    out_parts[i] = value_part(t, x, axis, offset, size_require_valid(t, sizes.at[i]));
    offset = size_sum(offset, sizes.at[i]);
  }
}

value *import_split(builder *t, node *n) {
  value *x = n->inputs[0];
  int axis = node_axis_of(n, x, 0);
  value *listed = node_moved_list(n, "split", 1, 13);
  int64_t listed_count = listed ? value_count(t, listed) : 0;
  if ((listed_count > 0 && listed_count != n->output_count) ||
      node_int(n, "num_outputs", n->output_count) != n->output_count)
    op_fail(t, "it has %d outputs, which is not the number of its parts", n->output_count);
  size_list sizes = listed_count ? node_sizes(n, node_list(n, listed, n->output_count))
                                 : even_parts(t, n, x->shape.at[axis]);
  value_split(t, x, axis, sizes, n->outputs);
  return n->outputs[0];
}

value *import_concat(builder *t, node *n) {
  for (int i = 0; i < n->input_count; i++) node_input_alike(n, i);
  return value_concatenated(t, n->inputs, n->input_count, node_required_int(n, "axis"));
}

value *import_pad(builder *t, node *n) {
  value *x = n->inputs[0], *fill = node_optional_input_alike(n, 2);
  pad_mode mode = NODE_CHOICE(n, "mode", "constant", "reflect", "edge", "wrap");
  value *listed = node_moved_list(n, "pads", 1, 11);
  if (!listed) op_fail(t, "its pads are missing");
  int_list axes =
      node_optional_input(n, 3) ? node_constant_ints(n, n->inputs[3]) : (int_list){x->shape.count, NULL};
  size_list pads = node_offsets(n, node_list(n, listed, 2 * axes.count));
  dim_list before = dims_repeat(size_of(t, 0), x->shape.count), after = before;
  for (int i = 0; i < axes.count; i++) {
    int axis = checked_axis(t, axes.at ? axes.at[i] : i, x->shape.count);
    before.at[axis] = pads.at[i];
    after.at[axis] = pads.at[axes.count + i];
  }
  return value_padded(t, x, &before, &after, mode, fill && value_count(t, fill) ? fill : NULL,
                      n->opset < 11 ? node_real(n, "value", 0) : 0);
}

value *import_center_crop_pad(builder *t, node *n) {
  value *x = n->inputs[0];
  int_list axes = node_ints(n, "axes");
  size_list sizes = node_sizes(n, node_list(n, node_input(n, 1), axes.at ? axes.count : x->shape.count));
  dim_list before = dims_repeat(size_of(t, 0), x->shape.count), after = before;
  for (int i = 0; i < sizes.count; i++) {
    int axis = checked_axis(t, axes.at ? axes.at[i] : i, x->shape.count);
    const expr *growth = expr_sub(sizes.at[i], x->shape.at[axis]), *loss = expr_mul_int(growth, -1);
    before.at[axis] =
        expr_sub(expr_div_int(expr_max_int(growth, 0), 2), expr_div_int(expr_max_int(loss, 0), 2));
    after.at[axis] = expr_sub(growth, before.at[axis]);
  }
  return value_padded(t, x, &before, &after, PAD_CONSTANT, NULL, 0);
}

value *import_trilu(builder *t, node *n) {
  value *x = n->inputs[0], *offset = node_optional_input(n, 1);
  value_expect_ranks(t, x, 2, MAX_RANK);
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *diagonal = scalar_i64(t, expr_sub(point.at[point.count - 1], point.at[point.count - 2]));
  ir_value *edge = offset ? scalar_convert(t, value_load_single(t, offset), offset->dtype, DTYPE_I64)
                          : scalar_like(t, diagonal, 0);
  ir_value *is_kept = node_int(n, "upper", 1) ? scalar_at_most(t, DTYPE_I64, edge, diagonal)
                                              : scalar_at_most(t, DTYPE_I64, diagonal, edge);
  ir_value *element = value_load_stored(t, x, &point);
  return end_tensor(t, x->dtype, build_select(t->b, is_kept, element, scalar_like(t, element, 0)));
}
