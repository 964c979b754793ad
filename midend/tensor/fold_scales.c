/* A constant scale per column, applied before anything nonlinear, moves into constant weights. This is how
 * BatchNorm folds.
 *
 *   rhs { w[%n, %k] }           epilogue { relu((%sum + b[%n]) * s[%n] + t[%n]) }
 * becomes
 *   rhs { w[%n, %k] * s[%n] }   epilogue { relu(%sum + offset[%n]) }
 *
 * pack-weights and fold-constants then do the multiplications. */
#include "midend/ir/access.h"
#include "midend/passes.h"
#include "midend/tensor/narrow/decoding.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/value_range.h"

#include <float.h>
#include <math.h>

enum { MAX_STEPS = 8 };

/* The ops that the sum passes through, each with one constant operand. */
typedef struct affine_chain {
  int count;
  ir_op *steps[MAX_STEPS];
  ir_value *constants[MAX_STEPS];
} affine_chain;

static void note_non_column(const expr *variable, void *state) {
  const core_space **point = state;
  for (int i = 0; *point && i < (*point)->groups[GROUP_BATCH].count; i++)
    if ((*point)->groups[GROUP_BATCH].at[i] == variable) return;
  for (int i = 0; *point && i < (*point)->groups[GROUP_COLUMNS].count; i++)
    if ((*point)->groups[GROUP_COLUMNS].at[i] == variable) return;
  *point = NULL;
}

static bool is_column_constant(const ir_value *value, const core_space *point) {
  if (ir_defined_by(value, OP_EXTRACT))
    expr_visit_variables(access_offset(value->op), note_non_column, &point);
  return point && isfinite(largest_magnitude(value));
}

static affine_chain find_chain(const ir_block *epilogue) {
  core_space point = core_point_of(epilogue);
  affine_chain chain = {0};
  bool scales_columns = false;
  ir_value *value = epilogue->arguments[epilogue->argument_count - 1];
  while (chain.count < MAX_STEPS && ir_has_one_use(value)) {
    ir_op *step = value->uses->op;
    bool is_affine = step->opcode == OP_ADDF || step->opcode == OP_MULF ||
                     (step->opcode == OP_SUBF && ir_operand(step, 0) == value);
    if (!is_affine || step->block != epilogue) break;
    ir_value *constant = ir_operand(step, ir_operand(step, 0) == value);
    if (!is_column_constant(constant, &point)) break;
    scales_columns |= step->opcode == OP_MULF && constant->op->opcode == OP_EXTRACT;
    chain.steps[chain.count] = step;
    chain.constants[chain.count++] = constant;
    value = step->results[0];
  }
  if (!scales_columns) chain.count = 0;
  return chain;
}

/* Large weights and a large scale may be meant for tiny inputs, and overflow once they meet. */
static bool stays_finite(const ir_block *rhs, const affine_chain *chain) {
  double scale = 1;
  for (int i = 0; i < chain->count; i++)
    if (chain->steps[i]->opcode == OP_MULF) scale *= fmax(largest_magnitude(chain->constants[i]), 1);
  IR_FOR_EACH_OP (top, rhs)
    IR_WALK (op, top)
      if (op->result_count && op->results[0]->type->element == ELEMENT_F32 &&
          (op->opcode == OP_EXTRACT || op->opcode == OP_CONSTANT) &&
          largest_magnitude(op->results[0]) * scale > FLT_MAX)
        return false;
  return true;
}

typedef struct column_move {
  core_space from;
  const core_space *to;
} column_move;

static const expr *move_index(const expr *variable, void *state) {
  const column_move *move = state;
  for (int group = 0; group < GROUP_COUNT; group++)
    for (int i = 0; i < move->to->groups[group].count; i++)
      if (i < move->from.groups[group].count && move->from.groups[group].at[i] == variable)
        return move->to->groups[group].at[i];
  return NULL;
}

static ir_value *build_constant_at(ir_builder *b, const ir_op *contraction, const ir_value *constant,
                                   const core_space *point) {
  double scalar = 0;
  if (ir_match_float(constant, &scalar)) return build_float(b, constant->type, scalar);
  column_move move = {core_point_of(core_epilogue(contraction)), point};
  const expr *indices[IR_MAX_RANK];
  for (int i = access_indices(constant->op, indices) - 1; i >= 0; i--)
    indices[i] = expr_substitute(indices[i], move_index, &move);
  return build_load(b, access_target(constant->op), indices);
}

static dim_list batch_and_columns(const core_space *space) {
  dim_list joined = space->groups[GROUP_BATCH];
  for (int i = 0; i < space->groups[GROUP_COLUMNS].count; i++)
    joined.at[joined.count++] = space->groups[GROUP_COLUMNS].at[i];
  return joined;
}

/* What the chain makes of a sum of zero. */
static ir_value *build_offsets(ir_op *op, const affine_chain *chain) {
  core_space space = core_space_of(op), point = {0};
  dim_list extents = batch_and_columns(&space), indices;
  ir_builder b = builder_before(op);
  begin_map(&b, extents.at, extents.count, indices.at);
  for (int i = 0; i < extents.count; i++) {
    dim_list *list = &point.groups[i < space.groups[GROUP_BATCH].count ? GROUP_BATCH : GROUP_COLUMNS];
    list->at[list->count++] = indices.at[i];
  }
  ir_value *offset = build_zero(&b, chain->constants[0]->type);
  for (int i = 0; i < chain->count; i++)
    offset = build_binary(&b, chain->steps[i]->opcode, offset,
                          build_constant_at(&b, op, chain->constants[i], &point));
  return end_map(&b, offset);
}

static void fold_chain(ir_op *op, const affine_chain *chain) {
  ir_op *yield = op->regions[CONTRACT_RHS]->last;
  core_space point = core_point_of(yield->block);
  ir_builder b = builder_before(yield);
  for (int i = 0; i < chain->count; i++) {
    if (chain->steps[i]->opcode != OP_MULF) continue;
    ir_value *scale = build_constant_at(&b, op, chain->constants[i], &point);
    ir_set_operand(yield, 0, build_binary(&b, OP_MULF, ir_operand(yield, 0), scale));
  }
  ir_value *offsets = build_offsets(op, chain);
  ir_op *last = chain->steps[chain->count - 1];
  point = core_point_of(last->block);
  b = builder_before(last);
  ir_value *sum = last->block->arguments[last->block->argument_count - 1];
  dim_list indices = batch_and_columns(&point);
  ir_replace_op(last, build_binary(&b, OP_ADDF, sum, build_load(&b, offsets, indices.at)));
}

void fold_scales(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->opcode != OP_CONTRACT) continue;
    const ir_block *rhs = (*op)->regions[CONTRACT_RHS];
    if (ir_operand(rhs->last, 0)->type->element != ELEMENT_F32 || !region_facts_of(rhs).is_constant ||
        decodes_constants(rhs))
      continue;
    affine_chain chain = find_chain(core_epilogue(*op));
    if (chain.count && stays_finite(rhs, &chain)) fold_chain(*op, &chain);
  }
}
