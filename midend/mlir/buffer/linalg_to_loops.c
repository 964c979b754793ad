/* Turns each linalg op on buffers into loops.
 *
 *   linalg.generic ins(%a) outs(%b) { exp }    =>    scf.for %i { store exp(load %a[%i]), %b[%i] }
 */
#include "midend/mlir/linalg.h"
#include "midend/mlir/sizes.h"
#include "midend/passes.h"

static void emit_point(ir_builder *b, const ir_op *op, const dim_list *point) {
  ir_value **values = ARENA_NEW(b->context->arena, ir_value *, (size_t)op->operand_count);
  for (int i = 0; i < op->operand_count; i++) {
    ir_value *operand = ir_operand(op, i);
    if (!op->regions[0]->arguments[i]->uses) continue;
    values[i] =
        ir_type_is_shaped(operand->type) ? build_load(b, operand, linalg_indices(op, i, point).at) : operand;
  }
  linalg_inline_body(b, op, point, values);
  for (int inputs = linalg_input_count(op), i = inputs; i < op->operand_count; i++)
    build_store(b, values[i - inputs], ir_operand(op, i), linalg_indices(op, i, point).at);
}

static void linalg_to_loops(ir_op *op) {
  ir_builder b = builder_before(op);
  dim_list extents = {.count = linalg_rank(op)}, point = extents;
  for (int i = op->operand_count - 1; i >= 0; i--)
    for (int axis = 0; axis < linalg_map(op, i)->count; axis++) {
      int loop = linalg_loop_of(linalg_map(op, i)->items[axis]);
      if (loop >= 0 && !extents.at[loop]) extents.at[loop] = build_size(&b, ir_operand(op, i), axis);
    }
  for (int i = 0; i < extents.count; i++) point.at[i] = begin_for(&b, ir_int(b.context, 0), extents.at[i], 1);
  emit_point(&b, op, &point);
  for (int i = 0; i < extents.count; i++) end_region(&b);
  ir_erase(op);
}

/* What is to be run must not reach outside its buffers. */
static void convert_with_checks(ir_op *op) {
  ir_op *before = op->previous, *after = op->next;
  linalg_to_loops(op);
  ir_op_list accesses = {0};
  for (ir_op *made = before ? before->next : after->block->first; made != after; made = made->next)
    IR_WALK (access, made)
      if (ir_has_trait(access, TRAIT_INDEXED)) VEC_PUSH(op->context->arena, &accesses, access);
  VEC_FOR_EACH (access, &accesses) check_access(*access);
}

void convert_linalg_to_loops(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  for (size_t i = ops.count; i-- > 0;)
    if (ops.items[i]->opcode == OP_GENERIC && !ops.items[i]->result_count)
      (ir_is_source(ops.items[i]) ? linalg_to_loops : convert_with_checks)(ops.items[i]);
}
