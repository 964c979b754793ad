/* Items of differing shapes, between their elements end to end and one tensor. Seen from the joined axis,
 * item i is [outer, lengths[i], inner], so element [o, j, k] of the tensor is at places[j, 0] + o * places[j,
 * 1] + k. */
#include "frontend/tensor/movement.h"
#include "frontend/tensor/read_back.h"
#include "frontend/tensor/reductions.h"
#include "frontend/tensor/segments.h"

ir_value *choose_cell(builder *t, const expr *column, ir_value *const *cells, int count) {
  ir_value *cell = cells[0];
  for (int i = 1; i < count; i++)
    cell = build_select(t->b, build_less(t->b, column, size_of(t, i)), cell, cells[i]);
  return cell;
}

static const expr *index_up_to(builder *t, ir_value *scalar, const expr *greatest) {
  return expr_max_int(expr_min(scalar_to_index(t, scalar), greatest), 0);
}

static value *totals_before(builder *t, value *lengths) {
  return value_scanned(t, lengths, 0, (scan_kind){.how = COMBINE_ADD, .is_exclusive = true});
}

static ir_value *reduce_list(builder *t, ir_opcode combiner, value *list) {
  return end_region_yielding(t->b,
                             value_load_item(t, list, begin_reduction(t, combiner, &list->shape).at[0]));
}

static const expr *sizes_between(builder *t, const dim_list *shape, int begin, int end) {
  dim_list part = dims_slice(shape, begin, end);
  return size_product(t, &part);
}

static value *find_places(builder *t, const dim_list *shape, int axis, value *lengths) {
  const expr *outer = sizes_between(t, shape, 0, axis),
             *inner = sizes_between(t, shape, axis + 1, shape->count);
  const expr *size = shape->at[axis];
  value *firsts = totals_before(t, lengths);
  const expr *item = begin_update(t, &lengths->shape).at[0];
  update_target places = update_fresh(t, DTYPE_I64, &(dim_list){2, {size, size_of(t, 2)}});
  const expr *first = index_up_to(t, value_load_item(t, firsts, item), size);
  const expr *length = index_up_to(t, value_load_item(t, lengths, item), expr_sub(size, first));
  const expr *within = begin_for(t->b, size_of(t, 0), length, 1), *row = expr_add(first, within);
  update_store(t, places, &(dim_list){2, {row, size_of(t, 0)}},
               scalar_i64(t, expr_mul(expr_add(expr_mul(first, outer), within), inner)));
  update_store(t, places, &(dim_list){2, {row, size_of(t, 1)}}, scalar_i64(t, expr_mul(length, inner)));
  end_region(t->b);
  end_region(t->b);
  return places.result;
}

static dim_list place_of(builder *t, value *places, const dim_list *shape, int axis, const dim_list *point) {
  dim_list outer = dims_slice(shape, 0, axis), inner = dims_slice(shape, axis + 1, shape->count);
  dim_list before = dims_slice(point, 0, axis), after = dims_slice(point, axis + 1, point->count);
  ir_value *first = value_load(t, places, &(dim_list){2, {point->at[axis], size_of(t, 0)}});
  ir_value *step = value_load(t, places, &(dim_list){2, {point->at[axis], size_of(t, 1)}});
  ir_value *steps = build_binary(t->b, OP_MULI, step, scalar_i64(t, point_number(t, &before, &outer)));
  const expr *row = index_up_to(t, build_binary(t->b, OP_ADDI, first, steps),
                                expr_sub(size_product(t, shape), size_product(t, &inner)));
  return dims_of(expr_add(row, point_number(t, &after, &inner)));
}

static value *sizes_along(builder *t, const segment *s, int axis) {
  return value_at(t, s->table, 1, size_of(t, 1 + axis));
}

/* The shape that all the items must have, but with the sum of their sizes along `summed`, unless it is -1. */
static dim_list read_common_shape(builder *t, const segment *s, int summed) {
  dim_list shape = s->form.sizes, least = {0};
  value *columns[IR_MAX_RANK];
  int rank = form_rank(t, &s->form), read_count = 0;
  for (int axis = 0; axis < rank; axis++) {
    columns[axis] = shape.at[axis] ? NULL : sizes_along(t, s, axis);
    if (columns[axis]) read_count += axis == summed ? 1 : 2;
    if (!columns[axis] && axis == summed) shape.at[axis] = expr_mul(shape.at[axis], s->count);
  }
  size_reader r = begin_sizes(t, read_count);
  for (int axis = 0; axis < rank; axis++) {
    if (!columns[axis]) continue;
    const char *label = arena_format(t->pool, "axis %d of its items", axis);
    ir_value *size = reduce_list(t, axis == summed ? OP_ADDI : OP_MAXSI, columns[axis]);
    shape.at[axis] =
        add_size(&r, build_binary(t->b, OP_MAXSI, size, scalar_like(t, size, 0)), label, 0, INT64_MAX);
    if (axis != summed)
      least.at[axis] = add_size(&r, reduce_list(t, OP_MINSI, columns[axis]), label, 0, INT64_MAX);
  }
  end_sizes(&r);
  for (int axis = 0; axis < rank; axis++)
    if (least.at[axis])
      size_require(t, expr_sub(least.at[axis], shape.at[axis]),
                   arena_format(t->pool, "its items differ in size along axis %d", axis));
  return shape;
}

static value *elements_in_shape(builder *t, value *elements, const dim_list *shape) {
  dim_list point = begin_tensor(t, shape), source = dims_of(point_number(t, &point, shape));
  return end_view(t, elements, &source);
}

value *ragged_concatenated(builder *t, const segment *s, int axis) {
  dim_list shape = read_common_shape(t, s, axis);
  if (expr_is(sizes_between(t, &shape, 0, axis), 1)) return elements_in_shape(t, s->data, &shape);
  value *places = find_places(t, &shape, axis, sizes_along(t, s, axis));
  dim_list point = begin_tensor(t, &shape), source = place_of(t, places, &shape, axis, &point);
  return end_view(t, s->data, &source);
}

value *ragged_stacked(builder *t, const segment *s) {
  dim_list item = read_common_shape(t, s, -1), shape = dims_concat(t, dims_of(s->count), &item);
  return elements_in_shape(t, s->data, &shape);
}

/* Demands that no count is negative, and that they sum to `total`. */
static void require_partition(builder *t, value *counts, const expr *total, const char *if_negative,
                              const char *if_unequal) {
  size_reader r = begin_sizes(t, 2);
  ir_value *smallest = reduce_list(t, OP_MINSI, counts);
  const expr *least = add_size(&r, build_binary(t->b, OP_MINSI, smallest, scalar_like(t, smallest, 0)),
                               "the least size", INT64_MIN, 0);
  ir_value *beyond = scalar_i64(t, expr_add_int(total, 1)); /* so that the sum cannot wrap */
  ir_value *count = value_load_item(t, counts, begin_reduction(t, OP_ADDI, &counts->shape).at[0]);
  ir_value *added = end_region_yielding(t->b, build_binary(t->b, OP_MINUI, count, beyond));
  const expr *sum = add_size(&r, added, "the sum of the sizes", 0, INT64_MAX);
  end_sizes(&r);
  size_require(t, least, if_negative);
  size_require(t, expr_min(expr_sub(sum, total), expr_sub(total, sum)), if_unequal);
}

segment *ragged_split(builder *t, value *whole, int axis, value *lengths) {
  const dim_list *shape = &whole->shape;
  lengths = value_converted(t, lengths, DTYPE_I64);
  require_partition(t, lengths, shape->at[axis], "the size of a part is negative",
                    "the sum of the parts and the axis must be equal");
  item_form form = {whole->dtype, shape->count, *shape, NULL};
  form.sizes.at[axis] = NULL;
  value *firsts = totals_before(t, lengths);
  dim_list others = dims_pick(shape, ~axis_bit(axis)), flat = dims_of(size_product(t, shape));
  dim_list table_shape = form_part_shape(t, &form, 1, lengths->shape.at[0]),
           cell = begin_tensor(t, &table_shape);
  ir_value *cells[1 + IR_MAX_RANK] = {build_binary(t->b, OP_MULI, value_load_item(t, firsts, cell.at[0]),
                                                   scalar_i64(t, size_product(t, &others)))};
  for (int i = 0; i < shape->count; i++)
    cells[1 + i] = i == axis ? value_load_item(t, lengths, cell.at[0]) : scalar_i64(t, shape->at[i]);
  value *table = end_tensor(t, DTYPE_I64, choose_cell(t, cell.at[1], cells, 1 + shape->count));
  if (expr_is(sizes_between(t, shape, 0, axis), 1))
    return segment_of_parts(t, &form, (value *[]){value_reshaped(t, whole, &flat), table});
  value *places = find_places(t, shape, axis, lengths);
  dim_list point = begin_update(t, shape);
  update_target elements = update_fresh(t, whole->dtype, &flat);
  dim_list to = place_of(t, places, shape, axis, &point);
  update_store(t, elements, &to, value_load_stored(t, whole, &point));
  end_region(t->b);
  return segment_of_parts(t, &form, (value *[]){elements.result, table});
}

static ir_value *load_given_size(builder *t, value *shapes, const expr *item, const expr *axis) {
  return value_load_if(t, build_less(t->b, axis, shapes->shape.at[1]), shapes, &(dim_list){2, {item, axis}},
                       scalar_constant(t, DTYPE_I64, -1));
}

/* Each item's number of elements, held to total + 1; or -1 if its shape does not fit the form. */
static value *count_elements(builder *t, const item_form *form, value *shapes, const expr *total) {
  dim_list shape = dims_of(shapes->shape.at[0]);
  const expr *item = begin_tensor(t, &shape).at[0];
  ir_value *one = scalar_constant(t, DTYPE_I64, 1), *none = scalar_like(t, one, -1);
  ir_value *beyond = scalar_i64(t, expr_add_int(total, 1)), *count = one;
  ir_value *fits = build_bool(t->b, true), *has_ended = build_bool(t->b, false);
  for (int axis = 0; axis < form->sizes.count; axis++) {
    ir_value *size = load_given_size(t, shapes, item, size_of(t, axis)),
             *is_end = scalar_equal(t, size, none);
    ir_value *is_size = form->sizes.at[axis] ? scalar_equal(t, size, scalar_i64(t, form->sizes.at[axis]))
                                             : scalar_less(t, DTYPE_I64, none, size);
    if (axis >= form->least_rank) has_ended = build_binary(t->b, OP_ORI, has_ended, is_end);
    fits = build_and(t->b, fits, build_select(t->b, has_ended, is_end, is_size));
    ir_value *factor = build_select(t->b, is_end, one, size);
    ir_value *room = build_binary(t->b, OP_DIVSI, beyond, build_binary(t->b, OP_MAXSI, factor, one));
    count = build_select(t->b, scalar_less(t, DTYPE_I64, room, count), beyond,
                         build_binary(t->b, OP_MULI, count, factor));
  }
  return end_tensor(t, DTYPE_I64, build_select(t->b, fits, count, none));
}

static const char *form_text(builder *t, const item_form *form) {
  if (form->unranked_input) return "a list of sizes";
  text out = {.pool = t->pool};
  text_add(&out, "[");
  for (int i = 0; i < form->sizes.count; i++)
    text_format(&out, "%s%s", i ? ", " : "", form->sizes.at[i] ? expr_describe(form->sizes.at[i]) : "?");
  text_add(&out, "]");
  return text_string(&out);
}

segment *ragged_checked(builder *t, const item_form *form, value *elements, value *shapes, const char *name) {
  const expr *total = elements->shape.at[0], *length = shapes->shape.at[0];
  value *counts = count_elements(t, form, shapes, total);
  require_partition(
      t, counts, total,
      arena_format(t->pool, "input '%s' has an item whose shape is not %s", name, form_text(t, form)),
      arena_format(t->pool, "input '%s' does not have as many elements as its shapes call for", name));
  dim_list shape = form_part_shape(t, form, !form_is_uniform(form), length);
  if (form_is_uniform(form)) return segment_of_stack(t, elements_in_shape(t, elements, &shape), 0);
  value *starts = totals_before(t, counts);
  dim_list cell = begin_tensor(t, &shape);
  ir_value *cells[] = {value_load_item(t, starts, cell.at[0]),
                       load_given_size(t, shapes, cell.at[0], expr_max_int(expr_add_int(cell.at[1], -1), 0))};
  value *table = end_tensor(t, DTYPE_I64, choose_cell(t, cell.at[1], cells, 2));
  return segment_of_parts(t, form, (value *[]){elements, table});
}
