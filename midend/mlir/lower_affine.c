/* Turns affine ops into scf, memref and arith ops.
 *
 *   affine.for %i = 0 to 8 { affine.load %a[%i * 2] }    =>    scf.for %i = %c0 to %c8 step %c1 {
 *                                                                memref.load %a[arith.muli %i, %c2] }
 */
#include "midend/mlir/affine.h"
#include "midend/mlir/plain_index.h"
#include "midend/passes.h"

/* Replaces the maps, and their operands, by `values`. */
static void become(ir_op *op, ir_opcode opcode, ir_value *const *values, int count) {
  affine_map first = affine_map_of(op, 0), last = affine_map_of(op, op->opcode == OP_AFFINE_FOR);
  ir_splice_operands(op, first.first_operand, last.first_operand + last.variables - first.first_operand,
                     values, count);
  for (const ir_key *key = affine_map_keys(op->opcode); *key; key++) ir_set_attr(op, *key, NULL);
  op->opcode = opcode;
}

static void lower(ir_op *op) {
  ir_builder b = builder_before(op);
  ir_value *values[IR_MAX_RANK];
  if (op->opcode == OP_AFFINE_FOR) {
    values[0] = build_plain_index(&b, affine_bound(op, false));
    values[1] = build_plain_index(&b, affine_bound(op, true));
    values[2] = build_int(&b, values[0]->type, ir_get_int(op, KEY_STEP, 1));
    ir_set_attr(op, KEY_STEP, NULL);
    op->regions[0]->last->opcode = OP_SCF_YIELD;
    op->regions[0]->arguments[0]->variable = NULL; /* it now has bounds */
    become(op, OP_FOR, values, 3);
  } else if (op->opcode == OP_AFFINE_LOAD || op->opcode == OP_AFFINE_STORE) {
    dim_list indices = affine_results(op, 0);
    for (int i = 0; i < indices.count; i++) values[i] = build_plain_index(&b, indices.at[i]);
    become(op, op->opcode == OP_AFFINE_LOAD ? OP_LOAD : OP_STORE, values, indices.count);
  } else {
    ir_replace_op(op, build_plain_index(&b, affine_extremum(op, 0, op->opcode == OP_AFFINE_MIN)));
  }
}

void lower_affine(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if (*affine_map_keys((*op)->opcode)) lower(*op);
}
