#include "frontend/mlir/import.h"

#include "frontend/mlir/lower.h"
#include "midend/ir/index.h"
#include "midend/ir/plain_index.h"

static ir_value *build_dense_copy(ir_builder *b, ir_value *from, ir_type_kind kind) {
  ir_type dense = {
      .kind = kind, .element = from->type->element, .rank = from->type->rank, .dims = from->type->dims};
  ir_value *to = build_allocation(b, ir_intern_type(b->context, dense)),
           *result = build_pointwise_copy(b, from, to);
  return result ? result : to;
}

/* A scalar is a tensor of rank 0, and an index is an i64. */
static void shape_boundaries(ir_op *entry) {
  ir_block *body = entry->regions[0];
  for (int i = 0; i < body->argument_count; i++) {
    ir_value *argument = body->arguments[i];
    if (argument->type->kind != TYPE_SCALAR) continue;
    bool is_index = argument->type->element == ELEMENT_INDEX;
    ir_builder b = builder_at_start(body);
    argument->type = ir_tensor_type(b.context, is_index ? ELEMENT_I64 : argument->type->element, NULL, 0);
    ir_value *loaded = build_load(&b, argument, NULL);
    ir_replace_uses(argument, is_index ? build_cast(&b, OP_INDEX_CAST, loaded, ELEMENT_INDEX) : loaded);
    ir_set_operand(loaded->op, 0, argument);
  }
  ir_builder b = builder_before(body->last);
  for (int i = 0; i < body->last->operand_count; i++) {
    ir_value *value = ir_operand(body->last, i);
    if (value->type->kind == TYPE_SCALAR) {
      if (value->type->element == ELEMENT_INDEX) value = build_cast(&b, OP_INDEX_CAST, value, ELEMENT_I64);
      ir_value *empty = build_allocation(&b, ir_tensor_type(b.context, value->type->element, NULL, 0));
      value = ir_add_result(build_access(&b, OP_INSERT, value, empty, NULL), empty->type);
    } else if (value->type->kind == TYPE_MEMREF &&
               (!ir_type_is_dense(value->type) || (value->op && ir_has_trait(value->op, TRAIT_VIEW)))) {
      value = build_dense_copy(&b, value, TYPE_MEMREF);
    }
    ir_set_operand(body->last, i, value);
  }
}

/* What the entry can name outlives its kernels, so it is global whatever its type says. */
static void forget_spaces(ir_context *context, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    ir_type type = *values[i]->type;
    type.space = SPACE_UNASSIGNED;
    if (type.kind == TYPE_MEMREF) values[i]->type = ir_intern_type(context, type);
  }
}

static void rewrite_buffer_op(ir_op *op) {
  ir_builder b = builder_before(op);
  forget_spaces(op->context, op->results, op->result_count);
  for (int i = 0; op->region_count && i < op->result_count; i++)
    if (op->results[i]->type->kind == TYPE_MEMREF)
      ir_fail(op, TW_UNSUPPORTED, "'%s' cannot give a memref; carry a tensor instead", ir_op_name(op));
  if (op->opcode == OP_COPY) build_pointwise_copy(&b, ir_operand(op, 0), ir_operand(op, 1));
  if (op->opcode == OP_COPY || op->opcode == OP_DEALLOC) ir_erase(op);
  if (op->opcode == OP_TO_TENSOR || op->opcode == OP_TO_MEMREF)
    ir_replace_op(op, build_dense_copy(&b, ir_operand(op, 0), op->results[0]->type->kind));
}

/* Arithmetic on sizes and loop variables becomes an expression. The rest is done in i64, where it is total.
 */
static void lower_index_arithmetic(ir_op *op) {
  ir_builder b = builder_before(op);
  ir_value *result = op->results[0];
  const expr *e = plain_index_expr(result);
  if (e != index_expr(result)) {
    ir_replace_op(op, build_index(&b, e));
    return;
  }
  ir_value *x = build_cast(&b, OP_INDEX_CAST, ir_operand(op, 0), ELEMENT_I64);
  ir_value *y = build_cast(&b, OP_INDEX_CAST, ir_operand(op, 1), ELEMENT_I64);
  ir_replace_op(op, build_cast(&b, OP_INDEX_CAST, build_binary(&b, op->opcode, x, y), ELEMENT_INDEX));
}

/* A step below 1 would never end the loop. */
static void check_step(ir_op *loop) {
  ir_builder b = builder_before(loop);
  const expr *step = index_expr(ir_operand(loop, 2));
  if (step->min > 0) return;
  const expr *less =
      build_checked_index(&b, build_index(&b, expr_add_int(step, -1)), ir_int(b.context, INT32_MAX));
  ir_set_operand(loop, 2, build_index(&b, expr_add_int(less, 1)));
}

static void lower_scalar_op(ir_op *op, bool is_trusted) {
  bool is_arithmetic =
      ir_has_trait(op, TRAIT_INTEGER) || op->opcode == OP_TENSOR_DIM || op->opcode == OP_MEMREF_DIM;
  if (is_arithmetic && op->results[0]->type == ir_scalar_type(op->context, ELEMENT_INDEX))
    lower_index_arithmetic(op);
  else if (op->opcode == OP_FOR)
    check_step(op);
  else if (ir_has_trait(op, TRAIT_INDEXED))
    lower_access(op, is_trusted);
}

void mlir_import(ir_op *entry) {
  ir_context *context = entry->context;
  hash_map trusted = {.pool = context->arena}, own = {.pool = context->arena};
  IR_WALK (op, entry) {
    if (ir_has_trait(op, TRAIT_CORE) || map_get(&own, ir_parent(op))) map_put(&own, op, op);
    if (!op->location && op->line && !map_get(&own, op))
      op->location = arena_format(context->arena, "%s:%d:%d", context->source_path, op->line, op->column);
  }
  forget_spaces(context, entry->regions[0]->arguments, entry->regions[0]->argument_count);
  ir_op_list ops = ir_collect(entry);
  VEC_FOR_EACH (op, &ops) rewrite_buffer_op(*op);
  shape_boundaries(entry);
  /* Last to first, so that a reader still sees the fill that it starts from. */
  ops = ir_collect(entry);
  for (size_t i = ops.count; i-- > 0;)
    if (ops.items[i]->opcode == OP_GENERIC) lower_linalg_op(ops.items[i], &trusted);
  ir_renumber(entry);
  ops = ir_collect(entry);
  VEC_FOR_EACH (op, &ops)
    if (!map_get(&own, *op)) lower_scalar_op(*op, map_get(&trusted, *op));
  for (size_t i = ops.count; i-- > 0;)
    if (ops.items[i]->opcode == OP_SUBVIEW || ops.items[i]->opcode == OP_REINTERPRET) ir_erase(ops.items[i]);
}
