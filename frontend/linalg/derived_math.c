/* The ops of arith and math that are short formulas in others. */
#include "frontend/linalg/lower.h"

static ir_value *build_rounded_quotient(ir_builder *b, ir_opcode opcode, ir_value *x, ir_value *y) {
  bool is_signed = opcode != OP_CEILDIVUI, rounds_up = opcode != OP_FLOORDIVSI;
  ir_value *zero = build_zero(b, x->type), *quotient = build_binary(b, is_signed ? OP_DIVSI : OP_DIVUI, x, y);
  ir_value *rest = build_binary(b, is_signed ? OP_REMSI : OP_REMUI, x, y),
           *moves = build_cmpi(b, CMPI_NE, rest, zero);
  if (is_signed)
    moves = build_and(
        b, moves, build_cmpi(b, rounds_up ? CMPI_SGE : CMPI_SLT, build_binary(b, OP_XORI, rest, y), zero));
  ir_value *moved = build_binary(b, OP_ADDI, quotient, build_int(b, x->type, rounds_up ? 1 : -1));
  return build_select(b, moves, moved, quotient);
}

static ir_value *build_extremum_of_numbers(ir_builder *b, ir_opcode opcode, ir_value *x, ir_value *y) {
  ir_value *extremum = build_binary(b, opcode, x, y);
  extremum = build_select(b, build_cmpf(b, CMPF_UNO, y, y), x, extremum);
  return build_select(b, build_cmpf(b, CMPF_UNO, x, x), y, extremum);
}

static ir_value *build_copysign(ir_builder *b, ir_value *x, ir_value *y) {
  int bits = element_bits(y->type->element);
  ir_value *word = build_cast(b, OP_BITCAST, y,
                              bits == 16   ? ELEMENT_I16
                              : bits == 32 ? ELEMENT_I32
                                           : ELEMENT_I64);
  ir_value *is_negative = build_cmpi(b, CMPI_SLT, word, build_zero(b, word->type));
  ir_value *size = build_unary(b, OP_ABSF, x);
  return build_select(b, is_negative, build_unary(b, OP_NEGF, size), size);
}

/* Towards zero, or to the nearest with halves away from zero. */
static ir_value *build_whole(ir_builder *b, ir_value *x, bool is_nearest) {
  ir_value *size = build_unary(b, OP_ABSF, x), *whole = build_unary(b, OP_FLOOR, size);
  if (is_nearest) {
    ir_value *rest = build_binary(b, OP_SUBF, size, whole);
    ir_value *goes_up = build_cmpf(b, CMPF_OGE, rest, build_float(b, x->type, 0.5));
    whole = build_select(b, goes_up, build_binary(b, OP_ADDF, whole, build_float(b, x->type, 1)), whole);
  }
  return build_copysign(b, whole, x);
}

static ir_value *build_unsigned_index_cast(ir_builder *b, ir_value *x, ir_element to) {
  if (element_bits(x->type->element) < 64) x = build_cast(b, OP_EXTUI, x, ELEMENT_I64);
  return build_cast(b, OP_INDEX_CAST, x, to);
}

static ir_value *build_scaled_log(ir_builder *b, ir_value *x, double log_of_e) {
  ir_value *scale = build_float(b, x->type, log_of_e);
  return build_binary(b, OP_MULF, build_unary(b, OP_LOG, x), scale);
}

static ir_value *build_ratio(ir_builder *b, ir_value *numerator, ir_opcode of_denominator, ir_value *x) {
  return build_binary(b, OP_DIVF, numerator, build_unary(b, of_denominator, x));
}

static ir_value *build_formula(ir_builder *b, const ir_op *op) {
  ir_value *x = ir_operand(op, 0), *y = ir_operand(op, op->operand_count - 1);
  switch (op->opcode) {
  case OP_FLOORDIVSI:
  case OP_CEILDIVSI:
  case OP_CEILDIVUI: return build_rounded_quotient(b, op->opcode, x, y);
  case OP_MAXNUMF: return build_extremum_of_numbers(b, OP_MAXIMUMF, x, y);
  case OP_MINNUMF: return build_extremum_of_numbers(b, OP_MINIMUMF, x, y);
  case OP_ABSI: return build_binary(b, OP_MAXSI, x, build_binary(b, OP_SUBI, build_zero(b, x->type), x));
  case OP_INDEX_CASTUI: return build_unsigned_index_cast(b, x, op->results[0]->type->element);
  case OP_COPYSIGN: return build_copysign(b, x, y);
  case OP_TRUNC:
  case OP_ROUND: return build_whole(b, x, op->opcode == OP_ROUND);
  case OP_LOG2: return build_scaled_log(b, x, 1.4426950408889634);
  case OP_LOG10: return build_scaled_log(b, x, 0.4342944819032518);
  case OP_TAN: return build_ratio(b, build_unary(b, OP_SIN, x), OP_COS, x);
  default: return build_ratio(b, build_float(b, x->type, 1), OP_SQRT, x);
  }
}

void expand_derived_math(ir_op *op) {
  if (!ir_is_upstream(op) || !ir_has_trait(op, TRAIT_ELEMENTWISE)) return;
  ir_builder b = builder_before(op);
  ir_replace_op(op, build_formula(&b, op));
}
