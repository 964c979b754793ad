/* Leaves only contractions that a matrix kernel suits, with each dimension in its true group.
 *
 *   batch = [s0], rows = [s1], columns = [384], where the rhs ignores the batch
 * becomes
 *   batch = [], rows = [s0, s1], columns = [384]
 *
 * One with nothing to reuse, such as a depthwise convolution or a matrix times a vector, becomes a map
 * around a tw.reduce. So does one that sums anything but f32, unless its operands are bytes less their
 * zero points. The two products of one query's attention stay, with one row, for fuse-attention. */
#include "midend/tensor/simplify_contractions.h"

#include "midend/ir/access.h"
#include "midend/passes.h"
#include "midend/tensor/narrow/exact_products.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"

enum { MIN_BATCHED_COLUMNS = 4, MAX_SOFTMAX_OPS = 32 };

static bool uses_index(const ir_block *region, int position) {
  IR_FOR_EACH_USE (use, region->arguments[position])
    if (use->op->opcode != OP_INDEX || use->op->results[0]->uses) return true;
  return false;
}

static ir_op *regroup_contraction(ir_op *op) {
  core_space space = core_space_of(op);
  regrouping plan = {0};
  for (int group = 0; group < GROUP_COUNT; group++)
    for (int i = 0; i < space.groups[group].count; i++) {
      if (expr_is(space.groups[group].at[i], 1)) continue;
      dim_group to = (dim_group)group;
      if (group == GROUP_BATCH && !uses_index(op->regions[CONTRACT_RHS], i))
        to = GROUP_ROWS;
      else if (group == GROUP_BATCH && !uses_index(op->regions[CONTRACT_LHS], i))
        to = GROUP_COLUMNS;
      regrouping_add(&plan, to, (dim_group)group, i);
    }
  return regroup(op, &plan);
}

static bool suits_matrix_kernel(const ir_op *op) {
  core_space space = core_space_of(op);
  const expr *columns = core_group_size(op, GROUP_COLUMNS);
  const expr *depth = core_group_size(op, GROUP_DEPTH);
  if (columns->max <= 1 || depth->max <= 1) return false;
  if (core_group_size(op, GROUP_ROWS)->max == 0) return false;
  if (space.groups[GROUP_BATCH].count && columns->max < MIN_BATCHED_COLUMNS) return false;
  return space.groups[GROUP_ROWS].count || region_facts_of(op->regions[CONTRACT_RHS]).is_constant;
}

static ir_value *build_operand(ir_builder *b, const ir_op *op, int region, const core_space *point) {
  ir_value *element = core_inline_region(b, op->regions[region], point, NULL);
  ir_element to = core_sum_element(op);
  if (element->type->element == to) return element;
  return element_is_float(to) ? build_float_cast(b, element, to) : build_cast(b, OP_EXTSI, element, to);
}

static void build_point(ir_builder *b, const ir_op *op, const expr *const *indices) {
  core_space space = core_space_of(op), point = space;
  core_signature signature = core_signature_of(core_epilogue(op));
  for (int i = 0; i < signature.group_count; i++)
    for (int j = 0; j < point.groups[signature.groups[i]].count; j++)
      point.groups[signature.groups[i]].at[j] = *indices++;

  bool is_float = element_is_float(core_sum_element(op));
  const dim_list *depth = &space.groups[GROUP_DEPTH];
  if (depth->count)
    begin_reduce(b, is_float ? OP_ADDF : OP_ADDI, depth->at, depth->count, point.groups[GROUP_DEPTH].at);
  ir_value *lhs = build_operand(b, op, CONTRACT_LHS, &point);
  ir_value *sum =
      build_binary(b, is_float ? OP_MULF : OP_MULI, lhs, build_operand(b, op, CONTRACT_RHS, &point));
  if (depth->count) sum = end_region_yielding(b, sum);
  core_inline_region(b, core_epilogue(op), &point, sum);
}

/* The map runs over its result where it can, so that readers can fuse with it. */
void contraction_to_map(ir_op *op) {
  ir_builder b = builder_before(op);
  const ir_op *write = op->result_count == 1 ? core_only_write(op->results[0]) : NULL;
  const expr *own[IR_MAX_RANK], *indices[IR_MAX_RANK];
  if (write) {
    const ir_type *result = op->results[0]->type;
    begin_map(&b, result->dims, result->rank, own);
    if (!invert_access(write, core_epilogue(op), own, indices)) {
      ir_erase(b.block->parent);
      b = builder_before(op);
      write = NULL;
    }
  }
  if (!write) begin_map(&b, own, core_extents(core_epilogue(op), own), indices);
  build_point(&b, op, indices);
  ir_op *map = end_region(&b);
  core_hand_over(op, map);
  if (write) {
    ir_op *copy = core_only_write(map->results[0]);
    access_retarget(copy, access_target(copy), own);
  }
}

static bool lacks_rows(const ir_op *op) {
  return op->opcode == OP_CONTRACT && core_sum_element(op) == ELEMENT_F32 &&
         !ir_get_attr(op, KEY_ROWS)->count && ir_get_attr(op, KEY_COLUMNS)->count == 1 &&
         ir_get_attr(op, KEY_DEPTH)->count == 1 && !region_facts_of(op->regions[CONTRACT_RHS]).is_constant;
}

/* The one contraction that the maps after `scores` lead to, if they hold an exponential. */
static ir_op *product_after_softmax(ir_op *scores) {
  ir_op *found[MAX_SOFTMAX_OPS] = {scores}, *product = NULL;
  bool has_exponential = false;
  for (int next = 0, count = 1; next < count; next++) {
    if (found[next]->result_count != 1) return NULL;
    IR_FOR_EACH_USE (use, found[next]->results[0]) {
      ir_op *reader = enclosing_core_op(use->op);
      int at = 0;
      while (at < count && found[at] != reader) at++;
      if (!reader || at == MAX_SOFTMAX_OPS || (reader->opcode != OP_MAP && product && product != reader))
        return NULL;
      if (reader->opcode != OP_MAP)
        product = reader;
      else if (at == count)
        has_exponential |= ir_holds(found[count++] = reader, OP_EXP);
    }
  }
  return has_exponential ? product : NULL;
}

static void give_one_row(ir_op *op) {
  ir_builder b = builder_before(op);
  core_space space = core_space_of(op);
  space.groups[GROUP_ROWS] = (dim_list){1, {ir_int(op->context, 1)}};
  ir_op *heir = build_core_op(&b, OP_CONTRACT, &space, ELEMENT_F32);
  for (int r = 0; r < op->region_count; r++) {
    const bool is_operand = r != CONTRACT_EPILOGUE;
    core_space point = core_point_of(heir->regions[r]);
    point.groups[GROUP_ROWS].count = 0;
    b = builder_at_end(heir->regions[r]);
    ir_value *element =
        core_inline_region(&b, op->regions[r], &point, is_operand ? NULL : region_sum(heir->regions[r]));
    end_region_with(&b, &element, is_operand);
  }
  core_hand_over(op, heir);
}

void simplify_contractions(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if (!(*op)->is_erased && (*op)->opcode == OP_CONTRACT) *op = regroup_contraction(*op);
  VEC_FOR_EACH (op, &ops) {
    ir_op *contraction = *op;
    if (contraction->is_erased || contraction->opcode != OP_CONTRACT) continue;
    ir_op *product = lacks_rows(contraction) ? product_after_softmax(contraction) : NULL;
    if (product && lacks_rows(product)) {
      give_one_row(contraction);
      give_one_row(product);
      continue;
    }
    ir_element sum = core_sum_element(contraction);
    bool stays = suits_matrix_kernel(contraction) &&
                 (sum == ELEMENT_F32 || (sum == ELEMENT_I32 && has_small_operands(contraction)));
    if (!stays) contraction_to_map(contraction);
  }
}
