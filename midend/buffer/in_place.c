/* The tensors that share a buffer form a chain, each written over the one before. Only the newest, the
 * buffer's occupant, can still be read, so a write conflicts exactly when the occupant is needed later.
 * Ops are visited in program order, and the first to qualify takes the buffer. */
#include "midend/buffer/in_place.h"

#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"

typedef struct storage {
  const ir_value *occupant;
  const char *read_only_as; /* what it is, if it must not be written */
} storage;

typedef struct analysis {
  arena *pool;
  hash_map storages, last_readers, conflicts;
} analysis;

ir_value *destination_of(const ir_value *result) {
  const ir_op *op = result->op;
  if (ir_has_trait(op, TRAIT_CORE)) return ir_operand(op, result->position);
  return ir_has_trait(op, TRAIT_UPDATES) ? access_target(op) : NULL;
}

bool use_is_read(const ir_use *use) {
  return !ir_has_trait(use->op, TRAIT_CORE) && use->op->opcode != OP_WRITE;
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
    if (!write || write->block != core_epilogue(op)) return false;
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
  if (!op->location) return ir_op_name(op);
  return arena_format(op->context->arena, "%s '%s'", ir_op_name(op), op->location);
}

static void add_storage(analysis *a, const ir_value *value, const char *read_only_as) {
  map_put(&a->storages, value, arena_copy(a->pool, &(storage){value, read_only_as}, sizeof(storage)));
}

static const char *conflict_of(const analysis *a, const ir_value *result, const ir_value *destination) {
  const ir_op *op = result->op;
  const storage *wanted = map_get(&a->storages, destination);
  if (wanted->read_only_as)
    return arena_format(a->pool, "%s would overwrite %s", describe(op), wanted->read_only_as);
  if (wanted->occupant != destination)
    return arena_format(a->pool, "%s would overwrite the result of %s", describe(op),
                        describe(wanted->occupant->op));
  const ir_op *reader = map_get(&a->last_readers, destination);
  if (reader && reader != op)
    return arena_format(a->pool, "%s would overwrite a value that %s reads later", describe(op),
                        describe(reader));
  if (reader && ir_has_trait(op, TRAIT_CORE) && !reads_only_where_it_writes(result, destination))
    return arena_format(a->pool, "%s would overwrite elements that it has yet to read", describe(op));
  return NULL;
}

static void place_result(analysis *a, const ir_value *result) {
  const ir_value *destination = destination_of(result);
  if (!destination && result->op->opcode != OP_CONSTANT && !ir_has_trait(result->op, TRAIT_ALLOCATES))
    ir_fail(result->op, TW_UNSUPPORTED, "cannot bufferize a tensor that '%s' gives", ir_op_name(result->op));
  /* An empty tensor holds nothing, so each op that writes to one gets a buffer of its own. */
  if (!destination || ir_defined_by(destination, OP_EMPTY)) {
    add_storage(a, result, result->op->opcode == OP_CONSTANT ? "a constant" : NULL);
    return;
  }
  const char *conflict = conflict_of(a, result, destination);
  if (conflict) {
    map_put(&a->conflicts, result, conflict);
    add_storage(a, result, NULL);
    return;
  }
  storage *shared = map_get(&a->storages, destination);
  shared->occupant = result;
  map_put(&a->storages, result, shared);
}

/* Once an op is passed its reads are over, so a reader that is still on record comes later. */
static void retire_reads(analysis *a, const ir_op *op) {
  IR_WALK (nested, op)
    for (int i = 0; i < nested->operand_count; i++)
      if (map_get(&a->last_readers, ir_operand(nested, i)) == op)
        map_put(&a->last_readers, ir_operand(nested, i), NULL);
}

static void refuse_nested_tensors(const ir_op *op) {
  IR_WALK (nested, op)
    for (int i = 0; nested != op && i < nested->result_count; i++)
      if (nested->results[i]->type->kind == TYPE_TENSOR && nested->opcode != OP_CONSTANT)
        ir_fail(nested, TW_UNSUPPORTED, "cannot bufferize a tensor that is made inside '%s'", ir_op_name(op));
}

hash_map find_conflicts(const ir_op *function) {
  arena *pool = function->context->arena;
  analysis a = {pool, {.pool = pool}, find_last_readers(function), {.pool = pool}};
  const ir_block *body = function->regions[0];
  const char *argument_as = ir_get_attr(function, "tw.input_names") ? "an input of the model" : NULL;
  for (int i = 0; i < body->argument_count; i++) add_storage(&a, body->arguments[i], argument_as);
  IR_FOR_EACH_OP (op, body) {
    for (int i = 0; i < op->result_count; i++)
      if (op->results[i]->type->kind == TYPE_TENSOR) place_result(&a, op->results[i]);
    refuse_nested_tensors(op);
    retire_reads(&a, op);
  }
  return a.conflicts;
}
