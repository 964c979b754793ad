/* The ops on tensors that are quantized to whole elements. Their products are summed in int32. */
#include "frontend/onnx/ops/contraction.h"
#include "frontend/onnx/ops/views.h"
#include "frontend/onnx/quantize.h"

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
static onnx_dtype real_dtype(const quantization *q) {
  return q->scale->dtype == ONNX_E8M0 ? ONNX_FLOAT : q->scale->dtype;
}

void import_quantize(node *n) {
  quantization q = read_blocked_quantization(n);
  onnx_dtype dtype = node_dtype(n, "output_dtype", q.zero ? q.zero->dtype : ONNX_UINT8);
  onnx_dtype precision = node_dtype(n, "precision", real_dtype(&q));
  if (dtype_widened(precision) != ONNX_FLOAT)
    node_refuse(n, "dividing in %s is not supported", onnx_dtype_name(precision));
  float_rounding rounding = {.overflows = !node_int(n, "saturate", 1)};
  n->outputs[0] = value_quantized(n, n->inputs[0], q, dtype, precision, rounding);
}

void import_dequantize(node *n) {
  quantization q = read_blocked_quantization(n);
  node_optional_input_alike(n, 2);
  n->outputs[0] = value_dequantized(n, n->inputs[0], q, node_dtype(n, "output_dtype", real_dtype(&q)));
}

static value *quantize_over_range(node *n, quantization *out_quantization) {
  value *x = n->inputs[0];
  if (x->dtype != ONNX_FLOAT) node_refuse(n, "it does not take %s", onnx_dtype_name(x->dtype));
  *out_quantization = quantization_of_range(n, x);
  return value_quantized(n, x, *out_quantization, ONNX_UINT8, ONNX_FLOAT, saturating);
}

void import_dynamic_quantize(node *n) {
  quantization q;
  n->outputs[0] = quantize_over_range(n, &q);
  n->outputs[1] = q.scale;
  n->outputs[2] = q.zero;
}

static bool is_convolution(const node *n) {
  return n->kind == KIND_ConvInteger || n->kind == KIND_QLinearConv;
}

static value *integer_bias(node *n, int position) {
  value *bias = node_optional_input(n, position);
  if (bias && bias->dtype != ONNX_INT32) node_fail(n, "its bias must be int32");
  return bias;
}

/* The zero points of a matrix product go with its rows and columns, and a convolution's with its filters. */
static value *integer_product(node *n, value *lhs, value *lhs_zero, value *rhs, value *rhs_zero,
                              value *bias) {
  lhs = value_less_zero_points(n, lhs, (quantization){.zero = lhs_zero, .axis = is_convolution(n) ? 1 : -2});
  rhs = value_less_zero_points(n, rhs, (quantization){.zero = rhs_zero, .axis = is_convolution(n) ? 0 : -1});
  return is_convolution(n) ? compute_convolution(n, lhs, rhs, bias) : compute_matmul(n, lhs, rhs);
}

void import_integer_product(node *n) {
  n->outputs[0] = integer_product(n, n->inputs[0], node_optional_input(n, 2), node_input(n, 1),
                                  node_optional_input(n, 3), NULL);
}

void import_quantized_product(node *n) {
  for (int i = 0; i < 8; i++) node_input(n, i);
  value *sums =
      integer_product(n, n->inputs[0], n->inputs[2], n->inputs[3], n->inputs[5], integer_bias(n, 8));
  int rows = is_convolution(n) ? 1 : -2, columns = is_convolution(n) ? 1 : -1;
  n->outputs[0] = value_rescaled(n, sums, 1, read_quantization(n, 1, rows), read_quantization(n, 4, columns),
                                 read_quantization(n, 6, rows), n->inputs[7]->dtype);
}

void import_quantized_gemm(node *n) {
  gemm form = {node_int(n, "transA", 0), node_int(n, "transB", 0), 1, 1};
  node_expect_rank(n, n->inputs[0], 2, 2);
  quantization lhs = read_quantization(n, 1, form.flips_lhs), rhs = read_quantization(n, 4, !form.flips_rhs);
  value *rows = value_less_zero_points(n, n->inputs[0], lhs),
        *columns = value_less_zero_points(n, node_input(n, 3), rhs);
  value *sums = compute_gemm(n, rows, columns, integer_bias(n, 6), form);
  lhs.axis = 0;
  rhs.axis = 1;
  quantization result = node_optional_input(n, 7) ? read_quantization(n, 7, 0) : (quantization){0};
  onnx_dtype dtype = !result.scale ? ONNX_FLOAT : result.zero ? result.zero->dtype : n->inputs[0]->dtype;
  n->outputs[0] = value_rescaled(n, sums, node_real(n, "alpha", 1), lhs, rhs, result, dtype);
}

/* Both scales broadcast to the result. */
static value *real_product(node *n, value *x, quantization lhs, quantization rhs, value *bias) {
  onnx_dtype dtype = rhs.scale->dtype;
  if (dtype_widened(dtype) != ONNX_FLOAT || (bias && bias->dtype != dtype))
    node_fail(n, "its scales and its bias must be float32 or float16");
  value *sums = integer_product(n, x, lhs.zero, node_input(n, 1), rhs.zero, NULL);
  value *y = value_rescaled(n, sums, 1, lhs, rhs, (quantization){0}, dtype);
  if (!bias) return y;
  shape_require_broadcast(n, &bias->shape, &y->shape);
  dim_list point = begin_tensor(n, &y->shape);
  ir_value *element = value_load(n, y, &point);
  return end_tensor(n, dtype, plus(n, element, value_load_broadcast(n, bias, &y->shape, &point)));
}

void import_matmul_integer_to_float(node *n) {
  quantization lhs = {node_input(n, 2), node_optional_input(n, 4), .axis = -1};
  quantization rhs = {node_input(n, 3), node_optional_input(n, 5), .axis = -1};
  n->outputs[0] = real_product(n, n->inputs[0], lhs, rhs, node_optional_input(n, 6));
}

void import_dynamic_quantize_matmul(node *n) {
  quantization lhs;
  value *x = quantize_over_range(n, &lhs);
  n->outputs[0] = real_product(n, x, lhs, read_quantization(n, 2, -1), node_optional_input(n, 4));
}

/* The op on floats that a QLinear op stands for, and its opset. */
static void become_float_op(node *n) {
  static const op_kind kinds[KIND_COUNT] = {[KIND_MicrosoftQLinearAdd] = KIND_Add,
                                            [KIND_MicrosoftQLinearAveragePool] = KIND_AveragePool,
                                            [KIND_MicrosoftQLinearConcat] = KIND_Concat,
                                            [KIND_MicrosoftQLinearGlobalAveragePool] = KIND_GlobalAveragePool,
                                            [KIND_MicrosoftQLinearLeakyRelu] = KIND_LeakyRelu,
                                            [KIND_MicrosoftQLinearMul] = KIND_Mul,
                                            [KIND_MicrosoftQLinearReduceMean] = KIND_ReduceMean,
                                            [KIND_MicrosoftQLinearSigmoid] = KIND_Sigmoid,
                                            [KIND_MicrosoftQLinearSoftmax] = KIND_Softmax,
                                            [KIND_MicrosoftQLinearWhere] = KIND_Where};
  n->kind = kinds[n->kind];
  n->opset = n->kind == KIND_Softmax ? node_required_int(n, "opset") : 13;
  if (!node_attribute(n, "axis", ATTRIBUTE_INT)) n->opset = 13; /* whose Softmax takes the last axis */
}

static value *with_axis_moved(node *n, value *x, int from, int to) {
  node_expect_rank(n, x, 2, ONNX_MAX_RANK);
  int order[ONNX_MAX_RANK];
  for (int i = 0, next = 0; i < x->shape.count; i++) {
    next += next == from;
    order[i] = i == to ? from : next++;
  }
  return value_transposed(n, x, order);
}

/* Each operand is followed by its scale and its zero point. The result's come last, or for Concat first. */
void import_through_dequantizing(node *n) {
  node real = *n;
  become_float_op(&real);
  bool is_concat = real.kind == KIND_Concat,
       is_pool = real.kind == KIND_AveragePool || real.kind == KIND_GlobalAveragePool;
  bool has_channels_last = is_pool && node_int(n, "channels_last", 0);
  int first = is_concat ? 2 : real.kind == KIND_Where,
      end = is_concat ? n->input_count : onnx_op_table[n->kind].max_inputs - 2;
  onnx_dtype dtype = node_input(n, first)->dtype;
  real.inputs = ARENA_NEW(n->pool, value *, (size_t)end);
  real.input_count = 0;
  if (real.kind == KIND_Where) real.inputs[real.input_count++] = n->inputs[0];
  for (int i = first; i < end; i += 3) {
    value *x = node_input(n, i);
    node_expect_integers(n, x);
    x = value_dequantized(n, x, read_quantization(n, i + 1, -1), ONNX_FLOAT);
    real.inputs[real.input_count++] = has_channels_last ? with_axis_moved(n, x, x->shape.count - 1, 1) : x;
  }
  onnx_op_table[real.kind].import(&real);
  value *y = has_channels_last ? with_axis_moved(n, real.outputs[0], 1, real.outputs[0]->shape.count - 1)
                               : real.outputs[0];
  n->outputs[0] =
      value_quantized(n, y, read_quantization(n, is_concat ? 0 : end, -1), dtype, ONNX_FLOAT, saturating);
}
