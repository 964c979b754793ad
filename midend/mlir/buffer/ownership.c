#include "midend/mlir/buffer/ownership.h"

#include "midend/ir/carried.h"
#include "midend/ir/functions.h"
#include "midend/mlir/inline.h"

ownership *ownership_create(arena *pool) {
  ownership *o = ARENA_NEW(pool, ownership, 1);
  o->pool = o->owners.pool = o->members.pool = o->escaped.pool = pool;
  return o;
}

static bool is_shaped(const ir_value *value) { return ir_type_is_shaped(value->type); }

static bool is_parameter(const ir_value *value) {
  return value && value->block && value->block->parent->opcode == OP_FUNC;
}

static bool is_control_flow(const ir_op *op) { return is_loop(op) || op->opcode == OP_IF; }

ir_value *as_owner(ir_value *value) {
  const ir_op *loop = value->block ? value->block->parent : NULL;
  if (!loop || !is_loop(loop) || value->block != carried_yield(loop)->block) return value;
  return loop->results[value->position - (loop->opcode != OP_WHILE)];
}

ir_value *owner_in(ir_value *owner, const ir_block *block) {
  if (!owner || is_parameter(owner)) return NULL;
  if (ir_value_block(owner) == block) return owner;
  if (owner->op != block->parent) return NULL;
  return block->arguments[owner->position + (owner->op->opcode != OP_WHILE)];
}

ir_value *receiver_of(const ir_op *terminator, int position) {
  const ir_op *parent = ir_parent(terminator);
  if (!is_control_flow(parent)) return NULL;
  if (terminator->opcode == OP_CONDITION) return position ? parent->results[position - 1] : NULL;
  return parent->opcode == OP_WHILE ? carried_argument(parent, position) : parent->results[position];
}

/* Sets of owners */

static ir_value_list *list_for(ownership *o, const ir_value *value) {
  ir_value_list *list = map_get(&o->owners, value);
  if (!list) map_put(&o->owners, value, list = ARENA_NEW(o->pool, ir_value_list, 1));
  return list;
}

const ir_value_list *owners_of(ownership *o, ir_value *value) { return list_for(o, as_owner(value)); }

bool may_be_owned_by(const ownership *o, ir_value *value, const ir_value *owner) {
  if (!is_shaped(value)) return false;
  const ir_value *const key[] = {as_owner(value), owner};
  return map_get_bytes(&o->members, key, sizeof key);
}

static void add_owner(ownership *o, ir_value *value, ir_value *owner) {
  if (may_be_owned_by(o, value, owner)) return;
  const ir_value *const key[] = {value, owner};
  map_put_bytes(&o->members, key, sizeof key, value);
  ir_value_list *list = list_for(o, value);
  VEC_PUSH(o->pool, list, owner);
  o->has_grown = true;
}

static void add_owners_of(ownership *o, ir_value *value, ir_value *source) {
  const ir_value_list *owners = owners_of(o, source);
  for (size_t i = 0; i < owners->count; i++) add_owner(o, value, owners->items[i]);
}

/* Calls */

static ir_value *returned_as(const ir_op *call, int position) {
  return ir_operand(callee_of(call)->regions[0]->last, position);
}

static ir_value *lender_of_result(ownership *o, const ir_op *call, int position) {
  const ir_value_list *owners = owners_of(o, returned_as(call, position));
  const ir_value *owner = owners->count == 1 ? owners->items[0] : NULL;
  if (is_parameter(owner)) return ir_operand(call, owner->position);
  for (int i = 0; owner && i < position; i++)
    if (may_be_owned_by(o, returned_as(call, i), owner) && owners_of(o, returned_as(call, i))->count == 1)
      return call->results[i];
  return NULL;
}

/* Whether the callee always allocates it, and gives it as no earlier result. */
static bool is_new_buffer(ownership *o, const ir_op *call, int position) {
  VEC_FOR_EACH (owner, owners_of(o, returned_as(call, position))) {
    if (!*owner || is_parameter(*owner)) return false;
    for (int i = 0; i < position; i++)
      if (may_be_owned_by(o, returned_as(call, i), *owner)) return false;
  }
  return true;
}

static bool has_plain_results(ownership *o, const ir_op *call) {
  for (int i = 0; i < call->result_count; i++) {
    if (!is_shaped(call->results[i]) || lender_of_result(o, call, i) || is_new_buffer(o, call, i)) continue;
    VEC_FOR_EACH (owner, owners_of(o, returned_as(call, i)))
      if (*owner) return false;
  }
  return true;
}

static bool lends_its_operand(const ir_op *op) {
  return ir_has_trait(op, TRAIT_VIEW) || op->opcode == OP_TO_TENSOR || op->opcode == OP_TO_MEMREF;
}

ir_value *lender_of(ownership *o, const ir_value *value) {
  const ir_op *op = value->op;
  if (op && op->opcode == OP_CALL) return lender_of_result(o, op, value->position);
  return op && lends_its_operand(op) ? ir_operand(op, 0) : NULL;
}

/* Escapes */

static bool is_choice(const ir_op *op) { return op->opcode == OP_SELECT && !is_shaped(ir_operand(op, 0)); }

static bool escapes_through(const ownership *o, const ir_op *op, int position) {
  if (op->opcode == OP_CALL) return map_get(&o->escaped, callee_of(op)->regions[0]->arguments[position]);
  if (ir_has_trait(op, TRAIT_TERMINATOR))
    return !receiver_of(op, position) && ir_parent(op)->opcode != OP_FUNC;
  if (is_control_flow(op) || is_choice(op) || lends_its_operand(op)) return false;
  /* An op on tensors may yet be computed in its operand's buffer. */
  for (int i = 0; i < op->result_count; i++)
    if (is_shaped(op->results[i])) return true;
  return op->opcode == OP_DEALLOC;
}

static void find_escapes(ownership *o, const ir_op *function) {
  ir_value_list pending = {0};
  IR_WALK (op, function)
    for (int i = 0; i < op->operand_count; i++)
      if (is_shaped(ir_operand(op, i)) && escapes_through(o, op, i))
        VEC_PUSH(o->pool, &pending, ir_operand(op, i));
  while (pending.count) {
    ir_value *value = pending.items[--pending.count], *sources[2];
    if (map_get(&o->escaped, value)) continue;
    map_put(&o->escaped, value, value);
    sources[0] = lender_of(o, value);
    const int count = sources[0] ? 1 : incoming_values(value, sources);
    for (int i = 0; i < count; i++) VEC_PUSH(o->pool, &pending, sources[i]);
  }
}

/* The flow of owners */

static void hand_on(ownership *o, const ir_op *terminator, int position) {
  ir_value *receiver = receiver_of(terminator, position);
  const ir_value_list *owners = owners_of(o, ir_operand(terminator, position));
  for (size_t n = 0; n < owners->count; n++) {
    ir_value *owner = owners->items[n];
    if (!owner_in(owner, terminator->block)) {
      add_owner(o, receiver, owner);
      continue;
    }
    for (int i = 0; i <= position; i++) {
      if (!may_be_owned_by(o, ir_operand(terminator, i), owner)) continue;
      add_owner(o, receiver, receiver_of(terminator, i));
      if (owners_of(o, ir_operand(terminator, i))->count == 1) break;
    }
  }
}

static void follow_result(ownership *o, ir_value *result) {
  const ir_op *op = result->op;
  ir_value *lender = lender_of(o, result);
  if (lender) {
    add_owners_of(o, result, lender);
  } else if (is_choice(op)) {
    add_owners_of(o, result, ir_operand(op, 1));
    add_owners_of(o, result, ir_operand(op, 2));
  } else {
    const bool is_new =
        op->opcode == OP_CALL ? is_new_buffer(o, op, result->position) : op->opcode == OP_ALLOC;
    add_owner(o, result, is_new && !map_get(&o->escaped, result) ? result : NULL);
  }
}

static void follow(ownership *o, const ir_op *op);

static void follow_block(ownership *o, const ir_block *block) {
  for (int i = 0; i < block->argument_count && !is_loop(block->parent); i++)
    if (is_shaped(block->arguments[i]))
      add_owner(o, block->arguments[i], is_parameter(block->arguments[i]) ? block->arguments[i] : NULL);
  IR_FOR_EACH_OP (op, block) follow(o, op);
  for (int i = 0; i < block->last->operand_count; i++)
    if (is_shaped(ir_operand(block->last, i)) && receiver_of(block->last, i)) hand_on(o, block->last, i);
}

static void follow(ownership *o, const ir_op *op) {
  for (int i = 0; is_loop(op) && i < carried_count(op); i++) {
    ir_value *carried = carried_argument(op, i);
    if (is_shaped(carried)) add_owners_of(o, as_owner(carried), initial_value_of(carried));
  }
  bool has_ever_grown = false;
  do {
    has_ever_grown |= o->has_grown;
    o->has_grown = false;
    for (int r = 0; r < op->region_count; r++) follow_block(o, op->regions[r]);
  } while (o->has_grown && is_loop(op));
  o->has_grown |= has_ever_grown;
  for (int i = 0; i < op->result_count && !is_control_flow(op); i++)
    if (is_shaped(op->results[i])) follow_result(o, op->results[i]);
}

void find_owners(ownership *o, ir_op *function) {
  size_t inlined_ops = 0;
  const ir_op_list ops = ir_collect(function);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_CALL && !has_plain_results(o, *op)) inline_call(*op, &inlined_ops);
  find_escapes(o, function);
  follow(o, function);
}
