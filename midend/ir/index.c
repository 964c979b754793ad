#include "midend/ir/index.h"

#include "midend/ir/core_ops.h"
#include "midend/ir/expr_terms.h"

enum { MAX_INDEX_OPERANDS = 2 * IR_MAX_RANK, MAX_PERSISTENT_WORKGROUPS = 1 << 12 };

static void bound_by(expr_variable *variable, int64_t min, const expr *limit) {
  variable->min = min;
  variable->limit = limit;
  if (limit->max == INT64_MAX) return;
  variable->max = integer_floor_div(limit->max - 1, variable->divisor) * variable->divisor;
  if (variable->max < min) variable->max = min;
}

static void bound_argument(expr_variable *variable, const ir_value *value) {
  const ir_op *owner = value->block->parent;
  if (owner->opcode == OP_FOR) {
    if (value->position > 0) return;
    const expr *lower = index_expr(ir_operand(owner, 0));
    int64_t divisor = integer_gcd(lower->divisor, index_expr(ir_operand(owner, 2))->divisor);
    variable->divisor = divisor ? divisor : 1;
    bound_by(variable, lower->min, index_expr(ir_operand(owner, 1)));
  } else if (owner->opcode == OP_LANES) {
    bound_by(variable, 0, ir_int(owner->context, ir_get_int(owner, KEY_WIDTH, 1)));
  } else {
    const expr *extents[IR_MAX_RANK];
    if (value->position < core_extents(value->block, extents))
      bound_by(variable, 0, extents[value->position]);
  }
}

static void bound_result(expr_variable *variable, const ir_op *op) {
  const ir_op *kernel =
      op->opcode == OP_BLOCK_ID || op->opcode == OP_THREAD_ID ? ir_enclosing(op, OP_KERNEL) : NULL;
  if (op->opcode == OP_SUBGROUP_ID)
    bound_by(variable, 0, ir_int(op->context, ir_get_int(op, KEY_UPPER_BOUND, 1)));
  if (op->opcode == OP_GRID_DIM) bound_by(variable, 1, ir_int(op->context, MAX_PERSISTENT_WORKGROUPS + 1));
  if (op->opcode == OP_CHECKED_INDEX) bound_by(variable, 0, ir_get_expr(op, KEY_LIMIT));
  const ir_op *widening = op->opcode == OP_INDEX_CAST ? ir_defined_by(ir_operand(op, 0), OP_EXTUI) : NULL;
  if (widening && ir_operand(widening, 0)->type->element == ELEMENT_I8)
    bound_by(variable, 0, ir_int(op->context, UINT8_MAX + 1));
  if (!kernel) return;
  variable->min = 0;
  const expr *count = ir_get_expr(kernel, KEY_GRID);
  if (op->opcode == OP_THREAD_ID) count = ir_int(op->context, ir_get_int(kernel, KEY_THREADS, 1));
  if (count) bound_by(variable, 0, count);
}

static const expr *variable_for(ir_value *value) {
  expr_variable variable = {.kind = VARIABLE_VALUE,
                            .ordinal = value->id,
                            .min = INT64_MIN,
                            .max = INT64_MAX,
                            .divisor = 1,
                            .value = value};
  if (value->op)
    bound_result(&variable, value->op);
  else
    bound_argument(&variable, value);
  ir_context *context = (value->op ? value->op : value->block->parent)->context;
  /* A checked index stays a variable even with one legal value, or its check would be lost. */
  if (variable.min == variable.max && ir_defined_by(value, OP_CHECKED_INDEX))
    variable.max++, variable.limit = NULL;
  if (variable.min == variable.max) return ir_int(context, variable.min);
  return expr_new_variable(&context->exprs, &variable);
}

static const expr *fill_placeholder(const expr *variable, void *operands) {
  if (variable->variable->kind != VARIABLE_PLACEHOLDER) return NULL;
  return ((const expr *const *)operands)[variable->variable->ordinal];
}

const expr *fill_placeholders(const expr *e, const expr *const *values) {
  return expr_substitute(e, fill_placeholder, (void *)values);
}

const expr *index_expr_with(const ir_op *op, const expr *const *operands) {
  const expr *e = ir_get_expr(op, KEY_VALUE);
  return op->operand_count ? fill_placeholders(e, operands) : e;
}

static void check_operand_count(ir_context *context, int count) {
  if (count > MAX_INDEX_OPERANDS)
    arena_fail(context->arena, TW_UNSUPPORTED, "an index depends on over %d values", MAX_INDEX_OPERANDS);
}

const expr *index_expr(ir_value *value) {
  int64_t constant = 0;
  if (ir_match_int(value, &constant)) return ir_int(value->op->context, constant);
  const ir_op *op = ir_defined_by(value, OP_INDEX);
  if (!op) return value->variable ? value->variable : (value->variable = variable_for(value));
  const expr *operands[MAX_INDEX_OPERANDS];
  check_operand_count(op->context, op->operand_count);
  for (int i = 0; i < op->operand_count; i++) operands[i] = index_expr(ir_operand(op, i));
  return index_expr_with(op, operands);
}

ir_value *index_value_of(const expr *e) { return e->kind == EXPR_VARIABLE ? e->variable->value : NULL; }

bool expr_has_value(const expr *e, bool (*test)(ir_value *value, const void *state), const void *state) {
  if (!e->has_values) return false;
  for (int i = 0; i < e->count; i++)
    if (expr_has_value(e->operands[i], test, state)) return true;
  return index_value_of(e) && test(index_value_of(e), state);
}

typedef struct operand_set {
  ir_context *context;
  const expr *variables[MAX_INDEX_OPERANDS]; /* sorted */
  int count;
} operand_set;

static int position_in(const operand_set *set, const expr *variable) {
  int at = 0;
  while (at < set->count && set->variables[at] != variable) at++;
  return at;
}

static void note_operand(const expr *variable, void *state) {
  operand_set *set = state;
  if (!index_value_of(variable) || position_in(set, variable) < set->count) return;
  check_operand_count(set->context, set->count + 1);
  int at = set->count++;
  for (; at > 0 && expr_compare(set->variables[at - 1], variable) > 0; at--)
    set->variables[at] = set->variables[at - 1];
  set->variables[at] = variable;
}

static const expr *to_placeholder(const expr *variable, void *state) {
  operand_set *set = state;
  return index_value_of(variable) ? ir_placeholder(set->context, position_in(set, variable)) : NULL;
}

/* `e` over placeholders, and in `set` what they stand for. */
static const expr *abstract_values(ir_context *context, const expr *e, operand_set *set) {
  set->context = context;
  set->count = 0;
  if (!expr_has_values(e)) return e;
  expr_visit_variables(e, note_operand, set);
  return expr_substitute(e, to_placeholder, set);
}

bool index_is_spelled_by(const expr *e, const ir_op *op) {
  operand_set set;
  if (expr_is_constant(e) || index_value_of(e) ||
      abstract_values(op->context, e, &set) != ir_get_expr(op, KEY_VALUE) || set.count != op->operand_count)
    return false;
  for (int i = 0; i < set.count; i++)
    if (index_value_of(set.variables[i]) != ir_operand(op, i)) return false;
  return true;
}

ir_value *build_index(ir_builder *b, const expr *e) {
  const ir_type *type = ir_scalar_type(b->context, ELEMENT_INDEX);
  if (expr_is_constant(e)) return build_int(b, type, e->constant);
  if (index_value_of(e)) return index_value_of(e);
  operand_set set;
  const expr *abstract = abstract_values(b->context, e, &set);
  ir_value *operands[MAX_INDEX_OPERANDS];
  for (int i = 0; i < set.count; i++) operands[i] = index_value_of(set.variables[i]);
  ir_value *index = build_value(b, OP_INDEX, type, operands, set.count);
  ir_set_expr(index->op, KEY_VALUE, abstract);
  return index;
}

const expr *build_checked_index(ir_builder *b, ir_value *index, const expr *limit) {
  ir_value *checked = build_value(b, OP_CHECKED_INDEX, ir_scalar_type(b->context, ELEMENT_INDEX), &index, 1);
  ir_set_expr(checked->op, KEY_LIMIT, limit);
  return index_expr(checked);
}

void build_assert(ir_builder *b, const expr *condition, const char *message) {
  if (expr_is_nonnegative(condition)) return;
  ir_op *check = build_op(b, OP_ASSERT, NULL, 0);
  ir_set_expr(check, KEY_CONDITION, condition);
  ir_set_string(check, KEY_MESSAGE, message);
}
