#include "context_test.h"
#include "support/file.h"

#include <stdlib.h>
#include <unistd.h>

/* The test ends by removing this folder, which works only if nothing is left in it. */
static const char *make_scratch_folder(arena *pool) {
  const char *parent = getenv("TMPDIR");
  const char *folder = mkdtemp(arena_format(pool, "%s/tilewright-XXXXXX", parent ? parent : "/tmp"));
  assert_non_null(folder);
  return folder;
}

static void expect_contents(byte_span file, const char *three_letters) {
  assert_int_equal(file.size, 3);
  assert_memory_equal(file.data, three_letters, 3);
}

static void an_unfinished_write_leaves_the_old_file_alone(ir_context *context) {
  arena *pool = context->arena, *abandoned = arena_create();
  const char *folder = make_scratch_folder(pool), *path = arena_format(pool, "%s/file", folder);
  file_write(pool, path, "old", 3);
  file_append(file_begin(abandoned, path), "new", 3);
  arena_destroy(abandoned);
  expect_contents(file_map(pool, path), "old");
  assert_int_equal(unlink(path) | rmdir(folder), 0);
}

static void replacing_keeps_mappings_and_links(ir_context *context) {
  arena *pool = context->arena;
  const char *folder = make_scratch_folder(pool), *path = arena_format(pool, "%s/file", folder);
  const char *link = arena_format(pool, "%s/link", folder);
  file_write(pool, path, "old", 3);
  assert_int_equal(symlink("file", link), 0);
  byte_span before = file_map(pool, path);
  file_write(pool, link, "new", 3);
  expect_contents(before, "old");
  expect_contents(file_map(pool, path), "new");
  assert_int_equal(unlink(link) | unlink(path) | rmdir(folder), 0);
}

static void a_path_has_a_folder(ir_context *context) {
  assert_string_equal(file_folder(context->arena, "a/b/c"), "a/b");
  assert_string_equal(file_folder(context->arena, "/a"), "/");
  assert_string_equal(file_folder(context->arena, "a"), ".");
}

int main(void) {
  const struct CMUnitTest tests[] = {CONTEXT_TEST(an_unfinished_write_leaves_the_old_file_alone),
                                     CONTEXT_TEST(replacing_keeps_mappings_and_links),
                                     CONTEXT_TEST(a_path_has_a_folder)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
