/* A window over a padded tensor with short rows, such as an image's first convolution, would test its edges
 * for every few elements that it reads. With few columns, gathering the windows costs as much as the
 * products. Either way one padded copy is cheaper.
 *
 *   lhs { if (0 <= %y + %i - 1 < 224 and ...) x[%c, %y + %i - 1, ...] else 0 }
 * becomes
 *   %p : tensor<3x226x226> = tw.map (%c, %y, %x) { if (0 <= %y - 1 < 224 and ...) x[%c, %y - 1, ...] else 0 }
 *   lhs { p[%c, %y + %i, ...] }
 */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/schedule.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/stage_windows.h"

enum { SHORT_RUN = 16, FEW_COLUMNS = 32, MIN_REUSE = 2, MIN_READS = 1 << 16 };

typedef struct padded_read {
  const ir_type *type;
  const expr *indices[IR_MAX_RANK];

} padded_read;

/* Whether the condition is a conjunction of tests of the read's own bounds. */
static bool tests_bounds(const padded_read *read, ir_value *condition) {
  const ir_op *op = condition->op;
  if (ir_defined_by(condition, OP_ANDI))
    return tests_bounds(read, ir_operand(op, 0)) && tests_bounds(read, ir_operand(op, 1));
  if (!ir_defined_by(condition, OP_CMPI) || ir_get_int(op, KEY_PREDICATE, CMPI_EQ) != CMPI_SLT ||
      ir_operand(op, 0)->type->element != ELEMENT_INDEX)
    return false;
  const expr *room = expr_sub(index_expr(ir_operand(op, 1)), index_expr(ir_operand(op, 0)));
  for (int i = 0; i < read->type->rank; i++) {
    if (room == expr_add_int(read->indices[i], 1) || room == expr_sub(read->type->dims[i], read->indices[i]))
      return true;
  }
  return false;
}

/* The values of an index that grows with each of the region's, at the first point and the last. */
static bool find_reach(const ir_block *region, const expr *index, const expr **out_first,
                       const expr **out_last) {
  const expr *extents[IR_MAX_RANK];
  *out_first = *out_last = index;
  for (int i = core_extents(region, extents) - 1; i >= 0; i--) {
    const expr *variable = index_expr(region->arguments[i]), *stride = expr_stride(index, variable);
    if (!stride || !expr_is_constant(stride) || stride->constant < 0) return false;
    *out_first = expr_replace(*out_first, variable, ir_int(region->parent->context, 0));
    *out_last = expr_replace(*out_last, variable, expr_add_int(extents[i], -1));
  }
  return expr_is_constant(*out_first);
}

static ir_value *build_padded(ir_op *op, ir_value *source, const expr *const *firsts, const expr *const *dims,
                              double fill) {
  ir_builder b = builder_before(op);
  const expr *indices[IR_MAX_RANK];
  begin_map(&b, dims, source->type->rank, indices);
  ir_value *is_inside = build_bool(&b, true);
  for (int i = 0; i < source->type->rank; i++) {
    indices[i] = expr_add(indices[i], firsts[i]);
    is_inside = build_and(&b, is_inside, build_less(&b, ir_int(b.context, -1), indices[i]));
    is_inside = build_and(&b, is_inside, build_less(&b, indices[i], source->type->dims[i]));
  }
  begin_if(&b, is_inside);
  ir_value *element = build_load(&b, source, indices);
  begin_else(&b, &element, 1);
  return end_map(&b, end_region_yielding(&b, build_float(&b, element->type, fill)));
}

static void stage(ir_op *op) {
  ir_block *lhs = op->regions[CONTRACT_LHS];
  const ir_op *branch = ir_defined_by(ir_operand(lhs->last, 0), OP_IF);
  const ir_op *extract = branch ? ir_defined_by(ir_operand(branch->regions[0]->last, 0), OP_EXTRACT) : NULL;
  const expr *extents[IR_MAX_RANK], *firsts[IR_MAX_RANK], *dims[IR_MAX_RANK];
  int count = core_extents(lhs, extents);
  double fill = 0;
  core_space space = core_space_of(op);
  bool has_few_columns = dim_list_product(op->context, &space.groups[GROUP_COLUMNS])->max <= FEW_COLUMNS;
  if (!extract || branch->result_count != 1 || (extents[count - 1]->max >= SHORT_RUN && !has_few_columns) ||
      region_facts_of(lhs).reads != 1 || !ir_match_float(ir_operand(branch->regions[1]->last, 0), &fill))
    return;
  padded_read read = {.type = access_target(extract)->type};
  access_indices(extract, read.indices);
  if (!tests_bounds(&read, ir_operand(branch, 0))) return;
  for (int i = 0; i < read.type->rank; i++) {
    const expr *last = NULL;
    if (!find_reach(lhs, read.indices[i], &firsts[i], &last)) return;
    dims[i] = expr_max_int(expr_add_int(expr_sub(last, firsts[i]), 1), 0);
    read.indices[i] = expr_sub(read.indices[i], firsts[i]);
  }
  expr_pool *pool = &op->context->exprs;
  int64_t reads = expr_estimate(expr_product(pool, extents, count));
  if (reads < MIN_READS || reads < MIN_REUSE * expr_estimate(expr_product(pool, dims, read.type->rank)))
    return;

  ir_value *padded = build_padded(op, access_target(extract), firsts, dims, fill);
  inherit_schedule(padded->op, op);
  ir_builder b = core_reopen_region(lhs);
  ir_value *element = build_load(&b, padded, read.indices);
  end_region_with(&b, &element, 1);
}

void stage_padding(ir_op *module, const pass_options *options) {
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->opcode != OP_CONTRACT) continue;
    if (options->target->max_threads > 1)
      stage_windows(*op, options);
    else
      stage(*op);
  }
}
