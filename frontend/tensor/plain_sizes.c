#include "frontend/tensor/fold.h"
#include "frontend/tensor/sizes.h"
#include "midend/ir/expr_terms.h"

/* An address multiplies a shape's sizes out. */
enum { MAX_TERMS_OF_SHAPE = 32 };

static bool is_extremum(const expr *e) { return e->kind == EXPR_MIN || e->kind == EXPR_MAX; }

/* min(n, 3) + max(n - 3, 0) is n: of two clamps that switch at the same point, one always undoes the other.
 */
static const expr *undone_clamps(expr_term first, expr_term second) {
  const expr *a = first.monomial, *b = second.monomial;
  if (!is_extremum(a) || !is_extremum(b) || first.coefficient == INT64_MIN ||
      second.coefficient != (a->kind == b->kind ? -first.coefficient : first.coefficient))
    return NULL;
  for (int i = 0; i < 2; i++)
    if (!symbolic_is_modest(a->operands[i]) || !symbolic_is_modest(b->operands[i])) return NULL;
  const expr *gap = expr_sub(a->operands[0], a->operands[1]);
  for (int i = 0; i < 2; i++)
    if (expr_sub(b->operands[i], b->operands[!i]) == gap)
      return expr_add(expr_mul_int(a->operands[0], first.coefficient),
                      expr_mul_int(b->operands[a->kind == b->kind ? i : !i], second.coefficient));
  return NULL;
}

/* n + (7 - n mod 7) mod 7 is 7 * ceil(n / 7), and n + n mod 2 is 2 * ceil(n / 2). */
static const expr *rounded_up(const expr *sum, expr_term term) {
  const expr *atom = term.monomial;
  if (atom->kind != EXPR_MOD || term.coefficient != 1 || !expr_is_constant(atom->operands[1])) return NULL;
  const expr *rest = expr_sub(sum, atom), *multiple = atom->operands[1];
  if (!symbolic_is_modest(rest) || !symbolic_is_modest(multiple) || !symbolic_is_modest(atom->operands[0]))
    return NULL;
  const expr *remainder = expr_mod(rest, multiple);
  const bool completes = expr_is_multiple(expr_add(atom->operands[0], remainder), multiple->constant) ||
                         expr_is_multiple(expr_add(atom->operands[0], rest), multiple->constant);
  return completes ? expr_mul(expr_ceil_div(rest, multiple), multiple) : NULL;
}

const expr *size_sum(const expr *a, const expr *b) {
  const expr *sum = expr_add(a, b);
  if (sum->kind != EXPR_SUM || !symbolic_is_modest(sum)) return expr_shortened(sum);
  for (int i = 0; i < sum->count; i++) {
    const expr_term first = expr_term_at(sum, i);
    const expr *rounded = rounded_up(sum, first);
    if (rounded) return rounded;
    for (int j = i + 1; j < sum->count; j++) {
      const expr_term second = expr_term_at(sum, j);
      const expr *both = undone_clamps(first, second);
      if (both) return size_sum(expr_sub(expr_sub(sum, expr_of_term(first)), expr_of_term(second)), both);
    }
  }
  return sum;
}

bool size_equals_unless_empty(const expr *size, const expr *other) {
  if (expr_term_count(other) != 1 || other->max < 1 || !symbolic_is_modest(other)) return false;
  const expr_term term = expr_term_at(other, 0);
  if (term.coefficient != 1 || term.monomial->kind == EXPR_PRODUCT || size->kind == EXPR_VARIABLE)
    return false;
  const expr *positive = expr_new_variable(
      size->pool, &(expr_variable){.kind = VARIABLE_VALUE, .min = 1, .max = INT64_MAX, .divisor = 1});
  return expr_replace_atom(size, term.monomial, expr_add_int(positive, -other->constant)) == positive;
}

static int summands(const expr *size) { return expr_term_count(size) + (size->constant != 0); }

/* A size that has a name goes by it everywhere, so that equal sizes stay visibly equal. */
static dim_list short_shape(dim_list shape) {
  double terms = 1;
  int longest = 0;
  for (int i = 0; i < shape.count; i++) {
    const expr *size = shape.at[i], *name = map_get(&size->pool->names, size);
    shape.at[i] = name ? name : expr_shortened(size);
    terms *= summands(shape.at[i]);
    if (summands(shape.at[i]) > summands(shape.at[longest])) longest = i;
  }
  if (terms <= MAX_TERMS_OF_SHAPE) return shape;
  shape.at[longest] = expr_named(shape.at[longest]);
  return short_shape(shape);
}

value *value_with_short_sizes(builder *t, value *v) {
  const dim_list shape = short_shape(v->shape);
  if (shapes_are_equal(&shape, &v->shape)) return v;
  const dim_list point = begin_tensor(t, &shape);
  value *view = end_view(t, v, &point);
  view->source = v->source;
  return view;
}
