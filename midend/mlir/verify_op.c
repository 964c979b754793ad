/* What holds of the ops that only MLIR input has. */
#include "midend/ir/attr_rules.h"
#include "midend/ir/verify.h"
#include "midend/mlir/affine.h"
#include "midend/mlir/linalg.h"
#include "midend/mlir/views.h"

#include <string.h>

const attr_rule *upstream_attr_rules(ir_opcode opcode) {
  static const attr_rule of_generic[] = {{KEY_INDEXING_MAPS, true, true, ATTR_ARRAY, 0, 0},
                                         {KEY_ITERATOR_TYPES, true, true, ATTR_STRING, 0, 0},
                                         {0}};
  static const attr_rule of_index[] = {{KEY_DIM, true, false, ATTR_INT, 0, IR_MAX_RANK - 1}, {0}};
  return opcode == OP_GENERIC ? of_generic : opcode == OP_LINALG_INDEX ? of_index : NULL;
}

static const char *verify_operand(const ir_op *op, int position) {
  const ir_type *type = ir_operand(op, position)->type;
  const ir_type *element = ir_scalar_type(op->context, type->element);
  const ir_attr *map = linalg_map(op, position);
  const ir_block *body = op->regions[0];
  if (type->kind == TYPE_VECTOR) return "it does not work on vectors";
  if (map->count != type->rank) return "each indexing map needs one result per dimension of its operand";
  for (int i = 0; i < map->count; i++)
    if (map->items[i]->kind != ATTR_EXPR || !expr_is_closed(map->items[i]->expr, linalg_rank(op)))
      return "'indexing_maps' must hold affine maps of its loops";
  if (body->arguments[position]->type != element) return "its body must take an element of each operand";
  int output = position - linalg_input_count(op);
  if (output < 0) return NULL;
  if (ir_operand(body->last, output)->type != element) return "its body must yield an element of each output";
  bool matches = op->result_count
                     ? type->kind == TYPE_TENSOR && types_agree(op, op->results[output]->type, type)
                     : type->kind == TYPE_MEMREF;
  return matches ? NULL : "its outputs must all be memrefs, or all be tensors with the types of its results";
}

static const char *verify_extents(const ir_op *op) {
  dim_list extents = linalg_extents(op);
  for (int loop = 0; loop < extents.count; loop++) {
    const char *kind = ir_get_attr(op, KEY_ITERATOR_TYPES)->items[loop]->string;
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
  if (ir_get_attr(op, KEY_INDEXING_MAPS)->count != op->operand_count ||
      op->regions[0]->argument_count != op->operand_count)
    return "it needs an indexing map and an argument for each operand";
  if (!outputs || outputs > op->operand_count || (op->result_count && op->result_count != outputs))
    return "it must yield one value per output";
  const char *problem = NULL;
  for (int i = 0; i < op->operand_count && !problem; i++) problem = verify_operand(op, i);
  return problem ? problem : verify_extents(op);
}

static const char *verify_conversion(const ir_op *op, const ir_type *tensor, const ir_type *buffer) {
  return tensor->kind == TYPE_TENSOR && buffer->kind == TYPE_MEMREF && shapes_agree(op, tensor, buffer)
             ? NULL
             : "it converts between a tensor and a memref of one shape and element type";
}

static const char *verify_materialization(const ir_op *op) {
  const ir_type *source = ir_operand(op, 0)->type, *destination = ir_operand(op, 1)->type;
  bool matches = source->kind == TYPE_TENSOR && ir_type_is_shaped(destination) &&
                 source->element == destination->element && source->rank == destination->rank &&
                 op->result_count == (destination->kind == TYPE_TENSOR) &&
                 (!op->result_count || types_agree(op, op->results[0]->type, destination));
  for (int i = 0; matches && i < source->rank; i++)
    matches = source->dims[i] == destination->dims[i] || !expr_is_constant(source->dims[i]) ||
              !expr_is_constant(destination->dims[i]);
  return matches ? NULL
                 : "it needs a tensor and a destination of its shape, and gives that if it is a tensor";
}

static const char *verify_while(const ir_op *op) {
  const ir_block *test = op->regions[0], *body = op->regions[1];
  if (!test->last->operand_count ||
      ir_operand(test->last, 0)->type != ir_scalar_type(op->context, ELEMENT_I1))
    return "its condition must be an i1";
  return hands_on(op, 0, test->arguments, test->argument_count) &&
                 hands_on(body->last, 0, test->arguments, test->argument_count) &&
                 hands_on(test->last, 1, body->arguments, body->argument_count) &&
                 hands_on(test->last, 1, op->results, op->result_count)
             ? NULL
             : "each region must give the types that the other takes";
}

static const char *verify_affine_loop(const ir_op *op, int first) {
  const ir_block *body = op->regions[0];
  if (ir_get_int(op, KEY_STEP, 0) < 1) return "its step must be positive";
  if (!body->argument_count || !ir_is_index(body->arguments[0])) return "its body must take an index";
  return hands_on(op, first, body->arguments + 1, body->argument_count - 1) &&
                 hands_on(op, first, op->results, op->result_count) &&
                 hands_on(body->last, 0, op->results, op->result_count)
             ? NULL
             : upstream_with_layouts("its body must take and yield the types of its results", body->last, 0,
                                     op->results, op->result_count);
}

static const char *verify_affine(const ir_op *op) {
  int target = ir_info(op->opcode)->target, end = 0;
  for (int which = 0; affine_map_keys(op->opcode)[which]; which++) {
    const char *name = ir_key_names[affine_map_keys(op->opcode)[which]];
    if (!attr_is_affine_map(ir_get_attr(op, affine_map_keys(op->opcode)[which])))
      return arena_format(op->context->arena, "it needs the affine map '%s'", name);
    affine_map map = affine_map_of(op, which);
    end = map.first_operand + map.variables;
    bool takes_indices = end <= op->operand_count;
    for (int i = map.first_operand; takes_indices && i < end; i++)
      takes_indices = ir_is_index(ir_operand(op, i));
    if (!takes_indices) return arena_format(op->context->arena, "its map takes %d indices", map.variables);
    if (target < 0 && (!map.results->count || (op->opcode == OP_AFFINE_APPLY && map.results->count > 1)))
      return "its map must give one result";
  }
  if (op->opcode == OP_AFFINE_FOR) return verify_affine_loop(op, end);
  if (end != op->operand_count) return "it has more operands than its map takes";
  if (target < 0) return ir_is_index(op->results[0]) ? NULL : "its result must be an index";
  const ir_type *buffer = ir_operand(op, target)->type;
  return buffer->kind == TYPE_MEMREF && affine_map_of(op, 0).results->count == buffer->rank &&
                 (target ? ir_operand(op, 0) : op->results[0])->type ==
                     ir_scalar_type(op->context, buffer->element)
             ? NULL
             : "it accesses one element of a memref, with an index per dimension";
}

const char *upstream_verify_call(const ir_op *call, const ir_op *callee) {
  arena *pool = call->context->arena;
  const char *name = ir_get_string(call, KEY_CALLEE);
  if (!callee || callee->opcode != OP_FUNC)
    return arena_format(pool, "the function @%s is not defined", name);
  const ir_block *body = callee->regions[0];
  return hands_on(call, 0, body->arguments, body->argument_count) && body->last &&
                 hands_on(body->last, 0, call->results, call->result_count)
             ? NULL
             : upstream_with_layouts(
                   arena_format(pool, "its operands and results must have the types of @%s", name), call, 0,
                   body->arguments, body->argument_count);
}

const char *upstream_verify_on_tensors(const ir_op *op) {
  const ir_type *result = op->results[0]->type;
  ir_value lanes[4] = {{.type = ir_scalar_type(op->context, result->element)}}, *results[] = {lanes};
  ir_use uses[3];
  bool chooses_whole = op->opcode == OP_SELECT && ir_operand(op, 0)->type->kind == TYPE_SCALAR;
  for (int i = 0; i < op->operand_count; i++) {
    const ir_type *type = ir_operand(op, i)->type;
    lanes[1 + i].type = ir_scalar_type(op->context, type->element);
    uses[i].value = &lanes[1 + i];
    if (!(chooses_whole && i == 0) &&
        !((chooses_whole || type->kind == TYPE_TENSOR) && ir_is_source(op) &&
          types_look_alike(ir_type_with_element(op->context, type, result->element), result)))
      return "it works on scalars, on vectors, or in MLIR input on tensors of one shape";
  }
  ir_op on_scalars = *op;
  on_scalars.operands = uses;
  on_scalars.results = results;
  return ir_verify_op(&on_scalars);
}

const char *upstream_verify_op(const ir_op *op) {
  int64_t axis = 0;
  if (*affine_map_keys(op->opcode)) return verify_affine(op);
  if (*mixed_list_keys(op->opcode) || ir_has_trait(op, TRAIT_VIEW)) return verify_view(op);
  switch (op->opcode) {
  case OP_GENERIC: return verify_generic(op);
  case OP_WHILE: return verify_while(op);
  case OP_CALL: return ir_get_string(op, KEY_CALLEE) ? NULL : "it needs the attribute 'callee'";
  case OP_TO_TENSOR: return verify_conversion(op, op->results[0]->type, ir_operand(op, 0)->type);
  case OP_TO_MEMREF: return verify_conversion(op, ir_operand(op, 0)->type, op->results[0]->type);
  case OP_MATERIALIZE: return verify_materialization(op);
  case OP_ALLOCA: return ir_verify_sizes(op, 0, TYPE_MEMREF);
  case OP_ALLOC_TENSOR:
    return op->operand_count == 1 && op->results[0]->type->kind == TYPE_TENSOR &&
                   types_agree(op, ir_operand(op, 0)->type, op->results[0]->type)
               ? NULL
               : ir_verify_sizes(op, 0, TYPE_TENSOR);
  case OP_DEALLOC: return ir_operand(op, 0)->type->kind == TYPE_MEMREF ? NULL : "it takes a memref";
  case OP_LINALG_INDEX: {
    const ir_op *owner = ir_enclosing(op, OP_GENERIC);
    const ir_attr *loops = owner ? ir_get_attr(owner, KEY_ITERATOR_TYPES) : NULL;
    return loops && ir_get_int(op, KEY_DIM, 0) < loops->count && ir_is_index(op->results[0])
               ? NULL
               : "it must give the index of a loop of the linalg op around it";
  }
  case OP_TENSOR_DIM:
  case OP_MEMREF_DIM:
    return ir_is_index(op->results[0]) && ir_match_int(ir_operand(op, 1), &axis) && axis >= 0 &&
                   axis < ir_operand(op, 0)->type->rank
               ? NULL
               : "its axis must be a constant below the rank";
  default: return NULL;
  }
}
