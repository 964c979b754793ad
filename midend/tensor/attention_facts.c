#include "midend/tensor/attention_facts.h"

#include "midend/ir/index.h"

#include <math.h>

/* Whether the region is the same for each aligned run of `members` values of its index at `position`. */
static bool is_shared_by(const ir_block *region, int position, int members) {
  const expr *head = index_expr(region->arguments[position]);
  const expr *leader = expr_mul_int(expr_div_int(head, members), members);
  IR_FOR_EACH_USE (use, region->arguments[position]) {
    const expr *index = use->op->opcode == OP_INDEX ? index_expr(use->op->results[0]) : head;
    if (expr_replace(index, head, leader) != index) return false;
  }
  return true;
}

int heads_sharing_keys_up_to(const ir_op *attention, int most) {
  const dim_list batch = core_space_of(attention).groups[GROUP_BATCH];
  const int last = batch.count - 1;
  for (int members = most; last >= 0 && members > 1; members--)
    if (expr_is_multiple(batch.at[last], members) &&
        is_shared_by(attention->regions[ATTENTION_KEY], last, members) &&
        is_shared_by(attention->regions[ATTENTION_VALUE], last, members))
      return members;
  return 1;
}

ir_value *finite_or_zero(ir_builder *b, ir_value *maximum) {
  ir_value *is_masked = build_cmpf(b, CMPF_OEQ, maximum, build_float(b, maximum->type, -INFINITY));
  return build_select(b, is_masked, build_zero(b, maximum->type), maximum);
}

ir_value *is_zero_row(ir_builder *b, const ir_op *attention, ir_value *total) {
  const zeroed_rows zeroed = ir_get_int(attention, KEY_ZERO_MASKED_ROWS, ZERO_NO_ROWS);
  if (!zeroed) return build_less(b, core_group_size(attention, GROUP_KEYS), ir_int(b->context, 1));
  return build_cmpf(b, zeroed == ZERO_NAN_ROWS ? CMPF_UEQ : CMPF_OEQ, total, build_zero(b, total->type));
}
