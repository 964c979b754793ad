/* The corners of total arithmetic. Elements are given as their sign-extended bits. */
#include "context_test.h"
#include "midend/interpreter/lanes.h"

#include <math.h>
#include <string.h>

static lane f32(float value) {
  int32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static lane apply(lane_op op, lane x, lane y) {
  lane result = 0;
  compute_lanes(op, &result, (const lane *[]){&x, &y, &y}, 1);
  return result;
}

static lane binary(ir_opcode opcode, ir_element element, lane x, lane y) {
  return apply((lane_op){opcode, element, element, 0}, x, y);
}
static lane cast(ir_opcode opcode, ir_element from, ir_element to, lane x) {
  return apply((lane_op){opcode, from, to, 0}, x, 0);
}
static bool compare(ir_opcode opcode, ir_element element, int predicate, lane x, lane y) {
  return apply((lane_op){opcode, element, ELEMENT_I1, predicate}, x, y) != 0;
}

static void integers_wrap_and_never_trap(void **state) {
  (void)state;
  assert_int_equal(binary(OP_ADDI, ELEMENT_I8, 127, 1), -128);
  assert_int_equal(binary(OP_MULI, ELEMENT_I16, 300, 300), 24464);
  assert_int_equal(binary(OP_DIVSI, ELEMENT_I32, -7, 2), -3);
  assert_int_equal(binary(OP_REMSI, ELEMENT_I32, -7, 2), -1);
  assert_int_equal(binary(OP_DIVSI, ELEMENT_I32, 5, 0), 0);
  assert_int_equal(binary(OP_REMUI, ELEMENT_I32, 5, 0), 0);
  assert_int_equal(binary(OP_DIVSI, ELEMENT_I64, INT64_MIN, -1), INT64_MIN);
  assert_int_equal(binary(OP_REMSI, ELEMENT_I64, INT64_MIN, -1), 0);
  assert_int_equal(binary(OP_DIVUI, ELEMENT_I8, -2, 2), 127);
  assert_int_equal(binary(OP_MAXUI, ELEMENT_I8, -2, 2), -2);
  assert_int_equal(binary(OP_SHRUI, ELEMENT_I8, -128, 7), 1);
  assert_int_equal(binary(OP_SHRSI, ELEMENT_I8, -128, 9), -1);
  assert_int_equal(binary(OP_SHLI, ELEMENT_I32, 1, 32), 0);
  assert_true(compare(OP_CMPI, ELEMENT_I8, CMPI_UGT, -1, 127));
  assert_true(compare(OP_CMPI, ELEMENT_I8, CMPI_SLT, -1, 127));
}

static void conversions_saturate_and_round_once(void **state) {
  (void)state;
  assert_int_equal(cast(OP_FPTOSI, ELEMENT_F32, ELEMENT_I8, f32(300)), 127);
  assert_int_equal(cast(OP_FPTOSI, ELEMENT_F32, ELEMENT_I8, f32(-2.9F)), -2);
  assert_int_equal(cast(OP_FPTOSI, ELEMENT_F32, ELEMENT_I64, f32(-INFINITY)), INT64_MIN);
  assert_int_equal(cast(OP_FPTOSI, ELEMENT_F32, ELEMENT_I32, f32(NAN)), 0);
  assert_int_equal(cast(OP_FPTOUI, ELEMENT_F32, ELEMENT_I8, f32(300)), -1);
  assert_int_equal(cast(OP_FPTOUI, ELEMENT_F32, ELEMENT_I8, f32(-3)), 0);
  assert_int_equal(cast(OP_UITOFP, ELEMENT_I8, ELEMENT_F32, -1), f32(255));
  assert_int_equal(cast(OP_UITOFP, ELEMENT_I1, ELEMENT_F32, -1), f32(1));
  assert_int_equal(cast(OP_EXTUI, ELEMENT_I1, ELEMENT_I32, -1), 1);
  assert_int_equal(cast(OP_TRUNCI, ELEMENT_I32, ELEMENT_I8, 0x180), -128);
  assert_int_equal(cast(OP_SITOFP, ELEMENT_I64, ELEMENT_F32, (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1),
                   f32(0x1.000002p60F));
  assert_int_equal(cast(OP_TRUNCF, ELEMENT_F32, ELEMENT_F16, f32(2049)), 0x6800);
  assert_int_equal(cast(OP_EXTF, ELEMENT_BF16, ELEMENT_F32, 0x3fc0), f32(1.5F));
  assert_int_equal(cast(OP_BITCAST, ELEMENT_F32, ELEMENT_I32, 0x7f800001), 0x7f800001);
}

static void nan_propagates_and_is_unordered(void **state) {
  (void)state;
  const lane nan = f32(NAN), one = f32(1);
  assert_int_equal(binary(OP_MAXIMUMF, ELEMENT_F32, one, nan), nan);
  assert_int_equal(binary(OP_MAXIMUMF, ELEMENT_F32, nan, one), nan);
  assert_int_equal(binary(OP_MINIMUMF, ELEMENT_F32, one, nan), nan);
  assert_int_equal(binary(OP_MINIMUMF, ELEMENT_F32, nan, one), nan);
  assert_false(compare(OP_CMPF, ELEMENT_F32, CMPF_ONE, one, nan));
  assert_true(compare(OP_CMPF, ELEMENT_F32, CMPF_UNE, one, nan));
  assert_true(compare(OP_CMPF, ELEMENT_F32, CMPF_OEQ, f32(0), f32(-0.0F)));
}

static void every_float_op_has_its_meaning(void **state) {
  (void)state;
  const double x = 2.5, y = 0.75;
  const double expected[OP_COUNT] = {
      [OP_ADDF] = x + y,     [OP_SUBF] = x - y,   [OP_MULF] = x * y,     [OP_DIVF] = x / y,
      [OP_REMF] = 0.25,      [OP_NEGF] = -x,      [OP_MAXIMUMF] = x,     [OP_MINIMUMF] = y,
      [OP_FMA] = x * y + y,  [OP_ABSF] = x,       [OP_FLOOR] = 2,        [OP_CEIL] = 3,
      [OP_ROUNDEVEN] = 2,    [OP_SQRT] = sqrt(x), [OP_EXP] = exp(x),     [OP_EXP2] = exp2(x),
      [OP_EXPM1] = expm1(x), [OP_LOG] = log(x),   [OP_LOG1P] = log1p(x), [OP_POWF] = pow(x, y),
      [OP_ERF] = erf(x),     [OP_TANH] = tanh(x), [OP_SIN] = sin(x),     [OP_COS] = cos(x),
      [OP_ATAN] = atan(x),   [OP_ROUND_TF32] = x};
  for (int opcode = 0; opcode < OP_FIRST_UPSTREAM; opcode++)
    if (ir_info(opcode)->traits & TRAIT_FLOAT)
      assert_int_equal(binary((ir_opcode)opcode, ELEMENT_F32, f32((float)x), f32((float)y)),
                       f32((float)expected[opcode]));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(integers_wrap_and_never_trap),
      cmocka_unit_test(conversions_saturate_and_round_once),
      cmocka_unit_test(nan_propagates_and_is_unordered),
      cmocka_unit_test(every_float_op_has_its_meaning),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
