#include "midend/mlir/linalg.h"

#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/mlir/plain_index.h"

#include <string.h>

int linalg_rank(const ir_op *op) { return ir_get_attr(op, KEY_ITERATOR_TYPES)->count; }
int linalg_input_count(const ir_op *op) { return op->operand_count - op->regions[0]->last->operand_count; }

bool linalg_is_reduction(const ir_op *op, int loop) {
  return strcmp(ir_get_attr(op, KEY_ITERATOR_TYPES)->items[loop]->string, "reduction") == 0;
}

const ir_attr *linalg_map(const ir_op *op, int operand) {
  return ir_get_attr(op, KEY_INDEXING_MAPS)->items[operand];
}

int linalg_loop_of(const ir_attr *item) {
  const expr *e = item->expr;
  return e->kind == EXPR_VARIABLE && e->variable->kind == VARIABLE_PLACEHOLDER ? (int)e->variable->ordinal
                                                                               : -1;
}

dim_list linalg_extents(const ir_op *op) {
  dim_list extents = {.count = linalg_rank(op)};
  for (int i = 0; i < op->operand_count; i++)
    for (int axis = 0; axis < linalg_map(op, i)->count; axis++) {
      int loop = linalg_loop_of(linalg_map(op, i)->items[axis]);
      if (loop >= 0) extents.at[loop] = ir_operand(op, i)->type->dims[axis];
    }
  return extents;
}

dim_list linalg_indices(const ir_op *op, int operand, const dim_list *point) {
  const ir_attr *map = linalg_map(op, operand);
  dim_list indices = {.count = map->count};
  for (int i = 0; i < map->count; i++) indices.at[i] = fill_placeholders(map->items[i]->expr, point->at);
  return indices;
}

bool linalg_covers_output(const ir_op *op, int operand) {
  const ir_attr *map = linalg_map(op, operand);
  bool is_named[IR_MAX_RANK] = {false};
  for (int axis = 0; axis < map->count; axis++) {
    int loop = linalg_loop_of(map->items[axis]);
    if (loop < 0 || is_named[loop]) return false;
    is_named[loop] = true;
  }
  for (int loop = 0; loop < linalg_rank(op); loop++)
    if (is_named[loop] == linalg_is_reduction(op, loop)) return false;
  return true;
}

bool linalg_reads_operand(const ir_op *op, int operand) {
  if (op->regions[0]->arguments[operand]->uses) return true;
  return operand >= linalg_input_count(op) &&
         (linalg_map(op, operand)->count != linalg_rank(op) || !linalg_covers_output(op, operand));
}

const ir_attr *linalg_map_without(ir_context *context, int rank, uint64_t left_out) {
  const expr *loops[IR_MAX_RANK];
  int count = 0;
  for (int i = 0; i < rank; i++)
    if (!(left_out >> i & 1)) loops[count++] = ir_placeholder(context, i);
  return attr_exprs(context, loops, count);
}

void linalg_set_loops(ir_op *op, const ir_attr *const *maps, int rank, uint64_t reductions) {
  const ir_attr *iterators[IR_MAX_RANK];
  for (int i = 0; i < rank; i++)
    iterators[i] = attr_string(op->context, reductions >> i & 1 ? "reduction" : "parallel");
  ir_set_attr(op, KEY_ITERATOR_TYPES, attr_array(op->context, iterators, rank));
  ir_set_attr(op, KEY_INDEXING_MAPS, attr_array(op->context, maps, op->operand_count));
}

ir_op *begin_pointwise(ir_builder *b, ir_value *const *operands, int count) {
  ir_op *op = build_op(b, OP_GENERIC, operands, count);
  const ir_type *output = operands[count - 1]->type;
  const ir_attr **maps = ARENA_NEW(b->context->arena, const ir_attr *, (size_t)count);
  for (int i = 0; i < count; i++) {
    maps[i] = linalg_map_without(b->context, ir_type_is_shaped(operands[i]->type) ? output->rank : 0, 0);
    ir_add_argument(op->regions[0], ir_scalar_type(b->context, operands[i]->type->element));
  }
  linalg_set_loops(op, maps, output->rank, 0);
  if (output->kind == TYPE_TENSOR) ir_add_result(op, output);
  *b = builder_at_end(op->regions[0]);
  return op;
}

ir_value *build_pointwise_copy(ir_builder *b, ir_value *from, ir_value *to) {
  ir_op *op = begin_pointwise(b, (ir_value *[]){from, to}, 2);
  end_region_with(b, op->regions[0]->arguments, 1);
  return op->result_count ? op->results[0] : NULL;
}

ir_value *build_linalg_index(ir_builder *b, int loop) {
  ir_value *index = build_value(b, OP_LINALG_INDEX, ir_scalar_type(b->context, ELEMENT_INDEX), NULL, 0);
  ir_set_int(index->op, KEY_DIM, loop);
  return index;
}

void linalg_inline_body(ir_builder *b, const ir_op *op, const dim_list *point, ir_value **arguments) {
  const ir_block *body = op->regions[0];
  ir_mapping mapping = {.pool = b->context->arena};
  for (int i = 0; i < body->argument_count; i++) map_put(&mapping, body->arguments[i], arguments[i]);
  ir_inline_block(b, body, &mapping);
  for (int i = 0; i < body->last->operand_count; i++)
    arguments[i] = ir_mapped(&mapping, ir_operand(body->last, i));
  IR_WALK (index, op) {
    if (index->opcode != OP_LINALG_INDEX || ir_enclosing(index, OP_GENERIC) != op) continue;
    ir_op *copy = ir_mapped(&mapping, index->results[0])->op;
    ir_builder here = builder_before(copy);
    ir_value *value = build_plain_index(&here, point->at[ir_get_int(index, KEY_DIM, 0)]);
    for (int i = 0; i < body->last->operand_count; i++)
      if (arguments[i] == copy->results[0]) arguments[i] = value;
    ir_replace_op(copy, value);
  }
}
