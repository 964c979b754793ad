/* What was not vectorized runs one lane after another.
 *
 *   %v = tw.lanes {width = 2} (%lane) { tw.yield x[%i + %lane] }
 * becomes
 *   %v = insert(x[%i + 1], insert(x[%i], zeros, 0), 1)
 */
#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/passes.h"

static void emit_lane(ir_builder *b, const ir_op *op, int number, ir_value **vectors) {
  const ir_block *body = op->regions[0];
  const expr *lane = ir_int(b->context, number);
  ir_mapping mapping = {.pool = b->context->arena};
  map_put(&mapping, body->arguments[0], build_index(b, lane));
  if (op->operand_count) begin_if(b, build_less(b, lane, index_expr(ir_operand(op, 0))));
  ir_inline_block(b, body, &mapping);
  ir_value **updated =
      op->operand_count ? ARENA_NEW(b->context->arena, ir_value *, (size_t)op->result_count) : vectors;
  for (int i = 0; i < op->result_count; i++)
    updated[i] = build_insert_lane(b, ir_mapped(&mapping, ir_operand(body->last, i)), vectors[i], lane);
  if (!op->operand_count) return;
  begin_else(b, updated, op->result_count);
  end_loop(b, vectors, op->result_count);
}

void lower_lanes(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  for (size_t at = ops.count; at-- > 0;) {
    ir_op *op = ops.items[at];
    if (op->opcode != OP_LANES) continue;
    ir_builder b = builder_before(op);
    ir_value **vectors = ARENA_NEW(op->context->arena, ir_value *, (size_t)op->result_count);
    for (int i = 0; i < op->result_count; i++) vectors[i] = build_zero(&b, op->results[i]->type);
    for (int lane = 0; lane < ir_get_int(op, KEY_WIDTH, 1); lane++) emit_lane(&b, op, lane, vectors);
    ir_replace_results(op, vectors);
  }
}
