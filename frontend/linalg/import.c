#include "frontend/linalg/import.h"

#include "frontend/linalg/lower.h"
#include "midend/ir/carried.h"
#include "midend/ir/index.h"
#include "midend/mlir/plain_index.h"
#include "midend/mlir/sizes.h"
#include "midend/passes.h"

static const ir_type *dense_type(ir_context *context, const ir_type *shape, ir_type_kind kind) {
  return ir_intern_type(
      context, (ir_type){.kind = kind, .element = shape->element, .rank = shape->rank, .dims = shape->dims});
}

static ir_value *build_dense_copy(ir_builder *b, ir_value *from) {
  ir_value *to = upstream_allocate_like(b, dense_type(b->context, from->type, from->type->kind), from),
           *result = build_pointwise_copy(b, from, to);
  return result ? result : to;
}

/* Whether a dense buffer has this layout, for some values of its question marks. */
static bool admits_dense(ir_context *context, const ir_type *type) {
  const ir_type *dense = dense_type(context, type, TYPE_MEMREF);
  for (int i = 0; i < type->rank; i++)
    if (expr_is_constant(type->strides[i]) && type->strides[i] != dense->strides[i]) return false;
  return !expr_is_constant(type->offset) || expr_is(type->offset, 0);
}

/* A scalar is a tensor of rank 0, an index is an i64, and every buffer is dense. */
static void shape_boundaries(ir_op *entry) {
  ir_block *body = entry->regions[0];
  for (int i = 0; i < body->argument_count; i++) {
    ir_value *argument = body->arguments[i];
    if (argument->type->kind == TYPE_MEMREF && admits_dense(entry->context, argument->type))
      argument->type = dense_type(entry->context, argument->type, TYPE_MEMREF);
    if (argument->type->kind != TYPE_SCALAR) continue;
    bool is_index = argument->type->element == ELEMENT_INDEX, is_used = argument->uses;
    ir_builder b = builder_at_start(body);
    argument->type = ir_tensor_type(b.context, is_index ? ELEMENT_I64 : argument->type->element, NULL, 0);
    if (!is_used) continue;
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
    } else if (value->type->kind == TYPE_MEMREF && !ir_type_is_dense(value->type)) {
      value = build_dense_copy(&b, value);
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

/* A copy that the program asks for is a linalg op like any other. */
static void rewrite_buffer_op(ir_op *op) {
  ir_builder b = builder_before(op);
  forget_spaces(op->context, op->results, op->result_count);
  for (int r = 0; r < op->region_count; r++)
    forget_spaces(op->context, op->regions[r]->arguments, op->regions[r]->argument_count);
  if (op->opcode == OP_ALLOCA) op->opcode = OP_ALLOC;
  if (op->opcode == OP_DEALLOC) ir_erase(op);
  if (op->opcode == OP_ALLOC_TENSOR) ir_replace_op(op, build_dense_copy(&b, ir_operand(op, 0)));
  if (op->opcode != OP_COPY && op->opcode != OP_MATERIALIZE) return;
  ir_value *copied = build_pointwise_copy(&b, ir_operand(op, 0), ir_operand(op, 1));
  if (copied) ir_replace_uses(op->results[0], copied);
  ir_erase(op);
}

static void refuse_stores_to_inputs(const ir_op *op) {
  int first = op->opcode == OP_GENERIC ? linalg_input_count(op)
              : op->opcode == OP_STORE ? 1
                                       : op->operand_count;
  for (int i = first; i < op->operand_count; i++) {
    if (ir_operand(op, i)->type->kind != TYPE_MEMREF) continue;
    storage_set storages = possible_storages(ir_operand(op, i));
    VEC_FOR_EACH (storage, &storages.buffers) {
      if ((*storage)->block)
        ir_fail(op, TW_UNSUPPORTED, "the entry must not store to its argument %d", (*storage)->position);
      if (ir_get_int((*storage)->op, KEY_READ_ONLY, 0))
        ir_fail(op, TW_BAD_INPUT, "it stores to a memref that is read-only");
    }
  }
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
  if (ir_has_trait(op, TRAIT_INTEGER) && op->results[0]->type == ir_scalar_type(op->context, ELEMENT_INDEX))
    lower_index_arithmetic(op);
  else if (op->opcode == OP_FOR)
    check_step(op);
  else if (ir_has_trait(op, TRAIT_INDEXED) && !is_trusted)
    check_access(op);
}

/* The ops within the core ops that the text itself holds, which are taken as they are. */
static hash_map find_own_ops(const ir_op *root) {
  hash_map own = {.pool = root->context->arena};
  IR_WALK (op, root)
    if (ir_has_trait(op, TRAIT_CORE) || map_get(&own, ir_parent(op))) map_put(&own, op, op);
  return own;
}

static void name_by_lines(ir_op *module) {
  ir_context *context = module->context;
  hash_map own = find_own_ops(module);
  IR_WALK (op, module)
    if (!op->location && op->line && op != module && !map_get(&own, op) && ir_enclosing(op, OP_FUNC))
      op->location = arena_format(context->arena, "%s:%d:%d", context->source_path, op->line, op->column);
}

/* Leaves one function, with no calls, affine ops, while loops or derived math. */
static void flatten(ir_op *entry) {
  inline_calls(entry);
  IR_FOR_EACH_OP (function, entry->block)
    if (function->opcode == OP_FUNC && function != entry) ir_erase(function);
  ir_op *module = ir_parent(entry);
  lower_affine(module, NULL);
  reduce_tensor_ops(entry);
  ir_op_list ops = ir_collect(module);
  for (size_t i = ops.count; i-- > 0;) {
    expand_derived_math(ops.items[i]);
    if (ops.items[i]->opcode == OP_FOR) count_in_indices(ops.items[i]);
    if (ops.items[i]->opcode == OP_WHILE) lower_while(ops.items[i]);
  }
}

void mlir_import(ir_op *entry) {
  const bool is_source = ir_is_source(entry);
  if (is_source) name_by_lines(ir_parent(entry));
  flatten(entry);
  if (!is_source) return;
  ir_set_attr(entry, KEY_UNWRITABLE, NULL);
  hash_map trusted = {.pool = entry->context->arena}, own = find_own_ops(entry);
  ir_op_list ops = ir_collect(entry);
  VEC_FOR_EACH (op, &ops) rewrite_buffer_op(*op);
  IR_WALK (op, entry)
    if (!map_get(&own, op)) refuse_stores_to_inputs(op);
  shape_boundaries(entry);
  infer_sizes(entry);
  /* Last to first, so that a reader still sees the fill that it starts from, and a view its readers. */
  ops = ir_collect(entry);
  for (size_t i = ops.count; i-- > 0;) {
    ir_op *op = ops.items[i];
    if (op->opcode == OP_GENERIC) lower_linalg_op(op, &trusted);
    if (op->opcode == OP_INSERT_SLICE ||
        (ir_has_trait(op, TRAIT_VIEW) && op->results[0]->type->kind == TYPE_TENSOR))
      lower_tensor_view(op, &trusted);
  }
  ir_renumber(entry);
  ops = ir_collect(entry);
  VEC_FOR_EACH (op, &ops)
    if (!map_get(&own, *op)) lower_scalar_op(*op, map_get(&trusted, *op));
  ir_set_level(ir_parent(entry), LEVEL_TENSOR);
}
