/* The CUDA graphs of a session's most recent command lists.
 *
 * A graph holds every grid, scalar and address, so a list is known by all of its contents: a new shape or a
 * new pointer is a new list. One is built when it comes a second time. Lists that never repeat, as when a
 * cache grows with each token, so cost only their launches. */
#ifndef RUNTIME_CUDA_GRAPH_CACHE_H
#define RUNTIME_CUDA_GRAPH_CACHE_H

#include "runtime/cuda/program.h"

enum { GRAPH_CACHE_SIZE = 32 };

typedef struct cached_graph {
  uint64_t digest[2];
  uint64_t last_use; /* 0 for an empty entry */
  uint64_t uses;
  CUgraphExec executable; /* or NULL */
} cached_graph;

/* A zeroed one is empty. */
typedef struct graph_cache {
  cached_graph entries[GRAPH_CACHE_SIZE];
  cached_graph *latest;
  uint64_t latest_version, clock;
} graph_cache;

/* Counts a use. An entry for a new list takes the place of the least recently used. */
cached_graph *graph_cache_use(graph_cache *cache, const module_code *code, const command_list *list);
void graph_cache_clear(graph_cache *cache);

#endif
