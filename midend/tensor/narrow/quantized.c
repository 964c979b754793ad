#include "midend/tensor/narrow/quantized.h"

#include "midend/ir/float_codes.h"
#include "midend/tensor/region_values.h"
#include "midend/tensor/value_range.h"

#include <math.h>

static bool is_number(const ir_value *value, double number) {
  double real = 0;
  int64_t integer = 0;
  return ir_match_float(value, &real) ? real == number
                                      : ir_match_int(value, &integer) && (double)integer == number;
}

static ir_value *taken_value(const ir_value *value) {
  return ir_operand(value->op->regions[0]->last, value->position);
}

static bool is_padding(const ir_value *value, double fill) {
  return ir_defined_by(value, OP_IF) &&
         is_number(ir_operand(value->op->regions[1]->last, value->position), fill);
}

ir_value *unpadded(ir_value *value, double fill) {
  value = unrounded(value);
  return is_padding(value, fill) ? unpadded(taken_value(value), fill) : value;
}

ir_value *repad(ir_builder *b, ir_value *padded, const ir_block *region, ir_value *inside, ir_value *fill) {
  const core_space point = core_point_of(region);
  padded = unrounded(padded);
  if (!is_padding(padded, 0) && !is_padding(padded, -INFINITY))
    return emit_value_at(b, inside, region, &point);
  begin_if(b, emit_value_at(b, ir_operand(padded->op, 0), region, &point));
  ir_value *taken = repad(b, taken_value(padded), region, inside, fill);
  begin_else(b, &taken, 1);
  return end_region_yielding(b, fill);
}

bool is_uniform_part(ir_value *part, ir_value *padded, const ir_block *region, uint64_t indices) {
  for (padded = unrounded(padded); ir_defined_by(padded, OP_IF); padded = unrounded(taken_value(padded)))
    indices |= indices_behind(ir_operand(padded->op, 0), region);
  return !part || !(indices_behind(part, region) & indices);
}

static ir_value *converted_i32(ir_value *value) {
  const ir_op *conversion = ir_defined_by(value, OP_SITOFP);
  return conversion && value->type->element == ELEMENT_F32 &&
                 ir_operand(conversion, 0)->type->element == ELEMENT_I32
             ? ir_operand(conversion, 0)
             : NULL;
}

static ir_value *decoded_float(ir_value *value) {
  value = unrounded(value);
  return value->op && decodes_float(value->op->opcode) ? value : NULL;
}

static scaled_form match_product(ir_value *value, ir_value *(*match)(ir_value *)) {
  value = unrounded(value);
  for (int i = 0; ir_defined_by(value, OP_MULF) && i < 2; i++) {
    ir_value *whole = match(ir_operand(value->op, i));
    if (whole) return (scaled_form){whole, ir_operand(value->op, 1 - i)};
  }
  return (scaled_form){match(value), NULL};
}

scaled_form match_scaled(ir_value *value) { return match_product(value, converted_i32); }
scaled_form match_coded(ir_value *value) { return match_product(value, decoded_float); }

whole_form match_whole(ir_value *value) {
  if (!value || value->type->element == ELEMENT_I8) return (whole_form){value, NULL, true};
  if (value->type->element != ELEMENT_I32) return (whole_form){0};
  ir_value *zero = ir_defined_by(value, OP_SUBI) ? ir_operand(value->op, 1) : NULL;
  if (zero) value = ir_operand(value->op, 0);
  const bool is_signed = ir_defined_by(value, OP_EXTSI);
  if (!(is_signed || ir_defined_by(value, OP_EXTUI)) ||
      ir_operand(value->op, 0)->type->element != ELEMENT_I8 ||
      (zero && !interval_within(integer_range(zero), byte_interval(is_signed))))
    return (whole_form){0};
  return (whole_form){ir_operand(value->op, 0), zero, is_signed};
}

static bool holds_a_byte(const ir_value *value, bool is_signed) {
  double number = 0;
  const interval range = byte_interval(is_signed);
  if (ir_match_float(value, &number))
    return number >= (double)range.low && number <= (double)range.high && number == (int)number;
  return ir_defined_by(value, is_signed ? OP_SITOFP : OP_UITOFP) &&
         ir_operand(value->op, 0)->type->element == ELEMENT_I8;
}

quantized_form match_quantized(const ir_value *value) {
  const bool is_signed = ir_defined_by(value, OP_FPTOSI);
  if (!(is_signed || ir_defined_by(value, OP_FPTOUI)) || value->type->element != ELEMENT_I8)
    return (quantized_form){0};
  ir_value *rounded = ir_operand(value->op, 0), *zero = NULL;
  if (ir_defined_by(rounded, OP_ADDF)) {
    zero = ir_operand(rounded->op, 1);
    rounded = ir_operand(rounded->op, 0);
  }
  if (!ir_defined_by(rounded, OP_ROUNDEVEN) || rounded->type->element != ELEMENT_F32 ||
      (zero && !holds_a_byte(zero, is_signed)))
    return (quantized_form){0};
  return (quantized_form){ir_operand(rounded->op, 0), zero, is_signed};
}

ir_value *quantized_steps(const ir_value *value) {
  return value->op && encodes_float(value->op->opcode) ? ir_operand(value->op, 0)
                                                       : match_quantized(value).steps;
}

bool rounds_to_byte(const ir_op *op) {
  if (op->opcode != OP_ROUNDEVEN) return false;
  do {
    if (!ir_has_one_use(op->results[0])) return false;
    op = op->results[0]->uses->op;
  } while (op->opcode == OP_ADDF);
  return op->result_count == 1 && match_quantized(op->results[0]).steps;
}

ir_value *build_low_byte(ir_builder *b, ir_value *whole) {
  const ir_op *op = whole->op;
  int64_t known = 0;
  if (whole->type->element == ELEMENT_I8) return whole;
  if (ir_match_int(whole, &known)) return build_int(b, ir_scalar_type(b->context, ELEMENT_I8), known);
  if ((ir_defined_by(whole, OP_EXTSI) || ir_defined_by(whole, OP_EXTUI)) &&
      ir_operand(op, 0)->type->element == ELEMENT_I8)
    return ir_operand(op, 0);
  if (!ir_defined_by(whole, OP_SUBI)) return build_cast(b, OP_TRUNCI, whole, ELEMENT_I8);
  ir_value *first = build_low_byte(b, ir_operand(op, 0));
  return build_binary(b, OP_SUBI, first, build_low_byte(b, ir_operand(op, 1)));
}

ir_value *build_low_bits(ir_builder *b, ir_value *shifted, ir_element element) {
  ir_value *bits = build_cast(b, OP_BITCAST, shifted, ELEMENT_I32);
  return element == ELEMENT_I32 ? bits : build_cast(b, OP_TRUNCI, bits, element);
}
