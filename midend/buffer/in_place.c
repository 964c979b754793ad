/* Tensors that may share a buffer form an alias set, with all the reads of them and all the writes in place.
 * At first only branches and while loops join sets. Then each destination, each view and each argument of a
 * call is visited, last to first, and joins its result's set unless a write would then spoil a read
 * (interference.c). Going backwards lets a slice be written in place, and copies the slice, not the whole. */
#include "midend/buffer/in_place.h"

#include "midend/buffer/interference.h"
#include "midend/ir/functions.h"
#include "midend/ir/level.h"

typedef VEC(tensor_access) access_list;

typedef struct alias_set {
  struct alias_set *merged_into;
  access_list reads, writes;
  const char *read_only_as; /* what one of them is, if it must not be written */
} alias_set;

typedef struct tensor_facts {
  alias_set set;
  size_t defined;
  bool is_read, is_undefined;
} tensor_facts;

typedef struct analysis {
  arena *pool;
  hash_map tensors, steps, conflicts;
  const hash_map *callees;
  ir_op_list ops; /* by step */
  const ir_op *function;
  ir_value **returned;
} analysis;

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
  if (op->location) return arena_format(pool, "%s '%s'", written_name(op), op->location);
  return op->line ? arena_format(pool, "%s at %d:%d", written_name(op), op->line, op->column)
                  : written_name(op);
}

static bool converts_to(const ir_op *op, ir_type_kind kind) {
  return ir_has_trait(op, TRAIT_CONVERTS) && op->results[0]->type->kind == kind;
}
static tensor_facts *facts_of(const analysis *a, const ir_value *tensor) {
  return map_get(&a->tensors, tensor);
}

/* NULL for what is no tensor. */
static alias_set *set_of(const analysis *a, const ir_value *tensor) {
  alias_set *set = facts_of(a, tensor) ? &facts_of(a, tensor)->set : NULL;
  while (set && set->merged_into) set = set->merged_into;
  return set;
}

static void join(analysis *a, const ir_value *tensor, const ir_value *other) {
  alias_set *small = set_of(a, tensor), *large = set_of(a, other);
  if (small == large) return;
  if (small->reads.count + small->writes.count > large->reads.count + large->writes.count) {
    large = small;
    small = set_of(a, other);
  }
  VEC_FOR_EACH (read, &small->reads) VEC_PUSH(a->pool, &large->reads, *read);
  VEC_FOR_EACH (write, &small->writes) VEC_PUSH(a->pool, &large->writes, *write);
  if (!large->read_only_as) large->read_only_as = small->read_only_as;
  small->merged_into = large;
}

static const analysis *callee_facts(const analysis *a, const ir_op *op) {
  return ir_has_trait(op, TRAIT_CALLS) && a->callees ? map_get(a->callees, callee_of(op)) : NULL;
}

static const ir_value *parameter_for(const analysis *callee, const ir_use *use) {
  return callee->function->regions[0]->arguments[use - use->op->operands];
}

static size_t step_of(const analysis *a, const ir_op *op) { return *(size_t *)map_get(&a->steps, op); }

static tensor_access access_at(const analysis *a, const ir_use *use, const ir_op *at) {
  while (!map_get(&a->steps, at)) at = ir_parent(at);
  return (tensor_access){use, at, step_of(a, at), facts_of(a, use->value)->defined};
}

/* What holds before any choice is made */

static void add_tensors(analysis *a, ir_value *const *values, int count, size_t step) {
  for (int i = 0; i < count; i++)
    if (is_tensor(values[i]))
      map_put(&a->tensors, values[i],
              arena_copy(a->pool, &(tensor_facts){.defined = step}, sizeof(tensor_facts)));
}

static const char *what_is_read_only(const analysis *a, const ir_op *op) {
  if (op->opcode == OP_CONSTANT) return "a constant";
  if (ir_has_trait(op, TRAIT_CALLS) && !a->callees) return "the result of a call that keeps its tensors";
  if (!converts_to(op, TYPE_TENSOR)) return NULL;
  storage_set storages = possible_storages(ir_operand(op, 0));
  VEC_FOR_EACH (storage, &storages.buffers) {
    if ((*storage)->block && !ir_is_source(op)) return "an input of the model";
    if ((*storage)->op && ir_get_int((*storage)->op, KEY_READ_ONLY, 0)) return "a memref that is read-only";
  }
  return ir_get_int(op, KEY_WRITABLE, 0) ? NULL : "a memref that is not marked writable";
}

static void note_result(analysis *a, const ir_value *result) {
  const ir_op *op = result->op;
  tensor_facts *facts = facts_of(a, result);
  facts->set.read_only_as = what_is_read_only(a, op);
  facts->is_undefined = op->opcode == OP_EMPTY || op->opcode == OP_IF ||
                        (ir_has_trait(op, TRAIT_VIEW) && facts_of(a, ir_operand(op, 0))->is_undefined);
  ir_value *incoming[2];
  int count = op->opcode == OP_IF || is_while_loop(op) ? incoming_values(result, incoming) : 0;
  for (int i = 0; i < count; i++) {
    facts->is_undefined &= facts_of(a, incoming[i])->is_undefined;
    join(a, incoming[i], result);
  }
  if (is_while_loop(op)) join(a, result, op->regions[1]->arguments[result->position]);
  const analysis *callee = callee_facts(a, op);
  const alias_set *returned = callee ? set_of(callee, callee->returned[result->position]) : NULL;
  if (returned) facts->set.read_only_as = returned->read_only_as;
  for (int i = 0; returned && i < result->position; i++)
    if (set_of(callee, callee->returned[i]) == returned) join(a, op->results[i], result);
}

static void note_nested_tensors(analysis *a, const ir_op *op) {
  IR_WALK (nested, op)
    for (int i = 0; nested != op && i < nested->result_count; i++) {
      if (!is_tensor(nested->results[i])) continue;
      if (nested->opcode != OP_CONSTANT)
        ir_fail(nested, TW_UNSUPPORTED, "cannot bufferize a tensor that is made inside '%s'",
                written_name(op));
      add_tensors(a, nested->results, 1, step_of(a, op));
    }
}

static void number_block(analysis *a, const ir_block *block) {
  IR_FOR_EACH_OP (op, block) {
    size_t step = a->ops.count;
    map_put(&a->steps, op, arena_copy(a->pool, &step, sizeof step));
    VEC_PUSH(a->pool, &a->ops, op);
    for (int r = 0; is_control_flow(op) && r < op->region_count; r++) {
      add_tensors(a, op->regions[r]->arguments, op->regions[r]->argument_count, step);
      number_block(a, op->regions[r]);
    }
    if (!is_control_flow(op)) note_nested_tensors(a, op);
    add_tensors(a, op->results, op->result_count, step);
    for (int i = 0; i < op->result_count; i++)
      if (is_tensor(op->results[i])) note_result(a, op->results[i]);
  }
}

/* The argument of a loop that `use` starts, or NULL. */
static ir_value *carried_by(const ir_use *use) {
  int i = is_loop(use->op) ? (int)(use - use->op->operands) - carried_initial_position(use->op, 0) : -1;
  return i < 0 ? NULL : carried_argument(use->op, i);
}

/* A view, a loop or a call needs the elements only if something behind it does. */
static bool needs_elements(const analysis *a, const ir_use *use) {
  const ir_op *op = use->op;
  const analysis *callee = callee_facts(a, op);
  if (callee) return facts_of(callee, parameter_for(callee, use))->is_read;
  if (ir_has_trait(op, TRAIT_VIEW)) return facts_of(a, op->results[0])->is_read;
  if (carried_by(use)) return !loop_is_known_to_run(op) || facts_of(a, carried_by(use))->is_read;
  return use_is_read(use) && op->opcode != OP_READ;
}

/* A read-only memref stands for its tensor wherever it is used. */
static void note_reads_through(analysis *a, const ir_use *tensor_use, const ir_value *buffer) {
  IR_FOR_EACH_USE (use, buffer) {
    bool escapes =
        is_loop(use->op) || ir_has_trait(use->op, TRAIT_TERMINATOR) || converts_to(use->op, TYPE_TENSOR);
    if (ir_has_trait(use->op, TRAIT_VIEW)) note_reads_through(a, tensor_use, use->op->results[0]);
    VEC_PUSH(a->pool, &set_of(a, tensor_use->value)->reads,
             access_at(a, tensor_use, escapes ? a->function->regions[0]->last : use->op));
  }
}

static void note_reads(analysis *a) {
  ir_op_list ops = ir_collect((ir_op *)a->function);
  for (size_t i = ops.count; i-- > 1;)
    for (const ir_use *use = ops.items[i]->operands;
         use < ops.items[i]->operands + ops.items[i]->operand_count; use++) {
      if (!is_tensor(use->value) || !needs_elements(a, use)) continue;
      facts_of(a, use->value)->is_read = true;
      if (facts_of(a, use->value)->is_undefined) continue;
      VEC_PUSH(a->pool, &set_of(a, use->value)->reads, access_at(a, use, use->op));
      if (converts_to(use->op, TYPE_MEMREF) && ir_get_int(use->op, KEY_READ_ONLY, 0))
        note_reads_through(a, use, use->op->results[0]);
    }
}

/* The choices */

/* Whether `result` is in the buffer of `use`, if that is in place. */
static bool becomes(const analysis *a, const ir_use *use, const ir_value *result) {
  const ir_op *op = use->op;
  if (result->op != op || !is_tensor(result)) return false;
  const analysis *callee = callee_facts(a, op);
  if (callee)
    return set_of(callee, parameter_for(callee, use)) == set_of(callee, callee->returned[result->position]);
  if (is_while_loop(op)) return set_of(a, result) == set_of(a, carried_by(use));
  return ir_has_trait(op, TRAIT_VIEW) || destination_position(result) == use - op->operands;
}

static bool is_write(const analysis *a, const ir_use *use, bool has_result) {
  const ir_op *op = use->op;
  const analysis *callee = callee_facts(a, op);
  if (callee) return set_of(callee, parameter_for(callee, use))->writes.count > 0;
  if (converts_to(op, TYPE_MEMREF)) return !ir_get_int(op, KEY_READ_ONLY, 0);
  return has_result && !ir_has_trait(op, TRAIT_VIEW);
}

static const char *explain(const analysis *a, clash kind, const tensor_access *read,
                           const tensor_access *write) {
  if (kind == READS_MEANWHILE)
    return arena_format(a->pool, "%s would overwrite elements that it has yet to read", describe(write->at));
  if (kind == READS_LATER)
    return arena_format(a->pool, "%s would overwrite a value that %s reads later", describe(write->at),
                        describe(read->at));
  return arena_format(a->pool, "%s would overwrite a value that %s reads in the next iteration of %s",
                      describe(write->at), describe(read->at),
                      describe(loop_repeating(read->at, write->at, read->use->value)));
}

static const char *first_clash(const analysis *a, const access_list *reads, const access_list *writes) {
  VEC_FOR_EACH (write, writes)
    VEC_FOR_EACH (read, reads) {
      clash kind =
          clash_of(read, write, write->step == read->defined && becomes(a, write->use, read->use->value));
      if (kind != NO_CLASH) return explain(a, kind, read, write);
    }
  return NULL;
}

/* `values` are the operand and then all that would share its buffer. `own` is the op's write, if it has one.
 */
static const char *reason_against(const analysis *a, const ir_value_list *values, const access_list *own) {
  const char *read_only_as = set_of(a, values->items[0])->read_only_as, *reason = NULL;
  for (size_t i = 0; i < values->count && !reason; i++) {
    const alias_set *set = set_of(a, values->items[i]);
    const access_list *writes = i ? &set->writes : own;
    if (read_only_as && writes->count)
      return arena_format(a->pool, "%s would overwrite %s", describe(writes->items[0].at), read_only_as);
    reason = first_clash(a, &set->reads, own);
    for (size_t j = 0; j < values->count && !reason; j++)
      if (set_of(a, values->items[j]) != set)
        reason = first_clash(a, &set->reads, &set_of(a, values->items[j])->writes);
  }
  return reason;
}

/* An op that overwrites a view which it alone reads, where the view's source must survive, would have the
 * view copied. A new buffer for its result takes as much room, and no copy. */
static const char *reason_to_spare_view(const analysis *a, const ir_use *use, const access_list *own) {
  const ir_op *view = use->value->op;
  if (!view || !ir_has_trait(view, TRAIT_VIEW) || !own->count || needs_elements(a, use) ||
      !facts_of(a, use->value)->is_read)
    return NULL;
  IR_FOR_EACH_USE (other, use->value)
    if (other->op != use->op) return NULL;
  ir_value *source = ir_operand(view, 0);
  return reason_against(a, &(ir_value_list){&source, 1, 1}, own);
}

static void note_conflict(analysis *a, const ir_use *use, const char *reason, bool needs_copy) {
  map_put(&a->conflicts, use, arena_copy(a->pool, &(conflict){reason, needs_copy}, sizeof(conflict)));
}

static void choose(analysis *a, const ir_use *use) {
  const ir_op *op = use->op;
  /* An empty tensor holds nothing, and a buffer per core op leaves the memory plan the most freedom. */
  if (ir_has_trait(op, TRAIT_CORE) && ir_defined_by(use->value, OP_EMPTY)) return;
  ir_value_list values = {0};
  VEC_PUSH(a->pool, &values, use->value);
  for (int i = 0; i < op->result_count; i++)
    if (becomes(a, use, op->results[i])) VEC_PUSH(a->pool, &values, op->results[i]);
  if (carried_by(use)) VEC_PUSH(a->pool, &values, carried_by(use));
  tensor_access write = access_at(a, use, op);
  access_list own = {&write, is_write(a, use, values.count > 1), 1};
  if (values.count == 1 && !own.count) return;
  const char *reason = reason_against(a, &values, &own);
  if (!reason) reason = reason_to_spare_view(a, use, &own);
  if (reason) note_conflict(a, use, reason, needs_elements(a, use) && !facts_of(a, use->value)->is_undefined);
  for (size_t i = reason ? 2 : 1; i < values.count; i++) join(a, values.items[i - 1], values.items[i]);
  if (!reason && own.count) VEC_PUSH(a->pool, &set_of(a, use->value)->writes, write);
}

static bool writes_to(const ir_op *op, ir_value *buffer) {
  IR_WALK (nested, op) {
    int target = ir_info(nested->opcode)->target;
    int first = target < 0 ? 0 : target;
    if (ir_has_trait(nested, TRAIT_STRUCTURED))
      first = nested->operand_count - nested->regions[0]->last->operand_count;
    for (int i = first; ir_traits(nested) & TRAIT_WRITES && i < nested->operand_count; i++)
      if (ir_operand(nested, i)->type->kind == TYPE_MEMREF &&
          may_share_storage(ir_operand(nested, i), buffer))
        return true;
  }
  return false;
}

/* A tensor keeps the value that its memref had, whatever is stored there afterwards. */
static void choose_for_memref(analysis *a, const ir_op *op) {
  const alias_set *set = set_of(a, op->results[0]);
  for (size_t step = step_of(a, op) + 1; step < a->ops.count; step++) {
    const ir_op *writer = a->ops.items[step];
    if (is_control_flow(writer) || !writes_to(writer, ir_operand(op, 0))) continue;
    VEC_FOR_EACH (read, &set->reads) {
      bool is_copy_back = read->at == writer && ir_has_trait(writer, TRAIT_INTO_TARGET);
      if (is_copy_back || (read->step < step && !loop_repeating(read->at, writer, op->results[0]))) continue;
      note_conflict(a, op->operands, explain(a, READS_LATER, read, &(tensor_access){.at = writer}), true);
      return;
    }
  }
}

/* A loop's body comes before its operands, as it is later in the order of steps. */
static void choose_all(analysis *a) {
  for (size_t step = a->ops.count; step-- > 0;) {
    const ir_op *op = a->ops.items[step];
    if (converts_to(op, TYPE_TENSOR)) choose_for_memref(a, op);
    for (int i = 0; i < op->operand_count; i++)
      if (is_tensor(ir_operand(op, i))) choose(a, &op->operands[i]);
  }
}

hash_map find_conflicts(const ir_op *function, const char *arguments_are, hash_map *callees) {
  arena *pool = function->context->arena;
  analysis *a = ARENA_NEW(pool, analysis, 1);
  *a = (analysis){.pool = pool, .callees = callees, .function = function};
  a->tensors.pool = a->steps.pool = a->conflicts.pool = pool;
  const ir_block *body = function->regions[0];
  add_tensors(a, body->arguments, body->argument_count, 0);
  for (int i = 0; i < body->argument_count; i++)
    if (is_tensor(body->arguments[i]))
      set_of(a, body->arguments[i])->read_only_as =
          is_unwritable_argument(body->arguments[i]) ? "an argument that is not writable" : arguments_are;
  number_block(a, body);
  note_reads(a);
  choose_all(a);
  a->returned = ARENA_NEW(pool, ir_value *, (size_t)body->last->operand_count);
  for (int i = 0; i < body->last->operand_count; i++) a->returned[i] = ir_operand(body->last, i);
  if (callees) map_put(callees, function, a);
  return a->conflicts;
}
