/* The search for a tight placement of buffers whose sizes are plain numbers. */
#ifndef MIDEND_BUFFER_PLACEMENT_H
#define MIDEND_BUFFER_PLACEMENT_H

#include "midend/buffer/packing.h"

/* The ranges that are live together with range i are neighbours[first[i]] up to neighbours[first[i + 1]]. */
typedef struct interference {
  const live_range *ranges;
  int count;
  size_t *first;
  int *neighbours;
} interference;

/* False where so many ranges overlap that the graph would be far larger than the program. */
bool find_interference(arena *pool, const live_range *ranges, int count, interference *out_graph);

/* Returns an offset for each range. Twice the sum of all sizes must not overflow. */
const int64_t *place_ranges(arena *pool, const interference *graph, const int64_t *sizes);

/* The numbers below `count`, by rising key and then by number. */
int *order_by_key(arena *pool, const int64_t *keys, int count);

#endif
