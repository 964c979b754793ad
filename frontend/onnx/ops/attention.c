/* Attention, with its cache and its heads, and the rotation of queries and keys. */
#include "frontend/onnx/node.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

static const int swap_heads_and_length[] = {BATCH, LENGTH, HEADS, WIDTH};

/* To [batch, heads, length, width], from that or from [batch, length, heads * width]. */
static value *split_heads(builder *t, node *n, value *x, const char *count_name) {
  const expr *heads = size_of(t, node_int(n, count_name, 0));
  value_expect_ranks(t, x, 3, 4);
  if (x->shape.count == 4) return x;
  dim_list shape = {4,
                    {x->shape.at[0], x->shape.at[1], heads,
                     size_divide_evenly(t, x->shape.at[2], heads, "the hidden size")}};
  return value_transposed(t, value_reshaped(t, x, &shape), swap_heads_and_length);
}

static value *join_heads(builder *t, node *n, value *x) {
  if (n->inputs[0]->shape.count == 4) return x;
  const expr *const *size = x->shape.at;
  dim_list shape = {3, {size[BATCH], size[LENGTH], expr_mul(size[HEADS], size[WIDTH])}};
  return value_reshaped(t, value_transposed(t, x, swap_heads_and_length), &shape);
}

static value *with_past(builder *t, node *n, int position, int past_position) {
  value *parts[] = {node_optional_input(n, past_position),
                    split_heads(t, n, node_input(n, position), "kv_num_heads")};
  if (!parts[0]) return parts[1];
  if (parts[0]->dtype != parts[1]->dtype)
    op_fail(t, "inputs %d and %d have different element types", position, past_position);
  value_expect_rank(t, parts[0], 4);
  return value_concatenated(t, parts, 2, LENGTH);
}

/* How many keys a query sees on one side of its own. */
static int64_t read_window(builder *t, node *n, const char *name) {
  const int64_t beyond_any_length = INT64_C(1) << 48;
  int64_t size = n->opset < 25 ? UNBOUNDED : node_int(n, name, UNBOUNDED);
  if (size < UNBOUNDED) op_fail(t, "%s must be -1 or more", name);
  return size < beyond_any_length ? size : UNBOUNDED;
}

value *import_attention(builder *t, node *n) {
  attention a = {.query = split_heads(t, n, n->inputs[QUERY], "q_num_heads"),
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
  value *stages[4], *y = join_heads(t, n, compute_attention(t, &a, stages));
  int64_t shown = node_int(n, "qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) op_fail(t, "qk_matmul_output_mode must be from 0 to 3");
  n->outputs[3] = stages[shown];
  return y;
}

/* A cosine or a sine, from a table by position or from one by batch and position. */
static ir_value *load_angle(builder *t, node *n, value *table, const dim_list *tokens, const dim_list *token,
                            const expr *pairs, const expr *pair) {
  value *positions = node_optional_input(n, 3);
  value_expect_rank(t, table, positions ? 2 : 3);
  size_require(t, expr_sub(table->shape.at[table->shape.count - 1], pairs), "a cache has too few columns");
  dim_list given = positions ? positions->shape : dims_slice(&table->shape, 0, 2);
  shape_require_broadcast(t, &given, tokens);
  dim_list source = point_broadcast(&given, tokens, token);
  if (positions) {
    value_expect_integers(t, positions);
    size_require_elements(t, table->shape.at[0], tokens, "a position is out of range: the cache is empty");
    source = dims_of(build_checked_index(t->b, value_load(t, positions, &source), table->shape.at[0]));
  }
  dims_append(t, &source, pair);
  return value_load(t, table, &source);
}

/* Rotates the pairs (i, i + pairs), or if interleaved (2i, 2i + 1), among the first 2 * pairs columns. */
static value *rotate(builder *t, node *n, value *x, const expr *pairs) {
  bool is_interleaved = node_int(n, "interleaved", 0);
  dim_list shape = x->shape;
  shape.at[WIDTH] = expr_mul_int(pairs, 2);
  dim_list point = begin_tensor(t, &shape), partner = point;
  const expr *column = point.at[WIDTH], *distance = is_interleaved ? size_of(t, 1) : pairs;
  const expr *pair = is_interleaved ? expr_div_int(column, 2) : expr_mod(column, pairs);
  const expr *side = expr_mod_int(expr_div(column, distance), 2);
  partner.at[WIDTH] = expr_add(column, expr_mul(distance, expr_add_int(expr_mul_int(side, -2), 1)));
  dim_list tokens = {2, {shape.at[BATCH], shape.at[LENGTH]}},
           token = {2, {point.at[BATCH], point.at[LENGTH]}};
  ir_value *cosine = load_angle(t, n, node_input_alike(n, 1), &tokens, &token, pairs, pair);
  ir_value *sine = load_angle(t, n, node_input_alike(n, 2), &tokens, &token, pairs, pair);
  ir_value *is_first = build_less(t->b, side, size_of(t, 1));
  sine = build_select(t->b, is_first, apply(t, OP_NEGF, sine), sine);
  ir_value *own = times(t, value_load(t, x, &point), cosine);
  return end_tensor(t, x->dtype, plus(t, own, times(t, value_load(t, x, &partner), sine)));
}

value *import_rotary_embedding(builder *t, node *n) {
  value *x = split_heads(t, n, n->inputs[0], "num_heads");
  int64_t given = node_int(n, "rotary_embedding_dim", 0);
  const expr *rotated = given ? size_require_valid(t, size_of(t, given)) : x->shape.at[WIDTH];
  const expr *rest = size_require_valid(t, expr_sub(x->shape.at[WIDTH], rotated));
  value *parts[2] = {rotate(t, n, x, size_divide_evenly(t, rotated, size_of(t, 2), "the rotated columns"))};
  parts[1] = value_part(t, x, WIDTH, rotated, rest);
  return join_heads(t, n, value_concatenated(t, parts, 2, WIDTH));
}
