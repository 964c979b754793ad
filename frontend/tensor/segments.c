#include "frontend/tensor/segments.h"

#include "frontend/tensor/movement.h"
#include "frontend/tensor/read_back.h"
#include "midend/ir/host_flow.h"

/* Only the region checks that such a size is not negative, and it may never run. */
static const expr *exported_size(const region *inside, const expr *size) {
  if (!size || !inside) return size;
  return region_exports(inside, size) ? expr_max_int(size, 0) : NULL;
}

item_form form_covering(builder *t, item_form form, segment_span items, const region *inside) {
  for (int i = 0; i < items.count; i++) {
    item_form own = items.at[i]->form;
    for (int axis = 0; axis < own.sizes.count; axis++)
      own.sizes.at[axis] = exported_size(inside, own.sizes.at[axis]);
    if (!form.dtype) form = own;
    if (own.dtype != form.dtype)
      op_fail(t, "a sequence would hold both %s and %s", dtype_name(form.dtype), dtype_name(own.dtype));
    if (!form.unranked_input) form.unranked_input = own.unranked_input;
    if (own.least_rank < form.least_rank) form.least_rank = own.least_rank;
    if (own.sizes.count > form.sizes.count) form.sizes.count = own.sizes.count;
    for (int axis = 0; axis < form.sizes.count; axis++)
      if (form.least_rank != form.sizes.count || form.sizes.at[axis] != own.sizes.at[axis])
        form.sizes.at[axis] = NULL;
  }
  return form;
}

bool forms_are_equal(const item_form *a, const item_form *b) {
  return a->dtype == b->dtype && a->least_rank == b->least_rank && shapes_are_equal(&a->sizes, &b->sizes);
}

int form_rank(builder *t, const item_form *form) {
  if (form->least_rank == form->sizes.count) return form->least_rank;
  if (form->unranked_input)
    refuse_until(
        t->pool, REMEDY_GIVE_RANK, form->unranked_input,
        arena_format(t->pool, "the items of input '%s' have no declared rank", form->unranked_input));
  op_refuse(t, "its items have ranks from %d to %d, and the rank of its result must be known when compiling",
            form->least_rank, form->sizes.count);
}

bool form_is_uniform(const item_form *form) {
  for (int axis = 0; axis < form->sizes.count; axis++)
    if (!form->sizes.at[axis]) return false;
  return true;
}

static segment *new_segment(builder *t, segment s) { return arena_copy(t->pool, &s, sizeof s); }

static item_form form_of(const value *v, dim_list sizes) {
  return (item_form){v->dtype, sizes.count, sizes, NULL};
}

segment *segment_of_item(builder *t, value *item) {
  return new_segment(t, (segment){SEGMENT_ITEM, size_of(t, 1), form_of(item, item->shape), .data = item});
}

segment *segment_of_stack(builder *t, value *stack, int axis) {
  item_form form = form_of(stack, dims_pick(&stack->shape, ~axis_bit(axis)));
  return new_segment(t, (segment){SEGMENT_STACK, stack->shape.at[axis], form, .data = stack, .axis = axis});
}

static dim_list with_axis(builder *t, const dim_list *shape, int axis, const expr *size) {
  dim_list longer = dims_slice(shape, 0, axis), rest = dims_slice(shape, axis, shape->count);
  dims_append(t, &longer, size);
  return dims_concat(t, longer, &rest);
}

/* The chunks that are not short. */
static segment *full_chunks(builder *t, value *whole, int axis, const expr *chunk) {
  dim_list item = whole->shape;
  item.at[axis] = chunk;
  dim_list shape = with_axis(t, &item, axis, expr_div(whole->shape.at[axis], chunk));
  dim_list point = begin_tensor(t, &shape), source = dims_pick(&point, ~axis_bit(axis));
  source.at[axis] = expr_add(expr_mul(point.at[axis], chunk), source.at[axis]);
  return segment_of_stack(t, end_view(t, whole, &source), axis);
}

segment *segment_of_chunks(builder *t, value *whole, int axis, const expr *chunk) {
  const expr *size = whole->shape.at[axis];
  if (expr_is(expr_mod(size, chunk), 0)) return full_chunks(t, whole, axis, chunk);
  item_form form = form_of(whole, whole->shape);
  form.sizes.at[axis] = NULL;
  return new_segment(t, (segment){SEGMENT_CHUNKS, expr_ceil_div(size, chunk), form, .data = whole,
                                  .axis = axis, .chunk = chunk});
}

dim_list form_part_shape(builder *t, const item_form *form, int part, const expr *length) {
  if (part) return (dim_list){2, {length, size_of(t, 1 + form->sizes.count)}};
  return form_is_uniform(form) ? with_axis(t, &form->sizes, 0, length) : dims_of(length);
}

segment *segment_of_parts(builder *t, const item_form *form, value *const *parts) {
  if (form_is_uniform(form)) return segment_of_stack(t, parts[0], 0);
  return new_segment(
      t, (segment){SEGMENT_RAGGED, parts[1]->shape.at[0], *form, .data = parts[0], .table = parts[1]});
}

value *segment_stacked(builder *t, const segment *s, int axis) {
  dim_list shape = with_axis(t, &s->form.sizes, axis, s->count);
  if (s->kind == SEGMENT_ITEM || s->axis == axis) return value_reshaped(t, s->data, &shape);
  dim_list point = begin_tensor(t, &shape), within = dims_pick(&point, ~axis_bit(axis));
  dim_list source = with_axis(t, &within, s->axis, point.at[axis]);
  return end_view(t, s->data, &source);
}

static value *joined(builder *t, value *const *pieces, int count, data_type dtype, dim_list if_none) {
  if (!count) return value_filled(t, dtype, &if_none, 0);
  return count == 1 ? pieces[0] : value_concatenated(t, pieces, count, 0);
}

static value *flattened(builder *t, value *v) {
  dim_list shape = dims_of(size_product(t, &v->shape));
  return value_reshaped(t, v, &shape);
}

static value *elements_of(builder *t, const segment *s) {
  if (s->kind == SEGMENT_STACK) return flattened(t, segment_stacked(t, s, 0));
  if (s->kind != SEGMENT_CHUNKS || !s->axis) return flattened(t, s->data);
  const segment *full = full_chunks(t, s->data, s->axis, s->chunk);
  value *rest = value_part(t, s->data, s->axis, expr_mul(full->count, s->chunk),
                           expr_mod(s->data->shape.at[s->axis], s->chunk));
  return value_concatenated(t, (value *[]){elements_of(t, full), flattened(t, rest)}, 2, 0);
}

static const expr *chunk_length(builder *t, const segment *s, const expr *position) {
  return size_min(t, s->chunk, expr_sub(s->data->shape.at[s->axis], expr_mul(position, s->chunk)));
}

static ir_value *ragged_cell(builder *t, const segment *s, const dim_list *point, const expr *first_element) {
  ir_value *is_held = build_less(t->b, point->at[1], s->table->shape.at[1]);
  ir_value *cell = value_load_if(t, is_held, s->table, point, scalar_constant(t, DTYPE_I64, -1));
  ir_value *start = build_binary(t->b, OP_ADDI, cell, scalar_i64(t, first_element));
  return choose_cell(t, point->at[1], (ir_value *[]){start, cell}, 2);
}

static ir_value *regular_cell(builder *t, const segment *s, const dim_list *point,
                              const expr *first_element) {
  ir_value *cells[IR_MAX_RANK + 2];
  dim_list sizes = s->form.sizes;
  if (s->chunk) sizes.at[s->axis] = s->chunk;
  cells[0] = scalar_i64(t, expr_add(first_element, expr_mul(point->at[0], size_product(t, &sizes))));
  if (s->chunk) sizes.at[s->axis] = chunk_length(t, s, point->at[0]);
  for (int axis = 0; axis < sizes.count; axis++) cells[1 + axis] = scalar_i64(t, sizes.at[axis]);
  cells[1 + sizes.count] = scalar_constant(t, DTYPE_I64, -1);
  return choose_cell(t, point->at[1], cells, sizes.count + 2);
}

void segments_to_ragged(builder *t, segment_span items, const item_form *form, const expr *first_element,
                        value **out_parts) {
  value **elements = ARENA_NEW(t->pool, value *, (size_t)items.count);
  value **tables = ARENA_NEW(t->pool, value *, (size_t)items.count);
  const expr *zero = size_of(t, 0), *start = first_element ? first_element : zero;
  for (int i = 0; i < items.count; i++) {
    const segment *s = items.at[i];
    dim_list shape = form_part_shape(t, form, 1, s->count), point = begin_tensor(t, &shape);
    tables[i] = end_tensor(t, DTYPE_I64, (s->table ? ragged_cell : regular_cell)(t, s, &point, start));
    elements[i] = elements_of(t, s);
    start = size_sum(start, elements[i]->shape.at[0]);
  }
  out_parts[0] = joined(t, elements, items.count, form->dtype, dims_of(zero));
  out_parts[1] = joined(t, tables, items.count, DTYPE_I64, form_part_shape(t, form, 1, zero));
}

void segments_to_parts(builder *t, segment_span items, const item_form *form, const expr *first_element,
                       value **out_parts) {
  if (!form_is_uniform(form)) {
    segments_to_ragged(t, items, form, first_element, out_parts);
    return;
  }
  value **stacks = ARENA_NEW(t->pool, value *, (size_t)items.count);
  for (int i = 0; i < items.count; i++) stacks[i] = segment_stacked(t, items.at[i], 0);
  value *stack = joined(t, stacks, items.count, form->dtype, form_part_shape(t, form, 0, size_of(t, 0)));
  dim_list shape = form_part_shape(t, form, 0, stack->shape.at[0]);
  out_parts[0] = shapes_are_equal(&shape, &stack->shape) ? stack : value_broadcast(t, stack, &shape);
}

/* The elements of a part from number `first` on, in this shape. */
static value *part_piece(builder *t, const segment *s, int part, const expr *first, const dim_list *shape) {
  value *whole = part ? s->table : s->data;
  if (s->slots[part]) {
    const ir_type *type = tensor_type(t, whole->dtype, shape);
    return value_of_tensor(t, whole->dtype, build_partial_fetch(t->b, s->slots[part], type, first));
  }
  dim_list point = begin_tensor(t, shape);
  dim_list source = dim_list_delinearize(&whole->shape, expr_add(first, point_number(t, &point, shape)));
  return end_view(t, whole, &source);
}

static value *ragged_item(builder *t, const segment *s, const expr *position) {
  int rank = form_rank(t, &s->form), read_count = 1;
  dim_list shape = s->form.sizes, row_shape = dims_of(s->table->shape.at[1]);
  value *row = part_piece(t, s, 1, expr_mul(position, row_shape.at[0]), &row_shape);
  for (int axis = 0; axis < rank; axis++) read_count += !shape.at[axis];
  size_reader r = begin_sizes(t, read_count);
  const expr *first = add_size(&r, list_load(t, row, 0), "the start of an item", 0, INT64_MAX);
  for (int axis = 0; axis < rank; axis++)
    if (!shape.at[axis])
      shape.at[axis] = add_size(&r, list_load(t, row, 1 + axis),
                                arena_format(t->pool, "axis %d of an item", axis), 0, INT64_MAX);
  end_sizes(&r);
  return part_piece(t, s, 0, first, &shape);
}

value *segment_item(builder *t, const segment *s, const expr *position) {
  switch (s->kind) {
  case SEGMENT_ITEM: return s->data;
  case SEGMENT_RAGGED: return ragged_item(t, s, position);
  case SEGMENT_CHUNKS:
    return value_part(t, s->data, s->axis, expr_mul(position, s->chunk), chunk_length(t, s, position));
  default:
    if (!s->slots[0]) return value_at(t, s->data, s->axis, position);
    return part_piece(t, s, 0, expr_mul(position, size_product(t, &s->form.sizes)), &s->form.sizes);
  }
}

static void cut_tensor(builder *t, value *whole, int axis, const expr *position, value **out_halves) {
  out_halves[0] = value_part(t, whole, axis, size_of(t, 0), position);
  out_halves[1] = value_part(t, whole, axis, position, expr_sub(whole->shape.at[axis], position));
}

static void cut_ragged(builder *t, const segment *s, const expr *position, const segment **out_halves) {
  const expr *total = s->data->shape.at[0];
  size_reader r = begin_sizes(t, 1);
  ir_value *start = value_load_if(t, build_less(t->b, position, s->count), s->table,
                                  &(dim_list){2, {position, size_of(t, 0)}}, scalar_i64(t, total));
  const expr *middle = add_size(&r, start, "the start of an item", 0, INT64_MAX);
  end_sizes(&r);
  value *elements[2], *tables[2];
  cut_tensor(t, s->data, 0, middle, elements);
  cut_tensor(t, s->table, 0, position, tables);
  out_halves[0] = segment_of_parts(t, &s->form, (value *[]){elements[0], tables[0]});
  const segment *shifted_half = segment_of_parts(t, &s->form, (value *[]){elements[1], tables[1]});
  value *parts[2];
  segments_to_ragged(t, (segment_span){&shifted_half, 1}, &s->form, expr_mul_int(middle, -1), parts);
  out_halves[1] = segment_of_parts(t, &s->form, parts);
}

void segment_cut(builder *t, const segment *s, const expr *position, const segment **out_halves) {
  value *halves[2];
  if (s->kind == SEGMENT_RAGGED) {
    cut_ragged(t, s, position, out_halves);
  } else if (s->kind == SEGMENT_CHUNKS) {
    cut_tensor(t, s->data, s->axis, size_min(t, expr_mul(position, s->chunk), s->data->shape.at[s->axis]),
               halves);
    for (int i = 0; i < 2; i++) out_halves[i] = segment_of_chunks(t, halves[i], s->axis, s->chunk);
  } else {
    cut_tensor(t, segment_stacked(t, s, s->axis), s->axis, position, halves);
    for (int i = 0; i < 2; i++) out_halves[i] = segment_of_stack(t, halves[i], s->axis);
  }
}
