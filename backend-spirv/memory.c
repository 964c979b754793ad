/* OpenCL's buffers. Every pointer names its storage class: some drivers have no generic one. */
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
  define_lanes(&t->values, buffer)->id =
      type == bytes ? start : spirv_value(m, SpvOpBitcast, type, WORDS(start));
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
  define_lanes(&t->values, buffer)->id =
      spirv_value(t->module, SpvOpInBoundsPtrAccessChain, type, WORDS(variable, zero, zero));
}

/* The address of `lanes` lanes of an access. */
static spirv_id address_of(translator *t, const ir_op *op, int first_lane, int lanes) {
  spirv_module *m = t->module;
  const ir_value *buffer = accessed_buffer(op);
  spirv_id to_element = pointer_type(t, buffer, 1);
  int64_t constant = 0;
  spirv_id index =
      resize_integer(t, lanes_of(&t->values, access_base(op, &constant))->id, t->values.index_bits, 64, true);
  spirv_id pointer =
      spirv_value(m, SpvOpPtrAccessChain, to_element, WORDS(lanes_of(&t->values, buffer)->id, index));
  if (constant + first_lane) {
    spirv_id skipped = spirv_int(m, 64, constant + first_lane);
    pointer = spirv_value(m, SpvOpPtrAccessChain, to_element, WORDS(pointer, skipped));
  }
  return lanes > 1 ? spirv_value(m, SpvOpBitcast, pointer_type(t, buffer, lanes), WORDS(pointer)) : pointer;
}

void translate_load(void *writer, const ir_op *op, int first, int count, scalar *out_lanes) {
  translator *t = writer;
  spirv_module *m = t->module;
  spirv_id element = stored_type(t, ir_operand(op, 0), 1);
  spirv_id pointer = address_of(t, op, first, count), type = stored_type(t, accessed_buffer(op), count);
  spirv_id loaded = spirv_value(
      m, SpvOpLoad, type,
      WORDS(pointer, SpvMemoryAccessAlignedMask, count * element_bytes(op->results[0]->type->element)));
  for (int i = 0; i < count; i++) {
    spirv_id x = count == 1 ? loaded : spirv_value(m, SpvOpCompositeExtract, element, WORDS(loaded, i));
    out_lanes[i].id = from_stored(t, x, op->results[0]->type->element);
  }
}

void translate_store(void *writer, const ir_op *op, int first, int count, const scalar *lanes) {
  translator *t = writer;
  const ir_element element = ir_operand(op, 0)->type->element;
  spirv_id pointer = address_of(t, op, first, count), type = stored_type(t, accessed_buffer(op), count);
  spirv_id elements[MAX_ACCESS_BYTES] = {0};
  for (int i = 0; i < count; i++) elements[i] = to_stored(t, lanes[i].id, element);
  spirv_id value = elements[0];
  if (count > 1) value = spirv_value(t->module, SpvOpCompositeConstruct, type, elements, (size_t)count);
  spirv_emit(t->module, SECTION_CODE, SpvOpStore,
             WORDS(pointer, value, SpvMemoryAccessAlignedMask, count * element_bytes(element)));
}
