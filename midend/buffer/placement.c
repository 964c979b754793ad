/* Buffers are placed one at a time, each at the lowest offset that its placed neighbours leave free. No one
 * order suits every graph, so several are tried, and each is repaired by giving an earlier turn to the
 * buffers that ended up too high. The search stops as soon as it reaches the peak of live bytes.
 *
 * The last order also hangs buffers from that peak, where they are then nearer to it than they would be to
 * the floor. Long-lived buffers that take over from each other, as residual sums do, alternate between the
 * two ends, and the room between them stays in one piece. */
#include "midend/buffer/placement.h"

#include <stdlib.h>
#include <string.h>

enum {
  FREE_EDGES = 1 << 21,
  EDGES_PER_RANGE = 16,
  SEARCH_BUDGET = 1 << 22, /* ranges and edges visited by repairs */
  MAX_REPAIRS = 32
};

typedef enum {
  LARGEST_FIRST,
  EARLIEST_FIRST,
  LONGEST_FIRST,
  LATEST_FIRST,
  BOTH_ENDS,
  STRATEGY_COUNT
} strategy;

typedef struct keyed {
  int64_t key;
  int number;
} keyed;

typedef struct search {
  const interference *graph;
  const int64_t *sizes;
  int64_t *offsets;
  int *spare;
  keyed *placed;
} search;

static int compare_keyed(const void *a, const void *b) {
  const keyed *x = a, *y = b;
  return x->key != y->key ? (x->key > y->key) - (x->key < y->key) : x->number - y->number;
}

int *order_by_key(arena *pool, const int64_t *keys, int count) {
  keyed *entries = ARENA_NEW(pool, keyed, (size_t)count);
  for (int i = 0; i < count; i++) entries[i] = (keyed){keys[i], i};
  qsort(entries, (size_t)count, sizeof *entries, compare_keyed);
  int *order = ARENA_NEW(pool, int, (size_t)count);
  for (int i = 0; i < count; i++) order[i] = entries[i].number;
  return order;
}

bool find_interference(arena *pool, const live_range *ranges, int count, interference *out_graph) {
  size_t *first = ARENA_NEW(pool, size_t, (size_t)count + 1), edges = 0;
  for (int i = 0; i < count; i++) {
    for (int j = i + 1; j < count && ranges[j].start < ranges[i].end; j++) first[i]++, first[j]++, edges++;
    if (edges > FREE_EDGES + (size_t)count * EDGES_PER_RANGE) return false;
  }
  /* Each entry becomes the end of its list, and filling the list backwards moves it to the start. */
  for (int i = 0; i < count; i++) first[i + 1] += first[i];
  int *neighbours = ARENA_NEW(pool, int, 2 * edges);
  for (int i = 0; i < count; i++)
    for (int j = i + 1; j < count && ranges[j].start < ranges[i].end; j++) {
      neighbours[--first[i]] = j;
      neighbours[--first[j]] = i;
    }
  *out_graph = (interference){ranges, count, first, neighbours};
  return true;
}

/* Some range starts at the busiest step. */
static int64_t peak_of(const interference *graph, const int64_t *sizes) {
  int64_t peak = 0;
  for (int i = 0; i < graph->count; i++) {
    int64_t live = sizes[i];
    for (size_t at = graph->first[i]; at < graph->first[i + 1]; at++)
      if (graph->neighbours[at] < i) live += sizes[graph->neighbours[at]];
    if (live > peak) peak = live;
  }
  return peak;
}

/* How far the nearest gap is from the floor, or from `ceiling` if that is not 0. */
static int64_t nearest_gap(const search *s, int range, int64_t ceiling) {
  size_t count = 0;
  for (size_t at = s->graph->first[range]; at < s->graph->first[range + 1]; at++) {
    int other = s->graph->neighbours[at];
    int64_t offset = s->offsets[other];
    if (offset >= 0)
      s->placed[count++] = (keyed){ceiling ? ceiling - offset - s->sizes[other] : offset, other};
  }
  qsort(s->placed, count, sizeof(keyed), compare_keyed);
  int64_t distance = 0;
  for (size_t i = 0; i < count && s->placed[i].key < distance + s->sizes[range]; i++) {
    int64_t end = s->placed[i].key + s->sizes[s->placed[i].number];
    if (end > distance) distance = end;
  }
  return distance;
}

static int64_t choose_offset(const search *s, int range, int64_t ceiling) {
  int64_t lowest = nearest_gap(s, range, 0);
  if (!ceiling || lowest + s->sizes[range] > ceiling) return lowest;
  int64_t room_above = nearest_gap(s, range, ceiling);
  return room_above < lowest ? ceiling - room_above - s->sizes[range] : lowest;
}

/* Returns the bytes needed. */
static int64_t place_in_order(search *s, const int *order, int64_t ceiling) {
  int64_t total = 0;
  for (int i = 0; i < s->graph->count; i++) s->offsets[i] = -1;
  for (int i = 0; i < s->graph->count; i++) {
    int64_t offset = s->offsets[order[i]] = choose_offset(s, order[i], ceiling);
    if (offset + s->sizes[order[i]] > total) total = offset + s->sizes[order[i]];
  }
  return total;
}

static void promote_above(search *s, int *order, int64_t ceiling) {
  int count = 0;
  for (int wanted = 1; wanted >= 0; wanted--)
    for (int i = 0; i < s->graph->count; i++)
      if ((s->offsets[order[i]] + s->sizes[order[i]] > ceiling) == wanted) s->spare[count++] = order[i];
  memcpy(order, s->spare, (size_t)count * sizeof *order);
}

static int *first_order(arena *pool, const search *s, strategy chosen) {
  int64_t *keys = ARENA_NEW(pool, int64_t, (size_t)s->graph->count);
  for (int i = 0; i < s->graph->count; i++) {
    const live_range *range = &s->graph->ranges[i];
    keys[i] = chosen == LARGEST_FIRST    ? -s->sizes[i]
              : chosen == EARLIEST_FIRST ? range->start
              : chosen == LATEST_FIRST   ? -range->end
                                         : range->start - range->end;
  }
  return order_by_key(pool, keys, s->graph->count);
}

const int64_t *place_ranges(arena *pool, const interference *graph, const int64_t *sizes) {
  size_t count = (size_t)graph->count;
  search s = {graph, sizes, ARENA_NEW(pool, int64_t, count), ARENA_NEW(pool, int, count),
              ARENA_NEW(pool, keyed, count)};
  int64_t *best = ARENA_NEW(pool, int64_t, count), best_total = INT64_MAX, peak = peak_of(graph, sizes);
  size_t repairs = SEARCH_BUDGET / STRATEGY_COUNT / (count + graph->first[count] + 1);
  if (repairs > MAX_REPAIRS) repairs = MAX_REPAIRS;
  for (int chosen = 0; chosen < STRATEGY_COUNT && best_total > peak; chosen++) {
    int *order = first_order(pool, &s, (strategy)chosen);
    for (size_t round = 0; round <= repairs && best_total > peak; round++) {
      int64_t total = place_in_order(&s, order, chosen == BOTH_ENDS ? peak : 0);
      if (total < best_total) {
        best_total = total;
        memcpy(best, s.offsets, count * sizeof *best);
      }
      promote_above(&s, order, peak + (total - peak) / 2);
    }
  }
  return best;
}
