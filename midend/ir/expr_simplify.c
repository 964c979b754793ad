/* The constructors of expressions, and the rules by which they remove divisions. */
#include "midend/ir/expr_terms.h"

static const expr *constant_like(const expr *e, int64_t value) { return expr_constant(e->pool, value); }

/* Where b divides a, the modulus that would pair with the division has already become 0. */
static bool is_undone_division(expr_term term, const expr *atom) {
  if (atom->kind != EXPR_DIV || !expr_is_constant(atom->operands[1])) return false;
  int64_t by = atom->operands[1]->constant;
  return term.coefficient % by == 0 && expr_is_multiple(atom->operands[0], by);
}

/* r * b * (a floordiv b) + r * (a mod b) is r * a. */
static const expr *rejoin_divisions(const expr *e, const expr *unused) {
  (void)unused;
  for (int i = 0; i < e->count; i++) {
    expr_term term = expr_term_at(e, i);
    for (int at = 0; at < expr_atom_count(term.monomial); at++) {
      const expr *atom = expr_atom_at(term.monomial, at);
      if (is_undone_division(term, atom))
        return expr_add(
            expr_add_scaled(e, expr_of_term(term), -1),
            expr_mul(expr_term_without_atom(
                         (expr_term){term.coefficient / atom->operands[1]->constant, term.monomial}, at),
                     atom->operands[0]));
      if (atom->kind != EXPR_MOD) continue;
      const expr *a = atom->operands[0], *b = atom->operands[1], *rest = expr_term_without_atom(term, at);
      const expr *whole_part = expr_multiply_out(expr_multiply_out(rest, b), expr_div(a, b));
      if (expr_is_constant(whole_part) || !expr_has_terms(e, whole_part)) continue;
      const expr *others = expr_add_scaled(expr_add_scaled(e, whole_part, -1), expr_of_term(term), -1);
      return expr_add(others, expr_multiply_out(rest, a));
    }
  }
  return e;
}

const expr *expr_rejoined(const expr *e) {
  return e->kind == EXPR_SUM && e->has_divisions ? expr_apply(rejoin_divisions, e, NULL) : e;
}

static const expr *add_or_subtract(const expr *a, const expr *b, int64_t sign) {
  if (a->count + b->count < EXPR_MAX_SIZE_TERMS) return expr_rejoined(expr_add_scaled(a, b, sign));
  return expr_add_scaled(expr_shortened(a), expr_shortened(b), sign);
}

const expr *expr_add(const expr *a, const expr *b) { return add_or_subtract(a, b, 1); }
const expr *expr_sub(const expr *a, const expr *b) { return add_or_subtract(a, b, -1); }

const expr *expr_mul(const expr *a, const expr *b) {
  if ((a->count + 1) * (b->count + 1) <= EXPR_MAX_SIZE_TERMS) return expr_multiply_out(a, b);
  return expr_multiply_out(expr_shortened(a), expr_shortened(b));
}

/* term / by, or NULL if that leaves a fraction. */
static const expr *divide_term(expr_term term, expr_term by) {
  if ((term.coefficient == INT64_MIN && by.coefficient == -1) || term.coefficient % by.coefficient)
    return NULL;
  const expr *quotient = constant_like(term.monomial, term.coefficient / by.coefficient);
  int matched = 0, wanted = by.monomial ? expr_atom_count(by.monomial) : 0;
  for (int i = 0; i < expr_atom_count(term.monomial); i++) {
    const expr *atom = expr_atom_at(term.monomial, i);
    if (matched < wanted && atom == expr_atom_at(by.monomial, matched))
      matched++;
    else
      quotient = expr_multiply_out(quotient, atom);
  }
  return matched == wanted ? quotient : NULL;
}

/* Splits `a` into quotient * b + rest, taking every multiple of b that stands in it term for term. */
static const expr *take_multiples(const expr *a, const expr *b, const expr **out_rest) {
  int lead_at = expr_term_count(b) - 1;
  expr_term lead = lead_at < 0 ? (expr_term){b->constant, NULL} : expr_term_at(b, lead_at);
  const expr *quotient = constant_like(a, lead_at < 0 ? integer_floor_div(a->constant, b->constant) : 0);
  const expr *rest = expr_add_scaled(a, expr_multiply_out(quotient, b), -1);
  for (int i = expr_term_count(a) - 1; i >= 0; i--) {
    const expr *part = divide_term(expr_term_at(a, i), lead);
    const expr *multiple = part ? expr_multiply_out(part, b) : NULL;
    if (!multiple || !expr_has_terms(rest, multiple)) continue;
    quotient = expr_add_scaled(quotient, part, 1);
    rest = expr_add_scaled(rest, multiple, -1);
  }
  *out_rest = rest;
  return quotient;
}

static const expr *exact_quotient(const expr *a, const expr *b) {
  const expr *rest = NULL, *quotient = take_multiples(a, b, &rest);
  return expr_is(rest, 0) ? quotient : NULL;
}

/* The part of `a` too small to carry into a multiple of `b`, as `lane` is in (8 * k + lane) / 32. */
static const expr *low_part(const expr *a, const expr *b) {
  const expr *best = constant_like(a, 0);
  int64_t best_step = 1;
  for (int i = 0; i < expr_term_count(a); i++) {
    int64_t step = integer_gcd(expr_of_term(expr_term_at(a, i))->divisor, b->divisor);
    if (step <= best_step) continue;
    const expr *low = constant_like(a, a->constant % step + (a->constant % step < 0 ? step : 0));
    for (int j = 0; j < expr_term_count(a); j++) {
      const expr *term = expr_of_term(expr_term_at(a, j));
      if (!expr_is_multiple(term, step)) low = expr_add_scaled(low, term, 1);
    }
    if (low->min < 0 || low->max >= step) continue;
    best = low;
    best_step = step;
  }
  return best;
}

static int64_t common_coefficient(const expr *e, int64_t so_far) {
  so_far = integer_gcd(so_far, e->constant);
  for (int i = 0; i < expr_term_count(e); i++) so_far = integer_gcd(so_far, expr_term_at(e, i).coefficient);
  return so_far;
}

static bool is_residue(const expr *a, const expr *b) { return expr_is_nonnegative(a) && expr_is_less(a, b); }

static const expr *divide_rest(const expr *a, const expr *b) {
  if (is_residue(a, b)) return constant_like(a, 0);
  const expr *low = low_part(a, b);
  if (!expr_is(low, 0)) return expr_div(expr_add_scaled(a, low, -1), b);
  const expr *common = constant_like(a, common_coefficient(a, common_coefficient(b, 0)));
  if (common->constant > 1) return expr_div(exact_quotient(a, common), exact_quotient(b, common));
  const expr *variable_part = expr_add_scaled(a, constant_like(a, a->constant), -1);
  if (variable_part->kind == EXPR_DIV) {
    const expr *inner = variable_part->operands[1];
    return expr_div(expr_add_scaled(variable_part->operands[0], inner, a->constant), expr_mul(inner, b));
  }
  const expr *period = a->kind == EXPR_MOD ? exact_quotient(a->operands[1], b) : NULL;
  if (period) return expr_mod(expr_div(a->operands[0], b), period);
  return expr_intern_pair(EXPR_DIV, a, b);
}

static const expr *divide(const expr *a, const expr *b) {
  const expr *rest = NULL, *quotient = take_multiples(a, b, &rest);
  return expr_is(rest, 0) ? quotient : expr_add(quotient, divide_rest(rest, b));
}

const expr *expr_div(const expr *a, const expr *b) { return b->max <= 1 ? a : expr_apply(divide, a, b); }

static const expr *take_modulus(const expr *a, const expr *b) {
  if (is_residue(a, b)) return a;
  take_multiples(a, b, &a);
  if (expr_is(a, 0) || is_residue(a, b)) return a;
  const expr *low = low_part(a, b);
  if (!expr_is(low, 0)) return expr_add(expr_mod(expr_add_scaled(a, low, -1), b), low);
  const expr *common = constant_like(a, common_coefficient(a, common_coefficient(b, 0)));
  if (common->constant > 1)
    return expr_mul(expr_mod(exact_quotient(a, common), exact_quotient(b, common)), common);
  if (a->kind == EXPR_MOD && exact_quotient(a->operands[1], b)) return expr_mod(a->operands[0], b);
  const expr *quotient = divide_rest(a, b);
  if (expr_is_constant(quotient)) return expr_add_scaled(a, expr_multiply_out(quotient, b), -1);
  return expr_intern_pair(EXPR_MOD, a, b);
}

const expr *expr_mod(const expr *a, const expr *b) {
  return b->max <= 1 ? constant_like(a, 0) : expr_apply(take_modulus, a, b);
}

static const expr *extremum(expr_kind kind, const expr *a, const expr *b) {
  if (expr_is_at_most(a, b)) return kind == EXPR_MIN ? a : b;
  if (expr_is_at_most(b, a)) return kind == EXPR_MIN ? b : a;
  return expr_compare(a, b) > 0 ? expr_intern_pair(kind, a, b) : expr_intern_pair(kind, b, a);
}

static const expr *minimum(const expr *a, const expr *b) { return extremum(EXPR_MIN, a, b); }
static const expr *maximum(const expr *a, const expr *b) { return extremum(EXPR_MAX, a, b); }
const expr *expr_min(const expr *a, const expr *b) { return expr_apply(minimum, a, b); }
const expr *expr_max(const expr *a, const expr *b) { return expr_apply(maximum, a, b); }

const expr *expr_ceil_div(const expr *a, const expr *b) {
  const expr *exact = b->max > 0 ? exact_quotient(a, b) : NULL;
  return exact ? exact : expr_div(expr_add(a, expr_add_int(b, -1)), b);
}

const expr *expr_add_int(const expr *a, int64_t b) { return expr_add_scaled(a, constant_like(a, b), 1); }
const expr *expr_mul_int(const expr *a, int64_t b) { return expr_add_scaled(constant_like(a, 0), a, b); }
const expr *expr_div_int(const expr *a, int64_t b) { return expr_div(a, constant_like(a, b)); }
const expr *expr_mod_int(const expr *a, int64_t b) { return expr_mod(a, constant_like(a, b)); }
const expr *expr_min_int(const expr *a, int64_t b) { return expr_min(a, constant_like(a, b)); }
const expr *expr_max_int(const expr *a, int64_t b) { return expr_max(a, constant_like(a, b)); }
const expr *expr_ceil_div_int(const expr *a, int64_t b) { return expr_ceil_div(a, constant_like(a, b)); }

const expr *expr_product(expr_pool *pool, const expr *const *factors, int count) {
  const expr *product = expr_constant(pool, 1);
  for (int i = 0; i < count; i++) product = expr_mul(product, factors[i]);
  return product;
}

const expr *expr_linearize(expr_pool *pool, const expr *const *indices, const expr *const *extents,
                           int count) {
  const expr *linear = expr_constant(pool, 0);
  for (int i = 0; i < count; i++) linear = expr_add(expr_mul(linear, extents[i]), indices[i]);
  return linear;
}

void expr_delinearize(const expr *linear, const expr *const *extents, int count, const expr **out_indices) {
  int outermost = 0; /* it needs no modulus, since the position lies within the box */
  while (outermost < count && expr_is(extents[outermost], 1))
    out_indices[outermost++] = constant_like(linear, 0);
  for (int i = count - 1; i > outermost; i--) {
    out_indices[i] = expr_mod(linear, extents[i]);
    linear = expr_div(linear, extents[i]);
  }
  if (outermost < count) out_indices[outermost] = linear;
}
