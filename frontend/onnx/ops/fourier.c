/* Fourier transforms, and the windows and mel filters that go with them. A short transform is a product with
 * a matrix of sines. A long one of length p * q is q transforms of length p, a twist, and p of length q. */
#include "frontend/onnx/ops/contraction.h"
#include "frontend/onnx/ops/conversions.h"

#include <math.h>

enum { REAL, IMAGINARY, PARTS, MAX_MATRIX_SIDE = 1024, MAX_TRIED_FACTOR = 1 << 16 };

/* sin(2 pi (steps / period + quarters / 4)). Folding the angle in integers keeps the zeros exact. */
static ir_value *sine_of_turns(node *n, const expr *steps, const expr *period, const expr *quarters,
                               onnx_dtype dtype) {
  const expr *angle = expr_add(expr_mul_int(steps, 4), expr_mul(period, expr_add_int(quarters, 1)));
  angle = expr_sub(expr_mod(angle, expr_mul_int(period, 4)), expr_mul_int(period, 2));
  angle = expr_sub(period, expr_max(angle, expr_mul_int(angle, -1)));
  ir_value *part = over(n, scalar_of_index(n, angle, dtype), scalar_of_index(n, period, dtype));
  return apply(n, OP_SIN, scaled(n, part, M_PI_2));
}

typedef struct transform {
  const expr *length;
  bool is_inverse;
  value *roots; /* [length, 4]: the sine of each step around the circle, at each quarter turn on */
} transform;

static transform make_transform(node *n, const expr *length, bool is_inverse) {
  onnx_dtype dtype = dtype_widened(n->inputs[0]->dtype);
  dim_list point = begin_tensor(n, &(dim_list){2, {length, size_of(n, 4)}});
  return (transform){length, is_inverse,
                     end_tensor(n, dtype, sine_of_turns(n, point.at[0], length, point.at[1], dtype))};
}

/* What a number's part `from` gives to part `to` when it is turned by `steps`. */
static ir_value *load_root(node *n, const transform *t, const expr *steps, const expr *from, const expr *to) {
  const expr *quarters = expr_add_int(t->is_inverse ? expr_sub(from, to) : expr_sub(to, from), 1);
  return value_load(n, t->roots, &(dim_list){2, {expr_mod(steps, t->length), expr_mod_int(quarters, 4)}});
}

/* From [rows, samples, parts] to [rows, bins, parts], where each sample turns `pace` steps per bin. */
static value *transform_directly(node *n, const transform *t, value *x, const expr *bins, const expr *parts,
                                 int64_t pace) {
  dim_list shape = {3, {x->shape.at[0], bins, parts}}, depth = dims_slice(&x->shape, 1, 3);
  if (depth.at[0]->min > MAX_MATRIX_SIDE) { /* the matrix would be too large to store */
    dim_list point = begin_tensor(n, &shape), from = begin_reduction(n, OP_ADDF, &depth);
    const expr *steps = expr_mul_int(expr_mul(from.at[0], point.at[1]), pace);
    ir_value *sample = value_load(n, x, &(dim_list){3, {point.at[0], from.at[0], from.at[1]}});
    ir_value *term = times(n, sample, load_root(n, t, steps, from.at[1], point.at[2]));
    return end_tensor(n, x->dtype, end_region_yielding(n->b, term));
  }
  core_space space = {0};
  space.groups[GROUP_ROWS] = dims_slice(&shape, 0, 1);
  space.groups[GROUP_COLUMNS] = dims_slice(&shape, 1, 3);
  space.groups[GROUP_DEPTH] = depth;
  contraction c = begin_contraction(n, &space, x->dtype);
  dim_list point = dims_concat(n, c.rows, &c.depth);
  contraction_yield(n, &c, value_load(n, x, &point));
  const expr *steps = expr_mul_int(expr_mul(c.depth.at[0], c.columns.at[0]), pace);
  contraction_yield(n, &c, load_root(n, t, steps, c.depth.at[1], c.columns.at[1]));
  point = dims_concat(n, c.rows, &c.columns);
  return end_contraction(n, &c, c.sum, &shape, &point);
}

/* Sample j1 * q + j2 reaches bin k2 * p + k1. */
static value *transform_in_two_steps(node *n, const transform *t, value *x, int64_t p, const expr *bins,
                                     const expr *parts) {
  int64_t q = t->length->constant / p;
  const expr *rows = x->shape.at[0], *two = size_of(n, PARTS);
  dim_list point = begin_tensor(n, &(dim_list){3, {expr_mul_int(rows, q), size_of(n, p), x->shape.at[2]}});
  const expr *sample = expr_add(expr_mul_int(point.at[1], q), expr_mod_int(point.at[0], q));
  value *y = end_view(n, x, &(dim_list){3, {expr_div_int(point.at[0], q), sample, point.at[2]}});
  y = transform_directly(n, t, y, size_of(n, p), two, q);

  point = begin_tensor(n, &(dim_list){3, {expr_mul_int(rows, p), size_of(n, q), two}});
  const expr *row = expr_add(expr_mul_int(expr_div_int(point.at[0], p), q), point.at[1]);
  const expr *bin = expr_mod_int(point.at[0], p);
  ir_value *terms[PARTS];
  for (int part = REAL; part < PARTS; part++) {
    ir_value *root = load_root(n, t, expr_mul(bin, point.at[1]), size_of(n, part), point.at[2]);
    terms[part] = times(n, root, value_load(n, y, &(dim_list){3, {row, bin, size_of(n, part)}}));
  }
  y = end_tensor(n, x->dtype, plus(n, terms[REAL], terms[IMAGINARY]));
  y = transform_directly(n, t, y, expr_ceil_div_int(bins, p), parts, p);

  point = begin_tensor(n, &(dim_list){3, {rows, bins, parts}});
  row = expr_add(expr_mul_int(point.at[0], p), expr_mod_int(point.at[1], p));
  return end_view(n, y, &(dim_list){3, {row, expr_div_int(point.at[1], p), point.at[2]}});
}

/* `x` is [rows, length, 1 or 2], of a type that arithmetic is done in. */
static value *transform_rows(node *n, value *x, const expr *bins, int parts, bool is_inverse) {
  transform t = make_transform(n, x->shape.at[1], is_inverse);
  int64_t factor = 1, length = expr_is_constant(t.length) ? t.length->constant : 0;
  for (int64_t p = 2; length > MAX_MATRIX_SIDE && p * p <= length && p <= MAX_TRIED_FACTOR; p++)
    if (length % p == 0) factor = p;
  return factor > 1 ? transform_in_two_steps(n, &t, x, factor, bins, size_of(n, parts))
                    : transform_directly(n, &t, x, bins, size_of(n, parts), 1);
}

static const expr *read_parts(node *n, const value *x, bool must_be_real) {
  const expr *parts = x->shape.at[x->shape.count - 1];
  if (must_be_real)
    return size_require_equal(n, parts, size_of(n, 1), "the last size of a real signal and 1");
  size_require(n, expr_min(expr_add_int(parts, -1), expr_sub(size_of(n, PARTS), parts)),
               "the last size of a signal must be 1 or 2");
  return parts;
}

static const expr *require_positive(node *n, const expr *size, const char *what) {
  size_require(n, expr_add_int(size, -1), arena_format(n->pool, "%s must be positive", what));
  return size;
}

static const expr *half_spectrum(const expr *length) { return expr_add_int(expr_div_int(length, 2), 1); }

/* The signals along `axis` as rows, cut or padded to `length`. In half a spectrum, each bin but the first and
 * the middle one also stands for its mirror image. */
static value *gather_signals(node *n, value *x, int axis, const expr *length, bool is_half_spectrum) {
  uint32_t others = axis_range(0, x->shape.count - 1) & ~axis_range(axis, axis + 1);
  dim_list rows = dims_pick(&x->shape, others);
  dim_list shape = {3, {dim_list_product(n->b->context, &rows), length, x->shape.at[x->shape.count - 1]}};
  dim_list point = begin_tensor(n, &shape), row = dim_list_delinearize(&rows, point.at[0]);
  dim_list source = dims_replace(dims_repeat(point.at[2], x->shape.count), others, &row);
  const expr *sample = source.at[axis] = point.at[1];
  ir_value *is_given = build_less(n->b, sample, x->shape.at[axis]);
  if (is_half_spectrum) is_given = build_and(n->b, is_given, build_less(n->b, sample, half_spectrum(length)));
  ir_value *element =
      scalar_widen(n, value_load_if(n, is_given, x, &source, scalar_constant(n, x->dtype, 0)));
  if (is_half_spectrum) {
    ir_value *has_image =
        scalar_is_within(n, NULL, expr_add_int(sample, -1), expr_div_int(expr_add_int(length, -1), 2));
    element = build_select(n->b, has_image, scaled(n, element, 2), element);
  }
  return end_tensor(n, dtype_widened(x->dtype), element);
}

static int read_signal_axis(node *n) {
  value *given = node_optional_input(n, 2);
  int64_t axis = n->opset < 20 ? node_int(n, "axis", 1) : given ? node_constant_int(n, given) : -2;
  int rank = n->inputs[0]->shape.count;
  if (node_axis(n, axis, rank) == rank - 1) node_fail(n, "the last axis holds real and imaginary parts");
  return node_axis(n, axis, rank);
}

void import_dft(node *n) {
  value *x = n->inputs[0], *given_length = node_optional_input(n, 1);
  node_expect_rank(n, x, 2, ONNX_MAX_RANK);
  int axis = read_signal_axis(n), last = x->shape.count - 1;
  bool is_inverse = node_int(n, "inverse", 0), is_one_sided = node_int(n, "onesided", 0);
  bool gives_reals = is_inverse && is_one_sided;
  read_parts(n, x, is_one_sided && !is_inverse);
  const expr *length = gives_reals ? expr_mul_int(expr_add_int(x->shape.at[axis], -1), 2) : x->shape.at[axis];
  length = require_positive(n, given_length ? node_size(n, given_length) : length, "the length");
  dim_list shape = x->shape;
  shape.at[axis] = is_one_sided && !is_inverse ? half_spectrum(length) : length;
  shape.at[last] = size_of(n, gives_reals ? 1 : PARTS);
  value *y = transform_rows(n, gather_signals(n, x, axis, length, gives_reals), shape.at[axis],
                            gives_reals ? 1 : PARTS, is_inverse);

  uint32_t others = axis_range(0, last) & ~axis_range(axis, axis + 1);
  dim_list point = begin_tensor(n, &shape), rows = dims_pick(&shape, others), row = dims_pick(&point, others);
  const expr *number = expr_linearize(&n->b->context->exprs, row.at, rows.at, rows.count);
  ir_value *element = value_load(n, y, &(dim_list){3, {number, point.at[axis], point.at[last]}});
  if (is_inverse) element = over(n, element, scalar_of_index(n, length, y->dtype));
  n->outputs[0] = end_tensor(n, x->dtype, element);
}

void import_stft(node *n) {
  value *x = n->inputs[0], *window = node_optional_input_alike(n, 2),
        *given_length = node_optional_input(n, 3);
  node_expect_rank(n, x, 2, 3);
  if (x->shape.count == 2)
    x = value_reshaped(n, x, &(dim_list){3, {x->shape.at[0], x->shape.at[1], size_of(n, 1)}});
  if (window) node_expect_rank(n, window, 1, 1);
  const expr *step = require_positive(n, node_size(n, node_input(n, 1)), "frame_step");
  const expr *length = given_length ? node_size(n, given_length)
                       : window     ? window->shape.at[0]
                                    : x->shape.at[1];
  if (window)
    length = size_require_equal(n, length, window->shape.at[0], "frame_length and the window's size");
  require_positive(n, length, "frame_length");
  size_require(n, expr_sub(x->shape.at[1], length), "a frame is longer than the signal");
  const expr *frames = expr_add_int(expr_div(expr_sub(x->shape.at[1], length), step), 1);
  const expr *bins = node_int(n, "onesided", 1) ? half_spectrum(length) : length;

  dim_list shape = {3, {expr_mul(x->shape.at[0], frames), length, read_parts(n, x, false)}};
  dim_list point = begin_tensor(n, &shape), tap = dims_of(point.at[1]);
  const expr *sample = expr_add(expr_mul(expr_mod(point.at[0], frames), step), point.at[1]);
  ir_value *element = value_load(n, x, &(dim_list){3, {expr_div(point.at[0], frames), sample, point.at[2]}});
  if (window) element = times(n, element, value_load(n, window, &tap));
  value *y = transform_rows(n, end_tensor(n, dtype_widened(x->dtype), element), bins, PARTS, false);
  y = value_reshaped(n, y, &(dim_list){4, {x->shape.at[0], frames, bins, size_of(n, PARTS)}});
  n->outputs[0] = value_converted(n, y, x->dtype);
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

void import_window(node *n) {
  const cosine_sum window = read_window(n);
  const double *weights = window.weights;
  dim_list shape = dims_of(size_require_valid(n, node_size(n, n->inputs[0])));
  const expr *period = expr_max_int(expr_add_int(shape.at[0], node_int(n, "periodic", 1) ? 0 : -1), 1);
  onnx_dtype dtype = node_dtype(n, "output_datatype", ONNX_FLOAT);
  onnx_dtype real = dtype == ONNX_DOUBLE ? ONNX_DOUBLE : ONNX_FLOAT;
  const expr *position = begin_tensor(n, &shape).at[0];
  ir_value *sum = scalar_constant(n, real, weights[0]);
  for (int i = 1; i < 3 && weights[i] != 0; i++)
    sum =
        plus(n, sum,
             scaled(n, sine_of_turns(n, expr_mul_int(position, i), period, size_of(n, 1), real), weights[i]));
  n->outputs[0] = end_tensor(n, dtype, scalar_convert(n, sum, real, dtype));
}

static ir_value *load_double(node *n, int position) {
  value *v = node_input(n, position);
  return scalar_convert(n, value_load_single(n, v), v->dtype, ONNX_DOUBLE);
}

/* The bins at which the triangles start, peak and end. They are evenly spaced in log(1 + hertz / 700). */
static value *mel_corners(node *n, const expr *bands, const expr *length) {
  enum { SAMPLE_RATE = 2, LOWER_EDGE, UPPER_EDGE, BREAK_HERTZ = 700 };
  dim_list shape = dims_of(expr_add_int(bands, 2)), point = begin_tensor(n, &shape);
  ir_value *low = apply(n, OP_LOG1P, scaled(n, load_double(n, LOWER_EDGE), 1.0 / BREAK_HERTZ));
  ir_value *high = apply(n, OP_LOG1P, scaled(n, load_double(n, UPPER_EDGE), 1.0 / BREAK_HERTZ));
  ir_value *step = over(n, minus(n, high, low), scalar_of_index(n, shape.at[0], ONNX_DOUBLE));
  ir_value *pitch = plus(n, low, times(n, step, scalar_of_index(n, point.at[0], ONNX_DOUBLE)));
  ir_value *hertz = scaled(n, apply(n, OP_EXPM1, pitch), BREAK_HERTZ);
  ir_value *bin = times(n, hertz, scalar_of_index(n, expr_add_int(length, 1), ONNX_DOUBLE));
  return end_tensor(n, ONNX_DOUBLE, apply(n, OP_FLOOR, over(n, bin, load_double(n, SAMPLE_RATE))));
}

void import_mel_weight_matrix(node *n) {
  const expr *bands = size_require_valid(n, node_size(n, n->inputs[0]));
  const expr *length = size_require_valid(n, node_size(n, node_input(n, 1)));
  onnx_dtype dtype = node_dtype(n, "output_datatype", ONNX_FLOAT);
  value *corners = mel_corners(n, bands, length);
  dim_list point = begin_tensor(n, &(dim_list){2, {half_spectrum(length), bands}});
  ir_value *at[3], *bin = scalar_of_index(n, point.at[0], ONNX_DOUBLE);
  for (int i = 0; i < 3; i++) at[i] = value_load(n, corners, &(dim_list){1, {expr_add_int(point.at[1], i)}});
  ir_value *foot = build_select(n->b, scalar_less(n, ONNX_DOUBLE, bin, at[1]), at[0], at[2]);
  ir_value *span = clamped(n, apply(n, OP_ABSF, minus(n, foot, at[1])), 1, INFINITY);
  ir_value *height = over(n, minus(n, span, apply(n, OP_ABSF, minus(n, bin, at[1]))), span);
  n->outputs[0] = end_tensor(n, dtype, scalar_convert(n, clamped(n, height, 0, 1), ONNX_DOUBLE, dtype));
}
