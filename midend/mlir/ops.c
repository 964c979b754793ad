/* The table of these ops, and what the core asks about them beyond it. */
#include "midend/ir/op_shorthand.h"
#include "midend/mlir/affine.h"

const ir_op_info upstream_op_table[] = {
#define OP(opcode, ...) {OP_##opcode, __VA_ARGS__},
#include "midend/mlir/ops.def"
};
_Static_assert(COUNT_OF(upstream_op_table) == OP_COUNT - OP_FIRST_UPSTREAM, "OP_COUNT must count these ops");

static bool divides_by_value(const expr *e) {
  if ((e->kind == EXPR_DIV || e->kind == EXPR_MOD) && !expr_is_constant(e->operands[1])) return true;
  for (int i = 0; i < e->count; i++)
    if (divides_by_value(e->operands[i])) return true;
  return false;
}

static bool has_map_that_divides(const ir_op *op) {
  for (int which = 0; affine_map_keys(op->opcode)[which]; which++) {
    const ir_attr *results = affine_map_of(op, which).results;
    for (int i = 0; i < results->count; i++)
      if (divides_by_value(results->items[i]->expr)) return true;
  }
  return false;
}

unsigned upstream_traits(const ir_op *op) {
  const bool is_on_either = op->opcode == OP_GENERIC || op->opcode == OP_MATERIALIZE;
  for (int i = 0; is_on_either && i < op->operand_count; i++)
    if (ir_operand(op, i)->type->kind == TYPE_MEMREF) return READS | WRITES;
  return has_map_that_divides(op) ? MAY_FAULT : PURE;
}

ir_opcode upstream_terminator(const ir_block *region) {
  switch (region->parent->opcode) {
  case OP_GENERIC: return OP_LINALG_YIELD;
  case OP_AFFINE_FOR: return OP_AFFINE_YIELD;
  case OP_PAD: return OP_TENSOR_YIELD;
  default: return region == region->parent->regions[0] ? OP_CONDITION : OP_SCF_YIELD;
  }
}

bool upstream_loop_runs(const ir_op *loop) {
  return loop->opcode == OP_AFFINE_FOR && expr_is_less(affine_bound(loop, false), affine_bound(loop, true));
}
