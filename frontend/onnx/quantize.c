#include "frontend/onnx/quantize.h"

#include "frontend/onnx/fold.h"
#include "frontend/onnx/ops/gathers.h"
#include "frontend/onnx/ops/update.h"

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

static parameter spread(node *n, value *values, const quantization *q, const dim_list *shape) {
  parameter p = {values, q->blocks, 0, q->block_size, shape, *shape};
  if (!values || value_count(n, values) == 1) return p;
  if (p.block_size > 0 || values->shape.count == 1) p.axis = node_axis(n, q->axis, shape->count);
  if (p.block_size > 0) p.extents.at[p.axis] = expr_ceil_div_int(shape->at[p.axis], p.block_size);
  if (p.block_size <= 0 && values->shape.count == 1) p.extents = dims_of(shape->at[p.axis]);
  shape_require_broadcast(n, &values->shape, &p.extents);
  if (p.block_size > 0) node_expect_rank(n, values, shape->count, shape->count);
  return p;
}

static ir_value *load_parameter(node *n, const parameter *p, const dim_list *point, onnx_dtype dtype) {
  if (!p->values) return scalar_constant(n, dtype, 0);
  if (value_count(n, p->values) == 1)
    return scalar_convert(n, value_load_single(n, p->values), p->values->dtype, dtype);
  dim_list along = dims_of(point->at[p->axis]), source = p->values->shape.count == 1 ? along : *point;
  if (p->block_size > 0)
    source.at[p->axis] = p->blocks ? load_index(n, p->blocks, &along, p->extents.at[p->axis], p->shape)
                                   : expr_div_int(along.at[0], p->block_size);
  return scalar_convert(n, value_load_broadcast(n, p->values, &p->extents, &source), p->values->dtype, dtype);
}

static ir_value *load_as(node *n, value *x, const dim_list *point, onnx_dtype dtype) {
  return scalar_convert(n, value_load(n, x, point), x->dtype, dtype);
}

/* The zero points of narrow floats are nearly always 0, and given only to name the type. */
static value *effective_zero(node *n, value *zero) {
  if (!zero || !zero->data || !dtype_is_coded(zero->dtype) || zero->dtype == ONNX_E8M0) return zero;
  for (int64_t i = 0, count = value_count(n, zero); i < count; i++)
    if (zero->data[i]) return zero;
  return NULL;
}

static ir_value *load_less_zero(node *n, value *x, const parameter *zero, const dim_list *point,
                                onnx_dtype dtype) {
  ir_value *element = load_as(n, x, point, dtype);
  if (!zero->values && dtype_is_float(dtype)) return element;
  return scalar_combine(n, COMBINE_SUB, dtype, element, load_parameter(n, zero, point, dtype));
}

/* The conversion saturates. */
static ir_value *to_integer(node *n, ir_value *steps, ir_value *zero, onnx_dtype to) {
  if (dtype_is_float(to) || dtype_is_coded(to) || to == ONNX_BOOL)
    node_refuse(n, "quantizing to %s is not supported", onnx_dtype_name(to));
  ir_value *x = plus(n, apply(n, OP_ROUNDEVEN, steps), zero);
  if (!dtype_is_narrow(to)) return scalar_convert(n, x, ONNX_FLOAT, to);
  const int least = dtype_is_unsigned(to) ? 0 : -(1 << (dtype_bits(to) - 1));
  x = scalar_convert(n, x, ONNX_FLOAT, least ? ONNX_INT8 : ONNX_UINT8);
  if (least) x = scalar_combine(n, COMBINE_MAX, to, x, scalar_like(n, x, least));
  return scalar_combine(n, COMBINE_MIN, to, x, scalar_like(n, x, least + (1 << dtype_bits(to)) - 1));
}

value *value_quantized(node *n, value *x, quantization q, onnx_dtype to, onnx_dtype precision,
                       float_rounding rounding) {
  parameter scale = spread(n, q.scale, &q, &x->shape),
            zero = spread(n, effective_zero(n, q.zero), &q, &x->shape);
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *element = load_as(n, x, &point, ONNX_FLOAT);
  ir_value *steps = over(n, element, load_parameter(n, &scale, &point, ONNX_FLOAT));
  steps = scalar_widen(n, scalar_convert(n, steps, ONNX_FLOAT, precision));
  if (!dtype_is_coded(to))
    return end_tensor(n, to, to_integer(n, steps, load_parameter(n, &zero, &point, ONNX_FLOAT), to));
  if (zero.values) steps = plus(n, steps, load_parameter(n, &zero, &point, ONNX_FLOAT));
  return end_tensor(n, to, encode_float(n, steps, to, rounding));
}

value *value_dequantized(node *n, value *x, quantization q, onnx_dtype to) {
  if (dtype_widened(to) != ONNX_FLOAT)
    node_refuse(n, "dequantizing to %s is not supported", onnx_dtype_name(to));
  parameter scale = spread(n, q.scale, &q, &x->shape),
            zero = spread(n, effective_zero(n, q.zero), &q, &x->shape);
  bool has_fractions = dtype_is_coded(x->dtype) || (q.zero && dtype_is_float(q.zero->dtype));
  onnx_dtype working = has_fractions ? ONNX_FLOAT : ONNX_INT32;
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *steps = scalar_convert(n, load_less_zero(n, x, &zero, &point, working), working, ONNX_FLOAT);
  return end_tensor(n, to, times(n, steps, load_parameter(n, &scale, &point, ONNX_FLOAT)));
}

/* In elements. A search of one piece is not worth sharing among threads. */
enum { SHORTEST_ROW = 64, PIECE = 4096, ENOUGH_ROWS = 64 };

static const ir_opcode extremes[] = {OP_MINIMUMF, OP_MAXIMUMF};

/* The least and the greatest of each row, where a row takes the last few axes. Rows that are long or few are
 * cut into pieces along their first axis. The last piece overlaps the one before it, so none is short. */
static void find_partial_extremes(node *n, value *x, value **out_extremes) {
  int cut = x->shape.count - 1;
  const expr *inner = size_of(n, 1);
  while (cut > 0 && expr_mul(inner, x->shape.at[cut])->max < SHORTEST_ROW)
    inner = expr_mul(inner, x->shape.at[cut--]);
  dim_list rows = dims_slice(&x->shape, 0, cut), row = dims_slice(&x->shape, cut, x->shape.count);
  const expr *axis = row.at[0], *length = expr_mul(inner, axis);
  const int64_t step = PIECE / (inner->max > 0 ? inner->max : 1);
  bool is_cut = length->min > PIECE ||
                (length->max > PIECE && dim_list_product(n->b->context, &rows)->max < ENOUGH_ROWS);
  if (is_cut) {
    dims_append(n, &rows, expr_ceil_div_int(axis, step));
    row.at[0] = expr_min_int(axis, step);
  }
  dim_list point = begin_tensor(n, &rows);
  for (int i = 0; i < 2; i++) {
    dim_list within = begin_reduction(n, extremes[i], &row);
    if (is_cut)
      within.at[0] =
          expr_add(within.at[0], expr_min(expr_mul_int(point.at[cut], step), expr_sub(axis, row.at[0])));
    dim_list source = dims_concat(n, dims_slice(&point, 0, cut), &within);
    ir_value *found = end_region_yielding(n->b, value_load(n, x, &source));
    update_target target = update_fresh(n, x->dtype, &rows);
    update_store(n, target, &point, found);
    out_extremes[i] = target.result;
  }
  end_region(n->b);
}

quantization quantization_of_range(node *n, value *x) {
  value *searched[] = {x, x};
  if (dim_list_product(n->b->context, &x->shape)->max > PIECE) find_partial_extremes(n, x, searched);
  const dim_list scalar = {0};
  begin_tensor(n, &scalar);
  ir_value *found[2];
  for (int i = 0; i < 2; i++) {
    dim_list point = begin_reduction(n, extremes[i], &searched[i]->shape);
    found[i] = end_region_yielding(n->b, value_load(n, searched[i], &point));
  }
  ir_value *high = clamped(n, found[1], 0, INFINITY),
           *range = minus(n, high, clamped(n, found[0], -INFINITY, 0));
  ir_value *step = over(n, range, scalar_like(n, range, UINT8_MAX)), *has_range = is_above(n, range, 0);
  step = build_select(n->b, has_range, step, scalar_like(n, step, 1));
  ir_value *depth = over(n, apply(n, OP_NEGF, found[0]), step);
  update_target scale = update_fresh(n, ONNX_FLOAT, &scalar), zero = update_fresh(n, ONNX_UINT8, &scalar);
  update_store(n, scale, &scalar, step);
  update_store(n, zero, &scalar, to_integer(n, depth, scalar_like(n, depth, 0), ONNX_UINT8));
  end_region(n->b);
  return (quantization){.scale = scale.result, .zero = zero.result};
}

value *value_less_zero_points(node *n, value *x, quantization q) {
  node_expect_integers(n, x);
  parameter zero = spread(n, q.zero, &q, &x->shape);
  dim_list point = begin_tensor(n, &x->shape);
  return end_tensor(n, ONNX_INT32, load_less_zero(n, x, &zero, &point, ONNX_INT32));
}

value *value_rescaled(node *n, value *sums, double factor, quantization lhs, quantization rhs,
                      quantization result, onnx_dtype to) {
  const dim_list *shape = &sums->shape;
  parameter lhs_scale = spread(n, lhs.scale, &lhs, shape), rhs_scale = spread(n, rhs.scale, &rhs, shape);
  parameter scale = spread(n, result.scale, &result, shape), zero = spread(n, result.zero, &result, shape);
  dim_list point = begin_tensor(n, shape);
  ir_value *step = scaled(n, load_parameter(n, &lhs_scale, &point, ONNX_FLOAT), factor);
  step = times(n, step, load_parameter(n, &rhs_scale, &point, ONNX_FLOAT));
  if (result.scale) step = over(n, step, load_parameter(n, &scale, &point, ONNX_FLOAT));
  ir_value *y = times(n, load_as(n, sums, &point, ONNX_FLOAT), step);
  if (!result.scale) return end_wide_tensor(n, to, y);
  return end_tensor(n, to, to_integer(n, y, load_parameter(n, &zero, &point, ONNX_FLOAT), to));
}

static value *unpacked_constant(node *n, const value *bytes, onnx_dtype to, const dim_list *shape) {
  const size_t width = (size_t)bytes->shape.at[shape->count - 1]->constant,
               length = (size_t)shape->at[shape->count - 1]->constant,
               rows = (size_t)value_count(n, bytes) / width;
  const size_t key[] = {(uintptr_t)bytes->data, rows, width, length, to};
  value *matrix = map_get_bytes(&n->importer->unpacked, key, sizeof key);
  if (matrix) return value_reshaped(n, matrix, shape);
  uint8_t *data = to == ONNX_UINT8 && length == width ? NULL : arena_alloc(n->pool, rows, length);
  for (size_t i = 0; data && i < rows; i++)
    if (to == ONNX_UINT8)
      memcpy(data + i * length, bytes->data + i * width, length);
    else
      unpack_elements(to, bytes->data + i * width, length, data + i * length);
  matrix = value_of_constant(
      n, &(onnx_tensor){
             "", to, 2, {(int64_t)rows, (int64_t)length}, {data ? data : bytes->data, rows * length}});
  map_put_bytes(&n->importer->unpacked, key, sizeof key, matrix);
  return value_reshaped(n, matrix, shape);
}

value *value_unpacked(node *n, value *bytes, onnx_dtype to, const expr *length) {
  const int last = bytes->shape.count - 1, bits = dtype_bits(to), per_byte = 8 / bits;
  if (bytes->dtype != ONNX_UINT8)
    node_fail(n, "packed elements are %s, not uint8", onnx_dtype_name(bytes->dtype));
  size_require(n, expr_sub(expr_mul_int(bytes->shape.at[last], per_byte), length),
               "a packed row is too short");
  dim_list shape = bytes->shape;
  shape.at[last] = length;
  if (value_count(n, bytes) > 0 && expr_is_constant(length) && fold_with_interpreter(n, bytes))
    return unpacked_constant(n, bytes, to, &shape);
  dim_list point = begin_tensor(n, &shape), source = point;
  source.at[last] = expr_div_int(point.at[last], per_byte);
  ir_value *x = value_load(n, bytes, &source);
  if (to == ONNX_UINT8) return end_tensor(n, to, x);
  const expr *shift = expr_mul_int(expr_mod(point.at[last], size_of(n, per_byte)), bits);
  x = build_binary(n->b, OP_SHRUI, x, scalar_of_index(n, shift, ONNX_UINT8));
  return end_tensor(n, to, scalar_convert(n, x, ONNX_UINT8, to));
}
