/* Everything that reads an expression as a tree: substitution, dependence, evaluation and printing. */
#include "midend/ir/expr_terms.h"

#include <inttypes.h>

enum { TYPICAL_SIZE = 128, MAX_NAMES_OPENED = 2, MAX_DESCRIBED_NODES = 24, MAX_SHORT_SUM = 16 };

typedef struct substitution {
  const expr *(*replace)(const expr *, void *);
  void *state;
  bool takes_any_part; /* and not variables alone */
} substitution;

static const expr *substitute(const expr *e, const substitution *s);

/* Adds the terms up at once where they are few, which saves interning each partial sum. */
static const expr *substitute_short_sum(const expr *e, const substitution *s) {
  const expr *parts[MAX_SHORT_SUM];
  int terms = 0;
  bool has_changed = false;
  for (int i = 0; i < e->count; i++) {
    parts[i] = substitute(e->operands[i], s);
    has_changed |= parts[i] != e->operands[i];
    terms += expr_term_count(parts[i]);
  }
  if (!has_changed) return e;
  if (terms < EXPR_MAX_SIZE_TERMS)
    return expr_rejoined(expr_sum_of(e->pool, e->constant, parts, e->coefficients, e->count));
  const expr *sum = expr_constant(e->pool, e->constant);
  for (int i = 0; i < e->count; i++) sum = expr_add(sum, expr_mul_int(parts[i], e->coefficients[i]));
  return sum;
}

static const expr *substitute(const expr *e, const substitution *s) {
  const expr *replacement = e->kind == EXPR_VARIABLE || s->takes_any_part ? s->replace(e, s->state) : NULL;
  if (replacement) return replacement;
  if (e->kind == EXPR_SUM && e->count <= MAX_SHORT_SUM) return substitute_short_sum(e, s);
  /* What stays the same is not simplified again: a dimension can be large, and occurs in every index. */
  int kept = 0;
  const expr *changed = NULL;
  while (kept < e->count && (changed = substitute(e->operands[kept], s)) == e->operands[kept]) kept++;
  if (kept == e->count) return e;
  const expr *result = e->kind == EXPR_SUM ? expr_constant(e->pool, e->constant) : NULL;
  for (int i = 0; i < e->count; i++) {
    const expr *operand = i < kept ? e->operands[i] : i == kept ? changed : substitute(e->operands[i], s);
    if (!result) {
      result = operand;
      continue;
    }
    switch (e->kind) {
    case EXPR_SUM: result = expr_add(result, expr_mul_int(operand, e->coefficients[i])); break;
    case EXPR_PRODUCT: result = expr_mul(result, operand); break;
    case EXPR_DIV: result = expr_div(result, operand); break;
    case EXPR_MOD: result = expr_mod(result, operand); break;
    case EXPR_MIN: result = expr_min(result, operand); break;
    default: result = expr_max(result, operand); break;
    }
  }
  return result;
}

const expr *expr_substitute(const expr *e, const expr *(*replace)(const expr *, void *), void *state) {
  return substitute(e, &(substitution){replace, state, false});
}

const expr *expr_substitute_parts(const expr *e, const expr *(*replace)(const expr *, void *), void *state) {
  return substitute(e, &(substitution){replace, state, true});
}

static const expr *replace_one(const expr *part, void *state) {
  const expr **pair = state;
  if (part == pair[0]) return pair[1];
  const int names_above = part->name_depth - pair[0]->name_depth;
  if (part->kind != EXPR_NAMED || names_above < 1 || names_above > MAX_NAMES_OPENED) return NULL;
  const expr *opened = expr_replace_atom(part->variable->definition, pair[0], pair[1]);
  return opened == part->variable->definition ? NULL : opened;
}

const expr *expr_replace_atom(const expr *e, const expr *atom, const expr *replacement) {
  return expr_substitute_parts(e, replace_one, (const expr *[]){atom, replacement});
}

const expr *expr_replace(const expr *e, const expr *variable, const expr *replacement) {
  if (!expr_depends_on(e, variable)) return e;
  return expr_substitute(e, replace_one, (const expr *[]){variable, replacement});
}

void expr_visit_variables(const expr *e, void (*visit)(const expr *, void *), void *state) {
  if (e->kind == EXPR_VARIABLE) visit(e, state);
  if (e->kind == EXPR_NAMED) visit(e->variable->latest, state);
  for (int i = 0; i < e->count; i++) expr_visit_variables(e->operands[i], visit, state);
}

bool expr_depends_on(const expr *e, const expr *variable) {
  if (variable->kind != EXPR_VARIABLE || (e->is_size && !variable->is_size)) return false;
  if (e->kind == EXPR_NAMED) return expr_compare(variable, e->variable->latest) <= 0;
  for (int i = 0; i < e->count; i++)
    if (expr_depends_on(e->operands[i], variable)) return true;
  return e == variable;
}

const expr *expr_stride(const expr *e, const expr *variable) {
  const expr *stride = expr_constant(e->pool, 0);
  for (int i = 0; i < expr_term_count(e); i++) {
    expr_term term = expr_term_at(e, i);
    for (int at = 0; at < expr_atom_count(term.monomial); at++) {
      const expr *atom = expr_atom_at(term.monomial, at);
      if (!expr_depends_on(atom, variable)) continue;
      const expr *factor = expr_term_without_atom(term, at);
      if (atom != variable || expr_depends_on(factor, variable)) return NULL;
      stride = expr_add(stride, factor);
    }
  }
  return stride;
}

int64_t expr_evaluate(const expr *e, int64_t (*lookup)(const expr_variable *, void *), void *state) {
  if (e->variable) return lookup(e->variable, state);
  if (e->kind == EXPR_CONSTANT || e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT) {
    uint64_t total = e->kind == EXPR_PRODUCT ? 1 : (uint64_t)e->constant;
    for (int i = 0; i < e->count; i++) {
      uint64_t operand = (uint64_t)expr_evaluate(e->operands[i], lookup, state);
      total = e->kind == EXPR_PRODUCT ? total * operand : total + operand * (uint64_t)e->coefficients[i];
    }
    return (int64_t)total;
  }
  int64_t a = expr_evaluate(e->operands[0], lookup, state), b = expr_evaluate(e->operands[1], lookup, state);
  if (e->kind == EXPR_MIN) return a < b ? a : b;
  if (e->kind == EXPR_MAX) return a > b ? a : b;
  if (b < 1) b = 1;
  return e->kind == EXPR_DIV ? integer_floor_div(a, b) : a % b + (a % b < 0 ? b : 0);
}

static int64_t typical_size(const expr_variable *variable, void *state) {
  (void)state;
  if (variable->definition) return variable->estimate;
  if (variable->min > TYPICAL_SIZE) return variable->min;
  return variable->max < TYPICAL_SIZE ? variable->max : TYPICAL_SIZE;
}

int64_t expr_estimate(const expr *e) { return expr_evaluate(e, typical_size, NULL); }

static void print_factor(text *out, const expr *e, const hash_map *spellings) {
  bool is_bare = !e->count || e->kind == EXPR_MIN || e->kind == EXPR_MAX;
  text_add(out, is_bare ? "" : "(");
  expr_print(out, e, spellings);
  text_add(out, is_bare ? "" : ")");
}

static void print_sum(text *out, const expr *e, const hash_map *spellings) {
  for (int i = 0; i < e->count; i++) {
    int64_t coefficient = e->coefficients[i];
    bool subtracts = i > 0 && coefficient < 0 && coefficient != INT64_MIN;
    if (i > 0) text_add(out, subtracts ? " - " : " + ");
    if (subtracts) coefficient = -coefficient;
    bool is_bare = coefficient == 1 || e->operands[i]->kind == EXPR_PRODUCT;
    (is_bare ? expr_print : print_factor)(out, e->operands[i], spellings);
    if (coefficient != 1) text_format(out, " * %" PRId64, coefficient);
  }
  if (e->constant < 0 && e->constant != INT64_MIN)
    text_format(out, " - %" PRId64, -e->constant);
  else if (e->constant)
    text_format(out, " + %" PRId64, e->constant);
}

/* Without `spellings`, symbols go by their labels. */
void expr_print(text *out, const expr *e, const hash_map *spellings) {
  static const char prefixes[] = {
      [VARIABLE_SYMBOL] = 's', [VARIABLE_PLACEHOLDER] = 'd', [VARIABLE_VALUE] = 'v'};
  switch (e->kind) {
  case EXPR_CONSTANT: text_format(out, "%" PRId64, e->constant); break;
  case EXPR_VARIABLE:
    if (!spellings && e->variable->name)
      text_add(out, *e->variable->name ? e->variable->name : "?");
    else
      text_format(out, "%c%" PRId64, prefixes[e->variable->kind], e->variable->ordinal);
    break;
  case EXPR_NAMED:
    if (spellings)
      text_add(out, map_get(spellings, e->variable));
    else if (e->name_depth == 1 && e->variable->definition->nodes <= MAX_DESCRIBED_NODES)
      print_factor(out, e->variable->definition, NULL);
    else
      text_format(out, "(a size computed from %s)", expr_describe(e->variable->latest));
    break;
  case EXPR_SUM: print_sum(out, e, spellings); break;
  case EXPR_MIN:
  case EXPR_MAX:
    text_add(out, e->kind == EXPR_MIN ? "min(" : "max(");
    expr_print(out, e->operands[0], spellings);
    text_add(out, ", ");
    expr_print(out, e->operands[1], spellings);
    text_add(out, ")");
    break;
  default:
    for (int i = 0; i < e->count; i++) {
      if (i) text_add(out, e->kind == EXPR_PRODUCT ? " * " : e->kind == EXPR_DIV ? " floordiv " : " mod ");
      print_factor(out, e->operands[i], spellings);
    }
  }
}

const char *expr_describe(const expr *e) {
  text out = {.pool = e->pool->arena};
  expr_print(&out, e, NULL);
  return text_string(&out);
}
