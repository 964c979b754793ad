#include "midend/ir/core_ops.h"

#include "midend/ir/clone.h"
#include "midend/ir/index.h"

#include <math.h>

static const core_signature point_signature = {1, {GROUP_EXTENTS}, false};

static const core_signature contract_signatures[] = {
    [CONTRACT_LHS] = {3, {GROUP_BATCH, GROUP_ROWS, GROUP_DEPTH}, false},
    [CONTRACT_RHS] = {3, {GROUP_BATCH, GROUP_COLUMNS, GROUP_DEPTH}, false},
    [CONTRACT_EPILOGUE] = {3, {GROUP_BATCH, GROUP_ROWS, GROUP_COLUMNS}, true}};

static const core_signature attention_signatures[] = {
    [ATTENTION_QUERY] = {3, {GROUP_BATCH, GROUP_ROWS, GROUP_DEPTH}, false},
    [ATTENTION_KEY] = {3, {GROUP_BATCH, GROUP_KEYS, GROUP_DEPTH}, false},
    [ATTENTION_SCORE] = {3, {GROUP_BATCH, GROUP_ROWS, GROUP_KEYS}, true},
    [ATTENTION_VALUE] = {3, {GROUP_BATCH, GROUP_COLUMNS, GROUP_KEYS}, false},
    [ATTENTION_EPILOGUE] = {3, {GROUP_BATCH, GROUP_ROWS, GROUP_COLUMNS}, true}};

ir_key dim_group_key(dim_group group) {
  static const ir_key names[GROUP_COUNT] = {KEY_BATCH, KEY_ROWS, KEY_COLUMNS,
                                            KEY_DEPTH, KEY_KEYS, KEY_EXTENTS};
  return names[group];
}

core_signature core_signature_of(const ir_block *region) {
  const ir_op *op = region->parent;
  int position = 0;
  while (op->regions[position] != region) position++;
  switch (op->opcode) {
  case OP_MAP:
  case OP_REDUCE: return point_signature;
  case OP_CONTRACT: return contract_signatures[position];
  case OP_ATTENTION: return attention_signatures[position];
  default: return (core_signature){0};
  }
}

core_space core_space_of(const ir_op *op) {
  core_space space = {0};
  for (int group = 0; group < GROUP_COUNT; group++)
    space.groups[group].count = ir_get_exprs(op, dim_group_key((dim_group)group), space.groups[group].at);
  return space;
}

int core_extents(const ir_block *region, const expr **out_extents) {
  core_signature signature = core_signature_of(region);
  int count = 0;
  for (int i = 0; i < signature.group_count; i++)
    count += ir_get_exprs(region->parent, dim_group_key(signature.groups[i]), out_extents + count);
  return count;
}

core_space core_point_of(const ir_block *region) {
  core_signature signature = core_signature_of(region);
  core_space point = {0};
  for (int i = 0, position = 0; i < signature.group_count; i++) {
    dim_list *list = &point.groups[signature.groups[i]];
    list->count = ir_get_attr(region->parent, dim_group_key(signature.groups[i]))->count;
    for (int j = 0; j < list->count; j++) list->at[j] = index_expr(region->arguments[position++]);
  }
  return point;
}

dim_list dims_pick(const dim_list *list, uint64_t axes) {
  dim_list picked = {0};
  for (int i = 0; i < list->count; i++)
    if (axes >> i & 1) picked.at[picked.count++] = list->at[i];
  return picked;
}

const expr *dim_list_product(ir_context *context, const dim_list *extents) {
  return expr_product(&context->exprs, extents->at, extents->count);
}

const expr *core_group_size(const ir_op *op, dim_group group) {
  const expr *extents[IR_MAX_RANK];
  return expr_product(&op->context->exprs, extents, ir_get_exprs(op, dim_group_key(group), extents));
}

dim_list dim_list_delinearize(const dim_list *extents, const expr *linear) {
  dim_list point = {.count = extents->count};
  expr_delinearize(linear, extents->at, extents->count, point.at);
  return point;
}

ir_op *build_core_op(ir_builder *b, ir_opcode opcode, const core_space *space, ir_element sum_element) {
  ir_op *op = build_op(b, opcode, NULL, 0);
  const ir_type *index = ir_scalar_type(b->context, ELEMENT_INDEX);
  for (int r = 0; r < op->region_count; r++) {
    ir_block *region = op->regions[r];
    core_signature signature = core_signature_of(region);
    for (int i = 0; i < signature.group_count; i++) {
      const dim_list *extents = &space->groups[signature.groups[i]];
      ir_set_exprs(op, dim_group_key(signature.groups[i]), extents->at, extents->count);
      for (int j = 0; j < extents->count; j++) ir_add_argument(region, index);
    }
    if (region->argument_count > IR_MAX_RANK)
      ir_fail(op, TW_UNSUPPORTED, "its loop nest is deeper than the limit of %d", IR_MAX_RANK);
    if (signature.takes_sum) ir_add_argument(region, ir_scalar_type(b->context, sum_element));
  }
  return op;
}

ir_value *core_add_result(ir_op *op, const ir_type *type) {
  ir_builder b = builder_before(op);
  ir_value *destination = build_allocation(&b, type);
  ir_add_operand(op, destination);
  ir_add_result(op, type);
  return destination;
}

void core_remove_result(ir_op *op, int position) {
  ir_op_list nested = ir_collect(op);
  VEC_FOR_EACH (write, &nested)
    if ((*write)->opcode == OP_WRITE && ir_operand(*write, 1) == ir_operand(op, position)) ir_erase(*write);
  ir_splice_operands(op, position, 1, NULL, 0);
  ir_remove_result(op, position);
}

ir_value *core_result_of(const ir_op *access) {
  const ir_op *op = access;
  while (op && !ir_has_trait(op, TRAIT_CORE)) op = ir_parent(op);
  for (int i = 0; op && i < op->result_count; i++)
    if (ir_operand(op, i) == ir_operand(access, ir_info(access->opcode)->target)) return op->results[i];
  return NULL;
}

ir_op *core_only_write(const ir_value *result) {
  ir_op *found = NULL;
  IR_FOR_EACH_USE (use, ir_operand(result->op, result->position)) {
    if (use->op->opcode != OP_WRITE || core_result_of(use->op) != result) continue;
    if (found) return NULL;
    found = use->op;
  }
  return found;
}

static ir_op *begin_points(ir_builder *b, ir_opcode opcode, const expr *const *extents, int rank,
                           const expr **out_indices) {
  if (rank > IR_MAX_RANK)
    arena_fail(b->context->arena, TW_UNSUPPORTED, "a rank of %d is over the limit of %d", rank, IR_MAX_RANK);
  core_space space = {.groups[GROUP_EXTENTS].count = rank};
  for (int i = 0; i < rank; i++) space.groups[GROUP_EXTENTS].at[i] = extents[i];
  ir_op *op = build_core_op(b, opcode, &space, ELEMENT_F32);
  builder_enter(b, op->regions[0]);
  for (int i = 0; i < rank; i++) out_indices[i] = index_expr(b->block->arguments[i]);
  return op;
}

void begin_map(ir_builder *b, const expr *const *dims, int rank, const expr **out_indices) {
  begin_points(b, OP_MAP, dims, rank, out_indices);
}

ir_value *end_map(ir_builder *b, ir_value *element) {
  ir_op *map = b->block->parent;
  const expr *dims[IR_MAX_RANK];
  int rank = core_extents(b->block, dims);
  ir_value *destination =
      core_add_result(map, ir_tensor_type(b->context, element->type->element, dims, rank));
  core_space point = core_point_of(b->block);
  build_store(b, element, destination, point.groups[GROUP_EXTENTS].at);
  return end_region(b)->results[0];
}

void begin_reduce(ir_builder *b, ir_opcode combiner, const expr *const *extents, int rank,
                  const expr **out_indices) {
  ir_set_string(begin_points(b, OP_REDUCE, extents, rank, out_indices), KEY_COMBINER,
                ir_info(combiner)->name);
}

ir_opcode reduce_combiner(const ir_op *reduce) {
  return ir_opcode_named(ir_get_string(reduce, KEY_COMBINER));
}

ir_value *build_identity(ir_builder *b, ir_opcode combiner, const ir_type *type) {
  int64_t greatest = (int64_t)((UINT64_C(1) << (element_bits(type->element) - 1)) - 1);
  switch (combiner) {
  case OP_ADDF: return build_float(b, type, 0);
  case OP_MULF: return build_float(b, type, 1);
  case OP_MAXIMUMF: return build_float(b, type, -INFINITY);
  case OP_MINIMUMF: return build_float(b, type, INFINITY);
  case OP_ADDI:
  case OP_ORI:
  case OP_XORI:
  case OP_MAXUI: return build_int(b, type, 0);
  case OP_MULI: return build_int(b, type, 1);
  case OP_ANDI:
  case OP_MINUI: return build_int(b, type, -1);
  case OP_MAXSI: return build_int(b, type, -greatest - 1);
  case OP_MINSI: return build_int(b, type, greatest);
  default: return NULL;
  }
}

hash_map core_bind_point(ir_builder *b, const ir_block *region, const core_space *point) {
  core_signature signature = core_signature_of(region);
  ir_mapping mapping = {.pool = b->context->arena};
  int position = 0;
  for (int i = 0; i < signature.group_count; i++) {
    const dim_list *list = &point->groups[signature.groups[i]];
    for (int j = 0; j < list->count; j++, position++)
      if (region->arguments[position]->uses)
        map_put(&mapping, region->arguments[position], build_index(b, list->at[j]));
  }
  return mapping;
}

ir_value *core_inline_region(ir_builder *b, const ir_block *region, const core_space *point, ir_value *sum) {
  ir_mapping mapping = core_bind_point(b, region, point);
  if (core_signature_of(region).takes_sum) map_put(&mapping, region_sum(region), sum);
  return ir_inline_block(b, region, &mapping);
}

void core_copy_region(const ir_block *from, ir_block *to, const core_space *point) {
  ir_builder b = builder_at_end(to);
  ir_value *yielded =
      core_inline_region(&b, from, point, core_signature_of(to).takes_sum ? region_sum(to) : NULL);
  end_region_with(&b, &yielded, yielded != NULL);
}
