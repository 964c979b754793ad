/* Works out what each question mark is, from the entry's arguments on.
 *
 *   a size that follows from             becomes
 *   constants and dimensions             an expression over symbols
 *   data, outside any loop               a symbol that the host reads back
 *   data or a loop's variable, within    a symbol that nothing binds; see midend/mlir/sizes.h */
#include "frontend/linalg/lower.h"
#include "midend/ir/carried.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/ir/verify.h"
#include "midend/mlir/plain_index.h"
#include "midend/mlir/sizes.h"
#include "midend/mlir/views.h"

typedef struct inference {
  hash_map read_back, varying; /* symbols, by the size that they stand for */
} inference;

static ir_op *host_level_ancestor(ir_op *op) {
  while (ir_parent(op)->opcode != OP_FUNC && !is_host_flow(ir_parent(op))) op = ir_parent(op);
  return op;
}

static bool is_repeated(const ir_op *op) {
  return ir_enclosing(ir_parent(op), OP_FOR) || ir_enclosing(ir_parent(op), OP_GENERIC);
}

static ir_builder builder_for_host(ir_op *op) {
  ir_builder b = builder_before(host_level_ancestor(op));
  b.location = op->location;
  return b;
}

/* Under a condition it is only compared where that holds. */
static void require_equal(ir_op *op, const expr *size, const expr *other) {
  const expr *excess = expr_sub(size, other);
  if (expr_is(excess, 0)) return;
  if (expr_is_constant(excess))
    ir_fail(op, TW_BAD_INPUT, "the sizes %s and %s must be equal", expr_describe(size), expr_describe(other));
  bool is_for_host = !expr_has_values(excess) && !ir_enclosing(op, OP_IF);
  ir_builder b = is_for_host ? builder_for_host(op) : builder_before(op);
  if (is_for_host)
    build_assert(&b, expr_min(excess, expr_mul_int(excess, -1)), "the sizes of its operands do not match");
  else
    build_index_below(&b, excess, ir_int(b.context, 1));
}

static const expr *read_back(inference *f, ir_op *op, const expr *size) {
  ir_builder b = builder_for_host(op);
  const expr *symbol = ir_new_symbol(b.context, "a size", 0, INT64_MAX, 1);
  ir_value *value = build_cast(&b, OP_INDEX_CAST, build_index(&b, size), ELEMENT_I64);
  /* Under a condition it may be negative where it is not used. */
  if (b.before != op) value = build_binary(&b, OP_MAXSI, value, build_zero(&b, value->type));
  ir_value *empty = build_allocation(&b, ir_tensor_type(b.context, ELEMENT_I64, NULL, 0));
  build_read_sizes(&b, ir_add_result(build_access(&b, OP_INSERT, value, empty, NULL), empty->type), &symbol,
                   1);
  map_put(&f->read_back, size, symbol);
  return symbol;
}

/* Returns the size for a type, and leaves in `size` the one for an operand. `limit` may be NULL. */
static const expr *settle_size(inference *f, ir_op *op, const expr **size, const expr *limit) {
  if ((*size)->max < 0) ir_fail(op, TW_BAD_INPUT, "a size is negative");
  ir_builder b = builder_before(op);
  if (!expr_has_values(*size)) {
    if (host_level_ancestor(op) == op) build_assert(&b, *size, "a size is negative");
    return *size;
  }
  if (map_get(&f->read_back, *size)) return *size = map_get(&f->read_back, *size);
  if (expr_is_defined_outside(*size, host_level_ancestor(op)) &&
      (!is_repeated(op) || !(limit || size_bound(*size))))
    return *size = read_back(f, op, *size);
  if (!map_get(&f->varying, *size)) map_put(&f->varying, *size, new_unknown_size(op->context));
  const expr *symbol = map_get(&f->varying, *size);
  if (limit && !size_bound(*size)) *size = build_index_below(&b, *size, expr_add_int(limit, 1));
  return symbol;
}

/* A layout stays as it is written, since accesses are worked out from the ops. */
static const ir_type *resized(const ir_type *type, ir_context *context, const expr *const *dims) {
  ir_type changed = *type;
  changed.dims = dims;
  if (ir_type_is_dense(type)) changed.strides = NULL;
  return ir_intern_type(context, changed);
}

static void resize_result(ir_op *op, const expr *const *dims) {
  op->results[0]->type = resized(op->results[0]->type, op->context, dims);
}

static void infer_allocation(inference *f, ir_op *op) {
  ir_builder b = builder_before(op);
  dim_list sizes = known_sizes(op->results[0]), dims = sizes;
  ir_value *operands[IR_MAX_RANK];
  int count = 0;
  for (int i = 0; i < sizes.count; i++) {
    dims.at[i] = settle_size(f, op, &sizes.at[i], NULL);
    if (!expr_is_constant(dims.at[i])) operands[count++] = build_index(&b, sizes.at[i]);
  }
  ir_splice_operands(op, 0, op->operand_count, operands, count);
  resize_result(op, dims.at);
}

/* Makes an operand of `op` a `type`, whose sizes are `sizes`. */
static void conform(ir_op *op, int position, const ir_type *type, const dim_list *sizes) {
  ir_value *value = ir_operand(op, position);
  if (!ir_type_is_shaped(type)) return;
  for (int i = 0; i < type->rank; i++) require_equal(op, known_size(value, i), sizes->at[i]);
  ir_builder b = builder_before(op);
  ir_set_operand(op, position, build_shape_cast(&b, value, type));
}

static void infer_slice(inference *f, ir_op *op) {
  int axes[IR_MAX_RANK] = {0};
  slice_kept_axes(op, axes);
  dim_list sizes = mixed_exprs(op, LIST_SIZES), dims = {.count = slice_part(op)->rank}, kept = dims;
  for (int i = 0; i < dims.count; i++) {
    const expr *limit = op->opcode == OP_REINTERPRET ? NULL : known_size(slice_whole(op), axes[i]);
    dims.at[i] = settle_size(f, op, &sizes.at[axes[i]], limit);
    kept.at[i] = sizes.at[axes[i]];
  }
  set_mixed_exprs(op, LIST_SIZES, &sizes);
  if (op->opcode == OP_INSERT_SLICE)
    conform(op, 0, resized(slice_part(op), op->context, dims.at), &kept);
  else
    resize_result(op, dims.at);
}

static void infer_expansion(inference *f, ir_op *op) {
  dim_list sizes = mixed_exprs(op, LIST_OUTPUT_SHAPE), dims = sizes, before = known_sizes(ir_operand(op, 0));
  for (int i = 0; i < sizes.count; i++) dims.at[i] = settle_size(f, op, &sizes.at[i], NULL);
  set_mixed_exprs(op, LIST_OUTPUT_SHAPE, &sizes);
  for (int group = 0; group < before.count; group++) {
    int first = 0, count = reshape_group(op, group, &first);
    require_equal(op, before.at[group], expr_product(&op->context->exprs, sizes.at + first, count));
  }
  resize_result(op, dims.at);
}

static void infer_collapse(ir_op *op) {
  const ir_type *source = ir_operand(op, 0)->type;
  dim_list dims = {.count = op->results[0]->type->rank};
  for (int group = 0; group < dims.count; group++) {
    int first = 0, count = reshape_group(op, group, &first);
    dims.at[group] = expr_product(&op->context->exprs, source->dims + first, count);
  }
  for (int axis = 0; !dims.count && axis < source->rank; axis++)
    require_equal(op, known_size(ir_operand(op, 0), axis), ir_int(op->context, 1));
  resize_result(op, dims.at);
}

static void infer_cast(ir_op *op) {
  ir_value *source = ir_operand(op, 0);
  const expr *dims[IR_MAX_RANK];
  for (int i = 0; i < source->type->rank; i++) {
    const expr *written = op->results[0]->type->dims[i];
    dims[i] = expr_is_constant(written) ? written : source->type->dims[i];
    if (expr_is_constant(written)) require_equal(op, known_size(source, i), written);
  }
  resize_result(op, dims);
  if (op->results[0]->type == source->type) ir_replace_op(op, source);
}

static void infer_linalg(ir_op *op) {
  const expr *extents[IR_MAX_RANK] = {0};
  for (int i = op->operand_count - 1; i >= 0; i--)
    for (int axis = 0; axis < linalg_map(op, i)->count; axis++) {
      int loop = linalg_loop_of(linalg_map(op, i)->items[axis]);
      if (loop < 0) continue;
      if (!extents[loop]) extents[loop] = known_size(ir_operand(op, i), axis);
      require_equal(op, known_size(ir_operand(op, i), axis), extents[loop]);
    }
}

/* The whole of what a yield gives, as a slice that has `sizes` for its own. */
static void restate_sizes(ir_op *yield, int position, const ir_type *type, const dim_list *sizes) {
  ir_builder b = builder_before(yield);
  ir_value *whole = ir_operand(yield, position);
  ir_value *slice =
      build_value(&b, type->kind == TYPE_TENSOR ? OP_EXTRACT_SLICE : OP_SUBVIEW, type, &whole, 1);
  for (int list = LIST_OFFSETS; list <= LIST_STRIDES; list++) {
    dim_list items = *sizes;
    for (int i = 0; list != LIST_SIZES && i < items.count; i++)
      items.at[i] = ir_int(b.context, list == LIST_STRIDES);
    set_mixed_exprs(slice->op, list, &items);
  }
  ir_set_operand(yield, position, slice);
}

/* Where the host can know the condition, each side may have sizes of its own. Returns whether they do. */
static bool choose_sizes(inference *f, ir_op *op, dim_list *sizes, const dim_list *others) {
  ir_value *condition = ir_operand(op, 0);
  bool can_choose = !is_repeated(op) && !ir_is_inside(condition, host_level_ancestor(op)), differ = false;
  for (int axis = 0; axis < sizes->count; axis++)
    can_choose &= !expr_has_values(sizes->at[axis]) && !expr_has_values(others->at[axis]);
  for (int axis = 0; can_choose && axis < sizes->count; axis++) {
    if (sizes->at[axis] == others->at[axis]) continue;
    ir_builder b = builder_for_host(op);
    ir_value *first = build_index(&b, sizes->at[axis]), *second = build_index(&b, others->at[axis]);
    sizes->at[axis] = read_back(f, op, index_expr(build_select(&b, condition, first, second)));
    differ = true;
  }
  return differ;
}

static void infer_branch(inference *f, ir_op *op) {
  for (int i = 0; i < op->result_count; i++) {
    ir_value *sides[2];
    incoming_values(op->results[i], sides);
    dim_list sizes = known_sizes(sides[0]), others = known_sizes(sides[1]);
    if (choose_sizes(f, op, &sizes, &others)) {
      op->results[i]->type = resized(op->results[i]->type, op->context, sizes.at);
      for (int side = 0; side < 2; side++)
        restate_sizes(op->regions[side]->last, i, op->results[i]->type, &sizes);
      continue;
    }
    for (int axis = 0; axis < sizes.count; axis++)
      if (!expr_is_defined_outside(sizes.at[axis], op))
        ir_fail(op, TW_UNSUPPORTED, "the sizes of its results must be computed before it");
    conform(op->regions[1]->last, i, op->results[i]->type = sides[0]->type, &sizes);
  }
}

static void infer_loop(ir_op *loop) {
  for (int i = 0; i < loop->result_count; i++) {
    dim_list sizes = known_sizes(carried_argument(loop, i));
    conform(carried_yield(loop), i, carried_argument(loop, i)->type, &sizes);
  }
}

static void infer_index(ir_op *op) {
  ir_builder b = builder_before(op);
  int64_t axis = 0;
  bool is_dim = !ir_has_trait(op, TRAIT_INTEGER) && ir_match_int(ir_operand(op, 1), &axis);
  const expr *value = is_dim ? known_size(ir_operand(op, 0), (int)axis) : plain_index_expr(op->results[0]);
  if (is_dim || value != index_expr(op->results[0])) ir_replace_op(op, build_index(&b, value));
}

static void infer_op(inference *f, ir_op *op) {
  switch (op->opcode) {
  case OP_EMPTY:
  case OP_ALLOC: infer_allocation(f, op); break;
  case OP_EXTRACT_SLICE:
  case OP_INSERT_SLICE:
  case OP_SUBVIEW:
  case OP_REINTERPRET: infer_slice(f, op); break;
  case OP_TO_TENSOR:
  case OP_TO_MEMREF: resize_result(op, ir_operand(op, 0)->type->dims); break;
  case OP_GENERIC: infer_linalg(op); break;
  case OP_IF: infer_branch(f, op); break;
  case OP_FOR: infer_loop(op); break;
  case OP_TENSOR_DIM:
  case OP_MEMREF_DIM: infer_index(op); break;
  default:
    if (is_expansion(op)) infer_expansion(f, op);
    if (is_collapse(op)) infer_collapse(op);
    if (is_shape_cast(op)) infer_cast(op);
    if (ir_has_trait(op, TRAIT_INTEGER) && op->results[0]->type == ir_scalar_type(op->context, ELEMENT_INDEX))
      infer_index(op);
  }
}

static void infer_block(inference *f, ir_block *block) {
  IR_FOR_EACH_OP (op, block) {
    for (int i = 0; i < op->result_count; i++)
      if (destination_of(op->results[i])) op->results[i]->type = destination_of(op->results[i])->type;
    for (int i = 0; op->opcode == OP_FOR && i < op->result_count; i++)
      carried_argument(op, i)->type = op->results[i]->type;
    for (int r = 0; r < op->region_count; r++) infer_block(f, op->regions[r]);
    infer_op(f, op);
    const char *problem =
        !op->is_erased && (ir_is_upstream(op) || op->opcode == OP_FOR) ? ir_verify_op(op) : NULL;
    if (problem)
      ir_fail(op, TW_BAD_INPUT, "invalid '%s', now that its sizes are known: %s", written_name(op), problem);
  }
}

void infer_sizes(ir_op *entry) {
  arena *pool = entry->context->arena;
  ir_renumber(entry);
  infer_block(&(inference){{.pool = pool}, {.pool = pool}}, entry->regions[0]);
}
