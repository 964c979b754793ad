/* The ops on tensors that are quantized to whole elements. Their products are summed in int32. */
#include "frontend/onnx/node.h"
#include "frontend/tensor/quantize.h"

#include <string.h>

static const float_rounding saturating = {0};

/* From the input at `position`, which is the scale, and the next. */
static quantization read_quantization(node *n, int position, int64_t axis) {
  return (quantization){node_input(n, position), node_optional_input(n, position + 1), .axis = axis};
}

static quantization read_blocked_quantization(node *n) {
  quantization q = read_quantization(n, 1, node_int(n, "axis", 1));
  q.block_size = node_int(n, "block_size", 0);
  return q;
}

/* A scale that is a power of two names no type to compute in. */
static data_type real_dtype(const quantization *q) {
  return q->scale->dtype == DTYPE_E8M0 ? DTYPE_F32 : q->scale->dtype;
}

value *import_quantize(builder *t, node *n) {
  quantization q = read_blocked_quantization(n);
  data_type dtype = node_dtype(n, "output_dtype", q.zero ? q.zero->dtype : DTYPE_U8);
  data_type precision = node_dtype(n, "precision", real_dtype(&q));
  if (dtype_widened(precision) != DTYPE_F32)
    op_refuse(t, "dividing in %s is not supported", dtype_name(precision));
  float_rounding rounding = {.overflows = !node_int(n, "saturate", 1)};
  return value_quantized(t, n->inputs[0], q, dtype, precision, rounding);
}

value *import_dequantize(builder *t, node *n) {
  quantization q = read_blocked_quantization(n);
  node_optional_input_alike(n, 2);
  return value_dequantized(t, n->inputs[0], q, node_dtype(n, "output_dtype", real_dtype(&q)));
}

value *import_dynamic_quantize(builder *t, node *n) {
  quantization q = quantization_of_range(t, n->inputs[0]);
  n->outputs[1] = q.scale;
  n->outputs[2] = q.zero;
  return value_quantized(t, n->inputs[0], q, DTYPE_U8, DTYPE_F32, saturating);
}

static bool is_convolution(const node *n) {
  return n->kind == KIND_ConvInteger || n->kind == KIND_QLinearConv;
}

static value *integer_bias(builder *t, node *n, int position) {
  value *bias = node_optional_input(n, position);
  if (bias && bias->dtype != DTYPE_I32) op_fail(t, "its bias must be int32");
  return bias;
}

/* The zero points of a matrix product go with its rows and columns, and a convolution's with its filters. */
static value *integer_product(builder *t, node *n, value *lhs, value *lhs_zero, value *rhs, value *rhs_zero,
                              value *bias) {
  lhs = value_less_zero_points(t, lhs, (quantization){.zero = lhs_zero, .axis = is_convolution(n) ? 1 : -2});
  rhs = value_less_zero_points(t, rhs, (quantization){.zero = rhs_zero, .axis = is_convolution(n) ? 0 : -1});
  return is_convolution(n) ? node_convolve(t, n, lhs, rhs, bias) : compute_matmul(t, lhs, rhs);
}

value *import_integer_product(builder *t, node *n) {
  return integer_product(t, n, n->inputs[0], node_optional_input(n, 2), node_input(n, 1),
                         node_optional_input(n, 3), NULL);
}

value *import_quantized_product(builder *t, node *n) {
  for (int i = 0; i < 8; i++) node_input(n, i);
  value *sums =
      integer_product(t, n, n->inputs[0], n->inputs[2], n->inputs[3], n->inputs[5], integer_bias(t, n, 8));
  int rows = is_convolution(n) ? 1 : -2, columns = is_convolution(n) ? 1 : -1;
  return value_rescaled(t, sums, 1, read_quantization(n, 1, rows), read_quantization(n, 4, columns),
                        read_quantization(n, 6, rows), n->inputs[7]->dtype);
}

value *import_quantized_gemm(builder *t, node *n) {
  gemm form = {node_int(n, "transA", 0), node_int(n, "transB", 0), 1, 1};
  value_expect_rank(t, n->inputs[0], 2);
  quantization lhs = read_quantization(n, 1, form.flips_lhs), rhs = read_quantization(n, 4, !form.flips_rhs);
  value *rows = value_less_zero_points(t, n->inputs[0], lhs),
        *columns = value_less_zero_points(t, node_input(n, 3), rhs);
  value *sums = compute_gemm(t, rows, columns, integer_bias(t, n, 6), form);
  lhs.axis = 0;
  rhs.axis = 1;
  quantization result = node_optional_input(n, 7) ? read_quantization(n, 7, 0) : (quantization){0};
  data_type dtype = !result.scale ? DTYPE_F32 : result.zero ? result.zero->dtype : n->inputs[0]->dtype;
  return value_rescaled(t, sums, node_real(n, "alpha", 1), lhs, rhs, result, dtype);
}

static data_type real_product_dtype(builder *t, const quantization *rhs, const value *bias) {
  data_type dtype = rhs->scale->dtype;
  if (dtype_widened(dtype) != DTYPE_F32 || (bias && bias->dtype != dtype))
    op_fail(t, "its scales and its bias must be float32 or float16");
  return dtype;
}

/* Both scales broadcast to the result. */
value *import_matmul_integer_to_float(builder *t, node *n) {
  quantization lhs = {node_input(n, 2), node_optional_input(n, 4), .axis = -1};
  quantization rhs = {node_input(n, 3), node_optional_input(n, 5), .axis = -1};
  value *bias = node_optional_input(n, 6);
  data_type dtype = real_product_dtype(t, &rhs, bias);
  return value_plus(t, compute_quantized_matmul(t, n->inputs[0], lhs, node_input(n, 1), rhs, dtype), bias);
}

value *import_dynamic_quantize_matmul(builder *t, node *n) {
  quantization rhs = read_quantization(n, 2, -1);
  value *bias = node_optional_input(n, 4);
  data_type dtype = real_product_dtype(t, &rhs, bias);
  return value_plus(t, compute_dynamic_matmul(t, n->inputs[0], node_input(n, 1), rhs, dtype), bias);
}

/* The op on floats that a QLinear op stands for, and its opset. */
static void become_float_op(node *n) {
  n->kind = onnx_find_op("", onnx_op_table[n->kind].name + strlen("QLinear"), NEWEST_OPSET);
  n->opset = n->kind == KIND_Softmax ? node_required_int(n, "opset") : 13;
  if (!node_attribute(n, "axis", ATTRIBUTE_INT)) n->opset = 13; /* whose Softmax takes the last axis */
}

/* Each operand is followed by its scale and its zero point. The result's come last, or for Concat first. */
value *import_through_dequantizing(builder *t, node *n) {
  node real = *n;
  become_float_op(&real);
  bool is_concat = real.kind == KIND_Concat,
       is_pool = real.kind == KIND_AveragePool || real.kind == KIND_GlobalAveragePool;
  bool has_channels_last = is_pool && node_int(n, "channels_last", 0);
  int first = is_concat ? 2 : real.kind == KIND_Where,
      end = is_concat ? n->input_count : onnx_op_table[n->kind].max_inputs - 2;
  data_type dtype = node_input(n, first)->dtype;
  real.inputs = ARENA_NEW(t->pool, value *, (size_t)end);
  real.input_count = 0;
  if (real.kind == KIND_Where) real.inputs[real.input_count++] = n->inputs[0];
  for (int i = first; i < end; i += 3) {
    value *x = node_input(n, i);
    value_expect_integers(t, x);
    x = value_dequantized(t, x, read_quantization(n, i + 1, -1), DTYPE_F32);
    real.inputs[real.input_count++] =
        has_channels_last ? value_with_axis_moved(t, x, x->shape.count - 1, 1) : x;
  }
  value *y = onnx_op_table[real.kind].import(t, &real);
  if (has_channels_last) y = value_with_axis_moved(t, y, 1, y->shape.count - 1);
  return value_quantized(t, y, read_quantization(n, is_concat ? 0 : end, -1), dtype, DTYPE_F32, saturating);
}
