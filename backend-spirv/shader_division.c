/* Integer division in a shader. NVIDIA's driver 580 divides 64-bit integers in a subroutine, and then uses
 * one call's result for the next too. So a shader has no such division: it takes one of 32 bits where both
 * operands fit, as indices nearly always do, and otherwise finds the quotient a bit at a time. */
#include "backend-spirv/translator.h"

enum { WIDE = 64, NARROW = 32 };

static spirv_id wide_op(spirv_module *m, SpvOp opcode, spirv_id x, spirv_id y) {
  return spirv_value(m, opcode, spirv_int_type(m, WIDE), WORDS(x, y));
}

static spirv_id compare(spirv_module *m, SpvOp opcode, spirv_id x, spirv_id y) {
  return spirv_value(m, opcode, spirv_int_type(m, 1), WORDS(x, y));
}

/* The dividend's bits move into the remainder, and the quotient's take their place. */
static spirv_id divide_bit_by_bit(translator *t, spirv_id x, spirv_id y) {
  enum { COUNT, DIGITS, REST, CARRIED };
  spirv_module *m = t->module;
  spirv_id type = spirv_int_type(m, WIDE), zero = spirv_int(m, WIDE, 0), one = spirv_int(m, WIDE, 1);
  spirv_id last = spirv_int(m, WIDE, WIDE - 1);
  spirv_id entry = t->block, header = spirv_new_id(m), latch = spirv_new_id(m), after = spirv_new_id(m);
  spirv_id now[CARRIED], next[CARRIED];
  jump(t, header);
  begin_block(t, header);
  for (int i = 0; i < CARRIED; i++) {
    next[i] = spirv_new_id(m);
    now[i] = spirv_value(m, SpvOpPhi, type, WORDS(i == DIGITS ? x : zero, entry, next[i], latch));
  }
  spirv_emit(m, SECTION_CODE, SpvOpLoopMerge, WORDS(after, latch, SpvLoopControlDontUnrollMask));
  jump(t, latch);
  begin_block(t, latch);
  spirv_id top = wide_op(m, SpvOpShiftRightLogical, now[DIGITS], last);
  spirv_id rest = wide_op(m, SpvOpBitwiseOr, wide_op(m, SpvOpShiftLeftLogical, now[REST], one), top);
  spirv_id fits = compare(m, SpvOpUGreaterThanEqual, rest, y), less = wide_op(m, SpvOpISub, rest, y);
  spirv_id digit = resize_integer(t, fits, 1, WIDE, false),
           digits = wide_op(m, SpvOpShiftLeftLogical, now[DIGITS], one);
  spirv_emit(m, SECTION_CODE, SpvOpIAdd, WORDS(type, next[COUNT], now[COUNT], one));
  spirv_emit(m, SECTION_CODE, SpvOpBitwiseOr, WORDS(type, next[DIGITS], digits, digit));
  spirv_emit(m, SECTION_CODE, SpvOpSelect, WORDS(type, next[REST], fits, less, rest));
  spirv_id goes_on = compare(m, SpvOpULessThan, now[COUNT], last);
  spirv_emit(m, SECTION_CODE, SpvOpBranchConditional, WORDS(goes_on, header, after));
  begin_block(t, after);
  return next[DIGITS];
}

static spirv_id divide_unsigned(translator *t, spirv_id x, spirv_id y) {
  spirv_module *m = t->module;
  spirv_id narrow = spirv_new_id(m), wide = spirv_new_id(m), join = spirv_new_id(m);
  spirv_id both = wide_op(m, SpvOpBitwiseOr, x, y);
  spirv_id fits = compare(m, SpvOpULessThanEqual, both, spirv_int(m, WIDE, UINT32_MAX));
  spirv_emit(m, SECTION_CODE, SpvOpSelectionMerge, WORDS(join, SpvSelectionControlDontFlattenMask));
  spirv_emit(m, SECTION_CODE, SpvOpBranchConditional, WORDS(fits, narrow, wide));
  begin_block(t, narrow);
  spirv_id low_x = resize_integer(t, x, WIDE, NARROW, false),
           low_y = resize_integer(t, y, WIDE, NARROW, false);
  spirv_id quick = spirv_value(m, SpvOpUDiv, spirv_int_type(m, NARROW), WORDS(low_x, low_y));
  quick = resize_integer(t, quick, NARROW, WIDE, false);
  jump(t, join);
  begin_block(t, wide);
  spirv_id slow = divide_bit_by_bit(t, x, y), end = t->block;
  jump(t, join);
  begin_block(t, join);
  return spirv_value(m, SpvOpPhi, spirv_int_type(m, WIDE), WORDS(quick, narrow, slow, end));
}

/* `sign` has all bits set to negate, or none. */
static spirv_id with_sign(spirv_module *m, spirv_id x, spirv_id sign) {
  return wide_op(m, SpvOpISub, wide_op(m, SpvOpBitwiseXor, x, sign), sign);
}

static spirv_id divide_signed(translator *t, spirv_id x, spirv_id y) {
  spirv_module *m = t->module;
  spirv_id last = spirv_int(m, WIDE, WIDE - 1);
  spirv_id x_sign = wide_op(m, SpvOpShiftRightArithmetic, x, last),
           y_sign = wide_op(m, SpvOpShiftRightArithmetic, y, last);
  spirv_id x_size = with_sign(m, x, x_sign), y_size = with_sign(m, y, y_sign);
  spirv_id size = divide_unsigned(t, x_size, y_size);
  return with_sign(m, size, wide_op(m, SpvOpBitwiseXor, x_sign, y_sign));
}

/* A remainder follows from its quotient, since Vulkan leaves OpSRem of a negative number undefined. */
spirv_id divide_in_shader(translator *t, const ir_op *op, spirv_id x, spirv_id y) {
  spirv_module *m = t->module;
  const bool is_signed = op->opcode == OP_DIVSI || op->opcode == OP_REMSI;
  const int bits = register_bits(&t->values, op->results[0]->type->element);
  int64_t known = 0;
  spirv_id type = spirv_int_type(m, bits), quotient = 0;
  if (bits < WIDE && op->opcode == OP_REMUI) return spirv_value(m, SpvOpUMod, type, WORDS(x, y));
  if (bits < WIDE)
    quotient = spirv_value(m, is_signed ? SpvOpSDiv : SpvOpUDiv, type, WORDS(x, y));
  else if (!is_signed && ir_match_int(ir_operand(op, 1), &known) && known > 0 && !(known & (known - 1)))
    quotient = wide_op(m, SpvOpShiftRightLogical, x, spirv_int(m, WIDE, __builtin_ctzll((uint64_t)known)));
  else
    quotient = (is_signed ? divide_signed : divide_unsigned)(t, x, y);
  if (op->opcode == OP_DIVSI || op->opcode == OP_DIVUI) return quotient;
  spirv_id whole = spirv_value(m, SpvOpIMul, type, WORDS(quotient, y));
  return spirv_value(m, SpvOpISub, type, WORDS(x, whole));
}
