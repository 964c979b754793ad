/* Divides a graph between the compiler and ONNX Runtime. */
#ifndef PROVIDER_PARTITION_H
#define PROVIDER_PARTITION_H

#include "provider/graph.h"

typedef VEC(graph_part) part_list;

/* The importer accepts each part, for any run, and no path leaves a part and comes back to it. Every node
 * that is in none has its `problem`. */
part_list partition_graph(graph *g);
/* Gives the problem to the node that a refusal names, and returns it. If `location` is NULL, or names none of
 * ours, all of the part's nodes get it. */
graph_node *leave_refused(const graph *g, const graph_part *part, const char *location, const char *problem);

#endif
