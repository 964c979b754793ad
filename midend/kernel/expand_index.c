#include "midend/kernel/expand_index.h"

#include "midend/ir/index.h"

/* The nesting depth of the innermost value behind `e`. */
static int depth_of(const expr *e) {
  int depth = 0;
  const ir_value *value = index_value_of(e);
  for (const ir_op *op = value ? ir_value_block(value)->parent : NULL; op; op = ir_parent(op)) depth++;
  for (int i = 0; i < e->count; i++) {
    int operand = depth_of(e->operands[i]);
    if (operand > depth) depth = operand;
  }
  return depth;
}

static int *outermost_first(const expr *e) {
  int *order = ARENA_NEW(e->pool->arena, int, 2 * (size_t)e->count), *depths = order + e->count;
  for (int i = 0; i < e->count; i++) {
    int at = i;
    depths[i] = depth_of(e->operands[i]);
    for (; at > 0 && depths[order[at - 1]] > depths[i]; at--) order[at] = order[at - 1];
    order[at] = i;
  }
  return order;
}

static ir_value *apply(const index_expander *x, ir_opcode opcode, ir_value *left, int64_t right) {
  return build_binary(x->builder, opcode, left, build_int(x->builder, x->type, right));
}

static ir_value *expand_term(const index_expander *x, const expr *monomial, int64_t coefficient) {
  bool is_product = monomial->kind == EXPR_PRODUCT;
  const int *order = is_product ? outermost_first(monomial) : NULL;
  ir_value *term = expand_index(x, is_product ? monomial->operands[order[0]] : monomial);
  if (coefficient != 1) term = apply(x, OP_MULI, term, coefficient);
  for (int i = 1; is_product && i < monomial->count; i++)
    term = build_binary(x->builder, OP_MULI, term, expand_index(x, monomial->operands[order[i]]));
  return term;
}

static ir_value *expand_sum(const index_expander *x, const expr *e) {
  const int *order = outermost_first(e);
  ir_value *sum = expand_term(x, e->operands[order[0]], e->coefficients[order[0]]);
  for (int i = 1; i < e->count; i++)
    sum = build_binary(x->builder, OP_ADDI, sum,
                       expand_term(x, e->operands[order[i]], e->coefficients[order[i]]));
  return e->constant ? apply(x, OP_ADDI, sum, e->constant) : sum;
}

static ir_value *expand_division(const index_expander *x, const expr *e) {
  ir_builder *b = x->builder;
  ir_value *dividend = expand_index(x, e->operands[0]),
           *divisor = expand_index(x, expr_max_int(e->operands[1], 1));
  if (expr_is_nonnegative(e->operands[0]))
    return build_binary(b, e->kind == EXPR_DIV ? OP_DIVUI : OP_REMUI, dividend, divisor);
  /* For a negative a, floor(a / b) is ~(~a / b). */
  ir_value *is_negative = build_cmpi(b, CMPI_SLT, dividend, build_zero(b, x->type));
  ir_value *ones = build_int(b, x->type, -1),
           *flip = build_select(b, is_negative, ones, build_zero(b, x->type));
  ir_value *quotient = build_binary(b, OP_DIVUI, build_binary(b, OP_XORI, dividend, flip), divisor);
  quotient = build_binary(b, OP_XORI, quotient, flip);
  if (e->kind == EXPR_DIV) return quotient;
  return build_binary(b, OP_SUBI, dividend, build_binary(b, OP_MULI, quotient, divisor));
}

ir_value *expand_index(const index_expander *expander, const expr *e) {
  if (expr_is_constant(e)) return build_int(expander->builder, expander->type, e->constant);
  ir_value *known = expander->known(expander, e);
  if (known) return known;
  if (e->kind == EXPR_SUM) return expand_sum(expander, e);
  if (e->kind == EXPR_PRODUCT) return expand_term(expander, e, 1);
  if (e->kind == EXPR_DIV || e->kind == EXPR_MOD) return expand_division(expander, e);
  ir_value *left = expand_index(expander, e->operands[0]), *right = expand_index(expander, e->operands[1]);
  return build_binary(expander->builder, e->kind == EXPR_MIN ? OP_MINSI : OP_MAXSI, left, right);
}
