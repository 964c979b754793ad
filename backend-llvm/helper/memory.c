/* Allocations, addresses, loads and stores. A buffer is a bare pointer to its first element. */
#include "backend-llvm/helper/translate.h"

enum {
  CPU_PRIVATE_ALIGNMENT = 64,
  GPU_PRIVATE_ALIGNMENT = 16,
  MAX_DISPLACED_ELEMENTS = 1 << 24,
  MAX_SUM_DEPTH = 4
};

static LLVMTypeRef memory_type(const translator *t, ir_element element, int lanes) {
  if (element == ELEMENT_I1) element = ELEMENT_I8;
  if (element == ELEMENT_INDEX) element = ELEMENT_I64;
  return value_type(t, ir_vector_type(t->kernel->context, element, lanes));
}

static LLVMValueRef to_memory(const translator *t, const ir_value *value) {
  const ir_type *type = value->type;
  if (element_is_float(type->element)) return value_of(t, value);
  return LLVMBuildIntCast2(t->builder, value_of(t, value), memory_type(t, type->element, type->lanes),
                           type->element != ELEMENT_I1, "");
}

static LLVMValueRef from_memory(const translator *t, LLVMValueRef stored, const ir_type *type) {
  if (type->element == ELEMENT_I1)
    return LLVMBuildICmp(t->builder, LLVMIntNE, stored, LLVMConstNull(LLVMTypeOf(stored)), "");
  return LLVMBuildTruncOrBitCast(t->builder, stored, value_type(t, type), "");
}

static LLVMValueRef advance(const translator *t, LLVMValueRef pointer, ir_element element,
                            LLVMValueRef count) {
  return LLVMBuildGEP2(t->builder, memory_type(t, element, 1), pointer, &count, 1, "");
}

/* Takes the constant out of `x + constant`, so that accesses which differ only in it share one pointer. */
static const ir_value *strip_constant(const ir_value *index, int64_t *out_constant) {
  const ir_op *sum = ir_defined_by(index, OP_ADDI);
  for (int side = 0; sum && side < 2; side++) {
    int64_t term;
    if (!ir_match_int(ir_operand(sum, side), &term) || term < -MAX_DISPLACED_ELEMENTS ||
        term > MAX_DISPLACED_ELEMENTS)
      continue;
    *out_constant = term;
    return ir_operand(sum, 1 - side);
  }
  *out_constant = 0;
  return index;
}

/* Steps `*pointer`, before the loop, by the terms of `index` that the loop does not change. Returns the sum
 * of the others, or NULL. Accesses then share that sum as their index register, which is all that LLVM's loop
 * strength reduction achieves on these loops, at up to three times the cost of the rest of code generation.
 */
static LLVMValueRef hoist_terms(const translator *t, const ir_value *index, ir_element element,
                                LLVMValueRef *pointer, int depth) {
  if (!ir_is_inside(index, t->innermost_loop)) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(t->builder);
    LLVMPositionBuilderBefore(t->builder, t->before_loop);
    *pointer = advance(t, *pointer, element, value_of(t, index));
    LLVMPositionBuilderAtEnd(t->builder, current);
    return NULL;
  }
  const ir_op *sum = ir_defined_by(index, OP_ADDI);
  if (!sum || depth == MAX_SUM_DEPTH) return value_of(t, index);
  LLVMValueRef left = hoist_terms(t, ir_operand(sum, 0), element, pointer, depth + 1);
  LLVMValueRef right = hoist_terms(t, ir_operand(sum, 1), element, pointer, depth + 1);
  return left && right ? LLVMBuildAdd(t->builder, left, right, "") : left ? left : right;
}

bool is_only_displacement(const translator *t, const ir_op *op) {
  int64_t displacement;
  if (t->is_gpu || op->opcode != OP_ADDI || strip_constant(op->results[0], &displacement) == op->results[0])
    return false;
  IR_FOR_EACH_USE (use, op->results[0]) {
    const ir_opcode user = use->op->opcode;
    const bool is_access = user == OP_LOAD || user == OP_STORE || user == OP_VECTOR_LOAD ||
                           user == OP_VECTOR_STORE || user == OP_PREFETCH;
    if (!is_access || use - use->op->operands != ir_info(user)->target + 1) return false;
  }
  return true;
}

static LLVMValueRef element_address(const translator *t, const ir_value *buffer, const ir_value *index) {
  /* A tile's accesses have a few bases between them. */
  const void *const key[] = {LLVMGetInsertBlock(t->builder), buffer, index};
  LLVMValueRef pointer = t->is_gpu ? NULL : map_get_bytes(t->addresses, key, sizeof key);
  if (pointer) return pointer;
  pointer = value_of(t, buffer);
  LLVMValueRef offset = value_of(t, index);
  ir_element element = buffer->type->element;
  if (!t->is_gpu && t->innermost_loop && !ir_is_inside(buffer, t->innermost_loop))
    offset = hoist_terms(t, index, element, &pointer, 0);
  if (offset) pointer = advance(t, pointer, element, offset);
  map_put_bytes(t->addresses, key, sizeof key, pointer);
  return pointer;
}

/* The base is not marked as in bounds: without the displacement it may lie outside the buffer, as may the
 * whole address of a prefetch or of a masked access. */
split_address tile_address_of(const translator *t, const ir_op *op, int position) {
  const ir_type *buffer = ir_operand(op, position)->type;
  if (buffer->rank != 1)
    ir_fail(op, TW_INTERNAL_ERROR, "%s has a buffer of rank %d", ir_op_name(op), buffer->rank);
  int64_t elements;
  const ir_value *index = strip_constant(ir_operand(op, position + 1), &elements);
  return (split_address){element_address(t, ir_operand(op, position), index),
                         elements * element_bytes(buffer->element)};
}

int swizzle_of(const ir_value *buffer) {
  return buffer->op ? (int)ir_get_int(buffer->op, KEY_SWIZZLE, 0) : 0;
}

/* Takes `y * constant` out of `x + y * constant`, where that is a multiple of `period`, as a stage's start
 * is. `out_term` is otherwise NULL. */
static const ir_value *strip_periods(const ir_value *index, int64_t period, const ir_value **out_term) {
  const ir_op *sum = ir_defined_by(index, OP_ADDI);
  for (int side = 1; sum && side >= 0; side--) {
    const ir_op *product = ir_defined_by(ir_operand(sum, side), OP_MULI);
    int64_t factor;
    if (!product || !ir_match_int(ir_operand(product, 1), &factor) || factor % period) continue;
    *out_term = product->results[0];
    return ir_operand(sum, 1 - side);
  }
  *out_term = NULL;
  return index;
}

/* A swizzle takes the bits of an offset from 7 up, or those of a longer line's number, and flips those from 4
 * up with them. Whole periods of it stay outside, so that a loop over stages need not swizzle again. */
split_address split_address_of(const translator *t, const ir_op *op, int position) {
  const ir_value *buffer = ir_operand(op, position);
  const int swizzle = swizzle_of(buffer), bytes = element_bytes(buffer->type->element);
  if (!swizzle) return tile_address_of(t, op, position);
  int64_t elements;
  const int64_t period = SWIZZLE_LINES * swizzle / bytes;
  const ir_value *periods, *index = strip_constant(ir_operand(op, position + 1), &elements);
  LLVMValueRef offset = value_of(t, strip_periods(index, period, &periods));
  const int64_t within = elements % period;
  offset = LLVMBuildAdd(t->builder, LLVMBuildTruncOrBitCast(t->builder, offset, int_type(t, 32), ""),
                        int_constant(t, 32, within), "");
  LLVMValueRef flips = LLVMBuildUDiv(
      t->builder, offset,
      int_constant(t, 32, (swizzle > WIDEST_SWIZZLE ? swizzle : WIDEST_SWIZZLE) / SWIZZLE_PIECE), "");
  flips = LLVMBuildAnd(
      t->builder, flips,
      int_constant(t, 32, ((swizzle < WIDEST_SWIZZLE ? swizzle : WIDEST_SWIZZLE) - SWIZZLE_PIECE) / bytes),
      "");
  LLVMValueRef base =
      advance(t, value_of(t, buffer), buffer->type->element, LLVMBuildXor(t->builder, offset, flips, ""));
  if (periods) base = advance(t, base, buffer->type->element, value_of(t, periods));
  return (split_address){base, (elements - within) * bytes};
}

LLVMValueRef address_of(const translator *t, const ir_op *op, int position) {
  split_address address = split_address_of(t, op, position);
  if (address.displacement == 0) return address.base;
  return advance(t, address.base, ELEMENT_I8, int_constant(t, 64, address.displacement));
}

static LLVMValueRef allocate(translator *t, const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  if (!ir_type_is_static(type)) ir_fail(op, TW_INTERNAL_ERROR, "a kernel's allocation has no constant size");
  uint64_t bytes = (uint64_t)ir_type_bytes(type)->constant;
  if (type->space == SPACE_PRIVATE || ir_get_int(op, KEY_PER_THREAD, 0)) {
    uint64_t count = bytes / (uint64_t)element_bytes(type->element);
    LLVMValueRef array =
        LLVMBuildAlloca(t->builder, LLVMArrayType2(memory_type(t, type->element, 1), count), "");
    LLVMSetAlignment(array, t->is_gpu ? GPU_PRIVATE_ALIGNMENT : CPU_PRIVATE_ALIGNMENT);
    return array;
  }
  const uint64_t alignment = swizzle_of(op->results[0]) && ir_get_attr(t->kernel, KEY_PERSISTENT)
                                 ? (uint64_t)SWIZZLE_LINES * WIDEST_SWIZZLE
                                 : t->shared_alignment;
  uint64_t offset = (t->shared_bytes + alignment - 1) / alignment * alignment;
  t->shared_bytes = offset + bytes;
  return advance(t, t->shared_memory, ELEMENT_I8, int_constant(t, 64, (int64_t)offset));
}

static const ir_value *buffer_of(const ir_op *op) { return ir_operand(op, ir_info(op->opcode)->target); }

static unsigned alignment_of(const ir_op *op) {
  return (unsigned)ir_get_int(op, KEY_ALIGNMENT, element_bytes(buffer_of(op)->type->element));
}

bool is_read_only(const translator *t, const ir_value *buffer) {
  const ir_attr *flags = ir_get_attr(t->kernel, KEY_CONSTANT);
  if (!flags) flags = ir_get_attr(t->kernel, KEY_READ_ONLY);
  return flags && buffer->block == t->kernel->regions[0] && buffer->position < flags->count &&
         flags->items[buffer->position]->integer;
}

/* NVPTX would move narrow elements one to a register, and then pack them. AArch64 would widen a word of them.
 */
static LLVMTypeRef transfer_type(const translator *t, const ir_op *op, const ir_type *type) {
  int element = element_bytes(type->element), bytes = element * type->lanes;
  if (element < 4 && (t->is_gpu ? bytes % 4 == 0 && alignment_of(op) >= 4 : bytes == 4))
    return in_lanes(int_type(t, 32), bytes / 4);
  return memory_type(t, type->element, type->lanes);
}

static LLVMValueRef load(const translator *t, const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  LLVMValueRef loaded = LLVMBuildLoad2(t->builder, transfer_type(t, op, type), address_of(t, op, 0), "");
  LLVMSetAlignment(loaded, alignment_of(op));
  if (is_read_only(t, buffer_of(op))) add_metadata(t, loaded, "invariant.load", NULL, 0);
  return from_memory(t, LLVMBuildBitCast(t->builder, loaded, memory_type(t, type->element, type->lanes), ""),
                     type);
}

static void store(const translator *t, const ir_op *op) {
  const ir_value *value = ir_operand(op, 0);
  LLVMValueRef stored =
      LLVMBuildBitCast(t->builder, to_memory(t, value), transfer_type(t, op, value->type), "");
  LLVMSetAlignment(LLVMBuildStore(t->builder, stored, address_of(t, op, 1)), alignment_of(op));
}

/* All four masked ops end in a mask and a vector: the one to store, or the one that fills inactive lanes. */
static LLVMValueRef masked_access(const translator *t, const ir_op *op, const char *intrinsic) {
  const ir_value *vector = ir_operand(op, op->operand_count - 1);
  LLVMValueRef data = to_memory(t, vector), address = address_of(t, op, 0);
  if (op->opcode == OP_GATHER || op->opcode == OP_SCATTER)
    address = advance(t, address, vector->type->element, operand_of(t, op, 2));
  bool is_load = op->result_count == 1;
  LLVMValueRef arguments[4];
  int count = 0;
  if (!is_load) arguments[count++] = data;
  arguments[count++] = address;
#if LLVM_VERSION_MAJOR < 22
  arguments[count++] = int_constant(t, 32, alignment_of(op));
#endif
  arguments[count++] = operand_of(t, op, op->operand_count - 2);
  if (is_load) arguments[count++] = data;
  LLVMValueRef call = call_intrinsic(
      t, intrinsic, (LLVMTypeRef[]){LLVMTypeOf(data), LLVMTypeOf(address), NULL}, arguments, count);
#if LLVM_VERSION_MAJOR >= 22
  add_attribute(t, call, is_load ? 1 : 2, "align", alignment_of(op));
#endif
  return is_load ? from_memory(t, call, vector->type) : NULL;
}

static void prefetch(const translator *t, const ir_op *op) {
  enum { FOR_READING = 0, INTO_DATA_CACHE = 1 };
  LLVMValueRef arguments[] = {address_of(t, op, 0), int_constant(t, 32, FOR_READING),
                              int_constant(t, 32, ir_get_int(op, KEY_LOCALITY, 3)),
                              int_constant(t, 32, INTO_DATA_CACHE)};
  call_intrinsic(t, "llvm.prefetch", (LLVMTypeRef[]){LLVMTypeOf(arguments[0]), NULL}, arguments, 4);
}

bool translate_memory(translator *t, const ir_op *op) {
  LLVMValueRef result = NULL;
  switch (op->opcode) {
  case OP_ALLOC: result = allocate(t, op); break;
  case OP_VIEW: result = advance(t, operand_of(t, op, 0), ELEMENT_I8, operand_of(t, op, 1)); break;
  case OP_LOAD:
  case OP_VECTOR_LOAD: result = load(t, op); break;
  case OP_STORE:
  case OP_VECTOR_STORE: store(t, op); break;
  case OP_MASKED_LOAD: result = masked_access(t, op, "llvm.masked.load"); break;
  case OP_MASKED_STORE: masked_access(t, op, "llvm.masked.store"); break;
  case OP_GATHER: result = masked_access(t, op, "llvm.masked.gather"); break;
  case OP_SCATTER: masked_access(t, op, "llvm.masked.scatter"); break;
  case OP_PREFETCH: prefetch(t, op); break;
  default: return false;
  }
  if (result) define_value(t, op->results[0], result);
  return true;
}
