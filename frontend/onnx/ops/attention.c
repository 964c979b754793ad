/* Attention is written out as scores, softmax and a weighted sum, the form that the midend fuses. */
#include "frontend/onnx/ops/contraction.h"
#include "frontend/onnx/ops/conversions.h"
#include "frontend/onnx/ops/statistics.h"
#include "frontend/onnx/ops/views.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { BATCH, HEADS, LENGTH, WIDTH };
enum { UNBOUNDED = -1 };

static const int swap_heads_and_length[] = {BATCH, LENGTH, HEADS, WIDTH};

/* To [batch, heads, length, width], from that or from [batch, length, heads * width]. */
static value *split_heads(node *n, value *x, const char *count_name) {
  const expr *heads = size_of(n, node_int(n, count_name, 0));
  node_expect_rank(n, x, 3, 4);
  if (x->shape.count == 4) return x;
  dim_list shape = {4,
                    {x->shape.at[0], x->shape.at[1], heads,
                     size_divide_evenly(n, x->shape.at[2], heads, "the hidden size")}};
  return value_transposed(n, value_reshaped(n, x, &shape), swap_heads_and_length);
}

static value *join_heads(node *n, value *x) {
  if (n->inputs[0]->shape.count == 4) return x;
  const expr *const *size = x->shape.at;
  dim_list shape = {3, {size[BATCH], size[LENGTH], expr_mul(size[HEADS], size[WIDTH])}};
  return value_reshaped(n, value_transposed(n, x, swap_heads_and_length), &shape);
}

static value *with_past(node *n, int position, int past_position) {
  value *parts[] = {node_optional_input(n, past_position),
                    split_heads(n, node_input(n, position), "kv_num_heads")};
  if (!parts[0]) return parts[1];
  if (parts[0]->dtype != parts[1]->dtype)
    node_fail(n, "inputs %d and %d have different element types", position, past_position);
  node_expect_rank(n, parts[0], 4, 4);
  return value_concatenated(n, parts, 2, LENGTH);
}

/* Gives each query head its group's keys or values. */
static value *repeat_heads(node *n, value *x, const value *query) {
  dim_list shape = x->shape;
  shape.at[BATCH] = size_require_equal(n, query->shape.at[BATCH], shape.at[BATCH], "the batch sizes");
  shape.at[HEADS] = query->shape.at[HEADS];
  const expr *group = size_divide_evenly(n, shape.at[HEADS], x->shape.at[HEADS], "the query heads");
  dim_list point = begin_tensor(n, &shape);
  point.at[HEADS] = expr_div(point.at[HEADS], group);
  return end_view(n, x, &point);
}

static ir_value *hide_unless(node *n, ir_value *is_visible, ir_value *score) {
  return build_select(n->b, is_visible, score, scalar_like(n, score, -INFINITY));
}

/* A mask that is shorter than the keys hides the rest. */
static ir_value *apply_mask(node *n, value *mask, const dim_list *shape, const dim_list *point,
                            ir_value *score) {
  node_expect_rank(n, mask, 1, 4);
  dim_list covered = *shape;
  covered.at[3] = mask->shape.at[mask->shape.count - 1];
  if (n->opset < 24) covered.at[3] = shape->at[3];
  size_require(n, expr_sub(shape->at[3], covered.at[3]), "the mask is longer than the keys");
  shape_require_broadcast(n, &mask->shape, &covered);
  dim_list source = point_broadcast(&mask->shape, &covered, point);
  ir_value *is_covered = build_less(n->b, point->at[3], covered.at[3]);
  ir_value *element = value_load_if(n, is_covered, mask, &source, scalar_constant(n, mask->dtype, 0));
  if (mask->dtype == ONNX_BOOL) return hide_unless(n, element, score);
  ir_value *bias = scalar_convert(n, element, mask->dtype, dtype_widened(n->inputs[QUERY]->dtype));
  /* Minus infinity also hides a score that is infinite or NaN. */
  ir_value *is_visible = build_cmpf(n->b, CMPF_UNE, bias, scalar_like(n, bias, -INFINITY));
  score = hide_unless(n, is_visible, plus(n, score, bias));
  return covered.at[3] == shape->at[3] ? score : hide_unless(n, is_covered, score);
}

/* How many keys a query sees on one side of its own. */
static int64_t read_window(node *n, const char *name) {
  const int64_t beyond_any_length = INT64_C(1) << 48;
  int64_t size = n->opset < 25 ? UNBOUNDED : node_int(n, name, UNBOUNDED);
  if (size < UNBOUNDED) node_fail(n, "%s must be -1 or more", name);
  return size < beyond_any_length ? size : UNBOUNDED;
}

/* The keys of this batch item that are not padding, or NULL for all. */
static const expr *load_key_count(node *n, const dim_list *shape, const dim_list *point) {
  value *counts = node_optional_input(n, KEY_COUNTS);
  if (!counts) return NULL;
  dim_list batch = dims_of(shape->at[BATCH]);
  shape_require_broadcast(n, &counts->shape, &batch);
  ir_value *count = value_load_broadcast(n, counts, &batch, point);
  return scalar_to_index(n, scalar_convert(n, count, counts->dtype, ONNX_INT64));
}

/* Among the keys, the queries stand after the past ones, or are the last that are not padding. */
static value *mask_scores(node *n, value *scores) {
  value *mask = node_optional_input(n, MASK), *past = node_optional_input(n, PAST_KEY);
  int64_t left = read_window(n, "left_window_size"), right = read_window(n, "right_window_size");
  if (node_int(n, "is_causal", 0)) right = 0;
  dim_list point = begin_tensor(n, &scores->shape);
  ir_value *score = value_load(n, scores, &point);
  if (mask) score = apply_mask(n, mask, &scores->shape, &point, score);
  const expr *count = load_key_count(n, &scores->shape, &point), *key = point.at[3], *own = point.at[2];
  if (past)
    own = expr_add(own, past->shape.at[LENGTH]);
  else if (count)
    own = expr_add(own, expr_sub(count, scores->shape.at[2]));
  if (right != UNBOUNDED) score = hide_unless(n, build_less(n->b, key, expr_add_int(own, right + 1)), score);
  if (left != UNBOUNDED) score = hide_unless(n, build_less(n->b, expr_add_int(own, -left - 1), key), score);
  if (count) score = hide_unless(n, build_less(n->b, key, count), score);
  return end_tensor(n, scores->dtype, score);
}

static value *scale_scores(node *n, value *products, const expr *width) {
  dim_list point = begin_tensor(n, &products->shape);
  ir_value *score = value_load(n, products, &point);
  width = expr_max_int(width, 1); /* an empty sum stays 0 */
  if (node_attribute(n, "scale", ATTRIBUTE_FLOAT) || expr_is_constant(width))
    score = scaled(n, score, node_real(n, "scale", 1 / sqrt((double)width->constant)));
  else
    score = over(n, score, apply(n, OP_SQRT, scalar_of_index(n, width, dtype_widened(products->dtype))));
  return end_tensor(n, products->dtype, score);
}

static value *cap_scores(node *n, value *scores) {
  double cap = node_real(n, "softcap", 0);
  if (!(cap > 0)) return scores;
  dim_list point = begin_tensor(n, &scores->shape);
  ir_value *score = value_load(n, scores, &point);
  return end_tensor(n, scores->dtype, scaled(n, apply(n, OP_TANH, scaled(n, score, 1 / cap)), cap));
}

void import_attention(node *n) {
  value *query = split_heads(n, n->inputs[QUERY], "q_num_heads");
  value *key = n->outputs[1] = with_past(n, KEY, PAST_KEY),
        *values = n->outputs[2] = with_past(n, VALUE, PAST_VALUE);
  node_input_alike(n, KEY);
  values = value_converted(n, values, query->dtype);
  bool wants_doubles = node_dtype(n, "softmax_precision", query->dtype) == ONNX_DOUBLE;
  key = value_transposed(n, repeat_heads(n, key, query), (int[]){BATCH, HEADS, WIDTH, LENGTH});
  value *stages[4];
  stages[0] = scale_scores(n, compute_matmul(n, query, key), query->shape.at[WIDTH]);
  stages[1] = cap_scores(n, stages[0]);
  stages[2] = mask_scores(n, stages[1]);
  value *scores = wants_doubles ? value_converted(n, stages[2], ONNX_DOUBLE) : stages[2];
  stages[3] = value_converted(n, compute_masked_softmax(n, scores, axis_range(3, 4)), query->dtype);
  n->outputs[0] = join_heads(n, compute_matmul(n, stages[3], repeat_heads(n, values, query)));
  int64_t shown = node_int(n, "qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) node_fail(n, "qk_matmul_output_mode must be from 0 to 3");
  n->outputs[3] = stages[shown];
}

/* A cosine or a sine, from a table by position or from one by batch and position. */
static ir_value *load_angle(node *n, value *table, const dim_list *tokens, const dim_list *token,
                            const expr *pairs, const expr *pair) {
  value *positions = node_optional_input(n, 3);
  node_expect_rank(n, table, positions ? 2 : 3, positions ? 2 : 3);
  size_require(n, expr_sub(table->shape.at[table->shape.count - 1], pairs), "a cache has too few columns");
  dim_list given = positions ? positions->shape : dims_slice(&table->shape, 0, 2);
  shape_require_broadcast(n, &given, tokens);
  dim_list source = point_broadcast(&given, tokens, token);
  if (positions) {
    node_expect_integers(n, positions);
    size_require_elements(n, table->shape.at[0], tokens, "a position is out of range: the cache is empty");
    source = dims_of(build_checked_index(n->b, value_load(n, positions, &source), table->shape.at[0]));
  }
  dims_append(n, &source, pair);
  return value_load(n, table, &source);
}

/* Rotates the pairs (i, i + pairs), or if interleaved (2i, 2i + 1), among the first 2 * pairs columns. */
static value *rotate(node *n, value *x, const expr *pairs) {
  bool is_interleaved = node_int(n, "interleaved", 0);
  dim_list shape = x->shape;
  shape.at[WIDTH] = expr_mul_int(pairs, 2);
  dim_list point = begin_tensor(n, &shape), partner = point;
  const expr *column = point.at[WIDTH], *distance = is_interleaved ? size_of(n, 1) : pairs;
  const expr *pair = is_interleaved ? expr_div_int(column, 2) : expr_mod(column, pairs);
  const expr *side = expr_mod_int(expr_div(column, distance), 2);
  partner.at[WIDTH] = expr_add(column, expr_mul(distance, expr_add_int(expr_mul_int(side, -2), 1)));
  dim_list tokens = {2, {shape.at[BATCH], shape.at[LENGTH]}},
           token = {2, {point.at[BATCH], point.at[LENGTH]}};
  ir_value *cosine = load_angle(n, node_input_alike(n, 1), &tokens, &token, pairs, pair);
  ir_value *sine = load_angle(n, node_input_alike(n, 2), &tokens, &token, pairs, pair);
  ir_value *is_first = build_less(n->b, side, size_of(n, 1));
  sine = build_select(n->b, is_first, apply(n, OP_NEGF, sine), sine);
  ir_value *own = times(n, value_load(n, x, &point), cosine);
  return end_tensor(n, x->dtype, plus(n, own, times(n, value_load(n, x, &partner), sine)));
}

void import_rotary_embedding(node *n) {
  value *x = split_heads(n, n->inputs[0], "num_heads");
  int64_t given = node_int(n, "rotary_embedding_dim", 0);
  const expr *rotated = given ? size_require_valid(n, size_of(n, given)) : x->shape.at[WIDTH];
  dim_list rest = x->shape;
  rest.at[WIDTH] = size_require_valid(n, expr_sub(rest.at[WIDTH], rotated));
  value *parts[2] = {rotate(n, x, size_divide_evenly(n, rotated, size_of(n, 2), "the rotated columns"))};
  dim_list point = begin_tensor(n, &rest);
  point.at[WIDTH] = expr_add(point.at[WIDTH], rotated);
  parts[1] = end_view(n, x, &point);
  n->outputs[0] = join_heads(n, value_concatenated(n, parts, 2, WIDTH));
}
