/* Sampling on a grid, whose coordinates run from -1 to 1 and list the innermost axis first. */
#include "frontend/onnx/node.h"

typedef enum { PADDING_ZEROS, PADDING_BORDER, PADDING_REFLECTION } grid_padding;

typedef struct sampler {
  int taps; /* per axis: 1 for nearest, 2 for linear and 4 for cubic */
  grid_padding padding;
  bool aligns_corners;
} sampler;

static sampler read_sampler(node *n) {
  static const char *const old_modes[] = {"bilinear", "nearest", "bicubic", NULL};
  static const char *const modes[] = {"linear", "nearest", "cubic", NULL};
  sampler s = {.taps = (int[]){2, 1, 4}[node_choice(n, "mode", n->opset < 20 ? old_modes : modes)]};
  s.padding = NODE_CHOICE(n, "padding_mode", "zeros", "border", "reflection");
  s.aligns_corners = node_int(n, "align_corners", 0);
  return s;
}

/* The distance, in samples, from -1 to 1. */
static ir_value *axis_span(builder *t, node *n, bool aligns_corners, const expr *size) {
  return scalar_of_index(t, expr_add_int(size, aligns_corners ? -1 : 0), dtype_widened(n->inputs[0]->dtype));
}

/* Brings a place back between the first and the last sample, as the padding says. */
static ir_value *pad_place(builder *t, node *n, const sampler *s, ir_value *place, const expr *size) {
  if (s->padding == PADDING_ZEROS) return place;
  if (s->padding == PADDING_REFLECTION) {
    double edge = s->aligns_corners ? 0 : -0.5;
    ir_value *span = axis_span(t, n, s->aligns_corners, size), *period = scaled(t, span, 2);
    ir_value *phase = build_binary(t->b, OP_REMF, apply(t, OP_ABSF, shifted(t, place, -edge)), period);
    place = shifted(t, build_binary(t->b, OP_MINIMUMF, phase, minus(t, period, phase)), edge);
    place = build_select(t->b, is_above(t, span, 0), place, span);
  }
  place = build_binary(t->b, OP_MAXIMUMF, place, scalar_like(t, place, 0));
  return build_binary(t->b, OP_MINIMUMF, place, axis_span(t, n, true, size));
}

/* Returns the weight of one tap along one axis, and appends its index to `source`. */
static ir_value *place_tap(builder *t, node *n, const sampler *s, ir_value *coordinate, const expr *size,
                           const expr *tap, dim_list *source, ir_value **is_inside) {
  data_type dtype = dtype_widened(n->inputs[0]->dtype);
  ir_value *place = scaled(t, shifted(t, coordinate, 1), 0.5);
  place = times(t, place, axis_span(t, n, s->aligns_corners, size));
  if (!s->aligns_corners) place = shifted(t, place, -0.5);
  if (s->taps == 2) place = pad_place(t, n, s, place, size);
  ir_value *sample = apply(t, s->taps == 1 ? OP_ROUNDEVEN : OP_FLOOR, place);
  sample = plus(t, sample, scalar_of_index(t, expr_add_int(tap, s->taps == 4 ? -1 : 0), dtype));
  ir_value *distance = apply(t, OP_ABSF, minus(t, sample, place));
  sample = clamped(t, pad_place(t, n, s, sample, size), -1, 0x1p30);
  const expr *index = scalar_to_index(t, scalar_convert(t, sample, dtype, DTYPE_I32));
  *is_inside = scalar_is_within(t, *is_inside, index, size);
  dims_append(t, source, index);
  if (s->taps == 1) return scalar_like(t, place, 1);
  return s->taps == 2 ? linear_weight(t, distance) : cubic_weight(t, distance, -0.75);
}

static value *sample_floats(builder *t, node *n) {
  value *x = n->inputs[0], *grid = node_input(n, 1);
  sampler s = read_sampler(n);
  value_expect_ranks(t, x, 3, MAX_RANK);
  value_expect_rank(t, grid, x->shape.count);
  int rank = x->shape.count - 2;
  size_require_equal(t, grid->shape.at[rank + 1], size_of(t, rank), "the numbers of coordinates and axes");
  const expr *images = size_require_equal(t, x->shape.at[0], grid->shape.at[0], "the batch sizes");
  dim_list positions = dims_slice(&grid->shape, 1, rank + 1), taps = dims_repeat(size_of(t, s.taps), rank);
  dim_list shape = dims_concat(t, (dim_list){2, {images, x->shape.at[1]}}, &positions);

  dim_list point = begin_tensor(t, &shape), tap = begin_reduction(t, OP_ADDF, &taps),
           source = dims_slice(&point, 0, 2);
  ir_value *weight = NULL, *is_inside = NULL;
  for (int i = 0; i < rank; i++) {
    dim_list which = dims_pick(&point, ~axis_range(1, 2));
    dims_append(t, &which, size_of(t, rank - 1 - i));
    ir_value *coordinate = value_load_as(t, grid, &which, dtype_widened(x->dtype));
    ir_value *factor = place_tap(t, n, &s, coordinate, x->shape.at[2 + i], tap.at[i], &source, &is_inside);
    weight = weight ? times(t, weight, factor) : factor;
  }
  ir_value *element = scalar_widen(t, value_load_or_0(t, is_inside, x, &source));
  return end_tensor(t, x->dtype, end_region_yielding(t->b, times(t, element, weight)));
}

value *import_grid_sample(builder *t, node *n) { return import_through_floats(t, n, sample_floats); }

static ir_value *grid_coordinate(builder *t, node *n, bool aligns_corners, const expr *index,
                                 const expr *size) {
  ir_value *place = scalar_of_index(t, expr_add_int(expr_mul_int(index, 2), !aligns_corners),
                                    dtype_widened(n->inputs[0]->dtype));
  ir_value *span = axis_span(t, n, aligns_corners, size);
  return shifted(t, over(t, place, build_binary(t->b, OP_MAXIMUMF, span, scalar_like(t, span, 1))), -1);
}

value *import_affine_grid(builder *t, node *n) {
  value *matrices = n->inputs[0];
  dim_list image = shape_of_sizes(t, node_sizes(n, node_input(n, 1)));
  bool aligns_corners = node_int(n, "align_corners", 0);
  if (image.count != 4 && image.count != 5) op_fail(t, "it needs 4 or 5 sizes");
  int rank = image.count - 2;
  dim_list expected = {3, {image.at[0], size_of(t, rank), size_of(t, rank + 1)}};
  value_expect_shape(t, matrices, expected, "the sizes of theta and the grid");
  dim_list shape = dims_pick(&image, ~axis_range(1, 2));
  dims_append(t, &shape, size_of(t, rank));
  dim_list point = begin_tensor(t, &shape), entry = {3, {point.at[0], point.at[rank + 1], size_of(t, rank)}};
  ir_value *sum = value_load(t, matrices, &entry);
  for (int i = 0; i < rank; i++) {
    entry.at[2] = size_of(t, i);
    ir_value *coordinate = grid_coordinate(t, n, aligns_corners, point.at[rank - i], shape.at[rank - i]);
    sum = plus(t, sum, times(t, coordinate, value_load(t, matrices, &entry)));
  }
  return end_tensor(t, matrices->dtype, sum);
}
