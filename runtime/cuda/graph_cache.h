/* The CUDA graphs of a session's most recent command lists. One is built when its list comes a second time.
 *
 * A graph holds every grid, scalar and address, so as a rule a list is known by all of its contents. In a
 * model with caches no list ever comes again. There a list is known by its form alone, and the graph is
 * brought up to date node by node. Since lengths reach kernels through the scalar table, most steps change no
 * node. These are called within the card's context. */
#ifndef RUNTIME_CUDA_GRAPH_CACHE_H
#define RUNTIME_CUDA_GRAPH_CACHE_H

#include "runtime/cuda/commands.h"
#include "runtime/list_digest.h"

enum { GRAPH_CACHE_SIZE = 32 };

typedef struct cached_graph {
  list_digest key;
  uint64_t last_use; /* 0 for an empty entry */
  uint64_t uses;
  CUgraphExec executable; /* or NULL */
  /* Of one that is updated: */
  CUgraph graph;
  CUgraphNode *nodes;
  list_digest *contents; /* of each node */
} cached_graph;

/* A zeroed one is empty. */
typedef struct graph_cache {
  cached_graph entries[GRAPH_CACHE_SIZE];
  cached_graph *latest;
  uint64_t latest_version, clock;
} graph_cache;

/* The graph that does the list's work, or NULL if the list is to be enqueued. That reports any fault which is
 * real. An entry for a new list takes the place of the least recently used. */
CUgraphExec graph_cache_use(graph_cache *cache, cuda_parameters *room, const cuda_program *program,
                            const command_list *list);
void graph_cache_clear(graph_cache *cache);

#endif
