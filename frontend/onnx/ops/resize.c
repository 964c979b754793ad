/* Resize and Upsample, one axis at a time. A small map gives each output position its place on the input's
 * axis and another its weights, so the large map only gathers and sums. */
#include "frontend/onnx/node.h"

#include <float.h>
#include <math.h>

enum { MAX_SCALE = 1 << 20, FRACTION_BITS = FLT_MANT_DIG - 1 };

typedef enum { MODE_NEAREST, MODE_LINEAR, MODE_CUBIC } resize_mode;
typedef enum { ROUND_PREFER_FLOOR, ROUND_PREFER_CEIL, ROUND_FLOOR, ROUND_CEIL } nearest_mode;
typedef enum {
  PLACE_HALF_PIXEL,
  PLACE_SYMMETRIC,
  PLACE_PYTORCH,
  PLACE_ALIGN_CORNERS,
  PLACE_ASYMMETRIC,
  PLACE_TF_NEAREST,
  PLACE_CROP
} placement;

typedef struct resize {
  resize_mode mode;
  nearest_mode rounding;
  placement placement;
  bool antialiases, excludes_outside;
  double cubic_a, extrapolation;
  value *roi; /* with PLACE_CROP */
  int axis_count;
} resize;

typedef struct resized_axis {
  int axis, position; /* in the tensor, and among the resized axes */
  const expr *from, *to;
  double scale;  /* 0 where it is to / from, or in `scales` */
  value *scales; /* where only the run knows it: one for each position, or a scalar for all */
  bool is_read_back;
} resized_axis;

static ir_value *real_size(builder *t, const expr *size) { return scalar_of_index(t, size, DTYPE_F32); }

/* NULL where it is to / from. */
static ir_value *load_scale(builder *t, const resized_axis *a) {
  if (!a->scales) return a->scale ? scalar_constant(t, DTYPE_F32, a->scale) : NULL;
  return scalar_convert(t, list_load(t, a->scales, a->scales->shape.count ? a->position : 0),
                        a->scales->dtype, DTYPE_F32);
}

/* x / scale. Multiplying first keeps a place that lies exactly on or between two inputs exact. */
static ir_value *unscaled(builder *t, const resized_axis *a, ir_value *x) {
  ir_value *scale = load_scale(t, a);
  if (scale) return over(t, x, scale);
  x = times(t, x, real_size(t, a->from));
  return over(t, x, real_size(t, a->to));
}

static ir_value *unless_single(builder *t, const resized_axis *a, ir_value *place, ir_value *single) {
  return build_select(t->b, build_less(t->b, size_of(t, 1), a->to), place, single);
}

/* Spreads the output's positions evenly from 0 to `span`. */
static ir_value *spread_over(builder *t, const resized_axis *a, ir_value *position, ir_value *span) {
  ir_value *product = times(t, position, span);
  return over(t, product, real_size(t, expr_add_int(a->to, -1)));
}

static ir_value *load_roi(builder *t, const resize *r, int position) {
  dim_list point = dims_of(size_of(t, position));
  return value_load_as(t, r->roi, &point, DTYPE_F32);
}

static ir_value *place_of(builder *t, const resize *r, const resized_axis *a, ir_value *position) {
  ir_value *last = real_size(t, expr_add_int(a->from, -1)), *zero = scalar_like(t, position, 0);
  if (r->placement == PLACE_ASYMMETRIC) return unscaled(t, a, position);
  if (r->placement == PLACE_ALIGN_CORNERS)
    return unless_single(t, a, spread_over(t, a, position, last), zero);
  if (r->placement == PLACE_CROP) {
    ir_value *start = times(t, load_roi(t, r, a->position), last);
    ir_value *span = minus(t, times(t, load_roi(t, r, r->axis_count + a->position), last), start);
    ir_value *offset = spread_over(t, a, position, span);
    return plus(t, start, unless_single(t, a, offset, scaled(t, span, 0.5)));
  }
  ir_value *center = unscaled(t, a, shifted(t, position, 0.5)), *place = shifted(t, center, -0.5);
  if (r->placement == PLACE_TF_NEAREST) return center;
  if (r->placement == PLACE_PYTORCH) return unless_single(t, a, place, zero);
  if (r->placement != PLACE_SYMMETRIC) return place;
  ir_value *covered = unscaled(t, a, real_size(t, a->to));
  return plus(t, place, scaled(t, minus(t, real_size(t, a->from), covered), 0.5));
}

static ir_value *round_place(builder *t, node *n, const resize *r, const resized_axis *a, ir_value *place) {
  if (r->mode != MODE_NEAREST) return apply(t, OP_FLOOR, place);
  if (r->rounding == ROUND_PREFER_FLOOR) return apply(t, OP_CEIL, shifted(t, place, -0.5));
  if (r->rounding == ROUND_PREFER_CEIL) return apply(t, OP_FLOOR, shifted(t, place, 0.5));
  ir_value *rounded = apply(t, r->rounding == ROUND_CEIL ? OP_CEIL : OP_FLOOR, place);
  if (n->opset >= 11) return rounded;
  ir_value *shrinks = is_below(t, load_scale(t, a), 1);
  return build_select(t->b, shrinks, apply(t, OP_CEIL, place), rounded);
}

/* How many inputs on each side of a place have a weight. Antialiasing widens the filter as it shrinks. */
static const expr *filter_radius(builder *t, const resize *r, const resized_axis *a) {
  int64_t radius = r->mode == MODE_CUBIC ? 2 : 1;
  if (!r->antialiases || a->scale >= 1) return size_of(t, radius);
  if (a->scale) return size_of(t, (int64_t)fmin(ceil((double)radius / a->scale), INT32_MAX));
  /* The size may have been rounded up from its scale, by a half at most. */
  const expr *halves = expr_add_int(expr_mul_int(a->to, 2), a->scales ? -1 : 0);
  return expr_max_int(expr_ceil_div(expr_mul_int(a->from, 2 * radius), expr_max_int(halves, 1)), radius);
}

static value *compute_weights(builder *t, const resize *r, const resized_axis *a, value *places) {
  const expr *radius = filter_radius(t, r, a);
  dim_list shape = {2, {a->to, expr_mul_int(radius, 2)}}, point = begin_tensor(t, &shape);
  ir_value *place = value_load(t, places, &point), *below = apply(t, OP_FLOOR, place);
  ir_value *tap = plus(t, below, real_size(t, expr_add_int(expr_sub(point.at[1], radius), 1)));
  ir_value *distance = apply(t, OP_ABSF, minus(t, tap, place)), *one = scalar_like(t, place, 1);
  if (r->antialiases) distance = over(t, distance, clamped(t, unscaled(t, a, one), 1, INFINITY));
  ir_value *weight =
      r->mode == MODE_CUBIC ? cubic_weight(t, distance, r->cubic_a) : linear_weight(t, distance);
  if (r->excludes_outside) {
    ir_value *is_inside = scalar_less(t, DTYPE_F32, tap, real_size(t, a->from));
    is_inside = build_and(t->b, is_inside, is_above(t, tap, -1));
    weight = build_select(t->b, is_inside, weight, scalar_like(t, weight, 0));
  }
  value *weights = end_tensor(t, DTYPE_F32, weight);
  if (!r->antialiases && !r->excludes_outside) return weights;
  value *totals = compute_statistic(t, weights, (statistic){.axes = axis_range(1, 2)});
  point = begin_tensor(t, &shape);
  weight = value_load(t, weights, &point);
  return end_tensor(t, DTYPE_F32, over(t, weight, load_statistic(t, totals, &point)));
}

static const expr *within_axis(const resized_axis *a, const expr *tap) {
  return expr_max_int(expr_min(tap, expr_add_int(a->from, -1)), 0);
}

static ir_value *load_tap(builder *t, value *x, const resized_axis *a, const dim_list *point,
                          const expr *tap) {
  dim_list source = *point;
  source.at[a->axis] = tap;
  return value_load(t, x, &source);
}

static ir_value *interpolate(builder *t, value *x, const resized_axis *a, const dim_list *point,
                             const expr *below, value *weights) {
  dim_list taps = dims_of(weights->shape.at[1]);
  const expr *first = expr_add_int(expr_sub(below, expr_div_int(taps.at[0], 2)), 1);
  bool is_unrolled = expr_is(taps.at[0], 2) || expr_is(taps.at[0], 4);
  ir_value *sum = NULL;
  for (int64_t i = 0; i < (is_unrolled ? taps.at[0]->constant : 1); i++) {
    const expr *tap = is_unrolled ? size_of(t, i) : begin_reduction(t, OP_ADDF, &taps).at[0];
    ir_value *element = load_tap(t, x, a, point, within_axis(a, expr_add(first, tap)));
    ir_value *weight = value_load(t, weights, &(dim_list){2, {point->at[a->axis], tap}});
    ir_value *term = times(t, element, build_float_cast(t->b, weight, element->type->element));
    sum = sum ? plus(t, sum, term) : term;
  }
  return is_unrolled ? sum : end_region_yielding(t->b, sum);
}

static ir_value *is_unchanged(builder *t, const resized_axis *a) {
  ir_value *scale = load_scale(t, a);
  if (scale) return scalar_equal(t, scale, scalar_like(t, scale, 1));
  return build_less(t->b, expr_max(expr_sub(a->to, a->from), expr_sub(a->from, a->to)), size_of(t, 1));
}

/* Most axes whose size is read back turn out unchanged, and must not mix in a neighbour's NaN. */
static ir_value *interpolate_if_changed(builder *t, value *x, const resized_axis *a, const dim_list *point,
                                        const expr *below, value *weights) {
  begin_if(t->b, is_unchanged(t, a));
  ir_value *same = load_tap(t, x, a, point, within_axis(a, point->at[a->axis]));
  begin_else(t->b, &same, 1);
  return end_region_yielding(t->b, interpolate(t, x, a, point, below, weights));
}

/* Whether enlarging by a whole factor repeats each sample that often. Centres then never tie. */
static bool takes_covering_sample(const resize *r) {
  if (r->placement == PLACE_ASYMMETRIC) return r->rounding == ROUND_FLOOR;
  return (r->placement == PLACE_HALF_PIXEL || r->placement == PLACE_SYMMETRIC ||
          r->placement == PLACE_PYTORCH) &&
         (r->rounding == ROUND_PREFER_FLOOR || r->rounding == ROUND_PREFER_CEIL);
}

static value *resize_axis(builder *t, node *n, const resize *r, const resized_axis *a, value *x) {
  dim_list shape = x->shape, length = dims_of(a->to);
  shape.at[a->axis] = a->to;
  size_require_elements(t, a->from, &shape, "an empty axis cannot be resized");
  const expr *factor = expr_div(a->to, a->from);
  bool repeats = r->mode == MODE_NEAREST && takes_covering_sample(r) && expr_is_constant(factor) &&
                 expr_mul(factor, a->from) == a->to && a->scale == floor(a->scale) && !a->scales;
  if (repeats) {
    dim_list source = begin_tensor(t, &shape);
    source.at[a->axis] = expr_div(source.at[a->axis], factor);
    return end_view(t, x, &source);
  }
  dim_list position = begin_tensor(t, &length);
  value *places = end_tensor(t, DTYPE_F32, place_of(t, r, a, real_size(t, position.at[0])));
  position = begin_tensor(t, &length);
  ir_value *rounded = round_place(t, n, r, a, value_load(t, places, &position));
  rounded = scalar_convert(t, rounded, DTYPE_F32, DTYPE_I32);
  if (r->mode == MODE_NEAREST)
    rounded = scalar_of_index(t, within_axis(a, scalar_to_index(t, rounded)), DTYPE_I32);
  value *anchors = end_tensor(t, DTYPE_I32, rounded);
  value *weights = r->mode == MODE_NEAREST ? NULL : compute_weights(t, r, a, places);

  dim_list point = begin_tensor(t, &shape);
  position = dims_of(point.at[a->axis]);
  const expr *anchor = scalar_to_index(t, value_load(t, anchors, &position));
  ir_value *y = !weights ? load_tap(t, x, a, &point, anchor)
                : a->is_read_back && r->placement != PLACE_CROP && r->placement != PLACE_TF_NEAREST
                    ? interpolate_if_changed(t, x, a, &point, anchor, weights)
                    : interpolate(t, x, a, &point, anchor, weights);
  if (r->placement == PLACE_CROP) {
    ir_value *place = value_load(t, places, &position), *is_before = is_below(t, place, 0);
    ir_value *is_after = scalar_less(t, DTYPE_F32, real_size(t, expr_add_int(a->from, -1)), place);
    ir_value *is_outside = build_binary(t->b, OP_ORI, is_before, is_after);
    y = build_select(t->b, is_outside, scalar_like(t, y, r->extrapolation), y);
  }
  return end_tensor(t, x->dtype, y);
}

/* floor(size * scale), with no rounding: a float is a whole number over a power of two. */
static const expr *scaled_size(builder *t, const expr *size, double scale) {
  if (!(scale > 0 && scale < MAX_SCALE)) op_fail(t, "a scale of %g is out of range", scale);
  int shift = 0;
  for (scale = (float)scale; scale != floor(scale) && shift < 62; shift++) scale *= 2;
  return expr_div_int(expr_mul_int(size, (int64_t)scale), INT64_C(1) << shift);
}

/* The same in a kernel, from the bits of the scale, since not every device has doubles. */
static ir_value *floor_product(builder *t, const expr *size, ir_value *scale) {
  ir_value *bits = scalar_convert(t, build_cast(t->b, OP_BITCAST, scale, ELEMENT_I32), DTYPE_I32, DTYPE_I64);
  ir_value *digits = build_binary(t->b, OP_ANDI, bits, scalar_like(t, bits, (1 << FRACTION_BITS) - 1));
  digits = build_binary(t->b, OP_ORI, digits, scalar_like(t, bits, 1 << FRACTION_BITS));
  ir_value *exponent = build_binary(t->b, OP_SHRUI, bits, scalar_like(t, bits, FRACTION_BITS));
  ir_value *shift =
      build_binary(t->b, OP_SUBI, scalar_like(t, bits, FLT_MAX_EXP - 1 + FRACTION_BITS), exponent);
  ir_value *product = build_binary(t->b, OP_MULI, scalar_i64(t, size), digits);
  return build_binary(t->b, OP_SHRUI, product, build_binary(t->b, OP_MINSI, shift, scalar_like(t, bits, 63)));
}

static ir_value *round_product(builder *t, const expr *size, ir_value *scale) {
  return scalar_convert(t, shifted(t, times(t, real_size(t, size), scale), 0.5), DTYPE_F32, DTYPE_I64);
}

/* Reads back each size that is NULL: from * scale, rounded down or to the nearest. */
static void read_scaled_sizes(builder *t, resized_axis *axes, int count, bool rounds) {
  int unknown_count = 0;
  for (int i = 0; i < count; i++) unknown_count += !axes[i].to;
  if (!unknown_count) return;
  size_reader r = begin_sizes(t, unknown_count + 1);
  ir_value *are_valid = NULL;
  for (resized_axis *a = axes; a < axes + count; a++) {
    if (a->to) continue;
    ir_value *scale = load_scale(t, a);
    ir_value *is_valid = build_and(t->b, is_above(t, scale, rounds ? -1 : 0), is_below(t, scale, MAX_SCALE));
    scale = build_select(t->b, is_valid, scale, scalar_like(t, scale, 0));
    ir_value *size = (rounds ? round_product : floor_product)(t, a->from, scale);
    a->to = add_size(&r, size, arena_format(t->pool, "the new size of axis %d", a->axis), 0, INT64_MAX);
    a->is_read_back = true;
    are_valid = build_and(t->b, are_valid, is_valid);
  }
  const expr *is_valid =
      add_size(&r, scalar_convert(t, are_valid, DTYPE_BOOL, DTYPE_I64), "its scales", 0, 1);
  end_sizes(&r);
  size_require(t, expr_add_int(is_valid, -1), "a scale is out of range");
}

static void keep_dynamic_aspect_ratio(builder *t, resized_axis *axes, int count, bool is_not_smaller) {
  begin_tensor(t, &(dim_list){0});
  ir_value *scale = NULL;
  for (int i = 0; i < count; i++) {
    ir_value *to = real_size(t, axes[i].to),
             *ratio = over(t, to, real_size(t, expr_max_int(axes[i].from, 1)));
    scale = scale ? build_binary(t->b, is_not_smaller ? OP_MAXIMUMF : OP_MINIMUMF, scale, ratio) : ratio;
  }
  value *common = end_tensor(t, DTYPE_F32, scale);
  for (int i = 0; i < count; i++) axes[i].to = NULL, axes[i].scales = common;
  read_scaled_sizes(t, axes, count, true);
}

static void keep_aspect_ratio(builder *t, resized_axis *axes, int count, bool is_not_smaller) {
  double scale = is_not_smaller ? 0 : INFINITY;
  for (int i = 0; i < count; i++) {
    if (!expr_is_constant(axes[i].from) || !expr_is_constant(axes[i].to) || expr_is(axes[i].from, 0)) {
      keep_dynamic_aspect_ratio(t, axes, count, is_not_smaller);
      return;
    }
    scale =
        (is_not_smaller ? fmax : fmin)(scale, (double)axes[i].to->constant / (double)axes[i].from->constant);
  }
  for (int i = 0; i < count; i++) {
    axes[i].scale = scale;
    axes[i].to = size_of(t, (int64_t)fmin(floor(scale * (double)axes[i].from->constant + 0.5), 0x1p62));
  }
}

/* An empty tensor stands for an input that is left out. */
static value *nonempty_input(builder *t, node *n, int position) {
  value *v = node_optional_input(n, position);
  return v && value_count(t, v) ? v : NULL;
}

static value *read_scales(builder *t, node *n) {
  if (n->opset >= 9) return nonempty_input(t, n, n->opset < 11 ? 1 : 2);
  const onnx_attribute *given = node_attribute(n, "scales", ATTRIBUTE_FLOATS);
  if (!given) return NULL;
  byte_span data = {(const uint8_t *)given->floats.items, given->floats.count * sizeof(float)};
  return value_of_constant(t, &(host_tensor){"", DTYPE_F32, 1, {(int64_t)given->floats.count}, data});
}

/* Returns how many. */
static int read_axes(builder *t, node *n, resized_axis *out_axes) {
  const dim_list *shape = &n->inputs[0]->shape;
  value *scales = read_scales(t, n), *sizes = nonempty_input(t, n, 3);
  if (scales && sizes && value_count(t, scales) < 0) scales = NULL; /* it is empty in any valid run */
  if (scales && sizes && value_count(t, sizes) < 0) sizes = NULL;
  if (!scales == !sizes || (sizes && n->opset < 11)) op_fail(t, "it needs either scales or sizes");
  int_list listed = node_ints(n, "axes");
  node_axis_set(n, listed, shape->count);
  int count = listed.at ? listed.count : shape->count;
  value *list = node_list(n, scales ? scales : sizes, count);
  fold_with_interpreter(t, list);
  size_list wanted = sizes ? node_sizes(n, list) : (size_list){0};
  for (int i = 0; i < count; i++) {
    int axis = listed.at ? checked_axis(t, listed.at[i], shape->count) : i;
    resized_axis *a = &out_axes[i];
    symbolic given = fold_element(t, list, i);
    *a =
        (resized_axis){.axis = axis, .position = i, .from = shape->at[axis], .is_read_back = !given.is_known};
    if (sizes)
      a->to = size_require_valid(t, wanted.at[i]);
    else if (given.is_known && !given.numerator)
      a->to = scaled_size(t, a->from, a->scale = given.real);
    else
      a->scales = list;
  }
  read_scaled_sizes(t, out_axes, count, false);
  int policy = NODE_CHOICE(n, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller");
  if (policy && sizes) keep_aspect_ratio(t, out_axes, count, policy == 2);
  return count;
}

static resize read_modes(node *n) {
  static const char *const placements[] = {
      "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
  resize r = {.rounding = ROUND_FLOOR, .placement = PLACE_ASYMMETRIC};
  r.mode = NODE_CHOICE(n, "mode", "nearest", "linear", n->opset < 11 ? NULL : "cubic");
  if (n->opset < 11) return r;
  r.rounding = NODE_CHOICE(n, "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil");
  r.placement = node_choice(n, "coordinate_transformation_mode", placements);
  r.antialiases = node_int(n, "antialias", 0);
  r.excludes_outside = node_int(n, "exclude_outside", 0);
  r.cubic_a = node_real(n, "cubic_coeff_a", -0.75);
  r.extrapolation = node_real(n, "extrapolation_value", 0);
  return r;
}

value *import_resize(builder *t, node *n) {
  value *x = n->inputs[0];
  resize r = read_modes(n);
  data_type dtype = x->dtype;
  if (r.mode != MODE_NEAREST) x = value_converted(t, x, dtype_for_reals(dtype));
  resized_axis axes[MAX_RANK];
  r.axis_count = read_axes(t, n, axes);
  if (r.placement == PLACE_CROP) {
    r.roi = node_input(n, 1);
    value_expect_shape(t, r.roi, dims_of(size_of(t, 2 * (int64_t)r.axis_count)),
                       "the size of roi and twice the axes");
  }
  for (int i = r.axis_count - 1; i >= 0; i--) {
    bool stays = axes[i].from == axes[i].to && (axes[i].scale == 0 || axes[i].scale == 1);
    if (!stays || r.placement == PLACE_CROP) x = resize_axis(t, n, &r, &axes[i], x);
  }
  if (x->dtype == dtype) return x;
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *rounded = apply(t, OP_ROUNDEVEN, value_load(t, x, &point));
  return end_tensor(t, dtype, scalar_convert(t, rounded, x->dtype, dtype));
}
