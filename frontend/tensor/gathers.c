/* Reads and writes at positions which a tensor gives. */
#include "frontend/tensor/movement.h"
#include "frontend/tensor/read_back.h"
#include "frontend/tensor/region.h"
#include "frontend/tensor/scatters.h"

static const char empty_axis_message[] = "an index is out of range: the axis is empty";

ir_value *load_position(builder *t, value *indices, const dim_list *point, const expr *size) {
  ir_value *index = value_load_as(t, indices, point, DTYPE_I64);
  ir_value *wrapped = build_binary(t->b, OP_ADDI, index, scalar_i64(t, size));
  return build_select(t->b, scalar_less(t, DTYPE_I64, index, scalar_like(t, index, 0)), wrapped, index);
}

/* A loop over an empty tensor is right as long as no iteration runs, so only the run may fail. */
static const expr *index_into_nothing(builder *t, const dim_list *accesses) {
  ir_builder host = host_cursor(t);
  build_assert(&host, expr_mul_int(size_product(t, accesses), -1), empty_axis_message);
  return size_of(t, 0);
}

/* One known index needs no check in the kernel, which makes the gather a view. */
const expr *load_index(builder *t, value *indices, const dim_list *point, const expr *size,
                       const dim_list *accesses) {
  value_expect_integers(t, indices);
  if (expr_is(size, 0) && region_is_in_loop(t)) return index_into_nothing(t, accesses);
  if (!value_is_known(indices) || value_count(t, indices) != 1) {
    size_require_elements(t, size, accesses, empty_axis_message);
    const expr *position = build_checked_index(t->b, load_position(t, indices, point, size), size);
    ir_set_int(index_value_of(position)->op, KEY_WRAPS, 1);
    return position;
  }
  const expr *given = list_known_size(t, indices, 0);
  const expr *index = expr_add(given, expr_mul(size, size_less(t, given, size_of(t, 0))));
  size_require(t, expr_min(index, expr_add_int(expr_sub(size, index), -1)),
               arena_format(t->pool, "index %s is out of range for a size of %s", expr_describe(given),
                            expr_describe(size)));
  return index;
}

value *value_gathered(builder *t, value *x, value *indices, int axis) {
  int after = axis + indices->shape.count;
  dim_list trailing = dims_slice(&x->shape, axis + 1, x->shape.count);
  dim_list shape = dims_concat(t, dims_concat(t, dims_slice(&x->shape, 0, axis), &indices->shape), &trailing);
  dim_list point = begin_tensor(t, &shape), which = dims_slice(&point, axis, after);
  dim_list source = dims_slice(&point, 0, axis), rest = dims_slice(&point, after, point.count);
  dims_append(t, &source, load_index(t, indices, &which, x->shape.at[axis], &shape));
  source = dims_concat(t, source, &rest);
  return end_view(t, x, &source);
}

/* Such indices have an element for each one that is read or written. */
static void require_element_indices(builder *t, const value *x, const value *indices, int axis) {
  value_expect_rank(t, indices, x->shape.count);
  for (int i = 0; i < x->shape.count; i++)
    if (i != axis)
      size_require(t, expr_sub(x->shape.at[i], indices->shape.at[i]), "the indices are larger than the data");
}

value *value_gathered_elements(builder *t, value *x, value *indices, int axis) {
  require_element_indices(t, x, indices, axis);
  dim_list point = begin_tensor(t, &indices->shape), source = point;
  source.at[axis] = load_index(t, indices, &point, x->shape.at[axis], &indices->shape);
  return end_view(t, x, &source);
}

value *value_gathered_slices(builder *t, value *x, value *indices, int64_t width, int64_t batch) {
  int lead = indices->shape.count - 1;
  if (batch < 0 || batch > lead || width > x->shape.count - batch)
    op_fail(t, "its indices name more axes than the data has");
  int indexed = (int)(batch + width);
  dim_list shape = dims_slice(&indices->shape, 0, lead),
           trailing = dims_slice(&x->shape, indexed, x->shape.count);
  for (int i = 0; i < batch; i++)
    shape.at[i] = size_require_equal(t, shape.at[i], x->shape.at[i], "the batch sizes");
  shape = dims_concat(t, shape, &trailing);
  dim_list point = begin_tensor(t, &shape), source = dims_slice(&point, 0, (int)batch);
  for (int i = (int)batch; i < indexed; i++) {
    dim_list which = dims_slice(&point, 0, lead);
    dims_append(t, &which, size_of(t, i - batch));
    dims_append(t, &source, load_index(t, indices, &which, x->shape.at[i], &shape));
  }
  trailing = dims_slice(&point, lead, point.count);
  source = dims_concat(t, source, &trailing);
  return end_view(t, x, &source);
}

enum { BY_SLICES = -1 }; /* in place of an axis */

typedef struct indexed_updates {
  value *x, *indices, *updates;
  scatter_kind kind;
  int axis;
} indexed_updates;

static void apply_update(builder *t, const update_target *y, const dim_list *to, const dim_list *from,
                         const void *state) {
  static const combination numbers[] = {COMBINE_ADD, COMBINE_MUL, COMBINE_MIN, COMBINE_MAX};
  static const combination truths[] = {COMBINE_MAX, COMBINE_MIN, COMBINE_MIN, COMBINE_MAX};
  const indexed_updates *u = state;
  if (u->kind == SCATTER_REPLACE) {
    update_store(t, *y, to, value_load_stored(t, u->updates, from));
    return;
  }
  const data_type dtype = u->updates->dtype;
  combination how = (dtype == DTYPE_BOOL ? truths : numbers)[u->kind - 1];
  update_store(t, *y, to,
               scalar_combine(t, how, dtype, update_load(t, *y, to), value_load(t, u->updates, from)));
}

static ir_value *find_place(builder *t, const dim_list *from, dim_list *out_place, const void *state) {
  const indexed_updates *u = state;
  const dim_list *shape = &u->x->shape, *accesses = &u->updates->shape;
  if (u->axis != BY_SLICES) {
    *out_place = *from;
    out_place->at[u->axis] = load_index(t, u->indices, from, shape->at[u->axis], accesses);
    return NULL;
  }
  const int last = u->indices->shape.count - 1;
  const dim_list within = dims_slice(from, last, from->count);
  dim_list start = {0};
  for (int i = 0; i < shape->count - within.count; i++) {
    dim_list which = dims_slice(from, 0, last);
    dims_append(t, &which, size_of(t, i));
    dims_append(t, &start, load_index(t, u->indices, &which, shape->at[i], accesses));
  }
  *out_place = dims_concat(t, start, &within);
  return NULL;
}

static value *apply_updates(builder *t, const indexed_updates *u, const dim_list *extents, uint32_t in_turn) {
  const scatter s = {
      *extents,     in_turn, u->axis == BY_SLICES ? ~in_turn : 0, u->kind == SCATTER_REPLACE, find_place,
      apply_update, u};
  return *compute_scatter(t, &s, &u->x, 1);
}

void require_update_shape(builder *t, const value *updates, const dim_list *shape) {
  value_expect_shape(t, updates, *shape, "the sizes of the updates and of their places");
}

static value *scatter_sums(builder *t, value *x, value *indices, value *updates, int axis) {
  return axis == BY_SLICES ? value_scattered_slices(t, x, indices, updates, SCATTER_ADD)
                           : value_scattered_elements(t, x, indices, updates, axis, SCATTER_ADD);
}

/* The high or the low 32 bits of each integer, as an i64. */
static value *halves_of(builder *t, value *x, bool takes_high) {
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *whole = value_load_as(t, x, &point, DTYPE_I64);
  const ir_opcode opcode = !takes_high ? OP_ANDI : dtype_is_unsigned(x->dtype) ? OP_SHRUI : OP_SHRSI;
  return end_tensor(t, DTYPE_I64,
                    build_binary(t->b, opcode, whole, scalar_like(t, whole, takes_high ? 32 : UINT32_MAX)));
}

/* (high * 2^32 + low) / count, rounded down. `low` is not negative. */
static ir_value *divide_halves(builder *t, ir_value *high, ir_value *low, ir_value *count) {
  ir_value *rest = build_binary(t->b, OP_ADDI, build_binary(t->b, OP_REMSI, high, count), count);
  rest = build_binary(t->b, OP_REMUI, rest, count);
  ir_value *shift = scalar_like(t, high, 32);
  high = build_binary(t->b, OP_DIVSI, build_binary(t->b, OP_SUBI, high, rest), count);
  low = build_binary(t->b, OP_ADDI, build_binary(t->b, OP_SHLI, rest, shift), low);
  return build_binary(t->b, OP_ADDI, build_binary(t->b, OP_SHLI, high, shift),
                      build_binary(t->b, OP_DIVUI, low, count));
}

/* Integers are summed in two halves, so that nothing overflows. */
static value *scatter_means(builder *t, value *x, value *indices, value *updates, int axis) {
  if (x->dtype == DTYPE_BOOL) op_fail(t, "bools have no mean");
  const bool is_float = dtype_is_float(x->dtype);
  const data_type working = is_float ? dtype_widened(x->dtype) : DTYPE_I64;
  value *sums[2] = {NULL}, *ones = value_filled(t, DTYPE_I32, &x->shape, 1);
  value *counts = scatter_sums(t, ones, indices, value_filled(t, DTYPE_I32, &updates->shape, 1), axis);
  for (int i = 0; i < (is_float ? 1 : 2); i++) {
    value *first = is_float ? value_converted(t, x, working) : halves_of(t, x, i);
    sums[i] = scatter_sums(t, first, indices,
                           is_float ? value_converted(t, updates, working) : halves_of(t, updates, i), axis);
  }
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *sum = value_load(t, sums[0], &point), *count = value_load_as(t, counts, &point, working);
  ir_value *mean =
      is_float ? over(t, sum, count) : divide_halves(t, value_load(t, sums[1], &point), sum, count);
  return end_tensor(t, x->dtype, scalar_convert(t, mean, working, x->dtype));
}

value *value_scattered_elements(builder *t, value *x, value *indices, value *updates, int axis,
                                scatter_kind kind) {
  if (kind == SCATTER_MEAN) return scatter_means(t, x, indices, updates, axis);
  require_element_indices(t, x, indices, axis);
  require_update_shape(t, updates, &indices->shape);
  return apply_updates(t, &(indexed_updates){x, indices, updates, kind, axis}, &indices->shape,
                       axis_bit(axis));
}

value *value_scattered_slices(builder *t, value *x, value *indices, value *updates, scatter_kind kind) {
  if (kind == SCATTER_MEAN) return scatter_means(t, x, indices, updates, BY_SLICES);
  value_expect_ranks(t, indices, 1, MAX_RANK);
  int last = indices->shape.count - 1;
  value_expect_ranks(t, updates, last, last + x->shape.count);
  int width = last + x->shape.count - updates->shape.count;
  size_require_equal(t, indices->shape.at[last], size_of(t, width),
                     "the length of an index and the axes that it must name");
  dim_list tuples = dims_slice(&indices->shape, 0, last);
  dim_list slice = dims_slice(&x->shape, width, x->shape.count), shape = dims_concat(t, tuples, &slice);
  require_update_shape(t, updates, &shape);
  return apply_updates(t, &(indexed_updates){x, indices, updates, kind, BY_SLICES}, &shape,
                       axis_range(0, last));
}
