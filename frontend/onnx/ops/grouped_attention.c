/* GroupQueryAttention. Each batch item has its own number of tokens, and the cache has room for the longest,
 * or for more where the past comes in a longer buffer. */
#include "frontend/onnx/ops/fused_attention.h"
#include "frontend/tensor/read_back.h"
#include "frontend/tensor/region.h"

#include <math.h>

enum {
  QUERY,
  KEY,
  VALUE,
  PAST_KEY,
  PAST_VALUE,
  LAST_POSITIONS,
  TOTAL,
  COSINES,
  SINES,
  POSITIONS,
  BIAS,
  SINKS,
  KEY_SCALE,
  VALUE_SCALE,
  QUERY_NORM,
  KEY_NORM,
  QUERY_COUNTS
};

static void refuse_quantized_cache(builder *t, node *n) {
  NODE_CHOICE(n, "k_quant_type", "NONE");
  NODE_CHOICE(n, "v_quant_type", "NONE");
  if (node_int(n, "kv_cache_bit_width", 0) || node_optional_input(n, KEY_SCALE) ||
      node_optional_input(n, VALUE_SCALE))
    op_refuse(t, "a quantized cache is not supported");
}

/* Without keys and values, the query's heads are followed by theirs. */
static void read_operands(builder *t, node *n, attention *a) {
  const expr *heads = node_head_count(n, "num_heads"), *shared = node_head_count(n, "kv_num_heads");
  if (node_optional_input(n, KEY) || node_optional_input(n, VALUE)) {
    a->query = split_heads(t, n->inputs[QUERY], heads);
    a->key = split_heads(t, node_input_alike(n, KEY), shared);
    a->values = split_heads(t, node_input_alike(n, VALUE), shared);
    const expr *fresh = size_require_equal(t, a->key->shape.at[LENGTH], a->values->shape.at[LENGTH],
                                           "the lengths of the keys and the values");
    /* A layer that borrows another's cache brings no keys. */
    if (!expr_is(fresh, 0))
      size_require_equal(t, fresh, a->query->shape.at[LENGTH], "the lengths of the keys and the queries");
    return;
  }
  value *packed = split_heads(t, n->inputs[QUERY], expr_add(heads, expr_mul_int(shared, 2)));
  a->query = value_part(t, packed, HEADS, size_of(t, 0), heads);
  a->key = value_part(t, packed, HEADS, heads, shared);
  a->values = value_part(t, packed, HEADS, expr_add(heads, shared), shared);
}

static value *normalize_heads(builder *t, node *n, value *x, int position, const char *epsilon_name) {
  double epsilon = node_real(n, epsilon_name, node_real(n, "qk_norm_epsilon", 1e-6F));
  if (!node_optional_input(n, QUERY_NORM) && !node_optional_input(n, KEY_NORM)) return x;
  moments of = compute_moments(t, x, axis_bit(WIDTH), false, epsilon);
  return compute_normalized(t, x, of, node_input_alike(n, position), NULL, x->dtype);
}

/* Of each batch item's tokens, before this step and after it. */
typedef struct token_counts {
  const expr *most; /* after it */
  const expr *room; /* of the past */
  int64_t window;   /* where the cache holds only the latest tokens, and otherwise 0 */
} token_counts;

/* A cache for a window fills up, and then drops all that the next token will not see. */
static const expr *resident(const token_counts *counts, const expr *tokens) {
  if (!counts->window) return tokens;
  const expr *spare = expr_max_int(expr_add_int(counts->room, 1 - counts->window), 1);
  const expr *excess = expr_max_int(expr_sub(tokens, counts->room), 0);
  return expr_sub(tokens, expr_mul(spare, expr_div(expr_add_int(expr_add(excess, spare), -1), spare)));
}

static const expr *load_checked(builder *t, value *list, const dim_list *item, const expr *limit) {
  value_expect_integers(t, list);
  return build_checked_index(t->b, value_load_as(t, list, item, DTYPE_I64), limit);
}

/* By batch item. All but the position count rows of the cache. */
typedef struct step {
  value *position, *first_query, *kept, *valid, *filled, *dropped;
  const expr *limit; /* over the size of each, even after a check has failed */
} step;

static value *per_item(builder *t, node *n, int position, const dim_list *batch) {
  value *list = node_optional_input(n, position);
  if (!list) return NULL;
  size_require_equal(t, size_product(t, &list->shape), batch->at[0],
                     "the length of a list of lengths and the batch size");
  return value_reshaped(t, list, batch);
}

/* A prompt that is shorter than the queries is padded on the right. A count that does not fit fails the run.
 */
static step plan_step(builder *t, node *n, const attention *a, const token_counts *counts) {
  const dim_list batch = dims_of(a->query->shape.at[BATCH]);
  const expr *queries = a->query->shape.at[LENGTH], *fresh = a->key->shape.at[LENGTH];
  node_input(n, LAST_POSITIONS);
  value *lasts = per_item(t, n, LAST_POSITIONS, &batch), *given = per_item(t, n, QUERY_COUNTS, &batch);
  dim_list item = begin_tensor(t, &batch);
  const expr *after = expr_add_int(load_checked(t, lasts, &item, counts->most), 1),
             *added = expr_min(queries, after);
  if (given) { /* the limit of a check cannot depend on data, so what is left over is checked too */
    added = load_checked(t, given, &item, expr_add_int(queries, 1));
    added = expr_sub(after, build_checked_index(t->b, scalar_i64(t, expr_sub(after, added)),
                                                expr_add_int(counts->most, 1)));
  }
  const expr *position = expr_sub(after, added),
             *kept = resident(counts, expr_is(fresh, 0) ? after : position);
  kept = build_checked_index(t->b, scalar_i64(t, kept), expr_add_int(counts->room, 1));
  const expr *valid = expr_is(fresh, 0) ? kept : expr_add(kept, added);
  step s = {.limit =
                expr_add_int(expr_add(expr_mul_int(expr_add(counts->most, queries), 2), counts->room), 1)};
  const struct {
    value **list;
    const expr *count;
  } results[] = {{&s.position, position},
                 {&s.first_query, expr_sub(valid, added)},
                 {&s.kept, kept},
                 {&s.valid, valid},
                 {&s.filled, given || counts->window ? valid : expr_add(kept, fresh)},
                 {&s.dropped, expr_sub(valid, resident(counts, after))}};
  for (size_t i = 0; i < COUNT_OF(results); i++) {
    update_target target = update_fresh(t, DTYPE_I64, &batch);
    update_store(t, target, &item, scalar_i64(t, results[i].count));
    *results[i].list = target.result;
  }
  end_region(t->b);
  return s;
}

typedef struct shared_step {
  step planned;
  token_counts counts;
  const expr *batch, *queries;
} shared_step;

static value *checked_against_room(builder *t, value *kept, const expr *room) {
  const dim_list item = begin_tensor(t, &kept->shape);
  return end_tensor(t, DTYPE_I64, scalar_i64(t, load_checked(t, kept, &item, expr_add_int(room, 1))));
}

/* Layers that share their lengths share the kernel that plans the step. That has checked the rows to keep
 * only against the first layer's past. */
static step find_or_plan_step(builder *t, node *n, const attention *a, const token_counts *counts) {
  const expr *batch = a->query->shape.at[BATCH], *queries = a->query->shape.at[LENGTH];
  if (counts->window || node_optional_input(n, QUERY_COUNTS) || a->key->shape.at[LENGTH] != queries)
    return plan_step(t, n, a, counts);
  const void *key = &node_input(n, LAST_POSITIONS)->shape.at[1];
  const shared_step *first = map_get(&t->facts->reads, key);
  if (first && first->counts.most == counts->most && first->batch == batch && first->queries == queries) {
    step s = first->planned;
    /* The first query stands after the kept rows. Its list is still needed, so this is not done in place. */
    if (counts->room != first->counts.room) s.kept = checked_against_room(t, s.first_query, counts->room);
    return s;
  }
  const shared_step own = {plan_step(t, n, a, counts), *counts, batch, queries};
  if (!first) region_learn(t, &t->facts->reads, key, arena_copy(t->pool, &own, sizeof own));
  return own.planned;
}

/* In a first prompt only the first of the given positions counts, and every item goes on from it. */
static value *given_positions(builder *t, node *n, const attention *a, const token_counts *counts) {
  value *given = n->inputs[POSITIONS];
  if (node_optional_input(n, QUERY_COUNTS)) return given;
  const dim_list shape = {2, {a->query->shape.at[BATCH], a->query->shape.at[LENGTH]}};
  value_expect_integers(t, given);
  shape_require_broadcast(t, &given->shape, &shape);
  dim_list point = begin_tensor(t, &shape), origin = dims_repeat(size_of(t, 0), given->shape.count);
  ir_value *counted =
      build_binary(t->b, OP_ADDI, value_load_as(t, given, &origin, DTYPE_I64), scalar_i64(t, point.at[1]));
  ir_value *own = value_load_broadcast_as(t, given, &shape, &point, DTYPE_I64);
  return end_tensor(t, DTYPE_I64,
                    build_select(t->b, build_less(t->b, shape.at[1], counts->most), own, counted));
}

static void rotate_operands(builder *t, node *n, attention *a, const token_counts *counts, const step *s) {
  rotation by = {.is_interleaved = node_int(n, "rotary_interleaved", 0)};
  if (!node_int(n, "do_rotary", 0)) return;
  by.cosines = node_input_alike(n, COSINES);
  by.sines = node_input_alike(n, SINES);
  value_expect_rank(t, by.cosines, 2);
  by.columns = expr_mul_int(by.cosines->shape.at[1], 2);
  by.positions = node_optional_input(n, POSITIONS)
                     ? given_positions(t, n, a, counts)
                     : positions_from(t, s->position, a->query->shape.at[LENGTH]);
  a->query = value_rotated(t, a->query, &by);
  if (!expr_is(a->key->shape.at[LENGTH], 0)) a->key = value_rotated(t, a->key, &by);
}

/* The least of the batch items' last positions. The host reads it once for all the layers that share them. */
static const expr *least_last_position(builder *t, value *lasts) {
  const void *key = &lasts->shape;
  const expr *least = map_get(&t->facts->reads, key);
  if (least) return least;
  begin_tensor(t, &(dim_list){0});
  const dim_list item = begin_reduction(t, OP_MINSI, &lasts->shape);
  ir_value *last = end_region_yielding(t->b, value_load_as(t, lasts, &item, DTYPE_I64));
  last = scalar_i64(t, expr_max_int(expr_min_int(scalar_to_index(t, last), INT32_MAX), 0));
  least = read_back_count(t, end_tensor(t, DTYPE_I64, last), "the shortest sequence", INT32_MAX);
  region_learn(t, &t->facts->reads, key, least);
  return least;
}

/* Returns the rows to attend to. In a window's cache, these include the ones that are about to leave. */
static value *update_cache(builder *t, node *n, value *fresh, int position, const token_counts *counts,
                           const step *s) {
  value *past = node_optional_input(n, position), **present = &n->outputs[1 + position - PAST_KEY];
  cache_rows rows = {.room = size_max(t, counts->room, counts->most),
                     .count_limit = s->limit,
                     .kept = s->kept,
                     .filled = s->filled};
  if (past) {
    value_expect_rank(t, past, 4);
    size_require_equal(t, past->shape.at[LENGTH], counts->room, "the lengths of the past keys and values");
  }
  if (!counts->window) {
    if (past && past->tensor && !past->tensor->op) { /* only an input of the model can change in place */
      const expr *added = fresh->shape.at[LENGTH];
      const expr *after = expr_add_int(least_last_position(t, n->inputs[LAST_POSITIONS]), 1);
      rows.least_kept = expr_min(expr_max_int(expr_sub(after, added), 0), counts->room);
      rows.most_filled = expr_max(counts->most, added);
    }
    *present = cache_appended(t, past, fresh, &rows);
    return value_part(t, *present, LENGTH, size_of(t, 0), counts->most);
  }
  const cache_rows latest = {.room = counts->room,
                             .count_limit = s->limit,
                             .kept = s->kept,
                             .filled = s->filled,
                             .dropped = s->dropped};
  *present = cache_appended(t, past, fresh, &latest);
  rows.room = size_min(t, counts->most, expr_add(counts->room, fresh->shape.at[LENGTH]));
  return cache_appended(t, past, fresh, &rows);
}

/* A window counts the query's own key. */
static void read_bounds(builder *t, node *n, attention *a, token_counts *counts) {
  int64_t size = node_int(n, "local_window_size", UNBOUNDED);
  if (size < UNBOUNDED || size == 0 || size > INT32_MAX)
    op_fail(t, "local_window_size = %lld is out of range", (long long)size);
  if (node_int(n, "causal", 1)) a->right = 0;
  if (size != UNBOUNDED && a->right) op_fail(t, "local_window_size needs causal attention");
  if (size != UNBOUNDED) a->left = size - 1;
  if (!node_int(n, "sliding_window_cache", 0)) return;
  if (size == UNBOUNDED) op_fail(t, "sliding_window_cache needs local_window_size");
  if (a->mask || node_wants_output(n, 3))
    op_refuse(t, "sliding_window_cache is not supported with attention_bias or output_qk");
  size_require(t, expr_add_int(counts->room, -size),
               "with sliding_window_cache, the past must be at least as long as the window");
  counts->window = size;
}

/* Before the softmax, a key that is out of a query's bounds shows 0. */
static value *shown_scores(builder *t, node *n, value *const *stages) {
  int64_t shown = node_int(n, "qk_output", 0);
  if (shown < 0 || shown > 2) op_fail(t, "qk_output must be from 0 to 2");
  if (shown != 1) return shown ? stages[STAGE_WEIGHTS] : NULL;
  if (node_optional_input(n, BIAS)) op_refuse(t, "qk_output = 1 is not supported with attention_bias");
  dim_list point = begin_tensor(t, &stages[STAGE_MASKED]->shape);
  ir_value *score = value_load(t, stages[STAGE_MASKED], &point);
  ir_value *is_hidden = scalar_equal(t, score, scalar_like(t, score, -INFINITY));
  return end_tensor(t, stages[STAGE_MASKED]->dtype,
                    build_select(t->b, is_hidden, scalar_like(t, score, 0), score));
}

value *import_grouped_attention(builder *t, node *n) {
  refuse_quantized_cache(t, n);
  attention a = node_attention(n);
  read_operands(t, n, &a);
  a.cap = node_real(n, "softcap", 0);
  a.mask = node_optional_input_alike(n, BIAS);
  a.sinks = node_optional_input_alike(n, SINKS);
  if (node_int(n, "smooth_softmax", 0) == 1 && !a.sinks)
    a.sinks = value_filled(t, DTYPE_F32, &(dim_list){0}, 0);
  value *past = node_optional_input(n, PAST_KEY);
  if (!past != !node_optional_input(n, PAST_VALUE))
    op_fail(t, "it has a past for only one of keys and values");
  if (past) value_expect_rank(t, past, 4);
  token_counts counts = {size_require_valid(t, node_size(n, node_input(n, TOTAL))),
                         past ? past->shape.at[LENGTH] : size_of(t, 0), 0};
  read_bounds(t, n, &a, &counts);

  const step s = find_or_plan_step(t, n, &a, &counts);
  a.query = normalize_heads(t, n, a.query, QUERY_NORM, "q_norm_epsilon");
  a.key = normalize_heads(t, n, a.key, KEY_NORM, "k_norm_epsilon");
  rotate_operands(t, n, &a, &counts, &s);
  a.key = update_cache(t, n, a.key, PAST_KEY, &counts, &s);
  a.values = update_cache(t, n, a.values, PAST_VALUE, &counts, &s);
  a.past_lengths = s.first_query;
  a.key_counts = s.valid;
  a.count_limit = s.limit;

  value *stages[STAGE_COUNT], *y = join_heads(t, compute_attention(t, &a, stages));
  n->outputs[3] = shown_scores(t, n, stages);
  return y;
}
