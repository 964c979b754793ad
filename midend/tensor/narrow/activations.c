/*   x / c               x * (1 / c)
 *   1 + erf x           2 - t, or t where x < 0, with t = 2^(-|x| P(|x|))
 *   1 + tanh x          2 / (1 + 2^(-2 x log2 e))
 *   1 / (1 + exp x)     1 / (1 + 2^(x log2 e))
 *
 * The last three are GELU, its tanh form, and the logistic function. */
#include "midend/tensor/narrow/activations.h"

#include "midend/kernel/math/formula.h"
#include "midend/tensor/narrow/quantized.h"

#include <math.h>

/* -log2(erfc x) / x, fitted for an error of 6e-7 in erfc. It has no real root, so no clamp is needed. */
static const polynomial erfc_exponent = {5, {-1.627889, -0.91850937, -0.14866563, 0.02959004, -0.0029441572}};

static ir_value *power_of_two(formula *f, ir_value *x) {
  ir_value *power = build_unary(f->b, OP_EXP2, x);
  ir_set_int(power->op, KEY_FLUSHES, 1);
  return power;
}

static ir_value *over_one_plus_exp(formula *f, ir_value *dividend, ir_value *x, double factor) {
  ir_value *power = power_of_two(f, times(f, x, number(f, factor * M_LOG2E)));
  ir_value *quotient = over(f, dividend, plus(f, power, number(f, 1)));
  ir_set_int(quotient->op, KEY_APPROXIMATE, 1);
  return quotient;
}

static ir_value *one_plus_erf(formula *f, ir_value *x) {
  ir_value *size = magnitude(f, x);
  ir_value *tail = power_of_two(f, times(f, size, evaluate_polynomial(f, &erfc_exponent, size)));
  return choose(f, compare(f, x, CMPF_OLT, 0), tail, minus(f, number(f, 2), tail));
}

/* The x of 1 + function(x), or NULL. */
static ir_value *argument_after_one(const ir_value *value, ir_opcode function) {
  const ir_op *sum = ir_defined_by(value, OP_ADDF);
  for (int i = 0; sum && i < 2; i++) {
    double one = 0;
    const ir_op *call = ir_defined_by(ir_operand(sum, i), function);
    if (call && ir_match_float(ir_operand(sum, 1 - i), &one) && one == 1) return ir_operand(call, 0);
  }
  return NULL;
}

static ir_value *shorter_form(formula *f, const ir_op *op) {
  const bool divides = op->opcode == OP_DIVF;
  double divisor = 0;
  if (divides && ir_match_float(ir_operand(op, 1), &divisor) && isnormal((float)(1 / divisor)))
    return times(f, ir_operand(op, 0), number(f, 1 / divisor));
  if (!f->machine->has_exp2) return NULL;
  double dividend = 0;
  const bool inverts = divides && ir_match_float(ir_operand(op, 0), &dividend) && dividend == 1;
  ir_value *x = inverts ? argument_after_one(ir_operand(op, 1), OP_EXP) : NULL;
  if (x) return over_one_plus_exp(f, ir_operand(op, 0), x, 1);
  x = argument_after_one(op->results[0], OP_TANH);
  if (x) return over_one_plus_exp(f, number(f, 2), x, -2);
  x = argument_after_one(op->results[0], OP_ERF);
  return x ? one_plus_erf(f, x) : NULL;
}

/* Whether a last bit could show: in a step, such as a rounding or a comparison, or in an f32 result. */
static bool shows_last_bits(const ir_block *region, const target *machine, bool is_permitted) {
  IR_FOR_EACH_OP (top, region)
    IR_WALK (op, top) {
      const ir_opcode code = op->opcode;
      if (is_permitted && loosens_quantizers(machine) && rounds_to_byte(op)) continue;
      if (code == OP_FLOOR || code == OP_CEIL || code == OP_ROUNDEVEN || code == OP_REMF || code == OP_CMPF)
        return true;
      if (!is_permitted && code == OP_WRITE && element_bits(ir_operand(op, 0)->type->element) != 16)
        return true;
    }
  return false;
}

void shorten_activations(const ir_block *region, const target *machine, bool is_permitted) {
  if (shows_last_bits(region, machine, is_permitted)) return;
  IR_FOR_EACH_OP (op, region) {
    if ((op->opcode != OP_DIVF && op->opcode != OP_ADDF) || op->results[0]->type->element != ELEMENT_F32 ||
        ir_get_attr(op, KEY_APPROXIMATE))
      continue;
    ir_builder b = builder_before(op);
    formula f = begin_formula(&b, machine, op->results[0]->type);
    ir_value *shorter = shorter_form(&f, op);
    if (shorter) ir_replace_op(op, shorter);
  }
}
