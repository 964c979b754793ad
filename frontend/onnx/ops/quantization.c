/* Linear quantization, and the products of quantized tensors, which are widened to int32. */
#include "frontend/onnx/ops/contraction.h"
#include "frontend/onnx/ops/statistics.h"

#include <math.h>

/* Scales or zero points, and how they spread over a tensor: one for all, one per position along `axis`, one
 * per block of that axis, or by broadcasting. */
typedef struct parameter {
  value *values; /* NULL for zero points that are left out */
  int axis;
  int64_t block_size;
} parameter;

static parameter read_parameter(node *n, value *values, const dim_list *shape, int64_t axis,
                                int64_t block_size) {
  parameter p = {values, 0, block_size};
  if (!values || value_count(n, values) == 1) return p;
  dim_list expected = *shape;
  if (block_size > 0 || values->shape.count == 1) p.axis = node_axis(n, axis, shape->count);
  if (block_size > 0) expected.at[p.axis] = expr_ceil_div_int(shape->at[p.axis], block_size);
  if (block_size <= 0 && values->shape.count == 1) expected = dims_of(shape->at[p.axis]);
  shape_require_broadcast(n, &values->shape, &expected);
  if (block_size > 0) node_expect_rank(n, values, shape->count, shape->count);
  return p;
}

static ir_value *load_parameter(node *n, const parameter *p, const dim_list *shape, const dim_list *point,
                                onnx_dtype dtype) {
  if (!p->values) return scalar_constant(n, dtype, 0);
  dim_list extents = *shape, source = *point;
  if (value_count(n, p->values) == 1)
    return scalar_convert(n, value_load_single(n, p->values), p->values->dtype, dtype);
  if (p->block_size > 0) {
    extents.at[p->axis] = expr_ceil_div_int(shape->at[p->axis], p->block_size);
    source.at[p->axis] = expr_div_int(point->at[p->axis], p->block_size);
  } else if (p->values->shape.count == 1) {
    extents = dims_of(shape->at[p->axis]);
    source = dims_of(point->at[p->axis]);
  }
  return scalar_convert(n, value_load_broadcast(n, p->values, &extents, &source), p->values->dtype, dtype);
}

static ir_value *load_as(node *n, value *x, const dim_list *point, onnx_dtype dtype) {
  return scalar_convert(n, value_load(n, x, point), x->dtype, dtype);
}

static ir_value *load_less_zero_point(node *n, value *x, const parameter *zero, const dim_list *point) {
  ir_value *element = load_as(n, x, point, ONNX_INT32);
  return build_binary(n->b, OP_SUBI, element, load_parameter(n, zero, &x->shape, point, ONNX_INT32));
}

/* The conversion saturates. */
static ir_value *quantized(node *n, ir_value *steps, ir_value *zero_point, onnx_dtype dtype) {
  if (dtype_is_float(dtype)) node_refuse(n, "quantizing to %s is not supported", onnx_dtype_name(dtype));
  return scalar_convert(n, plus(n, apply(n, OP_ROUNDEVEN, steps), zero_point), ONNX_FLOAT, dtype);
}

static parameter read_linear_parameter(node *n, value *values) {
  int64_t axis = node_int(n, "axis", 1);
  return read_parameter(n, values, &n->inputs[0]->shape, axis, node_int(n, "block_size", 0));
}

void import_quantize(node *n) {
  value *x = n->inputs[0];
  parameter scale = read_linear_parameter(n, node_input(n, 1)),
            zero = read_linear_parameter(n, node_optional_input(n, 2));
  onnx_dtype dtype = node_dtype(n, "output_dtype", zero.values ? zero.values->dtype : ONNX_UINT8);
  onnx_dtype precision = node_dtype(n, "precision", scale.values->dtype);
  if (dtype_widened(precision) != ONNX_FLOAT)
    node_refuse(n, "dividing in %s is not supported", onnx_dtype_name(precision));
  node_int(n, "saturate", 1); /* concerns only the 8-bit floats */
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *element = load_as(n, x, &point, ONNX_FLOAT);
  ir_value *steps = over(n, element, load_parameter(n, &scale, &x->shape, &point, ONNX_FLOAT));
  steps = scalar_widen(n, scalar_convert(n, steps, ONNX_FLOAT, precision));
  n->outputs[0] = end_tensor(
      n, dtype, quantized(n, steps, load_parameter(n, &zero, &x->shape, &point, ONNX_FLOAT), dtype));
}

void import_dequantize(node *n) {
  value *x = n->inputs[0];
  parameter scale = read_linear_parameter(n, node_input(n, 1)),
            zero = read_linear_parameter(n, node_optional_input_alike(n, 2));
  onnx_dtype dtype = node_dtype(n, "output_dtype", scale.values->dtype);
  if (dtype_widened(dtype) != ONNX_FLOAT)
    node_refuse(n, "dequantizing to %s is not supported", onnx_dtype_name(dtype));
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *steps = scalar_convert(n, load_less_zero_point(n, x, &zero, &point), ONNX_INT32, ONNX_FLOAT);
  n->outputs[0] =
      end_tensor(n, dtype, times(n, steps, load_parameter(n, &scale, &x->shape, &point, ONNX_FLOAT)));
}

void import_dynamic_quantize(node *n) {
  value *x = n->inputs[0];
  if (x->dtype != ONNX_FLOAT) node_refuse(n, "it does not take %s", onnx_dtype_name(x->dtype));
  statistic recipe = {.axes = axis_range(0, x->shape.count), .combine = COMBINE_MIN, .drops_axes = true};
  value *least = compute_statistic(n, x, recipe);
  recipe.combine = COMBINE_MAX;
  value *greatest = compute_statistic(n, x, recipe);
  const dim_list scalar = {0};

  begin_tensor(n, &scalar);
  ir_value *high = clamped(n, value_load_single(n, greatest), 0, INFINITY);
  ir_value *range = minus(n, high, clamped(n, value_load_single(n, least), -INFINITY, 0));
  ir_value *step = over(n, range, scalar_like(n, range, UINT8_MAX));
  value *scale =
      end_tensor(n, ONNX_FLOAT, build_select(n->b, is_above(n, range, 0), step, scalar_like(n, step, 1)));

  begin_tensor(n, &scalar);
  ir_value *depth = apply(n, OP_NEGF, value_load_single(n, least)),
           *steps = over(n, depth, value_load_single(n, scale));
  value *zero = end_tensor(n, ONNX_UINT8, quantized(n, steps, scalar_like(n, steps, 0), ONNX_UINT8));

  dim_list point = begin_tensor(n, &x->shape);
  ir_value *element = value_load(n, x, &point);
  steps = over(n, element, value_load_single(n, scale));
  n->outputs[0] =
      end_tensor(n, ONNX_UINT8, quantized(n, steps, load_as(n, zero, &scalar, ONNX_FLOAT), ONNX_UINT8));
  n->outputs[1] = scale;
  n->outputs[2] = zero;
}

static value *widen_operand(node *n, value *x, value *zero_points, int axis) {
  node_expect_integers(n, x);
  parameter zero = read_parameter(n, zero_points, &x->shape, axis, 0);
  dim_list point = begin_tensor(n, &x->shape);
  return end_tensor(n, ONNX_INT32, load_less_zero_point(n, x, &zero, &point));
}

static bool is_convolution(const node *n) {
  return n->kind == KIND_ConvInteger || n->kind == KIND_QLinearConv;
}

/* The zero points of a matrix product go with its rows and columns, and a convolution's with its filters. */
static value *integer_product(node *n, value *lhs, value *lhs_zero, value *rhs, value *rhs_zero,
                              value *bias) {
  lhs = widen_operand(n, lhs, lhs_zero, is_convolution(n) ? 1 : -2);
  rhs = widen_operand(n, rhs, rhs_zero, is_convolution(n) ? 0 : -1);
  if (bias && bias->dtype != ONNX_INT32) node_fail(n, "its bias must be int32");
  return is_convolution(n) ? compute_convolution(n, lhs, rhs, bias) : compute_matmul(n, lhs, rhs);
}

void import_integer_product(node *n) {
  n->outputs[0] = integer_product(n, n->inputs[0], node_optional_input(n, 2), node_input(n, 1),
                                  node_optional_input(n, 3), NULL);
}

void import_quantized_product(node *n) {
  for (int i = 0; i < 8; i++) node_input(n, i);
  value *sums =
      integer_product(n, n->inputs[0], n->inputs[2], n->inputs[3], n->inputs[5], node_optional_input(n, 8));
  const dim_list *shape = &sums->shape;
  int row_axis = is_convolution(n) ? 1 : -2, column_axis = is_convolution(n) ? 1 : -1;
  parameter lhs_scale = read_parameter(n, n->inputs[1], shape, row_axis, 0);
  parameter rhs_scale = read_parameter(n, n->inputs[4], shape, column_axis, 0);
  parameter scale = read_parameter(n, n->inputs[6], shape, row_axis, 0);
  parameter zero = read_parameter(n, n->inputs[7], shape, row_axis, 0);
  dim_list point = begin_tensor(n, shape);
  ir_value *factor = load_parameter(n, &lhs_scale, shape, &point, ONNX_FLOAT);
  factor = times(n, factor, load_parameter(n, &rhs_scale, shape, &point, ONNX_FLOAT));
  factor = over(n, factor, load_parameter(n, &scale, shape, &point, ONNX_FLOAT));
  ir_value *steps = times(n, load_as(n, sums, &point, ONNX_FLOAT), factor);
  onnx_dtype dtype = zero.values->dtype;
  n->outputs[0] =
      end_tensor(n, dtype, quantized(n, steps, load_parameter(n, &zero, shape, &point, ONNX_FLOAT), dtype));
}
