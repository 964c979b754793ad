/* The tensors that share a buffer form a chain, each written over the one before. Only the newest, the
 * buffer's occupant, can still be read, so a write conflicts exactly when the occupant is needed later.
 * Ops are visited in program order, and the first to qualify takes the buffer. */
#include "midend/buffer/in_place.h"

#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/linalg.h"

typedef struct storage {
  const ir_value *occupant;
  const char *read_only_as; /* what it is, if it must not be written */
} storage;

typedef struct takeover {
  storage *place;
  const ir_value *previous;
} takeover;

typedef struct analysis {
  arena *pool;
  hash_map storages, steps, conflicts;
  size_t step_count;
  VEC(takeover) history; /* so that the second side of a branch starts as the first did */
} analysis;

int destination_position(const ir_value *result) {
  const ir_op *op = result->op;
  if (ir_has_trait(op, TRAIT_UPDATES)) return ir_op_table[op->opcode].target;
  bool are_last = ir_has_trait(op, TRAIT_CORE) || op->opcode == OP_FOR || op->opcode == OP_GENERIC;
  return are_last ? op->operand_count - op->result_count + result->position : -1;
}

ir_value *destination_of(const ir_value *result) {
  int position = destination_position(result);
  return position < 0 ? NULL : ir_operand(result->op, position);
}

bool use_is_read(const ir_use *use) {
  if (use->op->opcode == OP_GENERIC) return linalg_reads_operand(use->op, (int)(use - use->op->operands));
  if (ir_has_trait(use->op, TRAIT_CORE)) return core_updates(use->op);
  return use->op->opcode != OP_WRITE;
}

static bool comes_before(const ir_op *op, const ir_op *other) {
  while (op && op != other) op = op->next;
  return op != NULL;
}

bool reads_only_where_it_writes(const ir_value *result, const ir_value *tensor) {
  const ir_op *op = result->op, *write = core_only_write(result);
  IR_WALK (read, op) {
    if (read->opcode != OP_EXTRACT || access_target(read) != tensor) continue;
    /* Under a condition or in a loop, the point that writes an element need not be the only one to read it.
     */
    if (!write || write->block != core_epilogue(op) || core_updates(op)) return false;
    if (ir_enclosing(read, OP_REDUCE) || !comes_before(ir_ancestor_in(read, write->block), write))
      return false;
    if (access_offset(read) != access_offset(write)) return false;
  }
  return true;
}

hash_map find_last_readers(const ir_op *function) {
  hash_map readers = {.pool = function->context->arena};
  IR_FOR_EACH_OP (op, function->regions[0])
    IR_WALK (nested, op)
      for (int i = 0; i < nested->operand_count; i++)
        if (ir_operand(nested, i)->type->kind == TYPE_TENSOR && use_is_read(&nested->operands[i]))
          map_put(&readers, ir_operand(nested, i), op);
  return readers;
}

static const char *describe(const ir_op *op) {
  arena *pool = op->context->arena;
  if (op->location) return arena_format(pool, "%s '%s'", ir_op_name(op), op->location);
  return op->line ? arena_format(pool, "%s at %d:%d", ir_op_name(op), op->line, op->column) : ir_op_name(op);
}

static void add_storage(analysis *a, const ir_value *value, const char *read_only_as) {
  map_put(&a->storages, value, arena_copy(a->pool, &(storage){value, read_only_as}, sizeof(storage)));
}

static void occupy(analysis *a, storage *place, const ir_value *value) {
  VEC_PUSH(a->pool, &a->history, (takeover){place, place->occupant});
  place->occupant = value;
  map_put(&a->storages, value, place);
}

static bool is_control_flow(const ir_op *op) {
  return op->opcode == OP_FOR || op->opcode == OP_IF || is_host_flow(op);
}

/* A read inside a core op or a linalg op counts as that op's. */
static void number_ops(analysis *a, const ir_block *block) {
  IR_FOR_EACH_OP (op, block) {
    map_put(&a->steps, op, arena_copy(a->pool, &a->step_count, sizeof a->step_count));
    a->step_count++;
    for (int r = 0; is_control_flow(op) && r < op->region_count; r++) number_ops(a, op->regions[r]);
  }
}

static size_t step_of(const analysis *a, const ir_op *op) { return *(size_t *)map_get(&a->steps, op); }

static bool is_within(const ir_op *op, const ir_op *outer) {
  return ir_ancestor_in(op, outer->block) == outer;
}

static bool is_in_other_branch(const ir_op *reader, const ir_op *op) {
  for (; ir_parent(op); op = ir_parent(op))
    if (ir_parent(op)->opcode == OP_IF && op->block == ir_parent(op)->regions[0] &&
        ir_ancestor_in(reader, ir_parent(op)->regions[1]))
      return true;
  return false;
}

static const ir_op *last_reader_after(const analysis *a, const ir_value *tensor, const ir_op *op) {
  const ir_op *last = op;
  IR_FOR_EACH_USE (use, tensor) {
    const ir_op *reader = use->op;
    while (!map_get(&a->steps, reader)) reader = ir_parent(reader);
    if (use_is_read(use) && step_of(a, reader) > step_of(a, last) && !is_within(reader, op) &&
        !is_in_other_branch(reader, op))
      last = reader;
  }
  return last == op ? NULL : last;
}

/* Whether the op that gives `result` needs elements of `tensor` after it has written them. */
static bool reads_behind_itself(const ir_value *result, const ir_value *tensor) {
  const ir_op *op = result->op;
  if (ir_has_trait(op, TRAIT_CORE)) return !reads_only_where_it_writes(result, tensor);
  int own = destination_position(result);
  IR_FOR_EACH_USE (use, tensor) {
    if (!use_is_read(use) || !is_within(use->op, op) || use == &op->operands[own]) continue;
    int other = use->op == op ? (int)(use - op->operands) : -1;
    if (op->opcode != OP_GENERIC || other < 0 || linalg_map(op, other) != linalg_map(op, own) ||
        linalg_map(op, own)->count != linalg_rank(op) || !linalg_covers_output(op, own))
      return true;
  }
  return false;
}

/* Why `op` cannot take over the buffer of `tensor` for good, or NULL. */
static const char *lasting_conflict(const analysis *a, const ir_op *op, const ir_value *tensor) {
  const storage *wanted = map_get(&a->storages, tensor);
  if (wanted->read_only_as)
    return arena_format(a->pool, "%s would overwrite %s", describe(op), wanted->read_only_as);
  const ir_op *reader = last_reader_after(a, tensor, op), *loop = ir_enclosing(ir_parent(op), OP_FOR);
  if (!loop) loop = ir_enclosing(op, OP_LOOP);
  if (reader)
    return arena_format(a->pool, "%s would overwrite a value that %s reads later", describe(op),
                        describe(reader));
  if (loop && !ir_is_inside(tensor, loop))
    return arena_format(a->pool, "%s would overwrite a value that the next iteration of %s reads",
                        describe(op), describe(loop));
  return NULL;
}

static const char *conflict_of(const analysis *a, const ir_value *result, const ir_value *destination) {
  const ir_op *op = result->op;
  const ir_value *occupant = ((const storage *)map_get(&a->storages, destination))->occupant;
  if (occupant != destination)
    return arena_format(a->pool, "%s would overwrite the result of %s", describe(op),
                        describe(occupant->op ? occupant->op : occupant->block->parent));
  const char *conflict = lasting_conflict(a, op, destination);
  if (conflict || !reads_behind_itself(result, destination)) return conflict;
  return arena_format(a->pool, "%s would overwrite elements that it has yet to read", describe(op));
}

static void settle(analysis *a, const ir_value *result, const ir_value *host, const char *conflict) {
  map_put(&a->conflicts, result, conflict);
  if (conflict)
    add_storage(a, result, NULL);
  else
    occupy(a, map_get(&a->storages, host), result);
}

static void place_result(analysis *a, const ir_value *result) {
  const ir_value *destination = destination_of(result);
  ir_opcode opcode = result->op->opcode;
  if (!destination && opcode != OP_CONSTANT && opcode != OP_TO_TENSOR && opcode != OP_EMPTY &&
      opcode != OP_FETCH)
    ir_fail(result->op, TW_UNSUPPORTED, "cannot bufferize a tensor that '%s' gives", ir_op_name(result->op));
  /* An empty tensor holds nothing, so each op that writes to one gets a buffer of its own. */
  if (!destination || ir_defined_by(destination, OP_EMPTY))
    add_storage(a, result, opcode == OP_CONSTANT ? "a constant" : opcode == OP_TO_TENSOR ? "a memref" : NULL);
  else
    settle(a, result, destination, conflict_of(a, result, destination));
}

/* A branch's result stays where both sides leave it, if that is one buffer. */
static void place_branch_result(analysis *a, const ir_value *result) {
  const ir_op *branch = result->op;
  const ir_value *first = ir_operand(branch->regions[0]->last, result->position);
  const ir_value *second = ir_operand(branch->regions[1]->last, result->position);
  const storage *place = map_get(&a->storages, first);
  const char *conflict = NULL;
  if (place != map_get(&a->storages, second) || place->occupant->op == branch ||
      ir_defined_by(first, OP_EMPTY))
    conflict =
        arena_format(a->pool, "the sides of %s leave a result in no one buffer of its own", describe(branch));
  if (!conflict) conflict = lasting_conflict(a, branch, first);
  if (!conflict) conflict = lasting_conflict(a, branch, second);
  settle(a, result, first, conflict);
}

static void refuse_nested_tensors(const ir_op *op) {
  IR_WALK (nested, op)
    for (int i = 0; nested != op && i < nested->result_count; i++)
      if (nested->results[i]->type->kind == TYPE_TENSOR && nested->opcode != OP_CONSTANT)
        ir_fail(nested, TW_UNSUPPORTED, "cannot bufferize a tensor that is made inside '%s'", ir_op_name(op));
}

static void analyse_block(analysis *a, const ir_block *block);

static void analyse_loop(analysis *a, const ir_op *loop) {
  for (int i = 0; i < loop->result_count; i++)
    if (loop->results[i]->type->kind == TYPE_TENSOR)
      occupy(a, map_get(&a->storages, loop->results[i]), loop->regions[0]->arguments[1 + i]);
  analyse_block(a, loop->regions[0]);
  for (int i = 0; i < loop->result_count; i++)
    if (loop->results[i]->type->kind == TYPE_TENSOR)
      occupy(a, map_get(&a->storages, loop->results[i]), loop->results[i]);
}

static void analyse_sides(analysis *a, const ir_op *branch) {
  size_t start = a->history.count;
  analyse_block(a, branch->regions[0]);
  while (a->history.count > start) {
    const takeover *undone = &a->history.items[--a->history.count];
    undone->place->occupant = undone->previous;
  }
  analyse_block(a, branch->regions[1]);
}

static void analyse_block(analysis *a, const ir_block *block) {
  IR_FOR_EACH_OP (op, block) {
    if (op->opcode == OP_IF || op->opcode == OP_BRANCH) analyse_sides(a, op);
    for (int i = 0; i < op->result_count; i++)
      if (op->results[i]->type->kind == TYPE_TENSOR)
        (op->opcode == OP_IF ? place_branch_result : place_result)(a, op->results[i]);
    if (op->opcode == OP_FOR || op->opcode == OP_LOOP) analyse_loop(a, op);
    if (!is_control_flow(op)) refuse_nested_tensors(op);
  }
}

hash_map find_conflicts(const ir_op *function, const char *arguments_are) {
  analysis a = {.pool = function->context->arena};
  a.storages.pool = a.steps.pool = a.conflicts.pool = a.pool;
  const ir_block *body = function->regions[0];
  for (int i = 0; i < body->argument_count; i++) add_storage(&a, body->arguments[i], arguments_are);
  number_ops(&a, body);
  analyse_block(&a, body);
  return a.conflicts;
}
