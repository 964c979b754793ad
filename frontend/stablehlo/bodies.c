/* The regions of reductions, sorts and scatters compute on single elements. Their ops become scalar code in
 * the kernel, through the formulas that serve whole tensors. A quantized element is held as the number that
 * it stands for. */
#include "frontend/stablehlo/ops.h"

static const source_type *slot_type(const scalar_body *body, int slot) {
  return expressed_type(body->n->t, body->function->types.items[slot]);
}

static void check_counts(const scalar_body *body, int argument_count, int result_count) {
  const source_block *block = body->block;
  if (block->arguments.count != (size_t)argument_count || block->results.count != (size_t)result_count)
    op_fail(body->n->t, "its body takes %zu values and gives %zu, but must take %d and give %d",
            block->arguments.count, block->results.count, argument_count, result_count);
}

static scalar_body function_body(const node *n, attribute name) {
  const source_function *function = function_named(n, name);
  return (scalar_body){n, function, function->body};
}

scalar_body body_of(const node *n, int position, int argument_count, int result_count) {
  scalar_body body = {n, n->function, NULL};
  if (n->op->row->import == hlo_custom_call) {
    scanner in = scan_attr(n, need_attr(n, "called_computations"));
    scan_expect(&in, '[');
    body = function_body(n, in.at);
  } else {
    body.block = region_at(n, position);
  }
  check_counts(&body, argument_count, result_count);
  return body;
}

data_type body_argument_dtype(const scalar_body *body, int position) {
  return slot_type(body, body->block->arguments.items[position])->dtype;
}

static void expect_dtype(const scalar_body *body, const char *role, int position, int slot, data_type dtype) {
  const data_type written = slot_type(body, slot)->dtype;
  if (written != dtype)
    op_fail(body->n->t, "%s %d of its body is %s, not %s", role, position, dtype_name(written),
            dtype_name(dtype));
}

void expect_body_argument(const scalar_body *body, int position, data_type dtype) {
  expect_dtype(body, "argument", position, body->block->arguments.items[position], dtype);
}

void expect_body_result(const scalar_body *body, int position, data_type dtype) {
  expect_dtype(body, "result", position, body->block->results.items[position], dtype);
}

static ir_value *load_scalar(builder *t, value *v, const source_type *type) {
  if (value_count(t, v) != 1)
    op_refuse(t, "a body that reads a tensor of %s is not supported", shape_text(t, &v->shape));
  if (v->dtype != type->dtype)
    op_fail(t, "a constant is %s, not %s", dtype_name(v->dtype), dtype_name(type->dtype));
  ir_value *element = value_load_single(t, v);
  const quantized_type *q = type->quantized;
  if (!q) return element;
  element = scalar_convert(t, element, v->dtype, dtype_widened(q->expressed));
  return scaled(t, shifted(t, element, -(double)q->zeros.items[0]), q->scales.items[0]);
}

/* By slot. What is not there is a value from around the region. */
static ir_value *find_scalar(builder *t, const scalar_body *body, const hash_map *scalars, int slot) {
  ir_value *known = map_get_bytes(scalars, &slot, sizeof slot);
  return known ? known : load_scalar(t, body->n->frame[slot], body->function->types.items[slot]);
}

static ir_value **apply_call(builder *t, const node *n, attribute name, ir_value *const *x) {
  const scalar_body callee = function_body(n, name);
  check_counts(&callee, n->operand_count, n->result_count);
  for (int i = 0; i < n->operand_count; i++) expect_body_argument(&callee, i, n->operand_types[i]->dtype);
  for (int i = 0; i < n->result_count; i++) expect_body_result(&callee, i, n->result_types[i]->dtype);
  return apply_body(t, &callee, x);
}

static bool only_moves(const op_row *row) {
  return row->import == hlo_reshape || row->import == hlo_broadcast_in_dim || row->import == hlo_broadcast ||
         row->import == import_operands;
}

static ir_value **apply_op(builder *t, node *n, ir_value **x) {
  const op_row *row = n->op->row;
  const source_type *written = n->result_count ? n->result_types[0] : NULL;
  for (int i = 0; i < n->operand_count; i++) n->operand_types[i] = expressed_type(t, n->operand_types[i]);
  for (int i = 0; i < n->result_count; i++) {
    const source_type *type = n->result_types[i] = expressed_type(t, n->result_types[i]);
    for (int axis = 0; axis < type->rank; axis++)
      if (type->dims[axis] != 1) op_refuse(t, "in a body that works on single elements, it must give one");
    if (only_moves(row) && (i >= n->operand_count || type->dtype != n->operand_types[i]->dtype))
      op_fail(t, "result %d does not have its operand's type", i);
  }
  if (row->import == import_call) return apply_call(t, n, need_attr(n, "callee"), x);
  if (row->import == hlo_composite) return apply_call(t, n, need_attr(n, "decomposition"), x);
  if (only_moves(row)) return x;
  if (!row->formula && row->import != import_literal)
    op_refuse(t, "it is not supported in a body that works on single elements");
  if (n->result_count != 1) op_fail(t, "it has %d results, not 1", n->result_count);
  x[0] = row->formula ? apply_formula(t, n, x) : load_scalar(t, import_literal(t, n), written);
  return x;
}

ir_value **apply_body(builder *t, const scalar_body *body, ir_value *const *arguments) {
  const source_block *block = body->block;
  hash_map scalars = {.pool = t->pool};
  VEC_FOR_EACH (slot, &block->arguments) map_put_bytes(&scalars, slot, sizeof *slot, *arguments++);
  VEC_FOR_EACH (op, &block->ops) {
    node n = enter_op(body->n, body->function, *op);
    ir_value **x = ARENA_NEW(t->pool, ir_value *, (size_t)n.operand_count + 1);
    for (int i = 0; i < n.operand_count; i++) x[i] = find_scalar(t, body, &scalars, (*op)->operands.items[i]);
    ir_value **results = apply_op(t, &n, x);
    VEC_FOR_EACH (slot, &(*op)->results) map_put_bytes(&scalars, slot, sizeof *slot, *results++);
    leave_op(body->n);
  }
  ir_value **results = ARENA_NEW(t->pool, ir_value *, block->results.count + 1);
  for (size_t i = 0; i < block->results.count; i++)
    results[i] = find_scalar(t, body, &scalars, block->results.items[i]);
  return results;
}

ir_opcode body_combiner(const scalar_body *body) {
  const source_block *block = body->block;
  if (block->ops.count != 1 || block->arguments.count != 2) return OP_COUNT;
  const source_op *op = block->ops.items[0];
  const int *arguments = block->arguments.items, *operands = op->operands.items;
  const data_type dtype = body_argument_dtype(body, 0);
  if (op->operands.count != 2 || op->results.count != 1 || op->results.items[0] != block->results.items[0] ||
      dtype_is_narrow(dtype))
    return OP_COUNT;
  const bool is_swapped = operands[0] == arguments[1];
  if (operands[is_swapped] != arguments[0] || operands[!is_swapped] != arguments[1]) return OP_COUNT;
  const int how = row_parameter(op->row);
  if (op->row->formula == hlo_bitwise_formula) return dtype_is_float(dtype) ? OP_COUNT : (ir_opcode)how;
  if (op->row->formula != hlo_combine_formula || how == COMBINE_SUB || how == COMBINE_DIV ||
      how == COMBINE_REM)
    return OP_COUNT;
  if (dtype == DTYPE_BOOL) return how == COMBINE_ADD || how == COMBINE_MAX ? OP_ORI : OP_ANDI;
  return combination_opcode((combination)how, dtype);
}
