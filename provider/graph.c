#include "provider/graph.h"

#include "provider/node_writer.h"
#include "provider/proto_writer.h"

#include <stdlib.h>
#include <string.h>

enum { MODEL_GRAPH = 7, MODEL_OPSET_IMPORT = 8 };

graph_value *find_value(const graph *g, const char *name) { return map_get_string(&g->values, name); }

static graph_value *note_value(graph *g, const OrtValueInfo *info) {
  graph_value *value = find_value(g, ort_value_name(&g->in, info));
  if (value) return value;
  value = ARENA_NEW(g->in.pool, graph_value, 1);
  value->info = info;
  value->declared = ort_declaration(&g->in, info);
  value->is_constant = ort_is_constant(&g->in, info);
  ORT_CHECK(&g->in, ValueInfo_IsFromOuterScope, info, &value->is_captured);
  map_put_string(&g->values, value->declared.name, value);
  return value;
}

static void note_values(graph *g, const ort_values *infos, value_list *out_values) {
  VEC_FOR_EACH (info, infos)
    if (*info) VEC_PUSH(g->in.pool, out_values, note_value(g, *info));
}

static int by_text(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void read_opsets(graph *g, const OrtGraph *source) {
  size_t count = 0;
  ORT_CHECK(&g->in, Graph_GetNumOperatorSets, source, &count);
  const char **domains = ARENA_NEW(g->in.pool, const char *, count);
  int64_t *versions = ARENA_NEW(g->in.pool, int64_t, count);
  ORT_CHECK(&g->in, Graph_GetOperatorSets, source, domains, versions, count);
  for (size_t i = 0; i < count; i++) map_put_string(&g->opsets, domains[i], &versions[i]);
  qsort(domains, count, sizeof *domains, by_text);
  for (size_t i = 0; i < count; i++) {
    text opset = {.pool = g->in.pool};
    put_string(&opset, 1, domains[i]);
    put_int(&opset, 2, *(const int64_t *)map_get_string(&g->opsets, domains[i]));
    put_message(&g->opset_imports, MODEL_OPSET_IMPORT, &opset);
  }
}

typedef struct node_in_graph {
  graph *g;
  graph_node *node;
} node_in_graph;

static void write_caught(void *state) {
  const node_in_graph *which = state;
  write_node(which->g, which->node);
}

static void write_or_note_problem(graph *g, graph_node *node) {
  tw_error error;
  const tw_status status = arena_try(g->in.pool, write_caught, &(node_in_graph){g, node}, &error);
  if (status == TW_OUT_OF_MEMORY) arena_fail(g->in.pool, status, "%s", error.message);
  if (status != TW_OK) node->problem = arena_format(g->in.pool, "%s", error.message);
}

const char *outside_problem(graph *g, const OrtNode *node) {
  graph_node *outside = ARENA_NEW(g->in.pool, graph_node, 1);
  outside->node = node;
  write_or_note_problem(g, outside);
  return outside->problem;
}

static void read_node(graph *g, const OrtNode *source) {
  graph_node *node = ARENA_NEW(g->in.pool, graph_node, 1);
  const char *provider = NULL;
  ort_values infos = {0};
  *node = (graph_node){.node = source, .name = ""};
  ORT_CHECK(&g->in, Node_GetOperatorType, source, &node->op_type);
  ORT_CHECK(&g->in, Node_GetDomain, source, &node->domain);
  ORT_CHECK(&g->in, Node_GetEpName, source, &provider);
  node->is_assigned = provider && *provider;
  ORT_LIST(&g->in, &infos, Node, Inputs, source);
  note_values(g, &infos, &node->reads);
  node->operand_count = node->reads.count;
  ORT_LIST(&g->in, &infos, Node, ImplicitInputs, source);
  note_values(g, &infos, &node->reads);
  ORT_LIST(&g->in, &infos, Node, Outputs, source);
  note_values(g, &infos, &node->writes);
  VEC_FOR_EACH (value, &node->reads) VEC_PUSH(g->in.pool, &(*value)->consumers, node);
  VEC_FOR_EACH (value, &node->writes) (*value)->producer = node;
  write_or_note_problem(g, node);
  VEC_PUSH(g->in.pool, &g->nodes, node);
}

graph *read_graph(arena *pool, const settings *s, const OrtGraph *source) {
  graph *g = ARENA_NEW(pool, graph, 1);
  *g = (graph){.in = {s->ort, pool}, .settings = s, .opset_imports.pool = pool};
  g->values = g->owners = g->opsets = g->lent_numbers = (hash_map){.pool = pool};
  ORT_CHECK(&g->in, Graph_GetParentNode, source, &g->parent);
  read_opsets(g, source);
  ort_nodes nodes = {0};
  ORT_LIST(&g->in, &nodes, Graph, Nodes, source);
  VEC_FOR_EACH (node, &nodes) read_node(g, *node);
  ort_values outputs = {0};
  ORT_LIST(&g->in, &outputs, Graph, Outputs, source);
  VEC_FOR_EACH (output, &outputs)
    if (*output) note_value(g, *output)->is_output = true;
  return g;
}

byte_span write_model(arena *pool, const graph *g, const graph_part *part) {
  text body = {.pool = pool}, model = {.pool = pool};
  hash_map written = {.pool = pool};
  VEC_FOR_EACH (node, &part->nodes) {
    put_message(&body, GRAPH_NODE, &(*node)->message);
    for (size_t i = 0; i < (*node)->operand_count; i++) {
      const graph_value *value = (*node)->reads.items[i];
      if (!value->is_constant || map_get(&written, value)) continue;
      put_message(&body, GRAPH_INITIALIZER, &value->constant);
      map_put(&written, value, value);
    }
  }
  VEC_FOR_EACH (input, &part->inputs) put_declaration(&body, GRAPH_INPUT, &(*input)->declared);
  VEC_FOR_EACH (output, &part->outputs) put_declaration(&body, GRAPH_OUTPUT, &(*output)->declared);
  put_message(&model, MODEL_GRAPH, &body);
  text_append(&model, g->opset_imports.data, g->opset_imports.length);
  return (byte_span){(const uint8_t *)model.data, model.length};
}
