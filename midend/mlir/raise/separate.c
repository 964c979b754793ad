/* A linalg.generic either reduces or goes on computing, and writes only at its own point. So
 *
 *   %y = tw.contract lhs { ... } rhs { ... } (%m, %n, %sum) { tw.write relu(%sum), %empty[%n, %m] }
 * becomes
 *   %sums = tw.map (%n, %m) { tw.write (tw.reduce { lhs * rhs }), %e0[%n, %m] }
 *   %y    = tw.map (%n, %m) { tw.write relu(%sums[%n, %m]), %e1[%n, %m] }
 */
#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/mlir/raise/raise.h"
#include "midend/tensor/region_facts.h"

static ir_value *widened(ir_builder *b, ir_value *x, ir_element to) {
  if (x->type->element == to) return x;
  return element_is_float(to) ? build_float_cast(b, x, to) : build_cast(b, OP_EXTSI, x, to);
}

static ir_value *build_sum(ir_builder *b, const ir_op *contraction, core_space point) {
  const ir_element element = core_sum_element(contraction);
  const bool is_float = element_is_float(element);
  const dim_list depth = point.groups[GROUP_DEPTH] = core_space_of(contraction).groups[GROUP_DEPTH];
  begin_reduce(b, is_float ? OP_ADDF : OP_ADDI, depth.at, depth.count, point.groups[GROUP_DEPTH].at);
  ir_value *factors[2];
  for (int i = CONTRACT_LHS; i <= CONTRACT_RHS; i++)
    factors[i] = widened(b, core_inline_region(b, contraction->regions[i], &point, NULL), element);
  return end_region_yielding(b, build_binary(b, is_float ? OP_MULF : OP_MULI, factors[0], factors[1]));
}

/* From the indices of the op's last region, in order. */
static core_space grouped(const ir_op *op, const expr *const *indices) {
  core_space point = core_point_of(core_epilogue(op));
  const core_signature signature = core_signature_of(core_epilogue(op));
  for (int i = 0; i < signature.group_count; i++) {
    dim_list *group = &point.groups[signature.groups[i]];
    for (int j = 0; j < group->count; j++) group->at[j] = *indices++;
  }
  return point;
}

static bool has_plain_writes(const ir_op *op) {
  const expr *origin[IR_MAX_RANK], *indices[IR_MAX_RANK];
  for (int i = 0; i < IR_MAX_RANK; i++) origin[i] = ir_int(op->context, 0);
  for (int i = 0; i < op->result_count; i++) {
    const ir_op *write = core_updates(op) ? NULL : core_only_write(op->results[i]);
    if (!write || write->block != core_epilogue(op) || !invert_access(write, write->block, origin, indices))
      return false;
  }
  return true;
}

static ir_value *build_pointwise(ir_builder *b, const ir_op *op, const ir_value *result) {
  const ir_op *write = core_only_write(result);
  const expr *element[IR_MAX_RANK], *indices[IR_MAX_RANK];
  begin_map(b, result->type->dims, result->type->rank, element);
  invert_access(write, write->block, element, indices);
  const core_space point = grouped(op, indices);
  ir_mapping mapping = core_bind_point(b, write->block, &point);
  if (op->opcode == OP_CONTRACT) map_put(&mapping, region_sum(write->block), build_sum(b, op, point));
  return end_map(b, ir_clone_slice(b, ir_operand(write, 0), write->block, &mapping));
}

/* tw.read and tw.write become tensor.extract and tensor.insert on what a slot holds. */
static void access_through_slot(ir_op *access, ir_value *slot) {
  ir_builder b = builder_before(access);
  const expr *indices[IR_MAX_RANK];
  access_indices(access, indices);
  ir_value *tensor = build_fetch(&b, slot, access_target(access)->type);
  if (access->opcode == OP_READ) {
    ir_replace_op(access, build_load(&b, tensor, indices));
    return;
  }
  build_keep(
      &b, slot,
      ir_add_result(build_access(&b, OP_INSERT, ir_operand(access, 0), tensor, indices), tensor->type));
  ir_erase(access);
}

static void build_loops(ir_builder *b, const ir_op *op, ir_value **out_results) {
  hash_map slots = {.pool = b->context->arena};
  for (int i = 0; i < op->result_count; i++) {
    map_put(&slots, ir_operand(op, i), out_results[i] = build_slot(b));
    build_keep(b, out_results[i], ir_operand(op, i));
  }
  const expr *indices[IR_MAX_RANK];
  const int count = core_extents(core_epilogue(op), indices);
  const ir_op *last_before = op->previous;
  for (int i = 0; i < count; i++) indices[i] = begin_for(b, ir_int(b->context, 0), indices[i], 1);
  const core_space point = grouped(op, indices);
  core_inline_region(b, core_epilogue(op), &point,
                     op->opcode == OP_CONTRACT ? build_sum(b, op, point) : NULL);
  for (int i = 0; i < count; i++) end_region(b);
  ir_op_list accesses = {0};
  for (ir_op *top = last_before->next; top != op; top = top->next)
    IR_WALK (inner, top)
      if (inner->opcode == OP_READ || inner->opcode == OP_WRITE)
        VEC_PUSH(b->context->arena, &accesses, inner);
  VEC_FOR_EACH (access, &accesses) access_through_slot(*access, map_get(&slots, access_target(*access)));
  for (int i = 0; i < op->result_count; i++)
    out_results[i] = build_fetch(b, out_results[i], op->results[i]->type);
}

static void make_pointwise(ir_op *op) {
  ir_builder b = builder_before(op);
  ir_value **results = ARENA_NEW(op->context->arena, ir_value *, (size_t)op->result_count + 1);
  if (has_plain_writes(op))
    for (int i = 0; i < op->result_count; i++) results[i] = build_pointwise(&b, op, op->results[i]);
  else
    build_loops(&b, op, results);
  ir_replace_results(op, results);
}

static void move_to_own_map(ir_op *reduce, ir_op *map) {
  const ir_type *type = map->results[0]->type;
  ir_builder b = builder_before(map);
  core_space point = {.groups[GROUP_EXTENTS].count = type->rank};
  begin_map(&b, type->dims, type->rank, point.groups[GROUP_EXTENTS].at);
  ir_mapping mapping = core_bind_point(&b, map->regions[0], &point);
  ir_value *totals = end_map(&b, ir_clone_slice(&b, reduce->results[0], map->regions[0], &mapping));
  b = builder_before(reduce);
  ir_replace_op(reduce, build_load(&b, totals, core_point_of(map->regions[0]).groups[GROUP_EXTENTS].at));
}

static void separate_reductions(ir_op *map) {
  const ir_value *written = ir_operand(pointwise_write(map), 0);
  IR_FOR_EACH_OP (op, map->regions[0])
    if (op->opcode == OP_REDUCE && op->results[0] != written) move_to_own_map(op, map);
}

void separate_core_ops(ir_op *function) {
  ir_op_list ops = collect_host_level(function);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_CONTRACT ||
        ((*op)->opcode == OP_MAP && (*op)->result_count && !pointwise_write(*op)))
      make_pointwise(*op);
  ops = collect_host_level(function);
  VEC_FOR_EACH (op, &ops)
    if (pointwise_write(*op)) separate_reductions(*op);
}
