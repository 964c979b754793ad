#include "context_test.h"

#include <stdlib.h>
#include <string.h>

static void memory_is_zeroed_and_aligned(ir_context *context) {
  for (size_t size = 1; size < (1 << 20); size = size * 3 + 1) {
    uint8_t *bytes = arena_alloc(context->arena, size, 1);
    assert_int_equal((uintptr_t)bytes % 16, 0);
    for (size_t i = 0; i < size; i++) assert_int_equal(bytes[i], 0);
    memset(bytes, 0xff, size);
  }
}

static void discarding_spares_neighbours_and_memory_from_elsewhere(ir_context *context) {
  const size_t size = 7 << 20;
  uint8_t *own = memset(arena_alloc(context->arena, 3, size), 1, 3 * size),
          *other = memset(malloc(size), 1, size);
  assert_in_range(arena_discard(context->arena, own + size, size), size - (2 << 20), size);
  arena_discard(context->arena, other, size);
  assert_null(memchr(own, 0, size));
  assert_null(memchr(own + 2 * size, 0, size));
  assert_null(memchr(other, 0, size));
  free(other);
}

static void allocate_too_much(void *pool) { arena_alloc(pool, SIZE_MAX / 2, 4); }

static void fail_after_catching(void *pool) {
  assert_int_equal(arena_try(pool, allocate_too_much, pool, NULL), TW_OUT_OF_MEMORY);
  arena_fail(pool, TW_BAD_INPUT, "number %d", 7);
}

static void a_failure_unwinds_to_the_nearest_try(ir_context *context) {
  tw_error error;
  assert_int_equal(arena_try(context->arena, fail_after_catching, context->arena, &error), TW_BAD_INPUT);
  assert_string_equal(error.message, "number 7");
}

static void double_it(void *number) { *(int *)number *= 2; }
static void add_one(void *number) { *(int *)number += 1; }

static void resources_are_released_last_first(void **state) {
  (void)state;
  int number = 3;
  arena *pool = arena_create();
  arena_defer(pool, double_it, &number);
  arena_defer(pool, add_one, &number);
  arena_destroy(pool);
  assert_int_equal(number, 8);
}

static void an_inner_arena_goes_sooner_or_with_its_outer_one(void **state) {
  (void)state;
  int number = 3;
  arena *pool = arena_create();
  arena_defer(pool, double_it, &number);
  arena *sooner = arena_create_inner(pool), *later = arena_create_inner(pool);
  arena_defer(sooner, add_one, &number);
  arena_defer(later, add_one, &number);
  assert_ptr_equal(arena_next_deferred(later, double_it, &(deferred_cursor){0}), &number);
  arena_destroy(sooner);
  assert_int_equal(number, 4);
  arena_destroy(pool);
  assert_int_equal(number, 10);
}

static void allocate_a_byte(void *pool) { arena_alloc(pool, 1, 1); }

static void an_inner_arena_fails_and_stops_with_its_outer_one(ir_context *context) {
  static const atomic_uchar stop = 1;
  arena *inner = arena_create_inner(context->arena);
  assert_int_equal(arena_try(context->arena, fail_after_catching, inner, NULL), TW_BAD_INPUT);
  arena_watch(context->arena, &stop);
  assert_int_equal(arena_try(context->arena, allocate_a_byte, inner, NULL), TW_CANCELLED);
  arena_watch(context->arena, NULL);
}

static void vectors_and_text_keep_their_contents_as_they_grow(ir_context *context) {
  VEC(int) numbers = {0};
  text digits = {.pool = context->arena};
  assert_string_equal(text_string(&digits), "");
  for (int i = 0; i < 5000; i++) {
    VEC_PUSH(context->arena, &numbers, i);
    text_format(&digits, "%d", i % 10);
  }
  assert_int_equal(strlen(digits.data), 5000);
  for (int i = 0; i < 5000; i++) {
    assert_int_equal(numbers.items[i], i);
    assert_int_equal(digits.data[i], '0' + i % 10);
  }
}

static void a_map_agrees_with_an_array(ir_context *context) {
  enum { KEYS = 2000 };
  static const char values[2] = {0};
  const char **expected = ARENA_NEW(context->arena, const char *, KEYS);
  hash_map by_address = {.pool = context->arena}, by_bytes = {.pool = context->arena};
  uint64_t seed = 1;
  for (int step = 0; step < 10 * KEYS; step++) {
    int key = random_below(&seed, KEYS), choice = random_below(&seed, 3);
    assert_ptr_equal(map_get(&by_address, &expected[key]), expected[key]);
    assert_ptr_equal(map_get_bytes(&by_bytes, &key, sizeof key), expected[key]);
    expected[key] = choice < 2 ? &values[choice] : NULL;
    map_put(&by_address, &expected[key], expected[key]);
    map_put_bytes(&by_bytes, &key, sizeof key, expected[key]);
  }
  map_put_string(&by_bytes, "", values);
  assert_ptr_equal(map_get_string(&by_bytes, ""), values);
}

int main(void) {
  const struct CMUnitTest tests[] = {CONTEXT_TEST(memory_is_zeroed_and_aligned),
                                     CONTEXT_TEST(discarding_spares_neighbours_and_memory_from_elsewhere),
                                     CONTEXT_TEST(a_failure_unwinds_to_the_nearest_try),
                                     cmocka_unit_test(resources_are_released_last_first),
                                     cmocka_unit_test(an_inner_arena_goes_sooner_or_with_its_outer_one),
                                     CONTEXT_TEST(an_inner_arena_fails_and_stops_with_its_outer_one),
                                     CONTEXT_TEST(vectors_and_text_keep_their_contents_as_they_grow),
                                     CONTEXT_TEST(a_map_agrees_with_an_array)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
