#include "midend/ir/expr_envelope.h"

#include "midend/ir/expr_terms.h"

const expr *expr_envelope(const expr *a, const expr *b) {
  if (expr_is_at_most(a, b)) return b;
  if (expr_is_at_most(b, a)) return a;
  const expr *excess = expr_add_scaled(b, a, -1);
  const expr *envelope = expr_add_int(a, excess->constant > 0 ? excess->constant : 0);
  for (int i = 0; i < expr_term_count(excess); i++) {
    expr_term term = expr_term_at(excess, i);
    if (term.monomial->min < 0) return expr_max(a, b);
    if (term.coefficient > 0) envelope = expr_add_scaled(envelope, term.monomial, term.coefficient);
  }
  return envelope;
}
