/* Products with the transposes, biases and activations that ONNX Runtime's optimizer fuses into them, and its
 * ops on channels-last images. Each is taken apart again, and the midend fuses it its own way. */
#include "frontend/onnx/ops/elementwise.h"

static value *with_gelu(builder *t, value *x, bool uses_tanh) {
  dim_list point = begin_tensor(t, &x->shape);
  return end_tensor(t, x->dtype, apply_gelu(t, value_load(t, x, &point), uses_tanh));
}

static value *with_bias(builder *t, value *x, value *bias) {
  if (!bias) return x;
  value_expect_ranks(t, x, 1, MAX_RANK);
  value_expect_shape(t, bias, dims_of(x->shape.at[x->shape.count - 1]),
                     "the size of the bias and the last size of the input");
  return value_plus(t, x, bias);
}

value *import_bias_gelu(builder *t, node *n) {
  value *bias = n->kind == KIND_MicrosoftBiasGelu ? node_input_alike(n, 1) : node_optional_input_alike(n, 1);
  return with_gelu(t, with_bias(t, n->inputs[0], bias), n->kind == KIND_MicrosoftFastGelu);
}

value *import_gemm_gelu(builder *t, node *n) {
  return with_gelu(t, with_bias(t, import_matmul(t, n), node_optional_input_alike(n, 2)), true);
}

value *import_bias_add(builder *t, node *n) {
  return value_plus(t, with_bias(t, n->inputs[0], node_input_alike(n, 1)), node_input_alike(n, 2));
}

value *import_bias_split_gelu(builder *t, node *n) {
  value *x = with_bias(t, n->inputs[0], node_input_alike(n, 1));
  dim_list shape = x->shape;
  const int last = shape.count - 1;
  shape.at[last] = size_divide_evenly(t, shape.at[last], size_of(t, 2), "the hidden size");
  dim_list point = begin_tensor(t, &shape);
  ir_value *left = value_load(t, x, &point);
  point.at[last] = expr_add(point.at[last], shape.at[last]);
  return end_tensor(t, x->dtype, times(t, left, apply_gelu(t, value_load(t, x, &point), false)));
}

/* With the batch transposed, the matrix's rows are the first axis. A vector has nothing to transpose. */
static value *read_factor(builder *t, node *n, int position, const char *flips, const char *flips_batch) {
  value *x = node_input_alike(n, position);
  const int rank = x->shape.count;
  if (node_int(n, flips_batch, 0)) {
    value_expect_ranks(t, x, 3, MAX_RANK);
    x = value_with_axis_moved(t, x, 0, rank - 2);
  }
  return node_int(n, flips, 0) && rank > 1 ? value_with_axis_moved(t, x, rank - 2, rank - 1) : x;
}

value *import_fused_matmul(builder *t, node *n) {
  value *lhs = read_factor(t, n, 0, "transA", "transBatchA"),
        *rhs = read_factor(t, n, 1, "transB", "transBatchB");
  value *y = compute_matmul(t, lhs, rhs);
  dim_list point = begin_tensor(t, &y->shape);
  return end_tensor(t, y->dtype, scaled(t, value_load(t, y, &point), node_real(n, "alpha", 1)));
}

/* A convolution lists the activation's parameters, and a Gemm names them. */
static value *with_activation(builder *t, node *n, value *x) {
  const char *name = node_string(n, "activation", "");
  if (!*name) return x;
  named_activation a = find_named_activation(t, name);
  if (n->kind == KIND_MicrosoftFusedGemm) {
    read_activation_parameters(n, "activation_", &a);
  } else if (a.parameter_count) {
    const onnx_attribute *listed = node_attribute(n, "activation_params", ATTRIBUTE_FLOATS);
    if (!listed || listed->floats.count != (size_t)a.parameter_count)
      op_fail(t, "%s needs %d activation_params", a.name, a.parameter_count);
    for (int i = 0; i < a.parameter_count; i++) a.parameters[i] = listed->floats.items[i];
  }
  dim_list point = begin_tensor(t, &x->shape);
  return end_tensor(t, x->dtype, apply_named_activation(t, &a, value_load(t, x, &point)));
}

value *import_fused_gemm(builder *t, node *n) { return with_activation(t, n, import_gemm(t, n)); }

/* Imports the node as an op of the default domain. Its first `count` inputs, and then its result, have their
 * channels last. */
static value *import_as(builder *t, node *n, op_kind kind, int count) {
  node plain = *n;
  plain.kind = kind;
  plain.inputs = arena_copy(t->pool, n->inputs, (size_t)n->input_count * sizeof(value *));
  for (int i = 0; i < count; i++)
    plain.inputs[i] = value_with_axis_moved(t, node_input(n, i), node_input(n, i)->shape.count - 1, 1);
  value *y = onnx_op_table[kind].import(t, &plain);
  return count ? value_with_axis_moved(t, y, 1, y->shape.count - 1) : y;
}

value *import_fused_conv(builder *t, node *n) {
  value *y = import_as(t, n, KIND_Conv, n->kind == KIND_MicrosoftNhwcFusedConv);
  return with_activation(t, n, value_plus(t, y, node_optional_input_alike(n, 3)));
}

value *import_channels_last(builder *t, node *n) {
  if (n->kind == KIND_MicrosoftNhwcConv) return import_as(t, n, KIND_Conv, 2);
  if (n->kind == KIND_MicrosoftQLinearConv)
    return import_as(t, n, KIND_QLinearConv, node_int(n, "channels_last", 0) != 0);
  if (node_wants_output(n, 1)) op_fail(t, "it has only one output");
  return import_as(t, n, KIND_MaxPool, 1);
}
