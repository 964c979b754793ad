/* Folds the casts, dims and affine maps whose results are known.
 *
 *   %n = tensor.dim %t, %c0 : tensor<4xf32>    =>    %n = arith.constant 4
 */
#include "midend/ir/index.h"
#include "midend/mlir/affine.h"
#include "midend/mlir/sizes.h"
#include "midend/mlir/views.h"

static ir_value *fold_dim(ir_builder *b, ir_value *shaped, int axis) {
  bool is_known = expr_is_constant(shaped->type->dims[axis]) || ir_defined_by(shaped, OP_EMPTY) ||
                  ir_defined_by(shaped, OP_ALLOC);
  return is_known ? build_index(b, build_size(b, shaped, axis)) : NULL;
}

ir_value *upstream_fold(ir_builder *b, const ir_op *op) {
  int64_t axis = 0;
  if (is_shape_cast(op))
    return types_look_alike(ir_operand(op, 0)->type, op->results[0]->type) ? ir_operand(op, 0) : NULL;
  if (op->opcode == OP_TENSOR_DIM || op->opcode == OP_MEMREF_DIM)
    return ir_match_int(ir_operand(op, 1), &axis) ? fold_dim(b, ir_operand(op, 0), (int)axis) : NULL;
  if (op->opcode != OP_AFFINE_APPLY && op->opcode != OP_AFFINE_MIN && op->opcode != OP_AFFINE_MAX)
    return NULL;
  const expr *value = affine_extremum(op, 0, op->opcode == OP_AFFINE_MIN);
  return expr_is_constant(value) ? build_index(b, value) : NULL;
}
