#include "midend/ir/work.h"

#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/index.h"

static const expr *trip_count(const ir_op *loop) {
  if (ir_get_attr(loop, KEY_STOPS)) return ir_int(loop->context, 1);
  const expr *lower = index_expr(ir_operand(loop, 0)), *upper = index_expr(ir_operand(loop, 1));
  const expr *trips = expr_ceil_div(expr_sub(upper, lower), index_expr(ir_operand(loop, 2)));
  return expr_has_values(trips) ? ir_int(loop->context, 1) : expr_max_int(trips, 0);
}

/* A reduction in a map's body is computed once for all the indices that it ignores. */
static const expr *reduce_run_count(const ir_op *reduce) {
  if (ir_parent(reduce)->opcode != OP_MAP) return region_run_count(reduce->block);
  const expr *extents[IR_MAX_RANK], *count = ir_int(reduce->context, 1);
  int rank = core_extents(reduce->block, extents);
  for (int i = 0; i < rank; i++)
    if (value_depends_on(reduce->results[0], reduce->block->arguments[i]))
      count = expr_mul(count, extents[i]);
  return count;
}

const expr *region_run_count(const ir_block *region) {
  const ir_op *op = region->parent;
  const expr *extents[IR_MAX_RANK];
  int rank = core_extents(region, extents);
  const expr *points = expr_product(&op->context->exprs, extents, rank);
  if (ir_has_trait(op, TRAIT_CORE)) return points;
  if (op->opcode == OP_REDUCE) return expr_mul(points, reduce_run_count(op));
  return expr_mul(op->opcode == OP_FOR ? trip_count(op) : points, region_run_count(op->block));
}

static const expr *sum_work(const ir_op *op, int region, dim_group summed) {
  return expr_mul_int(expr_mul(region_run_count(op->regions[region]), core_group_size(op, summed)), 2);
}

const expr *core_op_work(const ir_op *op, unsigned traits) {
  const expr *work = ir_int(op->context, 0);
  if (op->opcode == OP_JOINED) {
    IR_FOR_EACH_OP (member, op->regions[0]) work = expr_add(work, core_op_work(member, traits));
    return work;
  }
  if (op->opcode == OP_CONTRACT) work = sum_work(op, CONTRACT_EPILOGUE, GROUP_DEPTH);
  if (op->opcode == OP_ATTENTION) {
    work = sum_work(op, ATTENTION_SCORE, GROUP_DEPTH);
    work = expr_add(work, sum_work(op, ATTENTION_EPILOGUE, GROUP_KEYS));
  }
  IR_WALK (owner, op)
    for (int r = 0; r < owner->region_count; r++) {
      int64_t count = owner->opcode == OP_REDUCE && ir_info(reduce_combiner(owner))->traits & traits;
      IR_FOR_EACH_OP (nested, owner->regions[r]) count += ir_has_trait(nested, traits);
      if (count) work = expr_add(work, expr_mul_int(region_run_count(owner->regions[r]), count));
    }
  return work;
}
