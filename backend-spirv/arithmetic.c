/* Ops on values in registers. */
#include "backend-spirv/translator.h"

spirv_id register_type(translator *t, ir_element element) {
  int bits = register_bits(&t->values, element);
  return element_is_float(element) && bits > 16 ? spirv_float_type(t->module, bits)
                                                : spirv_int_type(t->module, bits);
}

spirv_id resize_integer(translator *t, spirv_id x, int from_bits, int to_bits, bool is_signed) {
  if (from_bits == to_bits) return x;
  spirv_module *m = t->module;
  spirv_id type = spirv_int_type(m, to_bits);
  if (from_bits == 1) {
    spirv_id set = spirv_int(m, to_bits, is_signed ? -1 : 1), clear = spirv_int(m, to_bits, 0);
    return spirv_value(m, SpvOpSelect, type, WORDS(x, set, clear));
  }
  if (to_bits > 1) return spirv_value(m, is_signed ? SpvOpSConvert : SpvOpUConvert, type, WORDS(x));
  spirv_id one = spirv_int(m, from_bits, 1);
  spirv_id low_bit = spirv_value(m, SpvOpBitwiseAnd, spirv_int_type(m, from_bits), WORDS(x, one));
  return spirv_value(m, SpvOpIEqual, type, WORDS(low_bit, one));
}

/* Any byte but zero is true. */
spirv_id from_stored(translator *t, spirv_id x, ir_element element) {
  if (element == ELEMENT_INDEX) return resize_integer(t, x, 64, t->values.index_bits, true);
  if (element != ELEMENT_I1) return x;
  spirv_id zero = spirv_int(t->module, 8, 0);
  return spirv_value(t->module, SpvOpINotEqual, register_type(t, element), WORDS(x, zero));
}

spirv_id to_stored(translator *t, spirv_id x, ir_element element) {
  const int bits = register_bits(&t->values, element);
  return resize_integer(t, x, bits, element_bits(stored_element(element)), bits > 1);
}

scalar translate_constant(void *writer, ir_element element, uint64_t pattern) {
  translator *t = writer;
  return (scalar){.id = spirv_constant(t->module, register_type(t, element),
                                       register_bits(&t->values, element), pattern)};
}

typedef struct translation {
  SpvOp core;
  SpvOp on_booleans;
  /* Where `core` is SpvOpExtInst */
  enum OpenCLstd_Entrypoints in_opencl;
  enum GLSLstd450 in_glsl;
} translation;

static const translation translations[OP_COUNT] = {
    [OP_ADDF] = {.core = SpvOpFAdd},
    [OP_SUBF] = {.core = SpvOpFSub},
    [OP_MULF] = {.core = SpvOpFMul},
    [OP_DIVF] = {.core = SpvOpFDiv},
    [OP_NEGF] = {.core = SpvOpFNegate},

    [OP_ADDI] = {.core = SpvOpIAdd, .on_booleans = SpvOpLogicalNotEqual},
    [OP_SUBI] = {.core = SpvOpISub, .on_booleans = SpvOpLogicalNotEqual},
    [OP_MULI] = {.core = SpvOpIMul, .on_booleans = SpvOpLogicalAnd},
    [OP_DIVSI] = {.core = SpvOpSDiv},
    [OP_DIVUI] = {.core = SpvOpUDiv},
    [OP_REMSI] = {.core = SpvOpSRem},
    [OP_REMUI] = {.core = SpvOpUMod},
    [OP_MAXSI] = {SpvOpExtInst, SpvOpLogicalAnd, OpenCLstd_SMax, GLSLstd450SMax},
    [OP_MINSI] = {SpvOpExtInst, SpvOpLogicalOr, OpenCLstd_SMin, GLSLstd450SMin},
    [OP_MAXUI] = {SpvOpExtInst, SpvOpLogicalOr, OpenCLstd_UMax, GLSLstd450UMax},
    [OP_MINUI] = {SpvOpExtInst, SpvOpLogicalAnd, OpenCLstd_UMin, GLSLstd450UMin},
    [OP_ANDI] = {.core = SpvOpBitwiseAnd, .on_booleans = SpvOpLogicalAnd},
    [OP_ORI] = {.core = SpvOpBitwiseOr, .on_booleans = SpvOpLogicalOr},
    [OP_XORI] = {.core = SpvOpBitwiseXor, .on_booleans = SpvOpLogicalNotEqual},
    [OP_SHLI] = {.core = SpvOpShiftLeftLogical},
    [OP_SHRSI] = {.core = SpvOpShiftRightArithmetic},
    [OP_SHRUI] = {.core = SpvOpShiftRightLogical},
    [OP_SELECT] = {.core = SpvOpSelect, .on_booleans = SpvOpSelect},
    [OP_EXTF] = {.core = SpvOpFConvert},
    [OP_TRUNCF] = {.core = SpvOpFConvert},
    [OP_SITOFP] = {.core = SpvOpConvertSToF},
    [OP_UITOFP] = {.core = SpvOpConvertUToF},
    [OP_FPTOSI] = {.core = SpvOpConvertFToS},
    [OP_FPTOUI] = {.core = SpvOpConvertFToU},
    [OP_BITCAST] = {.core = SpvOpBitcast},
    [OP_FMA] = {.core = SpvOpExtInst, .in_opencl = OpenCLstd_Fma, .in_glsl = GLSLstd450Fma},
    [OP_ABSF] = {.core = SpvOpExtInst, .in_opencl = OpenCLstd_Fabs, .in_glsl = GLSLstd450FAbs},
    [OP_FLOOR] = {.core = SpvOpExtInst, .in_opencl = OpenCLstd_Floor, .in_glsl = GLSLstd450Floor},
    [OP_CEIL] = {.core = SpvOpExtInst, .in_opencl = OpenCLstd_Ceil, .in_glsl = GLSLstd450Ceil},
    [OP_ROUNDEVEN] = {.core = SpvOpExtInst, .in_opencl = OpenCLstd_Rint, .in_glsl = GLSLstd450RoundEven},
    [OP_EXP2] = {.core = SpvOpExtInst, .in_opencl = OpenCLstd_Exp2, .in_glsl = GLSLstd450Exp2},
    [OP_SQRT] = {.core = SpvOpExtInst, .in_opencl = OpenCLstd_Sqrt, .in_glsl = GLSLstd450Sqrt},
};

static const SpvOp integer_comparisons[] = {
    [CMPI_EQ] = SpvOpIEqual,        [CMPI_NE] = SpvOpINotEqual,
    [CMPI_SLT] = SpvOpSLessThan,    [CMPI_SLE] = SpvOpSLessThanEqual,
    [CMPI_SGT] = SpvOpSGreaterThan, [CMPI_SGE] = SpvOpSGreaterThanEqual,
    [CMPI_ULT] = SpvOpULessThan,    [CMPI_ULE] = SpvOpULessThanEqual,
    [CMPI_UGT] = SpvOpUGreaterThan, [CMPI_UGE] = SpvOpUGreaterThanEqual};

static const SpvOp float_comparisons[] = {[CMPF_OEQ] = SpvOpFOrdEqual,
                                          [CMPF_OGT] = SpvOpFOrdGreaterThan,
                                          [CMPF_OGE] = SpvOpFOrdGreaterThanEqual,
                                          [CMPF_OLT] = SpvOpFOrdLessThan,
                                          [CMPF_OLE] = SpvOpFOrdLessThanEqual,
                                          [CMPF_ONE] = SpvOpFOrdNotEqual,
                                          [CMPF_ORD] = SpvOpOrdered,
                                          [CMPF_UEQ] = SpvOpFUnordEqual,
                                          [CMPF_UGT] = SpvOpFUnordGreaterThan,
                                          [CMPF_UGE] = SpvOpFUnordGreaterThanEqual,
                                          [CMPF_ULT] = SpvOpFUnordLessThan,
                                          [CMPF_ULE] = SpvOpFUnordLessThanEqual,
                                          [CMPF_UNE] = SpvOpFUnordNotEqual,
                                          [CMPF_UNO] = SpvOpUnordered};

/* SPIR-V's Booleans are not numbers, so they are widened for the ops that have no logical form. */
static void widen_booleans(translator *t, const ir_op *op, bool is_signed, spirv_id *operands) {
  for (int i = 0; i < op->operand_count; i++)
    if (ir_operand(op, i)->type->element == ELEMENT_I1)
      operands[i] = resize_integer(t, operands[i], 1, 32, is_signed);
}

/* Only kernels have an op for this. */
static spirv_id compare_order(spirv_module *m, bool wants_ordered, const spirv_id *operands) {
  spirv_id type = spirv_int_type(m, 1), has_nan = spirv_value(m, SpvOpIsNan, type, WORDS(operands[0]));
  if (operands[1] != operands[0]) {
    spirv_id other = spirv_value(m, SpvOpIsNan, type, WORDS(operands[1]));
    has_nan = spirv_value(m, SpvOpLogicalOr, type, WORDS(has_nan, other));
  }
  return wants_ordered ? spirv_value(m, SpvOpLogicalNot, type, WORDS(has_nan)) : has_nan;
}

/* Vulkan's drivers may reorder any float arithmetic, and drop any rounding, that does not forbid it. */
static spirv_id apply_row(translator *t, const ir_op *op, spirv_id type, const spirv_id *operands) {
  spirv_module *m = t->module;
  const translation row = translations[op->opcode];
  spirv_id result = spirv_value(m, row.core, type, NULL, 0);
  if (row.core == SpvOpExtInst)
    spirv_append(m,
                 WORDS(m->math_instructions, is_shader(t) ? (uint32_t)row.in_glsl : (uint32_t)row.in_opencl));
  spirv_append(m, operands, (size_t)op->operand_count);
  if (is_shader(t) && (ir_has_trait(op, TRAIT_FLOAT) || row.core == SpvOpFConvert))
    spirv_emit(m, SECTION_DECORATIONS, SpvOpDecorate, WORDS(result, SpvDecorationNoContraction));
  return result;
}

static spirv_id translate_comparison(translator *t, const ir_op *op, spirv_id *operands) {
  int64_t predicate = ir_get_int(op, KEY_PREDICATE, 0);
  if (op->opcode == OP_CMPF && (predicate == CMPF_FALSE || predicate == CMPF_TRUE))
    return spirv_int(t->module, 1, predicate == CMPF_TRUE);
  if (op->opcode == OP_CMPF && (predicate == CMPF_ORD || predicate == CMPF_UNO) && is_shader(t))
    return compare_order(t->module, predicate == CMPF_ORD, operands);
  widen_booleans(t, op, true, operands);
  SpvOp opcode = (op->opcode == OP_CMPF ? float_comparisons : integer_comparisons)[predicate];
  return spirv_value(t->module, opcode, spirv_int_type(t->module, 1), operands, 2);
}

static spirv_id translate_from_table(translator *t, const ir_op *op, spirv_id *operands) {
  spirv_module *m = t->module;
  translation row = translations[op->opcode];
  if (!row.core) ir_fail(op, TW_UNSUPPORTED, "'%s' has no SPIR-V form", ir_op_name(op));
  ir_element to = op->results[0]->type->element;
  size_t count = (size_t)op->operand_count;
  if (to == ELEMENT_I1 && row.on_booleans)
    return spirv_value(m, row.on_booleans, register_type(t, to), operands, count);
  if (op->opcode != OP_SELECT) widen_booleans(t, op, op->opcode == OP_SITOFP, operands);

  spirv_id type = register_type(t, to == ELEMENT_I1 ? ELEMENT_I32 : to);
  spirv_id result = apply_row(t, op, type, operands);
  return to == ELEMENT_I1 ? resize_integer(t, result, 32, 1, false) : result;
}

/* copysign(x, ~x). Intel's CPU runtime 2026.2 gives wrong results when the result of OpFNegate is used after
 * a barrier. It also makes that op out of an xor of the sign bit, and out of x * -1 and -0.0 - x, which
 * canonicalize has turned into negations by now. */
static spirv_id flip_sign(translator *t, spirv_id x, ir_element element) {
  spirv_module *m = t->module;
  spirv_id integer = spirv_int_type(m, register_bits(&t->values, element)), real = register_type(t, element);
  spirv_id pattern = spirv_value(m, SpvOpBitcast, integer, WORDS(x));
  spirv_id inverted = spirv_value(m, SpvOpNot, integer, WORDS(pattern));
  spirv_id sign = spirv_value(m, SpvOpBitcast, real, WORDS(inverted));
  return spirv_value(m, SpvOpExtInst, real, WORDS(m->math_instructions, OpenCLstd_Copysign, x, sign));
}

/* vload_half and vstore_half need no extension, but take the f16 from memory. Drivers keep it in a register.
 */
static spirv_id convert_half(translator *t, spirv_id x, bool widens) {
  spirv_module *m = t->module;
  spirv_id type = spirv_pointer_type(m, SpvStorageClassFunction, spirv_float_type(m, 16));
  spirv_id half = spirv_value(m, SpvOpBitcast, type, WORDS(t->half_bits)), zero = spirv_int(m, 64, 0);
  if (widens) {
    spirv_emit(m, SECTION_CODE, SpvOpStore, WORDS(t->half_bits, x));
    return spirv_value(m, SpvOpExtInst, spirv_float_type(m, 32),
                       WORDS(m->math_instructions, OpenCLstd_Vload_half, zero, half));
  }
  spirv_value(m, SpvOpExtInst, spirv_type(m, SpvOpTypeVoid, NULL, 0),
              WORDS(m->math_instructions, OpenCLstd_Vstore_half_r, x, zero, half, SpvFPRoundingModeRTE));
  return spirv_value(m, SpvOpLoad, spirv_int_type(m, 16), WORDS(t->half_bits));
}

/* A shader widens f16 without any capability. It narrows only on a target whose devices round as we must. */
static spirv_id convert_half_in_shader(translator *t, scalar x, bool widens) {
  spirv_module *m = t->module;
  spirv_id real = spirv_float_type(m, 32);
  if (!widens) {
    spirv_id half = spirv_value(m, SpvOpFConvert, spirv_float_type(m, 16), WORDS(x.id));
    spirv_emit(m, SECTION_DECORATIONS, SpvOpDecorate, WORDS(half, SpvDecorationNoContraction));
    return spirv_value(m, SpvOpBitcast, spirv_int_type(m, 16), WORDS(half));
  }
  spirv_id word = x.word ? x.word->id : resize_integer(t, x.id, 16, 32, false);
  spirv_id pair = spirv_value(m, SpvOpExtInst, spirv_vector_type(m, real, 2),
                              WORDS(m->math_instructions, GLSLstd450UnpackHalf2x16, word));
  return spirv_value(m, SpvOpCompositeExtract, real, WORDS(pair, x.position));
}

static spirv_id translate_one_lane(translator *t, const ir_op *op, spirv_id *operands) {
  ir_element from = ir_operand(op, 0)->type->element, to = op->results[0]->type->element;
  if (converts_half(op)) return convert_half(t, operands[0], op->opcode == OP_EXTF);
  switch (op->opcode) {
  case OP_NEGF:
    if (!is_shader(t)) return flip_sign(t, operands[0], to);
    break;
  case OP_DIVSI:
  case OP_DIVUI:
  case OP_REMSI:
  case OP_REMUI:
    if (is_shader(t) && to != ELEMENT_I1) return divide_in_shader(t, op, operands[0], operands[1]);
    break;
  case OP_CMPF:
  case OP_CMPI: return translate_comparison(t, op, operands);
  case OP_EXTSI:
  case OP_EXTUI:
  case OP_TRUNCI:
  case OP_INDEX_CAST:
    return resize_integer(t, operands[0], register_bits(&t->values, from), register_bits(&t->values, to),
                          op->opcode != OP_EXTUI);
  case OP_BITCAST:
    if (register_type(t, from) == register_type(t, to)) return operands[0];
    break;
  default: break;
  }
  return translate_from_table(t, op, operands);
}

void translate_whole_fma(translator *t, const ir_op *op) {
  spirv_id x[3];
  for (int i = 0; i < 3; i++) x[i] = whole_of(t, ir_operand(op, i));
  define_whole(t, op->results[0], apply_row(t, op, whole_type(t), x));
}

scalar translate_elementwise(void *writer, const ir_op *op, const scalar *operands) {
  translator *t = writer;
  if (converts_half(op) && is_shader(t))
    return (scalar){.id = convert_half_in_shader(t, operands[0], op->opcode == OP_EXTF)};
  return (scalar){
      .id = translate_one_lane(t, op, (spirv_id[]){operands[0].id, operands[1].id, operands[2].id})};
}

scalar translate_choice(void *writer, const ir_op *op, int lane, scalar if_chosen, scalar otherwise) {
  translator *t = writer;
  const ir_value *position = ir_operand(op, op->operand_count - 1);
  spirv_module *m = t->module;
  spirv_id number = spirv_int(m, register_bits(&t->values, position->type->element), lane);
  spirv_id is_chosen =
      spirv_value(m, SpvOpIEqual, spirv_int_type(m, 1), WORDS(lanes_of(&t->values, position)->id, number));
  spirv_id type = register_type(t, op->results[0]->type->element);
  return (scalar){.id = spirv_value(m, SpvOpSelect, type, WORDS(is_chosen, if_chosen.id, otherwise.id))};
}

/* The standard shuffle takes SPIR-V 1.3, which few OpenCL drivers accept. Those without Intel's extension get
 * this kernel as source. */
void translate_shuffle(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  spirv_id type = register_type(t, op->results[0]->type->element), x = operand_lanes(&t->values, op, 0)->id;
  const bool is_xor = op->opcode == OP_SHUFFLE_XOR;
  spirv_id other =
      is_xor ? spirv_int(m, 32, ir_get_int(op, KEY_MASK, 0))
             : resize_integer(t, operand_lanes(&t->values, op, 1)->id, t->values.index_bits, 32, false);
  scalar *result = define_lanes(&t->values, op->results[0]);
  if (is_shader(t)) {
    spirv_require(m, SpvCapabilityGroupNonUniformShuffle);
    spirv_id scope = spirv_int(m, 32, SpvScopeSubgroup);
    result->id = spirv_value(m, is_xor ? SpvOpGroupNonUniformShuffleXor : SpvOpGroupNonUniformShuffle, type,
                             WORDS(scope, x, other));
    return;
  }
  spirv_require_extension(m, SpvCapabilitySubgroupShuffleINTEL, "SPV_INTEL_subgroups");
  result->id = spirv_value(m, is_xor ? SpvOpSubgroupShuffleXorINTEL : SpvOpSubgroupShuffleINTEL, type,
                           WORDS(x, other));
}
