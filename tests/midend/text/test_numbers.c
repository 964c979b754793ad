#include "context_test.h"
#include "midend/text/number.h"

#include <math.h>
#include <stdlib.h>

static void expect_round_trip(ir_context *context, ir_element element, uint64_t bits) {
  text out = {.pool = context->arena};
  number_print(&out, element, bits);
  bool is_finite = isfinite(number_real_of_bits(element, bits));
  assert_int_equal(is_finite ? number_bits_of_real(element, number_read_real(out.data))
                             : strtoull(out.data, NULL, 16),
                   bits);
}

static void every_16_bit_float_reads_back(ir_context *context) {
  for (uint64_t bits = 0; bits <= UINT16_MAX; bits++) {
    expect_round_trip(context, ELEMENT_F16, bits);
    expect_round_trip(context, ELEMENT_BF16, bits);
  }
}

static void random_wide_floats_read_back(ir_context *context) {
  uint64_t bits = 1;
  for (int i = 0; i < 20000; i++) {
    bits = hash_combine(bits, 1);
    expect_round_trip(context, ELEMENT_F32, bits >> 32);
    expect_round_trip(context, ELEMENT_F64, bits);
  }
}

static void reading_agrees_with_the_c_library(void **state) {
  (void)state;
  static const char *const numbers[] = {
      "0.1",       "-00.00125e+3", "1.",           "4.9406564584124654e-324",
      "1.0e99999", "1.0e-99999",   "123456.789e0", "1.7976931348623157E308"};
  for (size_t i = 0; i < COUNT_OF(numbers); i++)
    assert_true(number_read_real(numbers[i]) == strtod(numbers[i], NULL));
}

int main(void) {
  const struct CMUnitTest tests[] = {CONTEXT_TEST(every_16_bit_float_reads_back),
                                     CONTEXT_TEST(random_wide_floats_read_back),
                                     cmocka_unit_test(reading_agrees_with_the_c_library)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
