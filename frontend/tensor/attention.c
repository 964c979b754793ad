/* Attention is written out as scores, softmax and a weighted sum, the form that the midend fuses. */

#include "frontend/tensor/movement.h"
#include "frontend/tensor/products.h"
#include "frontend/tensor/reductions.h"

#include <math.h>

/* Gives each query head its group's keys or values. */
static value *repeat_heads(builder *t, value *x, const value *query) {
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

/* The keys of this batch item that are not padding, or NULL for all. */
static const expr *load_key_count(builder *t, value *counts, const dim_list *shape, const dim_list *point) {
  if (!counts) return NULL;
  dim_list batch = dims_of(shape->at[BATCH]);
  shape_require_broadcast(t, &counts->shape, &batch);
  return scalar_to_index(t, value_load_broadcast_as(t, counts, &batch, point, DTYPE_I64));
}

/* Among the keys, the queries stand after the past ones, or are the last that are not padding. */
static value *mask_scores(builder *t, const attention *a, value *scores) {
  const int64_t left = a->left, right = a->right;
  dim_list point = begin_tensor(t, &scores->shape);
  ir_value *score = value_load(t, scores, &point);
  if (a->mask) score = apply_mask(t, a, &scores->shape, &point, score);
  const expr *count = load_key_count(t, a->key_counts, &scores->shape, &point), *key = point.at[3],
             *own = point.at[2];
  if (a->past_length)
    own = expr_add(own, a->past_length);
  else if (count)
    own = expr_add(own, expr_sub(count, scores->shape.at[2]));
  if (right != UNBOUNDED) score = hide_unless(t, build_less(t->b, key, expr_add_int(own, right + 1)), score);
  if (left != UNBOUNDED) score = hide_unless(t, build_less(t->b, expr_add_int(own, -left - 1), key), score);
  if (count) score = hide_unless(t, build_less(t->b, key, count), score);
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

value *compute_attention(builder *t, const attention *a, value **out_stages) {
  value *key = value_transposed(t, repeat_heads(t, a->key, a->query), (int[]){BATCH, HEADS, WIDTH, LENGTH});
  out_stages[0] = scale_scores(t, a, compute_matmul(t, a->query, key));
  out_stages[1] = cap_scores(t, out_stages[0], a->cap);
  out_stages[2] = mask_scores(t, a, out_stages[1]);
  value *scores = a->wants_doubles ? value_converted(t, out_stages[2], DTYPE_F64) : out_stages[2];
  out_stages[3] = value_converted(t, compute_softmax(t, scores, axis_range(3, 4), true), a->query->dtype);
  return compute_matmul(t, out_stages[3], repeat_heads(t, a->values, a->query));
}
