/* Divides a graph between the compiler and ONNX Runtime. */
#ifndef PROVIDER_PARTITION_H
#define PROVIDER_PARTITION_H

#include "provider/graph.h"

typedef VEC(graph_part) part_list;

/* The importer accepts each part, for any run, and no path leaves a part and comes back to it. Every node
 * that is in none has its `problem`. */
part_list partition_graph(graph *g);

#endif
