/* Whatever is cut from or swapped into a program, the parser either names a position or returns a module
 * that prints and reads back the same. */
#include "context_test.h"
#include "midend/text/text_form.h"

#include <string.h>

static const char program[] =
    "module attributes {tw.symbols = [#tw.symbol<s0, \"n\", min = 1, max = 64>]} {\n"
    "func.func @main(%x: tensor<?x4xf32, #tw.shape<s0, 4>>, %m: memref<8xf32, strided<[2]>, 1>) -> "
    "tensor<4xf32> {\n"
    "  %w = arith.constant dense<[1.0, 0x7F800000, -2.5e-3, 0.0]> : tensor<4xf32>\n"
    "  %e = tensor.empty() : tensor<4xf32>\n"
    "  %y = tw.map outs(%e : tensor<4xf32>) {extents = [4]} (%i) {\n"
    "    %s = tw.reduce {combiner = \"arith.addf\", extents = [s0]} (%k) {\n"
    "      %j = tw.index (d0 * 3 + d1) mod 4 (%i, %k)\n"
    "      %a = tensor.extract %x[%k, %j] : tensor<?x4xf32>\n"
    "      tw.yield %a : f32\n"
    "    } : f32\n"
    "    tw.write %s, %e[%i] loc(\"sum\")\n"
    "  }\n"
    "  %c = arith.constant 1 : index\n"
    "  %v = vector.load %m[%c] : memref<8xf32, strided<[2]>, 1>, vector<2xf32>\n"
    "  %r = scf.for %i = %c to %c step %c iter_args(%u = %v) -> (vector<2xf32>) {\n"
    "    %p = arith.cmpi slt, %i, %c : index\n"
    "    %q = scf.if %p -> vector<2xf32> { scf.yield %u : vector<2xf32> } else {\n"
    "      %t = \"vector.shuffle\"(%u, %v) {mask = [3, 0]} : (vector<2xf32>, vector<2xf32>) -> "
    "vector<2xf32>\n"
    "      scf.yield %t : vector<2xf32>\n"
    "    }\n"
    "    scf.yield %q : vector<2xf32>\n"
    "  }\n"
    "  return %y : tensor<4xf32>\n"
    "} }\n";

typedef struct attempt {
  arena *pool;
  const char *source, *printed;
} attempt;

static void parse_and_print(void *state) {
  attempt *a = state;
  text out = {.pool = a->pool};
  byte_span source = {(const uint8_t *)a->source, strlen(a->source)};
  ir_print(&out, ir_parse(ir_context_create(a->pool), "input", source), NULL);
  a->printed = out.data;
}

static bool is_accepted(const char *source) {
  attempt first = {arena_create(), source, NULL};
  tw_error error;
  bool parses = arena_try(first.pool, parse_and_print, &first, &error) == TW_OK;
  if (parses) {
    attempt second = {first.pool, first.printed, NULL};
    if (arena_try(first.pool, parse_and_print, &second, &error) != TW_OK) fail_msg("%s", error.message);
    assert_string_equal(second.printed, first.printed);
  } else if (strncmp(error.message, "input:", 6) != 0 || !strchr(error.message, '^')) {
    fail_msg("%s", error.message);
  }
  arena_destroy(first.pool);
  return parses;
}

static void every_truncation_is_refused(ir_context *context) {
  assert_true(is_accepted(program));
  for (size_t length = strlen("module "); length < sizeof program - 2; length++)
    assert_false(is_accepted(arena_string(context->arena, program, length)));
}

static void random_edits_never_crash(ir_context *context) {
  int size = (int)strlen(program), accepted = 0;
  for (uint64_t round = 0; round < 8000; round++) {
    uint64_t seed = round;
    int at = random_below(&seed, size - 16), removed = random_below(&seed, round % 2 ? 2 : 16);
    int from = random_below(&seed, size - 16), added = random_below(&seed, round % 2 ? 2 : 16);
    accepted += is_accepted(arena_format(context->arena, "%.*s%.*s%s", at, program, added, program + from,
                                         program + at + removed));
  }
  assert_true(accepted > 100);
}

static void deep_nesting_is_refused(ir_context *context) {
  static const char *const cases[][2] = {{"func.func @f(%c: i1) {", "scf.if %c {"},
                                         {"module attributes {a = ", "["},
                                         {"func.func @f() { %0 = tw.index ", "("},
                                         {"func.func @f() { %0 = tw.index ", "- "},
                                         {"func.func @f() { %0 = tw.index d0", " mod 7 * d0"},
                                         {"", "module {"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    text source = {.pool = context->arena};
    text_add(&source, cases[i][0]);
    for (int level = 0; level < 100000; level++) text_add(&source, cases[i][1]);
    assert_false(is_accepted(source.data));
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {CONTEXT_TEST(every_truncation_is_refused),
                                     CONTEXT_TEST(random_edits_never_crash),
                                     CONTEXT_TEST(deep_nesting_is_refused)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
