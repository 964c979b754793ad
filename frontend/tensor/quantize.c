#include "frontend/tensor/quantize.h"

#include "frontend/tensor/fold.h"
#include "frontend/tensor/movement.h"
#include "frontend/tensor/products.h"

#include <math.h>
#include <string.h>

/* The scales or the zero points of a tensor of `shape`. */
typedef struct parameter {
  value *values, *blocks;
  int axis;
  int64_t block_size;
  const dim_list *shape;
  dim_list extents; /* which the values broadcast to */
} parameter;

static parameter spread(builder *t, value *values, const quantization *q, const dim_list *shape) {
  parameter p = {values, q->blocks, 0, q->block_size, shape, *shape};
  if (!values || value_count(t, values) == 1) return p;
  if (p.block_size > 0 || values->shape.count == 1) p.axis = checked_axis(t, q->axis, shape->count);
  if (p.block_size > 0) p.extents.at[p.axis] = expr_ceil_div_int(shape->at[p.axis], p.block_size);
  if (p.block_size <= 0 && values->shape.count == 1) p.extents = dims_of(shape->at[p.axis]);
  shape_require_broadcast(t, &values->shape, &p.extents);
  if (p.block_size > 0) value_expect_rank(t, values, shape->count);
  return p;
}

static ir_value *load_parameter(builder *t, const parameter *p, const dim_list *point, data_type dtype) {
  if (!p->values) return scalar_constant(t, dtype, 0);
  if (value_count(t, p->values) == 1)
    return scalar_convert(t, value_load_single(t, p->values), p->values->dtype, dtype);
  dim_list along = dims_of(point->at[p->axis]), source = p->values->shape.count == 1 ? along : *point;
  if (p->block_size > 0)
    source.at[p->axis] = p->blocks ? load_index(t, p->blocks, &along, p->extents.at[p->axis], p->shape)
                                   : expr_div_int(along.at[0], p->block_size);
  return value_load_broadcast_as(t, p->values, &p->extents, &source, dtype);
}

/* The zero points of narrow floats are nearly always 0, and given only to name the type. */
static value *effective_zero(builder *t, value *zero) {
  if (!zero || !zero->data || !dtype_is_coded(zero->dtype) || zero->dtype == DTYPE_E8M0) return zero;
  for (int64_t i = 0, count = value_count(t, zero); i < count; i++)
    if (zero->data[i]) return zero;
  return NULL;
}

static ir_value *load_less_zero(builder *t, value *x, const parameter *zero, const dim_list *point,
                                data_type dtype) {
  ir_value *element = value_load_as(t, x, point, dtype);
  if (!zero->values && dtype_is_float(dtype)) return element;
  return scalar_combine(t, COMBINE_SUB, dtype, element, load_parameter(t, zero, point, dtype));
}

/* The conversion saturates. */
static ir_value *to_integer(builder *t, ir_value *steps, ir_value *zero, data_type to) {
  if (dtype_is_float(to) || dtype_is_coded(to) || to == DTYPE_BOOL)
    op_refuse(t, "quantizing to %s is not supported", dtype_name(to));
  ir_value *x = plus(t, apply(t, OP_ROUNDEVEN, steps), zero);
  if (!dtype_is_narrow(to)) return scalar_convert(t, x, DTYPE_F32, to);
  const int least = dtype_is_unsigned(to) ? 0 : -(1 << (dtype_bits(to) - 1));
  x = scalar_convert(t, x, DTYPE_F32, least ? DTYPE_I8 : DTYPE_U8);
  if (least) x = scalar_combine(t, COMBINE_MAX, to, x, scalar_like(t, x, least));
  return scalar_combine(t, COMBINE_MIN, to, x, scalar_like(t, x, least + (1 << dtype_bits(to)) - 1));
}

value *value_quantized(builder *t, value *x, quantization q, data_type to, data_type precision,
                       float_rounding rounding) {
  parameter scale = spread(t, q.scale, &q, &x->shape),
            zero = spread(t, effective_zero(t, q.zero), &q, &x->shape);
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *element = value_load_as(t, x, &point, DTYPE_F32);
  ir_value *steps = over(t, element, load_parameter(t, &scale, &point, DTYPE_F32));
  steps = scalar_widen(t, scalar_convert(t, steps, DTYPE_F32, precision));
  if (q.rounds_with_zero) {
    steps = plus(t, steps, load_parameter(t, &zero, &point, DTYPE_F32));
    zero.values = NULL;
  }
  if (!dtype_is_coded(to))
    return end_tensor(t, to, to_integer(t, steps, load_parameter(t, &zero, &point, DTYPE_F32), to));
  if (zero.values) steps = plus(t, steps, load_parameter(t, &zero, &point, DTYPE_F32));
  return end_tensor(t, to, encode_float(t, steps, to, rounding));
}

value *value_dequantized(builder *t, value *x, quantization q, data_type to) {
  if (dtype_widened(to) != DTYPE_F32) op_refuse(t, "dequantizing to %s is not supported", dtype_name(to));
  parameter scale = spread(t, q.scale, &q, &x->shape),
            zero = spread(t, effective_zero(t, q.zero), &q, &x->shape);
  bool has_fractions = dtype_is_coded(x->dtype) || (q.zero && dtype_is_float(q.zero->dtype));
  data_type working = has_fractions ? DTYPE_F32 : DTYPE_I32;
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *steps = scalar_convert(t, load_less_zero(t, x, &zero, &point, working), working, DTYPE_F32);
  return end_tensor(t, to, times(t, steps, load_parameter(t, &scale, &point, DTYPE_F32)));
}

/* In elements. A search of one piece is not worth sharing among threads. */
enum { SHORTEST_ROW = 64, PIECE = 4096, ENOUGH_ROWS = 64 };

static const ir_opcode extremes[] = {OP_MINIMUMF, OP_MAXIMUMF};

/* The least and the greatest of each row, where a row takes the last few axes. Rows that are long or few are
 * cut into pieces along their first axis. The last piece overlaps the one before it, so none is short. */
static void find_partial_extremes(builder *t, value *x, value **out_extremes) {
  int cut = x->shape.count - 1;
  const expr *inner = size_of(t, 1);
  if (cut > 2 && !expr_is_constant(x->shape.at[cut]))
    inner = x->shape.at[cut--]; /* an image's lines are short */
  while (cut > 0 && expr_mul(inner, x->shape.at[cut])->max < SHORTEST_ROW)
    inner = expr_mul(inner, x->shape.at[cut--]);
  dim_list rows = dims_slice(&x->shape, 0, cut), row = dims_slice(&x->shape, cut, x->shape.count);
  const expr *axis = row.at[0], *length = expr_mul(inner, axis);
  const int64_t line = expr_is_constant(inner) ? inner->max : expr_estimate(inner);
  const int64_t step = line > PIECE ? 1 : PIECE / (line > 0 ? line : 1);
  bool is_cut = length->min > PIECE || (length->max > PIECE && size_product(t, &rows)->max < ENOUGH_ROWS);
  if (is_cut) {
    dims_append(t, &rows, expr_ceil_div_int(axis, step));
    row.at[0] = expr_min_int(axis, step);
  }
  dim_list point = begin_tensor(t, &rows);
  for (int i = 0; i < 2; i++) {
    dim_list within = begin_reduction(t, extremes[i], &row);
    if (is_cut)
      within.at[0] =
          expr_add(within.at[0], expr_min(expr_mul_int(point.at[cut], step), expr_sub(axis, row.at[0])));
    dim_list source = dims_concat(t, dims_slice(&point, 0, cut), &within);
    ir_value *found = end_region_yielding(t->b, value_load(t, x, &source));
    update_target target = update_fresh(t, x->dtype, &rows);
    update_store(t, target, &point, found);
    out_extremes[i] = target.result;
  }
  end_region(t->b);
}

quantization quantization_of_range(builder *t, value *x) {
  if (x->dtype != DTYPE_F32) op_refuse(t, "it does not take %s", dtype_name(x->dtype));
  value *searched[] = {x, x};
  if (size_product(t, &x->shape)->max > PIECE) find_partial_extremes(t, x, searched);
  const dim_list scalar = {0};
  begin_tensor(t, &scalar);
  ir_value *found[2];
  for (int i = 0; i < 2; i++) {
    dim_list point = begin_reduction(t, extremes[i], &searched[i]->shape);
    found[i] = end_region_yielding(t->b, value_load(t, searched[i], &point));
  }
  ir_value *high = clamped(t, found[1], 0, INFINITY),
           *range = minus(t, high, clamped(t, found[0], -INFINITY, 0));
  ir_value *step = over(t, range, scalar_like(t, range, UINT8_MAX));
  ir_value *is_all_zero = build_cmpf(t->b, CMPF_OEQ, range, scalar_like(t, range, 0)); /* a NaN stays one */
  step = build_select(t->b, is_all_zero, scalar_like(t, step, 1), step);
  ir_value *depth = over(t, apply(t, OP_NEGF, found[0]), step);
  update_target scale = update_fresh(t, DTYPE_F32, &scalar), zero = update_fresh(t, DTYPE_U8, &scalar);
  update_store(t, scale, &scalar, step);
  update_store(t, zero, &scalar, to_integer(t, depth, scalar_like(t, depth, 0), DTYPE_U8));
  end_region(t->b);
  return (quantization){.scale = scale.result, .zero = zero.result};
}

value *value_less_zero_points(builder *t, value *x, quantization q) {
  value_expect_integers(t, x);
  parameter zero = spread(t, q.zero, &q, &x->shape);
  dim_list point = begin_tensor(t, &x->shape);
  return end_tensor(t, DTYPE_I32, load_less_zero(t, x, &zero, &point, DTYPE_I32));
}

value *value_rescaled(builder *t, value *sums, double factor, quantization lhs, quantization rhs,
                      quantization result, data_type to) {
  const dim_list *shape = &sums->shape;
  parameter lhs_scale = spread(t, lhs.scale, &lhs, shape), rhs_scale = spread(t, rhs.scale, &rhs, shape);
  parameter scale = spread(t, result.scale, &result, shape), zero = spread(t, result.zero, &result, shape);
  dim_list point = begin_tensor(t, shape);
  ir_value *step = scaled(t, load_parameter(t, &lhs_scale, &point, DTYPE_F32), factor);
  step = times(t, step, load_parameter(t, &rhs_scale, &point, DTYPE_F32));
  if (result.scale) step = over(t, step, load_parameter(t, &scale, &point, DTYPE_F32));
  ir_value *y = times(t, value_load_as(t, sums, &point, DTYPE_F32), step);
  if (!result.scale) return end_wide_tensor(t, to, y);
  return end_tensor(t, to, to_integer(t, y, load_parameter(t, &zero, &point, DTYPE_F32), to));
}

value *compute_quantized_matmul(builder *t, value *x, quantization lhs, value *weights, quantization rhs,
                                data_type to) {
  rhs.axis = -1;
  x = value_less_zero_points(t, x, (quantization){.zero = lhs.zero, .axis = -2});
  value *sums = compute_matmul(t, x, value_less_zero_points(t, weights, rhs));
  return value_rescaled(t, sums, 1, lhs, rhs, (quantization){0}, to);
}

value *compute_dynamic_matmul(builder *t, value *x, value *weights, quantization rhs, data_type to) {
  quantization lhs = quantization_of_range(t, x);
  x = value_quantized(t, x, lhs, DTYPE_U8, DTYPE_F32, (float_rounding){0});
  return compute_quantized_matmul(t, x, lhs, weights, rhs, to);
}

static value *unpacked_constant(builder *t, const value *bytes, data_type to, const dim_list *shape) {
  const size_t width = (size_t)bytes->shape.at[shape->count - 1]->constant,
               length = (size_t)shape->at[shape->count - 1]->constant,
               rows = (size_t)value_count(t, bytes) / width;
  const size_t key[] = {(uintptr_t)bytes->data, rows, width, length, to};
  value *matrix = map_get_bytes(&t->facts->unpacked, key, sizeof key);
  if (matrix) return value_reshaped(t, matrix, shape);
  uint8_t *data = to == DTYPE_U8 && length == width ? NULL : arena_alloc(t->pool, rows, length);
  for (size_t i = 0; data && i < rows; i++)
    if (to == DTYPE_U8)
      memcpy(data + i * length, bytes->data + i * width, length);
    else
      unpack_elements(to, bytes->data + i * width, length, data + i * length);
  matrix = value_of_constant(
      t, &(host_tensor){
             "", to, 2, {(int64_t)rows, (int64_t)length}, {data ? data : bytes->data, rows * length}});
  map_put_bytes(&t->facts->unpacked, key, sizeof key, matrix);
  return value_reshaped(t, matrix, shape);
}

value *value_unpacked(builder *t, value *bytes, data_type to, const expr *length) {
  const int last = bytes->shape.count - 1, bits = dtype_bits(to), per_byte = 8 / bits;
  if (bytes->dtype != DTYPE_U8) op_fail(t, "packed elements are %s, not uint8", dtype_name(bytes->dtype));
  size_require(t, expr_sub(expr_mul_int(bytes->shape.at[last], per_byte), length),
               "a packed row is too short");
  dim_list shape = bytes->shape;
  shape.at[last] = length;
  if (value_count(t, bytes) > 0 && expr_is_constant(length) && fold_with_interpreter(t, bytes))
    return unpacked_constant(t, bytes, to, &shape);
  dim_list point = begin_tensor(t, &shape), source = point;
  source.at[last] = expr_div_int(point.at[last], per_byte);
  ir_value *x = value_load(t, bytes, &source);
  if (to == DTYPE_U8) return end_tensor(t, to, x);
  const expr *shift = expr_mul_int(expr_mod(point.at[last], size_of(t, per_byte)), bits);
  x = build_binary(t->b, OP_SHRUI, x, scalar_of_index(t, shift, DTYPE_U8));
  return end_tensor(t, to, scalar_convert(t, x, DTYPE_U8, to));
}
