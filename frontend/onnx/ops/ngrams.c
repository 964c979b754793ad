/* TfIdfVectorizer on integer tokens: each row is searched for each n-gram of the pool. */
#include "frontend/onnx/ops/update.h"

enum { MODE_COUNT, MODE_PRESENCE, MODE_WEIGHTED_COUNT, MAX_GRAM_LENGTH = 32 };

typedef struct gram_search {
  value *tokens, *pool, *columns;
  update_target counts;
  dim_list row;
  int64_t most_skipped;
} gram_search;

static value *list_constant(node *n, onnx_dtype dtype, const void *items, size_t count) {
  byte_span data = {items, count * (size_t)onnx_dtype_bytes(dtype)};
  return value_of_constant(n, &(onnx_tensor){"", dtype, 1, {(int64_t)count}, data});
}

static dim_list point_in_row(node *n, const gram_search *s, const expr *position) {
  return dims_concat(n, s->row, &(dim_list){1, {position}});
}

/* The pool holds `grams` of this length from `offset` on, and the first of them is number `first`. */
static void count_grams(node *n, const gram_search *s, int length, int64_t offset, int64_t first,
                        int64_t grams) {
  const expr *zero = size_of(n, 0), *size = s->tokens->shape.at[s->row.count];
  const expr *gram = begin_for(n->b, zero, size_of(n, grams), 1);
  dim_list number = dims_of(expr_add_int(gram, first));
  dim_list column = point_in_row(n, s, scalar_to_index(n, value_load(n, s->columns, &number)));
  ir_value *count = update_load(n, s->counts, &column);
  const expr *gaps = expr_min(size_of(n, length > 1 ? s->most_skipped : 0), size);
  const expr *pace = expr_add_int(begin_loop(n->b, zero, expr_add_int(gaps, 1), 1, &count, 1), 1);
  const expr *start = begin_loop(n->b, zero, expr_sub(size, expr_mul_int(pace, length - 1)), 1, &count, 1);
  ir_value *matches = NULL;
  for (int i = 0; i < length; i++) {
    dim_list position = point_in_row(n, s, expr_add(start, expr_mul_int(pace, i)));
    dim_list wanted = dims_of(expr_add_int(expr_mul_int(gram, length), offset + i));
    ir_value *token = scalar_convert(n, value_load(n, s->tokens, &position), s->tokens->dtype, ONNX_INT64);
    matches = build_and(n->b, matches, scalar_equal(n, token, value_load(n, s->pool, &wanted)));
  }
  count = plus(n, count, scalar_convert(n, matches, ONNX_BOOL, ONNX_FLOAT));
  end_loop(n->b, &count, 1);
  end_loop(n->b, &count, 1);
  update_store(n, s->counts, &column, count);
  end_region(n->b);
}

static void count_each_length(node *n, const gram_search *s) {
  int64_t shortest = node_required_int(n, "min_gram_length"),
          longest = node_required_int(n, "max_gram_length");
  int_list starts = node_ints(n, "ngram_counts");
  if (starts.count > MAX_GRAM_LENGTH)
    node_refuse(n, "n-grams longer than %d are not supported", MAX_GRAM_LENGTH);
  int64_t first = 0, pool_size = value_count(n, s->pool);
  for (int length = 1; length <= starts.count; length++) {
    int64_t begin = starts.at[length - 1], end = length < starts.count ? starts.at[length] : pool_size;
    if (begin < 0 || end < begin || end > pool_size) node_fail(n, "ngram_counts does not fit the pool");
    int64_t grams = (end - begin) / length;
    if (first + grams > value_count(n, s->columns)) node_fail(n, "ngram_indexes is shorter than the pool");
    if (grams && length >= shortest && length <= longest) count_grams(n, s, length, begin, first, grams);
    first += grams;
  }
}

static value *weigh_counts(node *n, value *counts, int64_t width) {
  int mode = node_choice(n, "mode", (const char *const[]){"TF", "IDF", "TFIDF", NULL});
  const onnx_attribute *weights = node_attribute(n, "weights", ATTRIBUTE_FLOATS);
  if (mode == MODE_COUNT) return counts;
  dim_list point = begin_tensor(n, &counts->shape), column = dims_of(point.at[point.count - 1]);
  ir_value *count = value_load(n, counts, &point);
  if (mode == MODE_PRESENCE) count = clamped(n, count, 0, 1);
  if (!weights || !weights->floats.count) return end_tensor(n, ONNX_FLOAT, count);
  if ((int64_t)weights->floats.count < width) node_fail(n, "it has fewer weights than results");
  value *table = list_constant(n, ONNX_FLOAT, weights->floats.items, weights->floats.count);
  return end_tensor(n, ONNX_FLOAT, times(n, count, value_load(n, table, &column)));
}

void import_tf_idf_vectorizer(node *n) {
  value *tokens = n->inputs[0];
  node_expect_rank(n, tokens, 1, 2);
  int_list pool = node_ints(n, "pool_int64s"), columns = node_ints(n, "ngram_indexes");
  if (!pool.count) node_refuse(n, "a pool of strings is not supported");
  int64_t width = 0;
  for (int i = 0; i < columns.count; i++) {
    if (columns.at[i] < 0 || columns.at[i] > INT32_MAX)
      node_fail(n, "an item of ngram_indexes is out of range");
    if (columns.at[i] >= width) width = columns.at[i] + 1;
  }
  gram_search s = {.tokens = tokens,
                   .pool = list_constant(n, ONNX_INT64, pool.at, (size_t)pool.count),
                   .columns = list_constant(n, ONNX_INT64, columns.at, (size_t)columns.count),
                   .most_skipped = node_required_int(n, "max_skip_count")};
  if (s.most_skipped < 0) node_fail(n, "max_skip_count is negative");
  dim_list rows = dims_slice(&tokens->shape, 0, tokens->shape.count - 1), shape = rows;
  dims_append(n, &shape, size_of(n, width));
  value *zeros = value_filled(n, ONNX_FLOAT, &shape, 0);
  s.row = begin_update(n, &rows);
  s.counts = update_existing(n, zeros);
  count_each_length(n, &s);
  end_region(n->b);
  n->outputs[0] = weigh_counts(n, s.counts.result, width);
}
