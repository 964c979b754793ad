/* Holds access_along to the offsets that random reads really take. */
#include "context_test.h"
#include "midend/ir/access.h"
#include "midend/ir/index.h"

enum { ROUNDS = 3000, OUTER_TRIPS = 5, RANK = 3 };

typedef struct nest {
  ir_builder b;
  ir_value *buffer;
  const expr *outer, *inner;
  int lower, upper, step; /* of the inner loop */
  int64_t outer_value, inner_value;
} nest;

static nest begin_nest(ir_context *context, int lower, int upper, int step) {
  nest n = {builder_at_end(ir_create_module(context)->regions[0]), .lower = lower, .upper = upper,
            .step = step};
  begin_function(&n.b, OP_FUNC, "main");
  const expr *dims[RANK] = {ir_int(context, 1024), ir_int(context, 12), ir_int(context, 16)};
  n.buffer = ir_add_argument(n.b.block, ir_memref_type(context, ELEMENT_INDEX, dims, RANK, SPACE_GLOBAL));
  n.outer = begin_for(&n.b, ir_int(context, 0), ir_int(context, OUTER_TRIPS), 1);
  n.inner = begin_for(&n.b, ir_int(context, lower), ir_int(context, upper), step);
  return n;
}

static access_pattern pattern_of(nest *n, const expr *first, const expr *second, const expr *third, int run) {
  ir_op *load = build_load(&n->b, n->buffer, (const expr *[]){first, second, third})->op;
  return access_along(load, index_value_of(n->inner), run);
}

static int64_t look_up(const expr_variable *variable, void *state) {
  const nest *n = state;
  return variable == n->outer->variable ? n->outer_value : n->inner_value;
}

static const expr *random_index(const nest *n, uint64_t *seed) {
  static const int sizes[] = {1, 2, 3, 4, 8, 16, 32};
  int kind = random_below(seed, 4);
  const expr *index = kind == 0 ? n->outer : kind == 1 ? ir_int(n->b.context, 0) : n->inner;
  for (int steps = random_below(seed, 3); steps; steps--) {
    int size = sizes[random_below(seed, COUNT_OF(sizes))];
    switch (random_below(seed, 6)) {
    case 0: index = expr_div_int(index, size); break;
    case 1: index = expr_mod_int(index, size); break;
    case 2: index = expr_mul_int(index, size); break;
    case 3: index = expr_add_int(index, size); break;
    case 4: index = expr_min_int(index, size); break;
    default: index = expr_add(index, expr_mul_int(n->outer, size));
    }
  }
  return index;
}

static void check_pattern(nest *n, const expr *offset, access_pattern pattern, int run) {
  assert_int_equal(pattern.kind == ACCESS_INVARIANT, expr_is(pattern.stride, 0));
  assert_int_equal(pattern.kind == ACCESS_CONTIGUOUS, expr_is(pattern.stride, 1));
  for (n->outer_value = 0; n->outer_value < OUTER_TRIPS; n->outer_value++) {
    int64_t previous = 0;
    for (n->inner_value = n->lower; n->inner_value < n->upper; n->inner_value += n->step) {
      int64_t here = expr_evaluate(offset, look_up, n), stride = expr_evaluate(pattern.stride, look_up, n);
      bool starts_run = run ? n->inner_value % run == 0 : n->inner_value == 0;
      bool follows = n->inner_value > n->lower && (!run || n->inner_value % run >= n->step);
      bool is_aligned = pattern.alignment ? here % pattern.alignment == 0 : here == 0;
      if ((starts_run && !is_aligned) || (follows && here - previous != stride * n->step))
        fail_msg("wrong for %s, from %d to %d by %d in runs of %d", expr_describe(offset), n->lower, n->upper,
                 n->step, run);
      previous = here;
    }
  }
}

static void patterns_agree_with_the_offsets(ir_context *context) {
  static const int runs[] = {0, 2, 4, 8, 16};
  int counts[ACCESS_ARBITRARY + 1] = {0};
  for (uint64_t round = 0; round < ROUNDS; round++) {
    uint64_t seed = round;
    int lower = random_below(&seed, 4) ? 0 : random_below(&seed, 20), step = random_below(&seed, 4) ? 1 : 2;
    nest n = begin_nest(context, lower, lower + 3 + random_below(&seed, 60), step);
    const expr *indices[RANK];
    for (int i = 0; i < RANK; i++) indices[i] = random_index(&n, &seed);
    int run = runs[random_below(&seed, COUNT_OF(runs))];
    access_pattern pattern = pattern_of(&n, indices[0], indices[1], indices[2], run);
    counts[pattern.kind]++;
    const expr *offset = expr_linearize(&context->exprs, indices, n.buffer->type->dims, RANK);
    if (pattern.kind != ACCESS_ARBITRARY) check_pattern(&n, offset, pattern, run);
  }
  for (size_t kind = 0; kind < COUNT_OF(counts); kind++) assert_true(counts[kind] > ROUNDS / 50);
}

static void a_blocked_layout_is_contiguous_within_a_run(ir_context *context) {
  nest n = begin_nest(context, 0, 64, 1);
  const expr *block = expr_div_int(n.inner, 16), *within = expr_mod_int(n.inner, 16);
  access_pattern pattern = pattern_of(&n, block, n.outer, within, 8);
  assert_int_equal(pattern.kind, ACCESS_CONTIGUOUS);
  assert_int_equal(pattern.alignment, 8);
  assert_int_equal(pattern_of(&n, block, n.outer, within, 32).kind, ACCESS_ARBITRARY);
}

static void a_loaded_index_is_arbitrary_only_where_it_moves(ir_context *context) {
  nest n = begin_nest(context, 0, 16, 1);
  const expr *moving = index_expr(build_load(&n.b, n.buffer, (const expr *[]){n.outer, n.outer, n.inner}));
  const expr *still = index_expr(build_load(&n.b, n.buffer, (const expr *[]){n.outer, n.outer, n.outer}));
  assert_int_equal(pattern_of(&n, moving, n.outer, n.inner, 4).kind, ACCESS_ARBITRARY);
  assert_int_equal(pattern_of(&n, still, n.outer, n.inner, 4).kind, ACCESS_CONTIGUOUS);
}

int main(void) {
  const struct CMUnitTest tests[] = {CONTEXT_TEST(patterns_agree_with_the_offsets),
                                     CONTEXT_TEST(a_blocked_layout_is_contiguous_within_a_run),
                                     CONTEXT_TEST(a_loaded_index_is_arbitrary_only_where_it_moves)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
