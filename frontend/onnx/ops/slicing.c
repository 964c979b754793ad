/* Ops that cut tensors apart, join them or surround them. */
#include "frontend/onnx/fold.h"
#include "frontend/onnx/ops/views.h"
#include "frontend/onnx/plain_sizes.h"
#include "frontend/onnx/read_back.h"

/* No axis is this long, so exporters' "to the end" markers need no symbolic clamp. */
static const int64_t beyond_any_size = INT64_C(1) << 48;

static bool is_single_step(int64_t step) { return step >= beyond_any_size || step <= -beyond_any_size; }

/* Counts a negative position from the end. The result may still lie outside the axis. */
static const expr *absolute_position(node *n, const expr *position, const expr *size) {
  if (position->min >= beyond_any_size) return size;
  if (position->max <= -beyond_any_size) return size_of(n, -1);
  return expr_add(position, expr_mul(size, size_less(n, position, size_of(n, 0))));
}

/* min(end, size) - max(start, 0), as a minimum of differences. Terms then cancel, so `size` appears once
 * and a chain of slices does not double its expression at each link. */
static const expr *forward_span(node *n, const expr *start, const expr *end, const expr *size) {
  const expr *last = size_min(n, end, size), *first = size_max(n, start, size_of(n, 0));
  bool is_end_open = last != end && last != size, is_start_open = first != start && !expr_is(first, 0);
  if (is_end_open) return expr_min(forward_span(n, start, end, end), forward_span(n, start, size, size));
  return is_start_open ? expr_min(expr_sub(last, start), last) : expr_sub(last, first);
}

static void slice_axis(node *n, const expr *start, const expr *end, int64_t step, const expr **size,
                       const expr **out_first) {
  const expr *zero = size_of(n, 0);
  start = absolute_position(n, start, *size);
  end = absolute_position(n, end, *size);
  *out_first = size_max(n, start, zero);
  if (step < 0) *out_first = size_min(n, *out_first, expr_add_int(*size, -1));
  const expr *span =
      step > 0 ? forward_span(n, start, end, *size) : expr_sub(*out_first, size_max(n, end, size_of(n, -1)));
  span = size_max(n, span, zero);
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

static ir_value *load_clamped_position(node *n, value *list, int position, ir_value *size, ir_value *low,
                                       ir_value *high) {
  ir_value *given = list_load_integer(n, list, position);
  ir_value *is_from_end = scalar_less(n, ONNX_INT64, given, scalar_like(n, given, 0));
  given = build_select(n->b, is_from_end, build_binary(n->b, OP_ADDI, given, size), given);
  return build_binary(n->b, OP_MINSI, build_binary(n->b, OP_MAXSI, given, low), high);
}

/* What slice_axis does, on numbers that only the run knows. */
static void read_sliced_axis(size_reader *r, const slice_lists *lists, int position, sliced_axis *a) {
  node *n = r->n;
  const expr *axis_size = n->inputs[0]->shape.at[a->axis];
  ir_value *size = scalar_of_index(n, axis_size, ONNX_INT64), *zero = scalar_like(n, size, 0),
           *one = scalar_like(n, size, 1);
  ir_value *step = lists->steps ? list_load_integer(n, lists->steps, position) : one;
  ir_value *longest = build_binary(n->b, OP_ADDI, size, one);
  step = build_binary(n->b, OP_MAXSI, build_binary(n->b, OP_MINSI, step, longest),
                      build_binary(n->b, OP_SUBI, zero, longest));
  ir_value *is_backward = scalar_less(n, ONNX_INT64, step, zero);
  ir_value *low = build_select(n->b, is_backward, scalar_like(n, size, -1), zero),
           *high = build_binary(n->b, OP_ADDI, size, low);
  ir_value *first = load_clamped_position(n, lists->starts, position, size, zero, high);
  ir_value *span =
      build_binary(n->b, OP_SUBI, load_clamped_position(n, lists->ends, position, size, low, high), first);
  ir_value *overhang = build_binary(n->b, OP_SUBI, step, build_select(n->b, is_backward, low, one));
  ir_value *length = build_binary(n->b, OP_DIVSI, build_binary(n->b, OP_ADDI, span, overhang), step);
  const char *of_axis = arena_format(n->pool, "of its slice of axis %d", a->axis);
  a->length = add_size(r, build_binary(n->b, OP_MAXSI, length, zero),
                       arena_format(n->pool, "the length %s", of_axis), 0, axis_size->max);
  if (!a->first)
    a->first = add_size(r, build_binary(n->b, OP_MAXSI, first, zero),
                        arena_format(n->pool, "the start %s", of_axis), 0, axis_size->max);
  if (!a->step) a->step = add_size(r, step, list_label(n, lists->steps, position), INT64_MIN, INT64_MAX);
}

/* Fills in what is known when compiling. */
static void plan_sliced_axis(node *n, const slice_lists *lists, int position, sliced_axis *a) {
  const expr *start = list_known_size(n, lists->starts, position),
             *end = list_known_size(n, lists->ends, position);
  const expr *step = lists->steps ? list_known_size(n, lists->steps, position) : size_of(n, 1);
  if (!step || !expr_is_constant(step)) return;
  if (!step->constant) node_fail(n, "a step is 0");
  a->step = is_single_step(step->constant) ? size_of(n, 1) : step;
  const expr *size = n->inputs[0]->shape.at[a->axis];
  if (start) slice_axis(n, start, end ? end : start, step->constant, &size, &a->first);
  if (start && end) a->length = size;
}

static value *slice_list(node *n, value *given, int count) {
  if (!given) return NULL;
  node_expect_integers(n, given);
  fold_with_interpreter(n, given);
  return node_list(n, given, count);
}

void import_slice(node *n) {
  value *x = n->inputs[0], *starts = node_moved_list(n, "starts", 1, 10),
        *ends = node_moved_list(n, "ends", 2, 10);
  if (!starts || !ends) node_fail(n, "its starts or ends are missing");
  int_list axes = node_moved_ints(n, "axes", 3, 10);
  int count = axes.at ? axes.count : node_list_length(n, starts), unknown_count = 0;
  node_axis_set(n, axes, x->shape.count);
  slice_lists lists = {slice_list(n, starts, count), slice_list(n, ends, count),
                       slice_list(n, node_moved_list(n, "steps", 4, 10), count)};
  sliced_axis sliced[ONNX_MAX_RANK];
  for (int i = 0; i < count; i++) {
    int axis = node_axis(n, axes.at ? axes.at[i] : i, x->shape.count);
    sliced[i] = (sliced_axis){.axis = axis};
    plan_sliced_axis(n, &lists, i, &sliced[i]);
    unknown_count += !sliced[i].first + !sliced[i].step + !sliced[i].length;
  }
  if (unknown_count) {
    size_reader r = begin_sizes(n, unknown_count);
    for (int i = 0; i < count; i++)
      if (!sliced[i].length) read_sliced_axis(&r, &lists, i, &sliced[i]);
    end_sizes(&r);
  }
  dim_list shape = x->shape;
  for (const sliced_axis *a = sliced; a < sliced + count; a++) {
    size_require(n, expr_add_int(expr_max(a->step, expr_mul_int(a->step, -1)), -1), "a step is 0");
    shape.at[a->axis] = a->length;
  }
  dim_list point = begin_tensor(n, &shape);
  for (const sliced_axis *a = sliced; a < sliced + count; a++)
    point.at[a->axis] = expr_add(a->first, expr_mul(point.at[a->axis], a->step));
  n->outputs[0] = end_view(n, x, &point);
}

/* From opset 18 on, the last of equal parts may be short. */
static const expr *even_part(node *n, const expr *total, const expr *offset, int position) {
  if (n->opset < 18) return size_divide_evenly(n, total, size_of(n, n->output_count), "the axis");
  const expr *part = expr_ceil_div_int(total, n->output_count), *rest = expr_sub(total, offset);
  return position == n->output_count - 1 ? rest : part;
}

void import_split(node *n) {
  value *x = n->inputs[0];
  int axis = node_axis(n, node_int(n, "axis", 0), x->shape.count);
  value *listed = node_moved_list(n, "split", 1, 13);
  int64_t listed_count = listed ? value_count(n, listed) : 0;
  if ((listed_count > 0 && listed_count != n->output_count) ||
      node_int(n, "num_outputs", n->output_count) != n->output_count)
    node_fail(n, "it has %d outputs, which is not the number of its parts", n->output_count);
  size_list sizes = listed_count ? node_sizes(n, node_list(n, listed, n->output_count)) : (size_list){0};
  const expr *total = x->shape.at[axis], *offset = size_of(n, 0), *sum = offset;
  for (int i = 0; i < sizes.count; i++) sum = size_sum(sum, sizes.at[i]);
  if (sizes.count) size_require_equal(n, sum, total, "the sum of the parts and the axis");
  for (int i = 0; i < n->output_count; i++) {
    dim_list shape = x->shape;
    shape.at[axis] = size_require_valid(n, sizes.count ? sizes.at[i] : even_part(n, total, offset, i));
    dim_list point = begin_tensor(n, &shape);
    point.at[axis] = expr_add(point.at[axis], offset);
    n->outputs[i] = end_view(n, x, &point);
    offset = size_sum(offset, shape.at[axis]);
  }
}

/* A binary search. Part i starts at offsets[i]. */
static ir_value *load_from_parts(node *n, value *const *parts, const expr *const *offsets, int count,
                                 int axis, const dim_list *point) {
  if (count == 1) {
    dim_list source = *point;
    source.at[axis] = expr_sub(source.at[axis], offsets[0]);
    return value_load_stored(n, parts[0], &source);
  }
  int half = count / 2;
  begin_if(n->b, build_less(n->b, point->at[axis], offsets[half]));
  ir_value *early = load_from_parts(n, parts, offsets, half, axis, point);
  begin_else(n->b, &early, 1);
  return end_region_yielding(n->b,
                             load_from_parts(n, parts + half, offsets + half, count - half, axis, point));
}

/* Each part is an argument of the kernel, and a GPU takes only so many. */
enum { MAX_JOINED_PARTS = 100 };

value *value_concatenated(node *n, value *const *parts, int count, int64_t listed_axis) {
  if (count > MAX_JOINED_PARTS) {
    value *early = value_concatenated(n, parts, count / 2, listed_axis);
    value *late = value_concatenated(n, parts + count / 2, count - count / 2, listed_axis);
    return value_concatenated(n, (value *[]){early, late}, 2, listed_axis);
  }
  dim_list shape = parts[0]->shape;
  int axis = node_axis(n, listed_axis, shape.count), kept_count = 0;
  value **kept = ARENA_NEW(n->pool, value *, (size_t)count);
  const expr **offsets = ARENA_NEW(n->pool, const expr *, (size_t)count), *total = size_of(n, 0);
  for (int i = 0; i < count; i++) {
    node_expect_rank(n, parts[i], shape.count, shape.count);
    for (int j = 0; j < shape.count; j++)
      if (j != axis)
        shape.at[j] =
            size_require_equal(n, shape.at[j], parts[i]->shape.at[j], "the sizes beside the joined axis");
    if (expr_is(parts[i]->shape.at[axis], 0)) continue;
    kept[kept_count] = parts[i];
    offsets[kept_count++] = total;
    total = size_sum(total, parts[i]->shape.at[axis]);
  }
  if (!kept_count) return parts[0];
  shape.at[axis] = total;
  dim_list point = begin_tensor(n, &shape);
  return end_tensor(n, parts[0]->dtype, load_from_parts(n, kept, offsets, kept_count, axis, &point));
}

void import_concat(node *n) {
  for (int i = 0; i < n->input_count; i++) node_input_alike(n, i);
  n->outputs[0] = value_concatenated(n, n->inputs, n->input_count, node_required_int(n, "axis"));
}

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

/* Where position `index`, which may lie outside an axis of `size`, reads. */
static const expr *fold_into_axis(pad_mode mode, const expr *index, const expr *size) {
  const expr *last = expr_add_int(size, -1);
  if (mode == PAD_EDGE) return expr_max_int(expr_min(index, last), 0);
  if (mode == PAD_WRAP) return expr_mod(index, size);
  const expr *period = expr_mul_int(last, 2), *distance = expr_max(index, expr_mul_int(index, -1));
  const expr *phase = expr_mod(distance, expr_max_int(period, 1));
  return expr_min(phase, expr_sub(period, phase));
}

/* Negative amounts crop, and do so before the rest pad. */
static value *pad_tensor(node *n, value *x, const dim_list *before, const dim_list *after, pad_mode mode,
                         value *fill) {
  const expr *zero = size_of(n, 0);
  dim_list shape = x->shape;
  for (int i = 0; i < shape.count; i++)
    shape.at[i] = size_require_valid(n, size_sum(shape.at[i], expr_add(before->at[i], after->at[i])));
  dim_list point = begin_tensor(n, &shape);
  ir_value *is_inside = NULL;
  for (int i = 0; i < shape.count; i++) {
    point.at[i] = expr_sub(point.at[i], before->at[i]);
    if (before->at[i]->max <= 0 && after->at[i]->max <= 0) continue;
    if (mode == PAD_CONSTANT) {
      is_inside = scalar_is_within(n, is_inside, point.at[i], x->shape.at[i]);
      continue;
    }
    const expr *cropped = expr_min(before->at[i], zero);
    const expr *size = expr_add(x->shape.at[i], expr_add(cropped, expr_min(after->at[i], zero)));
    size_require_elements(n, size, &shape, "an empty axis can only be padded with a constant");
    point.at[i] = expr_sub(fold_into_axis(mode, expr_add(point.at[i], cropped), size), cropped);
  }
  ir_value *outside = fill ? scalar_narrow(n, value_load_single(n, fill), x->dtype)
                           : scalar_constant(n, x->dtype, n->opset < 11 ? node_real(n, "value", 0) : 0);
  return end_tensor(n, x->dtype, value_load_if(n, is_inside, x, &point, outside));
}

void import_pad(node *n) {
  value *x = n->inputs[0], *fill = node_optional_input_alike(n, 2);
  pad_mode mode = node_choice(n, "mode", (const char *const[]){"constant", "reflect", "edge", "wrap", NULL});
  value *listed = node_moved_list(n, "pads", 1, 11);
  if (!listed) node_fail(n, "its pads are missing");
  int_list axes =
      node_optional_input(n, 3) ? node_constant_ints(n, n->inputs[3]) : (int_list){x->shape.count, NULL};
  size_list pads = node_offsets(n, node_list(n, listed, 2 * axes.count));
  dim_list before = dims_repeat(size_of(n, 0), x->shape.count), after = before;
  for (int i = 0; i < axes.count; i++) {
    int axis = node_axis(n, axes.at ? axes.at[i] : i, x->shape.count);
    before.at[axis] = pads.at[i];
    after.at[axis] = pads.at[axes.count + i];
  }
  n->outputs[0] = pad_tensor(n, x, &before, &after, mode, fill && value_count(n, fill) ? fill : NULL);
}

void import_center_crop_pad(node *n) {
  value *x = n->inputs[0];
  int_list axes = node_ints(n, "axes");
  size_list sizes = node_sizes(n, node_list(n, node_input(n, 1), axes.at ? axes.count : x->shape.count));
  dim_list before = dims_repeat(size_of(n, 0), x->shape.count), after = before;
  for (int i = 0; i < sizes.count; i++) {
    int axis = node_axis(n, axes.at ? axes.at[i] : i, x->shape.count);
    const expr *growth = expr_sub(sizes.at[i], x->shape.at[axis]), *loss = expr_mul_int(growth, -1);
    before.at[axis] =
        expr_sub(expr_div_int(expr_max_int(growth, 0), 2), expr_div_int(expr_max_int(loss, 0), 2));
    after.at[axis] = expr_sub(growth, before.at[axis]);
  }
  n->outputs[0] = pad_tensor(n, x, &before, &after, PAD_CONSTANT, NULL);
}

void import_trilu(node *n) {
  value *x = n->inputs[0], *offset = node_optional_input(n, 1);
  node_expect_rank(n, x, 2, ONNX_MAX_RANK);
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *diagonal =
      scalar_of_index(n, expr_sub(point.at[point.count - 1], point.at[point.count - 2]), ONNX_INT64);
  ir_value *edge = offset ? scalar_convert(n, value_load_single(n, offset), offset->dtype, ONNX_INT64)
                          : scalar_like(n, diagonal, 0);
  ir_value *is_kept = node_int(n, "upper", 1) ? scalar_at_most(n, ONNX_INT64, edge, diagonal)
                                              : scalar_at_most(n, ONNX_INT64, diagonal, edge);
  ir_value *element = value_load_stored(n, x, &point);
  n->outputs[0] = end_tensor(n, x->dtype, build_select(n->b, is_kept, element, scalar_like(n, element, 0)));
}
