#include "backend-spirv/kernel_facts.h"

ir_element stored_element(ir_element element) {
  return element == ELEMENT_I1 ? ELEMENT_I8 : element == ELEMENT_INDEX ? ELEMENT_I64 : element;
}

int64_t allocation_length(const ir_value *buffer) {
  const expr *span = ir_type_span(buffer->type);
  if (!expr_is_constant(span))
    ir_fail(buffer->op, TW_UNSUPPORTED, "a kernel's own buffer needs a constant size");
  return span->constant > 0 ? span->constant : 1;
}

uint64_t shared_bytes_of(const ir_op *kernel) {
  uint64_t total = 0;
  IR_WALK (op, kernel) {
    if (op->opcode != OP_ALLOC || op->results[0]->type->space == SPACE_PRIVATE) continue;
    const ir_value *buffer = op->results[0];
    uint64_t bytes = (uint64_t)allocation_length(buffer) * (uint64_t)element_bytes(buffer->type->element);
    total += (bytes + MAX_ACCESS_BYTES - 1) / MAX_ACCESS_BYTES * MAX_ACCESS_BYTES;
  }
  return total;
}

const ir_value *accessed_buffer(const ir_op *access) {
  const ir_value *buffer = ir_operand(access, ir_info(access->opcode)->target);
  if (buffer->type->rank != 1) ir_fail(access, TW_UNSUPPORTED, "a buffer in a kernel must have rank 1");
  return buffer;
}

/* The bound keeps the base from wrapping where indices have 32 bits. */
const ir_value *access_base(const ir_op *access, int64_t *out_constant) {
  const ir_value *index = ir_operand(access, ir_info(access->opcode)->target + 1);
  const ir_op *sum = ir_defined_by(index, OP_ADDI);
  if (sum && ir_match_int(ir_operand(sum, 1), out_constant) && *out_constant > 0 && *out_constant < 1 << 30)
    return ir_operand(sum, 0);
  *out_constant = 0;
  return index;
}

bool is_unrolled_already(const ir_op *loop) {
  for (int i = 0; i < loop->result_count; i++)
    if (stays_whole(loop->results[i]->type)) return true;
  return false;
}

bool converts_half(const ir_op *op) {
  if (op->opcode == OP_EXTF) return ir_operand(op, 0)->type->element == ELEMENT_F16;
  return op->opcode == OP_TRUNCF && op->results[0]->type->element == ELEMENT_F16;
}
