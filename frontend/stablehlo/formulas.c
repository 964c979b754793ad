/* The formula of each elementwise op. Elements are widened, and their types have been checked. */
#include "frontend/tensor/formulas.h"

#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/special_functions.h"

#include <math.h>
#include <stdlib.h>

#define FORMULA(name)                                                                                        \
  ir_value *hlo_##name##_formula(builder *t, __attribute__((unused)) node *n, ir_value *const *x)

static data_type dtype_of(const node *n) { return n->operand_types[0]->dtype; }
static int parameter_of(const node *n) { return row_parameter(n->op->row); }

static ir_value *bitwise(builder *t, ir_opcode opcode, ir_value *x, uint64_t bits) {
  return build_binary(t->b, opcode, x, build_int(t->b, x->type, (int64_t)bits));
}

static bool is_number(const ir_value *x, double wanted) {
  double number = 0;
  return ir_match_float(x, &number) && number == wanted;
}

FORMULA(combine) {
  combination how = (combination)parameter_of(n);
  if (dtype_of(n) == DTYPE_BOOL && how < COMBINE_MIN) how = how == COMBINE_ADD ? COMBINE_MAX : COMBINE_MIN;
  for (int i = 0; i < 2 && how >= COMBINE_MIN; i++)
    if (is_number(x[i], how == COMBINE_MIN ? INFINITY : -INFINITY)) return x[!i];
  return scalar_combine(t, how, dtype_of(n), x[0], x[1]);
}

FORMULA(abs) { return scalar_abs(t, dtype_of(n), x[0]); }
FORMULA(atan2) { return scalar_atan2(t, x[0], x[1]); }
FORMULA(bitwise) { return build_binary(t->b, (ir_opcode)parameter_of(n), x[0], x[1]); }
FORMULA(convert) { return scalar_convert(t, x[0], dtype_of(n), result_dtype(n)); }
FORMULA(imag) { return scalar_like(t, x[0], 0); }
FORMULA(is_finite) { return is_below(t, apply(t, OP_ABSF, x[0]), INFINITY); }
FORMULA(math) { return apply(t, (ir_opcode)parameter_of(n), x[0]); }
FORMULA(negate) { return scalar_negated(t, x[0]); }
FORMULA(not ) { return scalar_not(t, x[0]); }
FORMULA(polygamma) { return scalar_polygamma(t, x[0], x[1]); }
FORMULA(real) { return scalar_widen(t, x[0]); }
FORMULA(rsqrt) { return reciprocal(t, apply(t, OP_SQRT, x[0])); }
FORMULA(select) { return build_select(t->b, x[0], x[1], x[2]); }
FORMULA(sign) { return scalar_sign(t, dtype_of(n), x[0]); }
FORMULA(square) { return scalar_combine(t, COMBINE_MUL, dtype_of(n), x[0], x[0]); }
FORMULA(zeta) { return scalar_zeta(t, x[0], x[1]); }

FORMULA(clamp) {
  return scalar_combine(t, COMBINE_MIN, dtype_of(n), scalar_combine(t, COMBINE_MAX, dtype_of(n), x[1], x[0]),
                        x[2]);
}

FORMULA(derived) {
  static ir_value *(*const functions[])(builder *, ir_value *) = {[DERIVED_ACOS] = scalar_acos,
                                                                  [DERIVED_ACOSH] = scalar_acosh,
                                                                  [DERIVED_ASIN] = scalar_asin,
                                                                  [DERIVED_ASINH] = scalar_asinh,
                                                                  [DERIVED_ATANH] = scalar_atanh,
                                                                  [DERIVED_BESSEL_I1E] = scalar_bessel_i1e,
                                                                  [DERIVED_CBRT] = scalar_cbrt,
                                                                  [DERIVED_COSH] = scalar_cosh,
                                                                  [DERIVED_DIGAMMA] = scalar_digamma,
                                                                  [DERIVED_ERFC] = scalar_erfc,
                                                                  [DERIVED_ERF_INV] = scalar_erf_inverse,
                                                                  [DERIVED_LGAMMA] = scalar_log_gamma,
                                                                  [DERIVED_ROUND_AWAY] = scalar_round_away,
                                                                  [DERIVED_SIGMOID] = scalar_sigmoid,
                                                                  [DERIVED_SINH] = scalar_sinh,
                                                                  [DERIVED_TAN] = scalar_tan};
  return functions[parameter_of(n)](t, x[0]);
}

FORMULA(is_inf) {
  ir_value *infinity = scalar_like(t, x[0], parameter_of(n) == NEGATIVE_SIGN ? -INFINITY : INFINITY);
  return scalar_equal(t, parameter_of(n) == EITHER_SIGN ? apply(t, OP_ABSF, x[0]) : x[0], infinity);
}

/* A square root differs from a power of a half at minus zero and minus infinity. */
FORMULA(power) {
  const data_type dtype = dtype_of(n);
  if (!dtype_is_float(dtype)) return scalar_integer_power(t, dtype, x[0], dtype, x[1]);
  double power = 0;
  ir_value *simple =
      ir_match_float(x[1], &power) && power != 0.5 ? scalar_simple_power(t, dtype, x[0], power) : NULL;
  return simple ? simple : build_binary(t->b, OP_POWF, x[0], x[1]);
}

/* Of a byte that holds a narrow integer. */
static int spare_bits(const node *n, const ir_value *x) {
  return element_bits(x->type->element) - n->operand_types[0]->bits;
}

static ir_value *own_bits(builder *t, const node *n, ir_value *x) {
  return spare_bits(n, x) ? bitwise(t, OP_ANDI, x, (UINT64_C(1) << n->operand_types[0]->bits) - 1) : x;
}

FORMULA(popcnt) { return scalar_count_ones(t, own_bits(t, n, x[0])); }

FORMULA(count_leading_zeros) {
  return bitwise(t, OP_SUBI, scalar_count_leading_zeros(t, own_bits(t, n, x[0])),
                 (uint64_t)spare_bits(n, x[0]));
}

FORMULA(shift) {
  const ir_opcode how = (ir_opcode)parameter_of(n);
  const uint64_t spare = (uint64_t)spare_bits(n, x[0]);
  ir_value *extended = how == OP_SHRSI && spare
                           ? bitwise(t, OP_SHRSI, bitwise(t, OP_SHLI, x[0], spare), spare)
                           : own_bits(t, n, x[0]);
  return scalar_shift(t, how, extended, own_bits(t, n, x[1]));
}

/* From the four products of halves. A negative factor counts as 2^64 more than it is. */
static ir_value *high_word(builder *t, bool is_signed, ir_value *const *x) {
  ir_value *low[2], *high[2], *carry = scalar_like(t, x[0], 0);
  for (int i = 0; i < 2; i++) {
    low[i] = bitwise(t, OP_ANDI, x[i], UINT32_MAX);
    high[i] = bitwise(t, OP_SHRUI, x[i], 32);
  }
  ir_value *middle = bitwise(t, OP_SHRUI, build_binary(t->b, OP_MULI, low[0], low[1]), 32);
  for (int i = 0; i < 2; i++) {
    middle = build_binary(t->b, OP_ADDI, middle, build_binary(t->b, OP_MULI, high[i], low[!i]));
    carry = build_binary(t->b, OP_ADDI, carry, bitwise(t, OP_SHRUI, middle, 32));
    middle = bitwise(t, OP_ANDI, middle, UINT32_MAX);
    if (is_signed)
      carry = build_binary(t->b, OP_SUBI, carry,
                           build_binary(t->b, OP_ANDI, bitwise(t, OP_SHRSI, x[i], 63), x[!i]));
  }
  return build_binary(t->b, OP_ADDI, carry, build_binary(t->b, OP_MULI, high[0], high[1]));
}

FORMULA(mulhi) {
  const data_type dtype = dtype_of(n);
  const int bits = n->operand_types[0]->bits;
  if (bits > 32) return high_word(t, !dtype_is_unsigned(dtype), x);
  ir_value *left = scalar_convert(t, x[0], dtype, DTYPE_I64),
           *right = scalar_convert(t, x[1], dtype, DTYPE_I64);
  return scalar_convert(t, bitwise(t, OP_SHRSI, build_binary(t->b, OP_MULI, left, right), (uint64_t)bits),
                        DTYPE_I64, dtype);
}

static data_type word_for(data_type real) {
  return real == DTYPE_F64 ? DTYPE_I64 : real == DTYPE_F32 ? DTYPE_I32 : DTYPE_I16;
}

static ir_value *bits_of(builder *t, ir_value *x, data_type real) {
  return scalar_reinterpreted(t, build_float_cast(t->b, x, dtype_element(real)), real, word_for(real));
}

FORMULA(bitcast) {
  const data_type from = dtype_of(n);
  if (n->operand_types[0]->bits != result_type(n, 0)->bits) op_refuse(t, "in a body, it must keep the width");
  return scalar_reinterpreted(t,
                              dtype_is_float(from) ? build_float_cast(t->b, x[0], dtype_element(from)) : x[0],
                              from, result_dtype(n));
}

ir_value *total_order_key(builder *t, ir_value *x) {
  const data_type real = x->type->element == ELEMENT_F64 ? DTYPE_F64 : DTYPE_F32;
  ir_value *bits = bits_of(t, x, real), *sign = bitwise(t, OP_SHRSI, bits, (uint64_t)dtype_bits(real) - 1);
  return build_binary(t->b, OP_XORI, bits, bitwise(t, OP_SHRUI, sign, 1));
}

FORMULA(compare) {
  enum { EQ, NE, GE, GT, LE, LT };
  const int direction =
      READ_ENUM(n, need_attr(n, "comparison_direction"), "EQ", "NE", "GE", "GT", "LE", "LT");
  const bool is_total =
      READ_ENUM(n, find_attr(n, "compare_type"), "NOTYPE", "FLOAT", "SIGNED", "UNSIGNED", "TOTALORDER") == 4;
  const bool is_mirrored = direction == GE || direction == GT;
  data_type dtype = dtype_widened(dtype_of(n));
  ir_value *left = x[is_mirrored], *right = x[!is_mirrored];
  if (is_total && dtype_is_float(dtype)) {
    left = total_order_key(t, left);
    right = total_order_key(t, right);
    dtype = word_for(dtype);
  }
  if (direction == EQ) return scalar_equal(t, left, right);
  if (direction == NE)
    return dtype_is_float(dtype) ? build_cmpf(t->b, CMPF_UNE, left, right)
                                 : build_cmpi(t->b, CMPI_NE, left, right);
  return (direction == GT || direction == LT ? scalar_less : scalar_at_most)(t, dtype, left, right);
}

FORMULA(next_after) {
  const data_type real = dtype_of(n);
  if (n->operand_types[0]->bits < 16) op_refuse(t, "floats of fewer than 16 bits are not supported");
  ir_value *from = bits_of(t, x[0], real), *to = bits_of(t, x[1], real);
  const uint64_t sign = UINT64_C(1) << (dtype_bits(real) - 1);
  ir_value *grows = build_binary(t->b, OP_XORI, scalar_less(t, real, x[0], x[1]), is_below(t, x[0], 0));
  ir_value *next = build_select(t->b, grows, bitwise(t, OP_ADDI, from, 1), bitwise(t, OP_SUBI, from, 1));
  ir_value *least = bitwise(t, OP_ORI, bitwise(t, OP_ANDI, to, sign), 1);
  next = build_select(t->b, scalar_equal(t, x[0], scalar_like(t, x[0], 0)), least, next);
  next = build_select(t->b, scalar_equal(t, x[0], x[1]), to, next);
  next = scalar_widen(t, scalar_reinterpreted(t, next, word_for(real), real));
  return build_select(t->b, build_cmpf(t->b, CMPF_UNO, x[0], x[1]), plus(t, x[0], x[1]), next);
}

typedef struct field_widths {
  int64_t exponent, mantissa; /* bits */
} field_widths;

/* The pretty form says `format = e5m10`. */
static field_widths read_format(builder *t, const node *n) {
  const char *word = read_name(n, find_attr(n, "format"), NULL);
  char *end = NULL;
  field_widths format = {0, 0};
  if (!word)
    format = (field_widths){read_int(n, need_attr(n, "exponent_bits"), 0),
                            read_int(n, need_attr(n, "mantissa_bits"), 0)};
  if (word && *word == 'e') format.exponent = strtoll(word + 1, &end, 10);
  if (word) format.mantissa = end && *end == 'm' ? strtoll(end + 1, NULL, 10) : -1;
  if (format.exponent < 1 || format.mantissa < 0) op_fail(t, "its format is not one of a float");
  return format;
}

/* Rounds the bits to even. With fewer exponent bits than its type has, the format has no subnormal numbers.
 */
FORMULA(reduce_precision) {
  const data_type real = dtype_of(n);
  const field_widths wanted = read_format(t, n), own = real == DTYPE_F64 ? (field_widths){11, 52}
                                                       : real == DTYPE_F16
                                                           ? (field_widths){5, 10}
                                                           : (field_widths){8, dtype_bits(real) - 9};
  ir_value *y = x[0];
  if (wanted.mantissa < own.mantissa) {
    const uint64_t dropped = (uint64_t)(own.mantissa - wanted.mantissa), unit = UINT64_C(1) << dropped;
    ir_value *bits = bits_of(t, y, real),
             *is_odd = bitwise(t, OP_ANDI, bitwise(t, OP_SHRUI, bits, dropped), 1);
    bits = bitwise(t, OP_ANDI, build_binary(t->b, OP_ADDI, bitwise(t, OP_ADDI, bits, unit / 2 - 1), is_odd),
                   ~(unit - 1));
    y = scalar_widen(t, scalar_reinterpreted(t, bits, word_for(real), real));
  }
  if (wanted.exponent < own.exponent) {
    const int bias = (1 << (wanted.exponent - 1)) - 1;
    ir_value *size = apply(t, OP_ABSF, y);
    size = build_select(t->b, is_below(t, size, ldexp(1, 1 - bias)), scalar_like(t, y, 0), size);
    size = build_select(t->b, is_below(t, size, ldexp(1, bias + 1)), size, scalar_like(t, y, INFINITY));
    y = scalar_with_sign(t, size, y);
  }
  ir_value *not_a_number = wanted.mantissa ? x[0] : scalar_like(t, y, INFINITY); /* which needs a mantissa */
  return y == x[0] ? y : build_select(t->b, scalar_is_nan(t, x[0]), not_a_number, y);
}
