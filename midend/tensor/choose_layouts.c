/* Orders the dimensions of every tensor that is not an input or an output, so that each kernel's innermost
 * loop walks memory one element at a time. Nothing is copied: only indices change.
 *
 *   %c : tensor<1x64x56x56> = tw.contract rows = [56, 56], columns = [64] { write c[0, %n, %y, %x] }
 *   %p = tw.map (%n, %y, %x) { pool(c[0, %n, ...]) }
 * becomes
 *   %c : tensor<1x56x56x64> = tw.contract rows = [56, 56], columns = [64] { write c[0, %y, %x, %n] }
 *   %p = tw.map (%y, %x, %n) { pool(c[0, ..., %n]) }
 *
 * A contraction makes its columns together, a map follows what it reads, and a tensor follows its writer.
 * So a convolutional network runs channels-last from its first convolution on. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"

enum { PROBED_RUN = 4 };

static void sort_by_key(int *order, const int64_t *keys, int count) {
  for (int i = 0; i < count; i++) {
    int at = i;
    for (; at > 0 && keys[order[at - 1]] > keys[i]; at--) order[at] = order[at - 1];
    order[at] = i;
  }
}

static ir_op *apply_order(ir_op *op, dim_group group, const int64_t *keys) {
  regrouping plan = regrouping_identity(op);
  int order[IR_MAX_RANK];
  sort_by_key(order, keys, plan.counts[group]);
  bool is_changed = false;
  for (int i = 0; i < plan.counts[group]; i++) {
    is_changed |= order[i] != i;
    plan.sources[group][i].position = order[i];
  }
  return is_changed ? regroup(op, &plan) : op;
}

static ir_op *order_depth(ir_op *op) {
  const ir_block *lhs = op->regions[CONTRACT_LHS];
  const ir_op *read = largest_read(lhs);
  int count = ir_get_attr(op, KEY_DEPTH)->count;
  int64_t keys[IR_MAX_RANK] = {0};
  for (int i = 0; read && i < count; i++) {
    access_pattern pattern = access_along(read, lhs->arguments[lhs->argument_count - count + i], 0);
    if (!pattern.stride) return op;
    keys[i] = -expr_estimate(pattern.stride);
  }
  return apply_order(op, GROUP_DEPTH, keys);
}

static bool has_fixed_layout(const ir_value *result) {
  IR_FOR_EACH_USE (use, result)
    if (use->op->opcode != OP_EXTRACT) return true;
  return core_updates(result->op) || !ir_defined_by(ir_operand(result->op, result->position), OP_EMPTY);
}

/* A broadcast read is repeated from cache, so it has no say in the order. */
static bool moves_with_every_index(const ir_op *access, const ir_block *body) {
  for (int i = 0; i < body->argument_count; i++)
    if (!expr_is_constant(index_expr(body->arguments[i])) &&
        access_along(access, body->arguments[i], 0).kind == ACCESS_INVARIANT)
      return false;
  return true;
}

/* Whether the access takes turns between two contiguous runs, as a shuffle of channels does. */
static bool interleaves(const ir_op *access, ir_value *index) {
  const expr *offset = access_offset(access), *at = index_expr(index);
  if (expr_is_constant(at)) return false;
  const expr *third = expr_replace(offset, at, ir_int(access->context, 2));
  return expr_is(expr_sub(third, expr_replace(offset, at, ir_int(access->context, 0))), 1) &&
         !expr_is(expr_sub(third, expr_replace(offset, at, ir_int(access->context, 1))), 1);
}

/* The elements that the map would access contiguously with this index innermost. */
static int64_t count_contiguous(const ir_op *map, ir_value *index) {
  int64_t elements = 0;
  IR_WALK (op, map) {
    bool is_fixed_write = op->opcode == OP_WRITE && has_fixed_layout(core_result_of(op));
    if (!is_fixed_write && (op->opcode != OP_EXTRACT || ir_defined_by(access_target(op), OP_CONSTANT)))
      continue;
    if ((access_along(op, index, PROBED_RUN).kind != ACCESS_CONTIGUOUS && !interleaves(op, index)) ||
        !moves_with_every_index(op, map->regions[0]))
      continue;
    elements += expr_estimate(ir_type_element_count(access_target(op)->type)) * (is_fixed_write ? 2 : 1);
  }
  return elements;
}

static ir_op *order_map(ir_op *map) {
  const ir_block *body = map->regions[0];
  const expr *extents[IR_MAX_RANK];
  int64_t keys[IR_MAX_RANK] = {0}, most = 0;
  int best = -1;
  for (int i = core_extents(body, extents) - 1; i >= 0; i--) {
    int64_t elements = extents[i]->max >= PROBED_RUN ? count_contiguous(map, body->arguments[i]) : 0;
    if (elements <= most) continue;
    most = elements;
    best = i;
  }
  if (best < 0) return map;
  keys[best] = 1;
  return apply_order(map, GROUP_EXTENTS, keys);
}

/* The tensor's dimensions in the order that the loops of `region` move them, slowest first. */
static void order_for_access(const ir_op *access, const ir_block *region, int *out_order) {
  const expr *indices[IR_MAX_RANK], *extents[IR_MAX_RANK];
  int64_t keys[IR_MAX_RANK];
  int rank = access_indices(access, indices), count = core_extents(region, extents);
  for (int i = 0; i < rank; i++) {
    int loop = count - 1;
    while (loop >= 0 && !expr_depends_on(indices[i], index_expr(region->arguments[loop]))) loop--;
    keys[i] = 2 * (int64_t)loop;
    if (loop < 0) continue;
    /* Of k floordiv 32 and k mod 32, the second moves at the first step. */
    const expr *index = index_expr(region->arguments[loop]);
    keys[i] += expr_replace(indices[i], index, ir_int(access->context, 0)) !=
               expr_replace(indices[i], index, ir_int(access->context, 1));
  }
  sort_by_key(out_order, keys, rank);
}

/* A contraction that alone reads the tensor orders the outer dimensions, so that its depth is one run. */
static void prefer_reader(const ir_value *result, int *order) {
  const ir_op *read = ir_has_one_use(result) ? result->uses->op : NULL;
  const ir_op *reader = read ? enclosing_core_op(read) : NULL;
  if (!reader || reader->opcode != OP_CONTRACT || !ir_ancestor_in(read, reader->regions[CONTRACT_LHS]))
    return;
  int wanted[IR_MAX_RANK], rank = result->type->rank;
  order_for_access(read, reader->regions[CONTRACT_LHS], wanted);
  for (int i = 0; i < rank && wanted[rank - 1] == order[rank - 1]; i++) order[i] = wanted[i];
}

static void permute_access(ir_op *access, ir_value *tensor, const int *order) {
  const expr *indices[IR_MAX_RANK], *permuted[IR_MAX_RANK];
  for (int i = access_indices(access, indices) - 1; i >= 0; i--) permuted[i] = indices[order[i]];
  access_retarget(access, tensor, permuted);
}

static void order_result(ir_value *result) {
  ir_op *op = result->op, *write = core_only_write(result);
  const ir_type *type = result->type;
  if (!write || type->rank < 2 || has_fixed_layout(result)) return;
  int order[IR_MAX_RANK];
  order_for_access(write, core_epilogue(op), order);
  prefer_reader(result, order);

  const expr *dims[IR_MAX_RANK];
  bool moves_data = false;
  for (int i = 0, previous = -1; i < type->rank; i++) {
    dims[i] = type->dims[order[i]];
    if (expr_is(dims[i], 1)) continue;
    moves_data |= order[i] < previous;
    previous = order[i];
  }
  if (!moves_data) return;

  ir_op_list reads = {0};
  IR_FOR_EACH_USE (use, result) VEC_PUSH(op->context->arena, &reads, use->op);
  result->type = ir_tensor_type(op->context, type->element, dims, type->rank);
  ir_builder b = builder_before(op);
  ir_set_operand(op, result->position, build_allocation(&b, result->type));
  permute_access(write, ir_operand(op, result->position), order);
  VEC_FOR_EACH (read, &reads) permute_access(*read, result, order);
}

/* A constant that a map reads against the grain, such as a depthwise filter, is stored in the map's order. */
static void order_constant(ir_op *read, ir_op *map) {
  const ir_block *body = map->regions[0];
  ir_value *constant = access_target(read), *last = body->arguments[body->argument_count - 1];
  const ir_type *type = constant->type;
  if (access_along(read, last, PROBED_RUN).kind != ACCESS_STRIDED) return;
  const ir_op *reduce = ir_enclosing(read, OP_REDUCE);
  if (reduce && count_contiguous(map, last) == 0) return; /* the reduction is what will be vectorized */

  int order[IR_MAX_RANK];
  const expr *dims[IR_MAX_RANK], *indices[IR_MAX_RANK], *original[IR_MAX_RANK];
  order_for_access(read, body, order);
  for (int i = 0; i < type->rank; i++) dims[i] = type->dims[order[i]];
  ir_builder b = builder_before(map);
  begin_map(&b, dims, type->rank, indices);
  for (int i = 0; i < type->rank; i++) original[order[i]] = indices[i];
  permute_access(read, end_map(&b, build_load(&b, constant, original)), order);
}

static void order_constants(ir_op *map) {
  ir_op_list ops = ir_collect(map);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_EXTRACT && ir_defined_by(access_target(*op), OP_CONSTANT))
      order_constant(*op, map);
}

void choose_layouts(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (each, &ops) {
    ir_op *op = *each;
    if (op->is_erased || !ir_has_trait(op, TRAIT_CORE) || !op->result_count) continue;
    if (op->opcode == OP_CONTRACT) op = order_depth(op);
    if (op->opcode == OP_MAP) op = order_map(op);
    if (op->opcode == OP_MAP && op->regions[0]->argument_count) order_constants(op);
    for (int i = 0; i < op->result_count; i++) order_result(op->results[i]);
  }
}
