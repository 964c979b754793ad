/* What only rearranges, repeats or surrounds elements: each is a map that loads at a computed point. */
#include "frontend/tensor/movement.h"
#include "frontend/tensor/sizes.h"

value *value_transposed(builder *t, value *x, const int *order) {
  dim_list shape = x->shape, source = x->shape;
  for (int i = 0; i < shape.count; i++) shape.at[i] = x->shape.at[order[i]];
  dim_list point = begin_tensor(t, &shape);
  for (int i = 0; i < shape.count; i++) source.at[order[i]] = point.at[i];
  return end_view(t, x, &source);
}

value *value_with_axis_moved(builder *t, value *x, int from, int to) {
  value_expect_ranks(t, x, 2, MAX_RANK);
  int order[MAX_RANK];
  for (int i = 0, next = 0; i < x->shape.count; i++) {
    next += next == from;
    order[i] = i == to ? from : next++;
  }
  return value_transposed(t, x, order);
}

value *value_at(builder *t, value *x, int axis, const expr *position) {
  uint32_t others = ~axis_bit(axis);
  dim_list shape = dims_pick(&x->shape, others), point = begin_tensor(t, &shape);
  point = dims_replace(dims_repeat(position, x->shape.count), others, &point);
  return end_view(t, x, &point);
}

value *value_sliced(builder *t, value *x, const dim_list *shape, const dim_list *firsts,
                    const dim_list *steps) {
  dim_list point = begin_tensor(t, shape);
  for (int i = 0; i < point.count; i++)
    point.at[i] = expr_add(firsts->at[i], expr_mul(point.at[i], steps->at[i]));
  return end_view(t, x, &point);
}

value *value_part(builder *t, value *x, int axis, const expr *first, const expr *length) {
  dim_list shape = x->shape;
  shape.at[axis] = length;
  dim_list point = begin_tensor(t, &shape);
  point.at[axis] = expr_add(point.at[axis], first);
  return end_view(t, x, &point);
}

value *value_broadcast(builder *t, value *x, const dim_list *shape) {
  dim_list point = begin_tensor(t, shape), source = point_broadcast(&x->shape, shape, &point);
  return end_view(t, x, &source);
}

value *value_tiled(builder *t, value *x, dim_list repeats) {
  for (int i = 0; i < repeats.count; i++) repeats.at[i] = expr_mul(repeats.at[i], x->shape.at[i]);
  dim_list point = begin_tensor(t, &repeats);
  for (int i = 0; i < point.count; i++) point.at[i] = expr_mod(point.at[i], x->shape.at[i]);
  return end_view(t, x, &point);
}

value *value_reshaped_to_fit(builder *t, value *x, const dim_list *sizes) {
  dim_list shape = {0};
  int inferred = -1;
  for (int i = 0; i < sizes->count; i++) {
    const expr *size = sizes->at[i];
    if (expr_is(size, -1) && inferred < 0) {
      inferred = i;
      size = size_of(t, 1);
    }
    dims_append(t, &shape, size_require_valid(t, size));
  }
  const expr *count = size_product(t, &x->shape), *others = size_product(t, &shape);
  if (inferred >= 0 && expr_is(others, 0)) op_fail(t, "a -1 beside a size of 0 has no one value");
  if (inferred >= 0) shape.at[inferred] = expr_div(count, others);
  size_require_equal(t, count, size_product(t, &shape),
                     arena_format(t->pool, "the sizes of %s and its new shape", shape_text(t, &x->shape)));
  return value_reshaped(t, x, &shape);
}

/* A binary search. Part i starts at offsets[i]. */
static ir_value *load_from_parts(builder *t, value *const *parts, const expr *const *offsets, int count,
                                 int axis, const dim_list *point) {
  if (count == 1) {
    dim_list source = *point;
    source.at[axis] = expr_sub(source.at[axis], offsets[0]);
    return value_load_stored(t, parts[0], &source);
  }
  int half = count / 2;
  begin_if(t->b, build_less(t->b, point->at[axis], offsets[half]));
  ir_value *early = load_from_parts(t, parts, offsets, half, axis, point);
  begin_else(t->b, &early, 1);
  return end_region_yielding(t->b,
                             load_from_parts(t, parts + half, offsets + half, count - half, axis, point));
}

/* Each part is an argument of the kernel, and a GPU takes only so many. */
enum { MAX_JOINED_PARTS = 100 };

value *value_concatenated(builder *t, value *const *parts, int count, int64_t listed_axis) {
  if (count > MAX_JOINED_PARTS) {
    value *early = value_concatenated(t, parts, count / 2, listed_axis);
    value *late = value_concatenated(t, parts + count / 2, count - count / 2, listed_axis);
    return value_concatenated(t, (value *[]){early, late}, 2, listed_axis);
  }
  dim_list shape = parts[0]->shape;
  int axis = checked_axis(t, listed_axis, shape.count), kept_count = 0;
  value **kept = ARENA_NEW(t->pool, value *, (size_t)count);
  const expr **offsets = ARENA_NEW(t->pool, const expr *, (size_t)count), *total = size_of(t, 0);
  for (int i = 0; i < count; i++) {
    value_expect_rank(t, parts[i], shape.count);
    for (int j = 0; j < shape.count; j++)
      if (j != axis)
        shape.at[j] =
            size_require_equal(t, shape.at[j], parts[i]->shape.at[j], "the sizes beside the joined axis");
    if (expr_is(parts[i]->shape.at[axis], 0)) continue;
    kept[kept_count] = parts[i];
    offsets[kept_count++] = total;
    total = size_sum(total, parts[i]->shape.at[axis]);
  }
  if (!kept_count) return parts[0];
  shape.at[axis] = total;
  dim_list point = begin_tensor(t, &shape);
  return end_tensor(t, parts[0]->dtype, load_from_parts(t, kept, offsets, kept_count, axis, &point));
}

/* Where position `index`, which may lie outside an axis of `size`, reads. */
static const expr *fold_into_axis(pad_mode mode, const expr *index, const expr *size) {
  const expr *last = expr_add_int(size, -1);
  if (mode == PAD_EDGE) return expr_max_int(expr_min(index, last), 0);
  if (mode == PAD_WRAP) return expr_mod(index, size);
  const expr *period = expr_mul_int(last, 2), *distance = expr_max(index, expr_mul_int(index, -1));
  const expr *phase =
      expr_mod(distance, expr_max(period, size)); /* so that bounds show where it is `index` */
  return expr_min(phase, expr_sub(period, phase));
}

value *value_padded(builder *t, value *x, const dim_list *before, const dim_list *after, pad_mode mode,
                    value *fill, double number) {
  const expr *zero = size_of(t, 0);
  dim_list shape = x->shape;
  for (int i = 0; i < shape.count; i++)
    shape.at[i] = size_require_valid(t, size_sum(shape.at[i], expr_add(before->at[i], after->at[i])));
  dim_list point = begin_tensor(t, &shape);
  ir_value *is_inside = NULL;
  for (int i = 0; i < shape.count; i++) {
    point.at[i] = expr_sub(point.at[i], before->at[i]);
    if (before->at[i]->max <= 0 && after->at[i]->max <= 0) continue;
    if (mode == PAD_CONSTANT) {
      is_inside = scalar_is_within(t, is_inside, point.at[i], x->shape.at[i]);
      continue;
    }
    const expr *cropped = expr_min(before->at[i], zero);
    const expr *size = expr_add(x->shape.at[i], expr_add(cropped, expr_min(after->at[i], zero)));
    size_require_elements(t, size, &shape, "an empty axis can only be padded with a constant");
    point.at[i] = expr_sub(fold_into_axis(mode, expr_add(point.at[i], cropped), size), cropped);
  }
  ir_value *outside =
      fill ? scalar_narrow(t, value_load_single(t, fill), x->dtype) : scalar_constant(t, x->dtype, number);
  return end_tensor(t, x->dtype, value_load_if(t, is_inside, x, &point, outside));
}
