/* Attention, QAttention and MultiHeadAttention of com.microsoft. Their masks add a finite number to a score,
 * so a query that sees no key attends to all of them. */
#include "frontend/onnx/ops/fused_attention.h"

#include "frontend/tensor/quantize.h"

attention node_attention(node *n) {
  double scale = node_real(n, "scale", 0);
  return (attention){.left = UNBOUNDED, .right = UNBOUNDED, .has_scale = scale != 0, .scale = scale};
}

const expr *node_head_count(node *n, const char *name) {
  int64_t count = node_required_int(n, name);
  if (count < 1 || count > INT32_MAX) op_fail(n->t, "%s = %lld is out of range", name, (long long)count);
  return size_of(n->t, count);
}

/* A list has the end of each item's keys, and then may have their beginnings. */
static ir_value *is_within_listed_keys(builder *t, value *list, const expr *batch, const dim_list *point) {
  const expr *length = list->shape.at[0], *has_beginnings = size_less(t, batch, length);
  size_require_equal(t, length, expr_mul(batch, expr_add_int(has_beginnings, 1)),
                     "the length of a mask of one axis and once or twice the batch size");
  dim_list at = dims_of(point->at[BATCH]);
  ir_value *key = scalar_i64(t, point->at[3]);
  ir_value *is_before_end = scalar_less(t, DTYPE_I64, key, value_load_as(t, list, &at, DTYPE_I64));
  if (expr_is(has_beginnings, 0)) return is_before_end;
  at.at[0] = expr_add(at.at[0], expr_sub(length, batch));
  ir_value *beginning = value_load_as(t, list, &at, DTYPE_I64);
  beginning = build_binary(t->b, OP_MULI, beginning, scalar_i64(t, has_beginnings));
  return build_and(t->b, is_before_end, scalar_at_most(t, DTYPE_I64, beginning, key));
}

/* What a mask adds to the scores. It is such a list, or flags by [batch, key] or [batch, query, key]. */
static value *padding_bias(builder *t, const attention *a, value *mask, double filler) {
  value_expect_integers(t, mask);
  value_expect_ranks(t, mask, 1, 3);
  const int rank = mask->shape.count;
  const expr *one = size_of(t, 1), *batch = a->query->shape.at[BATCH];
  dim_list shape = {4, {batch, one, rank == 3 ? a->query->shape.at[LENGTH] : one, a->key->shape.at[LENGTH]}};
  uint32_t axes = axis_bit(BATCH) | axis_range(rank == 3 ? 2 : 3, 4);
  dim_list point = begin_tensor(t, &shape), covered = dims_pick(&shape, axes),
           source = dims_pick(&point, axes);
  ir_value *is_seen = NULL;
  if (rank == 1) {
    is_seen = is_within_listed_keys(t, mask, batch, &point);
  } else {
    shape_require_broadcast(t, &mask->shape, &covered);
    ir_value *flag = value_load_broadcast(t, mask, &covered, &source);
    is_seen = scalar_less(t, mask->dtype, scalar_like(t, flag, 0), flag);
  }
  ir_value *hidden = scalar_constant(t, DTYPE_F32, filler);
  return end_tensor(t, DTYPE_F32, build_select(t->b, is_seen, scalar_like(t, hidden, 0), hidden));
}

/* The inputs beside queries, keys and values. Any may be NULL. */
typedef struct context {
  value *mask, *bias, *past_key, *past_value;
  value *past_length; /* of the rows in use, where the past is a buffer that the present fits in */
} context;

/* Appends to the past, and leaves the keys and values that are in use in `a`. */
static void append_to_past(builder *t, node *n, attention *a, const context *c, value **out_present) {
  if (!c->past_key != !c->past_value) op_fail(t, "it has a past for only one of keys and values");
  if (c->past_length && !c->past_key) op_fail(t, "past_sequence_length needs a past");
  a->past_length = size_of(t, 0);
  if (c->past_key) {
    value_expect_rank(t, c->past_key, 4);
    a->past_length = c->past_length ? node_size(n, c->past_length) : c->past_key->shape.at[LENGTH];
  }
  const expr *fresh = size_require_equal(t, a->key->shape.at[LENGTH], a->values->shape.at[LENGTH],
                                         "the lengths of the keys and the values");
  const expr *total = expr_add(a->past_length, fresh);
  cache_rows rows = {0};
  if (c->past_length) {
    rows = (cache_rows){c->past_key->shape.at[LENGTH],
                        value_of_integers(t, DTYPE_I64, &(dim_list){0}, &a->past_length),
                        value_of_integers(t, DTYPE_I64, &(dim_list){0}, &total),
                        NULL,
                        a->past_length,
                        total,
                        NULL};
    size_require(t, expr_sub(rows.room, total), "the past has no room for the new keys");
    value_expect_rank(t, c->past_value, 4);
    size_require_equal(t, rows.room, c->past_value->shape.at[LENGTH],
                       "the lengths of the past keys and values");
  }
  value **operands[] = {&a->key, &a->values};
  for (int i = 0; i < 2; i++) {
    out_present[i] =
        cache_appended(t, i ? c->past_value : c->past_key, *operands[i], rows.room ? &rows : NULL);
    *operands[i] = rows.room ? value_part(t, out_present[i], LENGTH, size_of(t, 0), total) : out_present[i];
  }
}

static value *attend(builder *t, node *n, attention a, const context *c, value **out_present,
                     value **out_stages) {
  const expr *queries = a.query->shape.at[LENGTH], *fresh = a.key->shape.at[LENGTH];
  append_to_past(t, n, &a, c, out_present);
  if (node_int(n, "unidirectional", 0)) {
    a.right = 0;
    const expr *extra = expr_sub(fresh, queries); /* a lone query sees every key */
    size_require(t, expr_max(expr_min(extra, expr_mul_int(extra, -1)), expr_sub(size_of(t, 1), queries)),
                 "with unidirectional, several queries need as many new keys");
    a.past_length = expr_add(a.past_length, extra);
  }
  double filler = node_real(n, "mask_filter_value", -10000);
  a.mask = c->mask ? padding_bias(t, &a, c->mask, filler) : c->bias;
  if (c->bias) value_expect_rank(t, c->bias, 4);
  if (c->mask && c->bias) {
    dim_list shape = a.query->shape;
    shape.at[3] = a.key->shape.at[LENGTH];
    a.mask = value_plus(t, value_broadcast(t, a.mask, &shape), c->bias);
  }
  return join_heads(t, compute_attention(t, &a, out_stages));
}

/* Its past and its present hold the keys and then the values, along a first axis. */
static value *attend_to_self(builder *t, node *n, value *const *projections, context c, value *past) {
  if (node_int(n, "do_rotary", 0)) op_refuse(t, "do_rotary is not supported");
  if (!node_int(n, "past_present_share_buffer", 0) != !c.past_length)
    op_refuse(t, "past_present_share_buffer and the input past_sequence_length must come together");
  const expr *heads = node_head_count(n, "num_heads");
  attention a = node_attention(n);
  a.query = split_heads(t, projections[0], heads);
  a.key = split_heads(t, projections[1], heads);
  a.values = split_heads(t, projections[2], heads);
  if (past) {
    value_expect_rank(t, past, 5);
    size_require_equal(t, past->shape.at[0], size_of(t, 2), "the first size of the past and 2");
    c.past_key = value_at(t, past, 0, size_of(t, 0));
    c.past_value = value_at(t, past, 0, size_of(t, 1));
  }
  value *present[2], *stages[STAGE_COUNT], *y = attend(t, n, a, &c, present, stages);
  if (!node_wants_output(n, 1)) return y;
  for (int i = 0; i < 2; i++) {
    dim_list shape = dims_concat(t, dims_of(size_of(t, 1)), &present[i]->shape);
    present[i] = value_reshaped(t, present[i], &shape);
  }
  n->outputs[1] = value_concatenated(t, present, 2, 0);
  return y;
}

/* The columns of projection `which`, of three with these widths. A single number serves them all. */
static value *columns_of(builder *t, value *x, const expr *const *widths, int which) {
  if (!x || value_count(t, x) == 1) return x;
  value_expect_ranks(t, x, 1, 2);
  const int last = x->shape.count - 1;
  const expr *firsts[] = {size_of(t, 0), widths[0], expr_add(widths[0], widths[1])};
  size_require_equal(t, x->shape.at[last], expr_add(firsts[2], widths[2]),
                     "the columns of a weight or a bias and those of the queries, keys and values");
  return value_part(t, x, last, firsts[which], widths[which]);
}

static void read_widths(builder *t, node *n, int_list listed, const expr **out_widths) {
  value *weights = node_input(n, 1);
  value_expect_rank(t, n->inputs[0], 3);
  value_expect_rank(t, weights, 2);
  if (listed.count && listed.count != 3) op_fail(t, "qkv_hidden_sizes needs 3 items");
  for (int i = 0; i < 3; i++) {
    if (listed.count && (listed.at[i] < 1 || listed.at[i] > INT32_MAX))
      op_fail(t, "qkv_hidden_sizes is out of range");
    out_widths[i] = listed.count
                        ? size_of(t, listed.at[i])
                        : size_divide_evenly(t, weights->shape.at[1], size_of(t, 3), "the weights' columns");
  }
}

/* Three products, so that each result can have the layout that attention reads best. */
value *import_self_attention(builder *t, node *n) {
  const expr *widths[3];
  value *projections[3];
  read_widths(t, n, node_ints(n, "qkv_hidden_sizes"), widths);
  for (int i = 0; i < 3; i++) {
    value *weights = columns_of(t, node_input_alike(n, 1), widths, i);
    value *bias = columns_of(t, node_optional_input_alike(n, 2), widths, i);
    projections[i] = compute_gemm(t, n->inputs[0], weights, bias, (gemm){.alpha = 1, .beta = 1});
  }
  context c = {node_optional_input(n, 3), node_optional_input_alike(n, 5),
               .past_length = node_optional_input(n, 6)};
  return attend_to_self(t, n, projections, c, node_optional_input(n, 4));
}

value *import_quantized_self_attention(builder *t, node *n) {
  const expr *widths[3];
  value *projections[3], *bias = node_input(n, 2);
  read_widths(t, n, (int_list){0}, widths);
  if (dtype_widened(bias->dtype) != DTYPE_F32) op_fail(t, "its bias must be float32 or float16");
  quantization lhs = {node_list(n, node_input(n, 3), 1), node_optional_input_alike(n, 6), .axis = -1};
  for (int i = 0; i < 3; i++) {
    quantization rhs = {columns_of(t, node_input(n, 4), widths, i),
                        columns_of(t, node_optional_input(n, 7), widths, i), .axis = -1};
    value *product = compute_quantized_matmul(t, n->inputs[0], lhs, columns_of(t, n->inputs[1], widths, i),
                                              rhs, bias->dtype);
    projections[i] = value_plus(t, product, columns_of(t, bias, widths, i));
  }
  return attend_to_self(t, n, projections, (context){.mask = node_optional_input(n, 5)},
                        node_optional_input(n, 8));
}

/* An operand of MultiHeadAttention with its heads apart. An input of five axes packs it with those after. */
static value *read_operand(builder *t, node *n, int which) {
  const expr *heads = node_head_count(n, "num_heads");
  int holder = 0;
  while (holder < which && node_input(n, holder)->shape.count != 5) holder++;
  value *x = node_input_alike(n, holder);
  value_expect_ranks(t, x, 3, holder < 2 ? 5 : 4);
  if (x->shape.count == 3) return split_heads(t, x, heads);
  if (x->shape.count == 5) {
    if (holder != which && node_optional_input(n, which))
      op_fail(t, "input %d is packed in input %d already", which, holder);
    size_require_equal(t, x->shape.at[3], size_of(t, 3 - holder),
                       "axis 3 of a packed input and what it packs");
    x = value_with_axis_moved(t, value_at(t, x, 3, size_of(t, which - holder)), 2, HEADS);
  }
  size_require_equal(t, x->shape.at[HEADS], heads, "the heads of an input and num_heads");
  return x;
}

value *import_multi_head_attention(builder *t, node *n) {
  if (node_optional_input(n, 9)) op_refuse(t, "cache_indirection is not supported");
  value *operands[3], *bias = node_optional_input_alike(n, 3);
  const expr *widths[3];
  for (int i = 0; i < 3; i++) {
    operands[i] = read_operand(t, n, i);
    widths[i] = expr_mul(operands[i]->shape.at[HEADS], operands[i]->shape.at[WIDTH]);
  }
  /* Keys and values whose heads come apart are from a cache, and have their bias already. */
  bool is_cached = node_optional_input(n, 1) && n->inputs[1]->shape.count == 4;
  for (int i = 0; bias && i < (is_cached ? 1 : 3); i++) {
    value_expect_shape(t, bias, dims_of(expr_add(widths[0], expr_add(widths[1], widths[2]))),
                       "the size of the bias and the three hidden sizes");
    dim_list shape = {3, {operands[i]->shape.at[HEADS], size_of(t, 1), operands[i]->shape.at[WIDTH]}};
    operands[i] = value_plus(t, operands[i], value_reshaped(t, columns_of(t, bias, widths, i), &shape));
  }
  attention a = node_attention(n);
  a.query = operands[0];
  a.key = operands[1];
  a.values = operands[2];
  context c = {node_optional_input(n, 4), node_optional_input_alike(n, 5), node_optional_input(n, 6),
               node_optional_input(n, 7), node_optional_input(n, 8)};
  value *stages[STAGE_COUNT], *y = attend(t, n, a, &c, n->outputs + 1, stages);
  n->outputs[3] = stages[STAGE_MASKED];
  return y;
}
