/* An op of which only one position along an axis is read computes only that position. Its own reads then
 * have the same form, so the slice moves back until it meets a tensor that is needed whole.
 *
 *   %h = tw.map extents = [s0, 8] (%i, %j) { exp(x[%i, %j]) };  %y = tw.map (%j) { h[s0 - 1, %j] }
 * becomes
 *   %h = tw.map extents = [1, 8] (%i, %j) { exp(x[s0 - 1, %j]) };  %y = tw.map (%j) { h[0, %j] }
 *
 * Where the axis joins a batch to a sequence, it is one position in each period that is read. */
#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/regroup.h"

/* The positions `period * i + offset`, for each i below `count`. */
typedef struct slice {
  const expr *period, *offset, *count;
} slice;

static const expr *zero_and_note(const expr *variable, void *out_found) {
  if (!index_value_of(variable)) return NULL;
  *(const expr **)out_found = variable;
  return expr_constant(variable->pool, 0);
}

/* Returns the i of an index that stays in a slice, and otherwise NULL. */
static const expr *match_slice(const expr *index, const expr *extent, slice *out_slice) {
  const expr *variable = NULL, *offset = expr_substitute(index, zero_and_note, &variable);
  /* A batch that may be broadcast has no plain stride, but a last position gives the period away. */
  const expr *period = !variable                  ? extent
                       : expr_is_constant(offset) ? expr_stride(index, variable)
                                                  : expr_add_int(offset, 1);
  if (!period || !period->is_size || period->min < 0 || period->max < 2) return NULL;
  const expr *start = expr_sub(index, offset), *step = expr_div(start, period);
  *out_slice = (slice){period, offset, variable ? expr_div(extent, period) : expr_constant(index->pool, 1)};
  return expr_mul(step, period) == start && expr_mul(out_slice->count, period) == extent ? step : NULL;
}

static const expr *match_read(const ir_op *read, int axis, slice *out_slice) {
  const expr *indices[IR_MAX_RANK];
  access_indices(read, indices);
  return match_slice(indices[axis], access_target(read)->type->dims[axis], out_slice);
}

static bool is_read_in_slice(const ir_value *tensor, int axis, slice *out_slice) {
  IR_FOR_EACH_USE (use, tensor) {
    slice own;
    if (use->op->opcode != OP_EXTRACT || !match_read(use->op, axis, &own)) return false;
    if (use != tensor->uses && (own.period != out_slice->period || own.offset != out_slice->offset))
      return false;
    *out_slice = own;
  }
  return tensor->uses;
}

/* What is at least 0 if the slice lies within the axis. NULL unless it is a fixed distance from an end. */
static const expr *room_for(const slice *part) {
  const expr *before = part->offset, *after = expr_add_int(expr_sub(part->period, before), -1);
  if (expr_is_constant(before) && before->constant >= 0) return after;
  return expr_is_constant(after) && after->constant >= 0 ? before : NULL;
}

/* The dimension of the op that alone runs along this axis of its result. */
static bool find_dimension(const ir_op *op, const ir_op *write, int axis, dim_place *out_place) {
  const core_space space = core_space_of(op), point = core_point_of(core_epilogue(op));
  const expr *indices[IR_MAX_RANK];
  const int rank = access_indices(write, indices);
  for (dim_group group = 0; group < GROUP_COUNT; group++)
    for (int i = 0; i < point.groups[group].count; i++) {
      if (point.groups[group].at[i] != indices[axis]) continue;
      for (int other = 0; other < rank; other++)
        if (other != axis && expr_depends_on(indices[other], indices[axis])) return false;
      *out_place = (dim_place){group, i};
      return space.groups[group].at[i] == op->results[0]->type->dims[axis];
    }
  return false;
}

static void splice_dims(dim_list *list, int position, int removed, const dim_list *items) {
  const dim_list old = *list;
  list->count = position;
  for (int i = 0; i < items->count; i++) list->at[list->count++] = items->at[i];
  for (int i = position + removed; i < old.count; i++) list->at[list->count++] = old.at[i];
}

/* Puts `extents` in the place of as many dimensions as `old_indices` gives from the new ones' indices. */
static ir_op *with_dimensions(ir_op *op, dim_place place, int removed, const dim_list *extents,
                              dim_list (*old_indices)(const expr *const *own, const slice *part),
                              const slice *part) {
  core_space space = core_space_of(op);
  splice_dims(&space.groups[place.group], place.position, removed, extents);
  ir_builder b = builder_before(op);
  ir_op *heir =
      build_core_op(&b, op->opcode, &space, op->opcode == OP_MAP ? ELEMENT_F32 : core_sum_element(op));
  for (int r = 0; r < op->region_count; r++) {
    ir_block *region = heir->regions[r];
    core_space point = core_point_of(region);
    dim_list *own = &point.groups[place.group];
    if (own->count) {
      const dim_list old = old_indices(own->at + place.position, part);
      splice_dims(own, place.position, extents->count, &old);
    }
    core_copy_region(op->regions[r], region, &point);
  }
  core_hand_over(op, heir);
  return heir;
}

static dim_list joined(const expr *const *own, const slice *part) {
  return (dim_list){1, {expr_add(expr_mul(own[0], part->period), own[1])}};
}

static dim_list in_each_period(const expr *const *own, const slice *part) {
  return (dim_list){2, {own[0], part->offset}};
}

static dim_list alone(const expr *const *own, const slice *part) {
  (void)own;
  return (dim_list){1, {part->offset}};
}

static void retarget_axis(ir_op *access, ir_value *tensor, int axis, const expr *index) {
  const expr *indices[IR_MAX_RANK];
  access_indices(access, indices);
  indices[axis] = index;
  access_retarget(access, tensor, indices);
}

/* Returns the op that replaces `op`. The periods get a dimension of their own first, since only then do the
 * divisions of an inlined reshape cancel. */
static ir_op *compute_slice(ir_op *op, dim_place place, int axis, const slice *part) {
  const dim_list kept = {1, {part->count}}, periods = {2, {part->count, part->period}};
  if (expr_is(part->count, 1)) {
    op = with_dimensions(op, place, 1, &kept, alone, part);
  } else {
    op = with_dimensions(op, place, 1, &periods, joined, part);
    op = with_dimensions(op, place, 2, &kept, in_each_period, part);
  }
  ir_value *whole = op->results[0];
  const expr *dims[IR_MAX_RANK];
  for (int i = 0; i < whole->type->rank; i++) dims[i] = i == axis ? part->count : whole->type->dims[i];
  ir_op *write = core_only_write(whole);
  ir_value *destination =
      core_add_result(op, ir_tensor_type(op->context, whole->type->element, dims, whole->type->rank));
  retarget_axis(write, destination, axis,
                core_point_of(core_epilogue(op)).groups[place.group].at[place.position]);
  while (whole->uses) {
    slice own;
    retarget_axis(whole->uses->op, op->results[1], axis, match_read(whole->uses->op, axis, &own));
  }
  core_remove_result(op, 0);
  return op;
}

/* Products between activations are left until they have become tw.attention, which needs its rows. */
static bool may_become_attention(const ir_op *op) {
  for (int i = 0; op->opcode == OP_CONTRACT && i < ir_get_attr(op, KEY_BATCH)->count; i++)
    if (op->regions[CONTRACT_RHS]->arguments[i]->uses) return true;
  return false;
}

static bool may_shrink(const ir_op *op) {
  if (!ir_has_trait(op, TRAIT_CORE) || op->result_count != 1 || core_updates(op)) return false;
  for (int r = 0; r < op->region_count; r++)
    if (op->regions[r]->argument_count >= IR_MAX_RANK) return false;
  const ir_op *write = core_only_write(op->results[0]);
  return write && write->block == core_epilogue(op) && !ir_holds(op, OP_CHECKED_INDEX) &&
         !may_become_attention(op);
}

/* `later_asserts` has, by condition, the tw.assert ops that follow `op`. */
static void shrink(ir_op *op, const hash_map *later_asserts) {
  for (int axis = 0; axis < op->results[0]->type->rank; axis++) {
    slice part;
    dim_place place;
    if (!is_read_in_slice(op->results[0], axis, &part) || !room_for(&part) ||
        !find_dimension(op, core_only_write(op->results[0]), axis, &place))
      continue;
    if (op->opcode == OP_ATTENTION && place.group != GROUP_BATCH && !expr_is(part.count, 1)) continue;
    if (!expr_is_nonnegative(room_for(&part))) {
      ir_op *check = map_get(later_asserts, room_for(&part));
      if (!check) continue;
      ir_insert(check, op->block, op);
    }
    op = compute_slice(op, place, axis, &part);
  }
}

void hoist_slices(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (function, module->regions[0]) {
    hash_map later_asserts = {.pool = module->context->arena};
    IR_FOR_EACH_OP_REVERSE (op, function->regions[0]) {
      if (op->opcode == OP_ASSERT) map_put(&later_asserts, ir_get_expr(op, KEY_CONDITION), op);
      if (may_shrink(op)) shrink(op, &later_asserts);
    }
  }
}
