/* Interning, interval bounds and polynomial arithmetic. */
#include "midend/ir/expr_terms.h"

#include <string.h>

enum { MAX_OPERANDS = 2 * EXPR_MAX_SIZE_TERMS, MAX_ATOM_NODES = 32, MAX_COUNTED_NODES = 1 << 28 };
enum { FIRST_CAPACITY = 256, KEPT_CAPACITY = 4096 };

int64_t integer_gcd(int64_t a, int64_t b) {
  uint64_t x = a < 0 ? -(uint64_t)a : (uint64_t)a, y = b < 0 ? -(uint64_t)b : (uint64_t)b;
  while (y) {
    uint64_t rest = x % y;
    x = y;
    y = rest;
  }
  return x > INT64_MAX ? INT64_C(1) << 62 : (int64_t)x;
}

int64_t integer_floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0); }

static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
static bool is_unbounded(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

static int64_t bound_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (!a || !b) return 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

static int64_t bound_sum(int64_t a, int64_t b, int64_t unbounded) {
  int64_t sum = 0;
  return is_unbounded(a) || is_unbounded(b) || __builtin_add_overflow(a, b, &sum) ? unbounded : sum;
}

static int64_t bound_quotient(int64_t a, int64_t b) { return is_unbounded(a) ? a : integer_floor_div(a, b); }

static int64_t divisor_product(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(integer_gcd(a, 0), b, &product) ? b : product;
}

static void bound_as_product(expr *e) {
  e->min = e->max = e->divisor = 1;
  for (int i = 0; i < e->count; i++) {
    const expr *atom = e->operands[i];
    int64_t a = bound_product(e->min, atom->min), b = bound_product(e->min, atom->max);
    int64_t c = bound_product(e->max, atom->min), d = bound_product(e->max, atom->max);
    e->min = lesser(lesser(a, b), lesser(c, d));
    e->max = greater(greater(a, b), greater(c, d));
    e->divisor = divisor_product(e->divisor, atom->divisor);
  }
}

static void bound_as_sum(expr *e) {
  e->min = e->max = e->constant;
  e->divisor = integer_gcd(e->constant, 0);
  for (int i = 0; i < e->count; i++) {
    int64_t a = bound_product(e->coefficients[i], e->operands[i]->min);
    int64_t b = bound_product(e->coefficients[i], e->operands[i]->max);
    e->min = bound_sum(e->min, lesser(a, b), INT64_MIN);
    e->max = bound_sum(e->max, greater(a, b), INT64_MAX);
    e->divisor = integer_gcd(e->divisor, divisor_product(e->coefficients[i], e->operands[i]->divisor));
  }
}

static void bound_as_pair(expr *e) {
  const expr *a = e->operands[0], *b = e->operands[1];
  int64_t least = greater(b->min, 1), most = greater(b->max, 1);
  e->divisor = integer_gcd(a->divisor, b->divisor);
  if (e->kind == EXPR_DIV) {
    e->min = bound_quotient(a->min, a->min < 0 ? least : most);
    e->max = bound_quotient(a->max, a->max < 0 ? most : least);
    e->divisor = expr_is_constant(b) && a->divisor % least == 0 ? a->divisor / least : 1;
  } else if (e->kind == EXPR_MOD) {
    e->min = 0;
    e->max = is_unbounded(most) ? most : greater(most - e->divisor, 0);
    if (a->min >= 0) e->max = lesser(e->max, a->max);
  } else {
    e->min = e->kind == EXPR_MIN ? lesser(a->min, b->min) : greater(a->min, b->min);
    e->max = e->kind == EXPR_MIN ? lesser(a->max, b->max) : greater(a->max, b->max);
  }
}

static void measure(expr *e) {
  e->nodes = 1;
  e->is_size = true;
  e->has_divisions = e->kind == EXPR_DIV || e->kind == EXPR_MOD;
  for (int i = 0; i < e->count; i++) {
    const expr *operand = e->operands[i];
    e->nodes = (int)lesser(e->nodes + operand->nodes, MAX_COUNTED_NODES);
    e->name_depth = (int)greater(e->name_depth, operand->name_depth);
    e->is_size &= operand->is_size;
    e->has_values |= operand->has_values;
    e->has_divisions |= operand->has_divisions && (e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT);
  }
}

/* What tells one node from another. Only a sum has coefficients. */
typedef struct node_key {
  expr_kind kind;
  int count;
  const expr *const *operands;
  const int64_t *coefficients;
  int64_t constant;
} node_key;

typedef struct expr_slot {
  uint64_t hash;
  const expr *node;
} expr_slot;

/* Works out its bounds and divisor. */
static const expr *create_node(expr_pool *pool, arena *home, const node_key *key) {
  expr *node = ARENA_NEW(home, expr, 1);
  *node = (expr){.kind = key->kind, .count = key->count, .constant = key->constant, .pool = pool};
  node->operands = arena_copy(home, key->operands, (size_t)key->count * sizeof(expr *));
  if (key->kind == EXPR_SUM)
    node->coefficients = arena_copy(home, key->coefficients, (size_t)key->count * sizeof(int64_t));
  if (key->kind == EXPR_PRODUCT)
    bound_as_product(node);
  else if (key->kind == EXPR_SUM || key->kind == EXPR_CONSTANT)
    bound_as_sum(node);
  else
    bound_as_pair(node);
  measure(node);
  return node;
}

static bool has_key(const expr *node, const node_key *key) {
  if (node->kind != key->kind || node->count != key->count || node->constant != key->constant) return false;
  for (int i = 0; i < key->count; i++)
    if (node->operands[i] != key->operands[i] ||
        (key->coefficients && node->coefficients[i] != key->coefficients[i]))
      return false;
  return true;
}

static void grow_table(arena *pool, expr_table *table) {
  const expr_table old = *table;
  const size_t capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
  *table = (expr_table){ARENA_NEW(pool, expr_slot, capacity), old.count, capacity};
  for (size_t i = 0; i < old.capacity; i++) {
    if (!old.slots[i].node) continue;
    size_t at = old.slots[i].hash & (capacity - 1);
    while (table->slots[at].node) at = (at + 1) & (capacity - 1);
    table->slots[at] = old.slots[i];
  }
}

static const expr *expr_intern(expr_pool *pool, const node_key *key) {
  uint64_t hash = hash_combine(key->kind, (uint64_t)key->constant);
  bool has_values = false;
  for (int i = 0; i < key->count; i++) {
    const uint64_t coefficient = key->coefficients ? (uint64_t)key->coefficients[i] : 0;
    hash = hash_combine(hash + coefficient, (uintptr_t)key->operands[i]);
    has_values |= key->operands[i]->has_values;
  }
  expr_table *table = has_values ? &pool->of_values : &pool->lasting;
  arena *home = has_values ? pool->arena : pool->lasting_arena;
  if (2 * table->count >= table->capacity) grow_table(home, table);
  size_t at = hash & (table->capacity - 1);
  while (table->slots[at].node && (table->slots[at].hash != hash || !has_key(table->slots[at].node, key)))
    at = (at + 1) & (table->capacity - 1);
  if (!table->slots[at].node) {
    table->slots[at] = (expr_slot){hash, create_node(pool, home, key)};
    table->count++;
  }
  const expr *node = table->slots[at].node;
  const bool is_pinned = node->kind != EXPR_CONSTANT && node->min == node->max && !is_unbounded(node->min);
  return is_pinned ? expr_constant(pool, node->min) : node;
}

void expr_forget_values(expr_pool *pool) {
  expr_table *table = &pool->of_values;
  if (!table->count) return;
  if (table->capacity > KEPT_CAPACITY) table->capacity = KEPT_CAPACITY;
  memset(table->slots, 0, table->capacity * sizeof *table->slots);
  table->count = 0;
}

void expr_leave_arena(expr_pool *pool) {
  pool->arena = pool->lasting_arena;
  pool->of_values = (expr_table){0};
  pool->memos = NULL;
}

const expr *expr_intern_pair(expr_kind kind, const expr *a, const expr *b) {
  const expr *atom = expr_intern(a->pool, &(node_key){kind, 2, (const expr *[]){a, b}, NULL, 0});
  return atom->nodes > MAX_ATOM_NODES ? expr_named(atom) : atom;
}

const expr *expr_constant(expr_pool *pool, int64_t value) {
  const uint64_t place = (uint64_t)value + 1;
  const expr **known = place < EXPR_SMALL_CONSTANTS ? &pool->small_constants[place] : NULL;
  if (known && *known) return *known;
  const expr *constant = expr_intern(pool, &(node_key){.kind = EXPR_CONSTANT, .constant = value});
  return known ? *known = constant : constant;
}

typedef struct expr_memo {
  expr_rule *rule;
  const expr *a, *b, *result;
} expr_memo;

const expr *expr_apply(expr_rule *rule, const expr *a, const expr *b) {
  expr_pool *pool = a->pool;
  if (!pool->memos) pool->memos = ARENA_NEW(pool->arena, expr_memo, EXPR_MEMOS);
  expr_memo *memo = &pool->memos[hash_combine((uintptr_t)a + (uintptr_t)rule, (uintptr_t)b) % EXPR_MEMOS];
  if (memo->rule == rule && memo->a == a && memo->b == b) return memo->result;
  const expr *result = rule(a, b);
  *memo = (expr_memo){rule, a, b, result};
  return result;
}

const expr *expr_new_variable(expr_pool *pool, const expr_variable *variable) {
  arena *home = variable->kind == VARIABLE_VALUE ? pool->arena : pool->lasting_arena;
  expr *e = ARENA_NEW(home, expr, 1);
  *e = (expr){.kind = EXPR_VARIABLE,
              .nodes = 1,
              .is_size = variable->kind == VARIABLE_SYMBOL,
              .has_values = variable->kind == VARIABLE_VALUE,
              .variable = arena_copy(home, variable, sizeof *variable),
              .min = variable->min,
              .max = variable->max,
              .divisor = variable->divisor,
              .pool = pool};
  return e;
}

static int order(int64_t a, int64_t b) { return (a > b) - (a < b); }

int expr_compare(const expr *a, const expr *b) {
  if (a == b) return 0;
  if (a->kind != b->kind) return order(a->kind, b->kind);
  if (a->kind == EXPR_VARIABLE) {
    if (a->variable->kind != b->variable->kind) return order(a->variable->kind, b->variable->kind);
    return order(a->variable->ordinal, b->variable->ordinal);
  }
  if (a->kind == EXPR_NAMED) {
    if (a->name_depth != b->name_depth) return order(a->name_depth, b->name_depth);
    if (a->variable->hash != b->variable->hash) return a->variable->hash < b->variable->hash ? -1 : 1;
    return expr_compare(a->variable->definition, b->variable->definition);
  }
  if (a->count != b->count) return order(a->count, b->count);
  for (int i = 0; i < a->count; i++) {
    int sign = expr_compare(a->operands[i], b->operands[i]);
    if (!sign && a->kind == EXPR_SUM) sign = order(a->coefficients[i], b->coefficients[i]);
    if (sign) return sign;
  }
  return order(a->constant, b->constant);
}

static int64_t multiply_add(expr_pool *pool, int64_t a, int64_t b, int64_t addend) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, addend, &result))
    arena_fail(pool->arena, TW_BAD_INPUT, "a size or an index overflows 64 bits");
  return result;
}

static void check_operand_count(const expr *e, int count) {
  if (count > MAX_OPERANDS)
    arena_fail(e->pool->arena, TW_UNSUPPORTED, "a size or an index has more than %d terms", MAX_OPERANDS);
}

static const expr *intern_sum(expr_pool *pool, const node_key *sum) {
  if (sum->count == 0) return expr_constant(pool, sum->constant);
  if (sum->count == 1 && sum->coefficients[0] == 1 && sum->constant == 0) return sum->operands[0];
  return expr_intern(pool, sum);
}

const expr *expr_sum_of(expr_pool *pool, int64_t constant, const expr *const *parts, const int64_t *scales,
                        int part_count) {
  const expr *monomials[MAX_OPERANDS];
  int64_t coefficients[MAX_OPERANDS];
  int count = 0, kept = 0;
  for (int p = 0; p < part_count; p++) {
    const expr *part = parts[p];
    check_operand_count(part, count + expr_term_count(part));
    constant = multiply_add(pool, part->constant, scales[p], constant);
    for (int t = 0, at = 0; t < expr_term_count(part); t++) {
      const expr_term term = expr_term_at(part, t);
      int sign = -1;
      while (at < count && (sign = expr_compare(monomials[at], term.monomial)) < 0) at++;
      if (sign) {
        for (int i = count++; i > at; i--)
          monomials[i] = monomials[i - 1], coefficients[i] = coefficients[i - 1];
        monomials[at] = term.monomial;
        coefficients[at] = 0;
      }
      coefficients[at] = multiply_add(pool, term.coefficient, scales[p], coefficients[at]);
      at++;
    }
  }
  for (int i = 0; i < count; i++) {
    monomials[kept] = monomials[i];
    coefficients[kept] = coefficients[i];
    kept += coefficients[i] != 0;
  }
  return intern_sum(pool, &(node_key){EXPR_SUM, kept, monomials, coefficients, constant});
}

const expr *expr_add_scaled(const expr *a, const expr *b, int64_t scale) {
  if (scale == 0 || expr_is(b, 0)) return a;
  if (scale == 1 && expr_is(a, 0)) return b;
  return expr_sum_of(a->pool, 0, (const expr *[]){a, b}, (const int64_t[]){1, scale}, 2);
}

const expr *expr_of_term(expr_term term) {
  return expr_add_scaled(expr_constant(term.monomial->pool, 0), term.monomial, term.coefficient);
}

static const expr *multiply_monomials(const expr *a, const expr *b) {
  const expr *atoms[MAX_OPERANDS];
  int a_count = expr_atom_count(a), b_count = expr_atom_count(b), count = 0;
  check_operand_count(a, a_count + b_count);
  for (int i = 0, j = 0; i < a_count || j < b_count;) {
    bool from_a = j == b_count || (i < a_count && expr_compare(expr_atom_at(a, i), expr_atom_at(b, j)) < 0);
    atoms[count++] = from_a ? expr_atom_at(a, i++) : expr_atom_at(b, j++);
  }
  return expr_intern(a->pool, &(node_key){EXPR_PRODUCT, count, atoms, NULL, 0});
}

const expr *expr_multiply_out(const expr *a, const expr *b) {
  if (expr_is_constant(a)) return expr_add_scaled(expr_constant(a->pool, 0), b, a->constant);
  const expr *product = expr_add_scaled(expr_constant(a->pool, 0), a, b->constant);
  for (int j = 0; j < expr_term_count(b); j++) {
    expr_term right = expr_term_at(b, j);
    product =
        expr_add_scaled(product, right.monomial, multiply_add(a->pool, a->constant, right.coefficient, 0));
    for (int i = 0; i < expr_term_count(a); i++) {
      expr_term left = expr_term_at(a, i);
      product = expr_add_scaled(product, multiply_monomials(left.monomial, right.monomial),
                                multiply_add(a->pool, left.coefficient, right.coefficient, 0));
    }
  }
  return product;
}

const expr *expr_term_without_atom(expr_term term, int atom) {
  const expr *rest = expr_constant(term.monomial->pool, term.coefficient);
  for (int i = 0; i < expr_atom_count(term.monomial); i++)
    if (i != atom) rest = expr_multiply_out(rest, expr_atom_at(term.monomial, i));
  return rest;
}

bool expr_has_terms(const expr *whole, const expr *part) {
  for (int i = 0, at = 0; i < expr_term_count(part); i++) {
    expr_term wanted = expr_term_at(part, i);
    while (at < expr_term_count(whole) && expr_term_at(whole, at).monomial != wanted.monomial) at++;
    if (at == expr_term_count(whole) || expr_term_at(whole, at).coefficient != wanted.coefficient)
      return false;
  }
  return true;
}
