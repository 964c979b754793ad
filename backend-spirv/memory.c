/* Buffers, and accesses to them. Every pointer names its storage class: some drivers have no generic one. */
#include "backend-spirv/translator.h"

static SpvStorageClass storage_class_of(const ir_value *buffer) {
  if (!buffer->op) return SpvStorageClassCrossWorkgroup;
  return buffer->type->space == SPACE_PRIVATE ? SpvStorageClassFunction : SpvStorageClassWorkgroup;
}

static spirv_id stored_type(translator *t, const ir_value *buffer, int lanes) {
  return spirv_vector_type(t->module, register_type(t, stored_element(buffer->type->element)), lanes);
}

static spirv_id pointer_type(translator *t, const ir_value *buffer, int lanes) {
  return spirv_pointer_type(t->module, storage_class_of(buffer), stored_type(t, buffer, lanes));
}

void define_buffer(translator *t, const ir_value *buffer, spirv_id base, spirv_id offset) {
  spirv_module *m = t->module;
  spirv_id bytes = spirv_pointer_type(m, storage_class_of(buffer), spirv_int_type(m, 8));
  spirv_id start = spirv_value(m, SpvOpPtrAccessChain, bytes, WORDS(base, offset));
  spirv_id type = pointer_type(t, buffer, 1);
  *define_lanes(t, buffer) = type == bytes ? start : spirv_value(m, SpvOpBitcast, type, WORDS(start));
}

spirv_id declare_allocation(translator *t, const ir_value *buffer) {
  spirv_module *m = t->module;
  spirv_id element = stored_type(t, buffer, 1), length = spirv_int(m, 64, allocation_length(buffer));
  SpvStorageClass storage = storage_class_of(buffer);
  spirv_id type = spirv_pointer_type(m, storage, spirv_type(m, SpvOpTypeArray, WORDS(element, length)));
  spirv_id variable = spirv_new_id(m);
  bool is_shared = storage == SpvStorageClassWorkgroup;
  spirv_emit(m, is_shared ? SECTION_GLOBALS : SECTION_CODE, SpvOpVariable, WORDS(type, variable, storage));
  spirv_emit(m, SECTION_DECORATIONS, SpvOpDecorate,
             WORDS(variable, SpvDecorationAlignment, MAX_ACCESS_BYTES));
  return variable;
}

void define_allocation(translator *t, const ir_value *buffer, spirv_id variable) {
  spirv_id zero = spirv_int(t->module, 64, 0), type = pointer_type(t, buffer, 1);
  *define_lanes(t, buffer) =
      spirv_value(t->module, SpvOpInBoundsPtrAccessChain, type, WORDS(variable, zero, zero));
}

/* As many lanes of an access as one aligned instruction can move. */
typedef struct piece {
  spirv_id pointer, type;
  int lanes;
  uint32_t bytes;
} piece;

static piece piece_at(translator *t, const ir_op *op, int first_lane, int total_lanes) {
  spirv_module *m = t->module;
  const ir_value *buffer = accessed_buffer(op);
  int size = element_bytes(buffer->type->element), lanes = aligned_lanes(op, first_lane, total_lanes);

  spirv_id to_element = pointer_type(t, buffer, 1);
  int64_t constant = 0;
  spirv_id index = resize_integer(t, *lanes_of(t, access_base(op, &constant)), t->index_bits, 64, true);
  spirv_id pointer = spirv_value(m, SpvOpPtrAccessChain, to_element, WORDS(*lanes_of(t, buffer), index));
  if (constant + first_lane) {
    spirv_id skipped = spirv_int(m, 64, constant + first_lane);
    pointer = spirv_value(m, SpvOpPtrAccessChain, to_element, WORDS(pointer, skipped));
  }
  if (lanes > 1) pointer = spirv_value(m, SpvOpBitcast, pointer_type(t, buffer, lanes), WORDS(pointer));
  return (piece){pointer, stored_type(t, buffer, lanes), lanes, (uint32_t)(lanes * size)};
}

/* Any byte but zero is true. */
static spirv_id from_stored(translator *t, spirv_id x, ir_element element) {
  if (element == ELEMENT_INDEX) return resize_integer(t, x, 64, t->index_bits, true);
  if (element != ELEMENT_I1) return x;
  spirv_id zero = spirv_int(t->module, 8, 0);
  return spirv_value(t->module, SpvOpINotEqual, register_type(t, element), WORDS(x, zero));
}

void translate_load(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  const ir_type *type = op->results[0]->type;
  spirv_id *lanes = define_lanes(t, op->results[0]), element = stored_type(t, ir_operand(op, 0), 1);
  for (int lane = 0; lane < type->lanes;) {
    piece part = piece_at(t, op, lane, type->lanes);
    spirv_id loaded =
        spirv_value(m, SpvOpLoad, part.type, WORDS(part.pointer, SpvMemoryAccessAlignedMask, part.bytes));
    for (int i = 0; i < part.lanes; i++) {
      spirv_id x =
          part.lanes == 1 ? loaded : spirv_value(m, SpvOpCompositeExtract, element, WORDS(loaded, i));
      lanes[lane++] = from_stored(t, x, type->element);
    }
  }
}

void translate_store(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  const ir_type *type = ir_operand(op, 0)->type;
  int bits = register_bits(t, type->element), stored_bits = element_bits(stored_element(type->element));
  for (int lane = 0; lane < type->lanes;) {
    piece part = piece_at(t, op, lane, type->lanes);
    spirv_id elements[MAX_ACCESS_BYTES] = {0};
    for (int i = 0; i < part.lanes; i++)
      elements[i] = resize_integer(t, operand_lanes(t, op, 0)[lane++], bits, stored_bits, bits > 1);
    spirv_id value = elements[0];
    if (part.lanes > 1)
      value = spirv_value(m, SpvOpCompositeConstruct, part.type, elements, (size_t)part.lanes);
    spirv_emit(m, SECTION_CODE, SpvOpStore,
               WORDS(part.pointer, value, SpvMemoryAccessAlignedMask, part.bytes));
  }
}
