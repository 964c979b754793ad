/* Blocks, loops and branches. */
#include "backend-llvm/helper/translate.h"

#include <llvm-c/DebugInfo.h>

static LLVMBasicBlockRef new_block(const translator *t) {
  return LLVMCreateBasicBlockInContext(t->context, "");
}

/* Blocks join the function as they are entered, so they stand in program order. */
static void enter_block(const translator *t, LLVMBasicBlockRef block) {
  LLVMAppendExistingBasicBlock(t->function, block);
  LLVMPositionBuilderAtEnd(t->builder, block);
}

static void add_incoming(LLVMValueRef phi, LLVMValueRef value, LLVMBasicBlockRef from) {
  LLVMAddIncoming(phi, &value, &from, 1);
}

static LLVMValueRef begin_phi(const translator *t, LLVMValueRef value, LLVMBasicBlockRef from) {
  LLVMValueRef phi = LLVMBuildPhi(t->builder, LLVMTypeOf(value), "");
  add_incoming(phi, value, from);
  return phi;
}

static bool holds_loop(const ir_op *loop) {
  IR_WALK (op, loop)
    if (op != loop && op->opcode == OP_FOR) return true;
  return false;
}

static void return_if_stopped(const translator *t) {
  LLVMBasicBlockRef stopped = new_block(t), goes_on = new_block(t);
  LLVMValueRef flag = LLVMBuildLoad2(t->builder, int_type(t, 8), t->stop_flag, "");
  LLVMSetVolatile(flag, true);
  LLVMBuildCondBr(t->builder, LLVMBuildIsNull(t->builder, flag, ""), goes_on, stopped);
  enter_block(t, stopped);
  LLVMBuildRetVoid(t->builder);
  enter_block(t, goes_on);
}

/* Each step's products of 8-bit floats start from zero, so ptxas would unroll, start them all, and spill. */
static bool holds_short_sums(const ir_block *body) {
  IR_FOR_EACH_OP (op, body)
    if (op->opcode == OP_MMA && ir_get_attr(op, KEY_TYPES))
      return op->results[0]->type->element == ELEMENT_F32;
  return false;
}

/* A loop's node starts with itself. */
static void forbid_unrolling(const translator *t, LLVMValueRef back_edge) {
  static const char kind[] = "llvm.loop", wish[] = "llvm.loop.unroll.disable";
  LLVMMetadataRef name = LLVMMDStringInContext2(t->context, wish, sizeof wish - 1);
  LLVMMetadataRef items[] = {LLVMTemporaryMDNode(t->context, NULL, 0),
                             LLVMMDNodeInContext2(t->context, &name, 1)};
  LLVMMetadataRef loop = LLVMMDNodeInContext2(t->context, items, COUNT_OF(items));
  LLVMMetadataReplaceAllUsesWith(items[0], loop);
  LLVMSetMetadata(back_edge, LLVMGetMDKindIDInContext(t->context, kind, sizeof kind - 1),
                  LLVMMetadataAsValue(t->context, loop));
}

/* The test stands before the loop and at its end, which is the form that the code generator expects. */
static void translate_for(translator *t, const ir_op *op) {
  const ir_block *region = op->regions[0];
  LLVMValueRef lower = operand_of(t, op, FOR_LOWER), upper = operand_of(t, op, FOR_UPPER);
  LLVMBasicBlockRef before = LLVMGetInsertBlock(t->builder), body = new_block(t), after = new_block(t);
  t->before_loop =
      LLVMBuildCondBr(t->builder, LLVMBuildICmp(t->builder, LLVMIntSLT, lower, upper, ""), body, after);

  enter_block(t, body);
  LLVMValueRef index = begin_phi(t, lower, before);
  define_value(t, region->arguments[0], index);
  for (int i = 0; i < op->result_count; i++)
    define_value(t, region->arguments[i + 1], begin_phi(t, operand_of(t, op, FOR_CARRIED + i), before));
  t->innermost_loop = holds_loop(op) ? NULL : op;
  translate_block(t, region);
  t->innermost_loop = NULL;
  if (t->stop_flag && map_get(&t->long_loops, op)) return_if_stopped(t);
  LLVMBasicBlockRef latch = LLVMGetInsertBlock(t->builder);
  LLVMValueRef next = LLVMBuildNSWAdd(t->builder, index, operand_of(t, op, FOR_STEP), "");
  add_incoming(index, next, latch);
  LLVMValueRef goes_on = LLVMBuildICmp(t->builder, LLVMIntSLT, next, upper, "");
  if (ir_get_attr(op, KEY_STOPS))
    goes_on = LLVMBuildAnd(t->builder, goes_on, operand_of(t, region->last, 0), "");
  LLVMValueRef back = LLVMBuildCondBr(t->builder, goes_on, body, after);
  if (holds_short_sums(region)) forbid_unrolling(t, back);

  enter_block(t, after);
  for (int i = 0; i < op->result_count; i++) {
    LLVMValueRef yielded = operand_of(t, region->last, i);
    add_incoming(value_of(t, region->arguments[i + 1]), yielded, latch);
    LLVMValueRef result = begin_phi(t, operand_of(t, op, FOR_CARRIED + i), before);
    add_incoming(result, yielded, latch);
    define_value(t, op->results[i], result);
  }
}

static void translate_if(translator *t, const ir_op *op) {
  LLVMBasicBlockRef arms[] = {new_block(t), new_block(t)}, ends[2], after = new_block(t);
  LLVMBuildCondBr(t->builder, operand_of(t, op, 0), arms[0], arms[1]);
  for (int arm = 0; arm < 2; arm++) {
    enter_block(t, arms[arm]);
    translate_block(t, op->regions[arm]);
    ends[arm] = LLVMGetInsertBlock(t->builder);
    LLVMBuildBr(t->builder, after);
  }
  enter_block(t, after);
  for (int i = 0; i < op->result_count; i++) {
    LLVMValueRef result = begin_phi(t, operand_of(t, op->regions[0]->last, i), ends[0]);
    add_incoming(result, operand_of(t, op->regions[1]->last, i), ends[1]);
    define_value(t, op->results[i], result);
  }
}

/* On a CPU a workgroup is one thread. */
static bool translate_single_thread(translator *t, const ir_op *op) {
  switch (op->opcode) {
  case OP_BLOCK_ID: define_value(t, op->results[0], t->workgroup); return true;
  case OP_THREAD_ID: define_value(t, op->results[0], LLVMConstNull(t->index_type)); return true;
  case OP_BARRIER: return true;
  default: return false;
  }
}

static bool translate_op(translator *t, const ir_op *op) {
  switch (op->opcode) {
  case OP_FOR: translate_for(t, op); return true;
  case OP_IF: translate_if(t, op); return true;
  default:
    return (t->is_gpu ? translate_nvptx(t, op) : translate_single_thread(t, op)) || translate_memory(t, op) ||
           translate_arithmetic(t, op) || translate_dot(t, op) || translate_pairs(t, op);
  }
}

void translate_block(translator *t, const ir_block *block) {
  IR_FOR_EACH_OP (op, block) {
    if (!ir_has_trait(op, TRAIT_TERMINATOR) && !is_only_displacement(t, op) && !translate_op(t, op))
      ir_fail(op, TW_INTERNAL_ERROR, "%s in kernel %s cannot be translated for %s", ir_op_name(op),
              ir_get_string(t->kernel, KEY_SYM_NAME), t->machine->triple);
  }
}
