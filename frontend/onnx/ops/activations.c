/* Activation functions. Comparisons are ordered so that a NaN comes through. */
#include "frontend/onnx/ops/elementwise.h"

#include <float.h>
#include <math.h>
#include <strings.h>

static ir_value *relu(builder *t, ir_value *x) {
  return build_binary(t->b, OP_MAXIMUMF, x, scalar_like(t, x, 0));
}

static ir_value *softplus(builder *t, ir_value *x) {
  ir_value *tail = apply(t, OP_LOG1P, apply(t, OP_EXP, apply(t, OP_NEGF, apply(t, OP_ABSF, x))));
  return plus(t, relu(t, x), tail);
}

static ir_value *if_negative(builder *t, ir_value *x, ir_value *then) {
  return build_select(t->b, is_below(t, x, 0), then, x);
}

static ir_value *elu(builder *t, ir_value *x, double alpha, double rate) {
  return if_negative(t, x, scaled(t, apply(t, OP_EXPM1, scaled(t, x, rate)), alpha));
}

static ir_value *hard_sigmoid(builder *t, ir_value *x, double slope, double offset) {
  return clamped(t, shifted(t, scaled(t, x, slope), offset), 0, 1);
}

static ir_value *softsign(builder *t, ir_value *x) { return over(t, x, shifted(t, apply(t, OP_ABSF, x), 1)); }

static ir_value *thresholded_relu(builder *t, ir_value *x, double threshold) {
  return build_select(t->b, is_above(t, x, threshold), x, scalar_like(t, x, 0));
}

/* (1 + tanh u) / 2 is sigmoid 2u, which does not cancel where u is negative. */
ir_value *apply_gelu(builder *t, ir_value *x, bool uses_tanh) {
  if (uses_tanh) {
    ir_value *cubic = plus(t, x, scaled(t, times(t, times(t, x, x), x), 0.044715));
    return times(t, x, scalar_sigmoid(t, scaled(t, cubic, 2 * sqrt(M_2_PI))));
  }
  ir_value *gate = apply(t, OP_ERF, scaled(t, x, M_SQRT1_2));
  return times(t, scaled(t, x, 0.5), shifted(t, gate, 1));
}

ir_value *apply_swish(builder *t, ir_value *x, double alpha) {
  return times(t, x, scalar_sigmoid(t, scaled(t, x, alpha)));
}

static ir_value *shrink(builder *t, node *n, ir_value *x) {
  double bias = node_real(n, "bias", 0), threshold = node_real(n, "lambd", 0.5);
  ir_value *result =
      build_select(t->b, is_above(t, x, threshold), shifted(t, x, -bias), scalar_like(t, x, 0));
  return build_select(t->b, is_below(t, x, -threshold), shifted(t, x, bias), result);
}

/* The recurrent ops name two functions that are no ops. */
enum { AFFINE = KIND_COUNT, SCALED_TANH };

/* The functions that recurrent and fused ops may name, with their default parameters. */
static const named_activation named[] = {{"Affine", AFFINE, 2, {1, 0}},
                                         {"Clip", KIND_Clip, 2, {-INFINITY, INFINITY}},
                                         {"Elu", KIND_Elu, 1, {1}},
                                         {"HardSigmoid", KIND_HardSigmoid, 2, {0.2F, 0.5}},
                                         {"HardSwish", KIND_HardSwish, 0, {0}},
                                         {"LeakyRelu", KIND_LeakyRelu, 1, {0.01F}},
                                         {"Relu", KIND_Relu, 0, {0}},
                                         {"ScaledTanh", SCALED_TANH, 2, {1, 1}},
                                         {"Selu", KIND_Selu, 2, {1.6732632F, 1.050701F}},
                                         {"Sigmoid", KIND_Sigmoid, 0, {0}},
                                         {"Softplus", KIND_Softplus, 0, {0}},
                                         {"Softsign", KIND_Softsign, 0, {0}},
                                         {"Tanh", KIND_Tanh, 0, {0}},
                                         {"ThresholdedRelu", KIND_ThresholdedRelu, 1, {1}}};

named_activation find_named_activation(builder *t, const char *name) {
  for (size_t i = 0; i < COUNT_OF(named); i++)
    if (strcasecmp(named[i].name, name) == 0) return named[i];
  op_refuse(t, "the activation '%s' is not supported", name);
}

void read_activation_parameters(node *n, const char *prefix, named_activation *a) {
  for (int i = 0; i < a->parameter_count; i++) {
    const char *name = !i ? "alpha" : a->function == KIND_Selu ? "gamma" : "beta";
    a->parameters[i] = node_real(n, arena_format(n->t->pool, "%s%s", prefix, name), a->parameters[i]);
  }
}

ir_value *apply_named_activation(builder *t, const named_activation *a, ir_value *x) {
  double alpha = a->parameters[0], beta = a->parameters[1];
  switch (a->function) {
  case KIND_Tanh: return apply(t, OP_TANH, x);
  case KIND_Sigmoid: return scalar_sigmoid(t, x);
  case AFFINE: return shifted(t, scaled(t, x, alpha), beta);
  case KIND_LeakyRelu: return if_negative(t, x, scaled(t, x, alpha));
  case KIND_ThresholdedRelu: return thresholded_relu(t, x, alpha);
  case SCALED_TANH: return scaled(t, apply(t, OP_TANH, scaled(t, x, beta)), alpha);
  case KIND_HardSigmoid: return hard_sigmoid(t, x, alpha, beta);
  case KIND_Elu: return elu(t, x, alpha, 1);
  case KIND_Softsign: return softsign(t, x);
  case KIND_Softplus: return softplus(t, x);
  case KIND_Clip: return clamped(t, x, alpha, beta);
  case KIND_HardSwish: return times(t, x, hard_sigmoid(t, x, 1.0 / 6, 0.5));
  case KIND_Selu: return scaled(t, elu(t, x, alpha, 1), beta);
  default: return relu(t, x);
  }
}

static ir_value *activation_formula(builder *t, node *n, ir_value *const *inputs) {
  ir_value *x = inputs[0];
  switch (n->kind) {
  case KIND_Celu: return elu(t, x, node_real(n, "alpha", 1), 1 / node_real(n, "alpha", 1));
  case KIND_Gelu: return apply_gelu(t, x, NODE_CHOICE(n, "approximate", "none", "tanh"));
  case KIND_Mish: return times(t, x, apply(t, OP_TANH, softplus(t, x)));
  case KIND_Relu: return scalar_combine(t, COMBINE_MAX, n->inputs[0]->dtype, x, scalar_like(t, x, 0));
  case KIND_Shrink: return shrink(t, n, x);
  case KIND_Swish: return apply_swish(t, x, node_real(n, "alpha", 1));
  case KIND_MicrosoftQuickGelu: return apply_swish(t, x, node_real(n, "alpha", 1.702F));
  default: break;
  }
  named_activation a = find_named_activation(t, onnx_op_table[n->kind].name);
  read_activation_parameters(n, "", &a);
  return apply_named_activation(t, &a, x);
}

value *import_activation(builder *t, node *n) {
  return map_elements(t, n, 1, n->inputs[0]->dtype, activation_formula);
}

value *import_real_activation(builder *t, node *n) { return import_through_floats(t, n, import_activation); }

static ir_value *clip_side(builder *t, node *n, ir_value *x, combination how, const char *name,
                           int position) {
  ir_value *bound = NULL;
  if (n->opset < 11 && (node_attribute(n, name, ATTRIBUTE_FLOAT) || n->inputs[0]->dtype == DTYPE_F32))
    bound = scalar_like(t, x, node_real(n, name, how == COMBINE_MAX ? -FLT_MAX : FLT_MAX));
  if (node_optional_input_alike(n, position)) bound = value_load_single(t, n->inputs[position]);
  return bound ? scalar_combine(t, how, n->inputs[0]->dtype, x, bound) : x;
}

static ir_value *clip_formula(builder *t, node *n, ir_value *const *x) {
  return clip_side(t, n, clip_side(t, n, x[0], COMBINE_MAX, "min", 1), COMBINE_MIN, "max", 2);
}

value *import_clip(builder *t, node *n) { return map_elements(t, n, 1, n->inputs[0]->dtype, clip_formula); }

value *import_prelu(builder *t, node *n) {
  value *input = n->inputs[0], *slope = node_input_alike(n, 1);
  shape_require_broadcast(t, &slope->shape, &input->shape);
  dim_list point = begin_tensor(t, &input->shape);
  ir_value *x = value_load(t, input, &point);
  ir_value *leaked =
      scalar_combine(t, COMBINE_MUL, input->dtype, x, value_load_broadcast(t, slope, &input->shape, &point));
  ir_value *is_negative = scalar_less(t, input->dtype, x, scalar_like(t, x, 0));
  return end_tensor(t, input->dtype, build_select(t->b, is_negative, leaked, x));
}
