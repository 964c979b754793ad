#include "midend/mlir/views.h"

#include "midend/ir/index.h"
#include "midend/mlir/sizes.h"

const ir_key *mixed_list_keys(ir_opcode opcode) {
  static const ir_key slice[] = {KEY_STATIC_OFFSETS, KEY_STATIC_SIZES, KEY_STATIC_STRIDES, KEY_NONE};
  static const ir_key pad[] = {KEY_STATIC_LOW, KEY_STATIC_HIGH, KEY_NONE};
  static const ir_key expansion[] = {KEY_STATIC_OUTPUT_SHAPE, KEY_NONE};
  switch (opcode) {
  case OP_EXTRACT_SLICE:
  case OP_INSERT_SLICE:
  case OP_SUBVIEW:
  case OP_REINTERPRET: return slice;
  case OP_PAD: return pad;
  case OP_TENSOR_EXPAND:
  case OP_MEMREF_EXPAND: return expansion;
  default: return expansion + 1;
  }
}

int mixed_first_operand(const ir_op *op) { return op->opcode == OP_INSERT_SLICE ? 2 : 1; }

static int first_operand_of(const ir_op *op, int list) {
  int first = mixed_first_operand(op);
  for (int earlier = 0; earlier < list; earlier++) {
    const ir_attr *numbers = ir_get_attr(op, mixed_list_keys(op->opcode)[earlier]);
    for (int i = 0; i < numbers->count; i++) first += numbers->items[i]->integer == MIXED_OPERAND;
  }
  return first;
}

mixed_list mixed_list_of(const ir_op *op, int list) {
  const ir_attr *numbers = ir_get_attr(op, mixed_list_keys(op->opcode)[list]);
  mixed_list items = {.count = numbers->count};
  for (int i = 0, next = first_operand_of(op, list); i < items.count; i++) {
    items.numbers[i] = numbers->items[i]->integer;
    if (items.numbers[i] == MIXED_OPERAND) items.values[i] = ir_operand(op, next++);
  }
  return items;
}

dim_list mixed_exprs(const ir_op *op, int list) {
  mixed_list items = mixed_list_of(op, list);
  dim_list exprs = {.count = items.count};
  for (int i = 0; i < items.count; i++)
    exprs.at[i] = items.values[i] ? index_expr(items.values[i]) : ir_int(op->context, items.numbers[i]);
  return exprs;
}

void add_mixed_list(ir_op *op, int list, const mixed_list *items) {
  int64_t numbers[IR_MAX_RANK];
  for (int i = 0, next = first_operand_of(op, list); i < items->count; i++) {
    numbers[i] = items->values[i] ? MIXED_OPERAND : items->numbers[i];
    if (items->values[i]) ir_splice_operands(op, next++, 0, &items->values[i], 1);
  }
  ir_set_attr(op, mixed_list_keys(op->opcode)[list], attr_ints(op->context, numbers, items->count));
}

void set_mixed_exprs(ir_op *op, int list, const dim_list *items) {
  ir_builder b = builder_before(op);
  mixed_list mixed = {.count = items->count};
  for (int i = 0; i < items->count; i++) {
    mixed.numbers[i] = items->at[i]->constant;
    if (!expr_is_constant(items->at[i]) || mixed.numbers[i] == MIXED_OPERAND)
      mixed.values[i] = build_index(&b, items->at[i]);
  }
  int first = first_operand_of(op, list);
  if (ir_get_attr(op, mixed_list_keys(op->opcode)[list]))
    ir_splice_operands(op, first, first_operand_of(op, list + 1) - first, NULL, 0);
  add_mixed_list(op, list, &mixed);
}

ir_value *slice_whole(const ir_op *op) { return ir_operand(op, op->opcode == OP_INSERT_SLICE); }

const ir_type *slice_part(const ir_op *op) {
  return op->opcode == OP_INSERT_SLICE ? ir_operand(op, 0)->type : op->results[0]->type;
}

bool slice_kept_axes(const ir_op *op, int *out_axes) {
  const ir_type *part = slice_part(op);
  mixed_list sizes = mixed_list_of(op, LIST_SIZES);
  int kept = 0;
  for (int axis = 0; axis < sizes.count; axis++) {
    bool may_drop = sizes.numbers[axis] == 1 && sizes.count - axis > part->rank - kept;
    if (may_drop && (kept == part->rank || !expr_is(part->dims[kept], 1))) continue;
    if (kept == part->rank) return false;
    out_axes[kept++] = axis;
  }
  return kept == part->rank;
}

bool slices_match(const ir_op *op, const ir_op *other) {
  for (int list = LIST_OFFSETS; list <= LIST_STRIDES; list++) {
    dim_list own = mixed_exprs(op, list), others = mixed_exprs(other, list);
    if (own.count != others.count) return false;
    for (int i = 0; i < own.count; i++)
      if (own.at[i] != others.at[i]) return false;
  }
  return true;
}

bool is_expansion(const ir_op *op) {
  return op->opcode == OP_TENSOR_EXPAND || op->opcode == OP_MEMREF_EXPAND;
}

bool is_collapse(const ir_op *op) {
  return op->opcode == OP_TENSOR_COLLAPSE || op->opcode == OP_MEMREF_COLLAPSE;
}

int reshape_group(const ir_op *op, int group, int *out_first) {
  const ir_attr *axes = ir_get_attr(op, KEY_REASSOCIATION)->items[group];
  *out_first = (int)axes->items[0]->integer;
  return axes->count;
}

static dim_list reshape_source_point(const ir_op *view, const dim_list *point) {
  ir_value *source = ir_operand(view, 0);
  dim_list outer = {.count = source->type->rank},
           sizes = known_sizes(is_expansion(view) ? view->results[0] : source);
  for (int axis = 0; axis < outer.count; axis++) outer.at[axis] = ir_int(view->context, 0);
  for (int group = 0; group < ir_get_attr(view, KEY_REASSOCIATION)->count; group++) {
    int first = 0, count = reshape_group(view, group, &first);
    if (is_expansion(view))
      outer.at[group] = expr_linearize(&view->context->exprs, point->at + first, sizes.at + first, count);
    else
      expr_delinearize(point->at[group], sizes.at + first, count, outer.at + first);
  }
  return outer;
}

dim_list view_source_point(const ir_op *view, const dim_list *point) {
  if (is_shape_cast(view)) return *point;
  if (is_expansion(view) || is_collapse(view)) return reshape_source_point(view, point);
  int axes[IR_MAX_RANK] = {0};
  slice_kept_axes(view, axes);
  dim_list outer = mixed_exprs(view, LIST_OFFSETS), steps = mixed_exprs(view, LIST_STRIDES);
  for (int i = 0; i < point->count; i++)
    outer.at[axes[i]] = expr_add(outer.at[axes[i]], expr_mul(point->at[i], steps.at[axes[i]]));
  return outer;
}

static const expr *if_constant(const expr *e) { return expr_is_constant(e) ? e : NULL; }

const expr *number_at(ir_context *context, const mixed_list *list, int i) {
  return list->values[i] ? NULL : ir_int(context, list->numbers[i]);
}

static const expr *times(const expr *x, const expr *y) {
  if (x && y) return expr_mul(x, y);
  return x && expr_is(x, 0) ? x : y && expr_is(y, 0) ? y : NULL;
}

static view_layout layout_of_slice(const ir_op *view, const ir_type *source) {
  mixed_list offsets = mixed_list_of(view, LIST_OFFSETS), steps = mixed_list_of(view, LIST_STRIDES);
  view_layout layout = {.is_possible = true, .offset = if_constant(source->offset)};
  for (int axis = 0; axis < source->rank; axis++) {
    const expr *skipped = times(number_at(view->context, &offsets, axis), if_constant(source->strides[axis]));
    layout.offset = layout.offset && skipped ? expr_add(layout.offset, skipped) : NULL;
  }
  int axes[IR_MAX_RANK] = {0};
  slice_kept_axes(view, axes);
  for (int i = 0; i < slice_part(view)->rank; i++)
    layout.strides[i] =
        times(number_at(view->context, &steps, axes[i]), if_constant(source->strides[axes[i]]));
  return layout;
}

static view_layout layout_of_reinterpretation(const ir_op *view) {
  mixed_list offsets = mixed_list_of(view, LIST_OFFSETS), steps = mixed_list_of(view, LIST_STRIDES);
  view_layout layout = {.is_possible = true, .offset = number_at(view->context, &offsets, 0)};
  for (int i = 0; i < steps.count; i++) layout.strides[i] = number_at(view->context, &steps, i);
  return layout;
}

static void expand_strides(const ir_op *view, const ir_type *source, view_layout *layout) {
  const ir_type *result = view->results[0]->type;
  for (int axis = 0; axis < result->rank; axis++) layout->strides[axis] = ir_int(view->context, 1);
  for (int group = 0; group < source->rank; group++) {
    int first = 0, count = reshape_group(view, group, &first);
    const expr *stride = if_constant(source->strides[group]);
    for (int axis = first + count - 1; axis >= first; axis--) {
      layout->strides[axis] = stride;
      stride = times(stride, if_constant(result->dims[axis]));
    }
  }
}

/* Axes can be joined if each steps over the whole of the next. One of size 1 never steps. */
static void collapse_strides(const ir_op *view, const ir_type *source, view_layout *layout) {
  for (int group = 0; group < view->results[0]->type->rank; group++) {
    int first = 0, last = reshape_group(view, group, &first) + first - 1;
    while (last > first && expr_is(source->dims[last], 1)) last--;
    bool may_be_one = last > first && !expr_is_constant(source->dims[last]);
    const expr *span = layout->strides[group] = may_be_one ? NULL : if_constant(source->strides[last]);
    for (int axis = last; axis > first; axis--) {
      span = times(span, if_constant(source->dims[axis]));
      layout->is_possible &=
          expr_is(source->dims[axis - 1], 1) || (span && span == source->strides[axis - 1]);
    }
  }
}

view_layout layout_of_view(const ir_op *view, const ir_type *source) {
  if (view->opcode == OP_REINTERPRET) return layout_of_reinterpretation(view);
  if (!is_expansion(view) && !is_collapse(view) && !is_shape_cast(view)) return layout_of_slice(view, source);
  view_layout layout = {ir_type_is_dense(source), true, if_constant(source->offset), {0}};
  if (layout.is_dense) return layout;
  if (is_expansion(view)) expand_strides(view, source, &layout);
  if (is_collapse(view)) collapse_strides(view, source, &layout);
  for (int i = 0; is_shape_cast(view) && i < source->rank; i++)
    layout.strides[i] = if_constant(source->strides[i]);
  return layout;
}

const ir_type *memref_with_layout(ir_context *context, const ir_type *shape, const view_layout *layout,
                                  ir_space space) {
  ir_type type = *ir_memref_type(context, shape->element, shape->dims, shape->rank, space);
  const expr *strides[IR_MAX_RANK];
  if (!layout->is_dense) {
    for (int i = 0; i < type.rank; i++)
      strides[i] = layout->strides[i] ? layout->strides[i] : new_unknown_size(context);
    type.strides = strides;
    type.offset = layout->offset ? layout->offset : new_unknown_size(context);
  }
  return ir_intern_type(context, type);
}

ir_value *build_shape_cast(ir_builder *b, ir_value *value, const ir_type *type) {
  if (value->type == type) return value;
  return build_value(b, type->kind == TYPE_TENSOR ? OP_TENSOR_CAST : OP_MEMREF_CAST, type, &value, 1);
}
