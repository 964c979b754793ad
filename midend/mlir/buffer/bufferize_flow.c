/* Bufferizes loops, branches and calls.
 *
 *   %r = scf.for ... iter_args(%t = %a) { yield f(%t) }    =>    scf.for ... { f(%a) }
 *   %r = scf.if %c { yield %a } else { yield %b }          =>    the same, on memrefs
 *
 * A carried tensor stays in one buffer, and is copied back there if the body leaves it elsewhere. */
#include "midend/ir/functions.h"
#include "midend/mlir/buffer/bufferize.h"
#include "midend/mlir/linalg.h"

/* For a tensor that stays where it is defined, as its own buffer. */
static void become_memref(rewriter *r, ir_value *tensor, const ir_type *type) {
  tensor->type = type;
  map_put(&r->buffers, tensor, tensor);
}

/* Whether `from` is either `to` itself or apart from it. */
static bool is_same_or_apart(ir_value *from, ir_value *to, int depth) {
  enum { MAX_DEPTH = 12 };
  ir_value *sides[2];
  if (is_same_buffer(from, to)) return true;
  if (!ir_defined_by(from, OP_IF) || depth == MAX_DEPTH) return !may_share_storage(from, to);
  incoming_values(from, sides);
  return is_same_or_apart(sides[0], to, depth + 1) && is_same_or_apart(sides[1], to, depth + 1);
}

/* Carried tensors may swap places, so one that an earlier copy would overwrite is set aside first. */
static void copy_back(ir_op *yield, ir_value *const *homes) {
  for (int i = 0; i < yield->operand_count; i++)
    if (homes[i] && is_same_buffer(ir_operand(yield, i), homes[i])) ir_set_operand(yield, i, homes[i]);
  for (int i = 0; i < yield->operand_count; i++) {
    ir_value *from = ir_operand(yield, i);
    if (!homes[i] || from == homes[i]) continue;
    bool is_safe = is_same_or_apart(from, homes[i], 0);
    for (int j = 0; is_safe && j < i; j++)
      is_safe = !homes[j] || ir_operand(yield, j) == homes[j] || !may_share_storage(from, homes[j]);
    if (!is_safe)
      ir_set_operand(yield, i,
                     dense_copy_before(yield, from,
                                       "the yield would overwrite a carried value that it has yet to read"));
  }
  for (int i = 0; i < yield->operand_count; i++)
    if (homes[i] && ir_operand(yield, i) != homes[i])
      copy_before(yield, ir_operand(yield, i), homes[i],
                  "the loop yields a tensor that is not in the carried buffer");
}

/* The operand of which a result is the new value, or NULL. A callee has been bufferized already. */
static const ir_value *updated_by(const ir_value *result) {
  if (result->op->opcode == OP_CALL) return operand_returned_as(result, false);
  return is_loop(result->op) ? NULL : destination_of(result);
}

static bool has_size_of(const ir_value *tensor, const ir_value *argument, hash_map *seen) {
  while (tensor != argument && tensor->op && updated_by(tensor)) tensor = updated_by(tensor);
  if (tensor == argument || map_get(seen, tensor)) return true;
  map_put(seen, tensor, tensor);
  ir_value *incoming[2];
  int count = incoming_values(tensor, incoming);
  for (int i = 0; i < count; i++)
    if (!has_size_of(incoming[i], argument, seen)) return false;
  return count > 0;
}

/* Importing makes sure that no size changes, but in a source function any question mark may. */
static bool may_change_size(const ir_op *loop, int i) {
  const ir_value *argument = carried_argument(loop, i);
  return !ir_type_is_static(argument->type) && ir_is_source(loop) &&
         !has_size_of(ir_operand(carried_yield(loop), i), argument,
                      &(hash_map){.pool = loop->context->arena});
}

/* Whether the body computes a carried tensor's next value in a buffer that it allocates. */
static bool yields_allocation(const rewriter *r, const ir_op *loop, int i) {
  const ir_value *tensor = ir_operand(carried_yield(loop), i);
  for (; tensor->op && tensor->op->block == carried_yield(loop)->block; tensor = destination_of(tensor)) {
    int position = destination_position(tensor);
    if (position < 0) return tensor->op->opcode == OP_EMPTY;
    if (map_get(&r->conflicts, &tensor->op->operands[position])) return true;
  }
  return false;
}

/* The next iteration may write it, so it must be the loop's own. */
static void yield_own_buffer(ir_op *yield, int position) {
  ir_value *buffer = ir_operand(yield, position);
  bool is_own =
      ir_defined_by(buffer, OP_ALLOC) && buffer->op->block == yield->block && ir_type_is_dense(buffer->type);
  for (int i = 0; is_own && i < position; i++) is_own = ir_operand(yield, i) != buffer;
  if (!is_own)
    ir_set_operand(yield, position,
                   dense_copy_before(yield, buffer, "the loop must own the buffer that it yields"));
}

/* What the condition passes on needs no operand if it is in a buffer from outside the loop. */
static void rewrite_condition(rewriter *r, ir_op *loop) {
  ir_op *condition = loop->regions[0]->last;
  for (int i = loop->result_count - 1; i >= 0; i--) {
    ir_value *buffer = ir_operand(condition, 1 + i), *argument = loop->regions[1]->arguments[i];
    if (!is_tensor(argument)) continue;
    if (ir_is_inside(buffer, loop)) {
      become_memref(r, argument, buffer->type);
      become_memref(r, loop->results[i], buffer->type);
      continue;
    }
    map_put(&r->buffers, argument, buffer);
    map_put(&r->buffers, loop->results[i], buffer);
    ir_splice_operands(condition, 1 + i, 1, NULL, 0);
    ir_remove_argument(loop->regions[1], i);
    ir_remove_result(loop, i);
  }
}

void rewrite_loop(rewriter *r, ir_op *loop) {
  int count = carried_count(loop);
  bool has_own_results = loop->opcode == OP_WHILE;
  ir_value **homes = ARENA_NEW(r->buffers.pool, ir_value *, (size_t)count);
  bool *moves = ARENA_NEW(r->buffers.pool, bool, (size_t)count);
  for (int i = 0; i < count; i++) moves[i] = is_tensor(carried_argument(loop, i)) && may_change_size(loop, i);
  for (int i = 0; i < count; i++) {
    ir_value *argument = carried_argument(loop, i);
    if (!is_tensor(argument)) continue;
    int position = carried_initial_position(loop, i);
    ir_value *buffer = buffer_for_operand(r, loop, position);
    moves[i] |= ir_level_of(loop) == LEVEL_UPSTREAM &&
                has_switch(r->options, "allow-return-allocs-from-loops") && ir_type_is_dense(buffer->type) &&
                buffer->type->space == SPACE_UNASSIGNED && yields_allocation(r, loop, i);
    if (moves[i]) {
      become_memref(r, argument, buffer_type(loop->context, argument->type));
      if (!has_own_results) become_memref(r, loop->results[i], argument->type);
      buffer = convert_layout(loop, buffer, argument->type);
    } else {
      map_put(&r->buffers, argument, homes[i] = buffer);
      if (!has_own_results) map_put(&r->buffers, loop->results[i], buffer);
    }
    ir_set_operand(loop, position, buffer);
  }
  rewrite_block(r, loop->regions[0]);
  if (has_own_results) {
    rewrite_condition(r, loop);
    rewrite_block(r, loop->regions[1]);
  }
  for (int i = 0; i < count; i++)
    if (moves[i]) yield_own_buffer(carried_yield(loop), i);
  copy_back(carried_yield(loop), homes);
  for (int i = count - 1; i >= 0; i--)
    if (homes[i]) remove_carried(loop, i);
}

void rewrite_branch(rewriter *r, ir_op *branch) {
  for (int side = 0; side < branch->region_count; side++) rewrite_block(r, branch->regions[side]);
  for (int i = branch->result_count - 1; i >= 0; i--) {
    ir_value *result = branch->results[i], *sides[2];
    if (!is_tensor(result)) continue;
    incoming_values(result, sides);
    ir_value *outer = sides[0];
    while (ir_is_inside(outer, branch) && outer != without_reshapes(outer)) outer = ir_operand(outer->op, 0);
    if (is_same_buffer(outer, sides[0]) && is_same_buffer(outer, sides[1]) && !ir_is_inside(outer, branch)) {
      map_put(&r->buffers, result, outer);
      remove_branch_result(branch, i);
      continue;
    }
    bool are_alike = types_look_alike(sides[0]->type, sides[1]->type);
    become_memref(r, result,
                  are_alike ? sides[0]->type : buffer_type_of_any_layout(branch->context, sides[0]->type));
    for (int side = 0; side < 2; side++)
      ir_set_operand(branch->regions[side]->last, i,
                     convert_layout(branch->regions[side]->last, sides[side], result->type));
  }
}

void pass_tensors(rewriter *r, ir_op *op) {
  ir_builder b = builder_before(op);
  for (int i = 0; i < op->operand_count; i++) {
    ir_value *tensor = ir_operand(op, i), *buffer = buffer_of(r, tensor, op);
    bool is_unchanged = ir_defined_by(buffer, OP_TO_MEMREF) && ir_operand(buffer->op, 0) == tensor;
    if (is_unchanged || !map_get(&r->buffers, tensor)) continue;
    const ir_type *type =
        ir_tensor_type(b.context, tensor->type->element, tensor->type->dims, tensor->type->rank);
    ir_set_operand(op, i, build_value(&b, OP_TO_TENSOR, type, &buffer, 1));
  }
}

void rewrite_call(rewriter *r, ir_op *call) {
  if (r->keeps_boundaries) {
    pass_tensors(r, call);
    for (int i = call->result_count - 1; i >= 0; i--)
      if (is_tensor(call->results[i])) view_as_buffer(r, builder_after(call), call->results[i]);
    return;
  }
  const ir_block *callee = callee_of(call)->regions[0];
  ir_value **passed = ARENA_NEW(r->buffers.pool, ir_value *, (size_t)call->operand_count);
  for (int i = 0; i < call->operand_count; i++) {
    if (!ir_type_is_shaped(ir_operand(call, i)->type)) continue;
    ir_value *buffer = buffer_for_operand(r, call, i),
             *converted = convert_layout(call, buffer, callee->arguments[i]->type);
    passed[i] = ir_defined_by(converted, OP_MEMREF_CAST) && converted != buffer ? ir_operand(converted->op, 0)
                                                                                : converted;
    ir_set_operand(call, i, converted);
  }
  for (int i = 0; i < call->result_count; i++) {
    ir_value *result = call->results[i];
    ir_value *returned = ir_operand(callee->last, i), *whole = without_reshapes(returned);
    if (!is_tensor(result)) continue;
    result->type = returned->type;
    if (whole->block == callee && is_same_buffer(whole, returned))
      map_put(&r->buffers, result, passed[whole->position]);
  }
}

static bool takes_part_in_calls(const ir_op *function) {
  IR_WALK (op, ir_parent(function))
    if (op->opcode == OP_CALL && (ir_enclosing(op, OP_FUNC) == function || callee_of(op) == function))
      return true;
  return false;
}

void upstream_prepare_function(rewriter *r, ir_op *function) {
  const ir_level level = ir_level_of(function);
  r->keeps_boundaries = !has_switch(r->options, "bufferize-function-boundaries") &&
                        (level == LEVEL_UPSTREAM || (level == LEVEL_MIXED && takes_part_in_calls(function)));
  reduce_tensor_ops(function);
}

/* A function that is called takes any layout, so that a slice need not be copied to be passed. */
bool upstream_bufferize_argument(rewriter *r, ir_value *argument) {
  const ir_op *function = argument->block->parent;
  if (r->keeps_boundaries)
    view_as_buffer(r, builder_at_start(argument->block), argument);
  else if (ir_level_of(function) == LEVEL_UPSTREAM && calls_of(function).count &&
           !has_switch(r->options, "function-boundary-type-conversion=identity-layout-map"))
    argument->type = buffer_type_of_any_layout(function->context, argument->type);
  else
    return false;
  return true;
}

static void convert_call(ir_op *call) {
  ir_builder b = builder_before(call);
  for (int i = 0; i < call->result_count;) {
    ir_value *result = call->results[i];
    if (result->type->kind != TYPE_MEMREF) {
      i++;
      continue;
    }
    const ir_type *type = result->type;
    ir_value *buffer =
        build_allocation(&b, ir_memref_type(b.context, type->element, type->dims, type->rank, type->space));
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

bool upstream_pass_results(const ir_op *function) {
  const ir_op_list calls = calls_of(function);
  if (calls.count && !can_caller_allocate(function)) return false;
  VEC_FOR_EACH (call, &calls) convert_call(*call);
  return true;
}
