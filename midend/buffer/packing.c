/* A placement is searched with each symbol at a typical size. That fixes which of two buffers that are live
 * together lies lower, and each offset is then the greatest end among the lower ones, as an expression. */
#include "midend/buffer/packing.h"

#include "midend/buffer/placement.h"
#include "midend/ir/expr_envelope.h"
#include "midend/ir/expr_terms.h"

enum { MAX_OFFSET_CHOICES = 3, MAX_PEAK_CHOICES = 8, SIZE_CLASSES_PER_DOUBLING = 16 };

/* The greatest of a few expressions, none of which is known to be below another. */
typedef struct maximum {
  int count;
  const expr *choices[MAX_PEAK_CHOICES + 1];
} maximum;

static void add_choice(maximum *m, const expr *e) {
  for (int i = 0; i < m->count; i++)
    if (expr_is_at_most(e, m->choices[i])) return;
  int kept = 0;
  for (int i = 0; i < m->count; i++)
    if (!expr_is_at_most(m->choices[i], e)) m->choices[kept++] = m->choices[i];
  m->choices[kept] = e;
  m->count = kept + 1;
}

static const expr *take_smallest(maximum *m) {
  int at = 0;
  for (int i = 1; i < m->count; i++)
    if (expr_estimate(m->choices[i]) < expr_estimate(m->choices[at])) at = i;
  const expr *smallest = m->choices[at];
  m->choices[at] = m->choices[--m->count];
  return smallest;
}

/* An envelope can be compared with later choices, as a name cannot. But that of two unrelated sizes is their
 * sum, and a model whose every layer has a size of its own would then reuse no memory. */
static const expr *merged(const expr *a, const expr *b) {
  const expr *envelope = expr_envelope(a, b);
  const int terms = expr_term_count(envelope);
  return terms > expr_term_count(a) && terms > expr_term_count(b) ? expr_named(expr_max(a, b)) : envelope;
}

/* An offset may be too high but never too low, so surplus choices are merged upwards. */
static void raise_to(maximum *m, const expr *e) {
  add_choice(m, e);
  if (m->count <= MAX_OFFSET_CHOICES) return;
  const expr *smallest = take_smallest(m);
  add_choice(m, merged(smallest, take_smallest(m)));
}

static const expr *expression_of(const maximum *m) {
  const expr *e = m->choices[0];
  for (int i = 1; i < m->count; i++) e = expr_max(e, m->choices[i]);
  return e;
}

static const expr *round_up(const expr *bytes, int64_t alignment) {
  return expr_is_multiple(bytes, alignment) ? bytes
                                            : expr_mul_int(expr_ceil_div_int(bytes, alignment), alignment);
}

static const int *order_by_end(arena *pool, const live_range *ranges, int count) {
  int64_t *ends = ARENA_NEW(pool, int64_t, (size_t)count);
  for (int i = 0; i < count; i++) ends[i] = ranges[i].end;
  return order_by_key(pool, ends, count);
}

/* Exact unless more than MAX_PEAK_CHOICES steps could each be the busiest. */
static const expr *peak_live(ir_context *context, const live_range *ranges, int count, const int *by_end) {
  const expr *live = ir_int(context, 0);
  maximum peak = {1, {live}};
  for (int i = 0, ended = 0; i < count; i++) {
    for (; ranges[by_end[ended]].end <= ranges[i].start; ended++)
      live = expr_sub(live, ranges[by_end[ended]].bytes);
    live = expr_add(live, ranges[i].bytes);
    if (i + 1 < count && ranges[by_end[ended]].end > ranges[i + 1].start) continue;
    add_choice(&peak, live);
    if (peak.count > MAX_PEAK_CHOICES) take_smallest(&peak);
  }
  return expression_of(&peak);
}

/* Positive, so that of two neighbours one is strictly lower, and small enough to be added up. */
static int64_t typical_bytes(const expr *bytes, int count) {
  int64_t estimate = expr_estimate(bytes), limit = INT64_MAX / 2 / count;
  if (estimate < 0 || estimate > limit) return limit;
  return estimate ? estimate : 1;
}

static const expr *pack_tightly(ir_context *context, live_range *ranges, const interference *graph,
                                int64_t alignment) {
  size_t count = (size_t)graph->count;
  const expr **padded = ARENA_NEW(context->arena, const expr *, count);
  int64_t *sizes = ARENA_NEW(context->arena, int64_t, count);
  for (size_t i = 0; i < count; i++) {
    padded[i] = round_up(ranges[i].bytes, alignment);
    sizes[i] = typical_bytes(padded[i], graph->count);
  }
  const int64_t *typical_offsets = place_ranges(context->arena, graph, sizes);
  const int *bottom_up = order_by_key(context->arena, typical_offsets, graph->count);
  maximum *ends = ARENA_NEW(context->arena, maximum, count), total = {1, {ir_int(context, 0)}};
  for (size_t turn = 0; turn < count; turn++) {
    int range = bottom_up[turn];
    maximum offset = {1, {ir_int(context, 0)}};
    for (size_t at = graph->first[range]; at < graph->first[range + 1]; at++) {
      const maximum *below = &ends[graph->neighbours[at]]; /* has no choices until its turn */
      for (int i = 0; i < below->count; i++) raise_to(&offset, below->choices[i]);
    }
    ranges[range].offset = expression_of(&offset);
    for (int i = 0; i < offset.count; i++) {
      const expr *end = expr_shortened(expr_add(offset.choices[i], padded[range]));
      ends[range].choices[ends[range].count++] = end;
      raise_to(&total, end);
    }
  }
  return expression_of(&total);
}

typedef struct slot {
  const expr *offset, *bytes;
  struct slot *next_free;
} slot;

static const expr *size_class(const expr *bytes, int64_t alignment) {
  int64_t step = alignment;
  while (expr_is_constant(bytes) && bytes->constant / step >= 2 * SIZE_CLASSES_PER_DOUBLING) step *= 2;
  return round_up(bytes, step);
}

/* Looser, but linear however many buffers are live at once: a buffer reuses a free slot of its size class. */
static const expr *pack_in_slots(ir_context *context, live_range *ranges, int count, const int *by_end,
                                 int64_t alignment) {
  slot *slots = ARENA_NEW(context->arena, slot, (size_t)count);
  hash_map free_slots = {.pool = context->arena};
  const expr *total = ir_int(context, 0);
  for (int i = 0, ended = 0; i < count; i++) {
    for (; ranges[by_end[ended]].end <= ranges[i].start; ended++) {
      slot *freed = &slots[by_end[ended]];
      freed->next_free = map_get(&free_slots, freed->bytes);
      map_put(&free_slots, freed->bytes, freed);
    }
    const expr *bytes = size_class(expr_max_int(ranges[i].bytes, 0), alignment);
    const slot *reused = map_get(&free_slots, bytes);
    slots[i] = (slot){reused ? reused->offset : total, bytes, NULL};
    ranges[i].offset = slots[i].offset;
    if (reused)
      map_put(&free_slots, bytes, reused->next_free);
    else
      total = expr_shortened(expr_add(total, bytes));
  }
  return total;
}

packing pack_live_ranges(ir_context *context, live_range *ranges, int count, int64_t alignment) {
  const int *by_end = order_by_end(context->arena, ranges, count);
  interference graph;
  const expr *bytes = find_interference(context->arena, ranges, count, &graph)
                          ? pack_tightly(context, ranges, &graph, alignment)
                          : pack_in_slots(context, ranges, count, by_end, alignment);
  return (packing){bytes, peak_live(context, ranges, count, by_end)};
}
