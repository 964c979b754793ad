/* A ModelProto as plain structs. Tensors stay unread in the file until a node needs them. */
#ifndef FRONTEND_ONNX_MODEL_PROTO_H
#define FRONTEND_ONNX_MODEL_PROTO_H

#include "frontend/onnx/tensor_proto.h"
#include "frontend/tensor/inputs.h"

enum { MAX_GRAPH_NESTING = 32, MAX_NODES = 1000000 };

typedef enum {
  ATTRIBUTE_FLOAT = 1,
  ATTRIBUTE_INT = 2,
  ATTRIBUTE_STRING = 3,
  ATTRIBUTE_TENSOR = 4,
  ATTRIBUTE_GRAPH = 5,
  ATTRIBUTE_FLOATS = 6,
  ATTRIBUTE_INTS = 7,
  ATTRIBUTE_STRINGS = 8,
  ATTRIBUTE_SPARSE_TENSOR = 11,
  ATTRIBUTE_TYPE = 13
} attribute_type;

typedef struct onnx_attribute {
  const char *name;
  const char *reference; /* in a function's body, the caller's attribute that gives the value */
  int64_t type;
  VEC(int64_t) ints;
  VEC(float) floats;
  name_list strings;
  byte_span bytes; /* of a string, a TensorProto, a SparseTensorProto or a TypeProto */
  const struct onnx_graph *graph;
} onnx_attribute;

typedef VEC(onnx_attribute) attribute_list;

typedef struct onnx_node {
  const char *name; /* OpType_index where the model gives none */
  const char *op_type;
  const char *domain; /* empty for ai.onnx */
  const char *overload;
  name_list inputs, outputs; /* an empty name is left out */
  name_list captures;        /* what its subgraphs read from around them */
  attribute_list attributes;
} onnx_node;

typedef struct onnx_initializer {
  const char *name;
  byte_span message;
  bool is_sparse;
} onnx_initializer;

typedef struct onnx_opset {
  const char *domain;
  int64_t version;
} onnx_opset;

/* A graph, a subgraph, or the body of a model-local function. */
typedef struct onnx_graph {
  VEC(onnx_node) nodes; /* those that the outputs need, each after its producers */
  declared_input_list inputs;
  VEC(onnx_initializer) initializers;
  name_list outputs;
  name_list captures;      /* the names that it reads and does not define */
  attribute_list defaults; /* of a function */
  VEC(onnx_opset) opsets;  /* none in a subgraph */
} onnx_graph;

typedef struct onnx_model {
  onnx_graph graph;
  hash_map functions;
} onnx_model;

typedef struct onnx_property {
  byte_span key, value;
} onnx_property;

/* What a model declares about itself. */
typedef struct onnx_interface {
  declared_input_list inputs, outputs;
  byte_span producer, domain, description, graph_name, graph_description;
  int64_t version;
  VEC(onnx_property) properties;
} onnx_interface;

onnx_model onnx_read_model(arena *pool, byte_span file);
/* The body of a FunctionProto that stands alone. */
const onnx_graph *onnx_read_function(arena *pool, byte_span message);
/* Looks at no node, so it also serves a model that cannot be compiled yet. */
onnx_interface onnx_read_interface(arena *pool, byte_span file);
/* Of a TypeProto. It has no name. */
declared_input onnx_read_type(arena *pool, byte_span message);
/* Adds one, and fails past the limit. */
void onnx_count_node(arena *pool, size_t *count);
/* The version of the node's domain. Where the graph does not import it, 0 for ai.onnx and otherwise 1. */
int64_t onnx_opset_of(const onnx_graph *graph, const onnx_node *node);
/* The model-local function that a node calls, or NULL. */
const onnx_graph *onnx_called_function(const onnx_model *model, const onnx_node *call);

/* Puts producers first, keeping the file's order where it can, drops what no output needs, and lists the
 * captures. Fails on a cycle and on a name with two producers. */
void onnx_sort_nodes(arena *pool, onnx_graph *graph);
/* Leaves a sorted graph only these of its outputs, in this order, and the nodes that they need. */
void onnx_keep_outputs(arena *pool, onnx_graph *graph, const char *const *names, size_t count);

/* Fails with one message that lists every unsupported op in the graph and in the functions that it calls.
 * Also fails on recursion, and on more nodes or nesting than the limits allow. Returns the number of nodes,
 * counting a function's once for each call. */
size_t onnx_check_coverage(arena *pool, const onnx_model *model);

#endif
