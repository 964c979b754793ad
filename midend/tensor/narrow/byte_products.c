/* With a and w the bytes, and za and zw their zero points,
 *
 *   sum (a - za) (w - zw)  =  sum a w  -  za sum (w - zw)  -  zw sum a
 *
 * The last two sums are maps of their own, and the first of them is folded where w is constant. Padding is
 * za. */
#include "midend/tensor/narrow/byte_products.h"

#include "midend/tensor/region_facts.h"

whole_form match_byte_operand(const ir_block *region) {
  const whole_form form = match_whole(unpadded(region_yield(region), 0));
  return is_uniform_part(form.zero, region_yield(region), region, indices_of_group(region, GROUP_DEPTH))
             ? form
             : (whole_form){0};
}

/* Weights that fit a signed byte without their zero point need none. */
static bool absorbs_zero_point(const ir_block *rhs) {
  return interval_within(integer_range(region_yield(rhs)), byte_interval(true));
}

interval right_byte_range(const ir_op *op) {
  const ir_block *rhs = op->regions[CONTRACT_RHS];
  if (absorbs_zero_point(rhs)) return integer_range(region_yield(rhs));
  const whole_form form = match_byte_operand(rhs);
  if (unpadded(region_yield(rhs), 0) != region_yield(rhs)) return byte_interval(true);
  const interval range = byte_range(form.byte, form.is_signed);
  const int64_t shift = form.is_signed ? 0 : INT8_MIN;
  return (interval){range.low + shift, range.high + shift};
}

typedef struct operand {
  ir_block *region;
  ir_value *byte; /* padded */
  ir_value *zero; /* in the region, or NULL for 0 */
} operand;

static operand convert(ir_block *region, bool wants_signed, bool absorbs) {
  ir_value *padded = region_yield(region), *inside = unpadded(padded, 0);
  const whole_form form = match_whole(inside);
  const core_space point = core_point_of(region);
  ir_builder b = builder_before(region->last), beside = builder_after(inside->op);
  const ir_type *word = ir_scalar_type(b.context, ELEMENT_I32);
  const int64_t shift = absorbs || form.is_signed == wants_signed ? 0 : wants_signed ? INT8_MIN : -INT8_MIN;
  ir_value *byte = absorbs ? build_low_byte(&beside, inside) : form.byte, *zero = NULL;
  if (shift) byte = build_binary(&beside, OP_XORI, byte, build_int(&beside, byte->type, INT8_MIN));
  int64_t known = 0;
  if (absorbs || !form.zero || ir_match_int(form.zero, &known))
    zero = known + shift ? build_int(&b, word, known + shift) : NULL;
  else
    zero =
        build_binary(&b, OP_ADDI, emit_value_at(&b, form.zero, region, &point), build_int(&b, word, shift));
  ir_value *fill = zero ? build_low_byte(&b, zero) : build_zero(&b, byte->type);
  return (operand){region, repad(&b, padded, region, byte, fill), zero};
}

static ir_value *widened(ir_builder *b, ir_value *value, bool is_signed) {
  return value->type->element == ELEMENT_I32
             ? value
             : build_cast(b, is_signed ? OP_EXTSI : OP_EXTUI, value, ELEMENT_I32);
}

/* The sum of what the region yields along the depth, times `zero` of the other operand, at the epilogue's
 * point. */
static ir_value *emit_term(ir_builder *b, const ir_block *region, const operand *other) {
  const ir_op *op = region->parent;
  const uint64_t kept = indices_behind(region_yield(region), region) & ~indices_of_group(region, GROUP_DEPTH);
  const dim_list depth = core_space_of(op).groups[GROUP_DEPTH];
  const bool is_constant = region_facts_of(region).is_constant;
  core_space point;
  ir_builder ahead;
  begin_table(&ahead, region, kept, &point);
  begin_reduce(&ahead, OP_ADDI, depth.at, depth.count, point.groups[GROUP_DEPTH].at);
  ir_value *element = widened(&ahead, emit_value_at(&ahead, region_yield(region), region, &point), true);
  ir_value *sums = end_map(&ahead, end_region_yielding(&ahead, element));
  if (is_constant) ir_set_int(sums->op, KEY_FOLD, 1);

  int64_t known = 0;
  const bool is_folded = is_constant && ir_match_int(other->zero, &known);
  if (is_folded) {
    begin_table(&ahead, region, kept, &point);
    ir_value *sum = read_table(&ahead, sums, region, kept, &point);
    sums = end_map(&ahead, build_binary(&ahead, OP_MULI, sum, build_int(&ahead, sum->type, known)));
  }
  point = core_point_of(core_epilogue(op));
  ir_value *term = read_table(b, sums, region, kept, &point);
  return is_folded ? term
                   : build_binary(b, OP_MULI, term, emit_value_at(b, other->zero, other->region, &point));
}

ir_value *remove_zero_points(ir_op *op, bool is_left_signed, bool is_right_signed) {
  ir_block *lhs = op->regions[CONTRACT_LHS], *rhs = op->regions[CONTRACT_RHS];
  const operand left = convert(lhs, is_left_signed, false),
                right = convert(rhs, is_right_signed, is_right_signed && absorbs_zero_point(rhs));
  ir_builder b = builder_before(lhs->last);
  ir_set_operand(lhs->last, 0, widened(&b, left.byte, is_left_signed));

  ir_value *sum = region_sum(core_epilogue(op)), *corrected = sum;
  const ir_op_list users = users_of(sum);
  b = builder_at_start(core_epilogue(op));
  if (left.zero) corrected = build_binary(&b, OP_SUBI, corrected, emit_term(&b, rhs, &left));
  if (right.zero) corrected = build_binary(&b, OP_SUBI, corrected, emit_term(&b, lhs, &right));
  redirect_users(&users, sum, corrected);
  b = builder_before(rhs->last);
  ir_set_operand(rhs->last, 0, is_right_signed ? right.byte : widened(&b, right.byte, false));
  return left.byte;
}
