/* A window over a padded tensor with short rows, such as an image's first convolution, would test its edges
 * for every few elements that it reads. With few columns, gathering the windows costs as much as the
 * products. Either way one padded copy is cheaper. Where choose-layouts has made a copy, that one is padded.
 * A large depthwise or pooling window over planes gets such a copy too.
 *
 *   lhs { if (0 <= %y + %i - 1 < 224 and ...) x[%c, %y + %i - 1, ...] else 0 }
 * becomes
 *   %p : tensor<3x226x226> = tw.map (%c, %y, %x) { if (0 <= %y - 1 < 224 and ...) x[%c, %y - 1, ...] else 0 }
 *   lhs { p[%c, %y + %i, ...] }
 */
#include "midend/ir/access.h"
#include "midend/tensor/narrow/choose_products.h"
#include "midend/tensor/operand_copy.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/stage_windows.h"

enum { SHORT_RUN = 16, FEW_COLUMNS = 32, MIN_REUSE = 2, MIN_READS = 1 << 16, MIN_SIDE = 5 };

/* The map that gives `read` its tensor, if that only rearranges another and has no other reader. */
static const ir_op *copy_behind(const ir_op *read) {
  const ir_value *tensor = access_target(read);
  if (!tensor->op || !pointwise_write(tensor->op) || !ir_has_one_use(tensor)) return NULL;
  const ir_op *source = ir_defined_by(ir_operand(pointwise_write(tensor->op), 0), OP_EXTRACT);
  return source && region_facts_of(tensor->op->regions[0]).reads == 1 ? tensor->op : NULL;
}

static void inline_copy(const ir_op *map, const ir_op *copy) {
  const ir_op_list ops = ir_collect((ir_op *)map);
  VEC_FOR_EACH (read, &ops) {
    if ((*read)->opcode != OP_EXTRACT || access_target(*read) != copy->results[0]) continue;
    const expr *indices[IR_MAX_RANK];
    access_indices(*read, indices);
    ir_builder b = builder_before(*read);
    ir_replace_op(*read, inline_element(&b, copy, indices));
  }
}

static void stage(ir_op *op) {
  ir_block *lhs = op->regions[CONTRACT_LHS];
  const ir_op *branch = ir_defined_by(region_yield(lhs), OP_IF);
  const expr *extents[IR_MAX_RANK];
  const int count = core_extents(lhs, extents);
  const bool has_few_columns = core_group_size(op, GROUP_COLUMNS)->max <= FEW_COLUMNS;
  operand_copy copy;
  if (!branch || !plan_window_copy(lhs, region_yield(lhs), extents[count - 1], &copy)) return;
  const ir_op *earlier = copy_behind(copy.read);
  if (extents[count - 1]->max >= SHORT_RUN && !has_few_columns && !earlier) return;
  const int64_t reads = expr_estimate(expr_product(&op->context->exprs, extents, count));
  if (reads < MIN_READS || reads < MIN_REUSE * expr_estimate(dim_list_product(op->context, &copy.dims)))
    return;

  ir_value *padded = build_operand_copy(&copy);
  if (earlier) inline_copy(padded->op, earlier);
  ir_builder b = core_reopen_region(lhs);
  ir_value *element = build_load(&b, padded, copy.indices.at);
  end_region_with(&b, &element, 1);
}

/* With channels first, each tap of a large window has a mask of its own, and they cost more than its sums. */
static void stage_planes(ir_op *map) {
  const ir_block *body = map->regions[0];
  const ir_op *read = largest_read(body);
  ir_op *branch = read ? ir_parent(read) : NULL;
  if (!branch || branch->opcode != OP_IF || branch->result_count != 1 || core_updates(map)) return;
  const ir_op *window = ir_parent(branch);
  const expr *extents[IR_MAX_RANK], *taps[IR_MAX_RANK];
  const int count = core_extents(body, extents);
  if (window->opcode != OP_REDUCE || window->block != body || count < 2 ||
      core_extents(window->regions[0], taps) != 2 || taps[0]->min < MIN_SIDE || taps[1]->min < MIN_SIDE ||
      access_along(read, body->arguments[count - 1], 0).kind != ACCESS_CONTIGUOUS ||
      access_along(read, window->regions[0]->arguments[1], 0).kind != ACCESS_CONTIGUOUS)
    return;
  operand_copy copy;
  if (!plan_window_copy(body, branch->results[0], extents[count - 1], &copy)) return;
  ir_value *padded = build_operand_copy(&copy);
  ir_builder b = builder_before(branch);
  ir_replace_op(branch, build_load(&b, padded, copy.indices.at));
}

void stage_padding(ir_op *module, const pass_options *options) {
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->is_erased) continue;
    if ((*op)->opcode == OP_MAP && !options->target->is_cooperative) stage_planes(*op);
    if ((*op)->opcode != OP_CONTRACT) continue;
    if (options->target->is_cooperative)
      stage_windows(*op, options);
    else if (!may_multiply_narrow(*op, options))
      stage(*op);
  }
}
