/* The norms that ONNX Runtime's optimizer fuses with the sums and the lookups before them. */
#include "frontend/onnx/ops/elementwise.h"
#include "frontend/tensor/quantize.h"

static value *parameter_of(builder *t, value *parameter, const value *x) {
  if (parameter)
    value_expect_shape(t, parameter, dims_of(x->shape.at[x->shape.count - 1]),
                       "the size of a parameter and the hidden size");
  return parameter;
}

static moments moments_of_rows(builder *t, node *n, value *x, bool centers) {
  return compute_moments(t, x, axis_bit(x->shape.count - 1), centers, node_real(n, "epsilon", 1e-12F));
}

value *import_skip_normalization(builder *t, node *n) {
  value *x = n->inputs[0];
  bool centers = n->kind == KIND_MicrosoftSkipLayerNormalization;
  value_expect_ranks(t, x, 2, 3);
  x = value_plus(t, x, parameter_of(t, node_optional_input_alike(n, centers ? 4 : 3), x));
  x = n->outputs[3] = value_plus(t, x, node_input_alike(n, 1));
  moments of = moments_of_rows(t, n, x, centers);
  if (node_wants_output(n, 1))
    n->outputs[1] = centers ? value_converted(t, of.mean, DTYPE_F32)
                            : value_filled(t, DTYPE_F32, &of.inverse_deviation->shape, 0);
  if (node_wants_output(n, 2)) n->outputs[2] = value_converted(t, of.inverse_deviation, DTYPE_F32);
  value *shift = centers ? parameter_of(t, node_optional_input_alike(n, 3), x) : NULL;
  return compute_normalized(t, x, of, parameter_of(t, node_input_alike(n, 2), x), shift, x->dtype);
}

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
/* In the quantized op, the five inputs from WORDS on have their scales and zero points this much later. */
enum { TO_SCALE = 6, TO_ZERO = 11 };

static value *real_input(builder *t, node *n, int position) {
  value *v = node_input(n, position);
  if (n->kind == KIND_MicrosoftQEmbedLayerNormalization) {
    value_expect_integers(t, v);
    quantization q = {.scale = node_list(n, node_input(n, position + TO_SCALE), 1),
                      .zero = node_list(n, node_input(n, position + TO_ZERO), 1)};
    return value_dequantized(t, v, q, DTYPE_F32);
  }
  if (!dtype_is_float(v->dtype) || v->dtype != n->inputs[WORDS]->dtype)
    op_fail(t, "its tables and parameters must have one float type");
  return v;
}

/* An id cannot count from the end. Without ids, the rows are the first `length`. */
static value *look_up(builder *t, node *n, int position, value *ids, const expr *length) {
  value *table = real_input(t, n, position);
  value_expect_rank(t, table, 2);
  if (!ids) {
    size_require(t, expr_sub(table->shape.at[0], length), "the input is longer than the table of positions");
    return value_part(t, table, 0, size_of(t, 0), length);
  }
  value_expect_rank(t, ids, 2);
  value_expect_integers(t, ids);
  size_require_elements(t, table->shape.at[0], &ids->shape, "an id is out of range: its table is empty");
  dim_list point = begin_tensor(t, &(dim_list){3, {ids->shape.at[0], ids->shape.at[1], table->shape.at[1]}});
  dim_list token = dims_slice(&point, 0, 2);
  const expr *row = build_checked_index(t->b, value_load(t, ids, &token), table->shape.at[0]);
  return end_view(t, table, &(dim_list){2, {row, point.at[2]}});
}

static value *count_ones(builder *t, value *mask, const dim_list *tokens) {
  dim_list batch = dims_of(tokens->at[0]);
  if (!mask) return value_filled(t, DTYPE_I32, &batch, 0);
  value_expect_shape(t, mask, *tokens, "the shapes of the mask and the ids");
  dim_list point = begin_tensor(t, tokens);
  ir_value *flag = value_load(t, mask, &point);
  value *ones = end_tensor(
      t, DTYPE_I32, scalar_convert(t, scalar_equal(t, flag, scalar_like(t, flag, 1)), DTYPE_BOOL, DTYPE_I32));
  return compute_statistic(t, ones, (statistic){.axes = axis_bit(1), .drops_axes = true});
}

value *import_embed_normalization(builder *t, node *n) {
  value *ids = n->inputs[WORD_IDS], *x = look_up(t, n, WORDS, ids, NULL);
  bool is_quantized = n->kind == KIND_MicrosoftQEmbedLayerNormalization;
  value *positions = is_quantized ? NULL : node_optional_input(n, POSITION_IDS);
  x = value_plus(t, x, look_up(t, n, POSITIONS, positions, ids->shape.at[1]));
  if (node_optional_input(n, SEGMENT_IDS) || node_optional_input(n, SEGMENTS))
    x = value_plus(t, x, look_up(t, n, SEGMENTS, node_input(n, SEGMENT_IDS), NULL));
  node_int(n, "mask_index_type", 0); /* says only whether output 1 is used */
  if (node_wants_output(n, 1)) n->outputs[1] = count_ones(t, node_optional_input(n, MASK), &ids->shape);
  n->outputs[2] = x;
  value *scale = parameter_of(t, real_input(t, n, GAMMA), x),
        *shift = parameter_of(t, real_input(t, n, BETA), x);
  return compute_normalized(t, x, moments_of_rows(t, n, x, true), scale, shift, x->dtype);
}

/* A skip of two axes, like a bias of one, ends in the channels. */
static value *add_to_channels(builder *t, value *x, value *addend, bool has_channels_last) {
  if (!addend) return x;
  if (addend->shape.count == 4)
    return value_plus(t, x, has_channels_last ? value_with_axis_moved(t, addend, 3, 1) : addend);
  value_expect_ranks(t, addend, 1, 2);
  dim_list shape = dims_concat(t, addend->shape, &(dim_list){2, {size_of(t, 1), size_of(t, 1)}});
  return value_plus(t, x, value_reshaped(t, addend, &shape));
}

value *import_group_norm(builder *t, node *n) {
  value *x = n->inputs[0];
  bool has_channels_last = node_int(n, "channels_last", 1);
  int64_t activation = node_required_int(n, "activation");
  if (activation != 0 && activation != 1) op_fail(t, "activation must be 0 or 1");
  value_expect_rank(t, x, 4);
  if (has_channels_last) x = value_with_axis_moved(t, x, 3, 1);
  if (n->kind == KIND_MicrosoftSkipGroupNorm) {
    x = add_to_channels(t, x, node_input_alike(n, 3), has_channels_last);
    x = add_to_channels(t, x, node_optional_input_alike(n, 4), has_channels_last);
    n->outputs[1] = has_channels_last ? value_with_axis_moved(t, x, 1, 3) : x;
  }
  value *y = node_normalize_groups(t, n, x, size_of(t, node_required_int(n, "groups")), true);
  if (activation) {
    dim_list point = begin_tensor(t, &y->shape);
    y = end_tensor(t, y->dtype, apply_swish(t, value_load(t, y, &point), 1));
  }
  return has_channels_last ? value_with_axis_moved(t, y, 1, 3) : y;
}
