/* The layers of linear-attention models, which carry a state of fixed size from one call to the next. */
#include "frontend/onnx/ops/elementwise.h"

value *import_causal_conv(builder *t, node *n) {
  enum { WEIGHTS = 1, BIAS, PAST, TIME = 2, MAX_DILATION = INT32_MAX };
  value *x = n->inputs[0], *weights = node_input_alike(n, WEIGHTS),
        *past = node_optional_input_alike(n, PAST);
  value_expect_rank(t, x, 3);
  value_expect_rank(t, weights, 3);
  const int64_t dilation = n->opset < 29 ? 1 : node_int(n, "dilation", 1);
  if (dilation < 1 || dilation > MAX_DILATION) op_fail(t, "dilation must be from 1 to %d", MAX_DILATION);
  const dim_list taps = dims_of(weights->shape.at[TIME]);
  value_expect_shape(t, weights, (dim_list){3, {x->shape.at[1], size_of(t, 1), taps.at[0]}},
                     "the given and needed sizes of the weights");
  size_require(t, expr_add_int(taps.at[0], -1), "its weights have no taps");
  dim_list state = x->shape;
  state.at[TIME] = expr_mul_int(expr_max_int(expr_add_int(taps.at[0], -1), 0), dilation);
  if (past) value_expect_shape(t, past, state, "the given and needed sizes of the state");
  value *joined =
      value_concatenated(t, (value *[]){past ? past : value_filled(t, x->dtype, &state, 0), x}, 2, TIME);
  n->outputs[1] = value_part(t, joined, TIME, x->shape.at[TIME], state.at[TIME]);

  dim_list point = begin_tensor(t, &x->shape), source = point;
  const expr *tap = begin_reduction(t, OP_ADDF, &taps).at[0];
  source.at[TIME] = expr_add(point.at[TIME], expr_mul_int(tap, dilation));
  ir_value *weight = value_load(t, weights, &(dim_list){3, {point.at[1], size_of(t, 0), tap}});
  ir_value *y = end_region_yielding(t->b, times(t, value_load(t, joined, &source), weight));
  y = add_channel_bias(t, y, node_optional_input_alike(n, BIAS), &x->shape, &point);
  if (NODE_CHOICE(n, "activation", "none", "silu", "swish")) y = apply_swish(t, y, 1);
  return end_tensor(t, x->dtype, y);
}

/* Each operand is [batch, tokens, heads, width]. A head's state is a matrix of key width by value width. */
typedef struct recurrence {
  value *query, *key, *values;
  value *gates, *rates; /* either may be NULL; both broadcast to `keyed` */
  dim_list keyed;       /* the shape of the keys, had each state a head of its own */
  update_target state;
  const expr *item, *head, *column, *token; /* where the kernel stands */
} recurrence;

/* `head` counts among `heads`, which share the operand's own in runs. */
static ir_value *load_shared(builder *t, const recurrence *r, value *x, const expr *head, const expr *heads,
                             const expr *position) {
  const expr *own = expr_div(head, expr_div(heads, x->shape.at[2]));
  return value_load(t, x, &(dim_list){4, {r->item, r->token, own, position}});
}

static ir_value *load_factor(builder *t, const recurrence *r, value *x, const expr *row) {
  return value_load_broadcast(t, x, &r->keyed, &(dim_list){4, {r->item, r->token, r->head, row}});
}

/* Opens a loop down the kernel's column of the state, and returns the element's point. */
static dim_list begin_column(builder *t, const recurrence *r, ir_value **out_sum) {
  *out_sum = scalar_constant(t, DTYPE_F32, 0);
  return (dim_list){
      4, {r->item, r->head, begin_loop(t->b, size_of(t, 0), r->keyed.at[3], 1, out_sum, 1), r->column}};
}

static ir_value *end_column(builder *t, ir_value *sum) {
  end_loop(t->b, &sum, 1);
  return sum;
}

static ir_value *load_decayed(builder *t, const recurrence *r, const dim_list *point) {
  ir_value *element = update_load(t, r->state, point);
  return r->gates ? times(t, element, load_factor(t, r, r->gates, point->at[2])) : element;
}

/* What the token adds to the column, for each unit of its key. */
static ir_value *find_correction(builder *t, const recurrence *r) {
  ir_value *given = load_shared(t, r, r->values, r->head, r->keyed.at[2], r->column), *sum = NULL;
  if (!r->rates) return given;
  const dim_list point = begin_column(t, r, &sum);
  ir_value *key = load_shared(t, r, r->key, r->head, r->keyed.at[2], point.at[2]);
  ir_value *recalled = end_column(t, plus(t, sum, times(t, load_decayed(t, r, &point), key)));
  return times(t, load_factor(t, r, r->rates, size_of(t, 0)), minus(t, given, recalled));
}

/* `snapshots` may be NULL. */
static void advance(builder *t, const recurrence *r, const update_target *snapshots) {
  ir_value *correction = find_correction(t, r);
  const expr *row = begin_for(t->b, size_of(t, 0), r->keyed.at[3], 1);
  const dim_list point = {4, {r->item, r->head, row, r->column}};
  ir_value *key = load_shared(t, r, r->key, r->head, r->keyed.at[2], row);
  ir_value *element = plus(t, load_decayed(t, r, &point), times(t, key, correction));
  update_store(t, r->state, &point, element);
  if (snapshots)
    update_store(t, *snapshots, &(dim_list){5, {r->item, r->token, r->head, row, r->column}}, element);
  end_region(t->b);
}

/* Each output head that reads this state. `scale` is 0 for the usual one. */
static void answer_queries(builder *t, const recurrence *r, update_target y, double scale) {
  const expr *heads = y.result->shape.at[2], *readers = expr_div(heads, r->keyed.at[2]);
  const expr *head = expr_add(expr_mul(r->head, readers), begin_for(t->b, size_of(t, 0), readers, 1));
  ir_value *sum = NULL;
  const dim_list point = begin_column(t, r, &sum);
  ir_value *query = load_shared(t, r, r->query, head, heads, point.at[2]);
  sum = end_column(t, plus(t, sum, times(t, query, update_load(t, r->state, &point))));
  sum = scale != 0 ? scaled(t, sum, scale)
                   : over(t, sum, apply(t, OP_SQRT, scalar_of_index(t, r->keyed.at[3], DTYPE_F32)));
  update_store(t, y, &(dim_list){4, {r->item, r->token, head, r->column}}, sum);
  end_region(t->b);
}

enum { QUERY, KEY, VALUES, PAST_STATE, DECAY, RATE };

/* From [batch, tokens, heads * width]. */
static value *read_operand(builder *t, node *n, int position, const expr *heads) {
  value *x = node_input_alike(n, position);
  value_expect_rank(t, x, 3);
  dim_list shape = dims_slice(&n->inputs[QUERY]->shape, 0, 2);
  dims_append(t, &shape, x->shape.at[2]);
  value_expect_shape(t, x, shape, "the batch sizes and lengths of its inputs");
  shape.at[2] = heads;
  dims_append(t, &shape, size_divide_evenly(t, x->shape.at[2], heads, "the hidden size"));
  return value_reshaped(t, x, &shape);
}

static void read_factors(builder *t, node *n, recurrence *r) {
  enum { GATED_DELTA, GATED, DELTA };
  const int rule = NODE_CHOICE(n, "update_rule", "gated_delta", "gated", "delta", "linear");
  const bool has_decay = node_optional_input(n, DECAY), has_rate = node_optional_input(n, RATE);
  if (has_decay != (rule == GATED_DELTA || rule == GATED) ||
      has_rate != (rule == GATED_DELTA || rule == DELTA))
    op_fail(t, "it must have a decay if and only if its rule is gated, and likewise a beta for a delta rule");
  if (has_rate) {
    value_expect_rank(t, n->inputs[RATE], 3);
    r->rates = read_operand(t, n, RATE, n->inputs[RATE]->shape.at[2]);
    shape_require_broadcast(t, &r->rates->shape, &r->keyed);
  }
  if (!has_decay) return;
  value *decay = read_operand(t, n, DECAY, r->keyed.at[2]);
  shape_require_broadcast(t, &decay->shape, &r->keyed);
  dim_list point = begin_tensor(t, &decay->shape);
  r->gates = end_tensor(t, DTYPE_F32, apply(t, OP_EXP, value_load(t, decay, &point)));
}

static recurrence read_recurrence(builder *t, node *n) {
  const int64_t queries = node_required_int(n, "q_num_heads"), keys = node_required_int(n, "kv_num_heads"),
                values = n->opset < 29 ? 0 : node_int(n, "v_num_heads", 0);
  if (queries < 1 || keys < 1 || values < 0 || queries % keys || values % keys || (values && queries != keys))
    op_fail(t, "%lld query heads, %lld key heads and v_num_heads = %lld do not go together",
            (long long)queries, (long long)keys, (long long)values);
  node_int(n, "chunk_size", 0); /* only a hint */
  recurrence r = {.query = read_operand(t, n, QUERY, size_of(t, queries))};
  r.key = read_operand(t, n, KEY, size_of(t, keys));
  r.values = read_operand(t, n, VALUES, size_of(t, values ? values : keys));
  r.keyed = r.values->shape;
  r.keyed.at[3] =
      size_require_equal(t, r.query->shape.at[3], r.key->shape.at[3], "the widths of queries and keys");
  read_factors(t, n, &r);
  return r;
}

/* The columns of a state never meet, so one kernel takes each of them through all the tokens, in f32. */
value *import_linear_attention(builder *t, node *n) {
  if (n->inputs[QUERY]->dtype == DTYPE_F64) op_refuse(t, "it does not take float64");
  recurrence r = read_recurrence(t, n);
  const expr *const *size = r.values->shape.at;
  const dim_list state = {4, {size[0], size[2], r.keyed.at[3], size[3]}};
  value *past = node_optional_input(n, PAST_STATE);
  if (past) value_expect_shape(t, past, state, "the given and needed sizes of the state");
  const data_type kept = past ? past->dtype : r.query->dtype;
  value *initial = past ? value_converted(t, past, DTYPE_F32) : value_filled(t, DTYPE_F32, &state, 0);
  dim_list shape = r.values->shape;
  shape.at[2] = expr_max(size[2], r.query->shape.at[2]);

  const dim_list point = begin_update(t, &(dim_list){3, {size[0], size[2], size[3]}});
  r.item = point.at[0], r.head = point.at[1], r.column = point.at[2];
  r.state = update_existing(t, initial);
  const update_target y = update_fresh(t, r.query->dtype, &shape);
  update_target snapshots = {0};
  if (node_wants_output(n, 2))
    snapshots = update_fresh(t, kept, &(dim_list){5, {size[0], size[1], size[2], state.at[2], size[3]}});
  r.token = begin_for(t->b, size_of(t, 0), size[1], 1);
  advance(t, &r, snapshots.result ? &snapshots : NULL);
  answer_queries(t, &r, y, node_real(n, "scale", 0));
  end_region(t->b);
  end_region(t->b);
  n->outputs[1] = value_converted(t, r.state.result, kept);
  n->outputs[2] = snapshots.result;
  return value_reshaped(t, y.result, &(dim_list){3, {size[0], size[1], expr_mul(shape.at[2], size[3])}});
}
