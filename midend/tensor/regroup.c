#include "midend/tensor/regroup.h"

regrouping regrouping_identity(const ir_op *op) {
  core_space space = core_space_of(op);
  regrouping plan = {0};
  for (int group = 0; group < GROUP_COUNT; group++)
    for (int i = 0; i < space.groups[group].count; i++)
      regrouping_add(&plan, (dim_group)group, (dim_group)group, i);
  return plan;
}

void core_copy_attrs(const ir_op *op, ir_op *heir) {
  for (int i = 0; op->opcode == heir->opcode && i < op->attr_count; i++)
    if (!ir_get_named_attr(heir, op->attrs[i].name)) ir_copy_attr(heir, op->attrs[i]);
}

void core_hand_over(ir_op *op, ir_op *heir) {
  for (int i = 0; i < op->result_count; i++) {
    ir_add_operand(heir, ir_operand(op, i));
    ir_replace_uses(op->results[i], ir_add_result(heir, op->results[i]->type));
  }
  core_copy_attrs(op, heir);
  ir_erase(op);
}

ir_builder core_reopen_region(ir_block *region) {
  while (region->last) ir_erase(region->last);
  return builder_at_end(region);
}

static void copy_region(const ir_block *from, ir_block *to, const core_space *old_space,
                        const regrouping *plan) {
  core_space point = core_point_of(to), old_point = *old_space;
  for (int group = 0; group < GROUP_COUNT; group++)
    for (int i = 0; i < old_point.groups[group].count; i++)
      old_point.groups[group].at[i] = ir_int(to->parent->context, 0);
  for (int group = 0; group < GROUP_COUNT; group++)
    for (int i = 0; i < point.groups[group].count; i++) {
      dim_place source = plan->sources[group][i];
      old_point.groups[source.group].at[source.position] = point.groups[group].at[i];
    }
  core_copy_region(from, to, &old_point);
}

ir_op *regroup(ir_op *op, const regrouping *plan) {
  core_space old_space = core_space_of(op), space = {0};
  for (int group = 0; group < GROUP_COUNT; group++) {
    space.groups[group].count = plan->counts[group];
    for (int i = 0; i < plan->counts[group]; i++) {
      dim_place source = plan->sources[group][i];
      space.groups[group].at[i] = old_space.groups[source.group].at[source.position];
    }
  }
  ir_element sum = core_signature_of(core_epilogue(op)).takes_sum ? core_sum_element(op) : ELEMENT_F32;
  ir_builder b = builder_before(op);
  ir_op *heir = build_core_op(&b, op->opcode, &space, sum);
  for (int i = 0; i < op->region_count; i++)
    copy_region(op->regions[plan->swaps_operands && i <= CONTRACT_RHS ? CONTRACT_RHS - i : i],
                heir->regions[i], &old_space, plan);
  core_hand_over(op, heir);
  return heir;
}

/* `limits` has the old last extent for each operand that must not be read beyond it, and NULL for another. */
static ir_op *with_depth(ir_op *op, const core_space *space, const expr *const *limits) {
  const dim_list old = core_space_of(op).groups[GROUP_DEPTH], *depth = &space->groups[GROUP_DEPTH];
  ir_builder b = builder_before(op);
  ir_op *heir = build_core_op(&b, OP_CONTRACT, space, core_sum_element(op));
  for (int r = 0; r < op->region_count; r++) {
    core_space point = core_point_of(heir->regions[r]);
    dim_list *k = &point.groups[GROUP_DEPTH];
    b = builder_at_end(heir->regions[r]);
    const bool is_operand = r != CONTRACT_EPILOGUE, is_guarded = is_operand && limits[r];
    if (is_operand) {
      k->at[old.count - 1] = expr_linearize(&b.context->exprs, k->at + old.count - 1,
                                            depth->at + old.count - 1, depth->count - old.count + 1);
      k->count = old.count;
    }
    if (is_guarded) begin_if(&b, build_less(&b, k->at[k->count - 1], limits[r]));
    ir_value *element =
        core_inline_region(&b, op->regions[r], &point, is_operand ? NULL : region_sum(heir->regions[r]));
    if (is_guarded) {
      begin_else(&b, &element, 1);
      element = end_region_yielding(&b, build_zero(&b, element->type));
    }
    end_region_with(&b, &element, is_operand);
  }
  core_hand_over(op, heir);
  return heir;
}

ir_op *lengthen_depth(ir_op *op, const expr *last, bool is_guarded) {
  core_space space = core_space_of(op);
  const expr **extent = &space.groups[GROUP_DEPTH].at[space.groups[GROUP_DEPTH].count - 1], *old = *extent;
  *extent = last;
  return last == old ? op : with_depth(op, &space, (const expr *[]){is_guarded ? old : NULL, old});
}

ir_op *split_last_depth(ir_op *op, int64_t run) {
  core_space space = core_space_of(op);
  dim_list *depth = &space.groups[GROUP_DEPTH];
  depth->at[depth->count - 1] = expr_div_int(depth->at[depth->count - 1], run);
  depth->at[depth->count++] = ir_int(op->context, run);
  return with_depth(op, &space, (const expr *[]){NULL, NULL});
}
