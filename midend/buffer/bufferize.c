/* Gives every tensor a buffer. The whole function is analysed first (in_place.c), and then rewritten.
 *
 *   %b = tensor.insert %x into %a[%i]           %b = memref.alloc()
 *   %y = tensor.extract %a[%j]           =>     memref.copy %a, %b {reason = "... reads later"}
 *                                               memref.store %x, %b[%i]
 *                                               %y = memref.load %a[%j]
 *
 * A core op overwrites its whole destination, so a conflict costs it a new buffer and no copy, unless it
 * has `updates`. */
#include "midend/buffer/in_place.h"
#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/plain_index.h"
#include "midend/passes.h"

typedef struct rewriter {
  hash_map conflicts;
  hash_map buffers; /* from a tensor to its memref */
  bool is_plain;    /* the result is to hold only ops that MLIR has */
  bool keeps_boundaries;
} rewriter;

static const ir_type *buffer_type(ir_context *context, const ir_type *tensor) {
  return ir_memref_type(context, tensor->element, tensor->dims, tensor->rank, SPACE_UNASSIGNED);
}

static ir_value *allocate_before(ir_op *op, const ir_type *tensor) {
  ir_builder b = builder_before(op);
  return build_allocation(&b, buffer_type(op->context, tensor));
}

static void view_as_buffer(rewriter *r, ir_builder b, ir_value *tensor) {
  map_put(&r->buffers, tensor,
          build_value(&b, OP_TO_MEMREF, buffer_type(b.context, tensor->type), &tensor, 1));
}

/* Only an empty tensor has no buffer yet: it gets one just before `user`, its first. */
static ir_value *buffer_of(rewriter *r, ir_value *tensor, ir_op *user) {
  if (tensor->type->kind != TYPE_TENSOR) return tensor;
  ir_value *buffer = map_get(&r->buffers, tensor);
  if (!buffer)
    map_put(&r->buffers, tensor,
            buffer = allocate_before(ir_ancestor_in(user, tensor->op->block), tensor->type));
  return buffer;
}

static void copy_before(ir_op *op, ir_value *from, ir_value *to, const char *reason) {
  ir_builder b = builder_before(op);
  ir_set_string(build_op(&b, OP_COPY, (ir_value *[]){from, to}, 2), "reason", reason);
}

static ir_value *buffer_for_result(rewriter *r, const ir_value *result) {
  ir_op *op = result->op;
  ir_value *destination = destination_of(result);
  if (ir_defined_by(destination, OP_EMPTY)) return allocate_before(op, result->type);
  const char *conflict = map_get(&r->conflicts, result);
  if (!conflict) return buffer_of(r, destination, op);
  ir_value *buffer = allocate_before(op, result->type);
  if (use_is_read(&op->operands[destination_position(result)]))
    copy_before(op, buffer_of(r, destination, op), buffer, conflict);
  else
    ir_set_string(buffer->op, "reason", conflict);
  return buffer;
}

static void rewrite_nested(rewriter *r, ir_op *op, ir_op *top) {
  if (ir_has_trait(op, TRAIT_UPDATES)) {
    const ir_value *result = op->result_count ? op->results[0] : core_result_of(op);
    ir_set_operand(op, ir_op_table[op->opcode].target, map_get(&r->buffers, result));
    op->opcode = OP_STORE;
  } else if (op->opcode == OP_READ) {
    ir_set_operand(op, 0, map_get(&r->buffers, core_result_of(op)));
    op->opcode = OP_LOAD;
  } else if (op->opcode == OP_EXTRACT || op->opcode == OP_TENSOR_DIM) {
    op->opcode = op->opcode == OP_EXTRACT ? OP_LOAD : OP_MEMREF_DIM;
  } else if (op->opcode == OP_CONSTANT && op->results[0]->type->kind == TYPE_TENSOR) {
    if (op != top) ir_insert(op, top->block, top);
    if (r->is_plain) {
      view_as_buffer(r, builder_after(op), op->results[0]);
    } else {
      op->opcode = OP_WEIGHT;
      op->results[0]->type = buffer_type(op->context, op->results[0]->type);
    }
  }
  for (int i = 0; op->opcode == OP_GENERIC && i < op->result_count; i++)
    ir_set_operand(op, destination_position(op->results[i]), map_get(&r->buffers, op->results[i]));
  if (ir_has_trait(op, TRAIT_CORE) || op->opcode == OP_TO_MEMREF) return;
  for (int i = 0; i < op->operand_count; i++)
    if (ir_operand(op, i)->type->kind == TYPE_TENSOR)
      ir_set_operand(op, i, buffer_of(r, ir_operand(op, i), top));
}

static bool gives_tensor(const ir_op *op, int position) {
  return op->results[position]->type->kind == TYPE_TENSOR;
}

static void rewrite_block(rewriter *r, ir_block *block);

static bool is_carried(rewriter *r, const ir_op *loop, const ir_value *buffer) {
  for (int i = 0; i < loop->result_count; i++)
    if (map_get(&r->buffers, loop->results[i]) == buffer) return true;
  return false;
}

/* Carried tensors may swap places, so one that moves to another's buffer is set aside first. */
static void yield_into_buffers(rewriter *r, ir_op *yield) {
  const ir_op *op = ir_parent(yield);
  for (int i = 0; i < op->result_count; i++) {
    if (!gives_tensor(op, i)) continue;
    ir_value *from = buffer_of(r, ir_operand(yield, i), yield);
    if (from != map_get(&r->buffers, op->results[i]) && op->opcode == OP_FOR && is_carried(r, op, from)) {
      ir_value *aside = allocate_before(yield, from->type);
      copy_before(yield, from, aside, "scf.yield would overwrite a carried value that it has yet to read");
      from = aside;
    }
    ir_set_operand(yield, i, from);
  }
  for (int i = op->result_count - 1; i >= 0; i--) {
    if (!gives_tensor(op, i)) continue;
    ir_value *to = map_get(&r->buffers, op->results[i]);
    if (to && to != ir_operand(yield, i))
      copy_before(yield, ir_operand(yield, i), to,
                  op->opcode == OP_IF ? map_get(&r->conflicts, op->results[i])
                                      : "scf.yield gives a tensor that is not in the carried buffer");
    if (!to && yield->block == op->regions[1]) map_put(&r->buffers, op->results[i], ir_operand(yield, i));
    ir_splice_operands(yield, i, 1, NULL, 0);
  }
}

static void rewrite_control_flow(rewriter *r, ir_op *op) {
  for (int i = 0; i < op->result_count; i++) {
    if (!gives_tensor(op, i)) continue;
    if (op->opcode == OP_FOR)
      map_put(&r->buffers, op->regions[0]->arguments[1 + i], map_get(&r->buffers, op->results[i]));
    else if (map_get(&r->conflicts, op->results[i]))
      map_put(&r->buffers, op->results[i], allocate_before(op, op->results[i]->type));
  }
  for (int i = 0; i < op->region_count; i++) rewrite_block(r, op->regions[i]);
  for (int i = op->result_count - 1; i >= 0; i--) {
    if (!gives_tensor(op, i)) continue;
    if (op->opcode == OP_FOR) {
      ir_splice_operands(op, 3 + i, 1, NULL, 0);
      ir_remove_argument(op->regions[0], 1 + i);
    }
    ir_remove_result(op, i);
  }
}

static void return_tensors(rewriter *r, ir_op *op) {
  ir_builder b = builder_before(op);
  for (int i = 0; i < op->operand_count; i++) {
    ir_value *tensor = ir_operand(op, i), *buffer = buffer_of(r, tensor, op);
    if (buffer != tensor) ir_set_operand(op, i, build_value(&b, OP_TO_TENSOR, tensor->type, &buffer, 1));
  }
}

/* Stores to the memref must not show in the tensor, which others may still read. */
static void rewrite_to_memref(rewriter *r, ir_op *op) {
  ir_builder b = builder_before(op);
  ir_value *copy = build_allocation(&b, op->results[0]->type);
  copy_before(op, buffer_of(r, ir_operand(op, 0), op), copy,
              "bufferization.to_memref gives a buffer that may be written");
  ir_replace_op(op, copy);
}

static void rewrite_fetch(rewriter *r, ir_op *op) {
  ir_add_operand(op, allocate_before(op, op->results[0]->type));
  map_put(&r->buffers, op->results[0], ir_operand(op, 1));
  ir_remove_result(op, 0);
}

static void rewrite(rewriter *r, ir_op *op) {
  bool has_destinations = op->result_count && destination_of(op->results[0]);
  for (int i = 0; has_destinations && i < op->result_count; i++)
    if (gives_tensor(op, i)) map_put(&r->buffers, op->results[i], buffer_for_result(r, op->results[i]));
  if (op->opcode == OP_FOR || op->opcode == OP_IF || is_host_flow(op)) {
    rewrite_control_flow(r, op);
  } else if (op->opcode == OP_FETCH && op->result_count) {
    rewrite_fetch(r, op);
  } else if (op->opcode == OP_SCF_YIELD) {
    yield_into_buffers(r, op);
  } else if (op->opcode == OP_RETURN && r->keeps_boundaries) {
    return_tensors(r, op);
  } else if (op->opcode == OP_TO_TENSOR) {
    map_put(&r->buffers, op->results[0], ir_operand(op, 0));
    ir_erase(op);
  } else if (op->opcode == OP_TO_MEMREF) {
    if (map_get(&r->buffers, ir_operand(op, 0)) != op->results[0]) rewrite_to_memref(r, op);
  } else {
    ir_op_list nested = ir_collect(op);
    VEC_FOR_EACH (each, &nested) rewrite_nested(r, *each, op);
    if (ir_has_trait(op, TRAIT_CORE)) ir_splice_operands(op, 0, op->operand_count, NULL, 0);
    while (has_destinations && op->result_count) ir_remove_result(op, op->result_count - 1);
  }
}

static void erase_empty(ir_op *empty) {
  ir_erase(empty);
  for (int i = 0; i < empty->operand_count; i++) {
    ir_value *size = ir_operand(empty, i);
    if (ir_defined_by(size, OP_INDEX) && !size->uses) ir_erase(size->op);
  }
}

static void rewrite_block(rewriter *r, ir_block *block) {
  IR_FOR_EACH_OP (op, block)
    if (op->opcode != OP_EMPTY) rewrite(r, op);
  IR_FOR_EACH_OP (op, block)
    if (op->opcode == OP_EMPTY) erase_empty(op);
}

/* Linalg ops that name one empty tensor ask for one buffer, so each is offered the result before it. */
static void chain_empty_destinations(const ir_block *body) {
  hash_map newest = {.pool = body->parent->context->arena}, origins = newest;
  IR_FOR_EACH_OP (op, body)
    for (int i = 0; op->opcode == OP_GENERIC && i < op->result_count; i++) {
      int position = destination_position(op->results[i]);
      ir_value *named = ir_operand(op, position);
      const ir_value *empty = ir_defined_by(named, OP_EMPTY) ? named : map_get(&origins, named);
      if (!empty) continue;
      ir_value *offer = map_get(&newest, named);
      if (offer && offer->op != op && !use_is_read(&op->operands[position]))
        ir_set_operand(op, position, offer);
      map_put(&origins, op->results[i], empty);
      map_put(&newest, empty, op->results[i]);
    }
}

static void bufferize_function(ir_op *function, const pass_options *options) {
  bool is_model = ir_get_attr(function, "tw.input_names");
  rewriter r = {.buffers.pool = function->context->arena, .is_plain = is_plain_function(function)};
  r.keeps_boundaries = r.is_plain && !has_switch(options, "bufferize-function-boundaries");
  chain_empty_destinations(function->regions[0]);
  r.conflicts = find_conflicts(function, is_model             ? "an input of the model"
                                         : r.keeps_boundaries ? "an argument that stays a tensor"
                                                              : NULL);
  ir_block *body = function->regions[0];
  for (int i = body->argument_count - 1; i >= 0; i--) {
    ir_value *argument = body->arguments[i];
    if (argument->type->kind != TYPE_TENSOR) continue;
    if (r.keeps_boundaries)
      view_as_buffer(&r, builder_at_start(body), argument);
    else
      argument->type = buffer_type(function->context, argument->type);
  }
  rewrite_block(&r, body);
  if (r.is_plain) spell_out_indices(function);
}

void bufferize(ir_op *module, const pass_options *options) {
  IR_FOR_EACH_OP (function, module->regions[0])
    if (function->opcode == OP_FUNC) bufferize_function(function, options);
}
