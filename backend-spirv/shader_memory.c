/* Vulkan's buffers. An argument is a device address, from which any type can be loaded. An allocation is an
 * array whose pointers cannot be cast, so its elements are vectors as wide as its widest access: of words,
 * where every access moves whole words of narrow elements. */
#include "backend-spirv/translator.h"

enum { MAX_LANES = 4 }; /* of a shader's vectors */

static spirv_id stored_type(translator *t, const ir_value *buffer) {
  return register_type(t, stored_element(buffer->type->element));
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

/* What an access moves is in cells: words of 32 bits where narrow elements fill those, or else elements. */
typedef struct cells {
  spirv_id type;
  int lanes, count; /* in each, and how many there are */
} cells;

static cells cells_of(translator *t, const ir_value *buffer, int lanes, bool in_words) {
  const ir_element element = buffer->type->element;
  if (!in_words) return (cells){stored_type(t, buffer), 1, lanes};
  return (cells){spirv_int_type(t->module, 32), word_lanes(element), lanes / word_lanes(element)};
}

static void read_cells(translator *t, const ir_op *op, cells c, const spirv_id *ids, scalar *out_lanes) {
  const ir_element element = op->results[0]->type->element;
  for (int i = 0; i < c.count; i++)
    if (c.lanes > 1)
      unpack_word(&t->values, (scalar){.id = ids[i]}, element, out_lanes + i * c.lanes);
    else
      out_lanes[i].id = from_stored(t, ids[i], element);
}

static void fill_cells(translator *t, const ir_op *op, cells c, const scalar *lanes, spirv_id *out_ids) {
  const ir_element element = ir_operand(op, 0)->type->element;
  for (int i = 0; i < c.count; i++)
    out_ids[i] = c.lanes > 1 ? pack_word(&t->values, element, lanes + i * c.lanes).id
                             : to_stored(t, lanes[i].id, element);
}

/* Booleans are bytes in memory. A shader's vectors are too short for all that one instruction can move. */
static int global_lanes(const ir_value *buffer, int lanes) {
  return buffer->type->element == ELEMENT_I1 && lanes > MAX_LANES ? MAX_LANES : lanes;
}

static cells global_cells(translator *t, const ir_value *buffer, int lanes) {
  const cells c = cells_of(t, buffer, lanes, words_holding(buffer->type->element, lanes));
  const int size = element_bytes(buffer->type->element);
  if (size < 4 && c.lanes == 1)
    spirv_require(t->module,
                  size == 1 ? SpvCapabilityStorageBuffer8BitAccess : SpvCapabilityStorageBuffer16BitAccess);
  return c;
}

static spirv_id global_pointer(translator *t, const ir_op *op, int first, spirv_id type) {
  spirv_module *m = t->module;
  const ir_value *buffer = accessed_buffer(op);
  const int size = element_bytes(buffer->type->element);
  int64_t constant = 0;
  spirv_id index = lanes_of(&t->values, access_base(op, &constant))->id;
  index = resize_integer(t, index, t->values.index_bits, 64, true);
  spirv_id offset = with_constant(m, index, 64, SpvOpShiftLeftLogical, __builtin_ctz((unsigned)size));
  spirv_id address =
      spirv_value(m, SpvOpIAdd, spirv_int_type(m, 64), WORDS(lanes_of(&t->values, buffer)->id, offset));
  address = with_constant(m, address, 64, SpvOpIAdd, (constant + first) * size);
  return pointer_at(t, address, type, is_read_only_argument(buffer));
}

static void load_global(translator *t, const ir_op *op, int first, int count, scalar *out_lanes) {
  spirv_module *m = t->module;
  const ir_value *buffer = accessed_buffer(op);
  const int lanes = global_lanes(buffer, count), bytes = lanes * element_bytes(buffer->type->element);
  const cells c = global_cells(t, buffer, lanes);
  spirv_id type = spirv_vector_type(m, c.type, c.count), ids[MAX_LANES] = {0};
  for (int i = 0; i < count; i += lanes) {
    decompose(m, load_aligned(m, global_pointer(t, op, first + i, type), type, bytes), c.type, c.count, ids);
    read_cells(t, op, c, ids, out_lanes + i);
  }
}

static void store_global(translator *t, const ir_op *op, int first, int count, const scalar *given) {
  spirv_module *m = t->module;
  const ir_value *buffer = accessed_buffer(op);
  const int lanes = global_lanes(buffer, count), bytes = lanes * element_bytes(buffer->type->element);
  const cells c = global_cells(t, buffer, lanes);
  spirv_id type = spirv_vector_type(m, c.type, c.count), ids[MAX_LANES] = {0};
  for (int i = 0; i < count; i += lanes) {
    fill_cells(t, op, c, given + i, ids);
    spirv_id pointer = global_pointer(t, op, first + i, type), value = compose(m, type, ids, c.count);
    spirv_emit(m, SECTION_CODE, SpvOpStore, WORDS(pointer, value, SpvMemoryAccessAlignedMask, bytes));
  }
}

/* Allocations */

static bool is_shared(const ir_value *buffer) { return buffer->type->space != SPACE_PRIVATE; }

/* Those of one element of its array. */
static cells array_cells(const translator *t, const ir_value *buffer) {
  return *(const cells *)map_get(&t->arrays, buffer);
}

/* The elements that a matrix's start is a multiple of. */
static int matrix_alignment(const ir_op *load) {
  const ir_attr *const *shape = ir_get_attr(load, KEY_SHAPE)->items;
  return (int)shape[ir_get_int(load, KEY_TRANSPOSE, 0) ? ir_get_int(load, KEY_SIDE, 0) : 2]->integer;
}

static cells choose_array_cells(translator *t, const ir_value *buffer) {
  const ir_element element = buffer->type->element;
  int widest = 1, most = MAX_ACCESS_BYTES;
  bool in_words = is_shared(buffer) && buffer->uses;
  for (const ir_use *use = buffer->uses; is_shared(buffer) && use; use = use->next) {
    const ir_op *op = use->op;
    if (op->opcode == OP_LOAD_MATRIX) {
      if (matrix_alignment(op) < most) most = matrix_alignment(op);
      continue;
    }
    const bool is_vector = op->opcode == OP_VECTOR_LOAD || op->opcode == OP_VECTOR_STORE;
    const int total = is_vector ? (op->result_count ? op->results[0] : ir_operand(op, 0))->type->lanes : 1,
              lanes = aligned_lanes(op, 0, total);
    in_words &= words_holding(element, lanes) && total % lanes == 0;
    if (lanes > widest) widest = lanes;
  }
  in_words &= widest > 1;
  if (!in_words && most > MAX_LANES) most = MAX_LANES;
  return cells_of(t, buffer, widest < most ? widest : most, in_words);
}

void define_shader_allocations(translator *t, const ir_op *kernel) {
  spirv_module *m = t->module;
  IR_WALK (op, kernel) {
    if (op->opcode != OP_ALLOC) continue;
    const ir_value *buffer = op->results[0];
    const cells c = choose_array_cells(t, buffer);
    map_put(&t->arrays, buffer, arena_copy(m->pool, &c, sizeof c));
    /* Whole units of the widest access, so that the arrays after it are aligned too. */
    const int64_t unit = is_shared(buffer) ? MAX_ACCESS_BYTES / element_bytes(buffer->type->element) : 1;
    spirv_id element = spirv_vector_type(m, c.type, c.count);
    spirv_id length =
        spirv_int(m, 32, (allocation_length(buffer) + unit - 1) / unit * unit / c.lanes / c.count);
    spirv_id array = spirv_type(m, SpvOpTypeArray, WORDS(element, length));
    define_lanes(&t->values, buffer)->id =
        is_shared(buffer)
            ? spirv_global(m, SpvStorageClassWorkgroup, array)
            : spirv_value(m, SpvOpVariable, spirv_pointer_type(m, SpvStorageClassFunction, array),
                          WORDS(SpvStorageClassFunction));
  }
}

/* To a whole element of the array, or else to one cell of it. The constant part of the index is added last,
 * where a driver can make it a part of the instruction. */
static spirv_id array_pointer(translator *t, const ir_op *op, int first, bool is_whole) {
  spirv_module *m = t->module;
  const ir_value *buffer = accessed_buffer(op);
  const cells c = array_cells(t, buffer);
  const int lanes = c.lanes * c.count;
  int64_t constant = 0;
  spirv_id index = lanes_of(&t->values, access_base(op, &constant))->id;
  constant += first;
  index = with_constant(m, resize_integer(t, index, t->values.index_bits, 32, true), 32, SpvOpIAdd,
                        constant % lanes);
  spirv_id chain[3] = {lanes_of(&t->values, buffer)->id};
  chain[1] = with_constant(m, index, 32, SpvOpShiftRightArithmetic, __builtin_ctz((unsigned)lanes));
  chain[1] = with_constant(m, chain[1], 32, SpvOpIAdd, constant / lanes);
  if (!is_whole) {
    spirv_id cell = with_constant(m, index, 32, SpvOpShiftRightArithmetic, __builtin_ctz((unsigned)c.lanes));
    chain[2] = with_constant(m, cell, 32, SpvOpBitwiseAnd, c.count - 1);
  }
  spirv_id type =
      spirv_pointer_type(m, is_shared(buffer) ? SpvStorageClassWorkgroup : SpvStorageClassFunction,
                         spirv_vector_type(m, c.type, is_whole ? c.count : 1));
  return spirv_value(m, SpvOpAccessChain, type, chain, is_whole ? 2 : 3);
}

spirv_id matrix_pointer(translator *t, const ir_op *op, spirv_id *out_stride) {
  const int64_t elements = ir_get_attr(op, KEY_STRIDES)->items[0]->integer;
  const cells c = array_cells(t, accessed_buffer(op));
  *out_stride = spirv_int(t->module, 32, elements / c.lanes / c.count);
  return array_pointer(t, op, 0, true);
}

/* Under Vulkan's memory model, barriers order only the accesses that ask for it. */
static void share_last_access(translator *t, const ir_value *buffer) {
  if (t->has_memory_model && is_shared(buffer))
    spirv_append(t->module, WORDS(SpvMemoryAccessNonPrivatePointerMask));
}

/* Those that one load or store moves: a whole element of the array, or else one cell. */
static cells moved_cells(const translator *t, const ir_value *buffer, int lanes) {
  cells c = array_cells(t, buffer);
  if (lanes < c.lanes * c.count) c.count = 1;
  return c;
}

static void load_array(translator *t, const ir_op *op, int first, int count, scalar *out_lanes) {
  const ir_value *buffer = accessed_buffer(op);
  const cells c = moved_cells(t, buffer, count);
  spirv_id type = spirv_vector_type(t->module, c.type, c.count), ids[MAX_LANES] = {0};
  for (int i = 0; i < count; i += c.lanes * c.count) {
    spirv_id pointer = array_pointer(t, op, first + i, c.count == array_cells(t, buffer).count);
    spirv_id loaded = spirv_value(t->module, SpvOpLoad, type, WORDS(pointer));
    share_last_access(t, buffer);
    decompose(t->module, loaded, c.type, c.count, ids);
    read_cells(t, op, c, ids, out_lanes + i);
  }
}

static void store_array(translator *t, const ir_op *op, int first, int count, const scalar *lanes) {
  const ir_value *buffer = accessed_buffer(op);
  const cells c = moved_cells(t, buffer, count);
  spirv_id type = spirv_vector_type(t->module, c.type, c.count), ids[MAX_LANES] = {0};
  for (int i = 0; i < count; i += c.lanes * c.count) {
    fill_cells(t, op, c, lanes + i, ids);
    spirv_id pointer = array_pointer(t, op, first + i, c.count == array_cells(t, buffer).count);
    spirv_id value = compose(t->module, type, ids, c.count);
    spirv_emit(t->module, SECTION_CODE, SpvOpStore, WORDS(pointer, value));
    share_last_access(t, buffer);
  }
}

void translate_shader_load(void *writer, const ir_op *op, int first, int count, scalar *out_lanes) {
  (accessed_buffer(op)->op ? load_array : load_global)(writer, op, first, count, out_lanes);
}

void translate_shader_store(void *writer, const ir_op *op, int first, int count, const scalar *lanes) {
  (accessed_buffer(op)->op ? store_array : store_global)(writer, op, first, count, lanes);
}
