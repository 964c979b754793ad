/* Attention is written out as scores, softmax and a weighted sum, the form that the midend fuses. */

#include "frontend/tensor/attention.h"

#include "frontend/tensor/movement.h"
#include "frontend/tensor/products.h"
#include "frontend/tensor/reductions.h"
#include "midend/ir/index.h"

#include <math.h>

value *split_heads(builder *t, value *x, const expr *heads) {
  value_expect_rank(t, x, 3);
  const expr *width = size_divide_evenly(t, x->shape.at[2], heads, "the hidden size");
  x = value_reshaped(t, x, &(dim_list){4, {x->shape.at[0], x->shape.at[1], heads, width}});
  return value_with_axis_moved(t, x, 2, HEADS);
}

value *join_heads(builder *t, value *x) {
  const expr *const *size = x->shape.at;
  dim_list shape = {3, {size[BATCH], size[LENGTH], expr_mul(size[HEADS], size[WIDTH])}};
  return value_reshaped(t, value_with_axis_moved(t, x, HEADS, 2), &shape);
}

value *repeat_heads(builder *t, value *x, const value *query) {
  dim_list shape = x->shape;
  shape.at[BATCH] = size_require_equal(t, query->shape.at[BATCH], shape.at[BATCH], "the batch sizes");
  shape.at[HEADS] = query->shape.at[HEADS];
  const expr *group = size_divide_evenly(t, shape.at[HEADS], x->shape.at[HEADS], "the query heads");
  dim_list point = begin_tensor(t, &shape);
  point.at[HEADS] = expr_div(point.at[HEADS], group);
  return end_view(t, x, &point);
}

static ir_value *hide_unless(builder *t, ir_value *is_visible, ir_value *score) {
  return build_select(t->b, is_visible, score, scalar_like(t, score, -INFINITY));
}

/* `shape` leaves out the sink. */
static ir_value *apply_mask(builder *t, const attention *a, const dim_list *shape, const dim_list *point,
                            ir_value *score) {
  value *mask = a->mask;
  value_expect_ranks(t, mask, 1, 4);
  dim_list covered = *shape;
  if (a->may_mask_be_short) covered.at[3] = mask->shape.at[mask->shape.count - 1];
  size_require(t, expr_sub(shape->at[3], covered.at[3]), "the mask is longer than the keys");
  shape_require_broadcast(t, &mask->shape, &covered);
  dim_list source = point_broadcast(&mask->shape, &covered, point);
  ir_value *is_covered = build_less(t->b, point->at[3], covered.at[3]);
  ir_value *element = value_load_or_0(t, is_covered, mask, &source);
  if (mask->dtype == DTYPE_BOOL) return hide_unless(t, element, score);
  ir_value *bias = scalar_convert(t, element, mask->dtype, dtype_widened(a->query->dtype));
  /* Minus infinity also hides a score that is infinite or NaN. */
  ir_value *is_visible = build_cmpf(t->b, CMPF_UNE, bias, scalar_like(t, bias, -INFINITY));
  score = hide_unless(t, is_visible, plus(t, score, bias));
  return covered.at[3] == shape->at[3] ? score : hide_unless(t, is_covered, score);
}

/* A limit on its size lets a GPU's kernel use 32-bit indices. It may be NULL. */
static const expr *bounded_index(builder *t, ir_value *count, const expr *limit) {
  ir_value *index = build_cast(t->b, OP_INDEX_CAST, count, ELEMENT_INDEX);
  if (limit && ir_defined_by(index, OP_INDEX_CAST)) ir_set_expr(index->op, KEY_LIMIT, limit);
  return index_expr(index);
}

static ir_value *load_item(builder *t, value *counts, const dim_list *shape, const dim_list *point) {
  dim_list batch = dims_of(shape->at[BATCH]);
  shape_require_broadcast(t, &counts->shape, &batch);
  return value_load_broadcast_as(t, counts, &batch, point, DTYPE_I64);
}

/* The count of this batch item, or NULL where there are no counts. */
static const expr *load_count(builder *t, value *counts, const expr *limit, const dim_list *shape,
                              const dim_list *point) {
  return counts ? bounded_index(t, load_item(t, counts, shape, point), limit) : NULL;
}

/* Counts that are the model's data can be anything, but past this bound they all hide the same keys. */
static const expr *load_key_count(builder *t, const attention *a, const dim_list *shape,
                                  const dim_list *point) {
  enum { LONGEST_WINDOW = 1 << 20 };
  if (!a->key_counts || a->count_limit || a->left > LONGEST_WINDOW)
    return load_count(t, a->key_counts, a->count_limit, shape, point);
  const expr *limit =
      expr_add_int(expr_add(shape->at[2], shape->at[3]), a->left == UNBOUNDED ? 1 : a->left + 2);
  ir_value *wide =
      build_binary(t->b, OP_MAXSI, load_item(t, a->key_counts, shape, point), scalar_i64(t, size_of(t, 0)));
  return bounded_index(t, build_binary(t->b, OP_MINSI, wide, scalar_i64(t, expr_add_int(limit, -1))), limit);
}

/* Among the keys, the queries stand after the past ones, or are the last that are not padding. */
static value *mask_scores(builder *t, const attention *a, value *scores) {
  const int64_t left = a->left, right = a->right;
  dim_list point = begin_tensor(t, &scores->shape);
  ir_value *score = value_load(t, scores, &point);
  dim_list shape = scores->shape;
  shape.at[3] = a->key->shape.at[LENGTH];
  if (a->mask) score = apply_mask(t, a, &shape, &point, score);
  const expr *count = load_key_count(t, a, &scores->shape, &point), *key = point.at[3], *own = point.at[2];
  if (a->past_length)
    own = expr_add(own, a->past_length);
  else if (a->past_lengths)
    own = expr_add(own, load_count(t, a->past_lengths, a->count_limit, &scores->shape, &point));
  else if (count)
    own = expr_add(own, expr_sub(count, scores->shape.at[2]));
  if (right != UNBOUNDED) score = hide_unless(t, build_less(t->b, key, expr_add_int(own, right + 1)), score);
  if (left != UNBOUNDED) score = hide_unless(t, build_less(t->b, expr_add_int(own, -left - 1), key), score);
  if (count) score = hide_unless(t, build_less(t->b, key, count), score);
  if (a->sinks) {
    dim_list heads = dims_of(shape.at[HEADS]), head = dims_of(point.at[HEADS]);
    shape_require_broadcast(t, &a->sinks->shape, &heads);
    ir_value *sink = value_load_broadcast_as(t, a->sinks, &heads, &head, dtype_widened(scores->dtype));
    score = build_select(t->b, build_less(t->b, key, shape.at[3]), score, sink);
  }
  return end_tensor(t, scores->dtype, score);
}

static value *scale_scores(builder *t, const attention *a, value *products) {
  dim_list point = begin_tensor(t, &products->shape);
  ir_value *score = value_load(t, products, &point);
  const expr *width = expr_max_int(a->query->shape.at[WIDTH], 1); /* an empty sum stays 0 */
  if (a->has_scale || expr_is_constant(width))
    score = scaled(t, score, a->has_scale ? a->scale : 1 / sqrt((double)width->constant));
  else
    score = over(t, score, apply(t, OP_SQRT, scalar_of_index(t, width, dtype_widened(products->dtype))));
  return end_tensor(t, products->dtype, score);
}

static value *cap_scores(builder *t, value *scores, double cap) {
  if (!(cap > 0)) return scores;
  dim_list point = begin_tensor(t, &scores->shape);
  ir_value *score = value_load(t, scores, &point);
  return end_tensor(t, scores->dtype, scaled(t, apply(t, OP_TANH, scaled(t, score, 1 / cap)), cap));
}

/* The sink is one more key, so that the softmax stays a plain one. */
static value *with_zero_row(builder *t, value *x) {
  dim_list before = dims_repeat(size_of(t, 0), 4), after = before;
  after.at[LENGTH] = size_of(t, 1);
  return value_padded(t, x, &before, &after, PAD_CONSTANT, NULL, 0);
}

value *compute_scores(builder *t, const attention *a) {
  value *key = repeat_heads(t, a->sinks ? with_zero_row(t, a->key) : a->key, a->query);
  return scale_scores(t, a, compute_matmul(t, a->query, value_with_axis_moved(t, key, LENGTH, WIDTH)));
}

value *compute_attention(builder *t, const attention *a, value **out_stages) {
  const expr *key_count = a->key->shape.at[LENGTH];
  value *values = a->sinks ? with_zero_row(t, a->values) : a->values;
  out_stages[STAGE_SCALED] = compute_scores(t, a);
  out_stages[STAGE_CAPPED] = cap_scores(t, out_stages[STAGE_SCALED], a->cap);
  value *scores = out_stages[STAGE_MASKED] = mask_scores(t, a, out_stages[STAGE_CAPPED]);
  if (a->wants_doubles) scores = value_converted(t, scores, DTYPE_F64);
  value *weights = value_converted(t, compute_softmax(t, scores, axis_bit(3), true), a->query->dtype);
  out_stages[STAGE_WEIGHTS] = weights;
  for (int i = 0; a->sinks && i < STAGE_COUNT; i++)
    out_stages[i] = value_part(t, out_stages[i], 3, size_of(t, 0), key_count);
  return compute_matmul(t, weights, repeat_heads(t, values, a->query));
}

static ir_value *load_row(builder *t, value *past, value *fresh, const cache_rows *rows,
                          const dim_list *shape, dim_list point) {
  dim_list source = point;
  if (rows->dropped)
    point.at[LENGTH] =
        expr_add(point.at[LENGTH], load_count(t, rows->dropped, rows->count_limit, shape, &point));
  const expr *row = point.at[LENGTH], *kept = load_count(t, rows->kept, rows->count_limit, shape, &point);
  source.at[LENGTH] = expr_sub(row, kept);
  ir_value *is_fresh = build_less(t->b, row, load_count(t, rows->filled, rows->count_limit, shape, &point));
  is_fresh = scalar_is_within(t, is_fresh, source.at[LENGTH], fresh->shape.at[LENGTH]);
  ir_value *element = value_load_or_0(t, is_fresh, fresh, &source);
  if (!past) return element;
  ir_value *is_kept = scalar_is_within(t, build_less(t->b, row, kept), row, past->shape.at[LENGTH]);
  return value_load_if(t, is_kept, past, &point, element);
}

value *cache_appended(builder *t, value *past, value *fresh, const cache_rows *rows) {
  if (past && past->dtype != fresh->dtype)
    op_fail(t, "its past is %s, but what follows is %s", dtype_name(past->dtype), dtype_name(fresh->dtype));
  if (past) value_expect_rank(t, past, 4);
  if (!rows) return past ? value_concatenated(t, (value *[]){past, fresh}, 2, LENGTH) : fresh;
  dim_list shape = fresh->shape;
  for (int i = 0; past && i < shape.count; i++)
    if (i != LENGTH)
      shape.at[i] =
          size_require_equal(t, shape.at[i], past->shape.at[i], "the sizes of the past and of what follows");
  shape.at[LENGTH] = rows->room;
  dim_list point = begin_tensor(t, &shape);
  if (!past || !rows->least_kept)
    return end_tensor(t, fresh->dtype, load_row(t, past, fresh, rows, &shape, point));
  /* This is the form that grow-caches looks for. */
  begin_if(t->b, build_less(t->b, point.at[LENGTH], rows->least_kept));
  ir_value *element = value_load_stored(t, past, &point);
  begin_else(t->b, &element, 1);
  begin_if(t->b, build_less(t->b, point.at[LENGTH], rows->most_filled));
  element = load_row(t, past, fresh, rows, &shape, point);
  begin_else(t->b, &element, 1);
  element = end_region_yielding(t->b, scalar_constant(t, fresh->dtype, 0));
  return end_tensor(t, fresh->dtype, end_region_yielding(t->b, element));
}
