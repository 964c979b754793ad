/* Local rewrites that never change a result.
 *
 *   %j = tw.index d0 floordiv 8 (%i)   with %i < 8
 *   %c = arith.cmpi slt, %j, %one
 *   %v = scf.if %c { x[%j] * 1.0 } else { 0.0 }
 * becomes
 *   %v = x[0]
 */
#include "midend/interpreter/lanes.h"
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/ir/upstream.h"
#include "midend/passes.h"
#include "midend/text/number.h"

#include <math.h>

/* An index, or an i64 that only restates one. NULL for anything else. */
static const expr *integer_expr(ir_context *context, ir_value *value) {
  int64_t constant = 0;
  if (ir_is_index(value)) return index_expr(value);
  if (value->type != ir_scalar_type(context, ELEMENT_I64)) return NULL;
  if (ir_match_int(value, &constant)) return ir_int(context, constant);
  return ir_defined_by(value, OP_INDEX_CAST) ? index_expr(ir_operand(value->op, 0)) : NULL;
}

static ir_value *simplify_index(ir_builder *b, ir_op *op) {
  const expr *e = index_expr(op->results[0]);
  return index_is_spelled_by(e, op) ? NULL : build_index(b, e);
}

static ir_value *simplify_comparison(ir_builder *b, const ir_op *op) {
  const expr *x = integer_expr(b->context, ir_operand(op, 0)),
             *y = integer_expr(b->context, ir_operand(op, 1));
  if (!x || !y) return NULL;
  int64_t predicate = ir_get_int(op, KEY_PREDICATE, CMPI_EQ);
  if (predicate >= CMPI_ULT) {
    if (x->min < 0 || y->min < 0) return NULL;
    predicate -= CMPI_ULT - CMPI_SLT;
  }
  if (predicate == CMPI_EQ || predicate == CMPI_NE) {
    bool is_decided = x == y || expr_is_less(x, y) || expr_is_less(y, x);
    return is_decided ? build_bool(b, (x == y) == (predicate == CMPI_EQ)) : NULL;
  }
  bool swaps = predicate == CMPI_SLE || predicate == CMPI_SGT;
  bool if_less = predicate == CMPI_SLT || predicate == CMPI_SGT;
  if (expr_is_less(swaps ? y : x, swaps ? x : y)) return build_bool(b, if_less);
  return expr_is_at_most(swaps ? x : y, swaps ? y : x) ? build_bool(b, !if_less) : NULL;
}

static ir_value *simplify_checked_index(ir_builder *b, const ir_op *op) {
  const expr *index = integer_expr(b->context, ir_operand(op, 0));
  bool is_safe = index && expr_is_nonnegative(index) && expr_is_less(index, ir_get_expr(op, KEY_LIMIT));
  return is_safe ? build_index(b, index) : NULL;
}

static ir_value *simplify_integer(const ir_op *op) {
  ir_value *x = ir_operand(op, 0), *y = ir_operand(op, 1);
  int64_t constant = 0, ones = x->type->element == ELEMENT_I1 ? 1 : -1;
  if (ir_has_trait(op, TRAIT_COMMUTATIVE) && ir_match_int(x, &constant)) {
    x = y;
    y = ir_operand(op, 0);
  }
  if (!ir_match_int(y, &constant)) return NULL;
  switch (op->opcode) {
  case OP_ANDI: return constant == ones ? x : constant == 0 ? y : NULL;
  case OP_ORI: return constant == 0 ? x : constant == ones ? y : NULL;
  case OP_MULI: return constant == 1 ? x : constant == 0 ? y : NULL;
  default: return constant == 0 ? x : NULL;
  }
}

static ir_value *simplify_scaling(ir_builder *b, const ir_op *op) {
  ir_value *x = ir_operand(op, 0), *y = ir_operand(op, 1);
  double constant = 0;
  if (op->opcode == OP_MULF && ir_match_float(x, &constant)) {
    x = y;
    y = ir_operand(op, 0);
  }
  if (!ir_match_float(y, &constant)) return NULL;
  if (constant == 1) return x;
  if (constant == -1) return build_unary(b, OP_NEGF, x);
  int exponent = 0;
  bool has_exact_inverse = fabs(frexp(constant, &exponent)) == 0.5 && exponent > -14 && exponent < 14;
  if (op->opcode != OP_DIVF || !has_exact_inverse) return NULL;
  return build_binary(b, OP_MULF, x, build_float(b, y->type, 1 / constant));
}

static ir_value *simplify_difference(ir_builder *b, const ir_op *op) {
  double constant = 1;
  bool negates = ir_match_float(ir_operand(op, 0), &constant) && constant == 0 && signbit(constant);
  return negates ? build_unary(b, OP_NEGF, ir_operand(op, 1)) : NULL;
}

static ir_value *build_lane(ir_builder *b, const ir_type *type, lane bits) {
  if (!element_is_float(type->element)) return build_int(b, type, bits);
  return build_float(b, type, number_real_of_bits(type->element, (uint64_t)bits));
}

/* What the interpreter makes of an op with one or two operands, if those are constants. */
static ir_value *fold_operands(ir_builder *b, const ir_op *op) {
  lane values[2] = {0};
  for (int i = 0; i < op->operand_count; i++) {
    const ir_op *constant = ir_defined_by(ir_operand(op, i), OP_CONSTANT);
    if (!constant || ir_type_is_shaped(constant->results[0]->type)) return NULL;
    values[i] = lane_of_constant(constant);
  }
  const lane_op computed = {op->opcode, ir_operand(op, 0)->type->element, op->results[0]->type->element, 0};
  compute_lanes(computed, values, (const lane *[3]){values, values + 1}, 1);
  return build_lane(b, op->results[0]->type, values[0]);
}

/* Only a source needs this, since importing makes expressions of what matters. Math functions stay, because
 * kernels round them otherwise, and so does an integer division that MLIR may leave undefined. */
static ir_value *fold_source_op(ir_builder *b, const ir_op *op) {
  int64_t divisor = 0;
  if (ir_is_upstream(op)) return upstream_fold(b, op);
  if (!ir_has_trait(op, TRAIT_SAME_TYPE) || op->operand_count != 2) return NULL;
  ir_match_int(ir_operand(op, 1), &divisor);
  return !ir_has_trait(op, TRAIT_COSTLY) || op->opcode == OP_DIVF || divisor > 0 ? fold_operands(b, op)
                                                                                 : NULL;
}

static ir_value *simplify_float_cast(ir_builder *b, const ir_op *op) {
  ir_value *x = ir_operand(op, 0);
  const ir_type *type = op->results[0]->type;
  double constant = 0;
  if (ir_match_float(x, &constant) && !ir_get_int(op, KEY_STORAGE, 0)) return build_float(b, type, constant);
  const ir_op *inner = ir_defined_by(x, op->opcode == OP_EXTF ? OP_TRUNCF : OP_EXTF);
  if (!inner || ir_operand(inner, 0)->type != type) return NULL;
  return op->opcode == OP_TRUNCF || ir_get_int(inner, KEY_STORAGE, 0) ? ir_operand(inner, 0) : NULL;
}

static ir_value *simplify_extract(ir_builder *b, const ir_op *op) {
  const ir_op *constant = ir_defined_by(access_target(op), OP_CONSTANT);
  const ir_attr *data = constant ? ir_get_attr(constant, KEY_VALUE) : NULL;
  if (!data || data->kind != ATTR_BLOB) return NULL;
  const expr *offset = access_offset(op);
  const ir_type *type = op->results[0]->type;
  size_t bytes = (size_t)element_bytes(type->element);
  if (!expr_is_constant(offset) || (uint64_t)offset->constant >= data->blob.size / bytes) return NULL;
  lane bits = 0;
  load_lanes(&bits, type->element, data->blob.data, offset->constant, &(int64_t){0}, 1);
  return build_lane(b, type, bits);
}

static ir_value *simplify_extract_lane(const ir_op *op) {
  ir_value *vector = ir_operand(op, 0);
  int64_t wanted = 0, inserted = 0;
  while (ir_defined_by(vector, OP_INSERT_LANE) && ir_match_int(ir_operand(op, 1), &wanted) &&
         ir_match_int(ir_operand(vector->op, 2), &inserted)) {
    if (wanted == inserted) return ir_operand(vector->op, 0);
    vector = ir_operand(vector->op, 1);
  }
  return ir_defined_by(vector, OP_BROADCAST) ? ir_operand(vector->op, 0) : NULL;
}

/* A value that can stand for the op's one result, or NULL. */
static ir_value *simplify(ir_builder *b, ir_op *op) {
  int64_t known = 0;
  switch (op->opcode) {
  case OP_INDEX: return simplify_index(b, op);
  case OP_CHECKED_INDEX: return simplify_checked_index(b, op);
  case OP_CMPI: return simplify_comparison(b, op);
  case OP_ADDI:
  case OP_SUBI:
  case OP_MULI:
  case OP_ANDI:
  case OP_ORI:
  case OP_XORI:
  case OP_SHRUI: return simplify_integer(op);
  case OP_MULF:
  case OP_DIVF: return simplify_scaling(b, op);
  case OP_SUBF: return simplify_difference(b, op);
  case OP_EXTF:
  case OP_TRUNCF: return simplify_float_cast(b, op);
  case OP_EXTSI:
  case OP_EXTUI:
  case OP_SITOFP:
  case OP_UITOFP: return ir_operand(op, 0)->type->element == ELEMENT_I8 ? fold_operands(b, op) : NULL;
  case OP_EXTRACT: return simplify_extract(b, op);
  case OP_EXTRACT_LANE: return simplify_extract_lane(op);
  case OP_SELECT:
    if (ir_match_int(ir_operand(op, 0), &known)) return ir_operand(op, known ? 1 : 2);
    return ir_operand(op, 1) == ir_operand(op, 2) ? ir_operand(op, 1) : NULL;
  case OP_INDEX_CAST: {
    if (op->results[0]->type->element == ELEMENT_I8) return fold_operands(b, op);
    const expr *index = ir_is_index(op->results[0]) ? integer_expr(b->context, ir_operand(op, 0)) : NULL;
    return index ? build_index(b, index) : NULL;
  }
  default: return NULL;
  }
}

static void replace_by_region(ir_op *op, ir_block *region) {
  while (region->first != region->last) ir_insert(region->first, op->block, op);
  for (int i = 0; i < op->result_count; i++) ir_replace_uses(op->results[i], ir_operand(region->last, i));
  ir_erase(op);
}

/* A loop that runs once becomes its body, and one that never runs goes. */
static void simplify_loop(ir_op *loop) {
  const expr *lower = index_expr(ir_operand(loop, 0)), *upper = index_expr(ir_operand(loop, 1));
  ir_block *body = loop->regions[0];
  if (expr_is_at_most(upper, lower)) {
    for (int i = 0; i < loop->result_count; i++) ir_replace_uses(loop->results[i], ir_operand(loop, 3 + i));
    ir_erase(loop);
  } else if (expr_is_less(lower, upper) &&
             expr_is_at_most(upper, expr_add(lower, index_expr(ir_operand(loop, 2))))) {
    for (int i = 0; i < body->argument_count; i++)
      ir_replace_uses(body->arguments[i], ir_operand(loop, i ? 2 + i : 0));
    replace_by_region(loop, body);
  }
}

static void pin_constant_arguments(ir_builder *b, ir_op *op) {
  for (int i = 0; i < op->operand_count; i++) {
    ir_value *operand = ir_operand(op, i);
    if (operand->op || !ir_is_index(operand) || !expr_is_constant(index_expr(operand))) continue;
    ir_set_operand(op, i, build_index(b, index_expr(operand)));
  }
}

void canonicalize_module(ir_op *module, const pass_options *options) {
  (void)options;
  const bool is_source = ir_level_of(module) & LEVEL_SOURCE;
  ir_op_list ops = ir_collect(module);
  for (size_t i = 1; i < ops.count; i++) {
    ir_op *op = ops.items[i];
    if (op->is_erased) continue;
    ir_builder b = builder_before(op);
    int64_t condition = 0;
    pin_constant_arguments(&b, op);
    if (op->opcode == OP_FOR) {
      simplify_loop(op);
    } else if (op->opcode == OP_IF && ir_match_int(ir_operand(op, 0), &condition)) {
      replace_by_region(op, op->regions[condition ? 0 : 1]);
    } else {
      ir_value *simpler = is_source && ir_is_source(op) ? fold_source_op(&b, op) : NULL;
      if (!simpler) simpler = simplify(&b, op);
      if (simpler) ir_replace_op(op, simpler);
    }
  }
  /* MLIR's own pass drops unused ops too. */
  for (size_t i = 0; is_source && i < ops.count; i++)
    if (ops.items[i]->opcode == OP_FUNC && ir_level_of(module) == LEVEL_UPSTREAM)
      eliminate_dead_code(ops.items[i], NULL);
}
