#include "driver/module/plan_flow.h"

#include "midend/ir/host_flow.h"

/* A slot is an arena, with a variable for its bytes and for each dimension of what it holds. */
typedef struct slot_variables {
  int64_t arena, bytes, dims[IR_MAX_RANK];
  int rank; /* -1 until something is kept */
} slot_variables;

typedef struct symbol_census {
  const plan_builder *b;
  bool has_bound;
  const expr *latest_unbound;
} symbol_census;

static void count_symbol(const expr *symbol, void *state) {
  symbol_census *census = state;
  if (signature_dim_of(census->b->signature, symbol)) return;
  if (map_get(&census->b->variables, symbol))
    census->has_bound = true;
  else if (!census->latest_unbound || symbol->variable->ordinal > census->latest_unbound->variable->ordinal)
    census->latest_unbound = symbol;
}

bool is_known_from_inputs(const plan_builder *b, const expr *size) {
  symbol_census census = {.b = b};
  expr_visit_variables(size, count_symbol, &census);
  return !census.has_bound && !census.latest_unbound;
}

void find_binders(plan_builder *b) {
  IR_WALK (op, b->entry) {
    const ir_attr *symbols = symbols_bound_by(op);
    for (int i = 0; symbols && i < symbols->count; i++) map_put(&b->binders, symbols->items[i]->expr, op);
  }
}

bool wait_for_symbols(plan_builder *b, hash_map *waiting, const void *item, const expr *const *sizes,
                      int count) {
  symbol_census census = {.b = b};
  for (int i = 0; i < count; i++) expr_visit_variables(sizes[i], count_symbol, &census);
  const ir_op *binder = census.latest_unbound ? map_get(&b->binders, census.latest_unbound) : NULL;
  if (binder && !map_get(waiting, binder)) map_put(waiting, binder, ARENA_NEW(b->pool, waiting_list, 1));
  if (binder) VEC_PUSH(b->pool, (waiting_list *)map_get(waiting, binder), item);
  return census.latest_unbound;
}

static const char *in_node(const plan_builder *b, const ir_op *op, const char *message) {
  return op->location ? arena_format(b->pool, "node '%s'%s%s", op->location, *message ? ": " : "", message)
                      : message;
}

void add_assertion(plan_builder *b, const ir_op *op, int64_t condition, const char *message) {
  add_record(&b->out, RECORD_ASSERT, &condition, 1);
  add_string(&b->out, in_node(b, op, message));
}

void add_reservation(plan_builder *b, buffer_space space, int64_t index, int64_t kept_bytes) {
  add_record(&b->out, RECORD_RESERVE, (int64_t[]){space, index, kept_bytes}, 3);
}

const ir_op *placing_of(const plan_builder *b, const signature_tensor *output) {
  const ir_block *body = b->entry->regions[0];
  const ptrdiff_t from_end = b->signature->outputs.items + b->signature->outputs.count - output;
  IR_FOR_EACH_USE (use, body->arguments[body->argument_count - from_end])
    if (use->op->opcode == OP_PLACE) return use->op;
  return NULL;
}

word_vec output_shape(plan_builder *b, const signature_tensor *output) {
  const ir_op *place = placing_of(b, output);
  const slot_variables *slot =
      place && place->operand_count > 1 ? map_get(&b->slots, ir_operand(place, 1)) : NULL;
  word_vec shape = {0};
  for (int axis = 0; axis < output->type->rank; axis++)
    VEC_PUSH(b->pool, &shape,
             slot ? variable_value(b, slot->dims[axis]) : value_of(b, output->type->dims[axis]));
  return shape;
}

void reserve_output(plan_builder *b, const signature_tensor *output) {
  output_shape(b, output); /* a step may use only the values before it */
  add_reservation(b, BUFFER_OUTPUT, output - b->signature->outputs.items, constant_value(b, 0));
}

static void assign(plan_builder *b, int64_t variable, int64_t value) {
  add_record(&b->out, RECORD_ASSIGN, (int64_t[]){variable, value}, 2);
}

static int64_t difference(plan_builder *b, int64_t left, int64_t right) {
  const int64_t minus_one = constant_value(b, -1);
  return value_record(b, VALUE_ADD, left, value_record(b, VALUE_MUL, right, minus_one));
}

static int64_t next_step(const plan_builder *b) {
  int64_t count = 0;
  for (uint32_t tag = 0; tag < RECORD_TAG_COUNT; tag++) count += is_step(tag) ? b->out.counts[tag] : 0;
  return count;
}

/* Returns where its target is written, for land_here. */
static int64_t jump_if(plan_builder *b, int64_t condition, int64_t step) {
  add_record(&b->out, RECORD_JUMP, (int64_t[]){condition, step}, 2);
  return (int64_t)b->out.words.count - 1;
}

static void land_here(plan_builder *b, int64_t jump) { b->out.words.items[jump] = next_step(b); }

static void add_branch(plan_builder *b, const ir_op *op,
                       void (*add_block)(plan_builder *, const ir_block *)) {
  const int64_t condition = attribute_value(b, op, KEY_CONDITION, 0);
  const int64_t to_second = jump_if(b, difference(b, constant_value(b, -1), condition), 0);
  add_block(b, op->regions[0]);
  const int64_t to_end = jump_if(b, constant_value(b, 0), 0);
  land_here(b, to_second);
  add_block(b, op->regions[1]);
  land_here(b, to_end);
}

/* The turn is apart from the counter's symbol, whose range may stop short of the count. */
static void add_loop(plan_builder *b, const ir_op *op, void (*add_block)(plan_builder *, const ir_block *)) {
  word_vec exits = {0}, *outer_exits = b->exits;
  const ir_attr *counter = symbols_bound_by(op);
  const int64_t count = attribute_value(b, op, KEY_COUNT, INT64_MAX), turn = add_variable(b, NULL);
  assign(b, turn, constant_value(b, 0));
  const int64_t top = next_step(b), now = variable_value(b, turn);
  const int64_t limit = value_record(b, VALUE_MAX, count, constant_value(b, 0));
  VEC_PUSH(b->pool, &exits, jump_if(b, difference(b, now, limit), 0));
  if (counter) assign(b, add_variable(b, counter->items[0]->expr), now);
  b->exits = &exits;
  add_block(b, op->regions[0]);
  b->exits = outer_exits;
  assign(b, turn, value_record(b, VALUE_ADD, now, constant_value(b, 1)));
  jump_if(b, constant_value(b, 0), top);
  VEC_FOR_EACH (jump, &exits) land_here(b, *jump);
}

static void add_read(plan_builder *b, const ir_op *op) {
  const ir_attr *symbols = symbols_bound_by(op);
  const int64_t buffer = buffer_record(b, op, 0);
  word_vec variables = {0};
  for (int i = 0; i < symbols->count; i++)
    VEC_PUSH(b->pool, &variables, add_variable(b, symbols->items[i]->expr));
  add_record(&b->out, RECORD_READ, &buffer, 1);
  add_list(&b->out, &variables);
  add_string(&b->out, in_node(b, op, ""));
  const ir_attr *tally = ir_get_attr(op, KEY_TALLY);
  for (int i = 0; tally && i < tally->count; i++) add_word(&b->out, tally->items[i]->integer);
}

static void add_slot(plan_builder *b, const ir_op *op) {
  slot_variables *slot = ARENA_NEW(b->pool, slot_variables, 1);
  slot->rank = -1;
  slot->bytes = add_variable(b, NULL);
  slot->arena = add_record(&b->out, RECORD_ARENA, (int64_t[]){variable_value(b, slot->bytes), -1}, 2);
  map_put(&b->slots, op->results[0], slot);
  b->summary.arena_bytes = b->summary.peak_live_bytes = -1;
}

static slot_variables *slot_of(plan_builder *b, const ir_op *op) {
  const bool places = op->opcode == OP_PLACE;
  slot_variables *slot = map_get(&b->slots, ir_operand(op, places));
  const bool is_whole = op->operand_count > 1 && !ir_get_attr(op, KEY_OFFSET);
  const int rank = is_whole ? ir_operand(op, !places)->type->rank : slot->rank;
  if (slot->rank < 0 && (places || op->opcode == OP_KEEP) && !ir_get_int(op, KEY_APPENDS, 0))
    for (slot->rank = 0; slot->rank < rank; slot->rank++) slot->dims[slot->rank] = add_variable(b, NULL);
  if (slot->rank < 0 || slot->rank != rank)
    ir_fail(op, TW_BAD_INPUT, "'%s' needs a slot that holds a tensor of its rank", ir_op_name(op));
  return slot;
}

static void copy_with_slot(plan_builder *b, const ir_op *op, const slot_variables *slot, int64_t offset) {
  const int64_t size = value_of(b, ir_type_bytes(ir_operand(op, 1)->type)), buffer = buffer_record(b, op, 1);
  const int64_t kept =
      intern_record(b, RECORD_BUFFER, (int64_t[]){BUFFER_ARENA, slot->arena, offset, size}, 4);
  add_record(&b->out, RECORD_COPY,
             op->opcode == OP_KEEP ? (int64_t[]){buffer, kept} : (int64_t[]){kept, buffer}, 2);
}

static void check_rows_match(plan_builder *b, const ir_op *op, const slot_variables *slot) {
  const int64_t is_empty = difference(b, constant_value(b, 0), variable_value(b, slot->dims[0]));
  for (int axis = 1; axis < slot->rank; axis++) {
    const int64_t kept = variable_value(b, slot->dims[axis]);
    const int64_t given = value_of(b, ir_operand(op, 1)->type->dims[axis]);
    const int64_t shortfall = difference(b, kept, given), excess = difference(b, given, kept);
    add_assertion(b, op, value_record(b, VALUE_MAX, is_empty, value_record(b, VALUE_MIN, shortfall, excess)),
                  "what a loop gathers must have one shape in every iteration");
  }
}

static void add_keep(plan_builder *b, const ir_op *op) {
  const slot_variables *slot = slot_of(b, op);
  const ir_type *type = ir_operand(op, 1)->type;
  const bool appends = ir_get_int(op, KEY_APPENDS, 0);
  int64_t offset = constant_value(b, 0);
  if (appends) {
    check_rows_match(b, op, slot);
    const int64_t before = add_variable(b, NULL);
    assign(b, before, variable_value(b, slot->bytes));
    offset = variable_value(b, before);
  }
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t size = value_of(b, type->dims[axis]);
    if (appends && !axis) size = value_record(b, VALUE_ADD, variable_value(b, slot->dims[0]), size);
    assign(b, slot->dims[axis], size);
  }
  assign(b, slot->bytes, value_record(b, VALUE_ADD, offset, value_of(b, ir_type_bytes(type))));
  add_reservation(b, BUFFER_ARENA, slot->arena, offset);
  copy_with_slot(b, op, slot, offset);
}

static void add_fetch(plan_builder *b, const ir_op *op) {
  const expr *first = ir_get_attr(op, KEY_OFFSET) ? ir_get_expr(op, KEY_OFFSET) : ir_int(op->context, 0);
  const slot_variables *slot = slot_of(b, op);
  copy_with_slot(b, op, slot,
                 value_of(b, expr_mul_int(first, element_bytes(ir_operand(op, 1)->type->element))));
}

static void add_slot_sizes(plan_builder *b, const ir_op *op) {
  const slot_variables *slot = slot_of(b, op);
  const ir_attr *symbols = symbols_bound_by(op), *axes = ir_get_attr(op, KEY_AXES);
  for (int i = 0; i < symbols->count; i++) {
    if (axes->items[i]->integer >= slot->rank)
      ir_fail(op, TW_BAD_INPUT, "the slot's tensor has no such axis");
    const int64_t size = variable_value(b, slot->dims[axes->items[i]->integer]);
    assign(b, add_variable(b, symbols->items[i]->expr), size);
  }
}

/* A tw.grow that takes the output reserves it in its place. */
static void add_place(plan_builder *b, const ir_op *op) {
  const ir_value *placed = op->results[0];
  const int64_t index = place_of(b, op, 0)->index;
  const slot_variables *slot = op->operand_count > 1 ? slot_of(b, op) : NULL;
  for (int axis = 0; slot && axis < slot->rank; axis++)
    assign(b, slot->dims[axis], value_of(b, placed->type->dims[axis]));
  set_place(b, placed, BUFFER_OUTPUT, index, NULL);
  if (!placed->uses || placed->uses->op->opcode != OP_GROW)
    reserve_output(b, &b->signature->outputs.items[index]);
}

static void add_growth(plan_builder *b, const ir_op *op) {
  const int64_t past = place_of(b, op, 0)->index, output = place_of(b, op, 1)->index;
  const int64_t axis = ir_get_int(op, KEY_DIM, 0), first = attribute_value(b, op, KEY_FROM, 0);
  output_shape(b, &b->signature->outputs.items[output]);
  word_vec variables = {0};
  for (int i = 0; i < GROW_SYMBOL_COUNT; i++)
    VEC_PUSH(b->pool, &variables, add_variable(b, symbols_bound_by(op)->items[i]->expr));
  add_record(&b->out, RECORD_GROW, (int64_t[]){output, past, axis, first}, 4);
  add_list(&b->out, &variables);
  set_place(b, op->results[0], BUFFER_INPUT, past, NULL);
  set_place(b, op->results[1], BUFFER_OUTPUT, output, NULL);
  b->summary.pasts[output] = b->signature->inputs.items[past].name;
}

void add_host_op(plan_builder *b, const ir_op *op, void (*add_block)(plan_builder *, const ir_block *)) {
  switch (op->opcode) {
  case OP_READ_SIZES: add_read(b, op); break;
  case OP_BRANCH: add_branch(b, op, add_block); break;
  case OP_LOOP: add_loop(b, op, add_block); break;
  case OP_LEAVE: VEC_PUSH(b->pool, b->exits, jump_if(b, attribute_value(b, op, KEY_CONDITION, 0), 0)); break;
  case OP_SLOT: add_slot(b, op); break;
  case OP_KEEP: add_keep(b, op); break;
  case OP_SLOT_SIZES: add_slot_sizes(b, op); break;
  case OP_PLACE: add_place(b, op); break;
  case OP_GROW: add_growth(b, op); break;
  default: add_fetch(b, op);
  }
}
