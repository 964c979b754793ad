/* Folds what only a source function still holds, since importing makes expressions of it.
 *
 *   %n = tensor.dim %t, %c0 : tensor<4xf32>; %m = arith.muli %n, %c2    =>    %m = arith.constant 8
 */
#include "midend/mlir/fold_plain.h"

#include "midend/ir/affine.h"
#include "midend/ir/index.h"
#include "midend/ir/plain_index.h"
#include "midend/ir/sizes.h"
#include "midend/ir/views.h"
#include "midend/passes.h"

static ir_value *fold_integers(ir_builder *b, const ir_op *op, int64_t x, int64_t y) {
  const ir_type *type = op->results[0]->type;
  switch (op->opcode) {
  case OP_ADDI: return build_int(b, type, (int64_t)((uint64_t)x + (uint64_t)y));
  case OP_SUBI: return build_int(b, type, (int64_t)((uint64_t)x - (uint64_t)y));
  case OP_MULI: return build_int(b, type, (int64_t)((uint64_t)x * (uint64_t)y));
  case OP_ANDI: return build_int(b, type, x & y);
  case OP_ORI: return build_int(b, type, x | y);
  case OP_XORI: return build_int(b, type, x ^ y);
  default: break;
  }
  if (type->element == ELEMENT_I1) return NULL; /* its constants have no sign */
  switch (op->opcode) {
  case OP_MINSI: return build_int(b, type, x < y ? x : y);
  case OP_MAXSI: return build_int(b, type, x > y ? x : y);
  case OP_DIVSI: return y > 0 ? build_int(b, type, x / y) : NULL;
  case OP_REMSI: return y > 0 ? build_int(b, type, x % y) : NULL;
  default: return NULL;
  }
}

/* A double has enough digits that rounding twice gives what rounding once would. */
static ir_value *fold_floats(ir_builder *b, const ir_op *op, double x, double y) {
  const ir_type *type = op->results[0]->type;
  switch (op->opcode) {
  case OP_ADDF: return build_float(b, type, x + y);
  case OP_SUBF: return build_float(b, type, x - y);
  case OP_MULF: return build_float(b, type, x * y);
  case OP_DIVF: return y != 0 ? build_float(b, type, x / y) : NULL;
  default: return NULL;
  }
}

static ir_value *fold_dim(ir_builder *b, ir_value *shaped, int axis) {
  bool is_known = expr_is_constant(shaped->type->dims[axis]) || ir_defined_by(shaped, OP_EMPTY) ||
                  ir_defined_by(shaped, OP_ALLOC);
  return is_known ? build_index(b, build_size(b, shaped, axis)) : NULL;
}

ir_value *fold_plain_op(ir_builder *b, const ir_op *op) {
  if (op->result_count != 1 || !op->operand_count || op->region_count || !is_in_source_function(op))
    return NULL;
  ir_value *first = ir_operand(op, 0), *last = ir_operand(op, op->operand_count - 1);
  int64_t m = 0, n = 0;
  double x = 0, y = 0;
  if (is_shape_cast(op)) return types_look_alike(first->type, op->results[0]->type) ? first : NULL;
  if (op->opcode == OP_TENSOR_DIM || op->opcode == OP_MEMREF_DIM)
    return ir_match_int(last, &n) ? fold_dim(b, first, (int)n) : NULL;
  if (op->opcode == OP_AFFINE_APPLY || op->opcode == OP_AFFINE_MIN || op->opcode == OP_AFFINE_MAX) {
    const expr *value = affine_extremum(op, 0, op->opcode == OP_AFFINE_MIN);
    return expr_is_constant(value) ? build_index(b, value) : NULL;
  }
  if (ir_match_int(first, &m) && ir_match_int(last, &n)) return fold_integers(b, op, m, n);
  return ir_match_float(first, &x) && ir_match_float(last, &y) ? fold_floats(b, op, x, y) : NULL;
}

void drop_unused_plain_ops(ir_op *root) {
  if (root->opcode == OP_FUNC && is_plain_function(root)) eliminate_dead_code(root, NULL);
  IR_FOR_EACH_OP (function, root->regions[0])
    if (function->opcode == OP_FUNC) drop_unused_plain_ops(function);
}
