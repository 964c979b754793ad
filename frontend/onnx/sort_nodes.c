/* A depth-first topological sort with a stack of its own, since a graph may be a very long chain. */
#include "frontend/onnx/model_proto.h"
#include "support/spelling.h"

typedef struct visit {
  const onnx_node *node;
  size_t next_input;
  bool is_open, is_done, is_needed;
} visit;

typedef VEC(visit *) visit_list;

static size_t read_count(const onnx_node *node) { return node->inputs.count + node->captures.count; }

static const char *read_at(const onnx_node *node, size_t i) {
  return i < node->inputs.count ? node->inputs.items[i] : node->captures.items[i - node->inputs.count];
}

static void visit_producers_first(arena *pool, const hash_map *producers, visit_list *stack,
                                  visit_list *order) {
  while (stack->count) {
    visit *top = stack->items[stack->count - 1];
    top->is_open = true;
    if (top->next_input == read_count(top->node)) {
      top->is_done = true;
      stack->count--;
      VEC_PUSH(pool, order, top);
      continue;
    }
    const char *name = read_at(top->node, top->next_input++);
    visit *producer = map_get_string(producers, name);
    if (!producer || producer->is_done) continue;
    if (producer->is_open)
      arena_fail(pool, TW_BAD_INPUT, "node '%s': the graph has a cycle through '%s'", top->node->name, name);
    VEC_PUSH(pool, stack, producer);
  }
}

static void note_read(onnx_graph *graph, const hash_map *producers, hash_map *others, const char *name) {
  visit *producer = map_get_string(producers, name);
  if (producer) producer->is_needed = true;
  if (producer || !*name || map_get_string(others, name)) return;
  map_put_string(others, name, name);
  VEC_PUSH(others->pool, &graph->captures, name);
}

static void mark_needed(onnx_graph *graph, const hash_map *producers, const visit_list *order) {
  hash_map others = {.pool = producers->pool};
  VEC_FOR_EACH (input, &graph->inputs) map_put_string(&others, input->name, input);
  VEC_FOR_EACH (initializer, &graph->initializers) map_put_string(&others, initializer->name, initializer);
  graph->captures.count = 0;
  VEC_FOR_EACH (name, &graph->outputs) note_read(graph, producers, &others, *name);
  for (size_t i = order->count; i-- > 0;)
    for (size_t j = 0; order->items[i]->is_needed && j < read_count(order->items[i]->node); j++)
      note_read(graph, producers, &others, read_at(order->items[i]->node, j));
}

void onnx_sort_nodes(arena *pool, onnx_graph *graph) {
  size_t count = graph->nodes.count;
  const onnx_node *nodes = arena_copy(pool, graph->nodes.items, count * sizeof *nodes);
  visit *visits = ARENA_NEW(pool, visit, count);
  hash_map producers = {.pool = pool};
  for (size_t i = 0; i < count; i++) {
    visits[i].node = &nodes[i];
    VEC_FOR_EACH (name, &nodes[i].outputs) {
      if (map_get_string(&producers, *name))
        arena_fail(pool, TW_BAD_INPUT, "node '%s': another node also produces '%s'", nodes[i].name, *name);
      if (**name) map_put_string(&producers, *name, &visits[i]);
    }
  }
  visit_list stack = {0}, order = {0};
  for (size_t i = 0; i < count; i++) {
    if (!visits[i].is_done) VEC_PUSH(pool, &stack, &visits[i]);
    visit_producers_first(pool, &producers, &stack, &order);
  }
  mark_needed(graph, &producers, &order);
  graph->nodes.count = 0;
  VEC_FOR_EACH (sorted, &order)
    if ((*sorted)->is_needed) graph->nodes.items[graph->nodes.count++] = *(*sorted)->node;
}

void onnx_keep_outputs(arena *pool, onnx_graph *graph, const char *const *names, size_t count) {
  hash_map given = {.pool = pool}, is_kept = {.pool = pool};
  VEC_FOR_EACH (name, &graph->outputs) map_put_string(&given, *name, name);
  name_list kept = {0};
  for (size_t i = 0; i < count; i++) {
    if (!map_get_string(&given, names[i]))
      arena_fail(pool, TW_BAD_INPUT, "--keep-output: the model has no output '%s'%s", names[i],
                 suggest_name(pool, names[i], graph->outputs.items, graph->outputs.count));
    if (!map_get_string(&is_kept, names[i])) VEC_PUSH(pool, &kept, names[i]);
    map_put_string(&is_kept, names[i], names[i]);
  }
  graph->outputs = kept;
  onnx_sort_nodes(pool, graph);
}
