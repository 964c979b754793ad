#include "context_test.h"
#include "midend/buffer/packing.h"

enum { ALIGNMENT = 64 };

typedef struct graph {
  ir_context *context;
  VEC(live_range) ranges;
} graph;

/* One step, which writes a new buffer and reads up to two others; -1 is none. */
static int add_step(graph *g, const expr *bytes, int first, int second) {
  int step = (int)g->ranges.count;
  VEC_PUSH(g->context->arena, &g->ranges, (live_range){step, step + 1, bytes, NULL});
  if (first >= 0) g->ranges.items[first].end = step + 1;
  if (second >= 0) g->ranges.items[second].end = step + 1;
  return step;
}

static int add_fixed_step(graph *g, int64_t bytes, int first, int second) {
  return add_step(g, ir_int(g->context, bytes), first, second);
}

static packing pack(graph *g) {
  return pack_live_ranges(g->context, g->ranges.items, (int)g->ranges.count, ALIGNMENT);
}

typedef struct bindings {
  const int64_t *symbols;
  hash_map names;
} bindings;

static int64_t look_up(const expr_variable *symbol, void *state) {
  const bindings *given = state;
  return symbol->definition ? *(int64_t *)map_get(&given->names, symbol) : given->symbols[symbol->ordinal];
}

static const void *evaluate_name(const expr_variable *name, void *given) {
  const int64_t value = expr_evaluate(name->definition, look_up, given);
  return arena_copy(name->definition->pool->arena, &value, sizeof value);
}

static int64_t value_with(const expr *e, bindings *given) {
  expr_resolve_names(e, &given->names, evaluate_name, given);
  return expr_evaluate(e, look_up, given);
}

static int64_t at(const expr *e, const int64_t *symbols) {
  return value_with(e, &(bindings){symbols, {.pool = e->pool->arena}});
}

/* Returns the peak of live bytes. */
static int64_t check_plan(const graph *g, packing plan, int64_t *symbols) {
  bindings given = {symbols, {.pool = g->context->arena}};
  const live_range *ranges = g->ranges.items;
  int64_t *live = ARENA_NEW(g->context->arena, int64_t, g->ranges.count), peak = 0;
  for (size_t i = 0; i < g->ranges.count; i++) {
    int64_t offset = value_with(ranges[i].offset, &given), bytes = value_with(ranges[i].bytes, &given);
    assert_true(offset >= 0 && offset % ALIGNMENT == 0 && offset + bytes <= value_with(plan.bytes, &given));
    for (size_t j = i + 1; j < g->ranges.count && ranges[j].start < ranges[i].end; j++) {
      int64_t other = value_with(ranges[j].offset, &given);
      assert_true(offset + bytes <= other || other + value_with(ranges[j].bytes, &given) <= offset);
      live[j] += bytes;
    }
    if (live[i] + bytes > peak) peak = live[i] + bytes;
  }
  return peak;
}

static void check_is_tight(graph *g, int64_t *symbols) {
  packing plan = pack(g);
  int64_t peak = check_plan(g, plan, symbols);
  assert_int_equal(at(plan.peak_live, symbols), peak);
  assert_in_range(at(plan.bytes, symbols), peak, peak + peak / 10);
}

static int random_input(uint64_t *seed, int step) {
  int back = 1 + random_below(seed, random_below(seed, 4) ? 3 : 30);
  return back <= step ? step - back : -1;
}

static void random_static_buffers_never_overlap(ir_context *context) {
  for (uint64_t trial = 0; trial < 200; trial++) {
    uint64_t seed = trial;
    graph g = {.context = context};
    for (int step = 0, count = 1 + random_below(&seed, 60); step < count; step++) {
      int first = random_input(&seed, step), second = random_input(&seed, step),
          scale = random_below(&seed, 12);
      add_fixed_step(&g, (int64_t)random_below(&seed, 50) << scale, first, second);
    }
    packing plan = pack(&g);
    assert_int_equal(check_plan(&g, plan, NULL), plan.peak_live->constant);
  }
}

static void random_symbolic_buffers_never_overlap_at_any_size(ir_context *context) {
  const expr *m = ir_new_symbol(context, "m", 0, INT64_MAX, 1), *n = ir_new_symbol(context, "n", 1, 4096, 1);
  const expr *shapes[] = {
      ir_int(context, 100), m, n, expr_mul(m, n), expr_mul(n, n), expr_add(m, n), expr_ceil_div_int(n, 2),
      expr_add_int(n, -1)};
  static const int64_t sizes[] = {0, 1, 7, 128, 3001};
  for (uint64_t trial = 0; trial < 40; trial++) {
    uint64_t seed = trial;
    graph g = {.context = context};
    for (int step = 0; step < 40; step++) {
      int first = random_input(&seed, step), second = random_input(&seed, step),
          scale = 4 << random_below(&seed, 8);
      add_step(&g, expr_mul_int(shapes[random_below(&seed, COUNT_OF(shapes))], scale), first, second);
    }
    packing plan = pack(&g);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
      for (size_t j = 1; j < COUNT_OF(sizes); j++) {
        int64_t symbols[] = {sizes[i], sizes[j]};
        assert_true(at(plan.peak_live, symbols) <= check_plan(&g, plan, symbols));
      }
  }
}

static void a_residual_network_is_packed_tightly(ir_context *context) {
  static const int blocks[] = {3, 4, 6, 3};
  graph g = {.context = context};
  int64_t narrow = INT64_C(4) * 56 * 56 * 64;
  int x = add_fixed_step(&g, narrow, add_fixed_step(&g, 4 * narrow, -1, -1), -1);
  for (int stage = 0; stage < 4; stage++, narrow /= 2)
    for (int block = 0; block < blocks[stage]; block++) {
      int y = add_fixed_step(&g, stage && !block ? 4 * narrow : narrow, x, -1);
      y = add_fixed_step(&g, narrow, y, -1);
      x = add_fixed_step(&g, 4 * narrow, y, block ? x : add_fixed_step(&g, 4 * narrow, x, -1));
    }
  check_is_tight(&g, NULL);
}

static void a_transformer_is_packed_tightly_with_short_offsets(ir_context *context) {
  const expr *batch = ir_new_symbol(context, "batch", 1, INT64_MAX, 1);
  const expr *tokens = expr_mul(batch, ir_new_symbol(context, "sequence", 1, INT64_MAX, 1));
  const expr *hidden = expr_mul_int(tokens, 3072);
  graph g = {.context = context};
  int mask = add_step(&g, expr_mul_int(tokens, 4), -1, -1), x = add_step(&g, hidden, -1, -1);
  for (int layer = 0; layer < 12; layer++) {
    int attended = add_step(&g, hidden, add_step(&g, expr_mul_int(hidden, 3), x, -1), mask);
    x = add_step(&g, hidden, add_step(&g, hidden, attended, x), -1);
    x = add_step(&g, hidden, add_step(&g, hidden, add_step(&g, expr_mul_int(hidden, 4), x, -1), x), -1);
  }
  check_is_tight(&g, (int64_t[]){1, 128});
  check_is_tight(&g, (int64_t[]){5, 7});
  VEC_FOR_EACH (range, &g.ranges) {
    assert_int_equal(range->offset->name_depth, 0);
    assert_in_range(range->offset->nodes, 1, 32);
  }
}

/* Each layer's sum is written while the last one's is still read, and lives through the next layer. */
static void residual_sums_that_overlap_leave_the_room_in_one_piece(ir_context *context) {
  const int64_t hidden = INT64_C(4) * 128 * 768;
  graph g = {.context = context};
  int mask = add_fixed_step(&g, 65536, -1, -1), sum = add_fixed_step(&g, hidden, -1, -1);
  int x = add_fixed_step(&g, hidden, sum, -1);
  for (int layer = 0; layer < 12; layer++) {
    x = add_fixed_step(&g, hidden, add_fixed_step(&g, 3 * hidden, x, -1), mask);
    int parts = add_fixed_step(&g, 4 * hidden, add_fixed_step(&g, 4 * hidden, x, -1), -1);
    sum = add_fixed_step(&g, hidden, parts, sum);
    x = add_fixed_step(&g, hidden, sum, -1);
  }
  packing plan = pack(&g);
  assert_int_equal(plan.bytes->constant, check_plan(&g, plan, NULL));
}

static void layers_of_unrelated_sizes_still_share(ir_context *context) {
  enum { LAYERS = 300 };
  int64_t symbols[LAYERS];
  graph g = {.context = context};
  for (int step = 0; step < LAYERS; step++) {
    symbols[step] = 1000 + step % 7;
    add_step(&g, expr_mul_int(ir_new_symbol(context, "rows", 0, INT64_MAX, 1), 256), step - 1, -1);
  }
  packing plan = pack(&g);
  const int64_t peak = check_plan(&g, plan, symbols);
  assert_in_range(at(plan.bytes, symbols), peak, 3 * peak);
}

static void a_very_long_chain_is_packed_tightly(ir_context *context) {
  graph g = {.context = context};
  for (int step = 0; step < 100000; step++)
    add_fixed_step(&g, 4096 << step % 3, step - 1, step % 5 == 4 ? step - 4 : -1);
  check_is_tight(&g, NULL);
}

static void thousands_of_buffers_live_at_once_still_share(ir_context *context) {
  graph g = {.context = context};
  for (int step = 0; step < 5000; step++) add_fixed_step(&g, 1024 << step % 4, step - 600, -1);
  check_is_tight(&g, NULL);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CONTEXT_TEST(random_static_buffers_never_overlap),
      CONTEXT_TEST(random_symbolic_buffers_never_overlap_at_any_size),
      CONTEXT_TEST(a_residual_network_is_packed_tightly),
      CONTEXT_TEST(a_transformer_is_packed_tightly_with_short_offsets),
      CONTEXT_TEST(residual_sums_that_overlap_leave_the_room_in_one_piece),
      CONTEXT_TEST(layers_of_unrelated_sizes_still_share),
      CONTEXT_TEST(a_very_long_chain_is_packed_tightly),
      CONTEXT_TEST(thousands_of_buffers_live_at_once_still_share),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
