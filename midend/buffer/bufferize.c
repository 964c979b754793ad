/* Gives every tensor a buffer. The whole function is analysed first (in_place.c), and then rewritten.
 *
 *   %b = tensor.insert %x into %a[%i]           %b = memref.alloc()
 *   %y = tensor.extract %a[%j]           =>     memref.copy %a, %b {reason = "... reads later"}
 *                                               memref.store %x, %b[%i]
 *                                               %y = memref.load %a[%j]
 *
 * Slices, reshapes and casts become views. An op that overwrites its whole destination pays for a conflict
 * with a new buffer and no copy. */
#include "midend/buffer/rewriter.h"
#include "midend/ir/functions.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/ir/plain_index.h"
#include "midend/ir/sizes.h"
#include "midend/ir/views.h"
#include "midend/mlir/to_generic.h"
#include "midend/passes.h"

const ir_type *buffer_type(ir_context *context, const ir_type *tensor) {
  return ir_memref_type(context, tensor->element, tensor->dims, tensor->rank, SPACE_UNASSIGNED);
}

const ir_type *buffer_type_of_any_layout(ir_context *context, const ir_type *shape) {
  return memref_with_layout(context, shape, &(view_layout){0}, shape->space);
}

static ir_value *allocate_before(ir_op *op, const ir_type *tensor) {
  ir_builder b = builder_before(op);
  return build_allocation(&b, buffer_type(op->context, tensor));
}

static ir_value *allocate_like(ir_op *op, ir_value *like) {
  ir_builder b = builder_before(op);
  return build_allocation_like(&b, buffer_type(op->context, like->type), like);
}

bool is_same_buffer(ir_value *buffer, ir_value *other) {
  return without_reshapes(buffer) == without_reshapes(other) && have_same_dims(buffer->type, other->type);
}

void view_as_buffer(rewriter *r, ir_builder b, ir_value *tensor) {
  ir_value *buffer = build_value(&b, OP_TO_MEMREF, buffer_type(b.context, tensor->type), &tensor, 1);
  ir_set_int(buffer->op, KEY_READ_ONLY, 1);
  map_put(&r->buffers, tensor, buffer);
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

static ir_value *replacement_for(ir_op *op, ir_value *old, const conflict *found) {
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

static bool is_sure_to_have(const ir_type *actual, const ir_type *wanted) {
  if (actual->space != wanted->space) return false;
  if (ir_type_is_dense(wanted)) return ir_type_is_dense(actual);
  for (int i = 0; i < wanted->rank; i++)
    if (expr_is_constant(wanted->strides[i]) && wanted->strides[i] != actual->strides[i]) return false;
  return !expr_is_constant(wanted->offset) || wanted->offset == actual->offset;
}

ir_value *convert_layout(ir_op *op, ir_value *buffer, const ir_type *type) {
  ir_builder b = builder_before(op);
  if (!is_sure_to_have(buffer->type, type)) {
    const ir_type *dense = ir_memref_type(b.context, type->element, type->dims, type->rank, type->space);
    ir_value *copy = build_allocation_like(&b, is_sure_to_have(dense, type) ? dense : type, buffer);
    copy_before(op, buffer, copy,
                arena_format(b.context->arena, "%s needs another layout or memory space", ir_op_name(op)));
    buffer = copy;
  }
  bool is_same = is_in_source_function(op) && types_look_alike(buffer->type, type);
  return is_same ? buffer : build_shape_cast(&b, buffer, type);
}

/* The same view of `source` that `op` takes of a tensor. */
static ir_value *build_view(ir_op *op, ir_opcode opcode, ir_value *source, const ir_type *shape) {
  ir_builder b = builder_before(op);
  view_layout layout = layout_of_view(op, source->type);
  ir_value *view =
      build_value(&b, opcode, memref_with_layout(b.context, shape, &layout, source->type->space), &source, 1);
  ir_set_attr(view->op, KEY_REASSOCIATION, ir_get_attr(op, KEY_REASSOCIATION));
  for (int list = 0; mixed_list_keys(opcode)[list]; list++) {
    mixed_list items = mixed_list_of(op, list);
    add_mixed_list(view->op, list, &items);
  }
  return view;
}

static ir_value *rewrite_extract_slice(rewriter *r, ir_op *op) {
  const conflict *found = map_get(&r->conflicts, op->operands);
  ir_value *part = build_view(op, OP_SUBVIEW, buffer_of(r, slice_whole(op), op), slice_part(op));
  return found ? replacement_for(op, part, found) : part;
}

static ir_value *rewrite_insert_slice(rewriter *r, ir_op *op) {
  ir_value *whole = buffer_for_operand(r, op, 1), *source = ir_operand(op, 0);
  if (ir_defined_by(source, OP_EMPTY)) return whole;
  ir_value *from = buffer_of(r, source, op), *uncast = without_reshapes(from);
  if (!ir_defined_by(uncast, OP_SUBVIEW) || !is_same_buffer(slice_whole(uncast->op), whole) ||
      !slices_match(uncast->op, op))
    copy_before(op, from, build_view(op, OP_SUBVIEW, whole, slice_part(op)),
                "tensor.insert_slice inserts a tensor that was not computed in its place");
  return whole;
}

/* MLIR gives a reshape the default layout only if its source has it, and checks even the stride of an axis of
 * size 1. Question marks in the source's layout keep to both rules. */
static ir_value *loosen_layout(ir_op *op, ir_value *source) {
  const ir_type *type = source->type;
  view_layout layout = {0};
  for (int i = 0; i < type->rank; i++)
    layout.strides[i] = expr_is(type->dims[i], 1) ? NULL : type->strides[i];
  return convert_layout(op, source, memref_with_layout(op->context, type, &layout, type->space));
}

static ir_value *rewrite_reshape(rewriter *r, ir_op *op) {
  ir_value *source = buffer_for_operand(r, op, 0);
  if (!layout_of_view(op, source->type).is_possible)
    source = dense_copy_before(op, source, "tensor.collapse_shape joins axes that are not contiguous");
  ir_opcode opcode = is_expansion(op)  ? OP_MEMREF_EXPAND
                     : is_collapse(op) ? OP_MEMREF_COLLAPSE
                                       : OP_MEMREF_CAST;
  bool has_unit_axis = false;
  for (int i = 0; i < source->type->rank; i++) has_unit_axis |= expr_is(source->type->dims[i], 1);
  if (opcode != OP_MEMREF_CAST && has_unit_axis && !ir_type_is_dense(source->type))
    source = loosen_layout(op, source);
  return build_view(op, opcode, source, op->results[0]->type);
}

static ir_value *rewrite_materialization(rewriter *r, ir_op *op) {
  ir_value *from = buffer_of(r, ir_operand(op, 0), op), *to = buffer_for_operand(r, op, 1);
  ir_builder b = builder_before(op);
  view_layout layout = {ir_type_is_dense(from->type), true, from->type->offset, {0}};
  for (int i = 0; i < from->type->rank; i++) layout.strides[i] = from->type->strides[i];
  const ir_type *type = memref_with_layout(b.context, to->type, &layout, from->type->space);
  if (!is_same_buffer(from, to))
    copy_before(op, types_look_alike(from->type, type) ? from : build_shape_cast(&b, from, type), to, NULL);
  return to;
}

static ir_value *rewrite_to_tensor(rewriter *r, ir_op *op) {
  const conflict *found = map_get(&r->conflicts, op->operands);
  return found ? replacement_for(op, ir_operand(op, 0), found) : ir_operand(op, 0);
}

static ir_value *rewrite_tensor_copy(rewriter *r, ir_op *op) {
  return dense_copy_before(op, buffer_of(r, ir_operand(op, 0), op), NULL);
}

static ir_value *rewrite_to_memref(rewriter *r, ir_op *op) {
  return convert_layout(op, buffer_for_operand(r, op, 0), op->results[0]->type);
}

/* These ops leave nothing of themselves. Each function returns the buffer of the result. */
static ir_value *(*const replacers[OP_COUNT])(rewriter *, ir_op *) = {
    [OP_EXTRACT_SLICE] = rewrite_extract_slice, [OP_INSERT_SLICE] = rewrite_insert_slice,
    [OP_TENSOR_EXPAND] = rewrite_reshape,       [OP_TENSOR_COLLAPSE] = rewrite_reshape,
    [OP_TENSOR_CAST] = rewrite_reshape,         [OP_MATERIALIZE] = rewrite_materialization,
    [OP_TO_TENSOR] = rewrite_to_tensor,         [OP_ALLOC_TENSOR] = rewrite_tensor_copy,
    [OP_TO_MEMREF] = rewrite_to_memref};

static void replace(rewriter *r, ir_op *op) {
  ir_value *buffer = replacers[op->opcode](r, op);
  if (op->opcode == OP_TO_MEMREF)
    ir_replace_uses(op->results[0], buffer);
  else if (op->result_count)
    map_put(&r->buffers, op->results[0], buffer);
  ir_erase(op);
}

static void rewrite_constant(rewriter *r, ir_op *op, ir_op *top) {
  if (op != top) ir_insert(op, top->block, top);
  if (r->is_plain) {
    view_as_buffer(r, builder_after(op), op->results[0]);
  } else {
    op->opcode = OP_WEIGHT;
    op->results[0]->type = buffer_type(op->context, op->results[0]->type);
  }
}

static void rewrite_nested(rewriter *r, ir_op *op, ir_op *top) {
  int64_t axis = 0;
  if (op->opcode == OP_TENSOR_DIM && ir_defined_by(ir_operand(op, 0), OP_EMPTY) &&
      ir_match_int(ir_operand(op, 1), &axis)) {
    ir_builder b = builder_before(op);
    ir_replace_op(op, build_index(&b, build_size(&b, ir_operand(op, 0), (int)axis)));
    return;
  }
  if (ir_has_trait(op, TRAIT_UPDATES)) {
    const ir_value *result = op->result_count ? op->results[0] : core_result_of(op);
    ir_set_operand(op, ir_op_table[op->opcode].target, map_get(&r->buffers, result));
    op->opcode = OP_STORE;
  } else if (op->opcode == OP_READ) {
    ir_set_operand(op, 0, map_get(&r->buffers, core_result_of(op)));
    op->opcode = OP_LOAD;
  } else if (op->opcode == OP_EXTRACT || op->opcode == OP_TENSOR_DIM) {
    op->opcode = op->opcode == OP_EXTRACT ? OP_LOAD : OP_MEMREF_DIM;
  } else if (op->opcode == OP_CONSTANT && is_tensor(op->results[0])) {
    rewrite_constant(r, op, top);
  } else if (op != top && (op->opcode == OP_CALL || replacers[op->opcode])) {
    for (int i = 0; i < op->operand_count; i++)
      if (is_tensor(ir_operand(op, i)))
        ir_fail(op, TW_UNSUPPORTED, "cannot bufferize '%s' inside '%s'", ir_op_name(op), ir_op_name(top));
  }
  for (int i = 0; op->opcode == OP_GENERIC && i < op->result_count; i++)
    ir_set_operand(op, destination_position(op->results[i]), map_get(&r->buffers, op->results[i]));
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
  if (op->opcode == OP_TO_MEMREF && map_get(&r->buffers, ir_operand(op, 0)) == op->results[0]) return;
  if (replacers[op->opcode])
    replace(r, op);
  else if (is_loop(op))
    rewrite_loop(r, op);
  else if (op->opcode == OP_IF || is_host_flow(op))
    rewrite_branch(r, op);
  else if (op->opcode == OP_CALL)
    rewrite_call(r, op);
  else if (op->opcode == OP_FETCH && op->result_count)
    rewrite_fetch(r, op);
  else if (op->opcode == OP_RETURN && r->keeps_boundaries)
    pass_tensors(r, op);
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

/* A function that is called takes any layout, so that a slice need not be copied to be passed. */
static void rewrite_arguments(rewriter *r, ir_op *function, const pass_options *options) {
  ir_block *body = function->regions[0];
  bool takes_any_layout = !r->keeps_boundaries && r->is_plain && calls_of(function).count &&
                          !has_switch(options, "function-boundary-type-conversion=identity-layout-map");
  for (int i = body->argument_count - 1; i >= 0; i--) {
    ir_value *argument = body->arguments[i];
    if (!is_tensor(argument)) continue;
    if (r->keeps_boundaries)
      view_as_buffer(r, builder_at_start(body), argument);
    else
      argument->type =
          (takes_any_layout ? buffer_type_of_any_layout : buffer_type)(function->context, argument->type);
  }
  if (!r->keeps_boundaries) ir_set_attr(function, KEY_UNWRITABLE, NULL);
}

static void bufferize_function(ir_op *function, const pass_options *options, bool keeps_boundaries,
                               hash_map *callees) {
  rewriter r = {.buffers.pool = callees->pool,
                .is_plain = is_plain_function(function),
                .keeps_boundaries = keeps_boundaries};
  r.loops_yield_allocations = r.is_plain && has_switch(options, "allow-return-allocs-from-loops");
  reduce_tensor_ops(function);
  const char *arguments_are = !is_in_source_function(function) ? "an input of the model"
                              : keeps_boundaries               ? "an argument that stays a tensor"
                                                               : NULL;
  r.conflicts = find_conflicts(function, arguments_are, keeps_boundaries ? NULL : callees);
  rewrite_arguments(&r, function, options);
  rewrite_block(&r, function->regions[0]);
  if (r.is_plain) spell_out_indices(function);
}

static bool takes_part_in_calls(const ir_op *function) {
  IR_WALK (op, ir_parent(function))
    if (op->opcode == OP_CALL && (ir_enclosing(op, OP_FUNC) == function || callee_of(op) == function))
      return true;
  return false;
}

void bufferize(ir_op *module, const pass_options *options) {
  hash_map callees = {.pool = module->context->arena};
  ir_op_list functions = functions_callees_first(module);
  bool converts_all = has_switch(options, "bufferize-function-boundaries");
  VEC_FOR_EACH (function, &functions)
    bufferize_function(*function, options,
                       !converts_all && (is_plain_function(*function) || takes_part_in_calls(*function)),
                       &callees);
}
