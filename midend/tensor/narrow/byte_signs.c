#include "midend/tensor/narrow/byte_signs.h"

#include "midend/ir/access.h"
#include "midend/tensor/region_values.h"

static ir_value *flipped(ir_builder *b, ir_value *byte) {
  return build_binary(b, OP_XORI, byte, build_int(b, byte->type, INT8_MIN));
}

/* ext(old) - zero is the other extension of the flipped byte, less a zero point that is 128 further. */
static void flip_widening(ir_op *widening, ir_value *byte) {
  const bool was_signed = widening->opcode == OP_EXTSI;
  ir_value *old = widening->results[0];
  ir_builder b = builder_before(widening);
  ir_value *wide = build_cast(&b, was_signed ? OP_EXTUI : OP_EXTSI, byte, ELEMENT_I32);
  const int64_t shift = was_signed ? -INT8_MIN : INT8_MIN;
  const ir_op_list users = users_of(old);
  VEC_FOR_EACH (user, &users) {
    int64_t zero = 0;
    if ((*user)->opcode != OP_SUBI || ir_operand(*user, 0) != old) continue;
    ir_builder here = builder_before(*user);
    const ir_op *source = ir_defined_by(ir_operand(*user, 1), widening->opcode);
    if (ir_match_int(ir_operand(*user, 1), &zero))
      ir_set_operand(*user, 1, build_int(&here, wide->type, zero + shift));
    else if (source && source != widening && ir_operand(source, 0)->type == byte->type)
      ir_set_operand(*user, 1,
                     build_cast(&here, wide->op->opcode, flipped(&here, ir_operand(source, 0)), ELEMENT_I32));
    else
      continue;
    ir_set_operand(*user, 0, wide);
  }
  ir_replace_op(widening, build_binary(&b, OP_SUBI, wide, build_int(&b, wide->type, shift)));
}

static void flip_read(ir_op *read) {
  ir_value *byte = read->results[0];
  const ir_op_list users = users_of(byte);
  ir_builder b = builder_after(read);
  redirect_users(&users, byte, flipped(&b, byte));
  VEC_FOR_EACH (user, &users)
    if (((*user)->opcode == OP_EXTSI || (*user)->opcode == OP_EXTUI) &&
        (*user)->results[0]->type->element == ELEMENT_I32)
      flip_widening(*user, byte);
}

static bool is_intermediate(const ir_value *tensor) {
  if (!tensor->op || !ir_has_trait(tensor->op, TRAIT_CORE) || core_updates(tensor->op) ||
      !core_only_write(tensor) || !ir_defined_by(ir_operand(tensor->op, tensor->position), OP_EMPTY))
    return false;
  IR_FOR_EACH_USE (use, tensor)
    if (use->op->opcode != OP_EXTRACT) return false;
  return true;
}

void settle_sign(ir_value *byte, bool flips, hash_map *settled) {
  ir_value *tensor = ir_defined_by(byte, OP_EXTRACT) ? access_target(byte->op) : NULL;
  if (!tensor || map_get(settled, tensor)) return;
  map_put(settled, tensor, tensor);
  if (!flips || !is_intermediate(tensor)) return;
  ir_op *write = core_only_write(tensor);
  ir_builder b = builder_before(write);
  ir_set_operand(write, 0, flipped(&b, ir_operand(write, 0)));
  const ir_op_list reads = users_of(tensor);
  VEC_FOR_EACH (read, &reads) flip_read(*read);
}

void settle_remaining_signs(ir_op *module, hash_map *settled) {
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    int64_t zero = 0;
    const ir_op *widening =
        !(*op)->is_erased && (*op)->opcode == OP_SUBI ? ir_defined_by(ir_operand(*op, 0), OP_EXTSI) : NULL;
    if (widening && ir_operand(widening, 0)->type->element == ELEMENT_I8 &&
        ir_match_int(ir_operand(*op, 1), &zero) && zero == INT8_MIN)
      settle_sign(ir_operand(widening, 0), true, settled);
  }
}
