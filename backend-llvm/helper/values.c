/* Types, values, and the few things that LLVM-C makes long-winded. */
#include "backend-llvm/helper/translate.h"

#include <string.h>

LLVMTypeRef int_type(const translator *t, unsigned bits) { return LLVMIntTypeInContext(t->context, bits); }

LLVMValueRef int_constant(const translator *t, unsigned bits, int64_t value) {
  uint64_t mask = UINT64_MAX >> (64 - bits);
  return LLVMConstInt(int_type(t, bits), (uint64_t)value & mask, false);
}

LLVMTypeRef in_lanes(LLVMTypeRef element, int lanes) {
  return lanes == 1 ? element : LLVMVectorType(element, (unsigned)lanes);
}

LLVMTypeRef value_type(const translator *t, const ir_type *type) {
  switch (type->element) {
  case ELEMENT_F32: return in_lanes(LLVMFloatTypeInContext(t->context), type->lanes);
  case ELEMENT_F64: return in_lanes(LLVMDoubleTypeInContext(t->context), type->lanes);
  case ELEMENT_INDEX: return in_lanes(t->index_type, type->lanes);
  default: return in_lanes(int_type(t, (unsigned)element_bits(type->element)), type->lanes);
  }
}

LLVMValueRef value_of(const translator *t, const ir_value *value) { return map_get(&t->values, value); }

LLVMValueRef operand_of(const translator *t, const ir_op *op, int position) {
  return value_of(t, ir_operand(op, position));
}

void define_value(translator *t, const ir_value *value, LLVMValueRef translated) {
  map_put(&t->values, value, translated);
}

LLVMValueRef splat(const translator *t, LLVMValueRef scalar, int lanes) {
  if (lanes == 1) return scalar;
  LLVMValueRef nothing = LLVMGetPoison(in_lanes(LLVMTypeOf(scalar), lanes));
  LLVMValueRef first = LLVMBuildInsertElement(t->builder, nothing, scalar, int_constant(t, 32, 0), "");
  return LLVMBuildShuffleVector(t->builder, first, nothing, LLVMConstNull(in_lanes(int_type(t, 32), lanes)),
                                "");
}

LLVMValueRef call_intrinsic(const translator *t, const char *name, LLVMTypeRef *overloads,
                            LLVMValueRef *arguments, int count) {
  unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
  if (!id) ir_fail(t->kernel, TW_UNSUPPORTED, "LLVM " LLVM_VERSION_STRING " has no %s", name);
  size_t overload_count = 0;
  while (overloads && overloads[overload_count]) overload_count++;
  LLVMValueRef callee = LLVMGetIntrinsicDeclaration(t->module, id, overloads, overload_count);
  if (LLVMCountParams(callee) != (unsigned)count)
    ir_fail(t->kernel, TW_INTERNAL_ERROR, "%s takes %u operands, not %d", name, LLVMCountParams(callee),
            count);
  for (int i = 0; i < count; i++)
    arguments[i] =
        LLVMBuildBitCast(t->builder, arguments[i], LLVMTypeOf(LLVMGetParam(callee, (unsigned)i)), "");
  return LLVMBuildCall2(t->builder, LLVMGlobalGetValueType(callee), callee, arguments, (unsigned)count, "");
}

void add_attribute(const translator *t, LLVMValueRef holder, LLVMAttributeIndex position, const char *name,
                   uint64_t value) {
  unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
  LLVMAttributeRef attribute = LLVMCreateEnumAttribute(t->context, kind, value);
  if (LLVMIsAFunction(holder))
    LLVMAddAttributeAtIndex(holder, position, attribute);
  else
    LLVMAddCallSiteAttribute(holder, position, attribute);
}

void add_string_attribute(const translator *t, LLVMValueRef function, const char *name, const char *value) {
  LLVMAddAttributeAtIndex(
      function, LLVMAttributeFunctionIndex,
      LLVMCreateStringAttribute(t->context, name, (unsigned)strlen(name), value, (unsigned)strlen(value)));
}

void add_metadata(const translator *t, LLVMValueRef instruction, const char *name, LLVMValueRef *items,
                  int count) {
  unsigned kind = LLVMGetMDKindIDInContext(t->context, name, (unsigned)strlen(name));
  LLVMSetMetadata(instruction, kind, LLVMMDNodeInContext(t->context, items, (unsigned)count));
}
