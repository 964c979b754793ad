/* Gives every tensor a buffer. The whole function is analysed first (in_place.c), and then rewritten.
 *
 *   %b = tensor.insert %x into %a[%i]           %b = memref.alloc()
 *   %y = tensor.extract %a[%j]           =>     memref.copy %a, %b {reason = "... reads later"}
 *                                               memref.store %x, %b[%i]
 *                                               %y = memref.load %a[%j]
 *
 * A core op overwrites its whole destination, so a conflict costs it a new buffer and no copy. */
#include "midend/buffer/in_place.h"
#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/passes.h"

typedef struct rewriter {
  hash_map conflicts;
  hash_map buffers; /* from a tensor to its memref */
} rewriter;

static const ir_type *buffer_type(ir_context *context, const ir_type *tensor) {
  return ir_memref_type(context, tensor->element, tensor->dims, tensor->rank, SPACE_UNASSIGNED);
}

static ir_value *allocate_before(ir_op *op, const ir_type *tensor) {
  ir_builder b = builder_before(op);
  return build_allocation(&b, buffer_type(op->context, tensor));
}

/* Only an empty tensor has no buffer yet: it gets one just before `user`, its first. */
static ir_value *buffer_of(rewriter *r, ir_value *tensor, ir_op *user) {
  if (tensor->type->kind != TYPE_TENSOR) return tensor;
  ir_value *buffer = map_get(&r->buffers, tensor);
  if (!buffer) map_put(&r->buffers, tensor, buffer = allocate_before(user, tensor->type));
  return buffer;
}

static ir_value *buffer_for_result(rewriter *r, const ir_value *result) {
  ir_op *op = result->op;
  ir_value *destination = destination_of(result);
  if (ir_defined_by(destination, OP_EMPTY)) return allocate_before(op, result->type);
  const char *conflict = map_get(&r->conflicts, result);
  if (!conflict) return buffer_of(r, destination, op);
  ir_value *buffer = allocate_before(op, result->type);
  ir_op *forced = buffer->op;
  if (!ir_has_trait(op, TRAIT_CORE)) {
    ir_builder b = builder_before(op);
    forced = build_op(&b, OP_COPY, (ir_value *[]){buffer_of(r, destination, op), buffer}, 2);
  }
  ir_set_string(forced, "reason", conflict);
  return buffer;
}

static void rewrite_nested(rewriter *r, ir_op *op, ir_op *top) {
  if (ir_has_trait(op, TRAIT_UPDATES)) {
    const ir_value *result = op->result_count ? op->results[0] : core_result_of(op);
    ir_set_operand(op, ir_op_table[op->opcode].target, map_get(&r->buffers, result));
    op->opcode = OP_STORE;
  } else if (op->opcode == OP_EXTRACT) {
    op->opcode = OP_LOAD;
  } else if (op->opcode == OP_CONSTANT && op->results[0]->type->kind == TYPE_TENSOR) {
    op->opcode = OP_WEIGHT;
    op->results[0]->type = buffer_type(op->context, op->results[0]->type);
    if (op != top) ir_insert(op, top->block, top);
  }
  if (ir_has_trait(op, TRAIT_CORE)) return;
  for (int i = 0; i < op->operand_count; i++)
    if (ir_operand(op, i)->type->kind == TYPE_TENSOR)
      ir_set_operand(op, i, buffer_of(r, ir_operand(op, i), top));
}

static void rewrite(rewriter *r, ir_op *op) {
  bool has_destinations = ir_has_trait(op, TRAIT_CORE | TRAIT_UPDATES);
  for (int i = 0; has_destinations && i < op->result_count; i++)
    map_put(&r->buffers, op->results[i], buffer_for_result(r, op->results[i]));
  ir_op_list nested = ir_collect(op);
  VEC_FOR_EACH (each, &nested) rewrite_nested(r, *each, op);
  if (ir_has_trait(op, TRAIT_CORE)) ir_splice_operands(op, 0, op->operand_count, NULL, 0);
  while (has_destinations && op->result_count) ir_remove_result(op, op->result_count - 1);
}

static void erase_empty(ir_op *empty) {
  ir_erase(empty);
  for (int i = 0; i < empty->operand_count; i++) {
    ir_value *size = ir_operand(empty, i);
    if (ir_defined_by(size, OP_INDEX) && !size->uses) ir_erase(size->op);
  }
}

static void bufferize_function(ir_op *function) {
  rewriter r = {find_conflicts(function), {.pool = function->context->arena}};
  ir_block *body = function->regions[0];
  for (int i = 0; i < body->argument_count; i++)
    if (body->arguments[i]->type->kind == TYPE_TENSOR)
      body->arguments[i]->type = buffer_type(function->context, body->arguments[i]->type);
  IR_FOR_EACH_OP (op, body)
    if (op->opcode != OP_EMPTY) rewrite(&r, op);
  IR_FOR_EACH_OP (op, body)
    if (op->opcode == OP_EMPTY) erase_empty(op);
}

void bufferize(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (function, module->regions[0])
    if (function->opcode == OP_FUNC) bufferize_function(function);
}
