#include "midend/kernel/lane_analysis.h"

#include "midend/ir/index.h"

bool is_varying(const lane_analysis *analysis, const ir_value *value) {
  return map_get(&analysis->varying, value);
}

bool expr_has_varying_data(const lane_analysis *analysis, const expr *e) {
  for (int i = 0; i < e->count; i++)
    if (expr_has_varying_data(analysis, e->operands[i])) return true;
  return e != analysis->lane && index_value_of(e) && is_varying(analysis, index_value_of(e));
}

bool expr_is_varying(const lane_analysis *analysis, const expr *e) {
  return expr_depends_on(e, analysis->lane) || expr_has_varying_data(analysis, e);
}

const expr *expr_in_lane(const lane_analysis *analysis, const expr *e, int lane) {
  return expr_replace(e, analysis->lane, expr_constant(e->pool, lane));
}

static void mark(lane_analysis *analysis, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) map_put(&analysis->varying, values[i], values[i]);
}

static bool sign_is_uniform(const lane_analysis *analysis, const expr *e) {
  return !expr_is_varying(analysis, expr_div_int(e, analysis->width));
}

static void restate_uniform_comparison(const lane_analysis *analysis, ir_op *op) {
  int64_t predicate = ir_get_int(op, KEY_PREDICATE, CMPI_EQ);
  if (ir_operand(op, 0)->type != ir_scalar_type(op->context, ELEMENT_INDEX) || predicate < CMPI_SLT ||
      predicate > CMPI_SGE)
    return;
  const expr *x = index_expr(ir_operand(op, 0)), *y = index_expr(ir_operand(op, 1));
  if (!expr_is_varying(analysis, x) && !expr_is_varying(analysis, y)) return;
  const expr *decider = predicate == CMPI_SLT || predicate == CMPI_SGE ? expr_sub(x, y) : expr_sub(y, x);
  if (expr_has_varying_data(analysis, x) || expr_has_varying_data(analysis, y)) return;
  if (!sign_is_uniform(analysis, decider) &&
      !sign_is_uniform(analysis, expr_add_int(expr_mul_int(decider, -1), -1)))
    return;
  ir_builder b = builder_before(op);
  ir_set_operand(op, 0, build_index(&b, expr_in_lane(analysis, x, 0)));
  ir_set_operand(op, 1, build_index(&b, expr_in_lane(analysis, y, 0)));
}

static bool has_varying_operand(const lane_analysis *analysis, const ir_op *op, int first, int end) {
  for (int i = first; i < end; i++)
    if (is_varying(analysis, ir_operand(op, i))) return true;
  return false;
}

static bool has_vector_form(const lane_analysis *analysis, const ir_op *op) {
  if (op->opcode == OP_EXTRACT_LANE) {
    const expr *position = index_expr(ir_operand(op, 1));
    return !is_varying(analysis, ir_operand(op, 0)) &&
           expr_is_constant(expr_in_lane(analysis, position, 0)) &&
           !expr_has_varying_data(analysis, position) &&
           expr_is_constant(expr_in_lane(analysis, position, 1));
  }
  if (op->result_count && op->results[0]->type->kind != TYPE_SCALAR) return false;
  return ir_has_trait(op, TRAIT_ELEMENTWISE) || op->opcode == OP_LOAD || op->opcode == OP_STORE;
}

static void analyze_block(lane_analysis *analysis, ir_block *block);

static void analyze_branch(lane_analysis *analysis, ir_op *op) {
  bool diverges = is_varying(analysis, ir_operand(op, 0));
  analysis->needs_masks |= diverges;
  for (int r = 0; r < op->region_count; r++) analyze_block(analysis, op->regions[r]);
  for (int i = 0; i < op->result_count; i++)
    if (diverges || is_varying(analysis, ir_operand(op->regions[0]->last, i)) ||
        is_varying(analysis, ir_operand(op->regions[1]->last, i)))
      mark(analysis, &op->results[i], 1);
}

static void analyze_loop(lane_analysis *analysis, ir_op *op) {
  ir_block *body = op->regions[0];
  if (has_varying_operand(analysis, op, 0, 3)) analysis->is_vectorizable = false;
  for (bool is_changed = true; is_changed;) {
    analyze_block(analysis, body);
    is_changed = false;
    for (int i = 0; i < op->result_count; i++) {
      if (is_varying(analysis, op->results[i])) continue;
      if (!is_varying(analysis, ir_operand(op, 3 + i)) && !is_varying(analysis, ir_operand(body->last, i)))
        continue;
      mark(analysis, (ir_value *[]){op->results[i], body->arguments[1 + i]}, 2);
      is_changed = true;
    }
  }
}

static void analyze_block(lane_analysis *analysis, ir_block *block) {
  IR_FOR_EACH_OP (op, block) {
    if (op->opcode == OP_CMPI) restate_uniform_comparison(analysis, op);
    if (op->opcode == OP_INDEX) {
      if (expr_is_varying(analysis, index_expr(op->results[0]))) mark(analysis, op->results, 1);
    } else if (op->opcode == OP_IF) {
      analyze_branch(analysis, op);
    } else if (op->opcode == OP_FOR) {
      analyze_loop(analysis, op);
    } else if (op->region_count || ir_has_trait(op, TRAIT_CONVERGENT)) {
      analysis->is_vectorizable = false;
    } else if (!ir_has_trait(op, TRAIT_TERMINATOR) &&
               has_varying_operand(analysis, op, 0, op->operand_count)) {
      analysis->is_vectorizable &= has_vector_form(analysis, op);
      mark(analysis, op->results, op->result_count);
    }
  }
}

lane_analysis analyze_lanes(ir_op *op) {
  ir_block *body = op->regions[0];
  lane_analysis analysis = {.op = op,
                            .width = (int)ir_get_int(op, KEY_WIDTH, 1),
                            .lane = index_expr(body->arguments[0]),
                            .varying.pool = op->context->arena};
  analysis.needs_masks = op->operand_count &&
                         !expr_is_at_most(ir_int(op->context, analysis.width), index_expr(ir_operand(op, 0)));
  analysis.is_vectorizable = analysis.width > 1;
  mark(&analysis, body->arguments, 1);
  if (analysis.is_vectorizable) analyze_block(&analysis, body);
  return analysis;
}
