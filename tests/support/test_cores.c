#include "context_test.h"
#include "support/cores.h"
#include "support/file.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static void remove_tree(void *root) { nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS); }

static void write_file(arena *pool, const char *root, const char *name, const char *line) {
  const char *path = arena_format(pool, "%s/%s", root, name);
  file_make_folder(pool, file_folder(pool, path));
  file_write(pool, path, arena_format(pool, "%s\n", line), strlen(line) + 1);
}

/* Seven processors on four cores. */
static const char *make_machine(arena *pool) {
  static const char *const siblings[] = {"0,2", "1,3", "0,2", "1,3", "4-5", "4-5", "6"};
  const char *parent = getenv("TMPDIR");
  char *root = mkdtemp(arena_format(pool, "%s/tilewright-XXXXXX", parent ? parent : "/tmp"));
  assert_non_null(root);
  arena_defer(pool, remove_tree, root);
  for (size_t i = 0; i < COUNT_OF(siblings); i++)
    write_file(pool, root,
               arena_format(pool, "sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", i),
               siblings[i]);
  return root;
}

static void expect_cores(const char *root, unsigned bits, int physical, int logical) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (int i = 0; bits >> i; i++)
    if (bits >> i & 1) CPU_SET(i, &mask);
  const core_count count = count_cores(root, &mask);
  assert_int_equal(count.physical, physical);
  assert_int_equal(count.logical, logical);
}

static void siblings_count_once(ir_context *context) {
  const char *root = make_machine(context->arena);
  expect_cores(root, 0x7f, 4, 7);
  expect_cores(root, 0x05, 1, 2);
  expect_cores(root, 0x2c, 3, 3);
  expect_cores(root, 0x180, 2, 2); /* of which the system says nothing */
}

static void the_tightest_quota_holds(ir_context *context) {
  arena *pool = context->arena;
  const char *root = make_machine(pool);
  write_file(pool, root, "proc/self/cgroup", "0::/pod/container");
  write_file(pool, root, "sys/fs/cgroup/pod/container/cpu.max", "max 100000");
  write_file(pool, root, "sys/fs/cgroup/pod/cpu.max", "450000 100000");
  expect_cores(root, 0x7f, 4, 5);
  write_file(pool, root, "sys/fs/cgroup/cpu.max", "50000 100000");
  expect_cores(root, 0x7f, 1, 1);
  write_file(pool, root, "proc/self/cgroup", "4:memory:/other\n3:cpu,cpuacct:/job");
  write_file(pool, root, "sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "200000");
  write_file(pool, root, "sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000");
  expect_cores(root, 0x7f, 2, 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {CONTEXT_TEST(siblings_count_once),
                                     CONTEXT_TEST(the_tightest_quota_holds)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
