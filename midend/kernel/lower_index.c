/* Turns a kernel's index expressions into instructions. What depends on symbols alone is computed by the
 * runtime and passed in.
 *
 *   gpu.func @k(%x) { tw.index d0 * s0 + d1 + 8 (%i, %j) }
 * becomes
 *   gpu.func @k(%x, %n: index) {scalars = [s0]} { (%n * %i + %j) + 8 }
 */
#include "midend/ir/expr_terms.h"
#include "midend/ir/index.h"
#include "midend/kernel/expand_index.h"
#include "midend/passes.h"

typedef struct kernel_scalars {
  ir_op *kernel;
  VEC(const expr *) exprs;
  hash_map arguments;
} kernel_scalars;

typedef struct index_op {
  ir_op *op;
  const expr *value;
} index_op;

static ir_value *value_or_argument(const index_expander *expander, const expr *e) {
  if (expr_has_values(e) || e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT) return index_value_of(e);
  kernel_scalars *scalars = expander->state;
  if (!map_get(&scalars->arguments, e)) {
    map_put(&scalars->arguments, e, ir_add_argument(scalars->kernel->regions[0], expander->type));
    VEC_PUSH(e->pool->arena, &scalars->exprs, e);
  }
  return map_get(&scalars->arguments, e);
}

/* A tile's accesses differ only in a constant, so the rest is expanded once for all that can see it. */
static ir_value *expand_with_shared_base(const index_expander *expander, const expr *e, hash_map *bases) {
  if (e->kind != EXPR_SUM) return expand_index(expander, e);
  ir_builder *b = expander->builder;
  const expr *base = expr_add_scaled(e, ir_int(b->context, e->constant), -1);
  ir_value *value = map_get(bases, base);
  if (!value || !ir_ancestor_in(b->before, ir_value_block(value)))
    map_put(bases, base, value = expand_index(expander, base));
  return e->constant ? build_binary(b, OP_ADDI, value, build_int(b, expander->type, e->constant)) : value;
}

static void lower_kernel(ir_op *kernel) {
  ir_context *context = kernel->context;
  kernel_scalars scalars = {.kernel = kernel, .arguments.pool = context->arena};
  const ir_attr *existing = ir_get_attr(kernel, KEY_SCALARS);
  for (int i = 0; existing && i < existing->count; i++)
    VEC_PUSH(context->arena, &scalars.exprs, existing->items[i]->expr);

  /* All are read first, while the loop bounds which they are simplified with are still expressions. */
  VEC(index_op) indices = {0};
  IR_WALK (op, kernel)
    if (op->opcode == OP_INDEX)
      VEC_PUSH(context->arena, &indices, (index_op){op, index_expr(op->results[0])});
  hash_map bases = {.pool = context->arena};
  VEC_FOR_EACH (index, &indices) {
    ir_builder b = builder_before(index->op);
    index_expander expander = {&b, index->op->results[0]->type, value_or_argument, &scalars};
    ir_replace_op(index->op, expand_with_shared_base(&expander, index->value, &bases));
  }
  ir_set_exprs(kernel, KEY_SCALARS, scalars.exprs.items, (int)scalars.exprs.count);
}

void lower_index(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (kernel, module->regions[0])
    if (kernel->opcode == OP_KERNEL) lower_kernel(kernel);
}
