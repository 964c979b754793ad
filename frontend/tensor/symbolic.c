#include "frontend/tensor/fold.h"

#include "frontend/tensor/sizes.h"
#include "midend/text/number.h"

#include <math.h>

static const symbolic unknown = {0};

static bool is_constant(symbolic x) { return !x.numerator || expr_is_constant(x.numerator); }

static bool has_numbers_within(const expr *e, int64_t bound) {
  for (int i = 0; i < e->count; i++)
    if (e->kind == EXPR_SUM && (e->coefficients[i] > bound || e->coefficients[i] < -bound)) return false;
  return e->constant <= bound && e->constant >= -bound;
}

bool symbolic_is_modest(const expr *e) { return e->count <= 8 && has_numbers_within(e, INT64_C(1) << 30); }

/* Constants wrap. A dimension is taken to fit 32 bits, as the model's author took it to, unless it meets a
 * large number: a hash of a counter is meant to wrap. */
static symbolic integer_of(ir_element element, const expr *e) {
  int bits = element_bits(element);
  if (expr_is_constant(e)) {
    int64_t wrapped = (int64_t)((uint64_t)e->constant << (64 - bits)) >> (64 - bits);
    return symbolic_int(expr_constant(e->pool, bits == 1 ? wrapped & 1 : wrapped));
  }
  bool fits = bits > 32 ||
              (e->min >= 0 && e->max <= (bits == 1   ? 1
                                         : bits < 32 ? INT8_MAX
                                                     : INT32_MAX)) ||
              (bits == 32 && has_numbers_within(e, 1 << 16));
  return fits ? symbolic_int(e) : unknown;
}

static symbolic real_of(ir_element element, double real) {
  return symbolic_real(number_real_of_bits(element, number_bits_of_real(element, real)));
}

static const expr *truncated_quotient(builder *t, const expr *a, const expr *b) {
  if (expr_is(b, 0)) return b;
  if (b->max < 0) return expr_mul_int(truncated_quotient(t, a, expr_mul_int(b, -1)), -1);
  if (!expr_is(size_less(t, b, size_of(t, 0)), 0)) return NULL;
  const expr *quotient = expr_div(a, b);
  if (expr_mul(quotient, b) == a && b->min > 0) return quotient;
  if (!expr_is(size_less(t, a, size_of(t, 0)), 0))
    quotient = expr_sub(expr_div(expr_max_int(a, 0), b), expr_div(expr_max_int(expr_mul_int(a, -1), 0), b));
  return expr_mul(quotient, expr_min_int(b, 1));
}

static symbolic constant_integer_binary(builder *t, ir_opcode opcode, ir_element element, int64_t x,
                                        int64_t y) {
  uint64_t a = (uint64_t)x, b = (uint64_t)y, result = 0;
  switch (opcode) {
  case OP_ADDI: result = a + b; break;
  case OP_SUBI: result = a - b; break;
  case OP_MULI: result = a * b; break;
  case OP_DIVSI: result = y == 0 ? 0 : y == -1 ? -a : (uint64_t)(x / y); break;
  case OP_REMSI: result = y == 0 || y == -1 ? 0 : (uint64_t)(x % y); break;
  case OP_MINSI: result = x < y ? a : b; break;
  case OP_MAXSI: result = x > y ? a : b; break;
  case OP_ANDI: result = a & b; break;
  case OP_ORI: result = a | b; break;
  case OP_XORI: result = a ^ b; break;
  default: return unknown;
  }
  return integer_of(element, size_of(t, (int64_t)result));
}

static symbolic integer_binary(builder *t, ir_opcode opcode, ir_element element, const expr *a,
                               const expr *b) {
  if (expr_is_constant(a) && expr_is_constant(b))
    return constant_integer_binary(t, opcode, element, a->constant, b->constant);
  if (opcode == OP_MINSI || opcode == OP_MAXSI)
    return symbolic_int((opcode == OP_MINSI ? expr_min : expr_max)(a, b));
  if (!symbolic_is_modest(a) || !symbolic_is_modest(b)) return unknown;
  const expr *result = NULL;
  if (opcode == OP_ADDI) result = size_sum(a, b);
  if (opcode == OP_SUBI) result = expr_sub(a, b);
  if (opcode == OP_MULI) result = expr_mul(a, b);
  if (opcode == OP_DIVSI) result = truncated_quotient(t, a, b);
  if (opcode == OP_REMSI && b->min > 0)
    result = expr_is(size_less(t, a, size_of(t, 0)), 0)
                 ? expr_mod(a, b)
                 : expr_sub(a, expr_mul(truncated_quotient(t, a, b), b));
  if (opcode == OP_REMSI && b->min == 0 && a->min >= 0) result = expr_mul(expr_mod(a, b), expr_min_int(b, 1));
  if (element == ELEMENT_I1 && opcode == OP_ANDI) result = expr_min(a, b);
  if (element == ELEMENT_I1 && opcode == OP_ORI) result = expr_max(a, b);
  if (element == ELEMENT_I1 && opcode == OP_XORI)
    return symbolic_int(expr_max(expr_sub(a, b), expr_sub(b, a)));
  return result ? integer_of(element, expr_shortened(result)) : unknown;
}

/* Only constants of a few bits qualify, whose products with a size round in no float type. */
static symbolic as_fraction(builder *t, symbolic x) {
  if (x.numerator) return symbolic_is_modest(x.numerator) ? x : unknown;
  for (int64_t denominator = 1; denominator <= 256; denominator *= 2) {
    double numerator = x.real * (double)denominator;
    if (fabs(numerator) <= 4096 && numerator == floor(numerator))
      return (symbolic){true, size_of(t, (int64_t)numerator), denominator, 0};
  }
  return unknown;
}

static bool is_power_of_two(int64_t x) { return (x & (x - 1)) == 0; }

/* A quotient that rounded is only good for taking its floor or its ceiling. */
static symbolic fraction_binary(builder *t, ir_opcode opcode, symbolic x, symbolic y) {
  x = as_fraction(t, x);
  y = as_fraction(t, y);
  if (!x.is_known || !y.is_known || !is_power_of_two(x.denominator) || !is_power_of_two(y.denominator))
    return unknown;
  const expr *left = expr_mul_int(x.numerator, y.denominator),
             *right = expr_mul_int(y.numerator, x.denominator);
  symbolic result = {true, NULL, x.denominator * y.denominator, 0};
  if (opcode == OP_ADDF) result.numerator = expr_add(left, right);
  if (opcode == OP_SUBF) result.numerator = expr_sub(left, right);
  if (opcode == OP_MULF) result.numerator = expr_mul(x.numerator, y.numerator);
  if (opcode == OP_MINIMUMF) result.numerator = expr_min(left, right);
  if (opcode == OP_MAXIMUMF) result.numerator = expr_max(left, right);
  if (opcode == OP_DIVF && expr_is_constant(right) && right->constant > 0)
    result = (symbolic){true, left, right->constant, 0};
  return result.numerator && result.denominator <= 1 << 16 ? result : unknown;
}

symbolic symbolic_binary(builder *t, ir_opcode opcode, ir_element element, symbolic x, symbolic y) {
  if (!element_is_float(element)) return integer_binary(t, opcode, element, x.numerator, y.numerator);
  if (x.numerator || y.numerator) return fraction_binary(t, opcode, x, y);
  switch (opcode) {
  case OP_ADDF: return real_of(element, x.real + y.real);
  case OP_SUBF: return real_of(element, x.real - y.real);
  case OP_MULF: return real_of(element, x.real * y.real);
  case OP_DIVF: return real_of(element, x.real / y.real);
  default: return unknown;
  }
}

static symbolic compare(builder *t, int64_t predicate, const expr *a, const expr *b) {
  bool is_decided = a->max < b->min || b->max < a->min || a == b;
  if (!is_decided && (!symbolic_is_modest(a) || !symbolic_is_modest(b))) return unknown;
  const expr *less = size_less(t, a, b), *greater = size_less(t, b, a), *one = size_of(t, 1);
  switch (predicate) {
  case CMPI_EQ: return symbolic_int(expr_sub(one, size_differs(t, a, b)));
  case CMPI_NE: return symbolic_int(size_differs(t, a, b));
  case CMPI_SLT: return symbolic_int(less);
  case CMPI_SLE: return symbolic_int(expr_sub(one, greater));
  default: return unknown;
  }
}

static symbolic choose(const expr *condition, symbolic x, symbolic y, ir_element element) {
  if (expr_is_constant(condition)) return condition->constant ? x : y;
  if (element_is_float(element) || !symbolic_is_modest(x.numerator) || !symbolic_is_modest(y.numerator))
    return unknown;
  return symbolic_int(size_select(condition, x.numerator, y.numerator));
}

static symbolic convert(builder *t, const ir_op *op, symbolic x) {
  ir_element to = op->results[0]->type->element;
  switch (op->opcode) {
  case OP_EXTUI: return x.numerator->min < 0 ? unknown : x;
  case OP_EXTSI:
  case OP_TRUNCI:
  case OP_INDEX_CAST: return integer_of(to, x.numerator);
  case OP_UITOFP:
  case OP_SITOFP:
    if (op->opcode == OP_UITOFP && x.numerator->min < 0) return unknown;
    if (!is_constant(x)) return x;
    return to == ELEMENT_F32 ? symbolic_real((float)x.numerator->constant)
                             : real_of(to, (double)x.numerator->constant);
  case OP_EXTF: return x;
  case OP_TRUNCF: return !x.numerator ? real_of(to, x.real) : to == ELEMENT_F32 ? x : unknown;
  case OP_FPTOSI:
    if (x.numerator) return integer_of(to, truncated_quotient(t, x.numerator, size_of(t, x.denominator)));
    return fabs(x.real) < ldexp(1, element_bits(to) - 1) ? symbolic_int(size_of(t, (int64_t)x.real))
                                                         : unknown;
  default: return unknown;
  }
}

static symbolic float_unary(ir_opcode opcode, ir_element element, symbolic x) {
  if (opcode == OP_FLOOR)
    return x.numerator ? symbolic_int(expr_div_int(x.numerator, x.denominator))
                       : symbolic_real(floor(x.real));
  if (opcode == OP_CEIL)
    return x.numerator ? symbolic_int(expr_ceil_div_int(x.numerator, x.denominator))
                       : symbolic_real(ceil(x.real));
  if (x.numerator) return unknown;
  if (opcode == OP_NEGF) return symbolic_real(-x.real);
  return opcode == OP_SQRT ? real_of(element, sqrt(x.real)) : unknown;
}

static symbolic evaluate_index(const ir_op *op, const symbolic *operands) {
  const expr *indices[2 * IR_MAX_RANK];
  for (int i = 0; i < op->operand_count; i++) {
    if (!symbolic_is_modest(operands[i].numerator)) return unknown;
    indices[i] = operands[i].numerator;
  }
  return symbolic_int(index_expr_with(op, indices));
}

symbolic symbolic_apply(builder *t, const ir_op *op, const symbolic *operands) {
  ir_element element = op->results[0]->type->element;
  const expr *first = operands[0].numerator;
  switch (op->opcode) {
  case OP_CONSTANT: {
    const ir_attr *constant = ir_get_attr(op, KEY_VALUE);
    return constant->kind == ATTR_FLOAT ? symbolic_real(constant->real)
                                        : symbolic_int(size_of(t, constant->integer));
  }
  case OP_INDEX: return evaluate_index(op, operands);
  case OP_CHECKED_INDEX:
    return first->min >= 0 && expr_is_less(first, ir_get_expr(op, KEY_LIMIT)) ? operands[0] : unknown;
  case OP_CMPI: return compare(t, ir_get_int(op, KEY_PREDICATE, 0), first, operands[1].numerator);
  case OP_SELECT: return choose(first, operands[1], operands[2], element);
  default: break;
  }
  if (ir_has_trait(op, TRAIT_CAST)) return convert(t, op, operands[0]);
  if (!ir_has_trait(op, TRAIT_SAME_TYPE) || op->operand_count > 2) return unknown;
  if (op->operand_count == 1) return float_unary(op->opcode, element, operands[0]);
  return symbolic_binary(t, op->opcode, element, operands[0], operands[1]);
}
