/* Pooling over boxes, each cut into a fixed number of bins. Lists of two go down and then across. */
#include "frontend/onnx/node.h"

#include <math.h>

/* Only a box far larger than any image reaches this, and it must not make a run endless. */
enum { MAX_SAMPLES_PER_AXIS = 4096 };

static dim_list pooled_shape(builder *t, node *n, int columns, const int64_t *bins) {
  value *x = n->inputs[0], *boxes = node_input_alike(n, 1);
  value_expect_rank(t, x, 4);
  value_expect_rank(t, boxes, 2);
  size_require_equal(t, boxes->shape.at[1], size_of(t, columns), "the size of a box and its coordinates");
  if (bins[0] < 1 || bins[1] < 1) op_fail(t, "the numbers of bins must be positive");
  dim_list shape = {4, {boxes->shape.at[0], x->shape.at[1], size_of(t, bins[0]), size_of(t, bins[1])}};
  for (int axis = 0; axis < 4; axis++)
    if (axis != 1) size_require_elements(t, x->shape.at[axis], &shape, "there is no image to pool");
  return shape;
}

static ir_value *load_coordinate(builder *t, node *n, const dim_list *point, int column) {
  ir_value *given = value_load(t, n->inputs[1], &(dim_list){2, {point->at[0], size_of(t, column)}});
  return scaled(t, given, node_real(n, "spatial_scale", 1));
}

static ir_value *real_of(builder *t, node *n, const expr *index) {
  return scalar_of_index(t, index, dtype_widened(n->inputs[0]->dtype));
}

/* Rounds toward zero, and clamps to [0, most]. */
static const expr *index_of(builder *t, node *n, ir_value *real, const expr *most) {
  const expr *index = scalar_to_index(t, scalar_convert(t, real, n->inputs[0]->dtype, DTYPE_I32));
  return expr_min(expr_max_int(index, 0), most);
}

/* Evenly spaced samples along one axis of a bin. */
typedef struct sampling {
  ir_value *start, *extent;
  const expr *count;
} sampling;

static sampling sample_bin(builder *t, node *n, const dim_list *shape, const dim_list *point, int axis) {
  bool is_shifted = n->opset >= 16 &&
                    NODE_CHOICE(n, "coordinate_transformation_mode", "half_pixel", "output_half_pixel") == 0;
  ir_value *start = shifted(t, load_coordinate(t, n, point, 1 - axis), is_shifted ? -0.5 : 0);
  ir_value *size = minus(t, shifted(t, load_coordinate(t, n, point, 3 - axis), is_shifted ? -0.5 : 0), start);
  if (!is_shifted) size = clamped(t, size, 1, INFINITY);
  ir_value *extent = over(t, size, real_of(t, n, shape->at[2 + axis]));
  int64_t ratio = node_int(n, "sampling_ratio", 0);
  if (ratio > MAX_SAMPLES_PER_AXIS)
    op_refuse(t, "a sampling_ratio over %d is not supported", MAX_SAMPLES_PER_AXIS);
  return (sampling){plus(t, start, times(t, real_of(t, n, point->at[2 + axis]), extent)), extent,
                    ratio > 0 ? size_of(t, ratio)
                              : index_of(t, n, apply(t, OP_CEIL, extent), size_of(t, MAX_SAMPLES_PER_AXIS))};
}

/* The two pixels around a sample. Both weigh nothing where it lies over a pixel outside the image. */
typedef struct neighbors {
  const expr *index[2];
  ir_value *weight[2];
} neighbors;

static neighbors find_neighbors(builder *t, node *n, const sampling *s, const expr *sample,
                                const expr *size) {
  ir_value *offset = times(t, shifted(t, real_of(t, n, sample), 0.5), s->extent);
  ir_value *place = plus(t, s->start, over(t, offset, real_of(t, n, s->count)));
  ir_value *is_outside = build_binary(t->b, OP_ORI, is_below(t, place, -1),
                                      build_cmpf(t->b, CMPF_OGT, place, real_of(t, n, size)));
  const expr *last = expr_add_int(size, -1), *low = index_of(t, n, place, last);
  place = build_binary(t->b, OP_MINIMUMF, clamped(t, place, 0, INFINITY), real_of(t, n, last));
  ir_value *past = minus(t, place, real_of(t, n, low)), *zero = scalar_like(t, place, 0);
  return (neighbors){{low, expr_min(expr_add_int(low, 1), last)},
                     {build_select(t->b, is_outside, zero, linear_weight(t, past)),
                      build_select(t->b, is_outside, zero, past)}};
}

/* In max mode the weighted corners compete, not their sum, as in ONNX's reference and ONNX Runtime. */
value *import_roi_align(builder *t, node *n) {
  value *x = n->inputs[0], *images = node_input(n, 2);
  dim_list shape =
      pooled_shape(t, n, 4, (int64_t[]){node_int(n, "output_height", 1), node_int(n, "output_width", 1)});
  value_expect_integers(t, images);
  value_expect_shape(t, images, dims_of(shape.at[0]), "the numbers of boxes and of batch indices");
  ir_opcode combiner = NODE_CHOICE(n, "mode", "avg", "max") ? OP_MAXIMUMF : OP_ADDF;

  dim_list point = begin_tensor(t, &shape), source = point, box = dims_of(point.at[0]);
  source.at[0] = build_checked_index(t->b, value_load(t, images, &box), x->shape.at[0]);
  sampling samples[2];
  for (int axis = 0; axis < 2; axis++) samples[axis] = sample_bin(t, n, &shape, &point, axis);
  ir_value *total = build_identity(t->b, combiner, samples[0].start->type);
  neighbors around[2];
  for (int axis = 0; axis < 2; axis++) {
    const expr *sample = begin_loop(t->b, size_of(t, 0), samples[axis].count, 1, &total, 1);
    around[axis] = find_neighbors(t, n, &samples[axis], sample, x->shape.at[2 + axis]);
  }
  for (int corner = 0; corner < 4; corner++) {
    source.at[2] = around[0].index[corner / 2];
    source.at[3] = around[1].index[corner % 2];
    ir_value *weight = times(t, around[0].weight[corner / 2], around[1].weight[corner % 2]);
    total = build_binary(t->b, combiner, total, times(t, weight, value_load(t, x, &source)));
  }
  for (int axis = 0; axis < 2; axis++) end_loop(t->b, &total, 1);
  ir_value *count = real_of(t, n, expr_mul(samples[0].count, samples[1].count));
  if (combiner == OP_ADDF) total = over(t, total, count);
  return end_tensor(t, x->dtype, build_select(t->b, is_above(t, count, 0), total, count));
}

static ir_value *round_half_away(builder *t, ir_value *x) {
  ir_value *size = apply(t, OP_FLOOR, shifted(t, apply(t, OP_ABSF, x), 0.5));
  return build_select(t->b, is_below(t, x, 0), apply(t, OP_NEGF, size), size);
}

value *import_max_roi_pool(builder *t, node *n) {
  value *x = n->inputs[0];
  int_list bins = node_ints(n, "pooled_shape");
  if (bins.count != 2) op_fail(t, "pooled_shape needs 2 items");
  dim_list shape = pooled_shape(t, n, 5, bins.at), point = begin_tensor(t, &shape), source = point;
  ir_value *image = value_load(t, n->inputs[1], &(dim_list){2, {point.at[0], size_of(t, 0)}});
  source.at[0] = build_checked_index(t->b, scalar_convert(t, image, x->dtype, DTYPE_I64), x->shape.at[0]);
  const expr *begin[2], *end[2];
  ir_value *has_pixels = NULL;
  for (int axis = 0; axis < 2; axis++) {
    ir_value *start = round_half_away(t, load_coordinate(t, n, &point, 2 - axis));
    ir_value *size = minus(t, round_half_away(t, load_coordinate(t, n, &point, 4 - axis)), start);
    ir_value *extent =
        over(t, clamped(t, shifted(t, size, 1), 1, INFINITY), real_of(t, n, shape.at[2 + axis]));
    ir_value *bin = real_of(t, n, point.at[2 + axis]);
    begin[axis] =
        index_of(t, n, plus(t, start, apply(t, OP_FLOOR, times(t, bin, extent))), x->shape.at[2 + axis]);
    end[axis] = index_of(t, n, plus(t, start, apply(t, OP_CEIL, times(t, shifted(t, bin, 1), extent))),
                         x->shape.at[2 + axis]);
    has_pixels = build_and(t->b, has_pixels, build_less(t->b, begin[axis], end[axis]));
  }
  ir_value *peak = scalar_like(t, image, -INFINITY);
  for (int axis = 0; axis < 2; axis++)
    source.at[2 + axis] = begin_loop(t->b, begin[axis], end[axis], 1, &peak, 1);
  peak = build_binary(t->b, OP_MAXIMUMF, peak, value_load(t, x, &source));
  for (int axis = 0; axis < 2; axis++) end_loop(t->b, &peak, 1);
  return end_tensor(t, x->dtype, build_select(t->b, has_pixels, peak, scalar_like(t, peak, 0)));
}
