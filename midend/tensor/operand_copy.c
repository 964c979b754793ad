#include "midend/tensor/operand_copy.h"

#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/schedule.h"
#include "midend/tensor/region_values.h"

/* Whether the condition is a conjunction of tests of the read's own bounds. */
static bool tests_bounds(const ir_op *read, ir_value *condition) {
  const ir_op *op = condition->op;
  if (ir_defined_by(condition, OP_ANDI))
    return tests_bounds(read, ir_operand(op, 0)) && tests_bounds(read, ir_operand(op, 1));
  if (!ir_defined_by(condition, OP_CMPI) || ir_get_int(op, KEY_PREDICATE, CMPI_EQ) != CMPI_SLT ||
      ir_operand(op, 0)->type->element != ELEMENT_INDEX)
    return false;
  const expr *room = expr_sub(index_expr(ir_operand(op, 1)), index_expr(ir_operand(op, 0))),
             *indices[IR_MAX_RANK];
  for (int i = access_indices(read, indices) - 1; i >= 0; i--)
    if (room == expr_add_int(indices[i], 1) ||
        room == expr_sub(access_target(read)->type->dims[i], indices[i]))
      return true;
  return false;
}

const ir_op *only_moving_read(ir_value *value, const ir_block *region) {
  while (value->op && ir_has_trait(value->op, TRAIT_ELEMENTWISE)) {
    ir_value *moving = NULL;
    for (int i = 0; i < value->op->operand_count; i++) {
      if (!indices_behind(ir_operand(value->op, i), region)) continue;
      if (moving) return NULL;
      moving = ir_operand(value->op, i);
    }
    if (!moving) return NULL;
    value = moving;
  }
  return ir_defined_by(value, OP_EXTRACT);
}

/* Takes two copies of an index that grows with each of the region's to the first point and the last. */
static bool find_reach(const ir_block *region, const dim_list *extents, const expr **first,
                       const expr **last) {
  for (int i = extents->count - 1; i >= 0; i--) {
    const expr *variable = index_expr(region->arguments[i]), *stride = expr_stride(*first, variable);
    if (!stride || !expr_is_constant(stride) || stride->constant < 0) return false;
    *first = expr_replace(*first, variable, ir_int(region->parent->context, 0));
    *last = expr_replace(*last, variable, expr_add_int(extents->at[i], -1));
  }
  return true;
}

static dim_list extents_with_last(const ir_block *region, const expr *last) {
  dim_list extents;
  extents.count = core_extents(region, extents.at);
  extents.at[extents.count - 1] = last;
  return extents;
}

bool plan_window_copy(const ir_block *region, ir_value *value, const expr *last, operand_copy *out_copy) {
  operand_copy copy = {.region = region, .rounding = ir_defined_by(value, OP_TRUNCF)};
  copy.inside = value = copy.rounding ? ir_operand(copy.rounding, 0) : value;
  const ir_op *branch = ir_defined_by(value, OP_IF);
  if (branch) {
    copy.inside = ir_operand(branch->regions[0]->last, value->position);
    copy.fill = ir_operand(branch->regions[1]->last, value->position);
  }
  copy.read = only_moving_read(copy.inside, region);
  if (!copy.read ||
      (branch && (indices_behind(copy.fill, region) || !tests_bounds(copy.read, ir_operand(branch, 0)))))
    return false;
  const dim_list extents = extents_with_last(region, last);
  const ir_op *window = region->parent->opcode == OP_MAP ? ir_enclosing(copy.read, OP_REDUCE) : NULL;
  const dim_list taps = window ? core_space_of(window).groups[GROUP_EXTENTS] : (dim_list){0};
  copy.dims.count = copy.firsts.count = copy.indices.count = access_indices(copy.read, copy.indices.at);
  for (int i = 0; i < copy.dims.count; i++) {
    const expr *end = copy.firsts.at[i] = copy.indices.at[i];
    if (!find_reach(region, &extents, &copy.firsts.at[i], &end) ||
        (window && !find_reach(window->regions[0], &taps, &copy.firsts.at[i], &end)) ||
        !expr_is_constant(copy.firsts.at[i]))
      return false;
    copy.dims.at[i] = expr_max_int(expr_add_int(expr_sub(end, copy.firsts.at[i]), 1), 0);
    copy.indices.at[i] = expr_sub(copy.indices.at[i], copy.firsts.at[i]);
    copy.order[i] = i;
  }
  *out_copy = copy;
  return true;
}

bool make_depth_contiguous(operand_copy *copy) {
  const expr *step = index_expr(copy->region->arguments[copy->region->argument_count - 1]);
  const int last = copy->dims.count - 1;
  int found = -1;
  for (int i = 0; i <= last; i++) {
    if (!expr_depends_on(copy->indices.at[i], step)) continue;
    if (found >= 0 || !expr_is(expr_stride(copy->indices.at[i], step), 1)) return false;
    found = i;
  }
  if (found < 0) return false;
  const operand_copy before = *copy;
  for (int i = found; i <= last; i++) {
    const int from = i == last ? found : i + 1;
    copy->dims.at[i] = before.dims.at[from];
    copy->indices.at[i] = before.indices.at[from];
    copy->order[i] = before.order[from];
  }
  return true;
}

operand_copy plan_whole_copy(const ir_block *region, ir_value *value, const expr *last) {
  operand_copy copy = {.region = region, .dims = extents_with_last(region, last), .inside = value};
  for (; copy.indices.count < copy.dims.count; copy.indices.count++)
    copy.indices.at[copy.indices.count] = index_expr(region->arguments[copy.indices.count]);
  return copy;
}

static ir_value *emit_window_element(ir_builder *b, const operand_copy *copy, const expr *const *indices) {
  ir_value *source = access_target(copy->read), *is_inside = build_bool(b, true);
  const expr *at[IR_MAX_RANK];
  for (int i = 0; i < copy->dims.count; i++)
    at[copy->order[i]] = expr_add(indices[i], copy->firsts.at[copy->order[i]]);
  for (int i = 0; i < copy->dims.count; i++) {
    is_inside = build_and(b, is_inside, build_less(b, ir_int(b->context, -1), at[i]));
    is_inside = build_and(b, is_inside, build_less(b, at[i], source->type->dims[i]));
  }
  begin_if(b, is_inside);
  ir_mapping mapping = {.pool = b->context->arena};
  map_put(&mapping, copy->read->results[0], build_load(b, source, at));
  ir_value *element = ir_clone_slice(b, copy->inside, copy->region, &mapping);
  begin_else(b, &element, 1);
  return end_region_yielding(b, copy->fill ? emit_value_at(b, copy->fill, copy->region, &(core_space){0})
                                           : build_zero(b, element->type));
}

ir_value *emit_copied_element(ir_builder *b, const operand_copy *copy, const expr *const *indices) {
  if (copy->read) {
    ir_value *element = emit_window_element(b, copy, indices);
    if (!copy->rounding) return element;
    ir_mapping mapping = {.pool = b->context->arena};
    map_put(&mapping, ir_operand(copy->rounding, 0), element);
    return ir_clone(b, copy->rounding, &mapping)->results[0];
  }
  const expr *extents[IR_MAX_RANK];
  const int last = core_extents(copy->region, extents) - 1;
  begin_if(b, build_less(b, indices[last], extents[last]));
  ir_mapping mapping = {.pool = b->context->arena};
  for (int i = 0; i <= last; i++) map_put(&mapping, copy->region->arguments[i], build_index(b, indices[i]));
  ir_value *element = ir_clone_slice(b, copy->inside, copy->region, &mapping);
  begin_else(b, &element, 1);
  return end_region_yielding(b, build_zero(b, element->type));
}

ir_value *build_operand_copy(const operand_copy *copy) {
  ir_builder b = builder_before(copy->region->parent);
  const expr *indices[IR_MAX_RANK];
  begin_map(&b, copy->dims.at, copy->dims.count, indices);
  ir_value *copied = end_map(&b, emit_copied_element(&b, copy, indices));
  inherit_schedule(copied->op, copy->region->parent);
  return copied;
}
