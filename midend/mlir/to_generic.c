/* Writes named linalg ops, arithmetic on tensors and pads as linalg.generic.
 *
 *   %y = arith.addf %a, %b : tensor<4xf32>    =>    %y = linalg.generic ins(%a, %b) outs(%a) { arith.addf }
 */
#include "midend/ir/index.h"
#include "midend/mlir/linalg.h"
#include "midend/mlir/plain_index.h"
#include "midend/mlir/sizes.h"
#include "midend/mlir/views.h"
#include "midend/passes.h"

void generalize_named_ops(ir_op *module, const pass_options *options) {
  (void)options;
  static const ir_key keys[] = {KEY_NAME, KEY_STRIDES, KEY_DILATIONS, KEY_DIMENSIONS, KEY_PERMUTATION};
  IR_WALK (op, module)
    for (size_t i = 0; op->opcode == OP_GENERIC && i < COUNT_OF(keys); i++) ir_set_attr(op, keys[i], NULL);
}

static bool is_on_shapes(const ir_op *op) {
  return ir_has_trait(op, TRAIT_ELEMENTWISE) && ir_type_is_shaped(op->results[0]->type);
}

static bool chooses_whole(const ir_op *op) { return ir_operand(op, 0)->type->kind == TYPE_SCALAR; }

/* An operand of the result's type is the destination, so that it can be done in place. */
static void convert_elementwise(ir_op *op) {
  ir_builder b = builder_before(op);
  const ir_type *type = op->results[0]->type;
  ir_value *operands[4] = {0};
  int count = op->operand_count;
  for (int i = count - 1; i >= 0; i--) {
    operands[i] = ir_operand(op, i);
    if (operands[i]->type->element == type->element) operands[count] = operands[i];
  }
  if (!operands[count]) operands[count] = upstream_allocate_like(&b, type, operands[0]);
  ir_op *generic = begin_pointwise(&b, operands, count + 1);
  generic->line = op->line;
  generic->column = op->column;
  ir_replace_uses(op->results[0], generic->results[0]);
  ir_splice_operands(op, 0, count, b.block->arguments, count);
  op->results[0]->type = ir_scalar_type(b.context, type->element);
  ir_insert(op, b.block, NULL);
  end_region_with(&b, op->results, 1);
}

void convert_elementwise_to_linalg(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if (is_on_shapes(*op) && !chooses_whole(*op)) convert_elementwise(*op);
}

static void convert_select(ir_op *select) {
  ir_builder b = builder_before(select);
  ir_value *if_true = ir_operand(select, 1);
  begin_if(&b, ir_operand(select, 0));
  begin_else(&b, &if_true, 1);
  ir_replace_op(select, end_region_yielding(&b, ir_operand(select, 2)));
}

static void convert_pad(ir_op *pad) {
  ir_builder b = builder_before(pad);
  ir_value *source = ir_operand(pad, 0), *sizes[IR_MAX_RANK], *indices[1 + IR_MAX_RANK] = {source};
  const ir_type *type = pad->results[0]->type;
  dim_list low = mixed_exprs(pad, LIST_LOW), high = mixed_exprs(pad, LIST_HIGH),
           inner = {.count = type->rank};
  int count = 0;
  for (int i = 0; i < type->rank; i++) {
    inner.at[i] = build_size(&b, source, i);
    if (!expr_is_constant(type->dims[i]))
      sizes[count++] = build_plain_index(&b, expr_add(inner.at[i], expr_add(low.at[i], high.at[i])));
  }
  ir_value *empty = build_value(&b, OP_EMPTY, type, sizes, count), *is_inside = NULL;
  begin_pointwise(&b, &empty, 1);
  ir_block *padding = pad->regions[0];
  for (int i = 0; i < type->rank; i++) {
    ir_value *index = build_linalg_index(&b, i);
    ir_replace_uses(padding->arguments[i], index);
    indices[1 + i] = build_plain_index(&b, expr_sub(index_expr(index), low.at[i]));
    if (expr_is(low.at[i], 0) && expr_is(high.at[i], 0)) continue;
    is_inside = build_and(&b, is_inside,
                          build_cmpi(&b, CMPI_ULT, indices[1 + i], build_plain_index(&b, inner.at[i])));
  }
  begin_if(&b, is_inside ? is_inside : build_bool(&b, true));
  ir_value *element =
      build_value(&b, OP_EXTRACT, ir_scalar_type(b.context, type->element), indices, 1 + type->rank);
  begin_else(&b, &element, 1);
  while (padding->first != padding->last) ir_insert(padding->first, b.block, NULL);
  element = end_region_yielding(&b, ir_operand(padding->last, 0));
  ir_replace_op(pad, end_region_yielding(&b, element));
}

void reduce_tensor_ops(ir_op *function) {
  ir_op_list ops = ir_collect(function);
  VEC_FOR_EACH (each, &ops) {
    ir_op *op = *each;
    if (op->opcode == OP_ALLOC_TENSOR && !(op->operand_count && ir_type_is_shaped(ir_operand(op, 0)->type)))
      op->opcode = OP_EMPTY;
    else if (op->opcode == OP_PAD)
      convert_pad(op);
    else if (is_on_shapes(op))
      (chooses_whole(op) ? convert_select : convert_elementwise)(op);
  }
}
