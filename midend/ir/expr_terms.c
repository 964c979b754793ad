/* Interning, interval bounds and polynomial arithmetic. */
#include "midend/ir/expr_terms.h"

enum { MAX_OPERANDS = 2 * EXPR_MAX_SIZE_TERMS, MAX_ATOM_NODES = 32, MAX_COUNTED_NODES = 1 << 28 };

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
  for (int i = 0; i < e->count; i++) {
    const expr *operand = e->operands[i];
    e->nodes = (int)lesser(e->nodes + operand->nodes, MAX_COUNTED_NODES);
    e->name_depth = (int)greater(e->name_depth, operand->name_depth);
    e->is_size &= operand->is_size;
  }
}

/* Interns a node as given, and works out its bounds and divisor. */
static const expr *expr_intern(expr_pool *pool, expr node) {
  int64_t key[2 + 2 * MAX_OPERANDS];
  size_t size = 0;
  key[size++] = node.kind;
  key[size++] = node.constant;
  for (int i = 0; i < node.count; i++) {
    key[size++] = (int64_t)(intptr_t)node.operands[i];
    if (node.kind == EXPR_SUM) key[size++] = node.coefficients[i];
  }
  const expr *known = map_get_bytes(&pool->interned, key, size * sizeof *key);
  if (known) return known;

  node.pool = pool;
  node.operands = arena_copy(pool->arena, node.operands, (size_t)node.count * sizeof(expr *));
  if (node.kind == EXPR_SUM)
    node.coefficients = arena_copy(pool->arena, node.coefficients, (size_t)node.count * sizeof(int64_t));
  if (node.kind == EXPR_PRODUCT)
    bound_as_product(&node);
  else if (node.kind == EXPR_SUM || node.kind == EXPR_CONSTANT)
    bound_as_sum(&node);
  else
    bound_as_pair(&node);
  measure(&node);
  bool is_pinned = node.kind != EXPR_CONSTANT && node.min == node.max && !is_unbounded(node.min);
  const expr *made = is_pinned ? expr_constant(pool, node.min) : arena_copy(pool->arena, &node, sizeof node);
  map_put_bytes(&pool->interned, key, size * sizeof *key, made);
  return made;
}

const expr *expr_intern_pair(expr_kind kind, const expr *a, const expr *b) {
  const expr *atom =
      expr_intern(a->pool, (expr){.kind = kind, .count = 2, .operands = (const expr *[]){a, b}});
  return atom->nodes > MAX_ATOM_NODES ? expr_named(atom) : atom;
}

const expr *expr_constant(expr_pool *pool, int64_t value) {
  return expr_intern(pool, (expr){.kind = EXPR_CONSTANT, .constant = value});
}

const expr *expr_new_variable(expr_pool *pool, const expr_variable *variable) {
  expr *e = ARENA_NEW(pool->arena, expr, 1);
  *e = (expr){.kind = EXPR_VARIABLE,
              .nodes = 1,
              .is_size = variable->kind == VARIABLE_SYMBOL,
              .variable = arena_copy(pool->arena, variable, sizeof *variable),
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

const expr *expr_add_scaled(const expr *a, const expr *b, int64_t scale) {
  const expr *monomials[MAX_OPERANDS];
  int64_t coefficients[MAX_OPERANDS];
  int a_count = expr_term_count(a), b_count = expr_term_count(b), count = 0;
  check_operand_count(a, a_count + b_count);
  for (int i = 0, j = 0; i < a_count || j < b_count;) {
    int sign = i == a_count   ? 1
               : j == b_count ? -1
                              : expr_compare(expr_term_at(a, i).monomial, expr_term_at(b, j).monomial);
    expr_term left = sign <= 0 ? expr_term_at(a, i++) : (expr_term){0};
    expr_term right = sign >= 0 ? expr_term_at(b, j++) : (expr_term){0};
    monomials[count] = sign <= 0 ? left.monomial : right.monomial;
    coefficients[count] = multiply_add(a->pool, right.coefficient, scale, left.coefficient);
    count += coefficients[count] != 0;
  }
  int64_t constant = multiply_add(a->pool, b->constant, scale, a->constant);
  if (count == 0) return expr_constant(a->pool, constant);
  if (count == 1 && coefficients[0] == 1 && constant == 0) return monomials[0];
  return expr_intern(a->pool, (expr){.kind = EXPR_SUM,
                                     .count = count,
                                     .operands = monomials,
                                     .coefficients = coefficients,
                                     .constant = constant});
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
  return expr_intern(a->pool, (expr){.kind = EXPR_PRODUCT, .count = count, .operands = atoms});
}

const expr *expr_multiply_out(const expr *a, const expr *b) {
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
