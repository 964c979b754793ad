/* Walks the graph, inlining model-local functions, and hands each node to its op's importer. */
#include "frontend/onnx/import.h"

#include "frontend/onnx/declared_outputs.h"
#include "frontend/onnx/node.h"
#include "frontend/tensor/compound.h"
#include "frontend/tensor/entry.h"
#include "frontend/tensor/rank_guesses.h"
#include "frontend/tensor/tied_sizes.h"

#include <string.h>

/* Loop bodies are imported until their shapes settle, so nested loops multiply the nodes. */
enum { MAX_ATTEMPTS = 6, FREE_IMPORTS = 50000, IMPORTS_PER_NODE = 16, MAX_SCOPE_DEPTH = 128 };

typedef struct graph_walk {
  importer importer;
  build_facts facts;
  ir_context *context;
  byte_span file;
  const input_options *options;
  onnx_model model;
  model_input_list inputs;
  declared_outputs declared; /* read once a rank has been guessed */
  rank_guesses guesses;
  hash_map weights; /* by initializer, those that have been read */
  ir_builder cursor;
  builder between; /* for what belongs to no node */
  size_t node_count, node_limit;
  ir_op *module;
} graph_walk;

/* The names of the graph, of one call of a function, or of a subgraph. */
typedef struct scope {
  const onnx_graph *graph;
  const node *call; /* or NULL */
  const char *prefix;
  hash_map values, initializers;
  struct scope *outer; /* of a subgraph */
  graph_walk *walk;
  int depth;
} scope;

static scope open_scope(graph_walk *walk, const onnx_graph *graph, const scope *user) {
  arena *pool = walk->context->arena;
  scope names = {graph, .values.pool = pool, .initializers.pool = pool, .walk = walk,
                 .depth = user ? user->depth + 1 : 0};
  if (names.depth > MAX_SCOPE_DEPTH)
    arena_fail(pool, TW_UNSUPPORTED, "functions and subgraphs are nested deeper than the limit of %d",
               MAX_SCOPE_DEPTH);
  VEC_FOR_EACH (initializer, &graph->initializers)
    map_put_string(&names.initializers, initializer->name, initializer);
  return names;
}

/* The graph or the call that a subgraph stands in, which gives it its opset and its attributes. */
static const scope *outermost(const scope *names) {
  while (names->outer) names = names->outer;
  return names;
}

static value *read_initializer(graph_walk *walk, const scope *names, const char *name) {
  const onnx_initializer *initializer = map_get_string(&names->initializers, name);
  if (!initializer) return NULL;
  builder *t = &walk->between;
  const host_tensor *tensor = map_get(&walk->weights, initializer);
  if (!tensor) {
    host_tensor read = (initializer->is_sparse ? onnx_read_sparse_tensor : onnx_read_tensor)(
        t->pool, walk->importer.path, initializer->message, &walk->importer.mapped_files);
    tensor = arena_copy(t->pool, &read, sizeof read);
    map_put(&walk->weights, initializer, tensor);
  }
  return value_of_constant(t, tensor);
}

/* NULL for an input that is left out. */
static value *find_value(graph_walk *walk, scope *names, const char *name) {
  if (!*name) return NULL;
  value *v = map_get_string(&names->values, name);
  if (v) return v;
  if (names->call) {
    VEC_FOR_EACH (parameter, &names->graph->inputs)
      if (strcmp(parameter->name, name) == 0) return NULL;
  } else {
    v = read_initializer(walk, names, name);
  }
  if (!v && names->outer) return find_value(walk, names->outer, name);
  if (!v) arena_fail(walk->context->arena, TW_BAD_INPUT, "nothing produces the tensor '%s'", name);
  map_put_string(&names->values, name, v);
  return v;
}

static const onnx_attribute *find_attribute(const attribute_list *attributes, const char *name) {
  VEC_FOR_EACH (attribute, attributes)
    if (strcmp(attribute->name, name) == 0) return attribute;
  return NULL;
}

static void bind_attributes(node *n, const scope *names, const onnx_node *proto) {
  VEC_FOR_EACH (attribute, &proto->attributes) {
    const onnx_attribute *given = attribute;
    if (attribute->reference && names->call) {
      given = find_attribute(&names->call->attributes, attribute->reference);
      if (!given) given = find_attribute(&names->graph->defaults, attribute->reference);
      if (!given) continue;
    }
    VEC_PUSH(n->t->pool, &n->attributes, *given);
    n->attributes.items[n->attributes.count - 1].name = attribute->name;
  }
  n->is_attribute_read = ARENA_NEW(n->t->pool, bool, n->attributes.count);
}

static void check_inputs(node *n, const op_entry *entry) {
  if (n->input_count > entry->max_inputs)
    op_fail(n->t, "it has %d inputs, and takes at most %d", n->input_count, entry->max_inputs);
  for (int i = 0; i < n->input_count; i++)
    if (n->inputs[i] && dtype_is_narrow(n->inputs[i]->dtype) && !(entry->takes & TAKES_NARROW))
      op_refuse(n->t, "it does not take %s", dtype_name(n->inputs[i]->dtype));
  for (int i = 0; i < n->input_count; i++)
    if (n->inputs[i] && n->inputs[i]->compound && !(entry->takes & TAKES_COMPOUND))
      value_expect_kind(n->t, n->inputs[i], VALUE_TENSOR, arena_format(n->t->pool, "input %d", i));
  const bool may_lack_input = n->kind == KIND_Loop || n->kind == KIND_Scan || n->kind == KIND_Optional ||
                              n->kind == KIND_OptionalHasElement;
  if (!entry->max_inputs || may_lack_input) return;
  data_type dtype = node_input(n, 0)->dtype;
  if (!(entry->takes & (dtype == DTYPE_BOOL     ? TAKES_BOOL
                        : dtype_is_float(dtype) ? TAKES_FLOAT
                                                : TAKES_INTEGER)))
    op_refuse(n->t, "it does not take %s", dtype_name(dtype));
}

/* The input of the model to suggest for --const: the one behind the node's first unknown operand. */
static const char *source_of(const node *n) {
  for (int i = 0; i < n->input_count; i++)
    if (n->inputs[i] && !value_is_known(n->inputs[i]) && n->inputs[i]->source) return n->inputs[i]->source;
  return NULL;
}

/* The runtime would also refuse such sizes, but could not say which node asked for them. */
static void limit_sizes_read_back(node *n) {
  for (int i = 0; i < n->output_count; i++)
    if (n->outputs[i])
      size_require(n->t, expr_sub(size_of(n->t, INT64_C(1) << 56), size_product(n->t, &n->outputs[i]->shape)),
                   "its result is too large");
}

static void import_op(node *n) {
  ir_op *last_before = n->t->b->block->last;
  size_t symbol_count = n->t->b->context->symbols.count;
  check_inputs(n, &onnx_op_table[n->kind]);
  for (int i = 0; i < n->input_count; i++)
    if (n->inputs[i]) n->inputs[i] = value_with_short_sizes(n->t, value_with_ties(n->t, n->inputs[i]));
  n->outputs[0] = onnx_op_table[n->kind].import(n->t, n);
  for (size_t i = 0; i < n->attributes.count; i++)
    if (!n->is_attribute_read[i])
      op_refuse(n->t, "the attribute '%s' is not supported at opset %lld", n->attributes.items[i].name,
                (long long)n->opset);
  if (n->t->b->context->symbols.count > symbol_count) limit_sizes_read_back(n);
  fold_results(n->t, n->outputs, n->output_count, last_before);
  for (int i = 0; i < n->output_count; i++)
    if (n->outputs[i] && !n->outputs[i]->source) n->outputs[i]->source = source_of(n);
}

static void import_nodes(graph_walk *walk, scope *names);

static void inline_function(graph_walk *walk, node *call, const onnx_graph *function) {
  scope names = open_scope(walk, function, call->scope);
  names.call = call;
  names.prefix = arena_format(call->t->pool, "%s/", call->t->b->location);
  if ((size_t)call->input_count > function->inputs.count ||
      (size_t)call->output_count > function->outputs.count)
    op_fail(call->t, "it has more inputs or outputs than its function");
  for (int i = 0; i < call->input_count; i++)
    map_put_string(&names.values, function->inputs.items[i].name, call->inputs[i]);
  import_nodes(walk, &names);
  for (int i = 0; i < call->output_count; i++)
    call->outputs[i] = find_value(walk, &names, function->outputs.items[i]);
}

void node_inline(node *n, const onnx_graph *function) {
  graph_walk *walk = n->scope->walk;
  const onnx_node *current = n->importer->current;
  const char *location = n->t->b->location;
  walk->node_limit += function->nodes.count; /* they are not the model's own */
  inline_function(walk, n, function);
  n->importer->current = current;
  n->t->b->location = location;
}

value **node_import_graph(node *n, const onnx_graph *graph, value *const *arguments, int count) {
  graph_walk *walk = n->scope->walk;
  const onnx_node *current = n->importer->current;
  const char *location = n->t->b->location;
  scope names = open_scope(walk, graph, n->scope);
  names.outer = n->scope;
  for (int i = 0; i < count; i++) map_put_string(&names.values, graph->inputs.items[i].name, arguments[i]);
  import_nodes(walk, &names);
  n->importer->current = current;
  n->t->b->location = location;
  value **results = ARENA_NEW(n->t->pool, value *, graph->outputs.count);
  for (size_t i = 0; i < graph->outputs.count; i++)
    if (!(results[i] = find_value(walk, &names, graph->outputs.items[i])))
      op_fail(n->t, "output %zu of its subgraph is missing", i);
  return results;
}

static void check_guessed_shape(graph_walk *walk, builder *t, const char *name, const value *v) {
  if (!walk->declared.by_name.pool) walk->declared = onnx_declared_outputs(t->pool, walk->file);
  if (!v->compound && !fits_declared_output(&walk->declared, name, v))
    op_fail(t, "the output '%s' is declared with another shape than %s", name, shape_text(t, &v->shape));
}

static void import_node(graph_walk *walk, scope *names, const onnx_node *proto) {
  builder own = walk->between, *t = &own;
  node n = {.importer = &walk->importer, .t = t};
  const scope *owner = outermost(names);
  walk->importer.current = proto;
  t->b->location = owner->call ? arena_format(t->pool, "%s%s", owner->prefix, proto->name) : proto->name;
  map_put_string(&t->b->context->source_ops, t->b->location, proto->op_type);
  if (++walk->node_count > walk->node_limit)
    op_refuse(t, "its loops expand to more nodes than the limit of %zu", walk->node_limit);
  n.scope = names;
  n.opset = onnx_opset_of(owner->graph, proto);
  n.kind = onnx_find_op(proto->domain, proto->op_type, n.opset);
  n.input_count = (int)proto->inputs.count;
  n.output_count = (int)proto->outputs.count;
  n.output_names = &proto->outputs;
  n.inputs = ARENA_NEW(t->pool, value *, proto->inputs.count);
  n.outputs = ARENA_NEW(t->pool, value *, proto->outputs.count + OP_MAX_FIXED_OUTPUTS);
  for (int i = 0; i < n.input_count; i++) n.inputs[i] = find_value(walk, names, proto->inputs.items[i]);
  own.operand_count = n.input_count;
  own.operands = n.inputs;
  own.operand_names = proto->inputs.items;
  VEC_FOR_EACH (name, &proto->captures) find_value(walk, names, *name);
  bind_attributes(&n, owner, proto);
  const onnx_graph *function = onnx_called_function(&walk->model, proto);
  if (function)
    inline_function(walk, &n, function);
  else
    import_op(&n);
  for (int i = 0; i < n.output_count; i++) {
    if (!node_wants_output(&n, i)) continue;
    if (!n.outputs[i]) op_refuse(t, "its output %d is not supported", i);
    if (n.outputs[i]->shape.count > MAX_RANK)
      op_refuse(t, "a rank of %d is over the limit of %d", n.outputs[i]->shape.count, MAX_RANK);
    if (!names->depth && is_guessing(t)) check_guessed_shape(walk, t, proto->outputs.items[i], n.outputs[i]);
    map_put_string(&names->values, proto->outputs.items[i], n.outputs[i]);
  }
}

static void import_nodes(graph_walk *walk, scope *names) {
  VEC_FOR_EACH (proto, &names->graph->nodes) import_node(walk, names, proto);
}

static void build_module(graph_walk *walk) {
  walk->module = ir_create_module(walk->context);
  walk->cursor = builder_at_end(walk->module->regions[0]);
  ir_op *entry = begin_function(&walk->cursor, OP_FUNC, "main");
  walk->context->symbols.count = walk->facts.input_symbol_count;
  walk->node_count = 0;
  walk->facts.interpreted_bytes = 0;
  walk->facts.answers = (hash_map){.pool = walk->context->arena};
  walk->importer.current = NULL;
  begin_guesses(&walk->guesses);
  scope names = open_scope(walk, &walk->model.graph, NULL);
  value **arguments = add_entry_arguments(&walk->between, entry, &walk->inputs);
  VEC_FOR_EACH (input, &walk->inputs) map_put_string(&names.values, input->name, *arguments++);
  import_nodes(walk, &names);
  walk->importer.current = NULL;
  const name_list *outputs = &names.graph->outputs;
  value **results = ARENA_NEW(walk->context->arena, value *, outputs->count);
  for (size_t i = 0; i < outputs->count; i++) results[i] = find_value(walk, &names, outputs->items[i]);
  return_entry_results(&walk->between, entry, outputs, results);
  end_guesses(&walk->guesses, entry);
}

/* A later node can pin down a size that an earlier one had to leave open, as a matmul does for the scores
 * that a mask was broadcast to. Starting over with that knowledge gives the earlier node plain sizes. */
static void build_until_settled(void *state) {
  graph_walk *walk = state;
  build_facts *facts = &walk->facts;
  for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    const size_t known = facts->ties.count + facts->aliases.count;
    build_module(walk);
    if (facts->ties.count + facts->aliases.count == known) break;
  }
}

static void forget_facts(graph_walk *walk) {
  build_facts fresh = no_build_facts(walk->context->arena);
  fresh.unpacked = walk->facts.unpacked;
  fresh.input_symbol_count = walk->facts.input_symbol_count;
  fresh.guesses = &walk->guesses;
  walk->facts = fresh;
  walk->guesses.equal_axes.count = 0;
}

static void build_with_right_guesses(graph_walk *walk) {
  arena *pool = walk->context->arena;
  tw_error *error = ARENA_NEW(pool, tw_error, 1);
  for (bool ties_by_name = false;;) {
    forget_facts(walk);
    if (ties_by_name) tie_sizes_by_name(&walk->between);
    const tw_status status = arena_try(pool, build_until_settled, walk, error);
    if (status == TW_OK) return;
    walk->facts.region = NULL;
    /* A size that must be known, such as a / b, may be known only where the names hold. */
    if (status == TW_UNSUPPORTED && !ties_by_name && tie_sizes_by_name(&walk->between)) {
      ties_by_name = true;
    } else if (status != TW_BAD_INPUT || !walk->guesses.asked) {
      arena_refuse(pool, status, latest_refusal(pool), "%s", error->message);
    } else if (!change_guesses(&walk->guesses)) {
      refuse_until(pool, REMEDY_FIX_SIZES, NULL,
                   arena_format(pool, "%s, and an earlier rank depends on sizes", error->message));
    }
  }
}

/* --const may replace any initializer, as if the model had listed it among its inputs. */
static void declare_replaced_initializers(graph_walk *walk, const scope *names) {
  declared_input_list *inputs = &walk->model.graph.inputs;
  hash_map declared = {.pool = walk->context->arena};
  VEC_FOR_EACH (input, inputs) map_put_string(&declared, input->name, input->name);
  for (size_t i = 0; i < walk->options->constant_count; i++) {
    const host_tensor *given = &walk->options->constants[i];
    if (map_get_string(&declared, given->name) || !map_get_string(&names->initializers, given->name))
      continue;
    map_put_string(&declared, given->name, given);
    VEC_PUSH(declared.pool, inputs,
             (declared_input){given->name, .holds_tensors = true, .dtype = given->dtype});
  }
}

static void import_model(void *state) {
  graph_walk *walk = state;
  arena *pool = walk->context->arena;
  walk->model = onnx_read_model(pool, walk->file);
  if (walk->options->output_count)
    onnx_keep_outputs(pool, &walk->model.graph, walk->options->outputs, walk->options->output_count);
  walk->node_limit = FREE_IMPORTS + IMPORTS_PER_NODE * onnx_check_coverage(pool, &walk->model);
  const scope names = open_scope(walk, &walk->model.graph, NULL);
  declare_replaced_initializers(walk, &names);
  VEC_FOR_EACH (input, &walk->model.graph.inputs)
    input->has_default = map_get_string(&names.initializers, input->name);
  walk->inputs = resolve_inputs(walk->context, &walk->model.graph.inputs, walk->options);
  VEC_FOR_EACH (input, &walk->inputs)
    if (input->kind) declare_compound_input(walk->context, input);
  walk->facts.input_symbol_count = walk->context->symbols.count;
  build_with_right_guesses(walk);
  if (walk->options->refuses_rank_guesses && walk->guesses.first_node)
    arena_refuse(pool, TW_UNSUPPORTED, (refusal){REMEDY_FIX_SIZES, .node = walk->guesses.first_node},
                 "node '%s': the rank of its result varies", walk->guesses.first_node);
}

ir_op *onnx_import(ir_context *context, const char *path, byte_span model, const input_options *options) {
  static const input_options defaults = {0};
  arena *pool = context->arena;
  hash_map empty = {.pool = pool};
  graph_walk walk = {.importer = {path, empty, NULL},
                     .facts = no_build_facts(pool),
                     .context = context,
                     .file = model,
                     .options = options ? options : &defaults,
                     .weights = empty};
  walk.between = (builder){.pool = pool, .b = &walk.cursor, .facts = &walk.facts};
  tw_error error;
  if (arena_try(pool, import_model, &walk, &error) == TW_OK) return walk.module;
  const char *cause = error.message, *prefix = arena_format(pool, "%s: ", path);
  if (strncmp(cause, prefix, strlen(prefix)) == 0) cause += strlen(prefix);
  refusal why = latest_refusal(pool);
  why.names_file = true;
  if (!walk.importer.current) arena_refuse(pool, error.status, why, "%s%s", prefix, cause);
  why.node = walk.cursor.location;
  arena_refuse(pool, error.status, why, "%snode '%s' (%s): %s", prefix, why.node,
               walk.importer.current->op_type, cause);
}
