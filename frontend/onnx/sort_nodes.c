/* A depth-first topological sort with a stack of its own, since a graph may be a very long chain. */
#include "frontend/onnx/model_proto.h"

typedef struct visit {
  const onnx_node *node;
  size_t next_input;
  bool is_open, is_done, is_needed;
} visit;

typedef VEC(visit *) visit_list;

static void visit_producers_first(arena *pool, const hash_map *producers, visit_list *stack,
                                  visit_list *order) {
  while (stack->count) {
    visit *top = stack->items[stack->count - 1];
    top->is_open = true;
    if (top->next_input == top->node->inputs.count) {
      top->is_done = true;
      stack->count--;
      VEC_PUSH(pool, order, top);
      continue;
    }
    const char *name = top->node->inputs.items[top->next_input++];
    visit *producer = map_get_string(producers, name);
    if (!producer || producer->is_done) continue;
    if (producer->is_open)
      arena_fail(pool, TW_BAD_INPUT, "node '%s': the graph has a cycle through '%s'", top->node->name, name);
    VEC_PUSH(pool, stack, producer);
  }
}

static void mark_needed(const hash_map *producers, const name_list *names) {
  VEC_FOR_EACH (name, names) {
    visit *producer = map_get_string(producers, *name);
    if (producer) producer->is_needed = true;
  }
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
  mark_needed(&producers, &graph->outputs);
  for (size_t i = order.count; i-- > 0;)
    if (order.items[i]->is_needed) mark_needed(&producers, &order.items[i]->node->inputs);
  graph->nodes.count = 0;
  VEC_FOR_EACH (sorted, &order)
    if ((*sorted)->is_needed) graph->nodes.items[graph->nodes.count++] = *(*sorted)->node;
}
