/* Sampling on a grid, whose coordinates run from -1 to 1 and list the innermost axis first. */
#include "frontend/onnx/ops/conversions.h"
#include "frontend/onnx/ops/filters.h"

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
  s.padding = node_choice(n, "padding_mode", (const char *const[]){"zeros", "border", "reflection", NULL});
  s.aligns_corners = node_int(n, "align_corners", 0);
  return s;
}

/* The distance, in samples, from -1 to 1. */
static ir_value *axis_span(node *n, bool aligns_corners, const expr *size) {
  return scalar_of_index(n, expr_add_int(size, aligns_corners ? -1 : 0), dtype_widened(n->inputs[0]->dtype));
}

/* Brings a place back between the first and the last sample, as the padding says. */
static ir_value *pad_place(node *n, const sampler *s, ir_value *place, const expr *size) {
  if (s->padding == PADDING_ZEROS) return place;
  if (s->padding == PADDING_REFLECTION) {
    double edge = s->aligns_corners ? 0 : -0.5;
    ir_value *span = axis_span(n, s->aligns_corners, size), *period = scaled(n, span, 2);
    ir_value *phase = build_binary(n->b, OP_REMF, apply(n, OP_ABSF, shifted(n, place, -edge)), period);
    place = shifted(n, build_binary(n->b, OP_MINIMUMF, phase, minus(n, period, phase)), edge);
    place = build_select(n->b, is_above(n, span, 0), place, span);
  }
  place = build_binary(n->b, OP_MAXIMUMF, place, scalar_like(n, place, 0));
  return build_binary(n->b, OP_MINIMUMF, place, axis_span(n, true, size));
}

/* Returns the weight of one tap along one axis, and appends its index to `source`. */
static ir_value *place_tap(node *n, const sampler *s, ir_value *coordinate, const expr *size, const expr *tap,
                           dim_list *source, ir_value **is_inside) {
  onnx_dtype dtype = dtype_widened(n->inputs[0]->dtype);
  ir_value *place = scaled(n, shifted(n, coordinate, 1), 0.5);
  place = times(n, place, axis_span(n, s->aligns_corners, size));
  if (!s->aligns_corners) place = shifted(n, place, -0.5);
  if (s->taps == 2) place = pad_place(n, s, place, size);
  ir_value *sample = apply(n, s->taps == 1 ? OP_ROUNDEVEN : OP_FLOOR, place);
  sample = plus(n, sample, scalar_of_index(n, expr_add_int(tap, s->taps == 4 ? -1 : 0), dtype));
  ir_value *distance = apply(n, OP_ABSF, minus(n, sample, place));
  sample = clamped(n, pad_place(n, s, sample, size), -1, 0x1p30);
  const expr *index = scalar_to_index(n, scalar_convert(n, sample, dtype, ONNX_INT32));
  *is_inside = scalar_is_within(n, *is_inside, index, size);
  dims_append(n, source, index);
  if (s->taps == 1) return scalar_like(n, place, 1);
  return s->taps == 2 ? linear_weight(n, distance) : cubic_weight(n, distance, -0.75);
}

static void sample_floats(node *n) {
  value *x = n->inputs[0], *grid = node_input(n, 1);
  sampler s = read_sampler(n);
  node_expect_rank(n, x, 3, ONNX_MAX_RANK);
  node_expect_rank(n, grid, x->shape.count, x->shape.count);
  int rank = x->shape.count - 2;
  size_require_equal(n, grid->shape.at[rank + 1], size_of(n, rank), "the numbers of coordinates and axes");
  const expr *images = size_require_equal(n, x->shape.at[0], grid->shape.at[0], "the batch sizes");
  dim_list positions = dims_slice(&grid->shape, 1, rank + 1), taps = dims_repeat(size_of(n, s.taps), rank);
  dim_list shape = dims_concat(n, (dim_list){2, {images, x->shape.at[1]}}, &positions);

  dim_list point = begin_tensor(n, &shape), tap = begin_reduction(n, OP_ADDF, &taps),
           source = dims_slice(&point, 0, 2);
  ir_value *weight = NULL, *is_inside = NULL;
  for (int i = 0; i < rank; i++) {
    dim_list which = dims_pick(&point, ~axis_range(1, 2));
    dims_append(n, &which, size_of(n, rank - 1 - i));
    ir_value *coordinate =
        scalar_convert(n, value_load(n, grid, &which), grid->dtype, dtype_widened(x->dtype));
    ir_value *factor = place_tap(n, &s, coordinate, x->shape.at[2 + i], tap.at[i], &source, &is_inside);
    weight = weight ? times(n, weight, factor) : factor;
  }
  ir_value *element =
      scalar_widen(n, value_load_if(n, is_inside, x, &source, scalar_constant(n, x->dtype, 0)));
  n->outputs[0] = end_tensor(n, x->dtype, end_region_yielding(n->b, times(n, element, weight)));
}

void import_grid_sample(node *n) { import_through_floats(n, sample_floats); }

static ir_value *grid_coordinate(node *n, bool aligns_corners, const expr *index, const expr *size) {
  ir_value *place = scalar_of_index(n, expr_add_int(expr_mul_int(index, 2), !aligns_corners),
                                    dtype_widened(n->inputs[0]->dtype));
  ir_value *span = axis_span(n, aligns_corners, size);
  return shifted(n, over(n, place, build_binary(n->b, OP_MAXIMUMF, span, scalar_like(n, span, 1))), -1);
}

void import_affine_grid(node *n) {
  value *matrices = n->inputs[0];
  dim_list image = shape_of_sizes(n, node_sizes(n, node_input(n, 1)));
  bool aligns_corners = node_int(n, "align_corners", 0);
  if (image.count != 4 && image.count != 5) node_fail(n, "it needs 4 or 5 sizes");
  int rank = image.count - 2;
  dim_list expected = {3, {image.at[0], size_of(n, rank), size_of(n, rank + 1)}};
  node_expect_rank(n, matrices, 3, 3);
  for (int i = 0; i < 3; i++)
    size_require_equal(n, matrices->shape.at[i], expected.at[i], "the sizes of theta and the grid");
  dim_list shape = dims_pick(&image, ~axis_range(1, 2));
  dims_append(n, &shape, size_of(n, rank));
  dim_list point = begin_tensor(n, &shape), entry = {3, {point.at[0], point.at[rank + 1], size_of(n, rank)}};
  ir_value *sum = value_load(n, matrices, &entry);
  for (int i = 0; i < rank; i++) {
    entry.at[2] = size_of(n, i);
    ir_value *coordinate = grid_coordinate(n, aligns_corners, point.at[rank - i], shape.at[rank - i]);
    sum = plus(n, sum, times(n, coordinate, value_load(n, matrices, &entry)));
  }
  n->outputs[0] = end_tensor(n, matrices->dtype, sum);
}
