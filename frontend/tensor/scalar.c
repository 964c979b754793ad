#include "frontend/tensor/scalar.h"

#include <math.h>

ir_opcode combination_opcode(combination how, data_type dtype) {
  static const ir_opcode opcodes[][3] = {
      [COMBINE_ADD] = {OP_ADDF, OP_ADDI, OP_ADDI},      [COMBINE_SUB] = {OP_SUBF, OP_SUBI, OP_SUBI},
      [COMBINE_MUL] = {OP_MULF, OP_MULI, OP_MULI},      [COMBINE_DIV] = {OP_DIVF, OP_DIVSI, OP_DIVUI},
      [COMBINE_REM] = {OP_REMF, OP_REMSI, OP_REMUI},    [COMBINE_MIN] = {OP_MINIMUMF, OP_MINSI, OP_MINUI},
      [COMBINE_MAX] = {OP_MAXIMUMF, OP_MAXSI, OP_MAXUI}};
  if (dtype == DTYPE_BOOL && how >= COMBINE_MIN) return how == COMBINE_MIN ? OP_ANDI : OP_ORI;
  return opcodes[how][dtype_is_float(dtype) ? 0 : dtype_is_unsigned(dtype) ? 2 : 1];
}

ir_value *scalar_combine(builder *t, combination how, data_type dtype, ir_value *x, ir_value *y) {
  return build_binary(t->b, combination_opcode(how, dtype), x, y);
}

ir_value *scalar_less(builder *t, data_type dtype, ir_value *x, ir_value *y) {
  if (dtype_is_float(dtype)) return build_cmpf(t->b, CMPF_OLT, x, y);
  return build_cmpi(t->b, dtype_is_unsigned(dtype) ? CMPI_ULT : CMPI_SLT, x, y);
}

ir_value *scalar_at_most(builder *t, data_type dtype, ir_value *x, ir_value *y) {
  if (dtype_is_float(dtype)) return build_cmpf(t->b, CMPF_OLE, x, y);
  return build_cmpi(t->b, dtype_is_unsigned(dtype) ? CMPI_ULE : CMPI_SLE, x, y);
}

ir_value *scalar_equal(builder *t, ir_value *x, ir_value *y) {
  return element_is_float(x->type->element) ? build_cmpf(t->b, CMPF_OEQ, x, y)
                                            : build_cmpi(t->b, CMPI_EQ, x, y);
}

ir_value *scalar_matches_extremum(builder *t, ir_value *x, ir_value *extremum) {
  ir_value *is_equal = scalar_equal(t, x, extremum);
  if (!element_is_float(x->type->element)) return is_equal;
  return build_binary(t->b, OP_ORI, is_equal, build_cmpf(t->b, CMPF_UNO, x, x));
}

ir_value *scalar_abs(builder *t, data_type dtype, ir_value *x) {
  if (dtype_is_float(dtype)) return apply(t, OP_ABSF, x);
  if (dtype_is_unsigned(dtype)) return x;
  return build_binary(t->b, OP_MAXSI, x, build_binary(t->b, OP_SUBI, scalar_like(t, x, 0), x));
}

static ir_value *build_number(builder *t, ir_element element, double number) {
  const ir_type *type = ir_scalar_type(t->b->context, element);
  if (element_is_float(element)) return build_float(t->b, type, number);
  if (!(fabs(number) < 0x1p63)) op_fail(t, "%g is not an integer", number);
  return build_int(t->b, type, (int64_t)number);
}

ir_value *scalar_constant(builder *t, data_type dtype, double number) {
  return build_number(t, dtype_element(dtype), number);
}

ir_value *scalar_like(builder *t, const ir_value *like, double number) {
  return build_number(t, like->type->element, number);
}

ir_value *scalar_widen(builder *t, ir_value *x) {
  double number = 0;
  if (x->type->element != ELEMENT_F16 && x->type->element != ELEMENT_BF16) return x;
  return ir_match_float(x, &number) ? scalar_constant(t, DTYPE_F32, number)
                                    : build_float_cast(t->b, x, ELEMENT_F32);
}

ir_value *scalar_narrow(builder *t, ir_value *x, data_type dtype) {
  if (x->type->element == dtype_element(dtype)) return x;
  x = build_float_cast(t->b, x, dtype_element(dtype));
  if (dtype != dtype_widened(dtype)) ir_set_int(x->op, KEY_STORAGE, 1);
  return x;
}

/* An integer keeps its low bits, and a float that is out of range gives 0. */
static ir_value *convert_to_narrow(builder *t, ir_value *x, data_type from, data_type to) {
  if (dtype_is_coded(to))
    return encode_float(t, scalar_convert(t, x, from, from == DTYPE_F64 ? from : DTYPE_F32), to,
                        (float_rounding){0});
  x = scalar_convert(t, x, from, DTYPE_I8);
  ir_value *unused = scalar_like(t, x, 8 - dtype_bits(to)), *low = build_binary(t->b, OP_SHLI, x, unused);
  low = build_binary(t->b, dtype_is_unsigned(to) ? OP_SHRUI : OP_SHRSI, low, unused);
  if (!dtype_is_float(from)) return low;
  ir_value *fits = scalar_equal(t, low, x);
  return build_select(t->b, fits, x, scalar_like(t, x, 0));
}

ir_value *scalar_convert(builder *t, ir_value *x, data_type from, data_type to) {
  if (from != to && dtype_is_coded(from)) return scalar_convert(t, decode_float(t, x, from), DTYPE_F32, to);
  if (from != to && dtype_is_narrow(to)) return convert_to_narrow(t, x, from, to);
  ir_element target = dtype_element(to);
  x = scalar_widen(t, x);
  if (x->type->element == target) return x;
  if (to == DTYPE_BOOL) {
    ir_value *zero = scalar_like(t, x, 0);
    return dtype_is_float(from) ? build_cmpf(t->b, CMPF_UNE, x, zero) : build_cmpi(t->b, CMPI_NE, x, zero);
  }
  if (dtype_is_float(from))
    return dtype_is_float(to) ? build_float_cast(t->b, x, target)
                              : build_cast(t->b, dtype_is_unsigned(to) ? OP_FPTOUI : OP_FPTOSI, x, target);
  if (dtype_is_float(to)) {
    x = build_cast(t->b, dtype_is_unsigned(from) ? OP_UITOFP : OP_SITOFP, x,
                   dtype_element(dtype_widened(to)));
    return build_float_cast(t->b, x, target);
  }
  if (element_bits(target) < element_bits(x->type->element)) return build_cast(t->b, OP_TRUNCI, x, target);
  return build_cast(t->b, dtype_is_unsigned(from) ? OP_EXTUI : OP_EXTSI, x, target);
}

ir_value *scalar_of_index(builder *t, const expr *index, data_type dtype) {
  if (expr_is_constant(index) && dtype_is_float(dtype))
    return scalar_constant(t, dtype, (double)index->constant);
  if (expr_is_constant(index)) return build_int(t->b, scalar_type(t, dtype), index->constant);
  /* Vector units convert 32-bit integers to floats, and few of them 64-bit ones. */
  bool is_small = dtype != DTYPE_I64 && index->min >= INT32_MIN && index->max <= INT32_MAX;
  data_type integer = is_small || dtype == DTYPE_I32 ? DTYPE_I32 : DTYPE_I64;
  ir_value *x = build_cast(t->b, OP_INDEX_CAST, build_index(t->b, index), dtype_element(integer));
  return scalar_convert(t, x, integer, dtype);
}

const expr *scalar_to_index(builder *t, ir_value *x) {
  return index_expr(build_cast(t->b, OP_INDEX_CAST, x, ELEMENT_INDEX));
}

ir_value *scalar_is_within(builder *t, ir_value *so_far, const expr *index, const expr *extent) {
  so_far = build_and(t->b, so_far, build_less(t->b, size_of(t, -1), index));
  return build_and(t->b, so_far, build_less(t->b, index, extent));
}
