/* Which code a session gives the driver, and when. The simulated card is a Hopper, and the cubins come from
 * imitation-ptxas, so that the simulator can run the PTX inside them. */
#include "fixture.h"
#include "runtime/cuda/api.h"

#include <elf.h>
#include <stdatomic.h>

static cuda_api real;
static atomic_int texts, cubins;
static bool refuses_cubins;

static CUresult count_load(CUmodule *module, const void *image, unsigned count, CUjit_option *options,
                           void **values) {
  const bool is_cubin = strncmp(image, ELFMAG, SELFMAG) == 0;
  atomic_fetch_add(is_cubin ? &cubins : &texts, 1);
  if (is_cubin && !refuses_cubins) image = (const char *)image + sizeof(Elf64_Ehdr);
  return real.module_load(module, image, count, options, values);
}

typedef struct loads {
  int kernels, at_opening, texts, cubins;
} loads;

static loads open_and_run(const char *target) {
  const compiled_model model = compile_test_model(target);
  texts = cubins = 0;
  tw_module *module = open_module(model);
  tw_session *session = open_session(module, "cuda", 0);
  const module_code *code = NULL;
  assert_int_equal(module_target_code(module, 0, &code, NULL), TW_OK);
  loads seen = {.kernels = (int)code->kernel_count, .at_opening = texts + cubins};
  assert_true(runs_correctly(session, 9, 2));
  seen.texts = texts, seen.cubins = cubins;
  assert_true(runs_correctly(session, 9, 2));
  assert_int_equal(texts + cubins, seen.texts + seen.cubins);
  tw_session_close(session);
  tw_module_close(module);
  free(model.data);
  return seen;
}

TEST(kernels_are_loaded_when_a_run_needs_them) {
  const loads seen = open_and_run("cuda:sm_90a");
  assert_int_equal(seen.at_opening, 1);
  assert_in_range(seen.cubins, 2, seen.kernels - 1);
  assert_int_equal(seen.texts, 0);
}

TEST(a_refused_cubin_gives_way_to_its_ptx) {
  refuses_cubins = true;
  const loads seen = open_and_run("cuda:sm_90a");
  refuses_cubins = false;
  assert_true(seen.texts > 1);
  assert_int_equal(seen.cubins, seen.texts);
}

TEST(a_later_generation_is_given_only_ptx) {
  const loads seen = open_and_run("cuda:sm_80");
  assert_true(seen.texts > 1);
  assert_int_equal(seen.cubins, 0);
}

int main(void) {
  if (setenv("TILEWRIGHT_PTXAS", IMITATION_PTXAS, 1) != 0 || cuda_open(NULL) != TW_OK) return EXIT_FAILURE;
  real = cuda;
  cuda.module_load = count_load;
  const struct CMUnitTest tests[] = {cmocka_unit_test(kernels_are_loaded_when_a_run_needs_them),
                                     cmocka_unit_test(a_refused_cubin_gives_way_to_its_ptx),
                                     cmocka_unit_test(a_later_generation_is_given_only_ptx)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
