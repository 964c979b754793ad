/* What holds of the ops through which a producer feeds groups of subgroups: see docs/reference/ir.md. */
#include "midend/ir/verify.h"

enum { MAX_MAP_RANK = 5, FRAGMENT_REGISTERS = 4 };

/* Operands, taken from left to right. */
typedef struct cursor {
  const ir_op *op;
  int at;
} cursor;

static const ir_type *next_type(const cursor *c) {
  return c->at < c->op->operand_count ? ir_operand(c->op, c->at)->type : NULL;
}

static bool take_scalar(cursor *c, ir_element element) {
  const ir_type *type = next_type(c);
  if (!type || type->kind != TYPE_SCALAR || type->element != element) return false;
  c->at++;
  return true;
}

static bool take_indices(cursor *c, int count) {
  for (int i = 0; i < count; i++)
    if (!take_scalar(c, ELEMENT_INDEX)) return false;
  return true;
}

/* A buffer of the kernel's own, with its indices. */
static const ir_op *take_buffer(cursor *c, ir_element element) {
  const ir_type *type = next_type(c);
  if (!type || type->kind != TYPE_MEMREF || type->element != element) return NULL;
  const ir_op *allocation = ir_defined_by(ir_operand(c->op, c->at++), OP_ALLOC);
  return take_indices(c, type->rank) ? allocation : NULL;
}

static bool is_tile_element(ir_element element) {
  return element == ELEMENT_I8 || element_bits(element) == 16;
}

static int64_t take_tile(cursor *c, ir_element element) {
  const ir_op *allocation = is_tile_element(element) ? take_buffer(c, element) : NULL;
  const int64_t swizzle = allocation ? ir_get_int(allocation, KEY_SWIZZLE, 0) : 0;
  return swizzle & (swizzle - 1) || swizzle > 128 ? 0 : swizzle;
}

static const char *verify_barrier_op(const ir_op *op) {
  cursor c = {op, 0};
  if (!take_buffer(&c, ELEMENT_I64)) return "it needs a shared buffer of i64 and its indices";
  if (op->opcode == OP_BARRIER_ARRIVE && !take_scalar(&c, ELEMENT_I1))
    return "its barrier must be followed by an i1";
  if (op->opcode == OP_BARRIER_ARRIVE && !ir_get_attr(op, KEY_BYTES)) take_indices(&c, 1);
  if (op->opcode == OP_BARRIER_WAIT && !take_indices(&c, 1)) return "its last operand must be an index";
  return next_type(&c) ? "it has too many operands" : NULL;
}

static const char *verify_map(const ir_op *op) {
  const ir_op *kernel = ir_parent(op);
  if (!kernel || kernel->opcode != OP_KERNEL) return "it must stand directly in a kernel";
  const ir_block *body = kernel->regions[0];
  const int64_t argument = ir_get_int(op, KEY_ARGUMENT, 0), swizzle = ir_get_int(op, KEY_SWIZZLE, 0);
  const ir_type *buffer = argument < body->argument_count ? body->arguments[argument]->type : NULL;
  if (!buffer || buffer->kind != TYPE_MEMREF || !is_tile_element(buffer->element))
    return "'argument' must be a buffer of 8-bit or 16-bit elements";
  const ir_attr *box = ir_get_attr(op, KEY_BOX);
  if (box->count < 1 || box->count > MAX_MAP_RANK || ir_get_attr(op, KEY_EXTENTS)->count != box->count ||
      ir_get_attr(op, KEY_STRIDES)->count != box->count - 1)
    return "it needs 1 to 5 sizes in 'box', as many 'extents', and one fewer 'strides'";
  if (swizzle & (swizzle - 1) || box->items[0]->integer * element_bytes(buffer->element) != swizzle)
    return "a line of its box must be as long as 'swizzle', which is 32, 64 or 128 bytes";
  return op->results[0]->type == ir_scalar_type(op->context, ELEMENT_I64) ? NULL
                                                                          : "its result must be an i64";
}

static const char *verify_tensor_copy(const ir_op *op) {
  cursor c = {op, 0};
  const int64_t swizzle = next_type(&c) ? take_tile(&c, next_type(&c)->element) : 0;
  if (!swizzle && op->opcode == OP_TENSOR_STORE) return "it needs a swizzled tile, with its indices";
  if (!swizzle || (op->opcode == OP_TENSOR_COPY && !take_buffer(&c, ELEMENT_I64)))
    return "it needs a swizzled tile and a barrier, with their indices";
  const ir_op *map = next_type(&c) ? ir_defined_by(ir_operand(op, c.at++), OP_TENSOR_MAP) : NULL;
  if (!map || ir_get_int(map, KEY_SWIZZLE, 0) != swizzle)
    return "it needs a tw.tensor_map with its tile's swizzle";
  const ir_attr *box = ir_get_attr(map, KEY_BOX);
  return box && take_indices(&c, box->count) && !next_type(&c) ? NULL
                                                               : "it needs one index per axis of its map";
}

static bool take_fragment(cursor *c, ir_element element) {
  for (int i = 0; i < FRAGMENT_REGISTERS; i++, c->at++)
    if (!next_type(c) || !is_matrix_register(next_type(c)) || next_type(c)->element != element) return false;
  return true;
}

static const char *verify_product(const ir_op *op) {
  const ir_attr *shape = ir_get_attr(op, KEY_SHAPE);
  if (shape->count != 3 || ir_get_attr(op, KEY_PANELS)->count != 2)
    return "'shape' must be [m, n, k], and 'panels' [A, B]";
  cursor c = {op, 0};
  const ir_element element = next_type(&c) ? next_type(&c)->element : ELEMENT_F32;
  if (!take_tile(&c, element) || !next_type(&c) ||
      !(next_type(&c)->kind == TYPE_MEMREF ? take_tile(&c, element) != 0 : take_fragment(&c, element)))
    return "it needs a swizzled tile of B, then one of A or its registers";
  const ir_element sum = op->result_count ? op->results[0]->type->element : ELEMENT_F32;
  if (!has_matrix_types(op, element, sum)) return MATRIX_TYPES_RULE;
  const bool adds = next_type(&c);
  bool matches = op->result_count * 2 == shape->items[1]->integer;
  for (int i = 0; matches && i < op->result_count; i++)
    matches = op->results[i]->type == ir_scalar_type(op->context, sum) && (!adds || take_scalar(&c, sum));
  return matches && !next_type(&c) ? NULL : "it gives n / 2 sums, and takes as many or none";
}

static const char *verify_passage(const ir_op *op) {
  bool matches = op->operand_count == op->result_count;
  for (int i = 0; matches && i < op->result_count; i++)
    matches = is_matrix_register(op->results[i]->type) && op->results[i]->type == ir_operand(op, i)->type;
  return matches ? NULL : "it gives each of its operands back, and each must be a register of 32 bits";
}

const char *ir_verify_crew_op(const ir_op *op) {
  switch (op->opcode) {
  case OP_BARRIER_INIT:
  case OP_BARRIER_ARRIVE:
  case OP_BARRIER_WAIT:
  case OP_ASYNC_ARRIVE: return verify_barrier_op(op);
  case OP_TENSOR_MAP: return verify_map(op);
  case OP_TENSOR_STORE:
  case OP_TENSOR_COPY: return verify_tensor_copy(op);
  case OP_GROUP_MMA: return verify_product(op);
  case OP_GROUP_FENCE:
  case OP_GROUP_WAIT: return verify_passage(op);
  case OP_SET_REGISTERS: return ir_get_int(op, KEY_TO, 0) % 8 ? "'to' must be a multiple of 8" : NULL;
  default: return NULL;
  }
}
