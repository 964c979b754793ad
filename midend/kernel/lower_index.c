/* Turns a kernel's index expressions into instructions. What depends on symbols alone is computed by the
 * runtime and passed in.
 *
 *   gpu.func @k(%x) { tw.index d0 * s0 + d1 + 8 (%i, %j) }
 * becomes
 *   gpu.func @k(%x, %n: index) {scalars = [s0]} { (%n * %i + %j) + 8 }
 */
#include "midend/ir/index.h"
#include "midend/kernel/expand_index.h"
#include "midend/passes.h"

typedef struct kernel_scalars {
  ir_op *kernel;
  VEC(const expr *) exprs;
  hash_map arguments;
} kernel_scalars;

static ir_value *value_or_argument(const index_expander *expander, const expr *e) {
  if (expr_has_values(e) || e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT) return index_value_of(e);
  kernel_scalars *scalars = expander->state;
  if (!map_get(&scalars->arguments, e)) {
    map_put(&scalars->arguments, e, ir_add_argument(scalars->kernel->regions[0], expander->type));
    VEC_PUSH(e->pool->arena, &scalars->exprs, e);
  }
  return map_get(&scalars->arguments, e);
}

static void lower_kernel(ir_op *kernel) {
  ir_context *context = kernel->context;
  kernel_scalars scalars = {.kernel = kernel, .arguments.pool = context->arena};
  const ir_attr *existing = ir_get_attr(kernel, KEY_SCALARS);
  for (int i = 0; existing && i < existing->count; i++)
    VEC_PUSH(context->arena, &scalars.exprs, existing->items[i]->expr);

  /* Last to first, so that the loop bounds which an expression is simplified with are still expressions. */
  ir_op_list ops = ir_collect(kernel);
  for (size_t i = ops.count; i-- > 0;) {
    ir_op *op = ops.items[i];
    if (op->opcode != OP_INDEX) continue;
    ir_builder b = builder_before(op);
    index_expander expander = {&b, op->results[0]->type, value_or_argument, &scalars};
    ir_replace_op(op, expand_index(&expander, index_expr(op->results[0])));
  }
  ir_set_exprs(kernel, KEY_SCALARS, scalars.exprs.items, (int)scalars.exprs.count);
}

void lower_index(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (kernel, module->regions[0])
    if (kernel->opcode == OP_KERNEL) lower_kernel(kernel);
}
