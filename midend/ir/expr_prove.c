/* Proves inequalities by replacing one atom at a time with its worst case, until intervals decide. */
#include "midend/ir/expr_terms.h"

enum { PROOF_STEPS = 24 };

/* A symbolic upper bound of an atom, or NULL where its interval says as much. */
static const expr *upper_bound(const expr *atom) {
  const expr *limit = atom->kind == EXPR_VARIABLE ? atom->variable->limit
                      : atom->kind == EXPR_MOD    ? atom->operands[1]
                                                  : NULL;
  if (limit) {
    if (expr_is_constant(limit)) return NULL;
    return expr_add_int(limit, -integer_gcd(atom->divisor, limit->divisor));
  }
  if (atom->kind != EXPR_DIV) return NULL;
  const expr *dividend = upper_bound(atom->operands[0]);
  return dividend ? expr_div(dividend, atom->operands[1]) : NULL;
}

static bool other_atoms_are_nonnegative(const expr *monomial, int skipped) {
  for (int i = 0; i < expr_atom_count(monomial); i++)
    if (i != skipped && expr_atom_at(monomial, i)->min < 0) return false;
  return true;
}

static const expr *with_atom(const expr *e, expr_term term, int at, const expr *replacement) {
  return expr_add_scaled(expr_add_scaled(e, term.monomial, -term.coefficient),
                         expr_multiply_out(expr_term_without_atom(term, at), replacement), 1);
}

/* b * (a floordiv b) lies between a - b + 1 and a. */
static const expr *without_division(const expr *e, expr_term term) {
  const expr *atom = term.monomial;
  if (atom->kind != EXPR_DIV || !expr_is_constant(atom->operands[1])) return NULL;
  int64_t by = atom->operands[1]->constant;
  if (term.coefficient % by) return NULL;
  const expr *worst = expr_add_int(atom->operands[0], term.coefficient < 0 ? 0 : 1 - by);
  return expr_add_scaled(expr_add_scaled(e, atom, -term.coefficient), worst, term.coefficient / by);
}

static bool is_small(const expr *e) {
  const int64_t small = INT64_C(1) << 40; /* leaves room, so that a proof does not overflow */
  if (e->count > EXPR_MAX_SIZE_TERMS) return false;
  for (int i = 0; i < expr_term_count(e); i++)
    if (expr_term_at(e, i).coefficient > small || expr_term_at(e, i).coefficient < -small) return false;
  return e->constant <= small && e->constant >= -small;
}

static bool prove(const expr *e, int *steps) {
  if (e->min >= 0) return true;
  if (e->max < 0 || --*steps < 0 || !is_small(e)) return false;
  for (int i = expr_term_count(e) - 1; i >= 0; i--) {
    expr_term term = expr_term_at(e, i);
    for (int at = expr_atom_count(term.monomial) - 1; at >= 0; at--) {
      const expr *atom = expr_atom_at(term.monomial, at);
      if (!other_atoms_are_nonnegative(term.monomial, at)) continue;
      if (atom->kind == EXPR_MIN || atom->kind == EXPR_MAX) {
        if (!is_small(atom->operands[0]) || !is_small(atom->operands[1])) continue;
        bool either_suffices = (atom->kind == EXPR_MIN) == (term.coefficient < 0);
        bool first = prove(with_atom(e, term, at, atom->operands[0]), steps);
        return first == either_suffices ? first : prove(with_atom(e, term, at, atom->operands[1]), steps);
      }
      const expr *bound = term.coefficient < 0 ? upper_bound(atom) : NULL;
      if (bound) return prove(with_atom(e, term, at, bound), steps);
    }
  }
  for (int i = expr_term_count(e) - 1; i >= 0; i--) {
    const expr *weaker = without_division(e, expr_term_at(e, i));
    if (weaker) return prove(weaker, steps);
  }
  return false;
}

bool expr_is_nonnegative(const expr *e) {
  int steps = PROOF_STEPS;
  return prove(e, &steps);
}

bool expr_is_at_most(const expr *a, const expr *b) {
  if (a == b || a->max <= b->min) return true;
  return is_small(a) && is_small(b) && expr_is_nonnegative(expr_add_scaled(b, a, -1));
}

bool expr_is_less(const expr *a, const expr *b) {
  if (a->max < b->min) return true;
  return is_small(a) && is_small(b) && expr_is_nonnegative(expr_add_int(expr_add_scaled(b, a, -1), -1));
}
