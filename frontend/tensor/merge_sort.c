/* Each pass merges pairs of sorted runs. Its result is cut into chunks, and a binary search finds how much of
 * each run comes before a chunk, so even the last pass has work for many threads. A step of a merge has no
 * branch but waits for the one before, and so a point steps through several chunks in turn. */
#include "frontend/tensor/loop.h"
#include "frontend/tensor/sorting.h"

enum { COUNTED_LEVELS = 4, CHUNK_LEVELS = 7, CHUNK_LEVELS_OF_MANY_THREADS = 3, STREAMS = 4 };

/* The passes that sort_short_runs stands in for, where comparing is cheap. */
static int counted_levels(const sorting *s) { return s->ranks || !s->goes_before ? COUNTED_LEVELS : 0; }

typedef struct merge_pass {
  sorting s;
  dim_list row;
  const expr *length, *run, *chunk;
} merge_pass;

/* The runs are [begin, middle) and [middle, end), and the chunk starts at `first`. Past the end of the row,
 * they are the last chunk's, which the point then writes more than once. */
typedef struct stream {
  ir_value *begin, *middle, *end, *first;
} stream;

static ir_value *add(builder *t, ir_value *x, ir_value *y) { return build_binary(t->b, OP_ADDI, x, y); }
static ir_value *subtract(builder *t, ir_value *x, ir_value *y) { return build_binary(t->b, OP_SUBI, x, y); }
static ir_value *is_less(builder *t, ir_value *x, ir_value *y) { return scalar_less(t, DTYPE_I64, x, y); }

static stream find_stream(const merge_pass *p, const expr *number) {
  builder *t = p->s.t;
  const expr *first = expr_mul(expr_min(number, expr_div(expr_add_int(p->length, -1), p->chunk)), p->chunk);
  ir_value *start = scalar_i64(t, first), *length = scalar_i64(t, p->length), *run = scalar_i64(t, p->run);
  ir_value *begin = build_binary(t->b, OP_ANDI, start, scalar_i64(t, expr_mul_int(p->run, -2)));
  ir_value *middle = build_binary(t->b, OP_MINSI, add(t, begin, run), length);
  return (stream){begin, middle, build_binary(t->b, OP_MINSI, add(t, middle, run), length), start};
}

/* A position may be the end of its run. */
static entry load_in_run(const merge_pass *p, ir_value *position) {
  builder *t = p->s.t;
  position = build_binary(t->b, OP_MINUI, position, scalar_i64(t, expr_add_int(p->length, -1)));
  const dim_list point = point_in_row(&p->s, p->row, scalar_to_index(t, position));
  entry e = {{value_load(t, p->s.items, &point)}};
  if (p->s.ranks) e.at[RANK] = value_load(t, p->s.ranks, &point);
  return e;
}

static ir_value *left_goes_first(const merge_pass *p, entry left, entry right) {
  if (p->s.ranks_descend) return scalar_at_most(p->s.t, DTYPE_I64, right.at[RANK], left.at[RANK]);
  return p->s.ranks ? scalar_at_most(p->s.t, DTYPE_I64, left.at[RANK], right.at[RANK])
                    : item_is_before(&p->s, &p->row, left.at[ITEM], right.at[ITEM]);
}

/* Where each chunk starts in its left run. */
static void search_starts(const merge_pass *p, const stream *streams, const expr *steps,
                          ir_value **out_lefts) {
  builder *t = p->s.t;
  ir_value *bounds[2 * STREAMS], **lows = bounds, **highs = bounds + STREAMS;
  ir_value *one = scalar_constant(t, DTYPE_I64, 1);
  for (int i = 0; i < STREAMS; i++) {
    const stream *s = &streams[i];
    lows[i] = build_binary(t->b, OP_MAXSI, s->begin, subtract(t, s->first, subtract(t, s->end, s->middle)));
    highs[i] = build_binary(t->b, OP_MINSI, s->first, s->middle);
  }
  begin_loop(t->b, size_of(t, 0), steps, 1, bounds, 2 * STREAMS);
  for (int i = 0; i < STREAMS; i++) {
    ir_value *left = build_binary(t->b, OP_SHRUI, add(t, lows[i], highs[i]), one), *next = add(t, left, one);
    const entry item = load_in_run(p, left);
    const entry other = load_in_run(p, subtract(t, add(t, streams[i].middle, streams[i].first), next));
    ir_value *is_open = is_less(t, lows[i], highs[i]);
    ir_value *is_taken = build_and(t->b, is_open, left_goes_first(p, item, other));
    lows[i] = build_select(t->b, is_taken, next, lows[i]);
    highs[i] = build_select(t->b, is_taken, highs[i], left);
  }
  end_loop(t->b, bounds, 2 * STREAMS);
  for (int i = 0; i < STREAMS; i++) out_lefts[i] = lows[i];
}

/* Writes item `step` of the chunk, and returns the next position in the left run. */
static ir_value *merge_item(const merge_pass *p, const stream *s, const update_target *y, ir_value *left,
                            const expr *step) {
  builder *t = p->s.t;
  ir_value *place = add(t, s->first, scalar_i64(t, step));
  begin_if(t->b, is_less(t, place, scalar_i64(t, p->length)));
  ir_value *right = subtract(t, add(t, s->middle, place), left);
  const entry item = load_in_run(p, left), other = load_in_run(p, right);
  ir_value *wins = build_and(t->b, is_less(t, left, s->middle), left_goes_first(p, item, other));
  wins = build_binary(t->b, OP_ORI, wins, scalar_at_most(t, DTYPE_I64, s->end, right));
  /* A select of two loads might become a branch, which would be guessed wrong half of the time. */
  const dim_list from =
      point_in_row(&p->s, p->row, scalar_to_index(t, build_select(t->b, wins, left, right)));
  const dim_list to = point_in_row(&p->s, p->row, scalar_to_index(t, place));
  for (int i = 0; i < carried_count(&p->s); i++)
    update_store(t, y[i], &to, value_load(t, i == RANK ? p->s.ranks : p->s.items, &from));
  ir_value *next = add(t, left, scalar_convert(t, wins, DTYPE_BOOL, DTYPE_I64));
  begin_else(t->b, &next, 1);
  return end_region_yielding(t->b, left);
}

static void merge_once(iteration *step, void *state) {
  merge_pass p = {.s = *(const sorting *)state};
  builder *t = p.s.t;
  p.s.items = step->carried[ITEM];
  if (p.s.ranks) p.s.ranks = step->carried[RANK];
  p.length = p.s.shape.at[p.s.axis];
  const expr *level = expr_add_int(step->counter, counted_levels(&p.s));
  p.run = size_power(t, 2, level);
  const int chunk_levels = p.s.has_many_threads ? CHUNK_LEVELS_OF_MANY_THREADS : CHUNK_LEVELS;
  p.chunk = expr_named(expr_min_int(expr_mul_int(p.run, 2), 1 << chunk_levels));
  const expr *is_cut = size_less(t, size_of(t, chunk_levels - 1), level);
  const dim_list points =
      point_in_row(&p.s, p.s.shape, expr_ceil_div(p.length, expr_mul_int(p.chunk, STREAMS)));
  p.row = begin_update(t, &points);
  update_target y[MAX_CARRIED];
  for (int i = 0; i < carried_count(&p.s); i++) {
    y[i] = update_fresh(t, DTYPE_I64, &p.s.shape);
    step->results[i] = y[i].result;
  }
  stream streams[STREAMS];
  ir_value *lefts[STREAMS];
  for (int i = 0; i < STREAMS; i++)
    streams[i] = find_stream(&p, expr_add_int(expr_mul_int(p.row.at[p.s.axis], STREAMS), i));
  search_starts(&p, streams, expr_mul(is_cut, expr_add_int(level, 1)), lefts);
  const expr *item = begin_loop(t->b, size_of(t, 0), p.chunk, 1, lefts, STREAMS);
  for (int i = 0; i < STREAMS; i++) lefts[i] = merge_item(&p, &streams[i], y, lefts[i], item);
  end_loop(t->b, lefts, STREAMS);
  end_region(t->b);
}

/* An item's place in its run is the number of those that go before it, which vectors can count. */
static void sort_short_runs(const sorting *s, value **carried) {
  builder *t = s->t;
  value *keys = carried[carried_count(s) - 1];
  const dim_list own = begin_update(t, &s->shape), extent = dims_of(size_of(t, 1 << COUNTED_LEVELS));
  const expr *position = own.at[s->axis], *first = expr_sub(position, expr_mod(position, extent.at[0]));
  ir_value *key = value_load(t, keys, &own);
  const expr *number = expr_add(first, begin_reduction(t, OP_ADDI, &extent).at[0]);
  const dim_list other = point_in_row(s, own, number);
  ir_value *rival = value_load_if(t, build_less(t->b, number, s->shape.at[s->axis]), keys, &other, key);
  ir_value *wins_tie = build_and(t->b, scalar_equal(t, rival, key), build_less(t->b, number, position));
  ir_value *wins = build_binary(t->b, OP_ORI,
                                s->ranks_descend ? is_less(t, key, rival) : is_less(t, rival, key), wins_tie);
  ir_value *count = end_region_yielding(t->b, scalar_convert(t, wins, DTYPE_BOOL, DTYPE_I32));
  const dim_list place = point_in_row(s, own, expr_add(first, scalar_to_index(t, count)));
  for (int i = 0; i < carried_count(s); i++) {
    const update_target y = update_fresh(t, DTYPE_I64, &s->shape);
    update_store(t, y, &place, value_load(t, carried[i], &own));
    carried[i] = y.result;
  }
  end_region(t->b);
}

value *sort_by_merging(const sorting *s) {
  builder *t = s->t;
  const dim_list point = begin_tensor(t, &s->shape);
  value *initial[] = {end_tensor(t, DTYPE_I64, load_item(s, &point, point.at[s->axis])), s->ranks};
  if (counted_levels(s)) sort_short_runs(s, initial);
  sorting state = *s;
  const expr *runs = expr_ceil_div_int(s->shape.at[s->axis], 1 << counted_levels(s));
  return *compute_loop(t, &(loop){size_logarithm(t, 2, runs), .initial = initial,
                                  .carried_count = carried_count(s), .body = merge_once, .state = &state});
}
