/* MoE and QMoE. Where their schemas are silent, they do what ONNX Runtime does on a CPU. */
#include "frontend/tensor/experts.h"

#include "frontend/onnx/ops/elementwise.h"
#include "frontend/onnx/ops/packed_weights.h"

#include <math.h>

enum { TOKENS, ROUTER, FIRST_LAYER, FIRST_ZEROS = 11, MIXING_WEIGHTS = 14 };
enum { UP, DOWN, BESIDE_UP }; /* fc1, fc2 and fc3 */
enum { RELU, GELU, SILU, IDENTITY, SQUARED_RELU, SWIGLU, GEGLU };
enum { APART, INTERLEAVED, JOINED }; /* the columns of a gate and of what it multiplies */

static bool is_quantized(const node *n) { return n->kind == KIND_MicrosoftQMoE; }

/* Of a layer's weights. Their scales, if any, and their bias follow. */
static int position_of(const node *n, int layer) { return FIRST_LAYER + layer * (is_quantized(n) ? 3 : 2); }

static void refuse_other_encodings(builder *t, node *n) {
  NODE_CHOICE(n, "quant_type", "int");
  if (node_int(n, "weights_prepacked", 0) > 0)
    op_refuse(t, "weights in a CUDA kernel's own layout are not supported");
  for (int i = MIXING_WEIGHTS + 1; i < n->input_count; i++)
    if (n->inputs[i]) op_refuse(t, "input %d, a scale for narrow floats, is not supported", i);
  node_int(n, "accuracy_level", 0);         /* permits a rounding, which is not needed */
  node_int(n, "fc3_expert_weight_bits", 0); /* may be given with no fc3 */
}

/* Without blocks, each row has one scale, and the zero points are packed along the rows. */
static value *dequantized_weights(builder *t, node *n, int layer) {
  value *bytes = n->inputs[position_of(n, layer)];
  int64_t bits = node_int(n, "expert_weight_bits", 4);
  data_type dtype =
      packed_dtype(t, node_int(n, arena_format(t->pool, "fc%d_expert_weight_bits", layer + 1), bits));
  value *codes = value_unpacked(t, bytes, dtype, expr_mul_int(bytes->shape.at[2], 8 / dtype_bits(dtype)));
  quantization q = {node_input(n, position_of(n, layer) + 1), node_optional_input(n, FIRST_ZEROS + layer), 2,
                    .block_size = node_int(n, "block_size", 0)};
  if (q.block_size < 0 || q.block_size > INT32_MAX) op_fail(t, "block_size is out of range");
  dim_list shape = codes->shape;
  shape.at[2] = q.block_size ? expr_ceil_div_int(shape.at[2], q.block_size) : size_of(t, 1);
  const dim_list given = dims_slice(&shape, 0, q.block_size ? 3 : 2);
  value_expect_shape(t, q.scale, given, "the sizes of the scales and what the weights and block_size give");
  q.scale = value_reshaped(t, q.scale, &shape);
  if (q.zero) {
    value_expect_rank(t, q.zero, given.count);
    q.zero = value_unpacked(t, q.zero, dtype, given.at[given.count - 1]);
    value_expect_shape(t, q.zero, given, "the sizes of the zero points and the scales");
  }
  q.zero = q.zero ? value_reshaped(t, q.zero, &shape) : middle_of(t, dtype);
  return value_dequantized(t, codes, q, n->inputs[TOKENS]->dtype);
}

static value *apply_layer(builder *t, node *n, const routing *r, value *rows, int layer) {
  const int position = position_of(n, layer);
  value *weights = is_quantized(n) ? node_input(n, position) : node_input_alike(n, position);
  value_expect_rank(t, weights, 3);
  size_require_equal(t, weights->shape.at[0], n->inputs[ROUTER]->shape.at[1],
                     "the experts of the weights and of the router");
  if (is_quantized(n)) weights = dequantized_weights(t, n, layer);
  return compute_expert_layer(t, r, rows, weights,
                              node_optional_input_alike(n, position_of(n, layer + 1) - 1));
}

/* `linear` is NULL where the activation gates nothing. */
static ir_value *activate(builder *t, node *n, int kind, ir_value *x, ir_value *linear) {
  /* Exporters write these whatever the activation is. */
  double alpha = node_real(n, "activation_alpha", 1), beta = node_real(n, "activation_beta", 0);
  double limit = node_real(n, "swiglu_limit", INFINITY);
  bool limits_last = node_int(n, "swiglu_limit_after_activation", 0);
  if (kind == SWIGLU) {
    x = limits_last ? clamped(t, apply_swish(t, x, alpha), -INFINITY, limit)
                    : apply_swish(t, clamped(t, x, -INFINITY, limit), alpha);
    return times(t, x, shifted(t, clamped(t, linear, -limit, limit), beta));
  }
  if (kind == RELU || kind == SQUARED_RELU) x = clamped(t, x, 0, INFINITY);
  if (kind == SQUARED_RELU) x = times(t, x, x);
  if (kind == GELU || kind == GEGLU) x = apply_gelu(t, x, true);
  if (kind == SILU) x = apply_swish(t, x, 1);
  return linear ? times(t, x, linear) : x;
}

static value *compute_hidden(builder *t, node *n, const routing *r, value *rows) {
  int kind =
      NODE_CHOICE(n, "activation_type", "relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu");
  int64_t layout = node_int(n, "swiglu_fusion", APART);
  if (layout < APART || layout > JOINED) op_fail(t, "swiglu_fusion must be from 0 to 2");
  if (kind < SWIGLU) layout = APART;
  bool has_third = false;
  for (int i = position_of(n, BESIDE_UP); i < position_of(n, BESIDE_UP + 1); i++)
    has_third |= node_optional_input(n, i) != NULL;
  if (kind >= SWIGLU && has_third != (layout == APART))
    op_fail(t, "a gated activation needs either swiglu_fusion or fc3");
  value *gates = apply_layer(t, n, r, rows, UP);
  value *linear = has_third ? apply_layer(t, n, r, rows, BESIDE_UP) : layout != APART ? gates : NULL;
  dim_list shape = gates->shape;
  if (has_third) value_expect_shape(t, linear, shape, "the sizes of fc1 and fc3");
  if (layout != APART) shape.at[2] = size_divide_evenly(t, shape.at[2], size_of(t, 2), "the rows of fc1");
  dim_list point = begin_tensor(t, &shape), beside = point;
  if (layout == INTERLEAVED) point.at[2] = expr_mul_int(point.at[2], 2);
  if (layout != APART) beside.at[2] = expr_add(point.at[2], layout == JOINED ? shape.at[2] : size_of(t, 1));
  ir_value *gate = value_load(t, gates, &point);
  return end_tensor(t, gates->dtype,
                    activate(t, n, kind, gate, linear ? value_load(t, linear, &beside) : NULL));
}

/* QMoE normalizes the router's own weights whatever its attribute says. */
static value *find_shares(builder *t, node *n, value *chosen) {
  value *scores = n->inputs[ROUTER],
        *given = is_quantized(n) ? node_optional_input_alike(n, MIXING_WEIGHTS) : NULL;
  bool normalizes = node_int(n, "normalize_routing_weights", 0) || (is_quantized(n) && !given);
  if (!given && normalizes)
    return compute_softmax(t, value_at_positions(t, scores, 1, chosen), axis_bit(1), false);
  if (given) value_expect_shape(t, given, scores->shape, "the sizes of router_weights and router_probs");
  value *shares =
      value_at_positions(t, given ? given : compute_softmax(t, scores, axis_bit(1), false), 1, chosen);
  if (!normalizes) return shares;
  value *totals = compute_statistic(t, shares, (statistic){.axes = axis_bit(1)});
  dim_list point = begin_tensor(t, &shares->shape);
  ir_value *total = load_statistic(t, totals, &point), *zero = scalar_like(t, total, 0);
  ir_value *share = over(t, value_load(t, shares, &point), total);
  return end_tensor(t, shares->dtype, build_select(t->b, scalar_equal(t, total, zero), zero, share));
}

value *import_experts(builder *t, node *n) {
  value *x = n->inputs[TOKENS], *scores = node_input_alike(n, ROUTER);
  if (is_quantized(n)) refuse_other_encodings(t, n);
  if (node_int(n, "use_sparse_mixer", 0)) op_refuse(t, "use_sparse_mixer is not supported");
  value_expect_ranks(t, x, 2, 3);
  value_expect_rank(t, scores, 2);
  const dim_list leading = dims_slice(&x->shape, 0, x->shape.count - 1);
  const dim_list flat = {2, {size_product(t, &leading), x->shape.at[leading.count]}};
  size_require_equal(t, flat.at[0], scores->shape.at[0], "the tokens of the input and of the router");
  int64_t choices = node_int(n, "k", 1);
  if (choices < 1 || choices > INT32_MAX) op_fail(t, "k = %lld is out of range", (long long)choices);
  size_require(t, expr_add_int(scores->shape.at[1], -choices), "k is more than the number of experts");

  value *chosen = positions_by_key(t, scores, 1, size_of(t, choices), true);
  const routing r = route_tokens(t, chosen, scores->shape.at[1]);
  value *hidden = compute_hidden(t, n, &r, routed_rows(t, &r, value_reshaped(t, x, &flat)));
  value *rows = apply_layer(t, n, &r, hidden, DOWN);
  size_require_equal(t, rows->shape.at[2], flat.at[1], "the rows of fc2 and the hidden size");
  return value_reshaped(t, mix_routed_rows(t, &r, rows, find_shares(t, n, chosen)), &x->shape);
}
