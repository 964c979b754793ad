/* A write spoils a read if it can run between the definition of the tensor and that read, and touch an
 * element that the read needs. */
#include "midend/buffer/interference.h"

#include "midend/buffer/in_place.h"
#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/upstream.h"

bool is_control_flow(const ir_op *op) { return is_loop(op) || op->opcode == OP_IF || is_host_flow(op); }

bool use_is_read(const ir_use *use) {
  const ir_op *op = use->op;
  if (ir_is_upstream(op)) return upstream_use_is_read(use);
  return ir_has_trait(op, TRAIT_CORE) ? core_updates(op) : op->opcode != OP_WRITE;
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

static bool is_point_for_point(const ir_use *read, const ir_use *write) {
  const ir_op *op = write->op;
  return ir_has_trait(op, TRAIT_CORE) && read->op != op && read->value == write->value &&
         reads_only_where_it_writes(op->results[write - op->operands], read->value);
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
  if (!follows_definition(read, write, gives_it) || upstream_keeps_apart(read->use, write->use, loop))
    return NO_CLASH;
  return read->step > write->step ? READS_LATER : loop ? READS_NEXT_ITERATION : READS_MEANWHILE;
}
