/* Which operands these ops read, and which reads and writes cannot clash. Two kinds of pair never touch each
 * other's elements:
 *
 *   linalg.generic ins(%t) outs(%t), by one map      each point reads the element that it then writes
 *
 *   %s = tensor.extract_slice %t[%i]                 the write to %s lies in the part of %t that
 *   %r = ... outs(%s)                                insert_slice does not read, and insert_slice
 *   tensor.insert_slice %r into %t[%i]               writes what is there already
 */
#include "midend/ir/access.h"
#include "midend/ir/functions.h"
#include "midend/mlir/buffer/bufferize.h"
#include "midend/mlir/linalg.h"

enum { MAX_BRANCH_DEPTH = 12 };

static bool overwrites_whole(const ir_op *insertion) {
  dim_list sizes = mixed_exprs(insertion, LIST_SIZES), steps = mixed_exprs(insertion, LIST_STRIDES);
  for (int i = 0; i < sizes.count; i++)
    if (sizes.at[i] != slice_whole(insertion)->type->dims[i] || !expr_is(steps.at[i], 1)) return false;
  return true;
}

bool upstream_use_is_read(const ir_use *use) {
  const ir_op *op = use->op;
  if (op->opcode == OP_GENERIC) return linalg_reads_operand(op, (int)(use - op->operands));
  if (op->opcode == OP_INSERT_SLICE) return use == op->operands || !overwrites_whole(op);
  return op->opcode == OP_MATERIALIZE ? use == op->operands : op->opcode != OP_TENSOR_DIM;
}

ir_value *operand_returned_as(const ir_value *result, bool may_be_view) {
  const ir_block *callee = callee_of(result->op)->regions[0];
  ir_value *returned = ir_operand(callee->last, result->position);
  ir_value *whole = may_be_view ? storage_of(returned) : without_reshapes(returned);
  if (may_be_view || have_same_dims(whole->type, returned->type)) returned = whole;
  return returned->block == callee ? ir_operand(result->op, returned->position) : NULL;
}

/* The tensor in whose place `tensor` lies, unless it has a buffer of its own; or NULL. */
static const ir_value *predecessor(const ir_value *tensor) {
  if (!tensor->op) return initial_value_of(tensor);
  if (tensor->op->opcode == OP_CALL) return operand_returned_as(tensor, false);
  return is_shape_cast(tensor->op) ? ir_operand(tensor->op, 0) : destination_of(tensor);
}

/* Whether two tensors lie element for element in one place, if they overlap at all. */
static bool share_place(const ir_value *tensor, const ir_value *other, int depth) {
  if (tensor == other) return true;
  while (predecessor(tensor)) tensor = predecessor(tensor);
  while (predecessor(other)) other = predecessor(other);
  if (tensor == other || depth == MAX_BRANCH_DEPTH) return tensor == other;
  ir_value *sides[2];
  bool is_chosen = ir_defined_by(tensor, OP_IF) && (!ir_defined_by(other, OP_IF) || tensor->id > other->id);
  if (is_chosen || ir_defined_by(other, OP_IF)) {
    incoming_values(is_chosen ? tensor : other, sides);
    return share_place(sides[0], is_chosen ? other : tensor, depth + 1) &&
           share_place(sides[1], is_chosen ? other : tensor, depth + 1);
  }
  if (ir_defined_by(tensor, OP_EMPTY) && ir_defined_by(other, OP_EMPTY)) return true;
  return ir_defined_by(tensor, OP_EXTRACT_SLICE) && ir_defined_by(other, OP_EXTRACT_SLICE) &&
         tensor->type->rank == other->type->rank && slices_match(tensor->op, other->op) &&
         share_place(ir_operand(tensor->op, 0), ir_operand(other->op, 0), depth + 1);
}

/* Whether `tensor` lies in the part that `insertion` overwrites, if it is in that buffer at all. */
static bool lies_in_part(const ir_value *tensor, const ir_op *insertion, int depth) {
  for (;;) {
    const ir_op *op = tensor->op;
    if (op && op->opcode == OP_EXTRACT_SLICE && slices_match(op, insertion) &&
        share_place(slice_whole(op), slice_whole(insertion), 0))
      return true;
    if (op && op->opcode == OP_IF)
      return depth < MAX_BRANCH_DEPTH &&
             lies_in_part(ir_operand(op->regions[0]->last, tensor->position), insertion, depth + 1) &&
             lies_in_part(ir_operand(op->regions[1]->last, tensor->position), insertion, depth + 1);
    const ir_value *earlier = op && ir_has_trait(op, TRAIT_VIEW) ? ir_operand(op, 0) : predecessor(tensor);
    if (op && op->opcode == OP_CALL) earlier = operand_returned_as(tensor, true);
    if (!earlier || earlier->type->kind != TYPE_TENSOR) return false;
    tensor = earlier;
  }
}

/* The insert_slice whose destination `use` is, if it overwrites the same part each time round `loop`. */
static const ir_op *insertion_at(const ir_use *use, const ir_op *loop) {
  const ir_op *op = use->op;
  if (op->opcode != OP_INSERT_SLICE || use != &op->operands[1]) return NULL;
  for (int i = 2; loop && i < op->operand_count; i++)
    if (ir_is_inside(ir_operand(op, i), loop)) return NULL;
  return op;
}

static bool keep_to_their_parts(const ir_use *read, const ir_use *write, const ir_op *loop) {
  const ir_op *reader = insertion_at(read, loop), *writer = insertion_at(write, loop);
  if (reader && lies_in_part(write->value, reader, 0)) return true;
  return writer && !loop && read->value == ir_operand(writer, 0) && lies_in_part(read->value, writer, 0);
}

bool upstream_keeps_apart(const ir_use *read, const ir_use *write, const ir_op *loop) {
  const ir_op *op = write->op;
  const int own = (int)(write - op->operands);
  if (keep_to_their_parts(read, write, loop)) return true;
  if (loop || read->op != op || !share_place(read->value, write->value, 0)) return false;
  if (op->opcode != OP_GENERIC) return op->opcode == OP_MATERIALIZE;
  return linalg_map(op, (int)(read - op->operands)) == linalg_map(op, own) &&
         linalg_map(op, own)->count == linalg_rank(op) && linalg_covers_output(op, own);
}
