/* Makes the entry's results arguments, so that kernels write straight into the caller's memory.
 *
 *   func @main(%x) {                     func @main(%x, %out0, %out1) {
 *     %y = memref.alloc()                  ... stores to %out0
 *     ... stores to %y            =>       memref.copy %x, %out1
 *     return %y, %x                        return
 *   }                                    }
 */
#include "midend/ir/builder.h"
#include "midend/passes.h"

static const char *reason_to_copy(const ir_value *value, int input_count) {
  if (ir_defined_by(value, OP_WEIGHT)) return "the result is a constant";
  if (value->op) return "the result has no buffer of its own";
  return value->position < input_count ? "the result is an input" : "the value is returned more than once";
}

void results_to_out_params(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op *entry = ir_entry_function(module);
  if (!entry) return;
  ir_block *body = entry->regions[0];
  ir_op *end = body->last;
  int input_count = body->argument_count;
  ir_value_list kept = {0};
  for (int i = 0; i < end->operand_count; i++) {
    ir_value *value = ir_operand(end, i);
    if (value->type->kind != TYPE_MEMREF) {
      VEC_PUSH(module->context->arena, &kept, value);
      continue;
    }
    ir_value *output = ir_add_argument(body, value->type);
    if (ir_defined_by(value, OP_ALLOC)) {
      ir_replace_op(value->op, output);
    } else {
      ir_builder b = builder_before(end);
      ir_set_string(build_op(&b, OP_COPY, (ir_value *[]){value, output}, 2), "reason",
                    reason_to_copy(value, input_count));
    }
  }
  ir_splice_operands(end, 0, end->operand_count, kept.items, (int)kept.count);
}
