/* Reads and writes at positions that data gives. None can fail: a read's window is moved into the tensor, and
 * a scattered element that falls outside is dropped. */
#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/read_back.h"
#include "frontend/tensor/scatters.h"

/* An element of `indices`, held within [least, most]. One that is known makes a gather a view. */
static const expr *load_start(builder *t, value *indices, const dim_list *point, const expr *least,
                              const expr *most) {
  const bool is_unsigned = dtype_is_unsigned(indices->dtype);
  const expr *start = value_count(t, indices) == 1 ? list_known_size(t, indices, 0) : NULL;
  if (start && is_unsigned && start->min < 0) start = NULL;
  if (start) return size_min(t, size_max(t, start, least), most);
  ir_value *index = value_load_as(t, indices, point, DTYPE_I64);
  if (!is_unsigned) index = build_binary(t->b, OP_MAXSI, index, scalar_i64(t, least));
  index = build_binary(t->b, is_unsigned ? OP_MINUI : OP_MINSI, index, scalar_i64(t, most));
  return scalar_to_index(t, index);
}

static void require_window_fits(builder *t, const dim_list *window, const dim_list *shape) {
  for (int i = 0; i < shape->count; i++)
    size_require(t, expr_sub(shape->at[i], window->at[i]),
                 arena_format(t->pool, "a slice of %s is larger than its tensor of %s", shape_text(t, window),
                              shape_text(t, shape)));
}

/* Checks the scalar operands from `first` on. */
static void require_starts(builder *t, const node *n, int first, const dim_list *window) {
  const dim_list *shape = &operand_at(n, 0)->shape;
  if (n->operand_count - first != shape->count)
    op_fail(t, "it has %d indices for rank %d", n->operand_count - first, shape->count);
  for (int i = first; i < n->operand_count; i++) {
    value_expect_integers(t, operand_at(n, i));
    value_expect_rank(t, operand_at(n, i), 0);
  }
  require_window_fits(t, window, shape);
}

static dim_list point_in_window(builder *t, const node *n, int first, const dim_list *window,
                                dim_list point) {
  for (int i = 0; i < point.count; i++) {
    const expr *room = expr_sub(operand_at(n, 0)->shape.at[i], window->at[i]);
    if (!expr_is(room, 0))
      point.at[i] =
          expr_add(point.at[i], load_start(t, operand_at(n, first + i), &(dim_list){0}, size_of(t, 0), room));
  }
  return point;
}

value *hlo_dynamic_slice(builder *t, node *n) {
  value *x = operand_at(n, 0);
  const dim_list window = read_sizes(n, "slice_sizes", x->shape.count, 0, UNKNOWN);
  require_starts(t, n, 1, &window);
  const dim_list source = point_in_window(t, n, 1, &window, begin_tensor(t, &window));
  return end_view(t, x, &source);
}

value *hlo_dynamic_update_slice(builder *t, node *n) {
  value *x = operand_at(n, 0), *update = operand_alike(n, 1, 0);
  value_expect_rank(t, update, x->shape.count);
  require_starts(t, n, 2, &update->shape);
  if (shapes_are_equal(&update->shape, &x->shape)) return update;
  const dim_list from = begin_update(t, &update->shape);
  const update_target y = update_existing(t, x);
  const dim_list to = point_in_window(t, n, 2, &update->shape, from);
  update_store(t, y, &to, value_load_stored(t, update, &from));
  end_region(t->b);
  return y.result;
}

/* Gather and scatter relate three tensors. Each point of the slices, which are the result or the updates, has
 * a position in the indices and an offset in a window of the data:
 *
 *   data[start + offset] ~ slices[point]     start[started.at[i]] = indices[position with i at vector_axis]
 */
typedef struct index_map {
  value *indices;
  int rank, vector_axis;
  axis_list offsets, positions;         /* of the slices */
  axis_list windowed, started, batched; /* of the data */
  axis_list listed, index_batched;      /* of the indices; all but the vector axis are listed */
} index_map;

typedef struct index_fields {
  const char *record, *offsets, *collapsed, *batched, *index_batched, *started;
} index_fields;

static index_map read_index_map(builder *t, const node *n, const index_fields *names, const value *data,
                                value *indices) {
  const attribute record = need_attr(n, names->record);
  const int rank = data->shape.count, index_rank = indices->shape.count;
  value_expect_integers(t, indices);
  const int64_t vector_axis = read_int(n, find_field(n, record, "index_vector_dim"), 0);
  if (vector_axis < 0 || vector_axis > index_rank) op_fail(t, "its index_vector_dim is out of range");
  index_map m = {indices, rank, (int)vector_axis,
                 .listed = other_axes(axis_bit((int)vector_axis), index_rank)};
  m.started = read_axes(n, find_field(n, record, names->started), rank);
  m.batched = read_axes(n, find_field(n, record, names->batched), rank);
  m.index_batched = read_axes(n, find_field(n, record, names->index_batched), index_rank);
  const uint32_t collapsed = read_axes(n, find_field(n, record, names->collapsed), rank).mask;
  m.windowed = other_axes(collapsed | m.batched.mask, rank);
  const int slice_rank = m.windowed.count + m.listed.count;
  if (slice_rank > MAX_RANK) op_refuse(t, "a rank of %d is over the limit of %d", slice_rank, MAX_RANK);
  m.offsets = read_axes(n, find_field(n, record, names->offsets), slice_rank);
  m.positions = other_axes(m.offsets.mask, slice_rank);
  if (m.offsets.count != m.windowed.count || m.batched.count != m.index_batched.count ||
      m.batched.mask & (collapsed | m.started.mask) || m.index_batched.mask & ~m.listed.mask)
    op_fail(t, "its dimension numbers do not fit each other and the ranks of its operands");
  size_require_equal(t, vector_axis < index_rank ? indices->shape.at[vector_axis] : size_of(t, 1),
                     size_of(t, m.started.count), "the length of an index and the axes that it names");
  for (int i = 0; i < m.batched.count; i++)
    size_require_equal(t, data->shape.at[m.batched.at[i]], indices->shape.at[m.index_batched.at[i]],
                       "the batch sizes");
  return m;
}

/* The point of the data that a point of the slices stands for, with each start held within its bounds. */
static dim_list data_point(builder *t, const index_map *m, const dim_list *point, const dim_list *least,
                           const dim_list *most) {
  dim_list at = dims_repeat(size_of(t, 0), m->rank), position = m->indices->shape;
  const dim_list offsets = dims_at(point, &m->offsets), listed = dims_at(point, &m->positions);
  dims_place(&position, &m->listed, &listed);
  const dim_list batch = dims_at(&position, &m->index_batched);
  dims_place(&at, &m->windowed, &offsets);
  dims_place(&at, &m->batched, &batch);
  for (int i = 0; i < m->started.count; i++) {
    const int axis = m->started.at[i];
    position.at[m->vector_axis] = size_of(t, i);
    at.at[axis] =
        expr_add(at.at[axis], load_start(t, m->indices, &position, least->at[axis], most->at[axis]));
  }
  return at;
}

value *hlo_gather(builder *t, node *n) {
  static const index_fields names = {"dimension_numbers",           "offset_dims",
                                     "collapsed_slice_dims",        "operand_batching_dims",
                                     "start_indices_batching_dims", "start_index_map"};
  value *x = operand_at(n, 0), *indices = operand_at(n, 1);
  const index_map m = read_index_map(t, n, &names, x, indices);
  const dim_list window = n->operand_count > 2 ? operand_sizes(n, 2, m.rank, 0)
                                               : read_sizes(n, "slice_sizes", m.rank, 0, UNKNOWN);
  require_window_fits(t, &window, &x->shape);
  const dim_list kept = dims_at(&window, &m.windowed), listed = dims_at(&indices->shape, &m.listed);
  dim_list shape = {.count = kept.count + listed.count}, most = x->shape;
  dims_place(&shape, &m.offsets, &kept);
  dims_place(&shape, &m.positions, &listed);
  for (int i = 0; i < m.rank; i++) {
    const bool is_single = !(m.windowed.mask & axis_bit(i));
    if (is_single) size_require_elements(t, x->shape.at[i], &shape, "it takes an element from an empty axis");
    most.at[i] = expr_sub(most.at[i], is_single ? size_of(t, 1) : window.at[i]);
  }
  const dim_list least = dims_repeat(size_of(t, 0), m.rank), point = begin_tensor(t, &shape);
  const dim_list source = data_point(t, &m, &point, &least, &most);
  return end_view(t, x, &source);
}

/* The axes of the updates that are those of a window which no index moves. */
static uint32_t slice_axes(const index_map *m) {
  uint32_t axes = 0;
  for (int i = 0; i < m->windowed.count; i++)
    if (!(m->started.mask & axis_bit(m->windowed.at[i]))) axes |= axis_bit(m->offsets.at[i]);
  return axes;
}

/* Those along which no two updates can meet, and which so need not be taken in turn. */
static uint32_t independent_axes(const node *n, const index_map *m) {
  if (read_int(n, find_attr(n, "unique_indices"), 0) ||
      expr_is(size_product(n->t, &m->indices->shape), m->started.count))
    return UINT32_MAX;
  uint32_t axes = slice_axes(m);
  for (int i = 0; i < m->listed.count; i++)
    if (m->index_batched.mask & axis_bit(m->listed.at[i])) axes |= axis_bit(m->positions.at[i]);
  return axes;
}

typedef struct scattered_windows {
  const index_map *m;
  const dim_list *extents, *shape; /* of the updates, and of the data */
  const scalar_body *body;
  value *const *updates;
  int count;
} scattered_windows;

static ir_value *find_destination(builder *t, const dim_list *point, dim_list *out_point, const void *state) {
  const scattered_windows *w = state;
  const index_map *m = w->m;
  dim_list least = dims_repeat(size_of(t, 1), m->rank);
  const dim_list window = dims_at(w->extents, &m->offsets);
  dims_place(&least, &m->windowed, &window);
  for (int i = 0; i < m->rank; i++) least.at[i] = expr_mul_int(least.at[i], -1);
  *out_point = data_point(t, m, point, &least, w->shape);
  ir_value *is_inside = NULL;
  for (int i = 0; i < m->rank; i++)
    if (m->started.mask & axis_bit(i) || !((m->windowed.mask | m->batched.mask) & axis_bit(i)))
      is_inside = scalar_is_within(t, is_inside, out_point->at[i], w->shape->at[i]);
  return is_inside;
}

static void apply_updates(builder *t, const update_target *targets, const dim_list *to, const dim_list *from,
                          const void *state) {
  const scattered_windows *w = state;
  ir_value *arguments[2 * MAX_TOGETHER];
  for (int i = 0; i < w->count; i++) {
    arguments[i] = update_load(t, targets[i], to);
    arguments[w->count + i] = value_load(t, w->updates[i], from);
  }
  ir_value **results = apply_body(t, w->body, arguments);
  for (int i = 0; i < w->count; i++) update_store(t, targets[i], to, results[i]);
}

value *hlo_scatter(builder *t, node *n) {
  static const index_fields names = {"scatter_dimension_numbers",     "update_window_dims",
                                     "inserted_window_dims",          "input_batching_dims",
                                     "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"};
  const int count = n->operand_count / 2;
  if (n->operand_count % 2 == 0) op_fail(t, "it needs as many updates as inputs");
  const dim_list shape = common_shape(n, 0, count), extents = common_shape(n, count + 1, count);
  const index_map m = read_index_map(t, n, &names, operand_at(n, 0), operand_at(n, count));
  value_expect_rank(t, operand_at(n, count + 1), m.offsets.count + m.positions.count);
  const dim_list window = dims_at(&extents, &m.offsets), room = dims_at(&shape, &m.windowed);
  require_window_fits(t, &window, &room);
  for (int i = 0; i < m.listed.count; i++)
    size_require_equal(t, extents.at[m.positions.at[i]], m.indices->shape.at[m.listed.at[i]],
                       "the numbers of updates and of indices");
  const scalar_body body = body_of(n, 0, 2 * count, count);
  value *inputs[MAX_TOGETHER], *updates[MAX_TOGETHER];
  for (int i = 0; i < count; i++) {
    const data_type dtype = body_argument_dtype(&body, i);
    expect_body_argument(&body, count + i, dtype);
    expect_body_result(&body, i, dtype);
    inputs[i] = value_converted(t, operand_at(n, i), dtype);
    updates[i] = value_converted(t, operand_at(n, count + 1 + i), dtype);
  }

  const scattered_windows windows = {&m, &extents, &shape, &body, updates, count};
  const scatter s = {
      extents, ~independent_axes(n, &m), slice_axes(&m), false, find_destination, apply_updates, &windows};
  value **results = compute_scatter(t, &s, inputs, count);
  for (int i = 0; i < count; i++) n->results[i] = results[i];
  return n->results[0];
}
