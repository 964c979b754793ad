/* Rewrites the arithmetic of kernels in ops that the target has, and that are defined for every input.
 *
 *   %y = arith.maximumf %x, %zero       %below = arith.cmpf ogt, %zero, %x
 *                                  =>   %y = arith.select %below, %zero, %x
 *   %e = math.exp %y                    a range reduction, a polynomial and a scaling
 *   %q = arith.divui %a, %b             select(%b == 0, 0, %a / select(%b == 0, 1, %b)) */
#include "midend/ir/float_codes.h"
#include "midend/kernel/math/expansions.h"
#include "midend/passes.h"

static unary_expansion *const unary_expansions[OP_COUNT] = {
    [OP_EXP2] = expand_exp2,   [OP_EXPM1] = expand_expm1, [OP_LOG] = expand_log,
    [OP_LOG1P] = expand_log1p, [OP_ERF] = expand_erf,     [OP_TANH] = expand_tanh,
    [OP_SIN] = expand_sin,     [OP_COS] = expand_cos,     [OP_ATAN] = expand_atan};

static bool is_half(const ir_value *value) {
  return value->type->element == ELEMENT_F16 || value->type->element == ELEMENT_BF16;
}

/* No CPU divides vectors of integers. A float with bits to spare cannot round a quotient up to a whole
 * number. */
static ir_value *divide(ir_builder *b, const target *machine, ir_opcode opcode, ir_value *x, ir_value *y) {
  const int bits = element_bits(x->type->element);
  if (machine->is_cooperative || x->type->kind == TYPE_SCALAR || bits > 32)
    return build_binary(b, opcode, x, y);
  const bool is_signed = opcode == OP_DIVSI || opcode == OP_REMSI;
  ir_value *reals[] = {x, y};
  for (int i = 0; i < 2; i++)
    reals[i] =
        build_cast(b, is_signed ? OP_SITOFP : OP_UITOFP, reals[i], bits == 32 ? ELEMENT_F64 : ELEMENT_F32);
  ir_value *quotient = build_cast(b, is_signed ? OP_FPTOSI : OP_FPTOUI,
                                  build_binary(b, OP_DIVF, reals[0], reals[1]), x->type->element);
  if (opcode == OP_DIVSI || opcode == OP_DIVUI) return quotient;
  return build_binary(b, OP_SUBI, x, build_binary(b, OP_MULI, quotient, y));
}

/* Division by zero gives 0, and the lowest number divided by -1 wraps. */
static ir_value *total_division(ir_builder *b, const target *machine, ir_opcode opcode, ir_value *x,
                                ir_value *y) {
  bool is_signed = opcode == OP_DIVSI || opcode == OP_REMSI;
  bool is_remainder = opcode == OP_REMSI || opcode == OP_REMUI;
  int64_t known = 0;
  if (x->type->element == ELEMENT_I1) return is_remainder ? build_zero(b, x->type) : build_and(b, x, y);
  if (ir_match_int(y, &known) && known != 0 && known != -1) return NULL;

  ir_value *is_special =
      is_signed ? compare_int(b, with_int(b, y, OP_ADDI, 1), CMPI_ULE, 1) : compare_int(b, y, CMPI_EQ, 0);
  ir_value *result = divide(b, machine, opcode, x, build_select(b, is_special, build_int(b, y->type, 1), y));
  return is_remainder ? result : build_select(b, is_special, build_binary(b, OP_MULI, x, y), result);
}

/* A shift by the width or more moves every bit out. */
static ir_value *total_shift(ir_builder *b, ir_opcode opcode, ir_value *x, ir_value *count) {
  int last = element_bits(x->type->element) - 1;
  int64_t known = 0;
  if (ir_match_int(count, &known) && known >= 0 && known <= last) return NULL;
  ir_value *result = build_binary(b, opcode, x, with_int(b, count, OP_MINUI, last));
  if (opcode == OP_SHRSI) return result;
  ir_value *is_within = compare_int(b, count, CMPI_ULE, last);
  return build_select(b, is_within, result, build_zero(b, x->type));
}

static ir_value *expand_integer(ir_builder *b, const target *machine, const ir_op *op) {
  ir_value *x = ir_operand(op, 0), *y = ir_operand(op, 1);
  if (x->type->element == ELEMENT_INDEX) return NULL;
  switch (op->opcode) {
  case OP_DIVSI:
  case OP_DIVUI:
  case OP_REMSI:
  case OP_REMUI: return total_division(b, machine, op->opcode, x, y);
  case OP_SHLI:
  case OP_SHRSI:
  case OP_SHRUI: return total_shift(b, op->opcode, x, y);
  default: return NULL;
  }
}

/* A CPU takes many times longer over a subnormal product. Both the bound and the reciprocal are a row's. */
static ir_value *share_of_total(formula *f, ir_value *weight, ir_value *total) {
  ir_value *is_tiny = build_cmpf(f->b, CMPF_OLT, weight, times(f, total, number(f, 0x1p-126)));
  return times(f, choose(f, is_tiny, number(f, 0), weight), over(f, number(f, 1), total));
}

static ir_value *expand_float(formula *f, const ir_op *op) {
  ir_value *x = ir_operand(op, 0);
  switch (op->opcode) {
  case OP_FMA: return f->machine->has_fma ? NULL : multiply_add(f, x, ir_operand(op, 1), ir_operand(op, 2));
  case OP_MAXIMUMF:
  case OP_MINIMUMF: return extremum(f, op->opcode, x, ir_operand(op, 1));
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUNDEVEN: return round_to_integer(f, op->opcode, x);
  case OP_SQRT: return f->machine->has_loose_floats ? expand_square_root(f, x) : NULL;
  case OP_DIVF:
    if (f->machine->has_loose_floats && !ir_get_attr(op, KEY_APPROXIMATE) && !ir_get_attr(op, KEY_FLUSHES))
      return expand_quotient(f, x, ir_operand(op, 1));
    if (!f->is_f32 || f->machine->is_cooperative || !ir_get_attr(op, KEY_FLUSHES)) return NULL;
    return share_of_total(f, x, ir_operand(op, 1));
  case OP_POWF: return expand_power(f, x, ir_operand(op, 1));
  case OP_REMF: return expand_remainder(f, x, ir_operand(op, 1));
  case OP_FPTOSI:
  case OP_FPTOUI:
    if (f->machine->has_f8_conversion && f->is_f32 && op->results[0]->type->element == ELEMENT_I8)
      return NULL;
    return convert_saturating(f, op->opcode, x, op->results[0]->type->element);
  case OP_EXP:
    if (f->is_f32 && ir_get_attr(op, KEY_APPROXIMATE)) return expand_short_exp(f, x);
    return (f->is_f32 && ir_get_attr(op, KEY_FLUSHES) ? expand_flushing_exp : expand_exp)(f, x);
  case OP_EXP2:
    if (f->machine->has_loose_floats && !ir_get_attr(op, KEY_FLUSHES)) return expand_exp2(f, x);
    return f->is_f32 && f->machine->has_exp2 ? NULL : expand_exp2(f, x);
  default: return unary_expansions[op->opcode] ? unary_expansions[op->opcode](f, x) : NULL;
  }
}

/* Makes an op on 16-bit floats work in f32, with conversions around it. */
static void widen_to_f32(ir_op *op, const target *machine) {
  ir_builder b = builder_before(op);
  for (int i = 0; i < op->operand_count; i++)
    if (is_half(ir_operand(op, i)))
      ir_set_operand(op, i, convert_float(&b, machine, ir_operand(op, i), ELEMENT_F32));
  ir_value *result = op->results[0];
  if (!is_half(result)) return;
  b = builder_after(op);
  ir_value *widened = ir_add_result(op, ir_type_with_element(op->context, result->type, ELEMENT_F32));
  ir_replace_uses(result, convert_float(&b, machine, widened, result->type->element));
  ir_remove_result(op, 0);
}

/* What stands in for the op's result, or NULL to keep the op. */
static ir_value *replacement_of(ir_op *op, const target *machine) {
  ir_builder b = builder_before(op);
  ir_value *x = ir_operand(op, 0);
  if (ir_has_trait(op, TRAIT_INTEGER)) return expand_integer(&b, machine, op);
  if (op->opcode == OP_TRUNCF && machine->has_bf16_rounding && ir_get_int(op, KEY_FLUSHES, 0) &&
      x->type->element == ELEMENT_F32)
    return NULL;
  if (op->opcode == OP_EXTF || op->opcode == OP_TRUNCF)
    return convert_float(&b, machine, x, op->results[0]->type->element);
  if (!element_is_float(x->type->element)) return NULL;
  formula f = begin_formula(&b, machine, x->type);
  return expand_float(&f, op);
}

/* An e5m2 is the upper byte of an f16. An e4m3 is one bit lower there, and 256 times too small. */
static ir_value *decode_byte(ir_builder *b, const target *machine, const ir_op *op) {
  enum { SIGN_AND_MAGNITUDE = (int16_t)0xbf80, MAGNITUDE = 0x3f80, F16_NAN = 0x7e00 };
  const ir_element to = op->results[0]->type->element;
  if (op->opcode == OP_FROM_E4M3 && !machine->has_f16_conversion)
    return convert_float(b, machine, build_float_decoding(b, ir_operand(op, 0), E4M3_FORMAT), to);
  ir_value *bits = build_cast(b, OP_EXTSI, ir_operand(op, 0), ELEMENT_I16);
  if (op->opcode == OP_FROM_E5M2) {
    ir_value *half = build_cast(b, OP_BITCAST, with_int(b, bits, OP_SHLI, 8), ELEMENT_F16);
    return to == ELEMENT_F16 ? half : convert_float(b, machine, half, to);
  }
  bits = with_int(b, with_int(b, bits, OP_SHLI, 7), OP_ANDI, SIGN_AND_MAGNITUDE);
  bits = build_select(b, compare_int(b, with_int(b, bits, OP_ANDI, MAGNITUDE), CMPI_EQ, MAGNITUDE),
                      build_int(b, bits->type, F16_NAN), bits);
  ir_value *x = convert_float(b, machine, build_cast(b, OP_BITCAST, bits, ELEMENT_F16), ELEMENT_F32);
  return convert_float(b, machine, build_binary(b, OP_MULF, x, build_float(b, x->type, 256)), to);
}

static void expand_float_code(ir_op *op, const target *machine) {
  if (machine->has_f8_conversion) return;
  ir_builder b = builder_before(op);
  ir_replace_op(
      op, decodes_float(op->opcode)
              ? decode_byte(&b, machine, op)
              : build_float_encoding(&b, ir_operand(op, 0), format_of_op(op->opcode), (float_rounding){0}));
}

static void expand(ir_op *op, const target *machine) {
  if (op->opcode == OP_MASK_BITS && !machine->has_three_input_logic) {
    ir_builder b = builder_before(op);
    ir_value *kept = build_binary(&b, OP_ANDI, ir_operand(op, 0), ir_operand(op, 1));
    ir_replace_op(op, build_binary(&b, OP_ORI, kept, ir_operand(op, 2)));
    return;
  }
  if (decodes_float(op->opcode) || encodes_float(op->opcode)) {
    expand_float_code(op, machine);
    return;
  }
  if (!ir_has_trait(op, TRAIT_ELEMENTWISE) || op->opcode == OP_SELECT || op->opcode == OP_BITCAST) return;
  if (op->opcode != OP_EXTF && op->opcode != OP_TRUNCF) widen_to_f32(op, machine);
  ir_value *replacement = replacement_of(op, machine);
  if (replacement) ir_replace_op(op, replacement);
}

static bool is_one(const ir_value *value) {
  double constant = 0;
  return ir_match_float(value, &constant) && constant == 1;
}

/* The exp of 1 / (1 + exp y), where nothing else needs it or the sum. */
static ir_op *exp_of_logistic(const ir_op *op) {
  if (op->opcode != OP_DIVF || !is_one(ir_operand(op, 0)) || !ir_has_one_use(ir_operand(op, 1))) return NULL;
  const ir_op *sum = ir_defined_by(ir_operand(op, 1), OP_ADDF);
  for (int i = 0; sum && i < 2; i++)
    if (is_one(ir_operand(sum, 1 - i)) && ir_has_one_use(ir_operand(sum, i)))
      return ir_defined_by(ir_operand(sum, i), OP_EXP);
  return NULL;
}

static void expand_if_logistic(ir_op *op, const target *machine) {
  ir_op *power = exp_of_logistic(op);
  if (!power || op->results[0]->type->element != ELEMENT_F32) return;
  ir_op *sum = ir_operand(op, 1)->op, *negation = ir_defined_by(ir_operand(power, 0), OP_NEGF);
  ir_builder b = builder_before(op);
  formula f = begin_formula(&b, machine, op->results[0]->type);
  ir_replace_op(op, expand_logistic(&f, ir_operand(negation ? negation : power, 0), negation ? -1 : 1));
  ir_erase(sum);
  ir_erase(power);
}

void expand_math(ir_op *module, const pass_options *options) {
  if (!options->target) ir_fail(module, TW_BAD_INPUT, "expand-math needs a target");
  IR_FOR_EACH_OP (function, module->regions[0]) {
    if (function->opcode != OP_KERNEL) continue;
    ir_op_list ops = ir_collect(function);
    VEC_FOR_EACH (op, &ops) expand_if_logistic(*op, options->target);
    VEC_FOR_EACH (op, &ops)
      if (!(*op)->is_erased) expand(*op, options->target);
    if (options->target->has_loose_floats) keep_round_trips(function, options->target);
  }
}
