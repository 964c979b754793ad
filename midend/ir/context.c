#include "midend/ir/context.h"

ir_context *ir_context_create(arena *pool) {
  ir_context *context = ARENA_NEW(pool, ir_context, 1);
  context->arena = context->lasting = context->exprs.arena = context->exprs.lasting_arena = pool;
  context->types.pool = context->attrs.pool = context->folded.pool = pool;
  context->exprs.names.pool = context->blob_names.pool = context->resources.pool = context->byte_ranges.pool =
      pool;
  context->source_ops.pool = context->largest_floats.pool = pool;
  return context;
}

void ir_begin_scratch(ir_context *context) {
  context->arena = context->exprs.arena = arena_create_inner(context->lasting);
}

void ir_end_scratch(ir_context *context) {
  arena_destroy(context->arena);
  context->arena = context->lasting;
  context->last_walk = (struct ir_walk_memo){0};
  expr_leave_arena(&context->exprs);
}

const expr *ir_new_symbol(ir_context *context, const char *name, int64_t min, int64_t max, int64_t divisor) {
  expr_variable symbol = {.kind = VARIABLE_SYMBOL,
                          .ordinal = (int64_t)context->symbols.count,
                          .min = min,
                          .max = max,
                          .divisor = divisor,
                          .name = arena_format(context->lasting, "%s", name)};
  VEC_PUSH(context->lasting, &context->symbols, expr_new_variable(&context->exprs, &symbol));
  return context->symbols.items[symbol.ordinal];
}

const expr *ir_placeholder(ir_context *context, int position) {
  while (context->placeholders.count <= (size_t)position) {
    expr_variable placeholder = {.kind = VARIABLE_PLACEHOLDER,
                                 .ordinal = (int64_t)context->placeholders.count,
                                 .min = INT64_MIN,
                                 .max = INT64_MAX,
                                 .divisor = 1};
    VEC_PUSH(context->lasting, &context->placeholders, expr_new_variable(&context->exprs, &placeholder));
  }
  return context->placeholders.items[position];
}
