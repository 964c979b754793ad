/* Folds views into the accesses through them, and checks each index that is not provably in range.
 *
 *   %v = memref.subview %a[2] [4] [3]; memref.load %v[%i]    =>    memref.load %a[2 + 3 * checked(%i, 4)]
 */
#include "frontend/mlir/lower.h"
#include "midend/ir/access.h"
#include "midend/ir/index.h"

static const expr *checked(ir_builder *b, const expr *index, const expr *limit) {
  if (expr_is_nonnegative(index) && expr_is_less(index, limit)) return index;
  return build_checked_index(b, build_index(b, index), limit);
}

/* Dimensions of size 1 may have been dropped, and the others match up in order. */
static dim_list through_subview(ir_builder *b, const ir_op *view, const dim_list *indices) {
  const ir_type *source = ir_operand(view, 0)->type, *type = view->results[0]->type;
  dim_list outer = {.count = source->rank};
  for (int axis = 0, own = 0; axis < source->rank; axis++) {
    const expr *index = index_expr(ir_operand(view, 1 + axis));
    while (own < type->rank && expr_is(type->dims[own], 1)) own++;
    if (own < type->rank && !expr_is(index_expr(ir_operand(view, 1 + source->rank + axis)), 1))
      index = expr_add(
          index, expr_mul(indices->at[own++], index_expr(ir_operand(view, 1 + 2 * source->rank + axis))));
    outer.at[axis] = checked(b, index, source->dims[axis]);
  }
  return outer;
}

static dim_list through_reinterpretation(ir_builder *b, const ir_op *view, const dim_list *indices) {
  const ir_type *storage = storage_of(view->results[0])->type;
  if (!ir_type_is_dense(storage))
    ir_fail(view, TW_UNSUPPORTED, "only a buffer with the default layout can be reinterpreted");
  const expr *offset = index_expr(ir_operand(view, 1));
  for (int i = 0; i < indices->count; i++)
    offset = expr_add(offset, expr_mul(indices->at[i], view->results[0]->type->strides[i]));
  dim_list outer = {.count = storage->rank};
  expr_delinearize(checked(b, offset, ir_type_element_count(storage)), storage->dims, storage->rank,
                   outer.at);
  return outer;
}

void lower_access(ir_op *access, bool is_trusted) {
  ir_builder b = builder_before(access);
  ir_value *target = access_target(access);
  dim_list indices;
  indices.count = access_indices(access, indices.at);
  for (int i = 0; !is_trusted && i < indices.count; i++)
    indices.at[i] = checked(&b, indices.at[i], target->type->dims[i]);
  while (ir_defined_by(target, OP_SUBVIEW)) {
    indices = through_subview(&b, target->op, &indices);
    target = ir_operand(target->op, 0);
  }
  if (ir_defined_by(target, OP_REINTERPRET)) {
    indices = through_reinterpretation(&b, target->op, &indices);
    target = storage_of(target);
  }
  if (access->opcode == OP_STORE && target->block)
    ir_fail(access, TW_UNSUPPORTED, "the entry must not store to its argument %d", target->position);
  if (access->opcode != OP_WRITE) access_retarget(access, target, indices.at);
}
