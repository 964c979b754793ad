/* Names for sizes that have grown. A name is a leaf to the simplifier and to every walk, so a chain of
 * sizes, each of which holds the one before it several times, costs no more than its length:
 *
 *   n0 = max(min(s0 - 1, ...), ...)    n1 = max(min(n0 - 1, ...), ...)    n2 = ...
 */
#include "midend/ir/expr_terms.h"
#include "support/vec.h"

enum { MAX_SHORT_TERMS = 8 };

static uint64_t hash_structure(const expr *e) {
  if (e->kind == EXPR_NAMED) return e->variable->hash;
  uint64_t hash = hash_combine(e->kind, (uint64_t)(e->variable ? e->variable->ordinal : e->constant));
  for (int i = 0; i < e->count; i++) {
    hash = hash_combine(hash, hash_structure(e->operands[i]));
    if (e->kind == EXPR_SUM) hash = hash_combine(hash, (uint64_t)e->coefficients[i]);
  }
  return hash;
}

static void note_latest(const expr *symbol, void *state) {
  const expr **latest = state;
  if (!*latest || expr_compare(symbol, *latest) > 0) *latest = symbol;
}

const expr *expr_named(const expr *size) {
  if (!size->count || !size->is_size) return size;
  const expr *name = map_get(&size->pool->names, size);
  if (name) return name;
  expr_variable variable = {.kind = VARIABLE_SYMBOL,
                            .min = size->min,
                            .max = size->max,
                            .divisor = size->divisor,
                            .definition = size,
                            .estimate = expr_estimate(size),
                            .hash = hash_structure(size)};
  expr_visit_variables(size, note_latest, (void *)&variable.latest);
  expr *made = (expr *)expr_new_variable(size->pool, &variable);
  made->kind = EXPR_NAMED;
  made->name_depth = size->name_depth + 1;
  map_put(&size->pool->names, size, made);
  return made;
}

const expr *expr_shortened(const expr *size) {
  return size->count > MAX_SHORT_TERMS ? expr_named(size) : size;
}

typedef VEC(const expr_variable *) name_stack;

static void push_unseen(const expr *e, const hash_map *seen, name_stack *pending) {
  if (e->kind == EXPR_NAMED && !map_get(seen, e->variable)) VEC_PUSH(seen->pool, pending, e->variable);
  for (int i = e->name_depth ? e->count : 0; i-- > 0;) push_unseen(e->operands[i], seen, pending);
}

/* A chain of names is as long as the model, so this does not recurse along it. */
void expr_resolve_names(const expr *e, hash_map *known, const void *(*resolve)(const expr_variable *, void *),
                        void *state) {
  name_stack pending = {0};
  push_unseen(e, known, &pending);
  while (pending.count) {
    const size_t top = pending.count - 1;
    const expr_variable *name = pending.items[top];
    if (!map_get(known, name)) {
      push_unseen(name->definition, known, &pending);
      if (pending.count > top + 1) continue;
      map_put(known, name, resolve(name, state));
    }
    pending.count = top;
  }
}
