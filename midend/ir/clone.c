#include "midend/ir/clone.h"

#include "midend/ir/index.h"

ir_value *ir_mapped(const ir_mapping *mapping, ir_value *value) {
  ir_value *mapped = map_get(mapping, value);
  return mapped ? mapped : value;
}

static void copy_attrs(ir_op *copy, const ir_op *op) {
  for (int i = 0; i < op->attr_count; i++) ir_copy_attr(copy, op->attrs[i]);
}

ir_op *ir_clone_head(ir_builder *b, const ir_op *op, const ir_mapping *mapping) {
  ir_value **operands = ARENA_NEW(b->context->arena, ir_value *, (size_t)op->operand_count);
  for (int i = 0; i < op->operand_count; i++) operands[i] = ir_mapped(mapping, ir_operand(op, i));
  ir_op *copy = build_op(b, op->opcode, operands, op->operand_count);
  copy->location = op->location;
  copy->line = op->line;
  copy->column = op->column;
  copy_attrs(copy, op);
  return copy;
}

static void copy_regions(ir_op *copy, const ir_op *op, ir_mapping *mapping) {
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *region = op->regions[r];
    for (int i = 0; i < region->argument_count; i++)
      map_put(mapping, region->arguments[i], ir_add_argument(copy->regions[r], region->arguments[i]->type));
    ir_builder inside = builder_at_end(copy->regions[r]);
    IR_FOR_EACH_OP (nested, region) ir_clone(&inside, nested, mapping);
  }
}

ir_op *ir_clone(ir_builder *b, const ir_op *op, ir_mapping *mapping) {
  if (op->opcode == OP_INDEX) {
    const expr **operands = ARENA_NEW(b->context->arena, const expr *, (size_t)op->operand_count);
    for (int i = 0; i < op->operand_count; i++)
      operands[i] = index_expr(ir_mapped(mapping, ir_operand(op, i)));
    ir_builder here = *b;
    here.location = op->location;
    map_put(mapping, op->results[0], build_index(&here, index_expr_with(op, operands)));
    return NULL;
  }
  ir_op *copy = ir_clone_head(b, op, mapping);
  copy_regions(copy, op, mapping);
  for (int i = 0; i < op->result_count; i++)
    map_put(mapping, op->results[i], ir_add_result(copy, op->results[i]->type));
  return copy;
}

ir_value *ir_inline_block(ir_builder *b, const ir_block *block, ir_mapping *mapping) {
  for (const ir_op *op = block->first; op != block->last; op = op->next) ir_clone(b, op, mapping);
  return block->last->operand_count ? ir_mapped(mapping, ir_operand(block->last, 0)) : NULL;
}

void ir_clone_captures(ir_builder *b, const ir_op *op, const ir_block *block, ir_mapping *mapping) {
  IR_WALK (user, op)
    for (int i = 0; i < user->operand_count; i++)
      if (!ir_is_inside(ir_operand(user, i), op)) ir_clone_slice(b, ir_operand(user, i), block, mapping);
}

ir_value *ir_clone_slice(ir_builder *b, ir_value *value, const ir_block *block, ir_mapping *mapping) {
  if (!map_get(mapping, value) && value->op && ir_ancestor_in(value->op, block)) {
    ir_clone_captures(b, value->op, block, mapping);
    ir_clone(b, value->op, mapping);
  }
  return ir_mapped(mapping, value);
}

ir_op *ir_clone_module(const ir_op *module) {
  ir_mapping mapping = {.pool = module->context->arena};
  ir_op *copy = ir_create_module(module->context);
  copy_attrs(copy, module);
  copy_regions(copy, module, &mapping);
  return copy;
}
