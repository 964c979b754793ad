#include "midend/mlir/sizes.h"

#include "midend/ir/access.h"
#include "midend/ir/carried.h"
#include "midend/ir/index.h"
#include "midend/mlir/views.h"

static const expr *size_operand(const ir_op *allocation, int axis) {
  int position = 0;
  for (int i = 0; i < axis; i++) position += !expr_is_constant(allocation->results[0]->type->dims[i]);
  return index_expr(ir_operand(allocation, position));
}

static const expr *size_of_view(const ir_op *view, int axis) {
  if (is_expansion(view)) return mixed_exprs(view, LIST_OUTPUT_SHAPE).at[axis];
  if (is_collapse(view)) {
    int first = 0, count = reshape_group(view, axis, &first);
    return expr_product(&view->context->exprs, known_sizes(ir_operand(view, 0)).at + first, count);
  }
  int axes[IR_MAX_RANK] = {0};
  slice_kept_axes(view, axes);
  return mixed_exprs(view, LIST_SIZES).at[axes[axis]];
}

/* The value whose sizes `shaped` has, or NULL. */
static const ir_value *same_sized(const ir_value *shaped) {
  const ir_op *op = shaped->op;
  if (initial_value_of(shaped)) return initial_value_of(shaped);
  if (!op) return NULL;
  if (op->opcode == OP_IF) return ir_operand(op->regions[0]->last, shaped->position);
  if (is_shape_cast(op) || op->opcode == OP_TO_TENSOR || op->opcode == OP_TO_MEMREF) return ir_operand(op, 0);
  return ir_has_trait(op, TRAIT_CORE) ? NULL : destination_of(shaped);
}

const expr *known_size(const ir_value *shaped, int axis) {
  for (const ir_value *same; !expr_is_constant(shaped->type->dims[axis]) && (same = same_sized(shaped));)
    shaped = same;
  const ir_op *op = shaped->op;
  if (!op || expr_is_constant(shaped->type->dims[axis])) return shaped->type->dims[axis];
  if (op->opcode == OP_EMPTY || op->opcode == OP_ALLOC) return size_operand(op, axis);
  return is_collapse(op) || *mixed_list_keys(op->opcode) ? size_of_view(op, axis) : shaped->type->dims[axis];
}

dim_list known_sizes(const ir_value *shaped) {
  dim_list sizes = {.count = shaped->type->rank};
  for (int axis = 0; axis < sizes.count; axis++) sizes.at[axis] = known_size(shaped, axis);
  return sizes;
}

const expr *build_size(ir_builder *b, ir_value *shaped, int axis) {
  if (expr_is_constant(shaped->type->dims[axis]) || !ir_is_source(b->block->parent))
    return known_size(shaped, axis);
  if (ir_defined_by(shaped, OP_EMPTY) || ir_defined_by(shaped, OP_ALLOC))
    return size_operand(shaped->op, axis);
  ir_value *position = build_index(b, ir_int(b->context, axis));
  return index_expr(build_value(b, shaped->type->kind == TYPE_TENSOR ? OP_TENSOR_DIM : OP_MEMREF_DIM,
                                position->type, (ir_value *[]){shaped, position}, 2));
}

ir_value *upstream_allocate_like(ir_builder *b, const ir_type *type, ir_value *like) {
  ir_value *sizes[IR_MAX_RANK];
  int count = 0;
  for (int i = 0; i < type->rank; i++)
    if (!expr_is_constant(type->dims[i])) sizes[count++] = build_index(b, build_size(b, like, i));
  return build_value(b, type->kind == TYPE_TENSOR ? OP_EMPTY : OP_ALLOC, type, sizes, count);
}

static const expr *bound_of_sum(const expr *sum) {
  const expr *total = expr_constant(sum->pool, sum->constant);
  for (int i = 0; i < sum->count; i++) {
    const expr *term = sum->operands[i];
    if (sum->coefficients[i] > 0)
      term = size_bound(term);
    else if (expr_has_values(term))
      term = term->min >= INT32_MIN ? expr_constant(sum->pool, term->min) : NULL;
    if (!term) return NULL;
    total = expr_add(total, expr_mul_int(term, sum->coefficients[i]));
  }
  return total;
}

static const expr *bound_of_operands(const expr *size) {
  const expr *total = NULL;
  for (int i = 0; i < size->count; i++) {
    const expr *bound = size_bound(size->operands[i]);
    if (!bound && size->kind == EXPR_MIN) continue;
    if (!bound || (size->kind == EXPR_PRODUCT && size->operands[i]->min < 0)) return NULL;
    total = !total ? bound
                   : (size->kind == EXPR_MIN   ? expr_min
                      : size->kind == EXPR_MAX ? expr_max
                                               : expr_mul)(total, bound);
  }
  return total;
}

const expr *size_bound(const expr *size) {
  if (!expr_has_values(size)) return size;
  const expr *bound = NULL;
  if (size->kind == EXPR_VARIABLE && size->variable->limit)
    bound = size_bound(expr_add_int(size->variable->limit, -1));
  else if (size->kind == EXPR_SUM)
    bound = bound_of_sum(size);
  else if (size->kind == EXPR_MOD)
    bound = size_bound(size->operands[1]);
  else if (size->kind == EXPR_DIV && size->operands[0]->min >= 0)
    bound = size_bound(size->operands[0]);
  else if (size->kind == EXPR_MIN || size->kind == EXPR_MAX || size->kind == EXPR_PRODUCT)
    bound = bound_of_operands(size);
  return bound || size->max > INT32_MAX ? bound : expr_constant(size->pool, size->max);
}

const expr *build_index_below(ir_builder *b, const expr *index, const expr *size) {
  if (expr_is_nonnegative(index) && expr_is_less(index, size)) return index;
  ir_value *value = build_index(b, index);
  if (!expr_has_values(size)) return build_checked_index(b, value, size);
  const expr *bound = size_bound(size);
  ir_value *is_below = build_less(b, index, size), *outside = build_index(b, ir_int(b->context, -1));
  return build_checked_index(b, build_select(b, is_below, value, outside),
                             bound ? bound : ir_int(b->context, INT32_MAX));
}

void check_access(ir_op *access) {
  ir_builder b = builder_before(access);
  ir_value *target = access_target(access);
  const expr *indices[IR_MAX_RANK];
  for (int i = 0, rank = access_indices(access, indices); i < rank; i++)
    indices[i] = build_index_below(&b, indices[i], known_size(target, i));
  access_retarget(access, target, indices);
}
