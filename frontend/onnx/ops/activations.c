/* Activation functions. Comparisons are ordered so that a NaN comes through. */
#include "frontend/onnx/ops/conversions.h"
#include "frontend/onnx/ops/elementwise.h"

#include <float.h>
#include <math.h>
#include <strings.h>

static ir_value *sigmoid(node *n, ir_value *x) {
  return reciprocal(n, shifted(n, apply(n, OP_EXP, apply(n, OP_NEGF, x)), 1));
}

static ir_value *relu(node *n, ir_value *x) {
  return scalar_combine(n, COMBINE_MAX, n->inputs[0]->dtype, x, scalar_like(n, x, 0));
}

static ir_value *softplus(node *n, ir_value *x) {
  ir_value *tail = apply(n, OP_LOG1P, apply(n, OP_EXP, apply(n, OP_NEGF, apply(n, OP_ABSF, x))));
  return plus(n, relu(n, x), tail);
}

static ir_value *if_negative(node *n, ir_value *x, ir_value *then) {
  return build_select(n->b, is_below(n, x, 0), then, x);
}

static ir_value *elu(node *n, ir_value *x, double alpha, double rate) {
  return if_negative(n, x, scaled(n, apply(n, OP_EXPM1, scaled(n, x, rate)), alpha));
}

static ir_value *hard_sigmoid(node *n, ir_value *x, double slope, double offset) {
  return clamped(n, shifted(n, scaled(n, x, slope), offset), 0, 1);
}

static ir_value *softsign(node *n, ir_value *x) { return over(n, x, shifted(n, apply(n, OP_ABSF, x), 1)); }

static ir_value *thresholded_relu(node *n, ir_value *x, double threshold) {
  return build_select(n->b, is_above(n, x, threshold), x, scalar_like(n, x, 0));
}

/* (1 + tanh u) / 2 is sigmoid 2u, which does not cancel where u is negative. */
static ir_value *gelu(node *n, ir_value *x) {
  if (node_choice(n, "approximate", (const char *const[]){"none", "tanh", NULL})) {
    ir_value *cubic = plus(n, x, scaled(n, times(n, times(n, x, x), x), 0.044715));
    return times(n, x, sigmoid(n, scaled(n, cubic, 2 * sqrt(M_2_PI))));
  }
  ir_value *gate = apply(n, OP_ERF, scaled(n, x, M_SQRT1_2));
  return times(n, scaled(n, x, 0.5), shifted(n, gate, 1));
}

static ir_value *shrink(node *n, ir_value *x) {
  double bias = node_real(n, "bias", 0), threshold = node_real(n, "lambd", 0.5);
  ir_value *result =
      build_select(n->b, is_above(n, x, threshold), shifted(n, x, -bias), scalar_like(n, x, 0));
  return build_select(n->b, is_below(n, x, -threshold), shifted(n, x, bias), result);
}

static ir_value *activation_formula(node *n, ir_value *const *inputs) {
  ir_value *x = inputs[0];
  switch (n->kind) {
  case KIND_Celu: return elu(n, x, node_real(n, "alpha", 1), 1 / node_real(n, "alpha", 1));
  case KIND_Elu: return elu(n, x, node_real(n, "alpha", 1), 1);
  case KIND_Gelu: return gelu(n, x);
  case KIND_HardSigmoid: return hard_sigmoid(n, x, node_real(n, "alpha", 0.2F), node_real(n, "beta", 0.5));
  case KIND_HardSwish: return times(n, x, hard_sigmoid(n, x, 1.0 / 6, 0.5));
  case KIND_LeakyRelu: return if_negative(n, x, scaled(n, x, node_real(n, "alpha", 0.01F)));
  case KIND_Mish: return times(n, x, apply(n, OP_TANH, softplus(n, x)));
  case KIND_Selu:
    return scaled(n, elu(n, x, node_real(n, "alpha", 1.6732632F), 1), node_real(n, "gamma", 1.050701F));
  case KIND_Shrink: return shrink(n, x);
  case KIND_Sigmoid: return sigmoid(n, x);
  case KIND_Softplus: return softplus(n, x);
  case KIND_Softsign: return softsign(n, x);
  case KIND_Swish: return times(n, x, sigmoid(n, scaled(n, x, node_real(n, "alpha", 1))));
  case KIND_ThresholdedRelu: return thresholded_relu(n, x, node_real(n, "alpha", 1));
  default: return relu(n, x);
  }
}

void import_activation(node *n) {
  n->outputs[0] = map_elements(n, 1, n->inputs[0]->dtype, activation_formula);
}

void import_real_activation(node *n) { import_through_floats(n, import_activation); }

enum {
  RELU,
  TANH,
  SIGMOID,
  AFFINE,
  LEAKY_RELU,
  THRESHOLDED_RELU,
  SCALED_TANH,
  HARD_SIGMOID,
  ELU,
  SOFTSIGN,
  SOFTPLUS
};

named_activation find_named_activation(node *n, const char *name) {
  static const struct {
    const char *name;
    named_activation defaults;
  } known[] = {{"Relu", {RELU, 0, {0}}},
               {"Tanh", {TANH, 0, {0}}},
               {"Sigmoid", {SIGMOID, 0, {0}}},
               {"Affine", {AFFINE, 2, {1, 0}}},
               {"LeakyRelu", {LEAKY_RELU, 1, {0.01F}}},
               {"ThresholdedRelu", {THRESHOLDED_RELU, 1, {1}}},
               {"ScaledTanh", {SCALED_TANH, 2, {1, 1}}},
               {"HardSigmoid", {HARD_SIGMOID, 2, {0.2F, 0.5}}},
               {"Elu", {ELU, 1, {1}}},
               {"Softsign", {SOFTSIGN, 0, {0}}},
               {"Softplus", {SOFTPLUS, 0, {0}}}};
  for (size_t i = 0; i < COUNT_OF(known); i++)
    if (strcasecmp(known[i].name, name) == 0) return known[i].defaults;
  node_refuse(n, "the activation '%s' is not supported", name);
}

ir_value *apply_named_activation(node *n, const named_activation *a, ir_value *x) {
  double alpha = a->parameters[0], beta = a->parameters[1];
  switch (a->function) {
  case TANH: return apply(n, OP_TANH, x);
  case SIGMOID: return sigmoid(n, x);
  case AFFINE: return shifted(n, scaled(n, x, alpha), beta);
  case LEAKY_RELU: return if_negative(n, x, scaled(n, x, alpha));
  case THRESHOLDED_RELU: return thresholded_relu(n, x, alpha);
  case SCALED_TANH: return scaled(n, apply(n, OP_TANH, scaled(n, x, beta)), alpha);
  case HARD_SIGMOID: return hard_sigmoid(n, x, alpha, beta);
  case ELU: return elu(n, x, alpha, 1);
  case SOFTSIGN: return softsign(n, x);
  case SOFTPLUS: return softplus(n, x);
  default: return relu(n, x);
  }
}

static ir_value *clip_side(node *n, ir_value *x, combination how, const char *name, int position) {
  ir_value *bound = NULL;
  if (n->opset < 11 && (node_attribute(n, name, ATTRIBUTE_FLOAT) || n->inputs[0]->dtype == ONNX_FLOAT))
    bound = scalar_like(n, x, node_real(n, name, how == COMBINE_MAX ? -FLT_MAX : FLT_MAX));
  if (node_optional_input_alike(n, position)) bound = value_load_single(n, n->inputs[position]);
  return bound ? scalar_combine(n, how, n->inputs[0]->dtype, x, bound) : x;
}

static ir_value *clip_formula(node *n, ir_value *const *x) {
  return clip_side(n, clip_side(n, x[0], COMBINE_MAX, "min", 1), COMBINE_MIN, "max", 2);
}

void import_clip(node *n) { n->outputs[0] = map_elements(n, 1, n->inputs[0]->dtype, clip_formula); }

void import_prelu(node *n) {
  value *input = n->inputs[0], *slope = node_input_alike(n, 1);
  shape_require_broadcast(n, &slope->shape, &input->shape);
  dim_list point = begin_tensor(n, &input->shape);
  ir_value *x = value_load(n, input, &point);
  ir_value *leaked =
      scalar_combine(n, COMBINE_MUL, input->dtype, x, value_load_broadcast(n, slope, &input->shape, &point));
  ir_value *is_negative = scalar_less(n, input->dtype, x, scalar_like(n, x, 0));
  n->outputs[0] = end_tensor(n, input->dtype, build_select(n->b, is_negative, leaked, x));
}
