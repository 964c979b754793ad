/* TfIdfVectorizer on integer tokens: each n-gram of a row is looked up in a hash table of the pool. */
#include "frontend/onnx/node.h"

enum { MODE_COUNT, MODE_PRESENCE, MODE_WEIGHTED_COUNT, MAX_GRAM_LENGTH = 32, BUCKETS_PER_GRAM = 4 };

typedef struct gram_search {
  value *tokens, *pool, *columns;
  update_target counts;
  dim_list row;
  int64_t most_skipped;
} gram_search;

static value *list_constant(builder *t, data_type dtype, const void *items, size_t count) {
  byte_span data = {items, count * (size_t)dtype_bytes(dtype)};
  return value_of_constant(t, &(host_tensor){"", dtype, 1, {(int64_t)count}, data});
}

static dim_list point_in_row(builder *t, const gram_search *s, const expr *position) {
  return dims_concat(t, s->row, &(dim_list){1, {position}});
}

/* The pool holds `count` n-grams of this length from `offset` on, and the first of them is number `first`. */
typedef struct gram_range {
  int length;
  int64_t offset, first, count;
} gram_range;

/* Bucket b holds the n-grams members[starts[b]] to members[starts[b + 1] - 1]. */
typedef struct gram_table {
  value *starts, *members;
  int shift; /* leaves a hash's high bits */
} gram_table;

static const uint64_t hash_factor = 0x9e3779b97f4a7c15; /* 2^64 over the golden ratio */

static uint64_t hash_of(const int64_t *tokens, int length) {
  uint64_t hash = 0;
  for (int i = 0; i < length; i++) hash = ((hash >> 32 ^ hash) + (uint64_t)tokens[i]) * hash_factor;
  return hash;
}

static ir_value *build_hash(builder *t, ir_value *const *tokens, int length) {
  ir_value *hash = NULL, *factor = build_int(t->b, tokens[0]->type, (int64_t)hash_factor);
  for (int i = 0; i < length; i++) {
    if (i)
      hash = build_binary(t->b, OP_XORI, build_binary(t->b, OP_SHRUI, hash, scalar_like(t, hash, 32)), hash);
    hash = build_binary(t->b, OP_MULI, i ? build_binary(t->b, OP_ADDI, hash, tokens[i]) : tokens[i], factor);
  }
  return hash;
}

static gram_table build_table(builder *t, const int64_t *pool, const gram_range *grams) {
  int bits = 1;
  while (INT64_C(1) << bits < BUCKETS_PER_GRAM * grams->count) bits++;
  const size_t buckets = (size_t)1 << bits;
  int32_t *starts = ARENA_NEW(t->pool, int32_t, buckets + 1),
          *members = ARENA_NEW(t->pool, int32_t, (size_t)grams->count);
  pool += grams->offset;
  for (int64_t i = 0; i < grams->count; i++)
    starts[hash_of(pool + i * grams->length, grams->length) >> (64 - bits)]++;
  for (size_t i = 0; i < buckets; i++) starts[i + 1] += starts[i];
  for (int32_t i = 0; i < grams->count; i++)
    members[--starts[hash_of(pool + (int64_t)i * grams->length, grams->length) >> (64 - bits)]] = i;
  return (gram_table){list_constant(t, DTYPE_I32, starts, buckets + 1),
                      list_constant(t, DTYPE_I32, members, (size_t)grams->count), 64 - bits};
}

static const expr *look_up(builder *t, value *list, const expr *position) {
  return scalar_to_index(t, value_load_item(t, list, position));
}

static void count_grams(builder *t, const gram_search *s, const int64_t *pool, const gram_range *grams) {
  const gram_table table = build_table(t, pool, grams);
  const int length = grams->length;
  const expr *zero = size_of(t, 0), *size = s->tokens->shape.at[s->row.count];
  const expr *gaps = expr_min(size_of(t, length > 1 ? s->most_skipped : 0), size);
  const expr *pace = expr_add_int(begin_for(t->b, zero, expr_add_int(gaps, 1), 1), 1);
  const expr *start = begin_for(t->b, zero, expr_sub(size, expr_mul_int(pace, length - 1)), 1);
  ir_value *tokens[MAX_GRAM_LENGTH] = {0}, *matches = NULL;
  for (int i = 0; i < length; i++) {
    dim_list position = point_in_row(t, s, expr_add(start, expr_mul_int(pace, i)));
    tokens[i] = value_load_as(t, s->tokens, &position, DTYPE_I64);
  }
  ir_value *hash = build_hash(t, tokens, length);
  const expr *bucket =
      scalar_to_index(t, build_binary(t->b, OP_SHRUI, hash, scalar_like(t, hash, table.shift)));
  const expr *begin = look_up(t, table.starts, bucket),
             *end = look_up(t, table.starts, expr_add_int(bucket, 1));
  const expr *gram = look_up(t, table.members, begin_for(t->b, begin, end, 1));
  for (int i = 0; i < length; i++) {
    ir_value *wanted =
        value_load_item(t, s->pool, expr_add_int(expr_mul_int(gram, length), grams->offset + i));
    matches = build_and(t->b, matches, scalar_equal(t, tokens[i], wanted));
  }
  const dim_list column = point_in_row(t, s, look_up(t, s->columns, expr_add_int(gram, grams->first)));
  ir_value *count = update_load(t, s->counts, &column);
  update_store(t, s->counts, &column, plus(t, count, scalar_convert(t, matches, DTYPE_BOOL, DTYPE_F32)));
  for (int loops = 0; loops < 3; loops++) end_region(t->b);
}

static void count_each_length(builder *t, node *n, const gram_search *s) {
  int64_t shortest = node_required_int(n, "min_gram_length"),
          longest = node_required_int(n, "max_gram_length");
  int_list starts = node_ints(n, "ngram_counts");
  if (starts.count > MAX_GRAM_LENGTH)
    op_refuse(t, "n-grams longer than %d are not supported", MAX_GRAM_LENGTH);
  int64_t first = 0, pool_size = value_count(t, s->pool);
  for (int length = 1; length <= starts.count; length++) {
    int64_t begin = starts.at[length - 1], end = length < starts.count ? starts.at[length] : pool_size;
    if (begin < 0 || end < begin || end > pool_size) op_fail(t, "ngram_counts does not fit the pool");
    int64_t grams = (end - begin) / length;
    if (first + grams > value_count(t, s->columns)) op_fail(t, "ngram_indexes is shorter than the pool");
    if (grams && length >= shortest && length <= longest)
      count_grams(t, s, node_ints(n, "pool_int64s").at, &(gram_range){length, begin, first, grams});
    first += grams;
  }
}

static value *weigh_counts(builder *t, node *n, value *counts, int64_t width) {
  int mode = NODE_CHOICE(n, "mode", "TF", "IDF", "TFIDF");
  const onnx_attribute *weights = node_attribute(n, "weights", ATTRIBUTE_FLOATS);
  if (mode == MODE_COUNT) return counts;
  dim_list point = begin_tensor(t, &counts->shape), column = dims_of(point.at[point.count - 1]);
  ir_value *count = value_load(t, counts, &point);
  if (mode == MODE_PRESENCE) count = clamped(t, count, 0, 1);
  if (!weights || !weights->floats.count) return end_tensor(t, DTYPE_F32, count);
  if ((int64_t)weights->floats.count < width) op_fail(t, "it has fewer weights than results");
  value *table = list_constant(t, DTYPE_F32, weights->floats.items, weights->floats.count);
  return end_tensor(t, DTYPE_F32, times(t, count, value_load(t, table, &column)));
}

value *import_tf_idf_vectorizer(builder *t, node *n) {
  value *tokens = n->inputs[0];
  value_expect_ranks(t, tokens, 1, 2);
  int_list pool = node_ints(n, "pool_int64s"), columns = node_ints(n, "ngram_indexes");
  if (!pool.count) op_refuse(t, "a pool of strings is not supported");
  int64_t width = 0;
  for (int i = 0; i < columns.count; i++) {
    if (columns.at[i] < 0 || columns.at[i] > INT32_MAX)
      op_fail(t, "an item of ngram_indexes is out of range");
    if (columns.at[i] >= width) width = columns.at[i] + 1;
  }
  gram_search s = {.tokens = tokens,
                   .pool = list_constant(t, DTYPE_I64, pool.at, (size_t)pool.count),
                   .columns = list_constant(t, DTYPE_I64, columns.at, (size_t)columns.count),
                   .most_skipped = node_required_int(n, "max_skip_count")};
  if (s.most_skipped < 0) op_fail(t, "max_skip_count is negative");
  dim_list rows = dims_slice(&tokens->shape, 0, tokens->shape.count - 1), shape = rows;
  dims_append(t, &shape, size_of(t, width));
  value *zeros = value_filled(t, DTYPE_F32, &shape, 0);
  s.row = begin_update(t, &rows);
  s.counts = update_existing(t, zeros);
  count_each_length(t, n, &s);
  end_region(t->b);
  return weigh_counts(t, n, s.counts.result, width);
}
