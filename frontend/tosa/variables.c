/* A module keeps nothing between runs, so a variable becomes a value that is handed along: into and out of
 * each function, branch and loop. For the entry, that makes it an input and an output.
 *
 *   func @f(%x) {                              func @f(%x, %v0) {
 *     %a = tosa.variable_read @v         =>      %a = %v0
 *     tosa.variable_write @v, %x                 %v1 = %x
 *     return %a }                                return %a, %v1 }
 */
#include "frontend/tosa/ops.h"

#include <string.h>

enum { MAX_ADDED_VALUES = 1 << 20 };

typedef struct variable {
  program_state state;
  const source_type *type; /* NULL if nothing uses it */
  bool is_written;
  int position; /* among those that are handed along, or UNKNOWN */
} variable;

typedef struct threading {
  source_program *program;
  arena *pool;
  hash_map by_name;
  VEC(variable *) declared, carried;
  source_function *function;
  size_t added_count;
} threading;

static bool is_named(const source_op *op, const char *name) { return strcmp(op->name, name) == 0; }

static _Noreturn void fail_at(const threading *s, const source_op *op, const char *problem) {
  arena_fail(s->pool, TW_BAD_INPUT, "%s:%d:%d: %s: %s", s->program->text.path, op->line, op->column, op->name,
             problem);
}

static const char *name_in(const threading *s, const source_op *op) {
  const node n = {.program = s->program, .op = op};
  return read_name(&n, find_attr(&n, "sym_name") ? find_attr(&n, "sym_name") : find_attr(&n, "name"), "");
}

static void declare(threading *s, const source_op *op) {
  if (!is_named(op, "tosa.variable")) return;
  variable *v = ARENA_NEW(s->pool, variable, 1);
  v->state = (program_state){name_in(s, op), find_attr(&(node){.op = op}, "initial_value")};
  if (map_get_string(&s->by_name, v->state.name)) fail_at(s, op, "this variable is declared twice");
  map_put_string(&s->by_name, v->state.name, v);
  VEC_PUSH(s->pool, &s->declared, v);
}

/* NULL unless the op reads or writes one. */
static variable *variable_of(const threading *s, const source_op *op) {
  const bool writes = is_named(op, "tosa.variable_write");
  if (!writes && !is_named(op, "tosa.variable_read")) return NULL;
  variable *v = map_get_string(&s->by_name, name_in(s, op));
  if (!v) fail_at(s, op, "this variable is not declared");
  return v;
}

static void note_use(threading *s, const source_op *op) {
  variable *v = variable_of(s, op);
  if (!v) return;
  const bool writes = is_named(op, "tosa.variable_write");
  if (op->operands.count != writes || op->results.count == writes || op->results.count > 1)
    fail_at(s, op, writes ? "it needs one operand and no result" : "it needs one result and no operand");
  v->is_written |= writes;
  if (!v->type || !writes) v->type = s->function->types.items[(writes ? op->operands : op->results).items[0]];
}

static void for_each_op(threading *s, void (*visit)(threading *s, const source_op *op)) {
  VEC_FOR_EACH (function, &s->program->functions) {
    s->function = *function;
    VEC_FOR_EACH (op, &(*function)->ops) visit(s, *op);
  }
}

/* Appends a new value for each variable, and returns those. `op` is NULL for arguments. */
static int *add_values(threading *s, slot_list *list, const source_op *op) {
  if ((s->added_count += s->carried.count) > MAX_ADDED_VALUES)
    arena_fail(s->pool, TW_UNSUPPORTED, "%s: variables expand to more values than the limit of %d",
               s->program->text.path, MAX_ADDED_VALUES);
  int *slots = ARENA_NEW(s->pool, int, s->carried.count + 1);
  for (size_t i = 0; i < s->carried.count; i++) {
    slots[i] = add_slot(s->pool, s->function, s->carried.items[i]->type, op);
    VEC_PUSH(s->pool, list, slots[i]);
  }
  return slots;
}

static void hand_on(const threading *s, slot_list *list, const int *slots) {
  for (size_t i = 0; i < s->carried.count; i++) VEC_PUSH(s->pool, list, slots[i]);
}

static int *copy_of(const threading *s, const int *slots) {
  return arena_copy(s->pool, slots, s->carried.count * sizeof *slots);
}

static void thread_access(threading *s, source_op *op, const variable *v, int *current) {
  if (v->position == UNKNOWN) {
    VEC_PUSH(s->pool, &op->attrs, (source_attr){{"values", (int)strlen("values")}, v->state.initial});
  } else if (op->results.count) {
    VEC_PUSH(s->pool, &op->operands, current[v->position]);
  } else {
    current[v->position] = add_slot(s->pool, s->function, v->type, op);
    VEC_PUSH(s->pool, &op->results, current[v->position]);
  }
}

static int *thread_block(threading *s, const source_block *block, int *current);

static void thread_regions(threading *s, const source_op *op, bool is_loop, const int *current) {
  for (size_t i = 0; i < op->regions.count; i++) {
    source_block *region = op->regions.items[i];
    const int *first = is_loop ? add_values(s, &region->arguments, NULL) : current;
    const int *last = thread_block(s, region, copy_of(s, first));
    if (!is_loop || i)
      hand_on(s, &region->results, last);
    else if (memcmp(first, last, s->carried.count * sizeof *last) != 0)
      fail_at(s, op, "where there are variables, a condition may not write one, call, branch or loop");
  }
}

/* From the slots that hold the variables at the block's start to those at its end. */
static int *thread_block(threading *s, const source_block *block, int *current) {
  VEC_FOR_EACH (each, &block->ops) {
    source_op *op = *each;
    const variable *v = variable_of(s, op);
    const bool is_loop = is_named(op, "tosa.while_loop"), is_call = is_named(op, "func.call");
    if (v) thread_access(s, op, v, current);
    if (!is_loop && !is_call && !is_named(op, "tosa.cond_if")) continue;
    if (is_loop || is_call) hand_on(s, &op->operands, current);
    thread_regions(s, op, is_loop, current);
    current = add_values(s, &op->results, op);
  }
  return current;
}

void thread_variables(source_program *program) {
  arena *pool = program->text.pool;
  threading s = {program, pool, .by_name.pool = pool};
  VEC_FOR_EACH (op, &program->globals.ops) declare(&s, *op);
  for_each_op(&s, declare);
  for_each_op(&s, note_use);
  VEC_FOR_EACH (each, &s.declared) {
    variable *v = *each;
    v->position = v->type && (v->is_written || !v->state.initial) ? (int)s.carried.count : UNKNOWN;
    if (v->position == UNKNOWN) continue;
    VEC_PUSH(pool, &s.carried, v);
    VEC_PUSH(pool, &program->state, v->state);
  }
  VEC_FOR_EACH (function, &program->functions) {
    source_block *body = (s.function = *function)->body;
    if (body && s.declared.count)
      hand_on(&s, &body->results, thread_block(&s, body, add_values(&s, &body->arguments, NULL)));
  }
}
