#include "midend/mlir/plain_index.h"

#include "midend/ir/index.h"

enum { MAX_DEPTH = 10 };

bool expr_is_defined_outside(const expr *e, const ir_op *op) {
  for (int i = 0; i < e->count; i++)
    if (!expr_is_defined_outside(e->operands[i], op)) return false;
  return !index_value_of(e) || !ir_is_inside(index_value_of(e), op);
}

/* Arithmetic on data or on huge numbers may wrap, which an expression assumes that it does not. */
static bool is_tame(const expr *e) {
  if (e->constant > INT32_MAX || e->constant < INT32_MIN) return false;
  if (index_value_of(e)) {
    const expr *limit = e->variable->limit;
    return e->min >= INT32_MIN && limit && is_tame(limit);
  }
  for (int i = 0; i < e->count; i++)
    if (!is_tame(e->operands[i]) ||
        (e->kind == EXPR_SUM && (e->coefficients[i] > INT32_MAX || e->coefficients[i] < INT32_MIN)))
      return false;
  return true;
}

static const expr *combine(ir_opcode opcode, const expr *x, const expr *y) {
  bool divides = expr_is_nonnegative(x) && y->min > 0;
  switch (opcode) {
  case OP_ADDI: return expr_add(x, y);
  case OP_SUBI: return expr_sub(x, y);
  case OP_MULI: return expr_has_values(x) && expr_has_values(y) ? NULL : expr_mul(x, y);
  case OP_MINSI: return expr_min(x, y);
  case OP_MAXSI: return expr_max(x, y);
  case OP_DIVSI:
  case OP_DIVUI: return divides ? expr_div(x, y) : NULL;
  case OP_REMSI:
  case OP_REMUI: return divides ? expr_mod(x, y) : NULL;
  default: return NULL;
  }
}

static const expr *read_through(ir_value *value, int depth) {
  const ir_op *op = value->op;
  if (!op || op->operand_count != 2 || depth == MAX_DEPTH) return index_expr(value);
  if (op->opcode == OP_TENSOR_DIM || op->opcode == OP_MEMREF_DIM) {
    const ir_type *type = ir_operand(op, 0)->type;
    int64_t axis = 0;
    if (ir_match_int(ir_operand(op, 1), &axis) && axis >= 0 && axis < type->rank) return type->dims[axis];
  }
  if (!ir_has_trait(op, TRAIT_INTEGER)) return index_expr(value);
  const expr *x = read_through(ir_operand(op, 0), depth + 1), *y = read_through(ir_operand(op, 1), depth + 1);
  const expr *combined = is_tame(x) && is_tame(y) ? combine(op->opcode, x, y) : NULL;
  return combined ? combined : index_expr(value);
}

const expr *plain_index_expr(ir_value *value) { return read_through(value, 0); }

const expr *upstream_size_of(ir_value *index) {
  const expr *size = plain_index_expr(index);
  return !expr_has_values(size) && !expr_is_constant(size) && size->max >= 0 ? size : NULL;
}

static ir_value *build_division(ir_builder *b, const expr *e) {
  ir_value *x = build_plain_index(b, e->operands[0]), *y = build_plain_index(b, e->operands[1]);
  if (expr_is_nonnegative(e->operands[0]))
    return build_binary(b, e->kind == EXPR_DIV ? OP_DIVSI : OP_REMSI, x, y);
  ir_value *rest = build_binary(b, OP_REMSI, build_binary(b, OP_ADDI, build_binary(b, OP_REMSI, x, y), y), y);
  return e->kind == EXPR_MOD ? rest : build_binary(b, OP_DIVSI, build_binary(b, OP_SUBI, x, rest), y);
}

ir_value *build_plain_index(ir_builder *b, const expr *e) {
  static const ir_opcode joints[] = {
      [EXPR_MIN] = OP_MINSI, [EXPR_MAX] = OP_MAXSI, [EXPR_PRODUCT] = OP_MULI, [EXPR_SUM] = OP_ADDI};
  if (!e->count) return build_index(b, e);
  if (e->kind == EXPR_DIV || e->kind == EXPR_MOD) return build_division(b, e);
  ir_value *total = NULL;
  for (int i = 0; i < e->count; i++) {
    ir_value *term = build_plain_index(b, e->operands[i]);
    if (e->kind == EXPR_SUM && e->coefficients[i] != 1)
      term = build_binary(b, OP_MULI, term, build_int(b, term->type, e->coefficients[i]));
    total = total ? build_binary(b, joints[e->kind], total, term) : term;
  }
  if (e->kind != EXPR_SUM || !e->constant) return total;
  return build_binary(b, OP_ADDI, total, build_index(b, ir_int(b->context, e->constant)));
}

static void spell_out(ir_op *index) {
  ir_builder b = builder_before(index);
  ir_replace_op(index, build_plain_index(&b, index_expr(index->results[0])));
}

void upstream_spell_indices(ir_op *root) {
  ir_op_list ops = ir_collect(root);
  for (size_t i = ops.count; i-- > 0;)
    if (ops.items[i]->opcode == OP_INDEX) spell_out(ops.items[i]);
}
