#include "midend/mlir/inline.h"

#include "midend/ir/clone.h"
#include "midend/ir/functions.h"

ir_value **inline_with(ir_builder *b, const ir_block *block, const ir_op *giver) {
  ir_mapping mapping = {.pool = b->context->arena};
  for (int i = 0; i < block->argument_count; i++)
    map_put(&mapping, block->arguments[i], ir_operand(giver, i));
  ir_inline_block(b, block, &mapping);
  ir_value **given = ARENA_NEW(mapping.pool, ir_value *, (size_t)block->last->operand_count);
  for (int i = 0; i < block->last->operand_count; i++)
    given[i] = ir_mapped(&mapping, ir_operand(block->last, i));
  return given;
}

void inline_call(ir_op *call, size_t *inlined_ops) {
  IR_WALK (op, callee_of(call)) ++*inlined_ops;
  if (*inlined_ops > MAX_INLINED_OPS)
    ir_fail(call, TW_UNSUPPORTED, "inlining the calls gives over %d ops", MAX_INLINED_OPS);
  ir_builder b = builder_before(call);
  ir_replace_results(call, inline_with(&b, callee_of(call)->regions[0], call));
}
