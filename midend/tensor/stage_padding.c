/* A window over a padded tensor with short rows, such as an image's first convolution, would test its edges
 * for every few elements that it reads. With few columns, gathering the windows costs as much as the
 * products. Either way one padded copy is cheaper.
 *
 *   lhs { if (0 <= %y + %i - 1 < 224 and ...) x[%c, %y + %i - 1, ...] else 0 }
 * becomes
 *   %p : tensor<3x226x226> = tw.map (%c, %y, %x) { if (0 <= %y - 1 < 224 and ...) x[%c, %y - 1, ...] else 0 }
 *   lhs { p[%c, %y + %i, ...] }
 */
#include "midend/tensor/narrow/choose_products.h"
#include "midend/tensor/operand_copy.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/stage_windows.h"

enum { SHORT_RUN = 16, FEW_COLUMNS = 32, MIN_REUSE = 2, MIN_READS = 1 << 16 };

static void stage(ir_op *op) {
  ir_block *lhs = op->regions[CONTRACT_LHS];
  const ir_op *branch = ir_defined_by(region_yield(lhs), OP_IF);
  const expr *extents[IR_MAX_RANK];
  const int count = core_extents(lhs, extents);
  const bool has_few_columns = core_group_size(op, GROUP_COLUMNS)->max <= FEW_COLUMNS;
  operand_copy copy;
  if (!branch || (extents[count - 1]->max >= SHORT_RUN && !has_few_columns) ||
      !plan_window_copy(lhs, region_yield(lhs), extents[count - 1], &copy))
    return;
  const int64_t reads = expr_estimate(expr_product(&op->context->exprs, extents, count));
  if (reads < MIN_READS || reads < MIN_REUSE * expr_estimate(dim_list_product(op->context, &copy.dims)))
    return;

  ir_value *padded = build_operand_copy(&copy);
  ir_builder b = core_reopen_region(lhs);
  ir_value *element = build_load(&b, padded, copy.indices.at);
  end_region_with(&b, &element, 1);
}

void stage_padding(ir_op *module, const pass_options *options) {
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->opcode != OP_CONTRACT) continue;
    if (options->target->is_cooperative)
      stage_windows(*op, options);
    else if (!may_multiply_narrow(*op, options))
      stage(*op);
  }
}
