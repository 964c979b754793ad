#include "midend/ir/carried.h"

#include "midend/ir/index.h"
#include "midend/ir/upstream.h"

int destination_position(const ir_value *result) {
  const ir_op *op = result->op;
  if (ir_has_trait(op, TRAIT_UPDATES | TRAIT_INTO_TARGET)) return ir_info(op->opcode)->target;
  bool are_last = ir_has_trait(op, TRAIT_CORE | TRAIT_STRUCTURED) || (is_loop(op) && !is_while_loop(op));
  return are_last ? op->operand_count - op->result_count + result->position : -1;
}

ir_value *destination_of(const ir_value *result) {
  int position = destination_position(result);
  return position < 0 ? NULL : ir_operand(result->op, position);
}

int carried_count(const ir_op *loop) { return loop->regions[0]->argument_count - !is_while_loop(loop); }

ir_value *carried_argument(const ir_op *loop, int i) {
  return loop->regions[0]->arguments[i + !is_while_loop(loop)];
}

int carried_initial_position(const ir_op *loop, int i) {
  return loop->operand_count - carried_count(loop) + i;
}

/* Which of its loop's carried values an argument is, or -1. */
static int carried_number(const ir_value *value) {
  const ir_op *loop = value->block ? value->block->parent : NULL;
  if (!loop || !is_loop(loop) || value->block != loop->regions[0]) return -1;
  return value->position - !is_while_loop(loop);
}

ir_value *initial_value_of(const ir_value *value) {
  int i = carried_number(value);
  return i < 0 ? NULL : ir_operand(value->block->parent, carried_initial_position(value->block->parent, i));
}

void remove_carried(ir_op *loop, int i) {
  ir_splice_operands(loop, carried_initial_position(loop, i), 1, NULL, 0);
  ir_splice_operands(carried_yield(loop), i, 1, NULL, 0);
  ir_remove_argument(loop->regions[0], carried_argument(loop, i)->position);
  if (!is_while_loop(loop)) ir_remove_result(loop, i);
}

void remove_branch_result(ir_op *branch, int i) {
  for (int side = 0; side < 2; side++) ir_splice_operands(branch->regions[side]->last, i, 1, NULL, 0);
  ir_remove_result(branch, i);
}

bool loop_is_known_to_run(const ir_op *loop) {
  if (ir_is_upstream(loop)) return upstream_loop_runs(loop);
  return expr_is_less(index_expr(ir_operand(loop, 0)), index_expr(ir_operand(loop, 1)));
}

int incoming_values(const ir_value *value, ir_value *out_values[2]) {
  const ir_op *owner = value->op ? value->op : value->block->parent;
  int i = value->op ? value->position : carried_number(value);
  if (is_while_loop(owner) && value->block != owner->regions[0]) {
    out_values[0] = ir_operand(owner->regions[0]->last, 1 + value->position);
    return 1;
  }
  if (is_loop(owner) && i >= 0) {
    out_values[0] = ir_operand(owner, carried_initial_position(owner, i));
    out_values[1] = ir_operand(carried_yield(owner), i);
    return 2;
  }
  if (owner->opcode != OP_IF && owner->opcode != OP_SELECT) return 0;
  for (int side = 0; side < 2; side++)
    out_values[side] =
        owner->opcode == OP_IF ? ir_operand(owner->regions[side]->last, i) : ir_operand(owner, 1 + side);
  return 2;
}

ir_value *without_reshapes(ir_value *value) {
  while (value->op && ir_has_trait(value->op, TRAIT_RESHAPES | TRAIT_RETYPES))
    value = ir_operand(value->op, 0);
  return value;
}

static bool comes_from_call(const ir_value *value) {
  return value->op && ir_has_trait(value->op, TRAIT_CALLS);
}

storage_set possible_storages(ir_value *buffer) {
  arena *pool = ir_value_block(buffer)->parent->context->arena;
  storage_set set = {.is_whole = true};
  hash_map seen = {.pool = pool};
  ir_value_list pending = {0};
  VEC_PUSH(pool, &pending, buffer);
  for (size_t next = 0; next < pending.count; next++) {
    ir_value *value = pending.items[next], *incoming[2];
    if (map_get(&seen, value)) continue;
    map_put(&seen, value, value);
    int count = incoming_values(value, incoming);
    if (value->op && ir_has_trait(value->op, TRAIT_VIEW) && value->op->opcode != OP_VIEW) {
      set.is_whole &= ir_has_trait(value->op, TRAIT_RETYPES);
      incoming[count++] = ir_operand(value->op, 0);
    }
    for (int i = 0; i < count; i++) VEC_PUSH(pool, &pending, incoming[i]);
    if (!count) VEC_PUSH(pool, &set.buffers, value);
  }
  return set;
}

bool may_share_storage(ir_value *buffer, ir_value *other) {
  storage_set own = possible_storages(buffer), others = possible_storages(other);
  VEC_FOR_EACH (x, &own.buffers)
    VEC_FOR_EACH (y, &others.buffers)
      if (*x == *y || comes_from_call(*x) || comes_from_call(*y)) return true;
  return false;
}
