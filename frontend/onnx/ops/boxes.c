/* Pooling over boxes, each cut into a fixed number of bins. Lists of two go down and then across. */
#include "frontend/onnx/ops/filters.h"

#include <math.h>

/* Only a box far larger than any image reaches this, and it must not make a run endless. */
enum { MAX_SAMPLES_PER_AXIS = 4096 };

static dim_list pooled_shape(node *n, int columns, const int64_t *bins) {
  value *x = n->inputs[0], *boxes = node_input_alike(n, 1);
  node_expect_rank(n, x, 4, 4);
  node_expect_rank(n, boxes, 2, 2);
  size_require_equal(n, boxes->shape.at[1], size_of(n, columns), "the size of a box and its coordinates");
  if (bins[0] < 1 || bins[1] < 1) node_fail(n, "the numbers of bins must be positive");
  dim_list shape = {4, {boxes->shape.at[0], x->shape.at[1], size_of(n, bins[0]), size_of(n, bins[1])}};
  for (int axis = 0; axis < 4; axis++)
    if (axis != 1) size_require_elements(n, x->shape.at[axis], &shape, "there is no image to pool");
  return shape;
}

static ir_value *load_coordinate(node *n, const dim_list *point, int column) {
  ir_value *given = value_load(n, n->inputs[1], &(dim_list){2, {point->at[0], size_of(n, column)}});
  return scaled(n, given, node_real(n, "spatial_scale", 1));
}

static ir_value *real_of(node *n, const expr *index) {
  return scalar_of_index(n, index, dtype_widened(n->inputs[0]->dtype));
}

/* Rounds toward zero, and clamps to [0, most]. */
static const expr *index_of(node *n, ir_value *real, const expr *most) {
  const expr *index = scalar_to_index(n, scalar_convert(n, real, n->inputs[0]->dtype, ONNX_INT32));
  return expr_min(expr_max_int(index, 0), most);
}

/* Evenly spaced samples along one axis of a bin. */
typedef struct sampling {
  ir_value *start, *extent;
  const expr *count;
} sampling;

static sampling sample_bin(node *n, const dim_list *shape, const dim_list *point, int axis) {
  static const char *const modes[] = {"half_pixel", "output_half_pixel", NULL};
  bool is_shifted = n->opset >= 16 && node_choice(n, "coordinate_transformation_mode", modes) == 0;
  ir_value *start = shifted(n, load_coordinate(n, point, 1 - axis), is_shifted ? -0.5 : 0);
  ir_value *size = minus(n, shifted(n, load_coordinate(n, point, 3 - axis), is_shifted ? -0.5 : 0), start);
  if (!is_shifted) size = clamped(n, size, 1, INFINITY);
  ir_value *extent = over(n, size, real_of(n, shape->at[2 + axis]));
  int64_t ratio = node_int(n, "sampling_ratio", 0);
  if (ratio > MAX_SAMPLES_PER_AXIS)
    node_refuse(n, "a sampling_ratio over %d is not supported", MAX_SAMPLES_PER_AXIS);
  return (sampling){plus(n, start, times(n, real_of(n, point->at[2 + axis]), extent)), extent,
                    ratio > 0 ? size_of(n, ratio)
                              : index_of(n, apply(n, OP_CEIL, extent), size_of(n, MAX_SAMPLES_PER_AXIS))};
}

/* The two pixels around a sample. Both weigh nothing where it lies over a pixel outside the image. */
typedef struct neighbors {
  const expr *index[2];
  ir_value *weight[2];
} neighbors;

static neighbors find_neighbors(node *n, const sampling *s, const expr *sample, const expr *size) {
  ir_value *offset = times(n, shifted(n, real_of(n, sample), 0.5), s->extent);
  ir_value *place = plus(n, s->start, over(n, offset, real_of(n, s->count)));
  ir_value *is_outside =
      build_binary(n->b, OP_ORI, is_below(n, place, -1), build_cmpf(n->b, CMPF_OGT, place, real_of(n, size)));
  const expr *last = expr_add_int(size, -1), *low = index_of(n, place, last);
  place = build_binary(n->b, OP_MINIMUMF, clamped(n, place, 0, INFINITY), real_of(n, last));
  ir_value *past = minus(n, place, real_of(n, low)), *zero = scalar_like(n, place, 0);
  return (neighbors){{low, expr_min(expr_add_int(low, 1), last)},
                     {build_select(n->b, is_outside, zero, linear_weight(n, past)),
                      build_select(n->b, is_outside, zero, past)}};
}

/* In max mode the weighted corners compete, not their sum, as in ONNX's reference and ONNX Runtime. */
void import_roi_align(node *n) {
  value *x = n->inputs[0], *images = node_input(n, 2);
  dim_list shape =
      pooled_shape(n, 4, (int64_t[]){node_int(n, "output_height", 1), node_int(n, "output_width", 1)});
  node_expect_integers(n, images);
  node_expect_rank(n, images, 1, 1);
  size_require_equal(n, images->shape.at[0], shape.at[0], "the numbers of boxes and of batch indices");
  ir_opcode combiner =
      node_choice(n, "mode", (const char *const[]){"avg", "max", NULL}) ? OP_MAXIMUMF : OP_ADDF;

  dim_list point = begin_tensor(n, &shape), source = point, box = dims_of(point.at[0]);
  source.at[0] = build_checked_index(n->b, value_load(n, images, &box), x->shape.at[0]);
  sampling samples[2];
  for (int axis = 0; axis < 2; axis++) samples[axis] = sample_bin(n, &shape, &point, axis);
  ir_value *total = build_identity(n->b, combiner, samples[0].start->type);
  neighbors around[2];
  for (int axis = 0; axis < 2; axis++) {
    const expr *sample = begin_loop(n->b, size_of(n, 0), samples[axis].count, 1, &total, 1);
    around[axis] = find_neighbors(n, &samples[axis], sample, x->shape.at[2 + axis]);
  }
  for (int corner = 0; corner < 4; corner++) {
    source.at[2] = around[0].index[corner / 2];
    source.at[3] = around[1].index[corner % 2];
    ir_value *weight = times(n, around[0].weight[corner / 2], around[1].weight[corner % 2]);
    total = build_binary(n->b, combiner, total, times(n, weight, value_load(n, x, &source)));
  }
  for (int axis = 0; axis < 2; axis++) end_loop(n->b, &total, 1);
  ir_value *count = real_of(n, expr_mul(samples[0].count, samples[1].count));
  if (combiner == OP_ADDF) total = over(n, total, count);
  n->outputs[0] = end_tensor(n, x->dtype, build_select(n->b, is_above(n, count, 0), total, count));
}

static ir_value *round_half_away(node *n, ir_value *x) {
  ir_value *size = apply(n, OP_FLOOR, shifted(n, apply(n, OP_ABSF, x), 0.5));
  return build_select(n->b, is_below(n, x, 0), apply(n, OP_NEGF, size), size);
}

void import_max_roi_pool(node *n) {
  value *x = n->inputs[0];
  int_list bins = node_ints(n, "pooled_shape");
  if (bins.count != 2) node_fail(n, "pooled_shape needs 2 items");
  dim_list shape = pooled_shape(n, 5, bins.at), point = begin_tensor(n, &shape), source = point;
  ir_value *image = value_load(n, n->inputs[1], &(dim_list){2, {point.at[0], size_of(n, 0)}});
  source.at[0] = build_checked_index(n->b, scalar_convert(n, image, x->dtype, ONNX_INT64), x->shape.at[0]);
  const expr *begin[2], *end[2];
  ir_value *has_pixels = NULL;
  for (int axis = 0; axis < 2; axis++) {
    ir_value *start = round_half_away(n, load_coordinate(n, &point, 2 - axis));
    ir_value *size = minus(n, round_half_away(n, load_coordinate(n, &point, 4 - axis)), start);
    ir_value *extent = over(n, clamped(n, shifted(n, size, 1), 1, INFINITY), real_of(n, shape.at[2 + axis]));
    ir_value *bin = real_of(n, point.at[2 + axis]);
    begin[axis] =
        index_of(n, plus(n, start, apply(n, OP_FLOOR, times(n, bin, extent))), x->shape.at[2 + axis]);
    end[axis] = index_of(n, plus(n, start, apply(n, OP_CEIL, times(n, shifted(n, bin, 1), extent))),
                         x->shape.at[2 + axis]);
    has_pixels = build_and(n->b, has_pixels, build_less(n->b, begin[axis], end[axis]));
  }
  ir_value *peak = scalar_like(n, image, -INFINITY);
  for (int axis = 0; axis < 2; axis++)
    source.at[2 + axis] = begin_loop(n->b, begin[axis], end[axis], 1, &peak, 1);
  peak = build_binary(n->b, OP_MAXIMUMF, peak, value_load(n, x, &source));
  for (int axis = 0; axis < 2; axis++) end_loop(n->b, &peak, 1);
  n->outputs[0] = end_tensor(n, x->dtype, build_select(n->b, has_pixels, peak, scalar_like(n, peak, 0)));
}
