/* Ops that make a tensor from attributes and sizes alone. */
#include "frontend/onnx/node.h"

#include <math.h>

/* NULL if absent. */
static value *tensor_attribute(builder *t, node *n, const char *name, attribute_type type) {
  const onnx_attribute *attribute = node_attribute(n, name, type);
  if (!attribute) return NULL;
  host_tensor tensor = (type == ATTRIBUTE_TENSOR ? onnx_read_tensor : onnx_read_sparse_tensor)(
      t->pool, n->importer->path, attribute->bytes, &n->importer->mapped_files);
  return value_of_constant(t, &tensor);
}

value *import_constant(builder *t, node *n) {
  static const struct {
    const char *name;
    attribute_type type;
    data_type dtype;
    int rank;
  } forms[] = {{"value_float", ATTRIBUTE_FLOAT, DTYPE_F32, 0},
               {"value_floats", ATTRIBUTE_FLOATS, DTYPE_F32, 1},
               {"value_int", ATTRIBUTE_INT, DTYPE_I64, 0},
               {"value_ints", ATTRIBUTE_INTS, DTYPE_I64, 1}};
  value *y = tensor_attribute(t, n, "value", ATTRIBUTE_TENSOR);
  if (!y) y = tensor_attribute(t, n, "sparse_value", ATTRIBUTE_SPARSE_TENSOR);
  for (size_t i = 0; i < COUNT_OF(forms) && !y; i++) {
    const onnx_attribute *given = node_attribute(n, forms[i].name, forms[i].type);
    if (!given) continue;
    bool is_float = forms[i].dtype == DTYPE_F32;
    size_t count = is_float ? given->floats.count : given->ints.count;
    byte_span data = {is_float ? (const uint8_t *)given->floats.items : (const uint8_t *)given->ints.items,
                      count * (size_t)dtype_bytes(forms[i].dtype)};
    y = value_of_constant(t, &(host_tensor){"", forms[i].dtype, forms[i].rank, {(int64_t)count}, data});
  }
  return y;
}

value *import_constant_of_shape(builder *t, node *n) {
  size_list sizes = node_sizes(n, n->inputs[0]);
  dim_list shape = shape_of_sizes(t, sizes);
  value *fill = tensor_attribute(t, n, "value", ATTRIBUTE_TENSOR);
  begin_tensor(t, &shape);
  return fill ? end_tensor(t, fill->dtype, value_load_single(t, fill))
              : end_tensor(t, DTYPE_F32, scalar_constant(t, DTYPE_F32, 0));
}

value *import_eye_like(builder *t, node *n) {
  value *x = n->inputs[0];
  value_expect_rank(t, x, 2);
  data_type dtype = node_dtype(n, "dtype", x->dtype);
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *column = scalar_i64(t, point.at[1]), *offset = build_int(t->b, column->type, node_int(n, "k", 0));
  ir_value *is_on = scalar_equal(t, column, build_binary(t->b, OP_ADDI, scalar_i64(t, point.at[0]), offset));
  return end_tensor(t, dtype, scalar_convert(t, is_on, DTYPE_BOOL, dtype));
}

static int clamp_axis(int64_t axis, int rank) {
  if (axis < 0) axis += rank;
  return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

value *import_shape(builder *t, node *n) {
  const dim_list *shape = &n->inputs[0]->shape;
  dim_list part = dims_slice(shape, clamp_axis(node_int(n, "start", 0), shape->count),
                             clamp_axis(node_int(n, "end", shape->count), shape->count));
  dim_list length = dims_of(size_of(t, part.count));
  return value_of_integers(t, DTYPE_I64, &length, part.at);
}

value *import_size(builder *t, node *n) {
  const expr *count = size_product(t, &n->inputs[0]->shape);
  return value_of_integers(t, DTYPE_I64, &(dim_list){0}, &count);
}

/* An integer, a whole constant or a size that was converted to a float. Otherwise NULL. */
static const expr *known_whole_number(builder *t, value *v) {
  symbolic x = fold_element(t, v, 0);
  if (!x.is_known || x.numerator) return x.denominator == 1 ? x.numerator : NULL;
  return fabs(x.real) < 0x1p53 && x.real == floor(x.real) ? size_of(t, (int64_t)x.real) : NULL;
}

/* NULL where only the run knows it. */
static const expr *known_range_length(builder *t, node *n, value *start, value *limit, value *delta) {
  if (!delta->data) return NULL;
  double step = node_constant_real(n, delta);
  if (!(fabs(step) > 0)) op_fail(t, "its step is 0");
  if (dtype_is_float(start->dtype) && start->data && limit->data) {
    double length = ceil((node_constant_real(n, limit) - node_constant_real(n, start)) / step);
    if (!(length < 0x1p62)) op_fail(t, "its length overflows");
    return size_of(t, length > 0 ? (int64_t)length : 0);
  }
  const expr *first = known_whole_number(t, start), *end = known_whole_number(t, limit);
  if (!first || !end || step != floor(step) || fabs(step) > 0x1p53) return NULL;
  const expr *span = expr_mul_int(expr_sub(end, first), step < 0 ? -1 : 1);
  return size_max(t, expr_ceil_div_int(span, (int64_t)fabs(step)), size_of(t, 0));
}

/* ceil(span / step) for a positive step. In f32 a quotient may round across a whole number, which the sign of
 * an exact remainder shows. */
static ir_value *count_steps(builder *t, data_type dtype, ir_value *span, ir_value *step) {
  if (!dtype_is_float(dtype)) {
    ir_value *whole = build_binary(t->b, OP_DIVSI, span, step),
             *rest = build_binary(t->b, OP_REMSI, span, step);
    ir_value *has_rest = scalar_less(t, dtype, scalar_like(t, rest, 0), rest);
    return build_binary(t->b, OP_ADDI, whole, scalar_convert(t, has_rest, DTYPE_BOOL, dtype));
  }
  ir_value *count = apply(t, OP_CEIL, over(t, span, step));
  if (dtype == DTYPE_F64) return count;
  count = shifted(t, count, -1);
  for (int i = 0; i < 2; i++) {
    ir_value *falls_short = is_above(t, build_fma(t->b, apply(t, OP_NEGF, count), step, span), 0);
    count = build_select(t->b, falls_short, shifted(t, count, 1), count);
  }
  return count;
}

static const expr *read_range_length(builder *t, value *const *operands) {
  data_type dtype = dtype_is_float(operands[0]->dtype) ? dtype_widened(operands[0]->dtype) : DTYPE_I64;
  size_reader r = begin_sizes(t, 2);
  ir_value *x[3];
  for (int i = 0; i < 3; i++)
    x[i] = scalar_convert(t, list_load(t, operands[i], 0), operands[i]->dtype, dtype);
  ir_value *zero = scalar_like(t, x[0], 0), *is_falling = scalar_less(t, dtype, x[2], zero);
  ir_value *span = scalar_combine(t, COMBINE_SUB, dtype, x[1], x[0]), *step = scalar_abs(t, dtype, x[2]);
  span = build_select(t->b, is_falling, scalar_combine(t, COMBINE_SUB, dtype, zero, span), span);
  ir_value *moves = scalar_convert(t, scalar_less(t, dtype, zero, step), DTYPE_BOOL, DTYPE_I64);
  ir_value *count = scalar_convert(t, count_steps(t, dtype, span, step), dtype, DTYPE_I64);
  count = build_binary(t->b, OP_MULI, build_binary(t->b, OP_MAXSI, count, scalar_like(t, count, 0)), moves);
  const expr *length = add_size(&r, count, "its length", 0, INT64_MAX),
             *has_step = add_size(&r, moves, "its step", 0, 1);
  end_sizes(&r);
  size_require(t, expr_add_int(has_step, -1), "its step is 0");
  return length;
}

static const expr *range_length(builder *t, node *n) {
  value *operands[3];
  for (int i = 0; i < 3; i++) {
    operands[i] = node_list(n, node_input_alike(n, i), 1);
    fold_with_interpreter(t, operands[i]);
  }
  const expr *length = known_range_length(t, n, operands[0], operands[1], operands[2]);
  return length ? length : read_range_length(t, operands);
}

value *import_range(builder *t, node *n) {
  data_type dtype = n->inputs[0]->dtype;
  if (n->opset >= 27 && node_int(n, "stash_type", DTYPE_F32) != DTYPE_F32 && dtype != dtype_widened(dtype))
    op_refuse(t, "a stash_type other than float32 is not supported");
  dim_list shape = dims_of(range_length(t, n)), point = begin_tensor(t, &shape);
  ir_value *steps = scalar_of_index(t, point.at[0], dtype_widened(dtype));
  ir_value *offset = scalar_combine(t, COMBINE_MUL, dtype, steps, value_load_single(t, n->inputs[2]));
  return end_tensor(t, dtype,
                    scalar_combine(t, COMBINE_ADD, dtype, value_load_single(t, n->inputs[0]), offset));
}
