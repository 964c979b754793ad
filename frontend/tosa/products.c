/* Matrix products, convolutions, pools and Fourier transforms. TOSA's images have their channels last, and
 * frontend/tensor's have them second. The transposes between the two are views, which cost nothing. */
#include "frontend/tensor/products.h"
#include "frontend/tensor/fourier.h"
#include "frontend/tensor/movement.h"
#include "frontend/tensor/read_back.h"
#include "frontend/tosa/ops.h"

enum { INPUT, WEIGHTS, BIAS, INPUT_ZERO, WEIGHT_ZERO };

static value *channels_second(builder *t, value *x, int spatial_rank) {
  value_expect_rank(t, x, spatial_rank + 2);
  return value_with_axis_moved(t, x, spatial_rank + 1, 1);
}

static value *channels_last(builder *t, value *x) {
  return value_with_axis_moved(t, x, 1, x->shape.count - 1);
}

static dim_list spatial_sizes(const value *x) { return dims_slice(&x->shape, 2, x->shape.count); }

/* The padding's attribute has the amounts before and after each axis in turn. */
static window read_window(node *n, const value *x, dim_list kernel, const char *padding, int64_t least) {
  const int rank = kernel.count;
  const dim_list amounts = sizes_in_attr(n, padding, 2 * rank, least);
  const uint32_t even = 0x55555555;
  return (window){.input = spatial_sizes(x),
                  .kernel = kernel,
                  .output = kernel,
                  .strides = sizes_in_attr(n, "stride", rank, 1),
                  .dilations = find_attr(n, "dilation") ? sizes_in_attr(n, "dilation", rank, 1)
                                                        : dims_repeat(size_of(n->t, 1), rank),
                  .before = dims_pick(&amounts, even),
                  .after = dims_pick(&amounts, ~even)};
}

value *tosa_matmul(builder *t, node *n) {
  value *lhs = operand_less_zero(n, 0, 2, result_dtype(n));
  return compute_matmul(t, lhs, operand_less_zero(n, 1, 3, result_dtype(n)));
}

static value *image_of(node *n, int spatial_rank) {
  return channels_second(n->t, operand_less_zero(n, INPUT, INPUT_ZERO, result_dtype(n)), spatial_rank);
}

static value *weights_of(node *n) { return operand_less_zero(n, WEIGHTS, WEIGHT_ZERO, result_dtype(n)); }

/* It may have one element for all the channels. */
static value *bias_of(node *n, const expr *channels) {
  const dim_list shape = dims_of(channels);
  value *bias = value_converted(n->t, operand_at(n, BIAS), result_dtype(n));
  shape_require_broadcast(n->t, &bias->shape, &shape);
  return shapes_are_equal(&bias->shape, &shape) ? bias : value_broadcast(n->t, bias, &shape);
}

static value *convolve(builder *t, node *n, value *x, value *weights, int64_t groups) {
  const window w = read_window(n, x, spatial_sizes(weights), "pad", 0);
  return channels_last(t, compute_convolution(t, x, weights, bias_of(n, weights->shape.at[0]), &w, groups));
}

value *tosa_convolution(builder *t, node *n) {
  value *x = image_of(n, n->op->row->detail);
  return convolve(t, n, x, channels_second(t, weights_of(n), n->op->row->detail), 1);
}

/* Its weights are [height, width, channels, outputs for each]. */
value *tosa_depthwise_convolution(builder *t, node *n) {
  value *x = image_of(n, 2), *weights = weights_of(n);
  value_expect_rank(t, weights, 4);
  const expr *const *size = weights->shape.at;
  if (!expr_is_constant(size[2])) refuse_open_size(t, size[2], "the number of channels, %s, must be fixed");
  if (size[2]->constant < 1) op_fail(t, "its weights have no channels");
  weights = value_reshaped(t, weights,
                           &(dim_list){4, {size[0], size[1], size_of(t, 1), expr_mul(size[2], size[3])}});
  return convolve(t, n, x, value_transposed(t, weights, (int[]){3, 2, 0, 1}), size[2]->constant);
}

/* Its padding enlarges the result. */
value *tosa_transposed_convolution(builder *t, node *n) {
  value *x = image_of(n, 2), *weights = weights_of(n);
  value_expect_rank(t, weights, 4);
  weights = value_transposed(t, weights, (int[]){3, 0, 1, 2});
  window w = read_window(n, x, spatial_sizes(weights), "out_pad", INT32_MIN);
  for (int i = 0; i < 2; i++) {
    w.before.at[i] = expr_mul_int(w.before.at[i], -1);
    w.after.at[i] = expr_mul_int(w.after.at[i], -1);
    const expr *whole =
        expr_add(expr_mul(expr_add_int(w.input.at[i], -1), w.strides.at[i]), window_span(&w, i));
    w.output.at[i] = expr_sub(whole, expr_add(w.before.at[i], w.after.at[i]));
  }
  return channels_last(
      t, compute_transposed_convolution(t, x, weights, bias_of(n, weights->shape.at[1]), &w, 1));
}

static window slide_pool(node *n, const value *x) {
  window w = read_window(n, x, sizes_in_attr(n, "kernel", 2, 1), "pad", 0);
  for (int i = 0; i < 2; i++)
    if (expr_max(w.before.at[i], w.after.at[i])->constant >= w.kernel.at[i]->constant)
      op_fail(n->t, "its padding must be smaller than its kernel");
  window_slide(n->t, &w, false);
  return w;
}

value *tosa_max_pool(builder *t, node *n) {
  value *x = channels_second(t, comparable_of(n, operand_at(n, 0), COMBINE_MAX), 2);
  const window w = slide_pool(n, x);
  return of_comparable(t, channels_last(t, compute_pool(t, x, &w, POOL_MAX, 0)), operand_at(n, 0)->dtype);
}

/* For each window, 1 / count as a shift, or as the multiplier of 31 bits that goes with it. */
static value *reciprocal_counts(builder *t, const window *w, bool gives_shifts) {
  enum { BITS = 30 };
  const dim_list shape = dims_concat(t, dims_repeat(size_of(t, 1), 2), &w->output),
                 point = begin_tensor(t, &shape);
  ir_value *count = scalar_i64(t, window_tap_count(t, w, &point, false));
  ir_value *zeros =
      scalar_count_leading_zeros(t, build_binary(t->b, OP_SUBI, count, scalar_like(t, count, 1)));
  ir_value *width = build_binary(t->b, OP_SUBI, scalar_like(t, count, 64), zeros);
  if (gives_shifts)
    return end_tensor(t, DTYPE_I64, build_binary(t->b, OP_ADDI, width, scalar_like(t, count, BITS)));
  ir_value *whole = build_binary(t->b, OP_SHLI, scalar_like(t, count, (1 << BITS) + 1), width);
  return end_tensor(t, DTYPE_I64, build_binary(t->b, OP_DIVUI, whole, count));
}

static value *average_integers(builder *t, node *n, value *x, const window *w) {
  const data_type dtype = operand_at(n, 0)->dtype;
  value *sums = compute_pool(t, x, w, POOL_SUM, 0);
  value *multipliers = reciprocal_counts(t, w, false), *shifts = reciprocal_counts(t, w, true);
  const dim_list point = begin_tensor(t, &sums->shape);
  ir_value *sum = value_load_as(t, sums, &point, DTYPE_I64);
  ir_value *multiplier = value_load_broadcast(t, multipliers, &sums->shape, &point);
  ir_value *mean =
      fixed_point_scaled(t, sum, multiplier, value_load_broadcast(t, shifts, &sums->shape, &point), false);
  return end_tensor(t, dtype, saturated_sum(t, mean, load_single_integer(t, operand_at(n, 2)), dtype));
}

value *tosa_average_pool(builder *t, node *n) {
  const data_type dtype = operand_at(n, 0)->dtype;
  const data_type working = dtype_is_float(dtype) ? dtype : dtype_is_coded(dtype) ? DTYPE_F32 : DTYPE_I32;
  value *x = channels_second(t, operand_less_zero(n, 0, 1, working), 2);
  const window w = slide_pool(n, x);
  if (working == DTYPE_I32) return channels_last(t, average_integers(t, n, x, &w));
  return of_comparable(t, channels_last(t, compute_pool(t, x, &w, POOL_MEAN, 0)), dtype);
}

/* Transforms axis 2 of [batch, rows, length, parts], and then swaps it with axis 1. */
static value *transform_and_swap(builder *t, value *x, const expr *bins, bool is_inverse) {
  const expr *const *size = x->shape.at;
  x = value_reshaped(t, x, &(dim_list){3, {expr_mul(size[0], size[1]), size[2], size[3]}});
  x = compute_fourier_rows(t, x, bins, COMPLEX_PARTS, is_inverse);
  x = value_reshaped(t, x, &(dim_list){4, {size[0], size[1], bins, size_of(t, COMPLEX_PARTS)}});
  return value_with_axis_moved(t, x, 2, 1);
}

/* A real signal has one operand, and gives half a spectrum. */
value *tosa_fourier(builder *t, node *n) {
  const data_type dtype = operand_at(n, 0)->dtype;
  value *parts[COMPLEX_PARTS];
  for (int i = 0; i < n->operand_count; i++) {
    value_expect_rank(t, operand_alike(n, i, 0), 3);
    dim_list shape = operand_at(n, i)->shape;
    dims_append(t, &shape, size_of(t, 1));
    parts[i] = value_reshaped(t, value_converted(t, operand_at(n, i), dtype_widened(dtype)), &shape);
  }
  value *x = value_concatenated(t, parts, n->operand_count, 3);
  const expr *height = x->shape.at[1], *width = x->shape.at[2];
  size_require(t, expr_add_int(expr_min(height, width), -1), "the signal is empty");
  const bool is_inverse = read_int(n, find_attr(n, "inverse"), 0);
  x = transform_and_swap(t, x, n->operand_count == 1 ? half_spectrum(width) : width, is_inverse);
  x = value_converted(t, transform_and_swap(t, x, height, is_inverse), dtype);
  n->results[IMAGINARY] = value_at(t, x, 3, size_of(t, IMAGINARY));
  return value_at(t, x, 3, size_of(t, REAL));
}
