/* Sine, cosine, arctangent and the remainder. Arguments of any size are reduced
 * exactly, in integers. */
#include "midend/kernel/math/expansions.h"

#include "midend/ir/index.h"

#include <math.h>

enum { MAX_LIMBS = 6 };
static const double rest_of_pi = 0x1.1a62633145c07p-53;

/* size = significand * 2^(exponent - bias - fraction_bits), subnormals included. */
typedef struct unpacked {
  ir_value *significand; /* i64 */
  ir_value *exponent;    /* i32, at least 1 */
} unpacked;

static unpacked unpack(formula *f, ir_value *size) {
  ir_builder *b = f->b;
  ir_value *bits = bits_of(f, size);
  ir_value *exponent = with_int(b, with_int(b, bits, OP_SHRUI, f->fraction_bits), OP_MAXSI, 1);
  ir_value *excess = with_int(b, with_int(b, exponent, OP_SUBI, 1), OP_SHLI, f->fraction_bits);
  ir_value *significand = resize_int(b, build_binary(b, OP_SUBI, bits, excess), ELEMENT_I64);
  return (unpacked){significand, resize_int(b, exponent, ELEMENT_I32)};
}

/* The `count` limbs of 32 bits, lowest first and each in an i64, that follow bit `position` of
 * turns_per_radian. A tree of selects stands in for a table, which would need a gather. */
static void read_turn_bits(formula *f, ir_value *position, int count, ir_value **out_limbs) {
  ir_builder *b = f->b;
  int length = (f->bias - f->fraction_bits + 64) / 32 + count + 1;
  ir_value *words[TURN_WORDS];
  for (int i = 0; i < length; i++) words[i] = build_int(b, position->type, turns_per_radian[i]);
  for (int stride = f->is_f32 ? 4 : 32; stride > 0; stride /= 2) {
    ir_value *skips = compare_int(b, with_int(b, position, OP_ANDI, 32 * stride), CMPI_NE, 0);
    for (int i = 0; i < count + stride && i + stride < length; i++)
      words[i] = build_select(b, skips, words[i + stride], words[i]);
  }
  ir_value *shift = resize_int(b, with_int(b, position, OP_ANDI, 31), ELEMENT_I64);
  for (int i = 0; i < count; i++) {
    ir_value *upper = with_int(b, resize_int(b, words[i], ELEMENT_I64), OP_SHLI, 32);
    ir_value *both = build_binary(b, OP_ORI, upper, resize_int(b, words[i + 1], ELEMENT_I64));
    out_limbs[count - 1 - i] = with_int(b, build_binary(b, OP_SHLI, both, shift), OP_SHRUI, 32);
  }
}

/* The fraction of size / (2 pi), for a size of at least 1/2, in limbs as above. Only the bits of
 * 1 / (2 pi) that the exponent moves just behind the point matter (Payne and Hanek). */
static void fraction_of_turn(formula *f, ir_value *size, int count, ir_value **out_limbs) {
  ir_builder *b = f->b;
  unpacked parts = unpack(f, size);
  ir_value *window[MAX_LIMBS], *zero = build_zero(b, parts.significand->type);
  read_turn_bits(f, with_int(b, parts.exponent, OP_ADDI, 64 - f->bias - f->fraction_bits), count, window);
  for (int i = 0; i < count; i++) out_limbs[i] = zero;
  for (int row = 0; 32 * row <= f->fraction_bits; row++) {
    ir_value *digit = with_int(b, with_int(b, parts.significand, OP_SHRUI, 32 * row), OP_ANDI, UINT32_MAX);
    ir_value *carry = zero;
    for (int i = row; i < count; i++) {
      ir_value *sum = build_binary(b, OP_ADDI, out_limbs[i], carry);
      sum = build_binary(b, OP_ADDI, sum, build_binary(b, OP_MULI, digit, window[i - row]));
      out_limbs[i] = with_int(b, sum, OP_ANDI, UINT32_MAX);
      carry = with_int(b, sum, OP_SHRUI, 32);
    }
  }
}

/* size = quadrant * pi / 2 + result, where the result is within pi / 4. */
static wide reduce_angle(formula *f, ir_value *size, ir_value **out_quadrant) {
  ir_builder *b = f->b;
  int count = f->is_f32 ? 3 : MAX_LIMBS;
  ir_value *limbs[MAX_LIMBS];
  fraction_of_turn(f, size, count, limbs);
  ir_value *top = resize_int(b, limbs[count - 1], ELEMENT_I32);
  ir_value *quadrant = with_int(b, with_int(b, top, OP_ADDI, 1 << 29), OP_SHRUI, 30);
  top = build_binary(b, OP_SUBI, top, with_int(b, quadrant, OP_SHLI, 30));

  /* Pieces of 16 bits convert exactly, and only the first has a sign. */
  wide turns = wide_number(f, 0, 0);
  for (int piece = 0; piece < count * 4 / 3; piece++) {
    ir_value *limb = piece < 2 ? top : resize_int(b, limbs[count - 1 - piece / 2], ELEMENT_I32);
    limb =
        piece % 2 ? with_int(b, limb, OP_ANDI, 0xffff) : with_int(b, limb, piece ? OP_SHRUI : OP_SHRSI, 16);
    ir_value *term = from_small_int(f, limb);
    wide sum = exact_sum(f, turns.high, times(f, term, number(f, ldexp(1, -16 * (piece + 1)))));
    turns = (wide){sum.high, plus(f, turns.low, sum.low)};
  }
  wide angle = wide_product(f, turns, wide_number(f, 2 * M_PI, 2 * rest_of_pi));

  ir_value *is_large = compare(f, size, CMPF_OGT, M_PI_4);
  *out_quadrant = build_select(b, is_large, quadrant, build_zero(b, quadrant->type));
  angle.high = choose(f, is_large, angle.high, size);
  angle.low = choose(f, is_large, angle.low, number(f, 0));
  return angle;
}

/* sin(size + quarter_turns * pi / 2) */
static ir_value *shifted_sine(formula *f, ir_value *size, int quarter_turns) {
  ir_builder *b = f->b;
  ir_value *quadrant = NULL;
  wide r = reduce_angle(f, size, &quadrant);
  quadrant = with_int(b, quadrant, OP_ADDI, quarter_turns);
  ir_value *square = times(f, r.high, r.high), *cube = times(f, square, r.high);
  ir_value *sine =
      plus(f, r.high, multiply_add(f, cube, evaluate_polynomial(f, &f->fitted->sin, square), r.low));
  ir_value *slope = negated(f, times(f, r.high, r.low));
  ir_value *cosine = multiply_add(f, square, evaluate_polynomial(f, &f->fitted->cos, square), slope);
  cosine = plus(f, cosine, number(f, 1));
  ir_value *result = choose(f, compare_int(b, with_int(b, quadrant, OP_ANDI, 1), CMPI_EQ, 0), sine, cosine);
  ir_value *is_upper = compare_int(b, with_int(b, quadrant, OP_ANDI, 2), CMPI_EQ, 0);
  result = choose(f, is_upper, result, negated(f, result));
  return choose(f, compare(f, size, CMPF_OLT, INFINITY), result, number(f, NAN));
}

ir_value *expand_sin(formula *f, ir_value *x) {
  ir_value *sign = with_sign_of(f, number(f, 1), x);
  return times(f, sign, shifted_sine(f, magnitude(f, x), 0));
}

ir_value *expand_cos(formula *f, ir_value *x) { return shifted_sine(f, magnitude(f, x), 1); }

/* atan x = pi / 4 + atan((x - 1) / (x + 1)) = pi / 2 + atan(-1 / x) */
ir_value *expand_atan(formula *f, ir_value *x) {
  ir_value *size = magnitude(f, x), *one = number(f, 1);
  ir_value *is_low = compare(f, size, CMPF_OLT, M_SQRT2 - 1);
  ir_value *is_high = compare(f, size, CMPF_OGT, M_SQRT2 + 1);
  ir_value *dividend = choose(f, is_high, number(f, -1), minus(f, size, one));
  ir_value *divisor = choose(f, is_high, size, plus(f, size, one));
  ir_value *t = choose(f, is_low, size, over(f, dividend, divisor)), *square = times(f, t, t);
  ir_value *eighths = choose(f, is_low, number(f, 0), choose(f, is_high, number(f, 2), one));
  wide eighth = wide_number(f, M_PI_4, rest_of_pi / 4);
  ir_value *series = evaluate_polynomial(f, &f->fitted->atan, square), *cube = times(f, t, square);
  ir_value *rest = plus(f, t, multiply_add(f, cube, series, times(f, eighths, eighth.low)));
  return with_sign_of(f, multiply_add(f, eighths, eighth.high, rest), x);
}

static const expr *largest_lane(ir_builder *b, ir_value *x) {
  ir_value *largest = build_extract_lane(b, x, ir_int(b->context, 0));
  for (int lane = 1; lane < x->type->lanes; lane++)
    largest = build_binary(b, OP_MAXSI, largest, build_extract_lane(b, x, ir_int(b->context, lane)));
  return index_expr(build_cast(b, OP_INDEX_CAST, largest, ELEMENT_INDEX));
}

/* Long division of the significands, by as many bits at a time as an i64 has to spare. */
ir_value *expand_remainder(formula *f, ir_value *x, ir_value *y) {
  ir_builder *b = f->b;
  ir_value *x_size = magnitude(f, x), *y_size = magnitude(f, y);
  unpacked dividend = unpack(f, x_size), divisor = unpack(f, y_size);
  ir_value *modulus = with_int(b, divisor.significand, OP_MAXUI, 1);
  ir_value *gap = with_int(b, build_binary(b, OP_SUBI, dividend.exponent, divisor.exponent), OP_MAXSI, 0);
  int step = 63 - f->fraction_bits;

  ir_value *carried[] = {build_binary(b, OP_REMUI, dividend.significand, modulus), gap};
  begin_loop(b, ir_int(b->context, 0), largest_lane(b, gap), step, carried, 2);
  ir_value *shift = with_int(b, carried[1], OP_MINSI, step);
  carried[0] = build_binary(b, OP_SHLI, carried[0], resize_int(b, shift, ELEMENT_I64));
  carried[0] = build_binary(b, OP_REMUI, carried[0], modulus);
  carried[1] = build_binary(b, OP_SUBI, carried[1], shift);
  end_loop(b, carried, 2);

  ir_value *result = build_cast(b, OP_SITOFP, carried[0], f->type->element);
  result = times(f, result, number(f, ldexp(1, -f->fraction_bits)));
  ir_value *exponent = resize_int(b, divisor.exponent, f->is_f32 ? ELEMENT_I32 : ELEMENT_I64);
  result = times(f, result, from_bits(f, with_int(b, exponent, OP_SHLI, f->fraction_bits)));
  result = with_sign_of(f, choose(f, build_cmpf(b, CMPF_OLT, x_size, y_size), x_size, result), x);
  ir_value *is_defined = compare(f, x_size, CMPF_OLT, INFINITY);
  is_defined = build_and(b, is_defined, compare(f, y_size, CMPF_OGT, 0));
  return choose(f, is_defined, result, number(f, NAN));
}
