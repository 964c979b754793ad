/* The ops that the host runs between kernels: sizes that are read back, branches, loops and slots. */
#include "midend/interpreter/program.h"
#include "midend/ir/host_flow.h"

#include <inttypes.h>
#include <string.h>

/* Appending leaves the bytes so far as they are, so what was fetched earlier stays whole. */
typedef struct slot {
  text bytes;
  int64_t dims[IR_MAX_RANK];
} slot;

static slot *slot_of(const interpreter *machine, const ir_op *op) {
  return map_get(&machine->data, ir_operand(op, 0));
}

static void bind_symbol(interpreter *machine, const ir_op *op, int position, int64_t value) {
  const expr_variable *symbol = symbols_bound_by(op)->items[position]->expr->variable;
  if (!machine->symbols) interpreter_fail(machine, op, TW_UNSUPPORTED, "it binds a dimension");
  if (value < symbol->min || value > symbol->max)
    interpreter_fail(machine, op, TW_BAD_INPUT,
                     arena_format(machine->scratch, "%s cannot be %" PRId64,
                                  symbol->name ? symbol->name : "a size", value));
  machine->symbols[symbol->ordinal] = value;
  machine->named = (hash_map){.pool = machine->named.pool};
}

static void read_sizes(interpreter *machine, const ir_op *op) {
  const char *data = interpreter_data(machine, ir_operand(op, 0));
  for (int i = 0; i < symbols_bound_by(op)->count; i++) {
    int64_t value = 0;
    memcpy(&value, data + (size_t)i * sizeof value, sizeof value);
    bind_symbol(machine, op, i, value);
  }
}

static void keep(interpreter *machine, const ir_op *op) {
  const ir_type *type = ir_operand(op, 1)->type;
  slot *held = slot_of(machine, op);
  const int64_t length = ir_get_int(op, KEY_APPENDS, 0) ? held->dims[0] : 0;
  if (!length) held->bytes = (text){.pool = machine->context->arena};
  for (int axis = 0; axis < type->rank; axis++) {
    const int64_t size = evaluate_expr(machine, op, type->dims[axis]);
    if (length && axis && size != held->dims[axis])
      interpreter_fail(machine, op, TW_BAD_INPUT, "a tensor's shape changes between iterations");
    held->dims[axis] = axis ? size : length + size;
  }
  const size_t count = (size_t)evaluate_product(machine, op, type->dims, type->rank);
  text_append(&held->bytes, interpreter_data(machine, ir_operand(op, 1)),
              count * (size_t)element_bytes(type->element));
}

static void fetch(interpreter *machine, const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  const text *bytes = &slot_of(machine, op)->bytes;
  const size_t count = (size_t)evaluate_product(machine, op, type->dims, type->rank);
  const size_t width = (size_t)element_bytes(type->element), held = bytes->length / width;
  const bool is_partial = ir_get_attr(op, KEY_OFFSET);
  const size_t first = is_partial ? (size_t)evaluate_expr(machine, op, ir_get_expr(op, KEY_OFFSET)) : 0;
  if (is_partial ? first > held || count > held - first : count * width != bytes->length)
    interpreter_fail(machine, op, TW_BAD_INPUT, "a tensor is fetched with a size that it does not have");
  interpreter_bind(machine, op->results[0], first ? bytes->data + first * width : bytes->data);
}

static bool holds(interpreter *machine, const ir_op *op) {
  return evaluate_expr(machine, op, ir_get_expr(op, KEY_CONDITION)) >= 0;
}

static void run_host_leaf(void *state) {
  evaluation *e = state;
  interpreter *machine = e->machine;
  const ir_op *op = e->op;
  switch (op->opcode) {
  case OP_READ_SIZES: read_sizes(machine, op); break;
  case OP_SLOT: interpreter_bind(machine, op->results[0], ARENA_NEW(machine->context->arena, slot, 1)); break;
  case OP_KEEP: keep(machine, op); break;
  case OP_FETCH: fetch(machine, op); break;
  case OP_SLOT_SIZES:
    for (int i = 0; i < symbols_bound_by(op)->count; i++)
      bind_symbol(machine, op, i, slot_of(machine, op)->dims[ir_get_attr(op, KEY_AXES)->items[i]->integer]);
    break;
  case OP_PLACE:
  case OP_GROW: interpreter_fail(machine, op, TW_UNSUPPORTED, "only a run can place an output");
  case OP_LOOP: /* the start of one iteration */
    e->is_taken =
        !ir_get_attr(op, KEY_COUNT) || e->counter < evaluate_expr(machine, op, ir_get_expr(op, KEY_COUNT));
    if (e->is_taken) count_iteration(machine, op, 1);
    if (e->is_taken && symbols_bound_by(op)) bind_symbol(machine, op, 0, e->counter);
    break;
  default: e->is_taken = holds(machine, op);
  }
}

static tw_status run_host_loop(interpreter *machine, const ir_op *loop, tw_error *out_error) {
  for (evaluation start = {.machine = machine, .op = loop};; start.counter++) {
    tw_status status = run_in_scratch(run_host_leaf, &start, out_error);
    if (status != TW_OK || !start.is_taken) return status;
    for (const ir_op *op = loop->regions[0]->first; op != loop->regions[0]->last; op = op->next) {
      evaluation test = {.machine = machine, .op = op};
      status = op->opcode == OP_LEAVE ? run_in_scratch(run_host_leaf, &test, out_error)
                                      : run_op(machine, op, out_error);
      if (status != TW_OK || test.is_taken) return status;
    }
  }
}

tw_status run_host_op(interpreter *machine, const ir_op *op, tw_error *out_error) {
  if (op->opcode == OP_LOOP) return run_host_loop(machine, op, out_error);
  evaluation e = {.machine = machine, .op = op};
  const tw_status status = run_in_scratch(run_host_leaf, &e, out_error);
  return status == TW_OK && op->opcode == OP_BRANCH ? run_region(machine, op->regions[!e.is_taken], out_error)
                                                    : status;
}
