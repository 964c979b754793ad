/* Computes a parallel linalg.generic inside the one that is its only reader. Named ops stay as they are.
 *
 *   %t = generic ins(%a, %b) { add }
 *   %y = generic ins(%t) { exp }        =>    %y = generic ins(%a, %b) { add; exp }
 */
#include "midend/mlir/linalg.h"
#include "midend/passes.h"

static bool can_fuse(const ir_op *reader, int position) {
  const ir_value *tensor = ir_operand(reader, position);
  const ir_op *producer = ir_defined_by(tensor, OP_GENERIC);
  if (!producer || producer->result_count != 1 || !ir_has_one_use(tensor) || producer->block != reader->block)
    return false;
  if (ir_get_attr(producer, KEY_NAME) || ir_get_attr(reader, KEY_NAME)) return false;
  if (ir_nested_traits(producer) & (TRAIT_READS | TRAIT_WRITES | TRAIT_ALLOCATES)) return false;
  /* With a reduction, a loop might run along no operand but the one that goes. */
  return !linalg_reads_operand(producer, producer->operand_count - 1) &&
         linalg_map(reader, reader->operand_count - 1)->count == linalg_rank(reader) &&
         linalg_covers_output(reader, reader->operand_count - 1);
}

static void fuse(ir_op *reader, int position) {
  ir_context *context = reader->context;
  ir_op *producer = ir_operand(reader, position)->op;
  int added = linalg_input_count(producer), count = reader->operand_count - 1 + added;
  dim_list point = {.count = linalg_rank(producer)};
  for (int axis = 0; axis < point.count; axis++)
    point.at[linalg_loop_of(linalg_map(producer, added)->items[axis])] =
        linalg_map(reader, position)->items[axis]->expr;
  ir_block *body = reader->regions[0];
  ir_value **old =
      arena_copy(context->arena, body->arguments, (size_t)body->argument_count * sizeof(ir_value *));
  const ir_attr **maps = ARENA_NEW(context->arena, const ir_attr *, (size_t)count);
  ir_value **operands = ARENA_NEW(context->arena, ir_value *, (size_t)count);
  ir_value **values = ARENA_NEW(context->arena, ir_value *, (size_t)added + 1);
  body->argument_count = 0;
  for (int i = 0; i < count; i++) {
    bool is_added = i >= position && i < position + added;
    int from = is_added ? i - position : i < position ? i : i - added + 1;
    dim_list indices = is_added ? linalg_indices(producer, from, &point) : (dim_list){0};
    maps[i] = is_added ? attr_exprs(context, indices.at, indices.count) : linalg_map(reader, from);
    operands[i] = ir_operand(is_added ? producer : reader, from);
    ir_value *argument = ir_add_argument(body, ir_scalar_type(context, operands[i]->type->element));
    if (is_added)
      values[from] = argument;
    else
      ir_replace_uses(old[from], argument);
  }
  ir_builder b = builder_at_start(body);
  linalg_inline_body(&b, producer, &point, values);
  ir_replace_uses(old[position], values[0]);
  ir_splice_operands(reader, 0, reader->operand_count, operands, count);
  ir_set_attr(reader, KEY_INDEXING_MAPS, attr_array(context, maps, count));
  ir_erase(producer);
}

void fuse_linalg_ops(ir_op *module, const pass_options *options) {
  IR_WALK (op, module)
    for (int i = op->opcode == OP_GENERIC ? linalg_input_count(op) : 0; i-- > 0;)
      if (can_fuse(op, i)) fuse(op, i);
  eliminate_dead_code(module, options);
}
