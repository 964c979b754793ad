/* Kernels have no calls, and one kind of loop. */
#include "frontend/linalg/lower.h"
#include "midend/ir/functions.h"
#include "midend/mlir/inline.h"

void inline_calls(ir_op *entry) {
  ir_op_list functions = functions_callees_first(entry);
  size_t inlined = 0;
  VEC_FOR_EACH (function, &functions) {
    ir_op_list ops = ir_collect(*function);
    VEC_FOR_EACH (call, &ops)
      if ((*call)->opcode == OP_CALL) inline_call(*call, &inlined);
  }
}

/* test; for ever { if (goes_on) { body; test } }, where `tw.stops` lets a backend leave. */
void lower_while(ir_op *loop) {
  ir_block *test = loop->regions[0], *body = loop->regions[1];
  size_t size = 0;
  IR_WALK (op, loop) size++;
  if (size > MAX_INLINED_OPS) ir_fail(loop, TW_UNSUPPORTED, "the conditions of these loops nest too deeply");
  ir_builder b = builder_before(loop);
  int count = test->last->operand_count;
  ir_value **state = inline_with(&b, test, loop);
  begin_loop(&b, ir_int(b.context, 0), ir_int(b.context, INT64_MAX), 1, state, count);
  ir_set_int(b.block->parent, KEY_STOPS, 1);
  begin_if(&b, state[0]);
  for (int i = 0; i < body->argument_count; i++) ir_replace_uses(body->arguments[i], state[1 + i]);
  while (body->first != body->last) ir_insert(body->first, b.block, NULL);
  begin_else(&b, inline_with(&b, test, body->last), count);
  ir_replace_results(loop,
                     end_region_with(&b, end_region_with(&b, state, count)->results, count)->results + 1);
}

void count_in_indices(ir_op *loop) {
  ir_value *counter = loop->regions[0]->arguments[0];
  ir_element element = counter->type->element;
  if (element == ELEMENT_INDEX) return;
  ir_builder b = builder_before(loop);
  counter->type = ir_scalar_type(b.context, ELEMENT_INDEX);
  for (int i = 0; i < 3; i++) {
    int64_t constant = 0;
    ir_value *bound = ir_operand(loop, i);
    ir_set_operand(loop, i,
                   ir_match_int(bound, &constant) ? build_int(&b, counter->type, constant)
                                                  : build_cast(&b, OP_INDEX_CAST, bound, ELEMENT_INDEX));
  }
  b = builder_at_start(loop->regions[0]);
  ir_value *narrow = build_cast(&b, OP_INDEX_CAST, counter, element);
  ir_replace_uses(counter, narrow);
  ir_set_operand(narrow->op, 0, counter);
}
