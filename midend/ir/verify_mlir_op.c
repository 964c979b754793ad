/* What holds of the ops that only MLIR input has. */
#include "midend/ir/linalg.h"
#include "midend/ir/verify.h"

#include <string.h>

static bool is_index(const ir_value *value) {
  return value->type->kind == TYPE_SCALAR && value->type->element == ELEMENT_INDEX;
}

static const char *verify_operand(const ir_op *op, int position) {
  const ir_type *type = ir_operand(op, position)->type;
  const ir_type *element = ir_scalar_type(op->context, type->element);
  const ir_attr *map = linalg_map(op, position);
  const ir_block *body = op->regions[0];
  if (type->kind == TYPE_VECTOR) return "it does not work on vectors";
  if (map->count != type->rank) return "each indexing map needs one result per dimension of its operand";
  for (int i = 0; i < map->count; i++)
    if (map->items[i]->kind != ATTR_EXPR) return "'indexing_maps' must hold affine maps";
  if (body->arguments[position]->type != element) return "its body must take an element of each operand";
  int output = position - linalg_input_count(op);
  if (output < 0) return NULL;
  if (ir_operand(body->last, output)->type != element) return "its body must yield an element of each output";
  bool matches = op->result_count ? type->kind == TYPE_TENSOR && op->results[output]->type == type
                                  : type->kind == TYPE_MEMREF;
  return matches ? NULL : "its outputs must all be memrefs, or all be tensors with the types of its results";
}

static const char *verify_extents(const ir_op *op) {
  dim_list extents = linalg_extents(op);
  for (int loop = 0; loop < extents.count; loop++) {
    const char *kind = ir_get_attr(op, "iterator_types")->items[loop]->string;
    if (strcmp(kind, "parallel") != 0 && !linalg_is_reduction(op, loop))
      return "an iterator is \"parallel\" or \"reduction\"";
    if (!extents.at[loop]) return "each loop must run along a dimension of some operand";
  }
  for (int i = 0; i < op->operand_count; i++)
    for (int axis = 0; axis < linalg_map(op, i)->count; axis++) {
      int loop = linalg_loop_of(linalg_map(op, i)->items[axis]);
      const expr *size = ir_operand(op, i)->type->dims[axis];
      if (loop >= 0 && expr_is_constant(size) && expr_is_constant(extents.at[loop]) &&
          size != extents.at[loop])
        return arena_format(op->context->arena, "dimension %d of operand %d is %s, but its loop has %s steps",
                            axis, i, expr_describe(size), expr_describe(extents.at[loop]));
    }
  return NULL;
}

static const char *verify_generic(const ir_op *op) {
  int outputs = op->regions[0]->last->operand_count;
  if (linalg_rank(op) > IR_MAX_RANK) return "it has too many loops";
  if (ir_get_attr(op, "indexing_maps")->count != op->operand_count ||
      op->regions[0]->argument_count != op->operand_count)
    return "it needs an indexing map and an argument for each operand";
  if (!outputs || outputs > op->operand_count || (op->result_count && op->result_count != outputs))
    return "it must yield one value per output";
  const char *problem = NULL;
  for (int i = 0; i < op->operand_count && !problem; i++) problem = verify_operand(op, i);
  return problem ? problem : verify_extents(op);
}

static const char *verify_view(const ir_op *op) {
  const ir_type *result = op->results[0]->type, *source = op->operand_count ? ir_operand(op, 0)->type : NULL;
  if (!source || source->kind != TYPE_MEMREF || result->kind != TYPE_MEMREF ||
      source->element != result->element)
    return "it takes and gives memrefs of one element type";
  bool fits = op->opcode == OP_SUBVIEW
                  ? op->operand_count == 1 + 3 * source->rank && result->rank <= source->rank
                  : op->operand_count == 2 + 2 * result->rank;
  for (int i = 1; i < op->operand_count; i++) fits &= is_index(ir_operand(op, i));
  return fits ? NULL : "it needs its offsets, sizes and strides as indices";
}

static const char *verify_conversion(const ir_type *tensor, const ir_type *buffer) {
  bool matches = tensor->kind == TYPE_TENSOR && buffer->kind == TYPE_MEMREF &&
                 tensor->element == buffer->element && tensor->rank == buffer->rank;
  for (int i = 0; matches && i < tensor->rank; i++) matches = tensor->dims[i] == buffer->dims[i];
  return matches ? NULL : "it converts between a tensor and a memref of one shape and element type";
}

const char *ir_verify_mlir_op(const ir_op *op) {
  int64_t axis = 0;
  switch (op->opcode) {
  case OP_GENERIC: return verify_generic(op);
  case OP_SUBVIEW:
  case OP_REINTERPRET: return verify_view(op);
  case OP_TO_TENSOR: return verify_conversion(op->results[0]->type, ir_operand(op, 0)->type);
  case OP_TO_MEMREF: return verify_conversion(ir_operand(op, 0)->type, op->results[0]->type);
  case OP_DEALLOC: return ir_operand(op, 0)->type->kind == TYPE_MEMREF ? NULL : "it takes a memref";
  case OP_LINALG_INDEX: {
    const ir_op *owner = ir_enclosing(op, OP_GENERIC);
    const ir_attr *loops = owner ? ir_get_attr(owner, "iterator_types") : NULL;
    return loops && ir_get_int(op, "dim", 0) < loops->count && is_index(op->results[0])
               ? NULL
               : "it must give the index of a loop of the linalg op around it";
  }
  default:
    return is_index(op->results[0]) && ir_match_int(ir_operand(op, 1), &axis) && axis >= 0 &&
                   axis < ir_operand(op, 0)->type->rank
               ? NULL
               : "its axis must be a constant below the rank";
  }
}
