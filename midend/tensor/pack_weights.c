/* A constant rhs is computed ahead of time, in the order that the target's kernels read it.
 *
 *   tw.contract columns = [40], depth = [9] rhs (%n, %k) { w[%n, %k] * s[%n] }
 * becomes, for panels of 16 columns,
 *   %p : tensor<3x9x16> = tw.map {fold = 1} (%panel, %k, %lane) { the same, or 0 past column 40 }
 *   tw.contract {packed = 16} rhs (%n, %k) { p[%n floordiv 16, %k, %n mod 16] }
 *
 * `packed` tells the generator that whole panels can be read. With no panels, the depth goes innermost.
 * A lookup table with the same elements, such as a tied embedding, is read from the panels too. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"

#include <string.h>

/* Smaller tables are not worth reading against the grain. */
enum { MIN_SHARED_TABLE_BYTES = 1 << 20 };

/* batch..., panel or column, depth..., and then the lane where there are panels. */
static dim_list packed_list(const core_space *space, const expr *panel, const expr *lane) {
  dim_list list = space->groups[GROUP_BATCH];
  list.at[list.count++] = panel;
  for (int i = 0; i < space->groups[GROUP_DEPTH].count; i++)
    list.at[list.count++] = space->groups[GROUP_DEPTH].at[i];
  if (lane) list.at[list.count++] = lane;
  return list;
}

static ir_value *build_packed(ir_op *op, const core_space *space, const expr *columns, int width) {
  dim_list extents = packed_list(space, expr_ceil_div_int(columns, width ? width : 1),
                                 width ? ir_int(op->context, width) : NULL);
  const expr *indices[IR_MAX_RANK], **next = indices;
  ir_builder b = builder_before(op);
  begin_map(&b, extents.at, extents.count, indices);

  core_space point = *space;
  for (int i = 0; i < point.groups[GROUP_BATCH].count; i++) point.groups[GROUP_BATCH].at[i] = *next++;
  const expr *column = *next++;
  for (int i = 0; i < point.groups[GROUP_DEPTH].count; i++) point.groups[GROUP_DEPTH].at[i] = *next++;
  if (width) column = expr_add(expr_mul_int(column, width), *next);
  point.groups[GROUP_COLUMNS] = dim_list_delinearize(&space->groups[GROUP_COLUMNS], column);

  bool is_ragged = !expr_is_less(column, columns);
  if (is_ragged) begin_if(&b, build_less(&b, column, columns));
  ir_value *element = core_inline_region(&b, op->regions[CONTRACT_RHS], &point, NULL);
  if (is_ragged) {
    begin_else(&b, &element, 1);
    element = end_region_yielding(&b, build_zero(&b, element->type));
  }
  ir_value *packed = end_map(&b, element);
  ir_set_int(packed->op, KEY_FOLD, 1);
  return packed;
}

static byte_span bytes_of(const ir_value *constant) { return ir_get_attr(constant->op, KEY_VALUE)->blob; }

/* Whether table[column, k] is what the rhs yields, for a rhs that is one evenly spaced read. */
static bool equals_rhs(const ir_value *table, const ir_block *rhs) {
  const ir_op *read = ir_defined_by(ir_operand(rhs->last, 0), OP_EXTRACT);
  const expr *extents[IR_MAX_RANK];
  if (!read || core_extents(rhs, extents) != 2 ||
      table->type != ir_tensor_type(read->context, read->results[0]->type->element, extents, 2))
    return false;
  const expr *column_step = access_along(read, rhs->arguments[0], 0).stride,
             *depth_step = access_along(read, rhs->arguments[1], 0).stride;
  if (!column_step || !depth_step ||
      access_offset(read) != expr_add(expr_mul(column_step, index_expr(rhs->arguments[0])),
                                      expr_mul(depth_step, index_expr(rhs->arguments[1]))))
    return false;
  int64_t size = element_bytes(table->type->element), columns = extents[0]->constant,
          depth = extents[1]->constant;
  byte_span own = bytes_of(access_target(read)), other = bytes_of(table);
  if (column_step->constant < 0 || depth_step->constant < 0 ||
      (size_t)(((columns - 1) * column_step->constant + (depth - 1) * depth_step->constant) * size) >=
          own.size)
    return false;
  if (own.data == other.data && expr_is(depth_step, 1) && expr_is(column_step, depth)) return true;
  for (int64_t column = 0; column < columns; column++)
    for (int64_t k = 0; k < depth; k++)
      if (memcmp(other.data + (column * depth + k) * size,
                 own.data + (column * column_step->constant + k * depth_step->constant) * size,
                 (size_t)size) != 0)
        return false;
  return true;
}

static void share_with_lookups(const ir_op_list *lookups, const ir_block *rhs, ir_value *packed, int width) {
  VEC_FOR_EACH (lookup, lookups) {
    if ((*lookup)->is_erased || !ir_defined_by(access_target(*lookup), OP_CONSTANT) ||
        !equals_rhs(access_target(*lookup), rhs))
      continue;
    const expr *at[IR_MAX_RANK];
    access_indices(*lookup, at);
    access_retarget(*lookup, packed,
                    (const expr *[]){expr_div_int(at[0], width), at[1], expr_mod_int(at[0], width)});
    /* The packing needs only its constant, its destination and itself, which all go to the top. */
    ir_op *moved[] = {packed->op, ir_operand(packed->op, 0)->op,
                      access_target(ir_operand(rhs->last, 0)->op)->op};
    ir_block *body = ir_enclosing(packed->op, OP_FUNC)->regions[0];
    for (size_t i = 0; i < COUNT_OF(moved); i++) ir_insert(moved[i], body, body->first);
  }
}

static void pack(ir_op *op, int width, const ir_op_list *lookups) {
  core_space space = core_space_of(op);
  const dim_list *column_extents = &space.groups[GROUP_COLUMNS];
  const expr *columns = dim_list_product(op->context, column_extents);
  ir_block *rhs = op->regions[CONTRACT_RHS];
  region_facts facts = region_facts_of(rhs);
  if (!facts.is_constant || facts.has_check || rhs->argument_count + 2 > IR_MAX_RANK) return;
  const expr *extents[IR_MAX_RANK];
  for (int i = core_extents(rhs, extents) - 1; i >= 0; i--)
    if (!expr_is_constant(extents[i])) return;

  ir_value *packed = build_packed(op, &space, columns, width);
  if (width && !space.groups[GROUP_BATCH].count && column_extents->count == 1)
    share_with_lookups(lookups, rhs, packed, width);
  core_space point = core_point_of(rhs);
  const expr *column = expr_linearize(columns->pool, point.groups[GROUP_COLUMNS].at, column_extents->at,
                                      column_extents->count);
  dim_list indices = width ? packed_list(&point, expr_div_int(column, width), expr_mod_int(column, width))
                           : packed_list(&point, column, NULL);
  ir_builder b = core_reopen_region(rhs);
  ir_value *element = build_load(&b, packed, indices.at);
  end_region_with(&b, &element, 1);
  if (width) ir_set_int(op, KEY_PACKED, width);
}

void pack_weights(ir_op *module, const pass_options *options) {
  ir_op_list ops = ir_collect(module), lookups = {0};
  VEC_FOR_EACH (op, &ops) {
    const ir_value *table = (*op)->opcode == OP_EXTRACT ? access_target(*op) : NULL;
    if (table && ir_defined_by(table, OP_CONSTANT) && bytes_of(table).size >= MIN_SHARED_TABLE_BYTES &&
        ir_enclosing(*op, OP_MAP) && ir_defined_by(ir_operand(*op, 1), OP_CHECKED_INDEX))
      VEC_PUSH(module->context->arena, &lookups, *op);
  }
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_CONTRACT && !ir_get_attr(*op, KEY_PACKED))
      pack(*op, options->target->panel_width, &lookups);
}
