/* Gives every tensor a buffer. The whole function is analysed first (in_place.c), and then rewritten.
 *
 *   %b = tensor.insert %x into %a[%i]           %b = memref.alloc()
 *   %y = tensor.extract %a[%j]           =>     memref.copy %a, %b {reason = "... reads later"}
 *                                               memref.store %x, %b[%i]
 *                                               %y = memref.load %a[%j]
 *
 * An op that overwrites its whole destination pays for a conflict with a new buffer and no copy. */
#include "midend/buffer/rewriter.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/functions.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/upstream.h"

const ir_type *buffer_type(ir_context *context, const ir_type *tensor) {
  return ir_memref_type(context, tensor->element, tensor->dims, tensor->rank, SPACE_UNASSIGNED);
}

static ir_value *allocate_before(ir_op *op, const ir_type *tensor) {
  ir_builder b = builder_before(op);
  return build_allocation(&b, buffer_type(op->context, tensor));
}

static ir_value *allocate_like(ir_op *op, ir_value *like) {
  ir_builder b = builder_before(op);
  return upstream_allocate_like(&b, buffer_type(op->context, like->type), like);
}

/* Only an empty tensor has no buffer yet: it gets one just before `user`, its first. */
ir_value *buffer_of(rewriter *r, ir_value *tensor, ir_op *user) {
  ir_value *buffer = map_get(&r->buffers, tensor);
  if (buffer || !is_tensor(tensor)) return buffer ? buffer : tensor;
  if (tensor->op->opcode != OP_EMPTY)
    ir_fail(tensor->op, TW_UNSUPPORTED, "cannot bufferize a tensor that '%s' gives", ir_op_name(tensor->op));
  map_put(&r->buffers, tensor, buffer = allocate_like(ir_ancestor_in(user, tensor->op->block), tensor));
  return buffer;
}

void copy_before(ir_op *op, ir_value *from, ir_value *to, const char *reason) {
  ir_builder b = builder_before(op);
  ir_op *copy = build_op(&b, OP_COPY, (ir_value *[]){from, to}, 2);
  if (reason) ir_set_string(copy, KEY_REASON, reason);
}

ir_value *dense_copy_before(ir_op *op, ir_value *from, const char *reason) {
  ir_value *copy = allocate_like(op, from);
  copy_before(op, from, copy, reason);
  return copy;
}

ir_value *replacement_for(ir_op *op, ir_value *old, const conflict *found) {
  if (found->needs_copy) return dense_copy_before(op, old, found->reason);
  ir_value *buffer = allocate_like(op, old);
  ir_set_string(buffer->op, KEY_REASON, found->reason);
  return buffer;
}

ir_value *buffer_for_operand(rewriter *r, ir_op *op, int position) {
  ir_value *tensor = ir_operand(op, position);
  bool is_empty = ir_defined_by(tensor, OP_EMPTY);
  if (is_empty && ir_has_trait(op, TRAIT_CORE)) return allocate_before(op, tensor->type);
  const conflict *found = map_get(&r->conflicts, &op->operands[position]);
  if (!found) return buffer_of(r, tensor, op);
  return replacement_for(op, is_empty ? tensor : buffer_of(r, tensor, op), found);
}

static void rewrite_nested(rewriter *r, ir_op *op, ir_op *top) {
  const bool is_constant = op->opcode == OP_CONSTANT && is_tensor(op->results[0]);
  if (is_constant && op != top) ir_insert(op, top->block, top);
  if (upstream_bufferize_nested(r, op, top)) return;
  if (ir_has_trait(op, TRAIT_UPDATES)) {
    const ir_value *result = op->result_count ? op->results[0] : core_result_of(op);
    ir_set_operand(op, ir_info(op->opcode)->target, map_get(&r->buffers, result));
    op->opcode = OP_STORE;
  } else if (op->opcode == OP_READ) {
    ir_set_operand(op, 0, map_get(&r->buffers, core_result_of(op)));
    op->opcode = OP_LOAD;
  } else if (op->opcode == OP_EXTRACT) {
    op->opcode = OP_LOAD;
  } else if (is_constant) {
    op->opcode = OP_WEIGHT;
    op->results[0]->type = buffer_type(op->context, op->results[0]->type);
  }
  for (int i = 0; !ir_has_trait(op, TRAIT_CORE) && i < op->operand_count; i++)
    if (ir_type_is_shaped(ir_operand(op, i)->type))
      ir_set_operand(op, i, buffer_of(r, ir_operand(op, i), top));
}

static void rewrite_computation(rewriter *r, ir_op *op) {
  bool has_destinations = op->result_count && destination_of(op->results[0]);
  for (int i = 0; has_destinations && i < op->result_count; i++)
    map_put(&r->buffers, op->results[i], buffer_for_operand(r, op, destination_position(op->results[i])));
  ir_op_list nested = ir_collect(op);
  VEC_FOR_EACH (each, &nested) rewrite_nested(r, *each, op);
  if (ir_has_trait(op, TRAIT_CORE)) ir_splice_operands(op, 0, op->operand_count, NULL, 0);
  while (has_destinations && op->result_count) ir_remove_result(op, op->result_count - 1);
}

static void rewrite_fetch(rewriter *r, ir_op *op) {
  ir_add_operand(op, allocate_before(op, op->results[0]->type));
  map_put(&r->buffers, op->results[0], ir_operand(op, 1));
  ir_remove_result(op, 0);
}

static void rewrite(rewriter *r, ir_op *op) {
  if (upstream_bufferize_op(r, op)) return;
  if (is_host_flow(op))
    for (int i = 0; i < op->region_count; i++) rewrite_block(r, op->regions[i]);
  else if (op->opcode == OP_FETCH && op->result_count)
    rewrite_fetch(r, op);
  else
    rewrite_computation(r, op);
}

static void erase_empty(ir_op *empty) {
  ir_erase(empty);
  for (int i = 0; i < empty->operand_count; i++) {
    ir_value *size = ir_operand(empty, i);
    if (ir_defined_by(size, OP_INDEX) && !size->uses) ir_erase(size->op);
  }
}

void rewrite_block(rewriter *r, ir_block *block) {
  IR_FOR_EACH_OP (op, block)
    if (op->opcode != OP_EMPTY) rewrite(r, op);
  IR_FOR_EACH_OP (op, block)
    if (op->opcode == OP_EMPTY) erase_empty(op);
}

static void bufferize_function(ir_op *function, const pass_options *options, hash_map *callees) {
  rewriter r = {.options = options, .buffers.pool = callees->pool};
  upstream_prepare_function(&r, function);
  const char *arguments_are = !ir_is_source(function) ? "an input of the model"
                              : r.keeps_boundaries    ? "an argument that stays a tensor"
                                                      : NULL;
  r.conflicts = find_conflicts(function, arguments_are, r.keeps_boundaries ? NULL : callees);
  for (int i = function->regions[0]->argument_count - 1; i >= 0; i--) {
    ir_value *argument = function->regions[0]->arguments[i];
    if (is_tensor(argument) && !upstream_bufferize_argument(&r, argument))
      argument->type = buffer_type(function->context, argument->type);
  }
  if (!r.keeps_boundaries) ir_set_attr(function, KEY_UNWRITABLE, NULL);
  rewrite_block(&r, function->regions[0]);
}

void bufferize(ir_op *module, const pass_options *options) {
  hash_map callees = {.pool = module->context->arena};
  ir_op_list functions = functions_callees_first(module);
  VEC_FOR_EACH (function, &functions) bufferize_function(*function, options, &callees);
  ir_advance_level(module, LEVEL_BUFFER);
}
