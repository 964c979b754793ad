/* Attention, with its cache and its heads, and the rotation of queries and keys. */
#include "frontend/tensor/attention.h"
#include "frontend/onnx/node.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

/* An input has its heads apart already, or is [batch, length, heads * width]. */
static value *read_heads(builder *t, node *n, int position, const char *count_name) {
  value *x = node_input(n, position);
  const expr *heads = size_of(t, node_int(n, count_name, 0));
  value_expect_ranks(t, x, 3, 4);
  return x->shape.count == 4 ? x : split_heads(t, x, heads);
}

static value *like_query(builder *t, node *n, value *y) {
  return n->inputs[QUERY]->shape.count == 4 ? y : join_heads(t, y);
}

static value *with_past(builder *t, node *n, int position, int past_position) {
  return cache_appended(t, node_optional_input(n, past_position), read_heads(t, n, position, "kv_num_heads"),
                        NULL);
}

/* How many keys a query sees on one side of its own. */
static int64_t read_window(builder *t, node *n, const char *name) {
  const int64_t beyond_any_length = INT64_C(1) << 48;
  int64_t size = n->opset < 25 ? UNBOUNDED : node_int(n, name, UNBOUNDED);
  if (size < UNBOUNDED) op_fail(t, "%s must be -1 or more", name);
  return size < beyond_any_length ? size : UNBOUNDED;
}

value *import_attention(builder *t, node *n) {
  attention a = {.query = read_heads(t, n, QUERY, "q_num_heads"),
                 .mask = node_optional_input(n, MASK),
                 .key_counts = node_optional_input(n, KEY_COUNTS),
                 .may_mask_be_short = n->opset >= 24,
                 .left = read_window(t, n, "left_window_size"),
                 .right = read_window(t, n, "right_window_size"),
                 .has_scale = node_attribute(n, "scale", ATTRIBUTE_FLOAT),
                 .scale = node_real(n, "scale", 1),
                 .cap = node_real(n, "softcap", 0)};
  a.key = n->outputs[1] = with_past(t, n, KEY, PAST_KEY);
  n->outputs[2] = with_past(t, n, VALUE, PAST_VALUE);
  a.values = value_converted(t, n->outputs[2], node_input_alike(n, KEY)->dtype);
  a.wants_doubles = node_dtype(n, "softmax_precision", a.query->dtype) == DTYPE_F64;
  if (node_optional_input(n, PAST_KEY)) a.past_length = n->inputs[PAST_KEY]->shape.at[LENGTH];
  if (node_int(n, "is_causal", 0)) a.right = 0;
  value *stages[STAGE_COUNT], *y = like_query(t, n, compute_attention(t, &a, stages));
  int64_t shown = node_int(n, "qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) op_fail(t, "qk_matmul_output_mode must be from 0 to 3");
  n->outputs[3] = stages[shown];
  return y;
}

value *import_rotary_embedding(builder *t, node *n) {
  value *x = read_heads(t, n, 0, "num_heads");
  int64_t given = node_int(n, "rotary_embedding_dim", 0);
  rotation by = {node_input_alike(n, 1), node_input_alike(n, 2), node_optional_input(n, 3),
                 given ? size_of(t, given) : x->shape.at[WIDTH], node_int(n, "interleaved", 0)};
  return like_query(t, n, value_rotated(t, x, &by));
}

/* Its tables always go by position, and a single position is that of the first token. */
value *import_rotary_embedding_by_position(builder *t, node *n) {
  value *x = n->inputs[0];
  int64_t given = node_int(n, "rotary_embedding_dim", 0), heads = node_int(n, "num_heads", 0);
  rotation by = {node_input_alike(n, 2), node_input_alike(n, 3), node_input(n, 1),
                 .is_interleaved = node_int(n, "interleaved", 0)};
  if (node_real(n, "scale", 1) != 1) op_refuse(t, "a scale other than 1 is not supported");
  if (node_int(n, "is_packed_batching", 0)) op_refuse(t, "is_packed_batching is not supported");
  if (given && !heads) op_fail(t, "rotary_embedding_dim needs num_heads");
  value_expect_ranks(t, x, 3, 4);
  value_expect_rank(t, by.cosines, 2);
  by.columns = given ? size_of(t, given) : expr_mul_int(by.cosines->shape.at[1], 2);
  if (x->shape.count == 3)
    x = split_heads(t, x,
                    heads ? size_of(t, heads)
                          : size_divide_evenly(t, x->shape.at[2], by.columns, "the hidden size"));
  if (!given)
    size_require_equal(t, by.columns, x->shape.at[WIDTH], "twice the columns of cos_cache and the head size");
  if (by.positions->shape.count < 2)
    by.positions =
        positions_from(t, value_reshaped(t, node_list(n, by.positions, 1), &(dim_list){1, {size_of(t, 1)}}),
                       x->shape.at[LENGTH]);
  return like_query(t, n, value_rotated(t, x, &by));
}

/* `x` after the subgraph of that name, if the node has one. */
static value *modified(builder *t, node *n, const char *name, value *x) {
  if (!node_attribute(n, name, ATTRIBUTE_GRAPH)) return x;
  const onnx_graph *graph = node_graph(n, name, 1);
  value *y = graph->outputs.count == 1 ? node_import_graph(n, graph, &x, 1)[0] : NULL;
  if (!y || y->dtype != x->dtype) op_fail(t, "its %s must give one tensor of %s", name, dtype_name(x->dtype));
  value_expect_shape(t, y, x->shape, arena_format(t->pool, "the sizes before and after its %s", name));
  return y;
}

value *import_flex_attention(builder *t, node *n) {
  for (int i = QUERY; i <= VALUE; i++) value_expect_rank(t, node_input_alike(n, i), 4);
  const attention a = {.query = n->inputs[QUERY],
                       .key = n->inputs[KEY],
                       .has_scale = node_attribute(n, "scale", ATTRIBUTE_FLOAT),
                       .scale = node_real(n, "scale", 1)};
  const data_type precision = node_dtype(n, "softmax_precision", dtype_widened(a.query->dtype));
  if (!dtype_is_float(precision)) op_fail(t, "its softmax_precision is %s", dtype_name(precision));
  value *scores = modified(t, n, "score_mod", value_converted(t, compute_scores(t, &a), precision));
  value *weights = modified(t, n, "prob_mod", compute_softmax(t, scores, axis_bit(3), false));
  value *values = repeat_heads(t, value_converted(t, n->inputs[VALUE], precision), a.query);
  return value_converted(t, compute_matmul(t, weights, values), a.query->dtype);
}
