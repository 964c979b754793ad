#include "midend/ir/host_flow.h"

#include <string.h>

void build_read_sizes(ir_builder *b, ir_value *tensor, const expr *const *symbols, int count) {
  ir_set_exprs(build_op(b, OP_READ_SIZES, &tensor, 1), KEY_SYMBOLS, symbols, count);
}

ir_value *build_slot(ir_builder *b) {
  const ir_type *handle = ir_memref_type(b->context, ELEMENT_I8, NULL, 0, SPACE_UNASSIGNED);
  return build_value(b, OP_SLOT, handle, NULL, 0);
}

void build_keep(ir_builder *b, ir_value *slot, ir_value *tensor) {
  build_op(b, OP_KEEP, (ir_value *[]){slot, tensor}, 2);
}

void build_append(ir_builder *b, ir_value *slot, ir_value *tensor) {
  ir_set_int(build_op(b, OP_KEEP, (ir_value *[]){slot, tensor}, 2), KEY_APPENDS, 1);
}

void build_slot_sizes(ir_builder *b, ir_value *slot, const expr *const *symbols, int rank) {
  const expr *bound[IR_MAX_RANK];
  int64_t axes[IR_MAX_RANK];
  int count = 0;
  for (int axis = 0; axis < rank; axis++) {
    if (!symbols[axis]) continue;
    bound[count] = symbols[axis];
    axes[count++] = axis;
  }
  if (!count) return;
  ir_op *op = build_op(b, OP_SLOT_SIZES, &slot, 1);
  ir_set_exprs(op, KEY_SYMBOLS, bound, count);
  ir_set_attr(op, KEY_AXES, attr_ints(b->context, axes, count));
}

ir_value *build_fetch(ir_builder *b, ir_value *slot, const ir_type *type) {
  return build_value(b, OP_FETCH, type, &slot, 1);
}

ir_value *build_partial_fetch(ir_builder *b, ir_value *slot, const ir_type *type, const expr *first) {
  ir_value *part = build_fetch(b, slot, type);
  ir_set_expr(part->op, KEY_OFFSET, first);
  return part;
}

ir_value *build_place(ir_builder *b, ir_value *output, ir_value *slot, const ir_type *type) {
  return build_value(b, OP_PLACE, type, (ir_value *[]){output, slot}, slot ? 2 : 1);
}

ir_op *build_grow(ir_builder *b, ir_value *past, ir_value *placed, int axis, const expr *first) {
  ir_op *op = build_op(b, OP_GROW, (ir_value *[]){past, placed}, 2);
  const expr *symbols[GROW_SYMBOL_COUNT], *dims[IR_MAX_RANK];
  for (int i = 0; i < 2; i++) {
    const ir_type *type = ir_operand(op, i)->type;
    memcpy(dims, type->dims, (size_t)type->rank * sizeof(const expr *));
    symbols[i] = ir_new_symbol(b->context, "room", 0, INT64_MAX, 1);
    if (axis) dims[axis] = symbols[i]; /* room along the first axis moves no element */
    ir_add_result(op, ir_memref_type(b->context, type->element, dims, type->rank, type->space));
  }
  symbols[GROW_IS_IN_PLACE] = ir_new_symbol(b->context, "in place", 0, 1, 1);
  ir_set_exprs(op, KEY_SYMBOLS, symbols, GROW_SYMBOL_COUNT);
  ir_set_int(op, KEY_DIM, axis);
  ir_set_expr(op, KEY_FROM, first);
  return op;
}

/* -1 for what is no argument of an entry. */
static int input_count_beside(const ir_value *value) {
  const ir_attr *names = value->block ? ir_get_attr(value->block->parent, KEY_INPUT_NAMES) : NULL;
  return names ? names->count : -1;
}

bool is_entry_input(const ir_value *value) { return value->position < input_count_beside(value); }

bool is_entry_output(const ir_value *value) {
  return input_count_beside(value) >= 0 && !is_entry_input(value);
}

void begin_host_branch(ir_builder *b, const expr *condition) {
  ir_op *op = build_op(b, OP_BRANCH, NULL, 0);
  ir_set_expr(op, KEY_CONDITION, condition);
  builder_enter(b, op->regions[0]);
}

void begin_host_else(ir_builder *b) {
  build_op(b, OP_YIELD, NULL, 0);
  builder_enter(b, b->block->parent->regions[1]);
}

void begin_host_loop(ir_builder *b, const expr *count, const expr *counter) {
  ir_op *op = build_op(b, OP_LOOP, NULL, 0);
  if (count) ir_set_expr(op, KEY_COUNT, count);
  if (counter) ir_set_exprs(op, KEY_SYMBOLS, &counter, 1);
  builder_enter(b, op->regions[0]);
}

void build_leave(ir_builder *b, const expr *condition) {
  ir_set_expr(build_op(b, OP_LEAVE, NULL, 0), KEY_CONDITION, condition);
}

static void collect_block(const ir_block *block, ir_op_list *ops) {
  IR_FOR_EACH_OP (op, block) {
    VEC_PUSH(op->context->arena, ops, op);
    for (int i = 0; is_host_flow(op) && i < op->region_count; i++) collect_block(op->regions[i], ops);
  }
}

ir_op_list collect_host_level(const ir_op *function) {
  ir_op_list ops = {0};
  collect_block(function->regions[0], &ops);
  return ops;
}

static bool is_dense_data(const ir_value *value) {
  return ir_type_is_shaped(value->type) && ir_type_is_dense(value->type) && !ir_defined_by(value, OP_SLOT);
}

static const char *verify_transfer(const ir_op *op) {
  if (op->operand_count + op->result_count != 2 || !op->operand_count ||
      !ir_defined_by(ir_operand(op, 0), OP_SLOT))
    return "it takes a slot, and one tensor or buffer";
  const ir_value *data = op->result_count ? op->results[0] : ir_operand(op, 1);
  if (!is_dense_data(data)) return "it moves a tensor or a dense buffer";
  if (op->opcode == OP_FETCH && (data->type->kind == TYPE_TENSOR) != (op->result_count == 1))
    return "it gives a tensor, or fills a buffer";
  return ir_get_int(op, KEY_APPENDS, 0) && !data->type->rank ? "a scalar has no axis to append along" : NULL;
}

static bool is_alike_buffer(const ir_value *value, const ir_value *other) {
  return is_dense_data(value) && value->type->kind == TYPE_MEMREF && other->type->kind == TYPE_MEMREF &&
         value->type->element == other->type->element && value->type->rank == other->type->rank;
}

static const char *verify_place(const ir_op *op) {
  if (!op->operand_count || op->operand_count > 2 || !is_entry_output(ir_operand(op, 0)) ||
      (op->operand_count == 2 && !ir_defined_by(ir_operand(op, 1), OP_SLOT)))
    return "it takes an output of the entry, and may take a slot";
  return is_alike_buffer(op->results[0], ir_operand(op, 0)) ? NULL : "it gives a buffer like the output";
}

static const char *verify_growth(const ir_op *op) {
  const ir_value *past = ir_operand(op, 0), *placed = ir_operand(op, 1);
  if (!is_entry_input(past) || !ir_defined_by(placed, OP_PLACE) || !ir_has_one_use(past) ||
      !ir_has_one_use(placed))
    return "it takes an input of the entry and a placed output, which nothing else uses";
  if (!is_alike_buffer(past, placed) || !is_alike_buffer(op->results[0], past) ||
      !is_alike_buffer(op->results[1], past) || ir_get_int(op, KEY_DIM, 0) >= past->type->rank)
    return "its buffers must be alike, and have the axis that it names";
  return symbols_bound_by(op)->count == GROW_SYMBOL_COUNT ? NULL : "it binds three symbols";
}

static const char *verify_regions(const ir_op *op, const ir_attr *symbols) {
  for (int i = 0; i < op->region_count; i++)
    if (op->regions[i]->argument_count || op->regions[i]->last->operand_count)
      return "its regions take and yield nothing";
  return symbols && (op->opcode != OP_LOOP || symbols->count != 1) ? "only a loop has a counter, and one"
                                                                   : NULL;
}

const char *ir_verify_host_op(const ir_op *op) {
  const ir_op *parent = ir_parent(op);
  const ir_attr *symbols = symbols_bound_by(op);
  if (parent && parent->opcode != OP_FUNC && !is_host_flow(parent))
    return "it must stand in a function, a tw.branch or a tw.loop";
  if (symbols && symbols->kind != ATTR_ARRAY) return "'symbols' must be an array";
  for (int i = 0; symbols && i < symbols->count; i++)
    if (symbols->items[i]->kind != ATTR_EXPR || symbols->items[i]->expr->kind != EXPR_VARIABLE)
      return "it can bind only symbols";
  switch (op->opcode) {
  case OP_READ_SIZES: {
    const ir_value *source = ir_operand(op, 0);
    return is_dense_data(source) && source->type->element == ELEMENT_I64 &&
                   expr_is(ir_type_element_count(source->type), symbols->count)
               ? NULL
               : "it reads one i64 per symbol";
  }
  case OP_SLOT: return op->results[0]->type->kind == TYPE_MEMREF ? NULL : "its result must be a memref";
  case OP_SLOT_SIZES:
    return ir_defined_by(ir_operand(op, 0), OP_SLOT) && ir_get_attr(op, KEY_AXES)->count == symbols->count
               ? NULL
               : "it takes a slot, and has one axis per symbol";
  case OP_KEEP:
  case OP_FETCH: return verify_transfer(op);
  case OP_PLACE: return verify_place(op);
  case OP_GROW: return verify_growth(op);
  case OP_LEAVE: return !parent || parent->opcode == OP_LOOP ? NULL : "it must stand in a tw.loop";
  default: return verify_regions(op, symbols);
  }
}
