#include "driver/module/plan_operands.h"

static const int64_t *boxed(plan_builder *b, int64_t number) {
  return arena_copy(b->pool, &number, sizeof number);
}

/* Equal records are written once, which makes the expressions a DAG. */
int64_t intern_record(plan_builder *b, record_tag tag, const int64_t *words, size_t count) {
  int64_t key[5] = {tag};
  for (size_t i = 0; i < count; i++) key[1 + i] = words[i];
  const int64_t *known = map_get_bytes(&b->records, key, sizeof key);
  if (known) return *known;
  const int64_t position = add_record(&b->out, tag, words, count);
  map_put_bytes(&b->records, key, sizeof key, boxed(b, position));
  return position;
}

int64_t value_record(plan_builder *b, value_op op, int64_t left, int64_t right) {
  return intern_record(b, RECORD_VALUE, (int64_t[]){op, left, right}, op <= VALUE_DIM ? 2 : 3);
}

int64_t constant_value(plan_builder *b, int64_t constant) {
  return value_record(b, VALUE_CONSTANT, constant, 0);
}

int64_t add_variable(plan_builder *b, const expr *symbol) {
  const int64_t variable = begin_record(&b->out, RECORD_VARIABLE);
  const expr_variable *range = symbol ? symbol->variable : &(expr_variable){.max = INT64_MAX, .divisor = 1};
  add_string(&b->out, range->name && *range->name ? range->name : "a size");
  add_word(&b->out, range->min);
  add_word(&b->out, range->max);
  add_word(&b->out, range->divisor);
  if (!symbol) return variable;
  if (map_get(&b->variables, symbol) || signature_dim_of(b->signature, symbol))
    ir_fail(b->entry, TW_BAD_INPUT, "the size '%s' is bound twice", expr_describe(symbol));
  map_put(&b->variables, symbol, boxed(b, variable));
  return variable;
}

int64_t variable_value(plan_builder *b, int64_t variable) {
  return value_record(b, VALUE_DIM, (int64_t)b->signature->dims.count + variable, 0);
}

static int64_t operand_value(plan_builder *b, const expr *e, int position) {
  const int64_t value = value_of(b, e->operands[position]);
  if (e->kind != EXPR_SUM || e->coefficients[position] == 1) return value;
  return value_record(b, VALUE_MUL, value, constant_value(b, e->coefficients[position]));
}

static int64_t compute_value(plan_builder *b, const expr *e) {
  static const value_op ops[] = {[EXPR_DIV] = VALUE_DIV, [EXPR_MOD] = VALUE_MOD,     [EXPR_MIN] = VALUE_MIN,
                                 [EXPR_MAX] = VALUE_MAX, [EXPR_PRODUCT] = VALUE_MUL, [EXPR_SUM] = VALUE_ADD};
  if (e->kind == EXPR_CONSTANT) return constant_value(b, e->constant);
  if (e->kind == EXPR_NAMED) {
    const int64_t *resolved = map_get(&b->values, e->variable);
    return resolved ? *resolved : value_of(b, e->variable->definition);
  }
  if (e->kind == EXPR_VARIABLE) {
    const signature_dim *dim = signature_dim_of(b->signature, e);
    if (dim) return value_record(b, VALUE_DIM, dim->number, 0);
    const int64_t *variable = map_get(&b->variables, e);
    if (!variable)
      ir_fail(b->entry, TW_UNSUPPORTED, "neither an input's shape nor an earlier op gives the size '%s'",
              expr_describe(e));
    return variable_value(b, *variable);
  }
  int64_t value = operand_value(b, e, 0);
  for (int i = 1; i < e->count; i++) value = value_record(b, ops[e->kind], value, operand_value(b, e, i));
  if (e->kind == EXPR_SUM && e->constant)
    value = value_record(b, VALUE_ADD, value, constant_value(b, e->constant));
  return value;
}

static const void *named_value(const expr_variable *name, void *builder) {
  return boxed(builder, value_of(builder, name->definition));
}

int64_t value_of(plan_builder *b, const expr *e) {
  if (!map_get(&b->values, e)) {
    expr_resolve_names(e, &b->values, named_value, b);
    map_put(&b->values, e, boxed(b, compute_value(b, e)));
  }
  return *(const int64_t *)map_get(&b->values, e);
}

hash_map values_during(plan_builder *b, const ir_op *dispatch) {
  const ir_attr *offsets = ir_get_attr(dispatch, KEY_OFFSETS),
                *given = ir_get_attr(dispatch, KEY_OFFSET_VALUES);
  hash_map values = {.pool = b->pool};
  for (int i = 0; i < offsets->count; i++) {
    const expr *size = offsets->items[i]->expr;
    const int64_t *value = boxed(b, value_of(b, given->items[i]->expr));
    map_put(&values, size, value);
    map_put(&values, size->variable, value);
  }
  return values;
}

int64_t attribute_value(plan_builder *b, const ir_op *op, ir_key key, int64_t if_absent) {
  return ir_get_attr(op, key) ? value_of(b, ir_get_expr(op, key)) : constant_value(b, if_absent);
}

void set_place(plan_builder *b, const ir_value *value, buffer_space space, int64_t index,
               const expr *offset) {
  buffer_place place = {space, index, offset ? offset : ir_int(b->entry->context, 0)};
  map_put(&b->places, value, arena_copy(b->pool, &place, sizeof place));
}

const buffer_place *place_of(const plan_builder *b, const ir_op *user, int operand) {
  const buffer_place *place = map_get(&b->places, ir_operand(user, operand));
  if (!place)
    ir_fail(user, TW_UNSUPPORTED, "operand %d of '%s' is not a planned buffer", operand, ir_op_name(user));
  return place;
}

int64_t buffer_record(plan_builder *b, const ir_op *user, int operand) {
  const buffer_place *place = place_of(b, user, operand);
  const int64_t offset = value_of(b, place->offset);
  const int64_t size = value_of(b, ir_type_bytes(ir_operand(user, operand)->type));
  return intern_record(b, RECORD_BUFFER, (int64_t[]){place->space, place->index, offset, size}, 4);
}
