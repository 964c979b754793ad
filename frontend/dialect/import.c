/* Walks the entry, inlining calls, and hands each op to its importer. */
#include "frontend/dialect/node.h"
#include "frontend/tensor/compound.h"
#include "frontend/tensor/entry.h"
#include "frontend/tensor/fold.h"
#include "frontend/tensor/rank_guesses.h"

#include <string.h>

/* Calls are inlined and loop bodies are imported until their shapes settle, and both multiply the ops. */
enum { FREE_IMPORTS = 200000, IMPORTS_PER_OP = 16, MAX_DEPTH = 128, MAX_ATTEMPTS = 3 };

typedef struct program_walk {
  source_program *program;
  const dialect *language;
  const source_function *entry;
  model_input_list inputs;
  build_facts facts;
  rank_guesses guesses;
  ir_builder cursor;
  builder between;          /* for what belongs to no op */
  const source_op *current; /* for errors */
  size_t cost, limit;
  int depth;
  ir_op *module;
} program_walk;

static void move_to(program_walk *walk, const source_op *op) {
  walk->current = op;
  walk->cursor.location =
      op ? arena_format(walk->between.pool, "%s:%d:%d", op->name, op->line, op->column) : NULL;
  if (op) map_put_string(&walk->cursor.context->source_ops, walk->cursor.location, op->name);
}

static void spend(program_walk *walk, size_t cost) {
  if ((walk->cost += cost) > walk->limit)
    op_refuse(&walk->between, "calls and loops expand to more ops than the limit of %zu", walk->limit);
}

static const source_type **types_of(builder *t, const source_function *function, const slot_list *slots) {
  const source_type **types = ARENA_NEW(t->pool, const source_type *, slots->count);
  for (size_t i = 0; i < slots->count; i++) types[i] = function->types.items[slots->items[i]];
  return types;
}

node enter_op(const node *outer, const source_function *function, const source_op *op) {
  program_walk *walk = outer->walk;
  builder *t = outer->t;
  move_to(walk, op);
  spend(walk, 1 + (op->operands.count + op->results.count) / IMPORTS_PER_OP);
  if (++walk->depth > MAX_DEPTH)
    op_refuse(t, "calls and regions are nested deeper than the limit of %d", MAX_DEPTH);
  const int count = (int)op->operands.count;
  if (count < op->row->min_operands || count > op->row->max_operands)
    op_fail(t, "it has %d operands, and takes %s %d", count,
            count < op->row->min_operands ? "at least" : "at most",
            count < op->row->min_operands ? op->row->min_operands : op->row->max_operands);
  return (node){outer->program,
                op,
                function,
                walk,
                outer->frame,
                t,
                count,
                (int)op->results.count,
                .operand_types = types_of(t, function, &op->operands),
                .result_types = types_of(t, function, &op->results)};
}

void leave_op(const node *outer) {
  outer->walk->depth--;
  move_to(outer->walk, outer->op);
}

/* `v`, with the sizes that its type writes out. */
static value *as_typed(builder *t, value *v, const source_type *type, const char *role, int position) {
  bool fits = v->dtype == type->dtype && (type->rank == UNKNOWN || type->rank == v->shape.count);
  dim_list shape = v->shape;
  for (int i = 0; fits && i < type->rank; i++) {
    if (type->dims[i] == UNKNOWN) continue;
    fits = type->dims[i] >= shape.at[i]->min && type->dims[i] <= shape.at[i]->max;
    if (fits) size_require_equal(t, shape.at[i], size_of(t, type->dims[i]), "a size and its type's");
    shape.at[i] = size_of(t, type->dims[i]);
  }
  if (!fits)
    op_fail(t, "%s %d is %s%s, but its type says %s", role, position, dtype_name(v->dtype),
            shape_text(t, &v->shape), source_type_text(t->pool, type));
  if (shape.count > MAX_RANK) op_refuse(t, "a rank of %d is over the limit of %d", shape.count, MAX_RANK);
  if (shapes_are_equal(&shape, &v->shape)) return v;
  const dim_list point = begin_tensor(t, &shape);
  return end_view(t, v, &point);
}

static void import_op(const node *outer, const source_op *op) {
  node n = enter_op(outer, outer->function, op);
  builder own = outer->walk->between, *t = n.t = &own;
  const char **names = ARENA_NEW(t->pool, const char *, op->operands.count), *source = NULL;
  n.operands = ARENA_NEW(t->pool, value *, op->operands.count + 1);
  n.results = ARENA_NEW(t->pool, value *, op->results.count + MAX_FIXED_RESULTS);
  for (int i = 0; i < n.operand_count; i++) {
    n.operands[i] = value_with_short_sizes(t, n.frame[op->operands.items[i]]);
    names[i] = "operand";
    if (!source && !value_is_known(n.operands[i])) source = n.operands[i]->source;
  }
  own.operand_count = n.operand_count;
  own.operands = n.operands;
  own.operand_names = names;
  ir_op *last_before = t->b->block->last;
  const size_t cost = n.walk->cost;
  n.results[0] = (n.walk->language->import ? n.walk->language->import : op->row->import)(t, &n);
  for (int i = 0; i < n.result_count; i++) {
    if (!n.results[i]) op_fail(t, "it has %d results, but gives %d", n.result_count, i);
    n.results[i] = as_typed(t, n.results[i], n.result_types[i], "result", i);
  }
  /* The ops of a callee have been folded already. */
  if (n.result_count && (n.walk->cost == cost || op->regions.count))
    fold_results(t, n.results, n.result_count, last_before);
  for (int i = 0; i < n.result_count; i++) {
    if (!n.results[i]->source) n.results[i]->source = source;
    n.frame[op->results.items[i]] = n.results[i];
  }
  leave_op(outer);
}

value **import_region(node *n, const source_block *block, value *const *arguments, int count,
                      int result_count) {
  builder *t = n->t;
  if (block->arguments.count != (size_t)count || block->results.count != (size_t)result_count)
    op_fail(t, "its body takes %zu values and gives %zu, but must take %d and give %d",
            block->arguments.count, block->results.count, count, result_count);
  for (int i = 0; i < count; i++) {
    const int slot = block->arguments.items[i];
    n->frame[slot] = as_typed(t, arguments[i], n->function->types.items[slot], "argument", i);
  }
  VEC_FOR_EACH (op, &block->ops) import_op(n, *op);
  value **results = ARENA_NEW(t->pool, value *, block->results.count + 1);
  for (int i = 0; i < result_count; i++) results[i] = n->frame[block->results.items[i]];
  return results;
}

value *inline_function(node *n, const source_function *callee) {
  node call = *n;
  call.function = callee;
  spend(n->walk, 1 + callee->types.count / IMPORTS_PER_OP);
  call.frame = ARENA_NEW(n->t->pool, value *, callee->types.count);
  return give_results(n, import_region(&call, callee->body, n->operands, n->operand_count, n->result_count));
}

/* What an argument or a result among `count` stands for, or NULL. */
static const program_state *state_at(const source_program *program, size_t position, size_t count) {
  const size_t first = count - program->state.count;
  return position < first ? NULL : &program->state.items[position - first];
}

static void start_state(node *top) {
  for (int i = 0; i < top->operand_count; i++) {
    const program_state *state = state_at(top->program, (size_t)i, (size_t)top->operand_count);
    if (!state || !state->initial) continue;
    top->t->b->location = state->name;
    top->operands[i] = given_or_initial(top, top->operands[i], state);
  }
}

static void build_module(program_walk *walk, ir_context *context) {
  builder *t = &walk->between;
  walk->module = ir_create_module(context);
  walk->cursor = builder_at_end(walk->module->regions[0]);
  context->symbols.count = walk->facts.input_symbol_count;
  walk->cost = 0;
  ir_op *entry = begin_function(t->b, OP_FUNC, walk->entry->name);
  begin_guesses(&walk->guesses);
  name_list names = {0};
  for (size_t i = 0, count = walk->entry->body->results.count; i < count; i++) {
    const program_state *kept = state_at(walk->program, i, count);
    VEC_PUSH(t->pool, &names,
             kept ? arena_format(t->pool, "%s.next", kept->name) : arena_format(t->pool, "result%zu", i));
  }
  node top = {walk->program,
              .walk = walk,
              .t = t,
              .operand_count = (int)walk->inputs.count,
              .result_count = (int)names.count,
              .operands = add_entry_arguments(t, entry, &walk->inputs),
              .results = ARENA_NEW(t->pool, value *, names.count)};
  start_state(&top);
  inline_function(&top, walk->entry);
  return_entry_results(t, entry, &names, top.results);
  end_guesses(&walk->guesses, entry);
}

/* Once an op has shown that two axes of the inputs are equal, starting over gives them one symbol. */
static void build_until_settled(void *state) {
  program_walk *walk = state;
  for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const size_t known = walk->facts.ties.count;
    build_module(walk, walk->cursor.context);
    if (walk->facts.ties.count == known) break;
  }
}

static const source_function *find_entry(source_program *program, const char *name) {
  arena *pool = program->text.pool;
  name_list names = {0};
  VEC(bool) is_private = {0};
  VEC_FOR_EACH (function, &program->functions) {
    VEC_PUSH(pool, &names, (*function)->name);
    VEC_PUSH(pool, &is_private, (*function)->is_private);
  }
  const source_function *entry =
      program->functions.items[choose_entry(pool, program->text.path, &names, is_private.items, name)];
  if (!entry->body)
    arena_fail(pool, TW_BAD_INPUT, "%s: the function '%s' has no body", program->text.path, entry->name);
  return entry;
}

static declared_input_list declare_inputs(const source_program *program, const source_function *entry) {
  arena *pool = program->text.pool;
  declared_input_list inputs = {0};
  VEC_FOR_EACH (slot, &entry->body->arguments) {
    const source_type *type = entry->types.items[*slot];
    const program_state *state = state_at(program, inputs.count, entry->body->arguments.count);
    declared_input input = {.name = state ? state->name : arena_format(pool, "arg%zu", inputs.count),
                            .kind = state && state->initial ? VALUE_OPTIONAL : VALUE_TENSOR,
                            .holds_tensors = true,
                            .has_shape = type->rank != UNKNOWN,
                            .dtype = type->dtype};
    for (int axis = 0; axis < type->rank; axis++)
      VEC_PUSH(pool, &input.dims, (declared_dim){.size = type->dims[axis]});
    VEC_PUSH(pool, &inputs, input);
  }
  return inputs;
}

ir_op *dialect_import(ir_context *context, const dialect *language, const char *path, byte_span source,
                      const char *entry, const input_options *options) {
  arena *pool = context->arena;
  program_walk walk = {read_program(pool, language, path, source), language, .facts = no_build_facts(pool)};
  if (language->prepare) language->prepare(walk.program);
  walk.entry = find_entry(walk.program, entry);
  check_coverage(walk.program, language, walk.entry);
  const declared_input_list declared = declare_inputs(walk.program, walk.entry);
  walk.inputs = resolve_inputs(context, &declared, options);
  VEC_FOR_EACH (input, &walk.inputs)
    if (input->kind) declare_compound_input(context, input);
  walk.facts.input_symbol_count = context->symbols.count;
  walk.facts.guesses = &walk.guesses;
  walk.limit = FREE_IMPORTS + IMPORTS_PER_OP * walk.program->op_count;
  walk.facts.axes_lack_names = true;
  walk.cursor.context = context;
  walk.between = (builder){.pool = pool, .b = &walk.cursor, .facts = &walk.facts};
  tw_error error;
  if (arena_try(pool, build_until_settled, &walk, &error) == TW_OK) return walk.module;
  refusal why = latest_refusal(pool);
  why.names_file = true;
  const size_t length = strlen(path);
  if (strncmp(error.message, path, length) == 0 && error.message[length] == ':')
    arena_refuse(pool, error.status, why, "%s", error.message);
  if (!walk.current) arena_refuse(pool, error.status, why, "%s: %s", path, error.message);
  why.node = walk.cursor.location;
  arena_refuse(pool, error.status, why, "%s:%d:%d: %s: %s", path, walk.current->line, walk.current->column,
               walk.current->name, error.message);
}
