#include "midend/buffer/step_sizes.h"

#include "midend/ir/core_ops.h"

static void mark_steady(step_sizes *sizes, const expr *size) {
  if (map_get(&sizes->steady, size)) return;
  map_put(&sizes->steady, size, size);
  if (size->kind == EXPR_NAMED) mark_steady(sizes, size->variable->definition);
  for (int i = 0; i < size->count; i++) mark_steady(sizes, size->operands[i]);
}

step_sizes find_step_sizes(const ir_op *module, const pass_options *options) {
  arena *pool = module->context->arena;
  step_sizes sizes = {.steady.pool = pool, .answers.pool = pool};
  if (!options->target || !options->target->is_cooperative) return sizes;
  IR_WALK (op, module) {
    sizes.has_caches |= op->opcode == OP_GROW;
    /* The parts of a split attention, and any product of the cache itself, do follow the length. */
    if ((op->opcode != OP_CONTRACT && op->opcode != OP_ATTENTION) || ir_get_attr(op, KEY_PARTIAL)) continue;
    mark_steady(&sizes, core_group_size(op, GROUP_ROWS));
    mark_steady(&sizes, core_group_size(op, GROUP_BATCH));
  }
  return sizes;
}

bool follows_length(step_sizes *sizes, const expr *size) {
  if (!sizes->has_caches || map_get(&sizes->steady, size)) return false;
  if (size->kind == EXPR_VARIABLE) return true;
  const bool *known = map_get(&sizes->answers, size);
  if (known) return *known;
  bool follows = size->kind == EXPR_NAMED && follows_length(sizes, size->variable->definition);
  for (int i = 0; i < size->count && !follows; i++) follows = follows_length(sizes, size->operands[i]);
  map_put(&sizes->answers, size, arena_copy(sizes->answers.pool, &follows, sizeof follows));
  return follows;
}
