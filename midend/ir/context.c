#include "midend/ir/context.h"

ir_context *ir_context_create(arena *pool) {
  ir_context *context = ARENA_NEW(pool, ir_context, 1);
  context->arena = context->exprs.arena = pool;
  context->types.pool = context->attrs.pool = context->folded.pool = pool;
  context->exprs.names.pool = context->blob_names.pool = context->resources.pool = context->byte_ranges.pool =
      pool;
  context->source_ops.pool = pool;
  return context;
}

const expr *ir_new_symbol(ir_context *context, const char *name, int64_t min, int64_t max, int64_t divisor) {
  expr_variable symbol = {.kind = VARIABLE_SYMBOL,
                          .ordinal = (int64_t)context->symbols.count,
                          .min = min,
                          .max = max,
                          .divisor = divisor,
                          .name = arena_format(context->arena, "%s", name)};
  VEC_PUSH(context->arena, &context->symbols, expr_new_variable(&context->exprs, &symbol));
  return context->symbols.items[symbol.ordinal];
}

const expr *ir_placeholder(ir_context *context, int position) {
  while (context->placeholders.count <= (size_t)position) {
    expr_variable placeholder = {.kind = VARIABLE_PLACEHOLDER,
                                 .ordinal = (int64_t)context->placeholders.count,
                                 .min = INT64_MIN,
                                 .max = INT64_MAX,
                                 .divisor = 1};
    VEC_PUSH(context->arena, &context->placeholders, expr_new_variable(&context->exprs, &placeholder));
  }
  return context->placeholders.items[position];
}
