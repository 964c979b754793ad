/* Walks the ops that stand outside core ops, one at a time, and keeps the data of their values. */
#include "midend/interpreter/program.h"
#include "midend/ir/access.h"

#include <string.h>

static void release_scratch(void *resource) {
  interpreter *machine = resource;
  arena_destroy(machine->scratch);
  machine->scratch = NULL;
}

interpreter *interpreter_create(ir_context *context, const int64_t *symbols, int64_t max_iterations) {
  interpreter *machine = ARENA_NEW(context->arena, interpreter, 1);
  *machine = (interpreter){.context = context,
                           .named.pool = context->arena,
                           .data.pool = context->arena,
                           .unshared.pool = context->arena,
                           .max_iterations = max_iterations};
  if (symbols)
    machine->symbols = arena_copy(context->arena, symbols, context->symbols.count * sizeof *symbols);
  arena_defer(context->arena, release_scratch, machine);
  return machine;
}

void interpreter_observe(interpreter *machine, interpreter_observer *observe, void *state) {
  machine->observe = observe;
  machine->observer = state;
}

/* An empty tensor's data may be NULL, which must not read as unknown. */
void interpreter_bind(interpreter *machine, const ir_value *value, const void *data) {
  map_put(&machine->data, value, data ? data : "");
}

const void *interpreter_data(const interpreter *machine, const ir_value *value) {
  if (!ir_defined_by(value, OP_CONSTANT) || !ir_type_is_shaped(value->type))
    return map_get(&machine->data, value);
  return ir_get_attr(value->op, KEY_VALUE)->blob.data;
}

void interpreter_fail(interpreter *machine, const ir_op *op, tw_status status, const char *message) {
  if (op->location) arena_fail(machine->scratch, status, "node '%s': %s", op->location, message);
  arena_fail(machine->scratch, status, "%s", message);
}

void count_iteration(interpreter *machine, const ir_op *loop, int64_t stride) {
  if (stride < 1) interpreter_fail(machine, loop, TW_BAD_INPUT, "a loop's step is not positive");
  if (machine->iterations++ >= machine->max_iterations)
    interpreter_fail(machine, loop, TW_UNSUPPORTED, "its loops run for too long to be interpreted");
}

static int64_t symbol_value(const expr_variable *symbol, void *state) {
  const evaluation *e = state;
  if (symbol->definition) return *(const int64_t *)map_get(&e->machine->named, symbol);
  if (!e->machine->symbols)
    interpreter_fail(e->machine, e->op, TW_UNSUPPORTED, "it depends on a dimension that is not known");
  return e->machine->symbols[symbol->ordinal];
}

static const void *named_value(const expr_variable *name, void *state) {
  const int64_t value = expr_evaluate(name->definition, symbol_value, state);
  return arena_copy(((evaluation *)state)->machine->named.pool, &value, sizeof value);
}

int64_t evaluate_expr(interpreter *machine, const ir_op *op, const expr *e) {
  evaluation at = {.machine = machine, .op = op};
  expr_resolve_names(e, &machine->named, named_value, &at);
  return expr_evaluate(e, symbol_value, &at);
}

int64_t interpreter_size(interpreter *machine, const expr *size) {
  return evaluate_expr(machine, NULL, size);
}

int64_t evaluate_product(interpreter *machine, const ir_op *op, const expr *const *extents, int count) {
  int64_t product = 1;
  for (int i = 0; i < count; i++) {
    int64_t extent = evaluate_expr(machine, op, extents[i]);
    if (extent < 0 || __builtin_mul_overflow(product, extent, &product))
      interpreter_fail(machine, op, TW_BAD_INPUT, "a size is negative or overflows 64 bits");
  }
  return product;
}

int64_t evaluate_storage(interpreter *machine, const ir_op *op, const ir_type *type) {
  if (type->kind != TYPE_MEMREF || ir_type_is_dense(type))
    return evaluate_product(machine, op, type->dims, type->rank);
  return evaluate_product(machine, op, (const expr *[]){ir_type_span(type)}, 1);
}

/* Whether `user` may take the data of `value` for its own, since nothing else will read it. */
static bool can_take(const interpreter *machine, const ir_value *value, const ir_op *user) {
  if (!map_get(&machine->unshared, value) || ir_value_block(value) != user->block) return false;
  int own_uses = 0;
  IR_FOR_EACH_USE (use, value) {
    own_uses += use->op == user;
    if (use->op == user) continue;
    const ir_op *later = ir_ancestor_in(use->op, user->block)->next;
    while (later && later != user) later = later->next;
    if (use->op->opcode != OP_EXTRACT || !later) return false;
  }
  return own_uses == 1;
}

/* To pass a value on is to pass its address. A NULL `user` is a loop that hands on its own results. */
static void pass_on(interpreter *machine, const ir_value *from, const ir_value *to, const ir_op *user) {
  const bool is_taken = user ? can_take(machine, from, user) : map_get(&machine->unshared, from) != NULL;
  map_put(&machine->unshared, to, is_taken ? to : NULL);
  interpreter_bind(machine, to, interpreter_data(machine, from));
}

static void allocate_results(interpreter *machine, const ir_op *op) {
  /* Or a loop that fills a tensor would copy it once per element. */
  if (op->opcode == OP_INSERT && can_take(machine, access_target(op), op)) {
    pass_on(machine, access_target(op), op->results[0], NULL);
    return;
  }
  if (op->opcode == OP_INSERT) map_put(&machine->unshared, op->results[0], op);
  for (int i = 0; i < op->result_count; i++) {
    const ir_type *type = op->results[i]->type;
    size_t count = (size_t)evaluate_storage(machine, op, type), size = (size_t)element_bytes(type->element);
    void *data = arena_alloc(machine->context->lasting, count, size); /* it may become a constant */
    if (op->opcode == OP_INSERT) memcpy(data, interpreter_data(machine, access_target(op)), count * size);
    interpreter_bind(machine, op->results[i], data);
  }
}

static void run_leaf(void *state) {
  interpreter *machine = ((evaluation *)state)->machine;
  const ir_op *op = ((evaluation *)state)->op;
  allocate_results(machine, op);
  switch (op->opcode) {
  case OP_EMPTY:
  case OP_ALLOC: break;
  case OP_MAP: run_program(compile_region(machine, op->regions[0], NULL, NULL)); break;
  case OP_CONTRACT: run_contract(machine, op); break;
  case OP_ATTENTION: run_attention(machine, op); break;
  case OP_ASSERT:
    if (evaluate_expr(machine, op, ir_get_expr(op, KEY_CONDITION)) < 0)
      interpreter_fail(machine, op, TW_BAD_INPUT, ir_get_string(op, KEY_MESSAGE));
    break;
  default: run_program(compile_single_op(machine, op));
  }
  for (int i = 0; machine->observe && ir_has_trait(op, TRAIT_CORE) && i < op->result_count; i++)
    machine->observe(machine->observer, op->results[i], map_get(&machine->data, op->results[i]));
}

tw_status run_in_scratch(void (*body)(void *), evaluation *e, tw_error *out_error) {
  interpreter *machine = e->machine;
  machine->scratch = arena_create();
  if (!machine->scratch) arena_fail(machine->context->arena, TW_OUT_OF_MEMORY, "out of memory");
  tw_status status = arena_try(machine->scratch, body, e, out_error);
  release_scratch(machine);
  return status;
}

static lane scalar_of(const interpreter *machine, const ir_value *value) {
  lane bits = 0;
  load_lanes(&bits, value->type->element, interpreter_data(machine, value), 0, &(int64_t){0}, 1);
  return bits;
}

tw_status run_region(interpreter *machine, const ir_block *region, tw_error *out_error) {
  tw_status status = TW_OK;
  for (const ir_op *op = region->first; op != region->last && !status; op = op->next)
    status = run_op(machine, op, out_error);
  for (int i = 0; i < region->parent->result_count; i++)
    pass_on(machine, ir_operand(region->last, i), region->parent->results[i], region->last);
  return status;
}

static void begin_iteration(void *state) {
  const evaluation *e = state;
  count_iteration(e->machine, e->op, scalar_of(e->machine, ir_operand(e->op, 2)));
}

static tw_status run_loop(interpreter *machine, const ir_op *loop, tw_error *out_error) {
  const ir_block *body = loop->regions[0];
  int64_t induction = scalar_of(machine, ir_operand(loop, 0)),
          upper = scalar_of(machine, ir_operand(loop, 1));
  for (int i = 0; i < loop->result_count; i++)
    pass_on(machine, ir_operand(loop, 3 + i), loop->results[i], loop);
  tw_status status = TW_OK;
  while (induction < upper && !status) {
    interpreter_bind(machine, body->arguments[0],
                     arena_copy(machine->context->arena, &induction, sizeof induction));
    for (int i = 0; i < loop->result_count; i++)
      pass_on(machine, loop->results[i], body->arguments[1 + i], NULL);
    status = run_in_scratch(begin_iteration, &(evaluation){.machine = machine, .op = loop}, out_error);
    if (!status) status = run_region(machine, body, out_error);
    if (status == TW_OK && ir_get_attr(loop, KEY_STOPS) && !scalar_of(machine, loop->results[0])) break;
    if (__builtin_add_overflow(induction, scalar_of(machine, ir_operand(loop, 2)), &induction)) break;
  }
  return status;
}

tw_status run_op(interpreter *machine, const ir_op *op, tw_error *out_error) {
  if (op->opcode == OP_CONSTANT && ir_type_is_shaped(op->results[0]->type)) return TW_OK;
  if (ir_has_trait(op, TRAIT_HOST)) return run_host_op(machine, op, out_error);
  switch (op->opcode) {
  case OP_FUNC: return run_region(machine, op->regions[0], out_error);
  case OP_FOR: return run_loop(machine, op, out_error);
  case OP_IF:
    return run_region(machine, op->regions[scalar_of(machine, ir_operand(op, 0)) ? 0 : 1], out_error);
  default: return run_in_scratch(run_leaf, &(evaluation){.machine = machine, .op = op}, out_error);
  }
}

tw_status interpret(interpreter *machine, const ir_op *op, tw_error *out_error) {
  machine->iterations = 0;
  return run_op(machine, op, out_error);
}
