/* Makes a function's results arguments, so that kernels write straight into the caller's memory.
 *
 *   func @main(%x) {                     func @main(%x, %out0, %out1) {
 *     %y = memref.alloc()                  ... stores to %out0
 *     ... stores to %y            =>       memref.copy %x, %out1
 *     return %y, %x                        return
 *   }                                    }
 *
 * A function that is called keeps its results if the caller could not know their sizes. */
#include "midend/ir/upstream.h"
#include "midend/passes.h"

static const char *reason_to_copy(const ir_value *value, int input_count) {
  if (ir_defined_by(value, OP_WEIGHT)) return "the result is a constant";
  if (value->op) return "the result has no buffer of its own";
  return value->position < input_count ? "the result is an input" : "the value is returned more than once";
}

/* MLIR's types cannot say that a result's size is an argument's, so there each gets its own question mark. */
static const ir_type *output_type(const ir_op *function, const ir_type *type) {
  const expr *dims[IR_MAX_RANK];
  for (int i = 0; i < type->rank; i++) {
    const bool stays = expr_is_constant(type->dims[i]) || ir_level_of(function) != LEVEL_UPSTREAM;
    dims[i] = stays ? type->dims[i] : new_unknown_size(function->context);
  }
  return ir_memref_type(function->context, type->element, dims, type->rank, type->space);
}

static void convert_function(ir_op *function) {
  ir_block *body = function->regions[0];
  ir_op *end = body->last;
  int input_count = body->argument_count;
  ir_value_list kept = {0};
  for (int i = 0; i < end->operand_count; i++) {
    ir_value *value = ir_operand(end, i);
    if (value->type->kind != TYPE_MEMREF) {
      VEC_PUSH(function->context->arena, &kept, value);
      continue;
    }
    ir_value *output = ir_add_argument(body, output_type(function, value->type));
    if (ir_defined_by(value, OP_ALLOC) && ir_type_is_dense(value->type)) {
      ir_replace_op(value->op, output);
    } else {
      ir_builder b = builder_before(end);
      ir_set_string(build_op(&b, OP_COPY, (ir_value *[]){value, output}, 2), KEY_REASON,
                    reason_to_copy(value, input_count));
    }
  }
  ir_splice_operands(end, 0, end->operand_count, kept.items, (int)kept.count);
}

void results_to_out_params(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (function, module->regions[0])
    if (function->opcode == OP_FUNC && upstream_pass_results(function)) convert_function(function);
}
