/* Builds random expressions beside their plain values at many points, and holds the simplifier, the
 * bounds, the divisors and the prover to those values. */
#include "context_test.h"
#include "midend/ir/expr_envelope.h"
#include "midend/ir/expr_terms.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { POINTS = 160, NODES = 48, ROUNDS = 300, LARGEST_VALUE = 1 << 20, MOST_TERMS = 10 };
enum { ROWS, WIDTH, MAYBE_EMPTY, ROW, TILE, LANE, SIGNED, WITHIN_EMPTY, VARIABLE_COUNT };

/* A divisor of zero leaves a value undefined, as does an index into nothing. */
#define UNDEFINED INT64_MIN

typedef struct node {
  const expr *simplified;
  const char *written;
  int64_t values[POINTS];
} node;

typedef struct sample {
  ir_context *context;
  uint64_t seed;
  node nodes[NODES]; /* the variables come first */
  int count, point;
} sample;

static int64_t draw(sample *s, const expr_variable *variable, int point) {
  int64_t min = variable->min == INT64_MIN ? -40 : variable->min;
  int64_t max = variable->max == INT64_MAX ? min + 80 : variable->max;
  for (int i = 0; i < s->count; i++)
    if (s->nodes[i].simplified == variable->limit && s->nodes[i].values[point] <= max)
      max = s->nodes[i].values[point] - 1;
  if (max < min) return UNDEFINED;
  int choices = (int)((max - min) / variable->divisor) + 1, edge = random_below(&s->seed, 4);
  return min + variable->divisor * (edge == 0   ? 0
                                    : edge == 1 ? choices - 1
                                                : random_below(&s->seed, choices));
}

static const expr *add_variable(sample *s, int64_t min, int64_t max, int64_t divisor, const expr *limit) {
  expr_variable variable = {VARIABLE_VALUE, s->count, min, max, divisor, .limit = limit};
  node *added = &s->nodes[s->count];
  added->simplified = expr_new_variable(&s->context->exprs, &variable);
  added->written = expr_describe(added->simplified);
  for (int point = 0; point < POINTS; point++) added->values[point] = draw(s, &variable, point);
  s->count++;
  return added->simplified;
}

static void add_variables(sample *s) {
  bool is_bounded = random_below(&s->seed, 2);
  int64_t step = 1 << random_below(&s->seed, 4);
  const expr *rows = add_variable(s, 1, is_bounded ? 12 : INT64_MAX, 1, NULL);
  const expr *width = add_variable(s, step, is_bounded ? 64 : INT64_MAX, step, NULL);
  const expr *maybe_empty = add_variable(s, 0, is_bounded ? 3 : INT64_MAX, 1, NULL);
  add_variable(s, 0, is_bounded ? 11 : INT64_MAX, 1, rows);
  add_variable(s, 0, is_bounded ? 56 : INT64_MAX, 8, width);
  add_variable(s, 0, 7, 1, NULL);
  add_variable(s, is_bounded ? -9 : INT64_MIN, is_bounded ? 9 : INT64_MAX, 1, NULL);
  add_variable(s, 0, is_bounded ? 2 : INT64_MAX, 1, maybe_empty);
}

static node constant_node(sample *s) {
  static const int64_t constants[] = {1, 2, 2, 3, 4, 4, 6, 7, 8, 8, 16, 24, 32, -1, -3, -8, 0};
  int64_t value = constants[random_below(&s->seed, COUNT_OF(constants))];
  node made = {.simplified = ir_int(s->context, value)};
  made.written = expr_describe(made.simplified);
  for (int point = 0; point < POINTS; point++) made.values[point] = value;
  return made;
}

static const struct {
  const char *name;
  const expr *(*build)(const expr *, const expr *);
} operators[] = {{"+", expr_add},   {"+", expr_add},
                 {"-", expr_sub},   {"*", expr_mul},
                 {"*", expr_mul},   {"floordiv", expr_div},
                 {"mod", expr_mod}, {"floordiv", expr_div},
                 {"mod", expr_mod}, {"ceildiv", expr_ceil_div},
                 {"min", expr_min}, {"max", expr_max}};

static int64_t apply(int which, int64_t a, int64_t b) {
  const expr *(*build)(const expr *, const expr *) = operators[which].build;
  if (a == UNDEFINED || b == UNDEFINED) return UNDEFINED;
  if (build == expr_add || build == expr_sub) return build == expr_add ? a + b : a - b;
  if (build == expr_mul) return a * b;
  if (build == expr_min || build == expr_max) return (a < b) == (build == expr_min) ? a : b;
  if (b < 1) return UNDEFINED;
  int64_t residue = (a % b + b) % b, floor = (a - residue) / b;
  return build == expr_mod ? residue : build == expr_div ? floor : floor + (residue != 0);
}

static int size_of(const expr *e) {
  int size = e->kind == EXPR_VARIABLE;
  for (int i = 0; i < e->count; i++) size += size_of(e->operands[i]);
  return size;
}

/* Returns false where the choice was unfit: too large, or a division by something that can be negative. */
static bool add_node(sample *s) {
  int which = random_below(&s->seed, COUNT_OF(operators));
  const node *a = &s->nodes[random_below(&s->seed, s->count)];
  int source = random_below(&s->seed, 4);
  node b = source < 2 ? constant_node(s) : s->nodes[random_below(&s->seed, source == 2 ? ROW : s->count)];
  bool divides = apply(which, 1, 0) == UNDEFINED;
  if (divides && (b.simplified->min < 0 || b.simplified->max < 1)) return false;
  if (size_of(a->simplified) + size_of(b.simplified) > MOST_TERMS) return false;
  node *added = &s->nodes[s->count];
  for (int point = 0; point < POINTS; point++) {
    int64_t value = added->values[point] = apply(which, a->values[point], b.values[point]);
    if (value != UNDEFINED && llabs(value) > LARGEST_VALUE) return false;
  }
  added->simplified = operators[which].build(a->simplified, b.simplified);
  added->written = arena_format(s->context->arena, "(%s %s %s)", expr_describe(a->simplified),
                                operators[which].name, expr_describe(b.simplified));
  s->count++;
  return true;
}

static int64_t look_up(const expr_variable *variable, void *state) {
  const sample *s = state;
  return s->nodes[variable->ordinal].values[s->point];
}

static int64_t value_at(sample *s, const expr *e, int point) {
  s->point = point;
  return expr_evaluate(e, look_up, s);
}

static void expect(sample *s, bool holds, const char *claim, const node *a, const node *b, int point) {
  if (holds) return;
  text where = {.pool = s->context->arena};
  for (int i = 0; i < VARIABLE_COUNT; i++) text_format(&where, " v%d=%" PRId64, i, s->nodes[i].values[point]);
  arena_fail(where.pool, TW_INTERNAL_ERROR, "%s is wrong for a = %s, simplified to %s, and b = %s, at%s",
             claim, a->written, expr_describe(a->simplified), b ? expr_describe(b->simplified) : "none",
             text_string(&where));
}

static void for_each_node(ir_context *context, void (*check)(sample *, const node *)) {
  sample *s = ARENA_NEW(context->arena, sample, 1);
  for (int round = 0; round < ROUNDS; round++) {
    s->context = context;
    s->seed = (uint64_t)round;
    s->count = 0;
    add_variables(s);
    while (s->count < NODES)
      if (add_node(s)) check(s, &s->nodes[s->count - 1]);
  }
}

static void check_value(sample *s, const node *n) {
  const expr *e = n->simplified;
  for (int point = 0; point < POINTS; point++) {
    int64_t value = n->values[point];
    if (value == UNDEFINED) continue;
    expect(s, value_at(s, e, point) == value, "the value", n, NULL, point);
    expect(s, e->min <= value && value <= e->max, "a bound", n, NULL, point);
    expect(s, e->divisor ? value % e->divisor == 0 : value == 0, "the divisor", n, NULL, point);
  }
}

static void simplifying_keeps_values_bounds_and_divisors(ir_context *context) {
  for_each_node(context, check_value);
}

static void check_proofs(sample *s, const node *a) {
  for (const node *b = s->nodes; b < a; b++) {
    bool is_less = expr_is_less(a->simplified, b->simplified);
    bool is_at_most = expr_is_at_most(a->simplified, b->simplified);
    bool is_greater = expr_is_less(b->simplified, a->simplified);
    for (int point = 0; point < POINTS && (is_less || is_at_most || is_greater); point++) {
      int64_t x = a->values[point], y = b->values[point];
      if (x == UNDEFINED || y == UNDEFINED) continue;
      expect(s, !is_less || x < y, "a < b", a, b, point);
      expect(s, !is_at_most || x <= y, "a <= b", a, b, point);
      expect(s, !is_greater || x > y, "a > b", a, b, point);
    }
  }
}

static void what_is_proved_holds(ir_context *context) { for_each_node(context, check_proofs); }

static void check_stride(sample *s, const node *n) {
  node *lane = &s->nodes[LANE];
  const expr *stride = expr_stride(n->simplified, lane->simplified);
  for (int point = 0; stride && point < POINTS; point++) {
    if (n->values[point] == UNDEFINED || lane->values[point] == 0) continue;
    lane->values[point]--;
    int64_t before = value_at(s, n->simplified, point);
    lane->values[point]++;
    expect(s, n->values[point] - before == value_at(s, stride, point), "the stride", n, lane, point);
  }
}

static void a_stride_is_what_one_step_adds(ir_context *context) { for_each_node(context, check_stride); }

static void check_substitution(sample *s, const node *n) {
  node *variable = &s->nodes[SIGNED];
  const node *replacement = &s->nodes[random_below(&s->seed, s->count)];
  const expr *e = replacement->simplified;
  if (size_of(e) > 3 || e->min < variable->simplified->min || e->max > variable->simplified->max) return;
  const expr *replaced = expr_replace(n->simplified, variable->simplified, e);
  for (int point = 0; point < POINTS; point++) {
    bool agrees = variable->values[point] == replacement->values[point];
    if (agrees && n->values[point] != UNDEFINED)
      expect(s, value_at(s, replaced, point) == n->values[point], "the substitution", n, replacement, point);
  }
}

static void substitution_keeps_values(ir_context *context) { for_each_node(context, check_substitution); }

static void check_envelope(sample *s, const node *a) {
  const node *b = &s->nodes[random_below(&s->seed, s->count)];
  const expr *envelope = expr_envelope(a->simplified, b->simplified);
  for (int point = 0; point < POINTS; point++) {
    if (a->values[point] == UNDEFINED || b->values[point] == UNDEFINED) continue;
    int64_t value = value_at(s, envelope, point);
    expect(s, value >= a->values[point] && value >= b->values[point], "the envelope", a, b, point);
  }
}

static void an_envelope_covers_both(ir_context *context) { for_each_node(context, check_envelope); }

static void reshapes_cancel(ir_context *context) {
  sample *s = ARENA_NEW(context->arena, sample, 1);
  s->context = context;
  add_variables(s);
  const expr *rows = s->nodes[ROWS].simplified, *row = s->nodes[ROW].simplified;
  const expr *tile = s->nodes[TILE].simplified, *lane = s->nodes[LANE].simplified;
  const expr *extents[] = {ir_int(context, 64), rows, ir_int(context, 8)}, *point[] = {tile, row, lane},
             *back[3];
  expr_delinearize(expr_linearize(&context->exprs, point, extents, 3), extents, 3, back);
  for (int i = 0; i < 3; i++) assert_ptr_equal(back[i], point[i]);
  const expr *position = s->nodes[SIGNED].simplified;
  expr_delinearize(position, extents, 3, back);
  assert_ptr_equal(expr_linearize(&context->exprs, back, extents, 3), position);
  assert_ptr_equal(expr_mod_int(expr_add(tile, lane), 32), expr_add(expr_mod_int(tile, 32), lane));
  assert_true(expr_is_less(row, rows));
  assert_ptr_equal(expr_min(row, rows), row);
}

/* (terms[0] * x + terms[1]) divided by (terms[2] * x + terms[3]), for x from 0 to 2. */
typedef struct edge_case {
  const expr *x;
  int64_t terms[4];
  bool takes_modulus;
  int checked;
} edge_case;

static int64_t given_value(const expr_variable *variable, void *value) {
  (void)variable;
  return *(int64_t *)value;
}

static void check_edge_case(void *argument) {
  edge_case *c = argument;
  const expr *a = expr_add_int(expr_mul_int(c->x, c->terms[0]), c->terms[1]);
  const expr *b = expr_add_int(expr_mul_int(c->x, c->terms[2]), c->terms[3]);
  const expr *result = c->takes_modulus ? expr_mod(a, b) : expr_div(a, b);
  for (int64_t x = 0; x <= 2; x++) {
    const __int128 dividend = (__int128)c->terms[0] * x + c->terms[1];
    const __int128 divisor = (__int128)c->terms[2] * x + c->terms[3];
    if (dividend != (int64_t)dividend || divisor < 1 || divisor > INT64_MAX) continue;
    /* The constant becomes a residue of the divisor, for which the other term must leave room. */
    if (c->terms[0] * (__int128)x + divisor > INT64_MAX || c->terms[0] * (__int128)x < INT64_MIN) continue;
    const __int128 quotient = dividend / divisor - (dividend % divisor < 0);
    if (expr_evaluate(result, given_value, &x) !=
        (c->takes_modulus ? dividend - quotient * divisor : quotient))
      fail_msg("%s and %s give %s, at %" PRId64, expr_describe(a), expr_describe(b), expr_describe(result),
               x);
    c->checked++;
  }
}

static void numbers_at_the_edge_are_divided_exactly_or_refused(ir_context *context) {
  static const int64_t edges[] = {INT64_MIN, INT64_MIN + 1, -3, -1, 0, 1, 3, 6, INT64_C(1) << 62, INT64_MAX};
  const size_t count = COUNT_OF(edges);
  edge_case c = {.x = expr_new_variable(&context->exprs, &(expr_variable){.max = 2, .divisor = 1})};
  for (size_t number = 0; number < 2 * count * count * count * count; number++) {
    c.takes_modulus = number % 2;
    for (size_t i = 0, rest = number / 2; i < 4; i++, rest /= count) c.terms[i] = edges[rest % count];
    tw_error error;
    if (arena_try(context->arena, check_edge_case, &c, &error) != TW_OK)
      assert_non_null(strstr(error.message, "overflows"));
  }
  assert_true(c.checked > 10000);
}

int main(void) {
  const struct CMUnitTest tests[] = {CONTEXT_TEST(simplifying_keeps_values_bounds_and_divisors),
                                     CONTEXT_TEST(what_is_proved_holds),
                                     CONTEXT_TEST(a_stride_is_what_one_step_adds),
                                     CONTEXT_TEST(substitution_keeps_values),
                                     CONTEXT_TEST(an_envelope_covers_both),
                                     CONTEXT_TEST(reshapes_cancel),
                                     CONTEXT_TEST(numbers_at_the_edge_are_divided_exactly_or_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
