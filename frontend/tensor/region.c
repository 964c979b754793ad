#include "frontend/tensor/region.h"

#include "midend/ir/host_flow.h"

#include <string.h>

typedef struct learnt_fact {
  hash_map *facts;
  const void *key, *previous;
} learnt_fact;

struct region {
  region *outer;
  int depth;
  bool is_in_loop;
  uint64_t identity; /* the same in every attempt */
  size_t first_symbol;
  VEC(learnt_fact) learnt;
};

static uint64_t identity_of(const region *r) { return r ? r->identity : 0; }

region *region_enter(builder *t, const void *branch) {
  region *outer = t->facts->region, *inner = ARENA_NEW(t->pool, region, 1);
  uint64_t place = hash_combine((uintptr_t)branch, hash_bytes(t->b->location, strlen(t->b->location)));
  *inner = (region){.outer = outer,
                    .depth = region_depth(t) + 1,
                    .is_in_loop = !branch || region_is_in_loop(t),
                    .identity = hash_combine(identity_of(outer), place),
                    .first_symbol = t->b->context->symbols.count};
  return t->facts->region = inner;
}

void region_leave(builder *t, region *left) {
  for (region *r = t->facts->region; r != left->outer; r = r->outer)
    for (size_t i = r->learnt.count; i-- > 0;)
      map_put(r->learnt.items[i].facts, r->learnt.items[i].key, r->learnt.items[i].previous);
  t->facts->region = left->outer;
}

int region_depth(const builder *t) { return t->facts->region ? t->facts->region->depth : 0; }

bool region_is_in_loop(const builder *t) { return t->facts->region && t->facts->region->is_in_loop; }

region *region_around_loops(const builder *t) {
  region *r = t->facts->region;
  while (r && r->is_in_loop) r = r->outer;
  return r;
}

static void note_symbol(const expr *variable, void *count) {
  size_t needed = (size_t)variable->variable->ordinal + 1;
  if (needed > *(size_t *)count) *(size_t *)count = needed;
}

static size_t symbols_needed_by(const expr *e) {
  size_t count = 0;
  expr_visit_variables(e, note_symbol, &count);
  return count;
}

bool region_exports(const region *inner, const expr *e) {
  return symbols_needed_by(e) <= inner->first_symbol;
}

void region_learn(builder *t, hash_map *facts, const void *key, const void *fact) {
  const void *previous = map_get(facts, key);
  if (previous == fact) return;
  if (t->facts->region) VEC_PUSH(t->pool, &t->facts->region->learnt, (learnt_fact){facts, key, previous});
  map_put(facts, key, fact);
}

const expr *region_find_lasting(builder *t, const hash_map *equals, const expr *size) {
  for (const region *r = t->facts->region;; r = r->outer) {
    uint64_t key[] = {identity_of(r), (uintptr_t)size};
    const expr *alias = map_get_bytes(equals, key, sizeof key);
    if (alias || !r) return alias;
  }
}

/* A loop body is imported on assumptions that may prove false, and each attempt has its own later symbols. */
void region_add_lasting(builder *t, hash_map *equals, const expr *size, const expr *plainer) {
  const region *r = t->facts->region;
  size_t lasting = t->facts->input_symbol_count;
  if (region_is_in_loop(t) || symbols_needed_by(size) > lasting || symbols_needed_by(plainer) > lasting ||
      region_find_lasting(t, equals, size))
    return;
  uint64_t key[] = {identity_of(r), (uintptr_t)size};
  map_put_bytes(equals, key, sizeof key, plainer);
}

ir_builder host_cursor(const builder *t) {
  ir_builder host = *t->b;
  while (host.block->parent->opcode != OP_FUNC && !is_host_flow(host.block->parent))
    host = builder_before(host.block->parent);
  return host;
}
