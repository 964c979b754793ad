/* Writes ONNX Runtime's nodes and constants as the messages of onnx.proto. */
#ifndef PROVIDER_NODE_WRITER_H
#define PROVIDER_NODE_WRITER_H

#include "provider/graph.h"

/* The numbers of GraphProto's fields. */
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };

/* Gives the node its name and its message, and gives a message to each constant that it reads. Fails where
 * the node, or one in its subgraphs, has an op or a type that the compiler lacks, or that the user has
 * excluded. */
void write_node(graph *g, graph_node *node);
/* A ValueInfoProto, with the type if `declared` holds tensors. */
void put_declaration(text *message, unsigned field, const declared_input *declared);

#endif
