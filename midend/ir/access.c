#include "midend/ir/access.h"

#include "midend/ir/index.h"

static int target_position(const ir_op *op) { return ir_info(op->opcode)->target; }

ir_value *access_target(const ir_op *op) { return ir_operand(op, target_position(op)); }

int access_indices(const ir_op *op, const expr **out_indices) {
  int rank = access_target(op)->type->rank;
  for (int i = 0; i < rank; i++) out_indices[i] = index_expr(ir_operand(op, target_position(op) + 1 + i));
  return rank;
}

void access_retarget(ir_op *op, ir_value *target, const expr *const *indices) {
  ir_builder b = builder_before(op);
  ir_value *operands[1 + IR_MAX_RANK] = {target};
  for (int i = 0; i < target->type->rank; i++) operands[1 + i] = build_index(&b, indices[i]);
  ir_splice_operands(op, target_position(op), 1 + access_target(op)->type->rank, operands,
                     1 + target->type->rank);
}

const expr *access_offset_of(const ir_op *op, int position) {
  const ir_type *type = ir_operand(op, position)->type;
  const expr *offset = type->offset;
  for (int i = type->rank - 1; i >= 0; i--)
    offset = expr_add(offset, expr_mul(index_expr(ir_operand(op, position + 1 + i)), type->strides[i]));
  return offset;
}

const expr *access_offset(const ir_op *op) { return access_offset_of(op, target_position(op)); }

static bool depends(ir_value *value, const ir_value *source, hash_map *visited) {
  if (value == source) return true;
  const ir_op *owner = value->op ? value->op : value->block->parent;
  if (!value->op && owner->opcode != OP_FOR) return false;
  if (map_get(visited, owner) || !ir_is_inside(value, ir_value_block(source)->parent)) return false;
  if (!value->op && value->position == 0) /* a loop's counter takes nothing from its body */
    return depends(ir_operand(owner, 0), source, visited) || depends(ir_operand(owner, 1), source, visited) ||
           depends(ir_operand(owner, 2), source, visited);
  map_put(visited, owner, owner);
  IR_WALK (op, owner)
    for (int i = 0; i < op->operand_count; i++)
      if (depends(ir_operand(op, i), source, visited)) return true;
  return false;
}

bool value_depends_on(ir_value *value, const ir_value *source) {
  hash_map visited = {.pool = ir_value_block(source)->parent->context->arena};
  return depends(value, source, &visited);
}

static bool is_computed_from(ir_value *value, const void *index) {
  return value->op && value != index && (!index || value_depends_on(value, index));
}

bool access_is_lookup(const ir_op *op) { return expr_has_value(access_offset(op), is_computed_from, NULL); }

access_pattern access_along(const ir_op *op, ir_value *index, int run) {
  const expr *offset = access_offset(op), *step = index_expr(index);
  if (expr_has_value(offset, is_computed_from, index))
    return (access_pattern){.kind = ACCESS_ARBITRARY, .alignment = 1};
  if (run > 1 && step->kind == EXPR_VARIABLE) {
    expr_variable start = *step->variable,
                  lane = {.kind = VARIABLE_VALUE, .ordinal = INT64_MAX, .max = run - 1, .divisor = 1};
    start.divisor = run;
    start.max -= start.max == INT64_MAX ? 0 : start.max % run;
    const expr *whole = step, *first = expr_new_variable(step->pool, &start);
    step = expr_new_variable(step->pool, &lane);
    offset = expr_replace(offset, whole, start.max == 0 ? step : expr_add(first, step));
  }
  const expr *stride = expr_stride(offset, step);
  if (!stride) return (access_pattern){.kind = ACCESS_ARBITRARY, .alignment = 1};
  access_kind kind = expr_is(stride, 0)   ? ACCESS_INVARIANT
                     : expr_is(stride, 1) ? ACCESS_CONTIGUOUS
                                          : ACCESS_STRIDED;
  return (access_pattern){kind, stride, expr_replace(offset, step, ir_int(op->context, 0))->divisor};
}

/* A constant that `e` divides `step` itself by, or 1. */
static int64_t find_divisor(const expr *e, const expr *step) {
  if (e->kind == EXPR_DIV && e->operands[0] == step && expr_is_constant(e->operands[1]))
    return e->operands[1]->constant;
  int64_t found = 1;
  for (int i = 0; i < e->count && found == 1; i++) found = find_divisor(e->operands[i], step);
  return found;
}

int64_t access_period(const ir_op *op, ir_value *index) {
  if (access_along(op, index, 0).kind == ACCESS_INVARIANT) return 0;
  const int64_t run = find_divisor(access_offset(op), index_expr(index));
  return run > 1 && run <= INT32_MAX && access_along(op, index, (int)run).kind == ACCESS_INVARIANT ? run : 1;
}

ir_value *storage_of(ir_value *buffer) {
  while (buffer->op && ir_has_trait(buffer->op, TRAIT_VIEW))
    buffer = ir_operand(buffer->op, ir_info(buffer->op->opcode)->target);
  return buffer;
}

bool is_read_only_argument(const ir_value *buffer) {
  const ir_attr *flags = buffer->block ? ir_get_attr(buffer->block->parent, KEY_READ_ONLY) : NULL;
  return flags && buffer->position < flags->count && flags->items[buffer->position]->integer;
}
