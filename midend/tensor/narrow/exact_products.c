/* An f32 holds every integer up to 2^24, so a sum of products that stays below that is exact in any order.
 *
 *   tw.contract depth = [384] { extui x - zero } { w } (%sum : i32) { ... }
 * becomes
 *   tw.contract depth = [384] { sitofp (extui x - zero) } { sitofp w } (%s : f32) { %sum = fptosi %s ... }
 *
 * A deeper sum is first cut into parts, which are added as integers, unless it stands for a sum of floats. */
#include "midend/tensor/narrow/exact_products.h"

#include "midend/tensor/region_values.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/simplify_contractions.h"
#include "midend/tensor/split_depth.h"
#include "midend/tensor/value_range.h"

enum { EXACT_LIMIT = 1 << 24, MAX_OPERAND = 255 };

static int64_t largest_operand(const ir_op *op, int region) {
  const int64_t largest = interval_magnitude(integer_range(region_yield(op->regions[region])));
  return largest ? largest : 1;
}

bool has_small_operands(const ir_op *op) {
  return largest_operand(op, CONTRACT_LHS) <= MAX_OPERAND && largest_operand(op, CONTRACT_RHS) <= MAX_OPERAND;
}

static void convert(ir_op *op) {
  const core_space space = core_space_of(op);
  ir_builder b = builder_before(op);
  ir_op *heir = build_core_op(&b, OP_CONTRACT, &space, ELEMENT_F32);
  for (int r = 0; r < op->region_count; r++) {
    ir_block *region = heir->regions[r];
    const core_space point = core_point_of(region);
    b = builder_at_end(region);
    ir_value *sum = r == CONTRACT_EPILOGUE ? region->arguments[region->argument_count - 1] : NULL;
    if (sum) sum = build_cast(&b, OP_FPTOSI, sum, ELEMENT_I32);
    ir_value *element = core_inline_region(&b, op->regions[r], &point, sum);
    if (element) element = build_cast(&b, OP_SITOFP, element, ELEMENT_F32);
    end_region_with(&b, &element, element != NULL);
  }
  core_hand_over(op, heir);
}

void multiply_integers_otherwise(ir_op *op) {
  const core_space space = core_space_of(op);
  const expr *depth = dim_list_product(op->context, &space.groups[GROUP_DEPTH]);
  ir_op *part = has_small_operands(op) ? op : NULL;
  const int64_t most =
      part ? EXACT_LIMIT / (largest_operand(op, CONTRACT_LHS) * largest_operand(op, CONTRACT_RHS)) : 0;
  if (part && depth->max > most && !ir_get_attr(op, KEY_APPROXIMATE))
    part = expr_is_constant(depth) ? split_to_depth(op, most) : NULL;
  if (part)
    convert(part);
  else
    contraction_to_map(op);
}
