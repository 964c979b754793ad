/* The canonical form of expressions, shared by the files that simplify them. */
#ifndef MIDEND_IR_EXPR_TERMS_H
#define MIDEND_IR_EXPR_TERMS_H

#include "midend/ir/expr.h"

/* Arithmetic on sizes names its operands rather than pass this. */
enum { EXPR_MAX_SIZE_TERMS = 128 };

/* Any expression can be read as a constant plus terms, and a term's monomial as a list of atoms. */
typedef struct expr_term {
  int64_t coefficient;
  const expr *monomial;
} expr_term;

static inline int expr_term_count(const expr *e) {
  return e->kind == EXPR_SUM ? e->count : e->kind != EXPR_CONSTANT;
}
static inline expr_term expr_term_at(const expr *e, int i) {
  return e->kind == EXPR_SUM ? (expr_term){e->coefficients[i], e->operands[i]} : (expr_term){1, e};
}
static inline int expr_atom_count(const expr *monomial) {
  return monomial->kind == EXPR_PRODUCT ? monomial->count : 1;
}
static inline const expr *expr_atom_at(const expr *monomial, int i) {
  return monomial->kind == EXPR_PRODUCT ? monomial->operands[i] : monomial;
}

const expr *expr_intern_pair(expr_kind kind, const expr *a, const expr *b);
/* Gives rule(a, b), which is remembered for a while: the rows of a tile ask the same questions in turn. */
typedef const expr *expr_rule(const expr *a, const expr *b);
const expr *expr_apply(expr_rule *rule, const expr *a, const expr *b);
/* A total order that depends on structure alone. */
int expr_compare(const expr *a, const expr *b);

/* a + scale * b, a constant plus many such parts, and a * b, as polynomials and nothing more. */
const expr *expr_add_scaled(const expr *a, const expr *b, int64_t scale);
const expr *expr_sum_of(expr_pool *pool, int64_t constant, const expr *const *parts, const int64_t *scales,
                        int count);
const expr *expr_multiply_out(const expr *a, const expr *b);
/* What expr_add makes of such a polynomial. */
const expr *expr_rejoined(const expr *e);
const expr *expr_of_term(expr_term term);
const expr *expr_term_without_atom(expr_term term, int atom);
/* Whether each term of `part` stands in `whole` with the same coefficient. */
bool expr_has_terms(const expr *whole, const expr *part);

int64_t integer_gcd(int64_t a, int64_t b);
int64_t integer_floor_div(int64_t a, int64_t b);

#endif
