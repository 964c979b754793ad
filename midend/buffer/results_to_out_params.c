/* Makes a function's results arguments, so that kernels write straight into the caller's memory.
 *
 *   func @main(%x) {                     func @main(%x, %out0, %out1) {
 *     %y = memref.alloc()                  ... stores to %out0
 *     ... stores to %y            =>       memref.copy %x, %out1
 *     return %y, %x                        return
 *   }                                    }
 *
 * A function that is called keeps its results if the caller could not know their sizes. */
#include "midend/ir/functions.h"
#include "midend/ir/plain_index.h"
#include "midend/ir/sizes.h"
#include "midend/ir/views.h"
#include "midend/passes.h"

static const char *reason_to_copy(const ir_value *value, int input_count) {
  if (ir_defined_by(value, OP_WEIGHT)) return "the result is a constant";
  if (value->op) return "the result has no buffer of its own";
  return value->position < input_count ? "the result is an input" : "the value is returned more than once";
}

static const ir_type *dense_type(ir_context *context, const ir_type *type) {
  return ir_memref_type(context, type->element, type->dims, type->rank, type->space);
}

/* MLIR's types cannot say that a result's size is an argument's. */
static const ir_type *with_own_question_marks(ir_context *context, const ir_type *type) {
  const expr *dims[IR_MAX_RANK];
  for (int i = 0; i < type->rank; i++)
    dims[i] = expr_is_constant(type->dims[i]) ? type->dims[i] : new_unknown_size(context);
  return ir_memref_type(context, type->element, dims, type->rank, type->space);
}

static void convert_function(ir_op *function) {
  ir_block *body = function->regions[0];
  ir_op *end = body->last;
  int input_count = body->argument_count;
  ir_value_list kept = {0};
  bool is_plain = is_plain_function(function);
  for (int i = 0; i < end->operand_count; i++) {
    ir_value *value = ir_operand(end, i);
    if (value->type->kind != TYPE_MEMREF) {
      VEC_PUSH(function->context->arena, &kept, value);
      continue;
    }
    ir_value *output = ir_add_argument(
        body, (is_plain ? with_own_question_marks : dense_type)(function->context, value->type));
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

static void convert_call(ir_op *call) {
  ir_builder b = builder_before(call);
  for (int i = 0; i < call->result_count;) {
    ir_value *result = call->results[i];
    if (result->type->kind != TYPE_MEMREF) {
      i++;
      continue;
    }
    ir_value *buffer = build_allocation(&b, dense_type(b.context, result->type));
    ir_add_operand(call, buffer);
    ir_replace_uses(result, build_shape_cast(&b, buffer, result->type));
    ir_remove_result(call, i);
  }
}

/* Whether a new dense buffer can stand for each memref that it returns. */
static bool can_caller_allocate(const ir_op *function) {
  const ir_op *end = function->regions[0]->last;
  for (int i = 0; i < end->operand_count; i++) {
    const ir_type *type = ir_operand(end, i)->type;
    bool has_any_layout = type->kind == TYPE_MEMREF && !expr_is_constant(type->offset);
    for (int axis = 0; axis < type->rank; axis++) has_any_layout &= !expr_is_constant(type->strides[axis]);
    if (type->kind == TYPE_MEMREF && !(ir_type_is_static(type) && (has_any_layout || ir_type_is_dense(type))))
      return false;
  }
  return true;
}

void results_to_out_params(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (function, module->regions[0]) {
    if (function->opcode != OP_FUNC) continue;
    ir_op_list calls = calls_of(function);
    if (calls.count && !can_caller_allocate(function)) continue;
    convert_function(function);
    VEC_FOR_EACH (call, &calls) convert_call(*call);
  }
}
