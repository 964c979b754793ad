/* Vulkan's buffers. An argument is a device address, from which any type can be loaded. An allocation is an
 * array whose pointers cannot be cast, so its elements are vectors as wide as its widest access. */
#include "backend-spirv/translator.h"

enum { MAX_LANES = 4 }; /* of a shader's vectors */

static spirv_id stored_type(translator *t, const ir_value *buffer, int lanes) {
  return spirv_vector_type(t->module, register_type(t, stored_element(buffer->type->element)), lanes);
}

static spirv_id compose(spirv_module *m, spirv_id type, const spirv_id *parts, int count) {
  return count == 1 ? *parts : spirv_value(m, SpvOpCompositeConstruct, type, parts, (size_t)count);
}

static void decompose(spirv_module *m, spirv_id whole, spirv_id part_type, int count, spirv_id *out_parts) {
  for (int i = 0; i < count; i++)
    out_parts[i] = count == 1 ? whole : spirv_value(m, SpvOpCompositeExtract, part_type, WORDS(whole, i));
}

static spirv_id with_constant(spirv_module *m, spirv_id x, int bits, SpvOp opcode, int64_t constant) {
  if (!constant && opcode != SpvOpBitwiseAnd) return x;
  spirv_id y = spirv_int(m, bits, constant);
  return spirv_value(m, opcode, spirv_int_type(m, bits), WORDS(x, y));
}

/* Arguments */

/* Through a block, which is the form that compilers of shading languages give drivers. */
static spirv_id pointer_at(translator *t, spirv_id address, spirv_id type, bool is_read_only) {
  spirv_module *m = t->module;
  const SpvStorageClass storage = SpvStorageClassPhysicalStorageBuffer;
  spirv_id to_block = spirv_pointer_type(m, storage, spirv_block_type(m, type, 1, 0, is_read_only));
  spirv_id block = spirv_value(m, SpvOpConvertUToPtr, to_block, WORDS(address)), first = spirv_int(m, 32, 0);
  return spirv_value(m, SpvOpAccessChain, spirv_pointer_type(m, storage, type), WORDS(block, first));
}

static spirv_id load_aligned(spirv_module *m, spirv_id pointer, spirv_id type, int alignment) {
  return spirv_value(m, SpvOpLoad, type, WORDS(pointer, SpvMemoryAccessAlignedMask, alignment));
}

spirv_id load_at_address(translator *t, spirv_id address, spirv_id type, int alignment) {
  return load_aligned(t->module, pointer_at(t, address, type, true), type, alignment);
}

/* What one instruction moves: `count` words, each of `packed` elements. Narrow elements fill words of 32 bits
 * where they can. */
typedef struct global_access {
  spirv_id pointer, type, word_type, packed_type;
  int bytes, count, packed;
} global_access;

static global_access begin_global_access(translator *t, const ir_op *op, int first, int lanes) {
  spirv_module *m = t->module;
  const ir_value *buffer = accessed_buffer(op);
  const int size = element_bytes(buffer->type->element);
  global_access access = {.bytes = lanes * size, .packed = size < 4 && lanes * size >= 4 ? 4 / size : 1};
  access.count = lanes / access.packed;
  access.packed_type = stored_type(t, buffer, access.packed);
  access.word_type = access.packed > 1 ? spirv_int_type(m, 32) : access.packed_type;
  access.type = spirv_vector_type(m, access.word_type, access.count);
  if (size < 4 && access.packed == 1)
    spirv_require(m,
                  size == 1 ? SpvCapabilityStorageBuffer8BitAccess : SpvCapabilityStorageBuffer16BitAccess);

  int64_t constant = 0;
  spirv_id index = lanes_of(&t->values, access_base(op, &constant))->id;
  index = resize_integer(t, index, t->values.index_bits, 64, true);
  spirv_id offset = with_constant(m, index, 64, SpvOpShiftLeftLogical, __builtin_ctz((unsigned)size));
  spirv_id address =
      spirv_value(m, SpvOpIAdd, spirv_int_type(m, 64), WORDS(lanes_of(&t->values, buffer)->id, offset));
  address = with_constant(m, address, 64, SpvOpIAdd, (constant + first) * size);
  access.pointer = pointer_at(t, address, access.type, is_read_only_argument(buffer));
  return access;
}

static void load_global(translator *t, const ir_op *op, int first, int lanes, spirv_id *out_elements) {
  spirv_module *m = t->module;
  const global_access access = begin_global_access(t, op, first, lanes);
  spirv_id words[MAX_LANES] = {0}, element = stored_type(t, accessed_buffer(op), 1);
  decompose(m, load_aligned(m, access.pointer, access.type, access.bytes), access.word_type, access.count,
            words);
  for (int i = 0; i < access.count; i++) {
    if (access.packed > 1) words[i] = spirv_value(m, SpvOpBitcast, access.packed_type, WORDS(words[i]));
    decompose(m, words[i], element, access.packed, &out_elements[i * access.packed]);
  }
}

static void store_global(translator *t, const ir_op *op, int first, int lanes, const spirv_id *elements) {
  spirv_module *m = t->module;
  const global_access access = begin_global_access(t, op, first, lanes);
  spirv_id words[MAX_LANES] = {0};
  for (int i = 0; i < access.count; i++) {
    words[i] = compose(m, access.packed_type, &elements[i * access.packed], access.packed);
    if (access.packed > 1) words[i] = spirv_value(m, SpvOpBitcast, access.word_type, WORDS(words[i]));
  }
  spirv_id value = compose(m, access.type, words, access.count);
  spirv_emit(m, SECTION_CODE, SpvOpStore,
             WORDS(access.pointer, value, SpvMemoryAccessAlignedMask, access.bytes));
}

/* Allocations */

static bool is_shared(const ir_value *buffer) { return buffer->type->space != SPACE_PRIVATE; }

static int array_lanes(const translator *t, const ir_value *buffer) {
  return *(const int *)map_get(&t->array_lanes, buffer);
}

static int widest_access(const ir_value *buffer) {
  int widest = 1;
  for (const ir_use *use = buffer->uses; use; use = use->next) {
    const ir_op *op = use->op;
    if (op->opcode != OP_VECTOR_LOAD && op->opcode != OP_VECTOR_STORE) continue;
    const int lanes =
        aligned_lanes(op, 0, (op->result_count ? op->results[0] : ir_operand(op, 0))->type->lanes);
    if (lanes > widest) widest = lanes;
  }
  return widest < MAX_LANES ? widest : MAX_LANES;
}

void define_shader_allocations(translator *t, const ir_op *kernel) {
  spirv_module *m = t->module;
  IR_WALK (op, kernel) {
    if (op->opcode != OP_ALLOC) continue;
    const ir_value *buffer = op->results[0];
    const int lanes = is_shared(buffer) ? widest_access(buffer) : 1;
    map_put(&t->array_lanes, buffer, arena_copy(m->pool, &lanes, sizeof lanes));
    /* Whole units of the widest access, so that the arrays after it are aligned too. */
    const int64_t unit = is_shared(buffer) ? MAX_ACCESS_BYTES / element_bytes(buffer->type->element) : 1;
    spirv_id element = stored_type(t, buffer, lanes);
    spirv_id length = spirv_int(m, 32, (allocation_length(buffer) + unit - 1) / unit * unit / lanes);
    spirv_id array = spirv_type(m, SpvOpTypeArray, WORDS(element, length));
    define_lanes(&t->values, buffer)->id =
        is_shared(buffer)
            ? spirv_global(m, SpvStorageClassWorkgroup, array)
            : spirv_value(m, SpvOpVariable, spirv_pointer_type(m, SpvStorageClassFunction, array),
                          WORDS(SpvStorageClassFunction));
  }
}

/* To a whole element of the array, or else to one lane of it. The constant part of the index is added last,
 * where a driver can make it a part of the instruction. */
static spirv_id array_pointer(translator *t, const ir_op *op, int first, bool is_whole) {
  spirv_module *m = t->module;
  const ir_value *buffer = accessed_buffer(op);
  const int lanes = array_lanes(t, buffer);
  int64_t constant = 0;
  spirv_id index = lanes_of(&t->values, access_base(op, &constant))->id;
  constant += first;
  index = with_constant(m, resize_integer(t, index, t->values.index_bits, 32, true), 32, SpvOpIAdd,
                        constant % lanes);
  spirv_id chain[3] = {lanes_of(&t->values, buffer)->id};
  chain[1] = with_constant(m, index, 32, SpvOpShiftRightArithmetic, __builtin_ctz((unsigned)lanes));
  chain[1] = with_constant(m, chain[1], 32, SpvOpIAdd, constant / lanes);
  if (!is_whole) chain[2] = with_constant(m, index, 32, SpvOpBitwiseAnd, lanes - 1);
  spirv_id type =
      spirv_pointer_type(m, is_shared(buffer) ? SpvStorageClassWorkgroup : SpvStorageClassFunction,
                         stored_type(t, buffer, is_whole ? lanes : 1));
  return spirv_value(m, SpvOpAccessChain, type, chain, is_whole ? 2 : 3);
}

spirv_id matrix_pointer(translator *t, const ir_op *op, spirv_id *out_stride) {
  const int64_t elements = ir_get_attr(op, KEY_STRIDES)->items[0]->integer;
  *out_stride = spirv_int(t->module, 32, elements / array_lanes(t, accessed_buffer(op)));
  return array_pointer(t, op, 0, true);
}

/* Under Vulkan's memory model, barriers order only the accesses that ask for it. */
static void share_last_access(translator *t, const ir_value *buffer) {
  if (t->has_memory_model && is_shared(buffer))
    spirv_append(t->module, WORDS(SpvMemoryAccessNonPrivatePointerMask));
}

static void load_array(translator *t, const ir_op *op, int first, int count, spirv_id *out_elements) {
  const ir_value *buffer = accessed_buffer(op);
  const int lanes = array_lanes(t, buffer), step = count < lanes ? 1 : lanes;
  for (int i = 0; i < count; i += step) {
    spirv_id pointer = array_pointer(t, op, first + i, step == lanes);
    spirv_id loaded = spirv_value(t->module, SpvOpLoad, stored_type(t, buffer, step), WORDS(pointer));
    share_last_access(t, buffer);
    decompose(t->module, loaded, stored_type(t, buffer, 1), step, out_elements + i);
  }
}

static void store_array(translator *t, const ir_op *op, int first, int count, const spirv_id *elements) {
  const ir_value *buffer = accessed_buffer(op);
  const int lanes = array_lanes(t, buffer), step = count < lanes ? 1 : lanes;
  for (int i = 0; i < count; i += step) {
    spirv_id pointer = array_pointer(t, op, first + i, step == lanes);
    spirv_id value = compose(t->module, stored_type(t, buffer, step), elements + i, step);
    spirv_emit(t->module, SECTION_CODE, SpvOpStore, WORDS(pointer, value));
    share_last_access(t, buffer);
  }
}

void translate_shader_load(void *writer, const ir_op *op, int first, int count, scalar *out_lanes) {
  spirv_id elements[MAX_ACCESS_BYTES] = {0};
  (accessed_buffer(op)->op ? load_array : load_global)(writer, op, first, count, elements);
  for (int i = 0; i < count; i++)
    out_lanes[i].id = from_stored(writer, elements[i], op->results[0]->type->element);
}

void translate_shader_store(void *writer, const ir_op *op, int first, int count, const scalar *lanes) {
  spirv_id elements[MAX_ACCESS_BYTES] = {0};
  for (int i = 0; i < count; i++)
    elements[i] = to_stored(writer, lanes[i].id, ir_operand(op, 0)->type->element);
  (accessed_buffer(op)->op ? store_array : store_global)(writer, op, first, count, elements);
}
