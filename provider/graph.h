/* One of ONNX Runtime's graphs, as it is after its basic optimizations, from any part of which an ONNX model
 * can be written for the compiler. Large constants stay where ONNX Runtime has them. */
#ifndef PROVIDER_GRAPH_H
#define PROVIDER_GRAPH_H

#include "provider/ort_graph.h"
#include "provider/settings.h"
#include "support/text.h"

typedef struct graph_node graph_node;
typedef VEC(graph_node *) node_list;

typedef struct graph_value {
  const OrtValueInfo *info;
  declared_input declared;
  graph_node *producer; /* or NULL */
  node_list consumers;
  text constant; /* its TensorProto, if it is a constant that a supported node reads */
  bool is_constant, is_output;
  bool is_captured;  /* from a graph around this one */
  bool is_resized;   /* a size that the model declares for it has been dropped */
  bool awaits_shape; /* if it has none, importing an earlier part will tell */
} graph_value;

typedef VEC(graph_value *) value_list;

struct graph_node {
  const OrtNode *node;
  const char *name; /* unique, also among the nodes of subgraphs */
  const char *op_type, *domain;
  value_list reads, writes;
  size_t operand_count; /* the reads after these are those of its subgraphs */
  text message;         /* its NodeProto */
  const char *problem;  /* why it is left to ONNX Runtime, or NULL */
  bool is_assigned;     /* to a provider, already */
  bool lacks_context;   /* its problem may lie only in where the graph is cut */
  bool is_fixed;        /* it depends on constants alone */
  int stage;            /* see partition.c */
};

typedef struct graph {
  ort_reader in;
  const settings *settings;
  const OrtNode *parent;   /* of a branch or a loop's body */
  node_list nodes;         /* producers first */
  hash_map values, owners; /* by name: a value, and the node that is or that holds a node */
  hash_map opsets;         /* by domain */
  text opset_imports;      /* as fields of a ModelProto */
  byte_spans lent;         /* as in file_lend */
  hash_map lent_numbers;
} graph;

graph *read_graph(arena *pool, const settings *s, const OrtGraph *source);
/* Why the compiler could not take a node that is not in the graph, such as its parent, or NULL. */
const char *outside_problem(graph *g, const OrtNode *node);
graph_value *find_value(const graph *g, const char *name);

typedef struct graph_part {
  node_list nodes;
  value_list inputs, outputs; /* none is a constant */
} graph_part;

/* The part as a ModelProto. Whoever reads it must be lent the graph's memory. */
byte_span write_model(arena *pool, const graph *g, const graph_part *part);

#endif
