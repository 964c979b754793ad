/* What holds of slices, pads, reshapes and casts. A question mark fits any size or stride. */
#include "midend/mlir/views.h"

#include <string.h>

static bool fits(const expr *size, const expr *other) {
  return !size || !other || !expr_is_constant(size) || !expr_is_constant(other) || size == other;
}

static const char *verify_lists(const ir_op *op) {
  int operands = mixed_first_operand(op);
  for (const ir_key *key = mixed_list_keys(op->opcode); *key; key++) {
    const ir_attr *numbers = ir_get_attr(op, *key);
    bool is_list = numbers && numbers->kind == ATTR_ARRAY && numbers->count <= IR_MAX_RANK;
    for (int i = 0; is_list && i < numbers->count; i++) {
      is_list = numbers->items[i]->kind == ATTR_INT;
      if (is_list && numbers->items[i]->integer == MIXED_OPERAND)
        operands++;
      else if (is_list && numbers->items[i]->integer < 0 && *key != KEY_STATIC_STRIDES)
        return "offsets, sizes and pads must not be negative";
    }
    if (!is_list)
      return arena_format(op->context->arena, "it needs the list of integers '%s'", ir_key_names[*key]);
  }
  bool has_indices = op->operand_count == operands;
  for (int i = mixed_first_operand(op); i < op->operand_count; i++)
    has_indices &= ir_operand(op, i)->type == ir_scalar_type(op->context, ELEMENT_INDEX);
  return has_indices ? NULL : "it needs an index for each offset, size and stride that is no number";
}

static const char *verify_slice(const ir_op *op) {
  const ir_type *whole = slice_whole(op)->type, *part = slice_part(op);
  mixed_list offsets = mixed_list_of(op, LIST_OFFSETS), sizes = mixed_list_of(op, LIST_SIZES),
             steps = mixed_list_of(op, LIST_STRIDES);
  bool is_cut = op->opcode != OP_REINTERPRET;
  int rank = is_cut ? whole->rank : part->rank, axes[IR_MAX_RANK];
  if (offsets.count != (is_cut ? rank : 1) || sizes.count != rank || steps.count != rank)
    return arena_format(op->context->arena, "it needs %s%d sizes and strides",
                        is_cut ? "offsets for all of its " : "one offset, and ", rank);
  for (int i = 0; is_cut && i < rank; i++) {
    int64_t last = 0;
    if (offsets.values[i] || sizes.values[i] || steps.values[i] || !sizes.numbers[i]) continue;
    if (__builtin_mul_overflow(sizes.numbers[i] - 1, steps.numbers[i], &last) ||
        __builtin_add_overflow(last, offsets.numbers[i], &last) || last < 0 || last >= whole->dims[i]->max)
      return arena_format(op->context->arena, "this slice runs outside dimension %d", i);
  }
  if (!slice_kept_axes(op, axes)) return "only dimensions of size 1 can be dropped";
  for (int i = 0; i < part->rank; i++)
    if (!fits(part->dims[i], number_at(op->context, &sizes, axes[i])))
      return "its sizes do not match the type of the slice";
  return op->opcode != OP_INSERT_SLICE || op->results[0]->type == whole ||
                 types_look_alike(op->results[0]->type, whole)
             ? NULL
             : "its result must have the type of its destination";
}

static const char *verify_pad(const ir_op *op) {
  const ir_type *source = ir_operand(op, 0)->type, *result = op->results[0]->type;
  const ir_block *body = op->regions[0];
  mixed_list low = mixed_list_of(op, LIST_LOW), high = mixed_list_of(op, LIST_HIGH);
  if (low.count != source->rank || high.count != low.count || result->rank != low.count)
    return "it needs a low and a high pad per dimension";
  bool takes_indices = body->argument_count == source->rank;
  for (int i = 0; takes_indices && i < source->rank; i++) {
    takes_indices = body->arguments[i]->type == ir_scalar_type(op->context, ELEMENT_INDEX);
    if (!low.values[i] && !high.values[i] &&
        !fits(result->dims[i], expr_add_int(expr_add_int(source->dims[i], low.numbers[i]), high.numbers[i])))
      return "its result must be as large as its source and its pads";
  }
  return takes_indices && body->last->operand_count == 1 &&
                 ir_operand(body->last, 0)->type == ir_scalar_type(op->context, source->element)
             ? NULL
             : "its region must take an index per dimension, and yield an element";
}

static const char *verify_reshape(const ir_op *op) {
  const ir_type *source = ir_operand(op, 0)->type, *result = op->results[0]->type;
  const ir_type *low = is_expansion(op) ? source : result, *high = is_expansion(op) ? result : source;
  const ir_attr *groups = ir_get_attr(op, KEY_REASSOCIATION);
  if (!groups || groups->kind != ATTR_ARRAY || groups->count != low->rank)
    return "it needs a group of axes for each axis of the lower rank";
  int next = 0;
  for (int group = 0; group < groups->count; group++) {
    const ir_attr *axes = groups->items[group];
    bool is_in_order = axes->kind == ATTR_ARRAY && axes->count && next + axes->count <= high->rank;
    for (int i = 0; is_in_order && i < axes->count; i++)
      is_in_order = axes->items[i]->kind == ATTR_INT && axes->items[i]->integer == next + i;
    if (!is_in_order) return "the groups must list the axes in order";
    if (!fits(low->dims[group], expr_product(&op->context->exprs, high->dims + next, axes->count)))
      return arena_format(op->context->arena, "group %d changes its number of elements", group);
    next += axes->count;
  }
  for (; next < high->rank; next++)
    if (low->rank || !fits(high->dims[next], ir_int(op->context, 1)))
      return "the groups must list every axis";
  if (!is_expansion(op)) return NULL;
  mixed_list shape = mixed_list_of(op, LIST_OUTPUT_SHAPE);
  bool matches = shape.count == high->rank;
  for (int i = 0; matches && i < shape.count; i++)
    matches = fits(high->dims[i], number_at(op->context, &shape, i));
  return matches ? NULL : "'output_shape' must be the shape of its result";
}

static const char *verify_cast(const ir_op *op) {
  const ir_type *source = ir_operand(op, 0)->type, *result = op->results[0]->type;
  bool matches = source->rank == result->rank;
  for (int i = 0; matches && i < source->rank; i++) matches = fits(source->dims[i], result->dims[i]);
  return matches ? NULL : "it cannot change a size";
}

static const char *describe_layout(arena *pool, const expr *offset, const expr *const *strides, int rank) {
  text out = {.pool = pool};
  text_add(&out, "strided<[");
  for (int i = 0; i <= rank; i++) {
    const expr *item = i < rank ? strides[i] : offset;
    if (i == rank && item && expr_is(item, 0)) return arena_format(pool, "%s]>", out.data);
    text_add(&out, i == rank ? "], offset: " : i ? ", " : "");
    text_add(&out, item && expr_is_constant(item) ? expr_describe(item) : "?");
  }
  return arena_format(pool, "%s>", out.data);
}

const char *upstream_with_layouts(const char *problem, const ir_op *giver, int first, ir_value *const *values,
                                  int count) {
  arena *pool = giver->context->arena;
  for (int i = 0; i < count && first + i < giver->operand_count; i++) {
    const ir_type *given = ir_operand(giver, first + i)->type, *needed = values[i]->type;
    if (given->kind != TYPE_MEMREF || needed->kind != TYPE_MEMREF) continue;
    const char *has = describe_layout(pool, given->offset, given->strides, given->rank),
               *needs = describe_layout(pool, needed->offset, needed->strides, needed->rank);
    if (strcmp(has, needs) != 0)
      return arena_format(pool, "%s; %s is given where %s is needed", problem, has, needs);
  }
  return problem;
}

static const char *verify_layout(const ir_op *op) {
  const ir_type *source = ir_operand(op, 0)->type, *result = op->results[0]->type;
  view_layout layout = layout_of_view(op, source);
  const ir_type *dense = is_shape_cast(op) ? source
                                           : ir_memref_type(op->context, result->element, result->dims,
                                                            result->rank, SPACE_UNASSIGNED);
  const expr *const *strides = layout.is_dense ? dense->strides : layout.strides;
  bool matches = fits(layout.offset, result->offset), is_known = true;
  /* Where several dimensions have size 1, any of them may be the one that is left. */
  for (int i = 0; i < result->rank; i++)
    matches &= fits(strides[i], result->strides[i]) || (expr_is(result->dims[i], 1) && !is_shape_cast(op));
  for (int i = 0; i < source->rank; i++)
    is_known &= expr_is_constant(source->strides[i]) && expr_is_constant(source->dims[i]);
  arena *pool = op->context->arena;
  if (!layout.is_possible && is_known)
    return arena_format(pool, "the axes of %s are not contiguous, so joining them would have to move data",
                        describe_layout(pool, source->offset, source->strides, source->rank));
  if (matches) return NULL;
  return arena_format(pool, "its result says %s, but the data lies as %s; a view cannot move data",
                      describe_layout(pool, result->offset, result->strides, result->rank),
                      describe_layout(pool, layout.offset, strides, result->rank));
}

const char *verify_view(const ir_op *op) {
  const char *problem = verify_lists(op);
  if (problem) return problem;
  const ir_type *result = op->results[0]->type;
  ir_type_kind kind = ir_op_name(op)[0] == 'm' ? TYPE_MEMREF : TYPE_TENSOR;
  for (int i = 0; i < mixed_first_operand(op); i++) {
    const ir_type *type = ir_operand(op, i)->type;
    if (type->kind != kind || result->kind != kind || type->element != result->element ||
        type->space != result->space)
      return kind == TYPE_MEMREF ? "it takes and gives memrefs of one element type and memory space"
                                 : "it takes and gives tensors of one element type";
  }
  problem = op->opcode == OP_PAD                  ? verify_pad(op)
            : is_shape_cast(op)                   ? verify_cast(op)
            : is_expansion(op) || is_collapse(op) ? verify_reshape(op)
                                                  : verify_slice(op);
  return problem || kind == TYPE_TENSOR ? problem : verify_layout(op);
}
