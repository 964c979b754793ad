/* A write spoils a read if it can run between the definition of the tensor and that read, and touch an
 * element that the read needs. Two kinds of pair never touch each other's elements:
 *
 *   linalg.generic ins(%t) outs(%t), by one map      each point reads the element that it then writes
 *
 *   %s = tensor.extract_slice %t[%i]                 the write to %s lies in the part of %t that
 *   %r = ... outs(%s)                                insert_slice does not read, and insert_slice
 *   tensor.insert_slice %r into %t[%i]               writes what is there already
 */
#include "midend/buffer/interference.h"

#include "midend/buffer/in_place.h"
#include "midend/ir/access.h"
#include "midend/ir/functions.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/linalg.h"
#include "midend/ir/views.h"

enum { MAX_BRANCH_DEPTH = 12 };

bool is_control_flow(const ir_op *op) { return is_loop(op) || op->opcode == OP_IF || is_host_flow(op); }

bool use_is_read(const ir_use *use) {
  const ir_op *op = use->op;
  if (op->opcode == OP_GENERIC) return linalg_reads_operand(op, (int)(use - op->operands));
  if (ir_has_trait(op, TRAIT_CORE)) return core_updates(op);
  if (op->opcode == OP_MATERIALIZE) return use == op->operands;
  return op->opcode != OP_WRITE && op->opcode != OP_TENSOR_DIM;
}

static bool comes_before(const ir_op *op, const ir_op *other) {
  while (op && op != other) op = op->next;
  return op != NULL;
}

bool reads_only_where_it_writes(const ir_value *result, const ir_value *tensor) {
  const ir_op *op = result->op, *write = core_only_write(result);
  IR_WALK (read, op) {
    if (read->opcode != OP_EXTRACT || access_target(read) != tensor) continue;
    /* Under a condition or in a loop, other points may read the element that one writes. */
    if (!write || write->block != core_epilogue(op) || core_updates(op)) return false;
    if (ir_enclosing(read, OP_REDUCE) || !comes_before(ir_ancestor_in(read, write->block), write))
      return false;
    if (access_offset(read) != access_offset(write)) return false;
  }
  return true;
}

static bool is_within(const ir_op *op, const ir_op *outer) {
  return op != outer && ir_ancestor_in(op, outer->block) == outer;
}

const ir_op *loop_repeating(const ir_op *op, const ir_op *other, const ir_value *value) {
  const ir_op *found = NULL;
  for (const ir_op *outer = ir_parent(op); outer->opcode != OP_FUNC; outer = ir_parent(outer))
    if ((is_loop(outer) || outer->opcode == OP_LOOP) && is_within(other, outer) &&
        !ir_is_inside(value, outer))
      found = outer;
  return found;
}

static bool are_on_different_sides(const ir_op *first, const ir_op *second) {
  for (; ir_parent(first); first = ir_parent(first)) {
    const ir_op *branch = ir_parent(first);
    if ((branch->opcode == OP_IF || branch->opcode == OP_BRANCH) && first->block == branch->regions[0] &&
        ir_ancestor_in(second, branch->regions[1]))
      return true;
  }
  return false;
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

static bool is_point_for_point(const ir_use *read, const ir_use *write) {
  const ir_op *op = write->op;
  int own = (int)(write - op->operands);
  if (ir_has_trait(op, TRAIT_CORE))
    return read->op != op && read->value == write->value &&
           reads_only_where_it_writes(op->results[own], read->value);
  if (read->op != op || !share_place(read->value, write->value, 0)) return false;
  if (op->opcode != OP_GENERIC) return op->opcode == OP_MATERIALIZE;
  return linalg_map(op, (int)(read - op->operands)) == linalg_map(op, own) &&
         linalg_map(op, own)->count == linalg_rank(op) && linalg_covers_output(op, own);
}

static bool follows_definition(const tensor_access *read, const tensor_access *write, bool gives_it) {
  const ir_value *tensor = read->use->value;
  if (!tensor->op) return ir_ancestor_in(write->at, tensor->block);
  return write->at == tensor->op ? !gives_it : !is_within(write->at, tensor->op);
}

clash clash_of(const tensor_access *read, const tensor_access *write, bool gives_it) {
  if (write->step < read->defined) return NO_CLASH;
  const ir_op *loop = loop_repeating(read->at, write->at, read->use->value);
  if (!loop &&
      (read->step < write->step || read->use == write->use || are_on_different_sides(write->at, read->at) ||
       (read->at == write->at && is_point_for_point(read->use, write->use))))
    return NO_CLASH;
  if (!follows_definition(read, write, gives_it) || keep_to_their_parts(read->use, write->use, loop))
    return NO_CLASH;
  return read->step > write->step ? READS_LATER : loop ? READS_NEXT_ITERATION : READS_MEANWHILE;
}
