/* The ops that decode two narrow weights at once. They are assembly because LLVM would not keep a mask in one
 * instruction, and has 16-bit floats as integers here. */
#include "backend-llvm/helper/translate.h"

#include <string.h>

/* Unlike call_assembly's, it has no effects, so it may be moved or merged. */
static LLVMValueRef call_on_words(const translator *t, const ir_op *op, const char *code) {
  static const char constraints[] = "=r,r,r,r";
  LLVMTypeRef word = int_type(t, 32),
              type = LLVMFunctionType(word, (LLVMTypeRef[]){word, word, word}, 3, false);
  LLVMValueRef arguments[3];
  for (int i = 0; i < 3; i++) arguments[i] = LLVMBuildBitCast(t->builder, operand_of(t, op, i), word, "");
  LLVMValueRef assembly = LLVMGetInlineAsm(type, code, strlen(code), constraints, strlen(constraints), false,
                                           false, LLVMInlineAsmDialectATT, false);
  return LLVMBuildCall2(t->builder, type, assembly, arguments, 3, "");
}

bool translate_pairs(translator *t, const ir_op *op) {
  if (!t->is_gpu || (op->opcode != OP_MASK_BITS && op->opcode != OP_FMA_PAIR)) return false;
  /* lop3's table is its function of 0xf0, 0xcc and 0xaa. */
  const char *code = op->opcode == OP_MASK_BITS                     ? "lop3.b32 $0, $1, $2, $3, 0xea;"
                     : op->results[0]->type->element == ELEMENT_F16 ? "fma.rn.f16x2 $0, $1, $2, $3;"
                                                                    : "fma.rn.bf16x2 $0, $1, $2, $3;";
  define_results(t, op, call_on_words(t, op, code));
  return true;
}
