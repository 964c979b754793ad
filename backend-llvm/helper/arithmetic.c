/* Ops that compute a value from values. No instruction gets a fast-math flag, so LLVM neither reorders nor
 * contracts them. */
#include "backend-llvm/helper/translate.h"

#include "support/half.h"

static const LLVMOpcode instructions[OP_COUNT] = {
    [OP_ADDF] = LLVMFAdd,     [OP_SUBF] = LLVMFSub,      [OP_MULF] = LLVMFMul,     [OP_ADDI] = LLVMAdd,
    [OP_SUBI] = LLVMSub,      [OP_MULI] = LLVMMul,       [OP_DIVSI] = LLVMSDiv,    [OP_DIVUI] = LLVMUDiv,
    [OP_REMSI] = LLVMSRem,    [OP_REMUI] = LLVMURem,     [OP_ANDI] = LLVMAnd,      [OP_ORI] = LLVMOr,
    [OP_XORI] = LLVMXor,      [OP_SHLI] = LLVMShl,       [OP_SHRSI] = LLVMAShr,    [OP_SHRUI] = LLVMLShr,
    [OP_EXTF] = LLVMFPExt,    [OP_TRUNCF] = LLVMFPTrunc, [OP_SITOFP] = LLVMSIToFP, [OP_UITOFP] = LLVMUIToFP,
    [OP_FPTOSI] = LLVMFPToSI, [OP_FPTOUI] = LLVMFPToUI};

static const char *const intrinsics[OP_COUNT] = {
    [OP_MAXIMUMF] = "llvm.maximum", [OP_MINIMUMF] = "llvm.minimum",    [OP_MAXSI] = "llvm.smax",
    [OP_MINSI] = "llvm.smin",       [OP_MAXUI] = "llvm.umax",          [OP_MINUI] = "llvm.umin",
    [OP_FMA] = "llvm.fma",          [OP_ABSF] = "llvm.fabs",           [OP_FLOOR] = "llvm.floor",
    [OP_CEIL] = "llvm.ceil",        [OP_ROUNDEVEN] = "llvm.roundeven", [OP_SQRT] = "llvm.sqrt"};

static const LLVMIntPredicate int_predicates[] = {
    [CMPI_EQ] = LLVMIntEQ,   [CMPI_NE] = LLVMIntNE,   [CMPI_SLT] = LLVMIntSLT, [CMPI_SLE] = LLVMIntSLE,
    [CMPI_SGT] = LLVMIntSGT, [CMPI_SGE] = LLVMIntSGE, [CMPI_ULT] = LLVMIntULT, [CMPI_ULE] = LLVMIntULE,
    [CMPI_UGT] = LLVMIntUGT, [CMPI_UGE] = LLVMIntUGE};

static const LLVMRealPredicate real_predicates[] = {[CMPF_FALSE] = LLVMRealPredicateFalse,
                                                    [CMPF_OEQ] = LLVMRealOEQ,
                                                    [CMPF_OGT] = LLVMRealOGT,
                                                    [CMPF_OGE] = LLVMRealOGE,
                                                    [CMPF_OLT] = LLVMRealOLT,
                                                    [CMPF_OLE] = LLVMRealOLE,
                                                    [CMPF_ONE] = LLVMRealONE,
                                                    [CMPF_ORD] = LLVMRealORD,
                                                    [CMPF_UEQ] = LLVMRealUEQ,
                                                    [CMPF_UGT] = LLVMRealUGT,
                                                    [CMPF_UGE] = LLVMRealUGE,
                                                    [CMPF_ULT] = LLVMRealULT,
                                                    [CMPF_ULE] = LLVMRealULE,
                                                    [CMPF_UNE] = LLVMRealUNE,
                                                    [CMPF_UNO] = LLVMRealUNO,
                                                    [CMPF_TRUE] = LLVMRealPredicateTrue};

static LLVMValueRef scalar_constant(const translator *t, ir_element element, const ir_attr *value) {
  LLVMTypeRef type = value_type(t, ir_scalar_type(t->kernel->context, element));
  if (element == ELEMENT_F16) return int_constant(t, 16, f16_from_double(value->real));
  if (element == ELEMENT_BF16) return int_constant(t, 16, bf16_from_double(value->real));
  if (element_is_float(element)) return LLVMConstReal(type, value->real);
  return int_constant(t, LLVMGetIntTypeWidth(type), value->integer);
}

static LLVMValueRef constant(const translator *t, const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  const ir_attr *value = ir_get_attr(op, KEY_VALUE);
  if (value->kind != ATTR_INT && value->kind != ATTR_FLOAT) return NULL;
  return splat(t, scalar_constant(t, type->element, value), type->lanes);
}

static LLVMValueRef lane_numbers(const translator *t, const ir_type *type) {
  LLVMValueRef *lanes = ARENA_NEW(t->pool, LLVMValueRef, (size_t)type->lanes);
  for (int i = 0; i < type->lanes; i++)
    lanes[i] = scalar_constant(t, type->element, &(ir_attr){.kind = ATTR_INT, .integer = i});
  return LLVMConstVector(lanes, (unsigned)type->lanes);
}

/* LLVM shuffles only vectors of one length. */
static LLVMValueRef lengthen(const translator *t, const ir_value *vector, int lanes) {
  LLVMValueRef value = value_of(t, vector);
  if (vector->type->lanes == lanes) return value;
  LLVMValueRef *mask = ARENA_NEW(t->pool, LLVMValueRef, (size_t)lanes);
  for (int i = 0; i < lanes; i++) mask[i] = int_constant(t, 32, i % vector->type->lanes);
  return LLVMBuildShuffleVector(t->builder, value, value, LLVMConstVector(mask, (unsigned)lanes), "");
}

static LLVMValueRef shuffle_lanes(const translator *t, const ir_op *op) {
  const ir_value *x = ir_operand(op, 0), *y = ir_operand(op, 1);
  int lanes = x->type->lanes > y->type->lanes ? x->type->lanes : y->type->lanes;
  const ir_attr *picks = ir_get_attr(op, KEY_MASK);
  LLVMValueRef *mask = ARENA_NEW(t->pool, LLVMValueRef, (size_t)picks->count);
  for (int i = 0; i < picks->count; i++) {
    int64_t pick = picks->items[i]->integer;
    mask[i] = int_constant(t, 32, pick < x->type->lanes ? pick : pick - x->type->lanes + lanes);
  }
  LLVMValueRef first = lengthen(t, x, lanes), second = lengthen(t, y, lanes);
  return LLVMBuildShuffleVector(t->builder, first, second, LLVMConstVector(mask, (unsigned)picks->count), "");
}

/* The type in which a conversion sees a value: a 16-bit float is a float here. */
static LLVMTypeRef numeric_type(const translator *t, const ir_type *type) {
  if (type->element == ELEMENT_F16) return in_lanes(LLVMHalfTypeInContext(t->context), type->lanes);
  if (type->element == ELEMENT_BF16) return in_lanes(LLVMBFloatTypeInContext(t->context), type->lanes);
  return value_type(t, type);
}

static LLVMValueRef convert(const translator *t, const ir_op *op, LLVMValueRef x) {
  const ir_type *to = op->results[0]->type;
  x = LLVMBuildBitCast(t->builder, x, numeric_type(t, ir_operand(op, 0)->type), "");
  x = LLVMBuildCast(t->builder, instructions[op->opcode], x, numeric_type(t, to), "");
  return LLVMBuildBitCast(t->builder, x, value_type(t, to), "");
}

/* Indices do not overflow, and saying so lets LLVM widen them and turn them into running pointers. */
static LLVMValueRef binary(const translator *t, const ir_op *op, LLVMValueRef x, LLVMValueRef y) {
  if (op->results[0]->type->element == ELEMENT_INDEX) {
    if (op->opcode == OP_ADDI) return LLVMBuildNSWAdd(t->builder, x, y, "");
    if (op->opcode == OP_SUBI) return LLVMBuildNSWSub(t->builder, x, y, "");
    if (op->opcode == OP_MULI) return LLVMBuildNSWMul(t->builder, x, y, "");
  }
  return LLVMBuildBinOp(t->builder, instructions[op->opcode], x, y, "");
}

/* LLVM 19 takes a lane of a vector quotient for 0 where it knows both operands to be 0, and drops a later
 * select of 0 there, which leaves the NaN. A fence hides the dividend's lanes, and is no instruction. */
static LLVMValueRef divide(const translator *t, LLVMValueRef x, LLVMValueRef y) {
  LLVMTypeRef type = LLVMTypeOf(x);
  if (!t->is_gpu && LLVMGetTypeKind(type) == LLVMVectorTypeKind)
    x = call_intrinsic(t, "llvm.arithmetic.fence", (LLVMTypeRef[]){type, NULL}, &x, 1);
  return LLVMBuildFDiv(t->builder, x, y, "");
}

/* NULL for an op of another family. */
static LLVMValueRef compute(const translator *t, const ir_op *op, LLVMValueRef *in) {
  LLVMBuilderRef builder = t->builder;
  const ir_type *result = op->results[0]->type;
  LLVMTypeRef type = value_type(t, result);
  if (intrinsics[op->opcode])
    return call_intrinsic(t, intrinsics[op->opcode], (LLVMTypeRef[]){type, NULL}, in, op->operand_count);
  if (op->opcode == OP_DIVF) return divide(t, in[0], in[1]);
  if (instructions[op->opcode])
    return ir_has_trait(op, TRAIT_CAST) ? convert(t, op, in[0]) : binary(t, op, in[0], in[1]);
  switch (op->opcode) {
  case OP_CONSTANT: return constant(t, op);
  case OP_NEGF: return LLVMBuildFNeg(builder, in[0], "");
  case OP_CMPI:
    return LLVMBuildICmp(builder, int_predicates[ir_get_int(op, KEY_PREDICATE, 0)], in[0], in[1], "");
  case OP_CMPF:
    return LLVMBuildFCmp(builder, real_predicates[ir_get_int(op, KEY_PREDICATE, 0)], in[0], in[1], "");
  case OP_SELECT: return LLVMBuildSelect(builder, in[0], in[1], in[2], "");
  case OP_EXTSI:
  case OP_TRUNCI:
  case OP_INDEX_CAST: return LLVMBuildIntCast2(builder, in[0], type, true, "");
  case OP_EXTUI: return LLVMBuildIntCast2(builder, in[0], type, false, "");
  case OP_BITCAST: return LLVMBuildBitCast(builder, in[0], type, "");
  case OP_BROADCAST: return ir_operand(op, 0)->type == result ? in[0] : splat(t, in[0], result->lanes);
  case OP_STEP: return lane_numbers(t, result);
  case OP_EXTRACT_LANE: return LLVMBuildExtractElement(builder, in[0], in[1], "");
  case OP_INSERT_LANE: return LLVMBuildInsertElement(builder, in[1], in[0], in[2], "");
  case OP_SHUFFLE_LANES: return shuffle_lanes(t, op);
  default: return NULL;
  }
}

bool translate_arithmetic(translator *t, const ir_op *op) {
  LLVMValueRef operands[3] = {0};
  if (op->result_count != 1 || op->operand_count > (int)COUNT_OF(operands)) return false;
  for (int i = 0; i < op->operand_count; i++) operands[i] = operand_of(t, op, i);
  LLVMValueRef result = compute(t, op, operands);
  if (result) define_value(t, op->results[0], result);
  return result != NULL;
}
