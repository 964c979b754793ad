#include "backend-cpu/relocate.h"

#include <elf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* The expected words are those that llvm-mc assembles from the instructions in the comments. */
static const uint32_t ADRP_X8 = 0x90000008, LDR_Q0_X8 = 0x3dc00100, ADD_X8_X8 = 0x91000108,
                      BRANCH = 0x14000000;

typedef struct patch {
  arena *pool;
  relocation fix;
  uint8_t image[0x2000];
} patch;

static void apply(void *argument) {
  patch *trial = argument;
  relocate(trial->pool, trial->image, &trial->fix);
}

/* 0 where the relocation is refused. */
static uint32_t patched(uint32_t word, relocation fix) {
  patch trial = {.pool = arena_create(), .fix = fix};
  memcpy(trial.image + fix.place, &word, sizeof word);
  tw_status status = arena_try(trial.pool, apply, &trial, NULL);
  arena_destroy(trial.pool);
  memcpy(&word, trial.image + fix.place, sizeof word);
  return status == TW_OK ? word : 0;
}

static uint32_t patched_arm(uint32_t word, unsigned type, uint64_t place, uint64_t value) {
  return patched(word, (relocation){EM_AARCH64, type, place, value});
}

static void adrp_counts_pages_and_not_bytes(void **state) {
  (void)state;
  unsigned type = R_AARCH64_ADR_PREL_PG_HI21;
  assert_int_equal(patched_arm(ADRP_X8, type, 0x0004, 0x0ff0), ADRP_X8);
  assert_int_equal(patched_arm(ADRP_X8, type, 0x0ffc, 0x1000), 0xb0000008); /* adrp x8, 4096 */
  assert_int_equal(patched_arm(ADRP_X8, type, 0x1000, 0x7010), 0xd0000028); /* adrp x8, 24576 */
  assert_int_equal(patched_arm(ADRP_X8, type, 0x1000, 0x0ff0), 0xf0ffffe8); /* adrp x8, -4096 */
}

static void page_offsets_are_scaled_by_the_access(void **state) {
  (void)state;
  unsigned load = R_AARCH64_LDST128_ABS_LO12_NC, add = R_AARCH64_ADD_ABS_LO12_NC;
  assert_int_equal(patched_arm(LDR_Q0_X8, load, 0, 0x5ff0), 0x3dc3fd00); /* ldr q0, [x8, 4080] */
  assert_int_equal(patched_arm(ADD_X8_X8, add, 0, 0x5ff1), 0x913fc508);  /* add x8, x8, 4081 */
}

static void distances_may_be_negative(void **state) {
  (void)state;
  assert_int_equal(patched_arm(BRANCH, R_AARCH64_JUMP26, 0x100, 0xf8), 0x17fffffe); /* b -8 */
  assert_int_equal(patched(0, (relocation){EM_X86_64, R_X86_64_PC32, 0x101, 0x20}), 0xffffff1f);
}

static void what_an_image_cannot_hold_is_refused(void **state) {
  (void)state;
  assert_int_equal(patched(0, (relocation){EM_X86_64, R_X86_64_32, 0, 0x20}), 0);
  assert_int_equal(patched_arm(BRANCH, R_AARCH64_JUMP26, 0, 1 << 27), 0);
  assert_int_equal(patched_arm(LDR_Q0_X8, R_AARCH64_LDST128_ABS_LO12_NC, 0, 8), 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(adrp_counts_pages_and_not_bytes),
      cmocka_unit_test(page_offsets_are_scaled_by_the_access),
      cmocka_unit_test(distances_may_be_negative),
      cmocka_unit_test(what_an_image_cannot_hold_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
