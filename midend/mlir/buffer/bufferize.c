/* The bufferizer's rules for these ops. Slices, reshapes and casts become views.
 *
 *   %s = tensor.extract_slice %t[%i] [4] [1]    =>    %s = memref.subview %t[%i] [4] [1]
 */
#include "midend/mlir/buffer/bufferize.h"

#include "midend/ir/index.h"
#include "midend/mlir/sizes.h"

const ir_type *buffer_type_of_any_layout(ir_context *context, const ir_type *shape) {
  return memref_with_layout(context, shape, &(view_layout){0}, shape->space);
}

bool is_same_buffer(ir_value *buffer, ir_value *other) {
  return without_reshapes(buffer) == without_reshapes(other) && have_same_dims(buffer->type, other->type);
}

void view_as_buffer(rewriter *r, ir_builder b, ir_value *tensor) {
  ir_value *buffer = build_value(&b, OP_TO_MEMREF, buffer_type(b.context, tensor->type), &tensor, 1);
  ir_set_int(buffer->op, KEY_READ_ONLY, 1);
  map_put(&r->buffers, tensor, buffer);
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
    ir_value *copy = upstream_allocate_like(&b, is_sure_to_have(dense, type) ? dense : type, buffer);
    copy_before(op, buffer, copy,
                arena_format(b.context->arena, "%s needs another layout or memory space", ir_op_name(op)));
    buffer = copy;
  }
  bool is_same = ir_is_source(op) && types_look_alike(buffer->type, type);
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

bool upstream_bufferize_op(rewriter *r, ir_op *op) {
  if (op->opcode == OP_TO_MEMREF && map_get(&r->buffers, ir_operand(op, 0)) == op->results[0]) return true;
  void (*rewrite)(rewriter *, ir_op *) = replacers[op->opcode]                            ? replace
                                         : is_loop(op)                                    ? rewrite_loop
                                         : op->opcode == OP_IF                            ? rewrite_branch
                                         : op->opcode == OP_CALL                          ? rewrite_call
                                         : op->opcode == OP_RETURN && r->keeps_boundaries ? pass_tensors
                                                                                          : NULL;
  if (rewrite) rewrite(r, op);
  return rewrite;
}

bool upstream_bufferize_nested(rewriter *r, ir_op *op, ir_op *top) {
  int64_t axis = 0;
  if (op->opcode == OP_CONSTANT && is_tensor(op->results[0]) && ir_level_of(op) == LEVEL_UPSTREAM) {
    view_as_buffer(r, builder_after(op), op->results[0]);
    return true;
  }
  if (op->opcode == OP_TENSOR_DIM && ir_defined_by(ir_operand(op, 0), OP_EMPTY) &&
      ir_match_int(ir_operand(op, 1), &axis)) {
    ir_builder b = builder_before(op);
    ir_replace_op(op, build_index(&b, build_size(&b, ir_operand(op, 0), (int)axis)));
    return true;
  }
  if (op->opcode == OP_TENSOR_DIM) op->opcode = OP_MEMREF_DIM;
  for (int i = 0; (op->opcode == OP_CALL || replacers[op->opcode]) && i < op->operand_count; i++)
    if (is_tensor(ir_operand(op, i)))
      ir_fail(op, TW_UNSUPPORTED, "cannot bufferize '%s' inside '%s'", ir_op_name(op), ir_op_name(top));
  for (int i = 0; op->opcode == OP_GENERIC && i < op->result_count; i++)
    ir_set_operand(op, destination_position(op->results[i]), map_get(&r->buffers, op->results[i]));
  return false;
}
