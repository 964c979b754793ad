/* Fourier transforms, and the windows and mel filters that go with them. */
#include "frontend/tensor/fourier.h"
#include "frontend/onnx/node.h"

#include <math.h>

static const expr *read_parts(builder *t, const value *x, bool must_be_real) {
  const expr *parts = x->shape.at[x->shape.count - 1];
  if (must_be_real)
    return size_require_equal(t, parts, size_of(t, 1), "the last size of a real signal and 1");
  size_require(t, expr_min(expr_add_int(parts, -1), expr_sub(size_of(t, COMPLEX_PARTS), parts)),
               "the last size of a signal must be 1 or 2");
  return parts;
}

static const expr *require_positive(builder *t, const expr *size, const char *what) {
  size_require(t, expr_add_int(size, -1), arena_format(t->pool, "%s must be positive", what));
  return size;
}

/* The signals along `axis` as rows, cut or padded to `length`. In half a spectrum, each bin but the first and
 * the middle one also stands for its mirror image. */
static value *gather_signals(builder *t, value *x, int axis, const expr *length, bool is_half_spectrum) {
  uint32_t others = axis_range(0, x->shape.count - 1) & ~axis_bit(axis);
  dim_list rows = dims_pick(&x->shape, others);
  dim_list shape = {3, {size_product(t, &rows), length, x->shape.at[x->shape.count - 1]}};
  dim_list point = begin_tensor(t, &shape), row = dim_list_delinearize(&rows, point.at[0]);
  dim_list source = dims_replace(dims_repeat(point.at[2], x->shape.count), others, &row);
  const expr *sample = source.at[axis] = point.at[1];
  ir_value *is_given = build_less(t->b, sample, x->shape.at[axis]);
  if (is_half_spectrum) is_given = build_and(t->b, is_given, build_less(t->b, sample, half_spectrum(length)));
  ir_value *element = scalar_widen(t, value_load_or_0(t, is_given, x, &source));
  if (is_half_spectrum) {
    ir_value *has_image =
        scalar_is_within(t, NULL, expr_add_int(sample, -1), expr_div_int(expr_add_int(length, -1), 2));
    element = build_select(t->b, has_image, scaled(t, element, 2), element);
  }
  return end_tensor(t, dtype_widened(x->dtype), element);
}

static int read_signal_axis(builder *t, node *n) {
  value *given = node_optional_input(n, 2);
  int64_t axis = n->opset < 20 ? node_int(n, "axis", 1) : given ? node_constant_int(n, given) : -2;
  int rank = n->inputs[0]->shape.count;
  if (checked_axis(t, axis, rank) == rank - 1) op_fail(t, "the last axis holds real and imaginary parts");
  return checked_axis(t, axis, rank);
}

value *import_dft(builder *t, node *n) {
  value *x = n->inputs[0], *given_length = node_optional_input(n, 1);
  value_expect_ranks(t, x, 2, MAX_RANK);
  int axis = read_signal_axis(t, n), last = x->shape.count - 1;
  bool is_inverse = node_int(n, "inverse", 0), is_one_sided = node_int(n, "onesided", 0);
  bool gives_reals = is_inverse && is_one_sided;
  read_parts(t, x, is_one_sided && !is_inverse);
  const expr *length = gives_reals ? expr_mul_int(expr_add_int(x->shape.at[axis], -1), 2) : x->shape.at[axis];
  length = require_positive(t, given_length ? node_size(n, given_length) : length, "the length");
  dim_list shape = x->shape;
  shape.at[axis] = is_one_sided && !is_inverse ? half_spectrum(length) : length;
  shape.at[last] = size_of(t, gives_reals ? 1 : COMPLEX_PARTS);
  value *y = compute_fourier_rows(t, gather_signals(t, x, axis, length, gives_reals), shape.at[axis],
                                  gives_reals ? 1 : COMPLEX_PARTS, is_inverse);

  uint32_t others = axis_range(0, last) & ~axis_bit(axis);
  dim_list point = begin_tensor(t, &shape), rows = dims_pick(&shape, others), row = dims_pick(&point, others);
  const expr *number = point_number(t, &row, &rows);
  ir_value *element = value_load(t, y, &(dim_list){3, {number, point.at[axis], point.at[last]}});
  if (is_inverse) element = over(t, element, scalar_of_index(t, length, y->dtype));
  return end_tensor(t, x->dtype, element);
}

value *import_stft(builder *t, node *n) {
  value *x = n->inputs[0], *taper = node_optional_input_alike(n, 2),
        *given_length = node_optional_input(n, 3);
  value_expect_ranks(t, x, 2, 3);
  if (x->shape.count == 2)
    x = value_reshaped(t, x, &(dim_list){3, {x->shape.at[0], x->shape.at[1], size_of(t, 1)}});
  if (taper) value_expect_rank(t, taper, 1);
  const expr *step = require_positive(t, node_size(n, node_input(n, 1)), "frame_step");
  const expr *length = given_length ? node_size(n, given_length)
                       : taper      ? taper->shape.at[0]
                                    : x->shape.at[1];
  if (taper) length = size_require_equal(t, length, taper->shape.at[0], "frame_length and the window's size");
  require_positive(t, length, "frame_length");
  size_require(t, expr_sub(x->shape.at[1], length), "a frame is longer than the signal");
  const expr *frames = expr_add_int(expr_div(expr_sub(x->shape.at[1], length), step), 1);
  const expr *bins = node_int(n, "onesided", 1) ? half_spectrum(length) : length;

  dim_list shape = {3, {expr_mul(x->shape.at[0], frames), length, read_parts(t, x, false)}};
  dim_list point = begin_tensor(t, &shape), tap = dims_of(point.at[1]);
  const expr *sample = expr_add(expr_mul(expr_mod(point.at[0], frames), step), point.at[1]);
  ir_value *element = value_load(t, x, &(dim_list){3, {expr_div(point.at[0], frames), sample, point.at[2]}});
  if (taper) element = times(t, element, value_load(t, taper, &tap));
  value *y =
      compute_fourier_rows(t, end_tensor(t, dtype_widened(x->dtype), element), bins, COMPLEX_PARTS, false);
  y = value_reshaped(t, y, &(dim_list){4, {x->shape.at[0], frames, bins, size_of(t, COMPLEX_PARTS)}});
  return value_converted(t, y, x->dtype);
}

typedef struct cosine_sum {
  double weights[3];
} cosine_sum;

static cosine_sum read_window(node *n) {
  if (n->kind == KIND_HannWindow) return (cosine_sum){{0.5, -0.5}};
  if (n->kind == KIND_BlackmanWindow) return (cosine_sum){{0.42, -0.5, 0.08}};
  if (n->opset < 29) return (cosine_sum){{25.0 / 46, -21.0 / 46}};
  return (cosine_sum){{node_real(n, "alpha", 0.54F), -node_real(n, "beta", 0.46F)}};
}

value *import_window(builder *t, node *n) {
  const cosine_sum terms = read_window(n);
  const double *weights = terms.weights;
  dim_list shape = dims_of(size_require_valid(t, node_size(n, n->inputs[0])));
  const expr *period = expr_max_int(expr_add_int(shape.at[0], node_int(n, "periodic", 1) ? 0 : -1), 1);
  data_type dtype = node_dtype(n, "output_datatype", DTYPE_F32);
  data_type real = dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
  const expr *position = begin_tensor(t, &shape).at[0];
  ir_value *sum = scalar_constant(t, real, weights[0]);
  for (int i = 1; i < 3 && weights[i] != 0; i++)
    sum =
        plus(t, sum,
             scaled(t, sine_of_turns(t, expr_mul_int(position, i), period, size_of(t, 1), real), weights[i]));
  return end_tensor(t, dtype, scalar_convert(t, sum, real, dtype));
}

static ir_value *load_double(builder *t, node *n, int position) {
  value *v = node_input(n, position);
  return scalar_convert(t, value_load_single(t, v), v->dtype, DTYPE_F64);
}

/* The bins at which the triangles start, peak and end. They are evenly spaced in log(1 + hertz / 700). */
static value *mel_corners(builder *t, node *n, const expr *bands, const expr *length) {
  enum { SAMPLE_RATE = 2, LOWER_EDGE, UPPER_EDGE, BREAK_HERTZ = 700 };
  dim_list shape = dims_of(expr_add_int(bands, 2)), point = begin_tensor(t, &shape);
  ir_value *low = apply(t, OP_LOG1P, scaled(t, load_double(t, n, LOWER_EDGE), 1.0 / BREAK_HERTZ));
  ir_value *high = apply(t, OP_LOG1P, scaled(t, load_double(t, n, UPPER_EDGE), 1.0 / BREAK_HERTZ));
  ir_value *step = over(t, minus(t, high, low), scalar_of_index(t, shape.at[0], DTYPE_F64));
  ir_value *pitch = plus(t, low, times(t, step, scalar_of_index(t, point.at[0], DTYPE_F64)));
  ir_value *hertz = scaled(t, apply(t, OP_EXPM1, pitch), BREAK_HERTZ);
  ir_value *bin = times(t, hertz, scalar_of_index(t, expr_add_int(length, 1), DTYPE_F64));
  return end_tensor(t, DTYPE_F64, apply(t, OP_FLOOR, over(t, bin, load_double(t, n, SAMPLE_RATE))));
}

value *import_mel_weight_matrix(builder *t, node *n) {
  const expr *bands = size_require_valid(t, node_size(n, n->inputs[0]));
  const expr *length = size_require_valid(t, node_size(n, node_input(n, 1)));
  data_type dtype = node_dtype(n, "output_datatype", DTYPE_F32);
  value *corners = mel_corners(t, n, bands, length);
  dim_list point = begin_tensor(t, &(dim_list){2, {half_spectrum(length), bands}});
  ir_value *at[3], *bin = scalar_of_index(t, point.at[0], DTYPE_F64);
  for (int i = 0; i < 3; i++) at[i] = value_load_item(t, corners, expr_add_int(point.at[1], i));
  ir_value *foot = build_select(t->b, scalar_less(t, DTYPE_F64, bin, at[1]), at[0], at[2]);
  ir_value *span = clamped(t, apply(t, OP_ABSF, minus(t, foot, at[1])), 1, INFINITY);
  ir_value *height = over(t, minus(t, span, apply(t, OP_ABSF, minus(t, bin, at[1]))), span);
  return end_tensor(t, dtype, scalar_convert(t, clamped(t, height, 0, 1), DTYPE_F64, dtype));
}
