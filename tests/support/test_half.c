#include "context_test.h"
#include "support/half.h"

#include <math.h>

/* Between each finite value and the next, a tie goes to the even one and all else to the nearer. */
static void check_rounding(float (*widen)(uint16_t), uint16_t (*narrow)(double), uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity; bits++) {
    double value = widen(bits);
    double gap = bits + 1 < infinity ? widen(bits + 1) - value : value - widen(bits - 1),
           tie = value + gap / 2;
    assert_int_equal(narrow(value), bits);
    assert_int_equal(narrow(-value), bits | 0x8000);
    assert_int_equal(narrow(nextafter(tie, 0)), bits);
    assert_int_equal(narrow(tie), bits + bits % 2);
    assert_int_equal(narrow(nextafter(tie, INFINITY)), bits + 1);
  }
  assert_int_equal(narrow(1e300), infinity);
  assert_true(isinf(widen(infinity)));
  assert_true(isnan(widen(narrow(NAN))));
}

static void f16_rounds_to_nearest_even(void **state) {
  (void)state;
  assert_true(f16_to_float(0x3c00) == 1 && f16_to_float(0x7bff) == 65504 && f16_to_float(1) == 0x1p-24F);
  check_rounding(f16_to_float, f16_from_double, 0x7c00);
}

static void bf16_rounds_to_nearest_even(void **state) {
  (void)state;
  assert_true(bf16_to_float(0x3f80) == 1);
  check_rounding(bf16_to_float, bf16_from_double, 0x7f80);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(f16_rounds_to_nearest_even),
                                     cmocka_unit_test(bf16_rounds_to_nearest_even)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
