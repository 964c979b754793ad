/* Runs a cmocka test in a fresh context, and turns a failure of its arena into a failure of the test. */
#ifndef TESTS_HARNESS_CONTEXT_TEST_H
#define TESTS_HARNESS_CONTEXT_TEST_H

#include "midend/ir/context.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

typedef struct context_test {
  void (*body)(ir_context *context);
  arena *pool;
} context_test;

static inline void enter_context(void *state) {
  context_test *test = state;
  test->body(ir_context_create(test->pool));
}

static inline void run_in_context(void **state) {
  context_test *test = *state;
  tw_error error;
  test->pool = arena_create();
  assert_non_null(test->pool);
  tw_status status = arena_try(test->pool, enter_context, test, &error);
  arena_destroy(test->pool);
  if (status != TW_OK) fail_msg("%s", error.message);
}

#define CONTEXT_TEST(function)                                                                               \
  {                                                                                                          \
#function, run_in_context, NULL, NULL, &(context_test) { function, NULL }                                \
  }

/* The same sequence on every machine. */
static inline int random_below(uint64_t *seed, int limit) {
  *seed = *seed * 6364136223846793005U + 1442695040888963407U;
  return (int)((*seed >> 33) % (uint64_t)limit);
}

#endif
