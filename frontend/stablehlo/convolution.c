/* A convolution's operands are viewed in the order of axes that frontend/tensor has, and its result is viewed
 * back. The views cost nothing, and choose-layouts decides what lies where. */
#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/products.h"

enum { INPUT, KERNEL, OUTPUT, ROLE_COUNT };

/* Each role's axes are listed as these two and then the spatial ones. */
static const struct {
  const char *name, *letters, *axes[2];
} roles[ROLE_COUNT] = {{"input", "bf", {"batch", "feature"}},
                       {"kernel", "oi", {"output_feature", "input_feature"}},
                       {"output", "bf", {"batch", "feature"}}};

/* `[b, 0, 1, f]` says where each axis is. */
static axis_list scan_layout(builder *t, scanner *in, const char *letters, int rank) {
  axis_list meanings = {0}, order = {0};
  for (scan_expect(in, '['); scan_list_continues(in, ']', (size_t)meanings.count);) {
    const int64_t spatial = scan_accept(in, letters[0])   ? -2
                            : scan_accept(in, letters[1]) ? -1
                                                          : scan_integer(in);
    add_axis(t, &meanings, spatial < rank ? spatial + 2 : spatial, rank);
  }
  if (meanings.count != rank) op_fail(t, "its dimension numbers are not those of rank %d", rank);
  for (int axis = 0; axis < rank; axis++) order.at[meanings.at[axis]] = axis;
  order.count = rank;
  return order;
}

/* `raw input_batch_dimension = 0, ...` */
static attribute find_raw_field(scanner in, const char *name) {
  while (!scan_accept_word(&in, name)) {
    if (*in.at == '>' || in.at == in.end) scan_fail(&in, in.at, "'%s' is missing", name);
    scan_skip_brackets(&in);
  }
  scan_expect(&in, '=');
  return in.at;
}

static axis_list read_raw_layout(const node *n, const scanner *in, int role, int rank) {
  builder *t = n->t;
  axis_list order = {0};
  for (int i = 0; i < 2; i++) {
    const char *name = arena_format(t->pool, "%s_%s_dimension", roles[role].name, roles[role].axes[i]);
    add_axis(t, &order, read_int(n, find_raw_field(*in, name), 0), rank);
  }
  const char *name = arena_format(t->pool, "%s_spatial_dimensions", roles[role].name);
  const int_list spatial = rank > 2 ? read_ints(n, find_raw_field(*in, name)) : (int_list){0};
  for (int i = 0; i < spatial.count; i++) add_axis(t, &order, spatial.at[i], rank);
  if (order.count != rank) op_fail(t, "its dimension numbers are not those of rank %d", rank);
  return order;
}

static void read_layouts(const node *n, int rank, axis_list *out_orders) {
  scanner in = scan_attr(n, need_attr(n, "dimension_numbers"));
  if (*in.at == '#') {
    scan_name(&in, '#', "an attribute");
    scan_expect(&in, '<');
  }
  const bool is_raw = scan_accept_word(&in, "raw");
  for (int role = INPUT; role < ROLE_COUNT; role++) {
    if (role && !is_raw) scan_expect_word(&in, role == KERNEL ? "x" : "->");
    out_orders[role] =
        is_raw ? read_raw_layout(n, &in, role, rank) : scan_layout(n->t, &in, roles[role].letters, rank);
  }
}

static int64_t read_groups(const node *n, const char *name) {
  const int64_t groups = read_int(n, find_attr(n, name), 1);
  if (groups < 1 || groups > INT32_MAX) op_fail(n->t, "'%s' is out of range", name);
  return groups;
}

/* From [groups * images, channels, ...] to [images, groups * channels, ...]. */
static value *batch_groups_as_channels(builder *t, value *x, int64_t groups) {
  dim_list shape = x->shape;
  shape.at[0] = size_divide_evenly(t, shape.at[0], size_of(t, groups), "the batch");
  shape.at[1] = expr_mul_int(shape.at[1], groups);
  dim_list point = begin_tensor(t, &shape);
  point.at[0] = expr_add(expr_mul(expr_div(point.at[1], x->shape.at[1]), shape.at[0]), point.at[0]);
  point.at[1] = expr_mod(point.at[1], x->shape.at[1]);
  return end_view(t, x, &point);
}

/* From [outputs, inputs per group, ...] to [inputs, outputs per group, ...]. */
static value *weights_by_input(builder *t, value *weights, int64_t groups) {
  const expr *inputs = weights->shape.at[1];
  dim_list shape = weights->shape;
  shape.at[0] = expr_mul_int(inputs, groups);
  shape.at[1] = size_divide_evenly(t, weights->shape.at[0], size_of(t, groups), "the output channels");
  dim_list point = begin_tensor(t, &shape), source = point;
  source.at[0] = expr_add(expr_mul(expr_div(point.at[0], inputs), shape.at[1]), point.at[1]);
  source.at[1] = expr_mod(point.at[0], inputs);
  return end_view(t, weights, &source);
}

static bool are_all_ones(const dim_list *list) {
  for (int i = 0; i < list->count; i++)
    if (!expr_is(list->at[i], 1)) return false;
  return true;
}

/* Holes in the input make it a transposed convolution, which multiplies no zeros. */
static value *convolve_with_holes(builder *t, value *x, value *weights, window w, const dim_list *steps,
                                  int64_t groups) {
  if (are_all_ones(&w.strides)) {
    w.strides = *steps;
    for (int i = 0; i < steps->count; i++)
      w.before.at[i] = expr_sub(expr_add_int(window_span(&w, i), -1), w.before.at[i]);
    weights = weights_by_input(t, value_reversed(t, weights, axis_range(2, weights->shape.count)), groups);
    return compute_transposed_convolution(t, x, weights, NULL, &w, groups);
  }
  const dim_list none = dims_repeat(size_of(t, 0), x->shape.count),
                 all = dims_concat(t, dims_repeat(size_of(t, 1), 2), steps);
  x = value_with_holes(t, x, NULL, &none, &none, &all);
  w.input = dims_slice(&x->shape, 2, x->shape.count);
  return compute_convolution(t, x, weights, NULL, &w, groups);
}

static value *convolve(builder *t, const node *n, value *x, value *weights, int64_t groups) {
  const int rank = x->shape.count, count = rank - 2;
  window w = {.input = dims_slice(&x->shape, 2, rank),
              .kernel = dims_slice(&weights->shape, 2, rank),
              .strides = read_sizes(n, "window_strides", count, 1, 1),
              .dilations = read_sizes(n, "rhs_dilation", count, 1, 1)};
  const dim_list steps = read_sizes(n, "lhs_dilation", count, 1, 1),
                 reversals = read_sizes(n, "window_reversal", count, 0, 0);
  const dim_list padding = n->operand_count > 2 ? operand_sizes(n, 2, 2 * count, INT64_MIN)
                                                : read_sizes(n, "padding", 2 * count, INT64_MIN, 0);
  split_pairs(&padding, &w.before, &w.after);
  dim_list shape = {2, {x->shape.at[0], weights->shape.at[0]}};
  uint32_t reversed = 0;
  for (int i = 0; i < count; i++) {
    const expr *padded =
        expr_add(dilated_size(w.input.at[i], steps.at[i]), expr_add(w.before.at[i], w.after.at[i]));
    dims_append(t, &shape, window_count(t, padded, window_span(&w, i), w.strides.at[i]));
    if (!expr_is(reversals.at[i], 0)) reversed |= axis_bit(2 + i);
  }
  if (!value_count(t, x) || !value_count(t, weights) || expr_is(size_product(t, &shape), 0))
    return value_filled(t, x->dtype, &shape, 0);
  w.output = dims_slice(&shape, 2, rank);
  weights = value_reversed(t, weights, reversed);
  return are_all_ones(&steps) ? compute_convolution(t, x, weights, NULL, &w, groups)
                              : convolve_with_holes(t, x, weights, w, &steps, groups);
}

value *hlo_convolution(builder *t, node *n) {
  const int rank = operand_at(n, 0)->shape.count;
  value_expect_ranks(t, operand_at(n, 0), 2, MAX_RANK);
  value_expect_rank(t, operand_at(n, 1), rank);
  axis_list orders[ROLE_COUNT];
  read_layouts(n, rank, orders);
  value *views[2];
  for (int i = INPUT; i <= KERNEL; i++)
    views[i] = value_transposed(t, value_converted(t, operand_at(n, i), product_dtype(n)), orders[i].at);
  const int64_t groups = read_groups(n, "feature_group_count"),
                batch_groups = read_groups(n, "batch_group_count");
  if (groups > 1 && batch_groups > 1) op_fail(t, "it has groups of both features and the batch");
  if (batch_groups > 1) views[INPUT] = batch_groups_as_channels(t, views[INPUT], batch_groups);
  value *y = convolve(t, n, views[INPUT], views[KERNEL], groups * batch_groups);
  int back[MAX_RANK];
  for (int i = 0; i < rank; i++) back[orders[OUTPUT].at[i]] = i;
  return value_converted(t, value_transposed(t, y, back), result_dtype(n));
}
