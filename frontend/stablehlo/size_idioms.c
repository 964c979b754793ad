/* JAX computes sizes with Python's division, which rounds down, and spells that in a dozen ops of
 * StableHLO's, which truncates. Folded one by one, those give an expression that equals no other size:
 *
 *   (h - 1) // 2 + 1    becomes    (h + 1) floordiv 2, which is also what a convolution with a stride of 2
 * gives
 *
 * The ops stand in several functions, so they are matched by what each value was computed from. */
#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/fold.h"
#include "frontend/tensor/read_back.h"

#include <string.h>

enum { MAX_OPERANDS = 3 };

typedef struct computation {
  const char *name; /* of the op, or a comparison's direction */
  int operand_count;
  value *operands[MAX_OPERANDS];
} computation;

/* In prefix notation. A digit is that constant, and `a` and `b` are any sizes. */
static const struct {
  const char *pattern;
  const expr *(*meaning)(const expr *a, const expr *b);
} idioms[] = {
    {"select and NE sign a sign b NE remainder a b 0 subtract divide a b 1 divide a b", expr_div},
    {"select and NE LT remainder a b 0 LT b 0 NE remainder a b 0 add remainder a b b remainder a b",
     expr_mod},
};

typedef struct matcher {
  const node *n;
  const char *next;
  const expr *sizes[2];
} matcher;

static bool matches(matcher *m, value *v) {
  const char *word = m->next;
  const size_t length = strcspn(word, " ");
  m->next += length + (word[length] == ' ');
  if (length == 1) {
    const expr *size = list_known_size(m->n->t, v, 0);
    if (!size || scan_is_digit(*word)) return size && expr_is(size, *word - '0');
    const expr **bound = &m->sizes[*word - 'a'];
    if (!*bound) *bound = size;
    return *bound == size;
  }
  const computation *c = map_get(&m->n->program->computations, v);
  bool holds = c && strlen(c->name) == length && memcmp(c->name, word, length) == 0;
  for (int i = 0; holds && i < c->operand_count; i++) holds = matches(m, c->operands[i]);
  return holds;
}

value *as_size_idiom(builder *t, const node *n, value *result) {
  const data_type dtype = n->operands[n->operand_count - 1]->dtype;
  if (result->shape.count || (dtype != DTYPE_I32 && dtype != DTYPE_I64 && dtype != DTYPE_BOOL)) return result;
  computation *c = ARENA_NEW(t->pool, computation, 1);
  c->name = strchr(n->op->row->name, '.') + 1;
  if (n->op->row->formula == hlo_compare_formula)
    c->name = read_name(n, find_attr(n, "comparison_direction"), "");
  for (; c->operand_count < n->operand_count; c->operand_count++)
    c->operands[c->operand_count] = n->operands[c->operand_count];
  map_put(&n->program->computations, result, c);
  for (size_t i = 0; i < COUNT_OF(idioms); i++) {
    matcher m = {n, .next = idioms[i].pattern};
    if (!matches(&m, result) || m.sizes[1]->min < 1 || !symbolic_is_modest(m.sizes[0]) ||
        !symbolic_is_modest(m.sizes[1]))
      continue;
    const expr *size = idioms[i].meaning(m.sizes[0], m.sizes[1]);
    return value_of_integers(t, dtype, &result->shape, &size);
  }
  return result;
}
