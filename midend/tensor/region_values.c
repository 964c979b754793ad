#include "midend/tensor/region_values.h"

#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/index.h"

uint64_t indices_behind(ir_value *value, const ir_block *region) {
  uint64_t indices = 0;
  for (int i = 0; i < region->argument_count; i++)
    if (region->arguments[i]->type->element == ELEMENT_INDEX &&
        !expr_is_constant(index_expr(region->arguments[i])) && value_depends_on(value, region->arguments[i]))
      indices |= (uint64_t)1 << i;
  return indices;
}

uint64_t indices_of_group(const ir_block *region, dim_group group) {
  const core_signature signature = core_signature_of(region);
  for (int i = 0, first = 0; i < signature.group_count; i++) {
    const int count = ir_get_attr(region->parent, dim_group_key(signature.groups[i]))->count;
    if (signature.groups[i] == group) return (((uint64_t)1 << count) - 1) << first;
    first += count;
  }
  return 0;
}

/* The region's indices in order, where those that `point` lacks are 0. */
static dim_list flattened(const ir_block *region, const core_space *point) {
  const core_signature signature = core_signature_of(region);
  const core_space space = core_space_of(region->parent);
  dim_list list = {0};
  for (int g = 0; g < signature.group_count; g++) {
    const dim_list *given = &point->groups[signature.groups[g]];
    for (int i = 0; i < space.groups[signature.groups[g]].count; i++)
      list.at[list.count++] = i < given->count ? given->at[i] : ir_int(region->parent->context, 0);
  }
  return list;
}

ir_value *emit_value_at(ir_builder *b, ir_value *value, const ir_block *region, const core_space *point) {
  const dim_list indices = flattened(region, point);
  ir_mapping mapping = {.pool = b->context->arena};
  for (int i = 0; i < indices.count; i++)
    map_put(&mapping, region->arguments[i], build_index(b, indices.at[i]));
  return ir_clone_slice(b, value, region, &mapping);
}

void begin_table(ir_builder *b, const ir_block *region, uint64_t indices, core_space *out_point) {
  const core_signature signature = core_signature_of(region);
  const core_space space = core_space_of(region->parent);
  const dim_list all = flattened(region, &space), extents = dims_pick(&all, indices);
  const expr *own[IR_MAX_RANK], **next = own;
  *b = builder_before(region->parent);
  begin_map(b, extents.at, extents.count, own);
  *out_point = (core_space){0};
  for (int g = 0; g < signature.group_count; g++) {
    dim_list *list = &out_point->groups[signature.groups[g]];
    for (; list->count < space.groups[signature.groups[g]].count; indices >>= 1)
      list->at[list->count++] = indices & 1 ? *next++ : ir_int(b->context, 0);
  }
}

ir_value *read_table(ir_builder *b, ir_value *table, const ir_block *region, uint64_t indices,
                     const core_space *point) {
  const dim_list all = flattened(region, point);
  return build_load(b, table, dims_pick(&all, indices).at);
}

ir_op_list users_of(const ir_value *old) {
  ir_op_list users = {0};
  IR_FOR_EACH_USE (use, old) VEC_PUSH(use->op->context->arena, &users, use->op);
  return users;
}

void redirect_users(const ir_op_list *users, const ir_value *old, ir_value *replacement) {
  VEC_FOR_EACH (user, users)
    for (int i = 0; i < (*user)->operand_count; i++)
      if (ir_operand(*user, i) == old) ir_set_operand(*user, i, replacement);
}

void sum_in_integers(ir_block *region,
                     ir_value *(*scale)(ir_builder *b, const core_space *point, const void *state),
                     const void *state) {
  ir_value *sum = region_sum(region);
  const ir_op_list users = users_of(sum);
  const core_space point = core_point_of(region);
  ir_builder b = builder_at_start(region);
  sum->type = ir_scalar_type(b.context, ELEMENT_I32);
  ir_value *factor = scale(&b, &point, state);
  redirect_users(&users, sum, build_binary(&b, OP_MULF, build_cast(&b, OP_SITOFP, sum, ELEMENT_F32), factor));
}

ir_value *unrounded(ir_value *value) {
  while (ir_defined_by(value, OP_EXTF) ||
         (ir_defined_by(value, OP_TRUNCF) && ir_get_int(value->op, KEY_STORAGE, 0)))
    value = ir_operand(value->op, 0);
  return value;
}

ir_value *unwidened(ir_value *value) {
  const bool widens = ir_defined_by(value, OP_EXTSI) || ir_defined_by(value, OP_EXTUI) ||
                      ir_defined_by(value, OP_FROM_E4M3) || ir_defined_by(value, OP_FROM_E5M2);
  return widens ? ir_operand(value->op, 0) : value;
}
