/* Ops that make a tensor from attributes and sizes alone. */
#include "frontend/onnx/fold.h"
#include "frontend/onnx/read_back.h"
#include "frontend/onnx/scalar.h"

#include <math.h>
#include <string.h>

/* NULL if absent. */
static value *tensor_attribute(node *n, const char *name, attribute_type type) {
  const onnx_attribute *attribute = node_attribute(n, name, type);
  if (!attribute) return NULL;
  onnx_tensor tensor = (type == ATTRIBUTE_TENSOR ? onnx_read_tensor : onnx_read_sparse_tensor)(
      n->pool, n->importer->path, attribute->bytes, &n->importer->mapped_files);
  return value_of_constant(n, &tensor);
}

void import_constant(node *n) {
  static const struct {
    const char *name;
    attribute_type type;
    onnx_dtype dtype;
    int rank;
  } forms[] = {{"value_float", ATTRIBUTE_FLOAT, ONNX_FLOAT, 0},
               {"value_floats", ATTRIBUTE_FLOATS, ONNX_FLOAT, 1},
               {"value_int", ATTRIBUTE_INT, ONNX_INT64, 0},
               {"value_ints", ATTRIBUTE_INTS, ONNX_INT64, 1}};
  n->outputs[0] = tensor_attribute(n, "value", ATTRIBUTE_TENSOR);
  if (!n->outputs[0]) n->outputs[0] = tensor_attribute(n, "sparse_value", ATTRIBUTE_SPARSE_TENSOR);
  for (size_t i = 0; i < COUNT_OF(forms) && !n->outputs[0]; i++) {
    const onnx_attribute *given = node_attribute(n, forms[i].name, forms[i].type);
    if (!given) continue;
    bool is_float = forms[i].dtype == ONNX_FLOAT;
    size_t count = is_float ? given->floats.count : given->ints.count;
    byte_span data = {is_float ? (const uint8_t *)given->floats.items : (const uint8_t *)given->ints.items,
                      count * (size_t)onnx_dtype_bytes(forms[i].dtype)};
    n->outputs[0] =
        value_of_constant(n, &(onnx_tensor){"", forms[i].dtype, forms[i].rank, {(int64_t)count}, data});
  }
}

void import_constant_of_shape(node *n) {
  size_list sizes = node_sizes(n, n->inputs[0]);
  dim_list shape = shape_of_sizes(n, sizes);
  value *fill = tensor_attribute(n, "value", ATTRIBUTE_TENSOR);
  begin_tensor(n, &shape);
  n->outputs[0] = fill ? end_tensor(n, fill->dtype, value_load_single(n, fill))
                       : end_tensor(n, ONNX_FLOAT, scalar_constant(n, ONNX_FLOAT, 0));
}

void import_eye_like(node *n) {
  value *x = n->inputs[0];
  node_expect_rank(n, x, 2, 2);
  onnx_dtype dtype = node_dtype(n, "dtype", x->dtype);
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *diagonal = scalar_of_index(n, expr_sub(point.at[1], point.at[0]), ONNX_INT64);
  ir_value *is_on = scalar_equal(n, diagonal, build_int(n->b, diagonal->type, node_int(n, "k", 0)));
  n->outputs[0] = end_tensor(n, dtype, scalar_convert(n, is_on, ONNX_BOOL, dtype));
}

static int clamp_axis(int64_t axis, int rank) {
  if (axis < 0) axis += rank;
  return axis < 0 ? 0 : axis > rank ? rank : (int)axis;
}

void import_shape(node *n) {
  const dim_list *shape = &n->inputs[0]->shape;
  dim_list part = dims_slice(shape, clamp_axis(node_int(n, "start", 0), shape->count),
                             clamp_axis(node_int(n, "end", shape->count), shape->count));
  dim_list length = dims_of(size_of(n, part.count));
  n->outputs[0] = value_of_sizes(n, &length, part.at);
}

void import_size(node *n) {
  const expr *count = dim_list_product(n->b->context, &n->inputs[0]->shape);
  n->outputs[0] = value_of_sizes(n, &(dim_list){0}, &count);
}

/* An integer, a whole constant or a size that was converted to a float. Otherwise NULL. */
static const expr *known_whole_number(node *n, value *v) {
  symbolic x = fold_element(n, v, 0);
  if (!x.is_known || x.numerator) return x.denominator == 1 ? x.numerator : NULL;
  return fabs(x.real) < 0x1p53 && x.real == floor(x.real) ? size_of(n, (int64_t)x.real) : NULL;
}

/* NULL where only the run knows it. */
static const expr *known_range_length(node *n, value *start, value *limit, value *delta) {
  if (!delta->data) return NULL;
  double step = node_constant_real(n, delta);
  if (!(fabs(step) > 0)) node_fail(n, "its step is 0");
  if (dtype_is_float(start->dtype) && start->data && limit->data) {
    double length = ceil((node_constant_real(n, limit) - node_constant_real(n, start)) / step);
    if (!(length < 0x1p62)) node_fail(n, "its length overflows");
    return size_of(n, length > 0 ? (int64_t)length : 0);
  }
  const expr *first = known_whole_number(n, start), *end = known_whole_number(n, limit);
  if (!first || !end || step != floor(step) || fabs(step) > 0x1p53) return NULL;
  const expr *span = expr_mul_int(expr_sub(end, first), step < 0 ? -1 : 1);
  return size_max(n, expr_ceil_div_int(span, (int64_t)fabs(step)), size_of(n, 0));
}

/* ceil(span / step) for a positive step. In f32 a quotient may round across a whole number, which the sign of
 * an exact remainder shows. */
static ir_value *count_steps(node *n, onnx_dtype dtype, ir_value *span, ir_value *step) {
  if (!dtype_is_float(dtype)) {
    ir_value *whole = build_binary(n->b, OP_DIVSI, span, step),
             *rest = build_binary(n->b, OP_REMSI, span, step);
    ir_value *has_rest = scalar_less(n, dtype, scalar_like(n, rest, 0), rest);
    return build_binary(n->b, OP_ADDI, whole, scalar_convert(n, has_rest, ONNX_BOOL, dtype));
  }
  ir_value *count = apply(n, OP_CEIL, over(n, span, step));
  if (dtype == ONNX_DOUBLE) return count;
  count = shifted(n, count, -1);
  for (int i = 0; i < 2; i++) {
    ir_value *falls_short = is_above(n, build_fma(n->b, apply(n, OP_NEGF, count), step, span), 0);
    count = build_select(n->b, falls_short, shifted(n, count, 1), count);
  }
  return count;
}

static const expr *read_range_length(node *n, value *const *operands) {
  onnx_dtype dtype = dtype_is_float(operands[0]->dtype) ? dtype_widened(operands[0]->dtype) : ONNX_INT64;
  size_reader r = begin_sizes(n, 2);
  ir_value *x[3];
  for (int i = 0; i < 3; i++)
    x[i] = scalar_convert(n, list_load(n, operands[i], 0), operands[i]->dtype, dtype);
  ir_value *zero = scalar_like(n, x[0], 0), *is_falling = scalar_less(n, dtype, x[2], zero);
  ir_value *span = scalar_combine(n, COMBINE_SUB, dtype, x[1], x[0]), *step = scalar_abs(n, dtype, x[2]);
  span = build_select(n->b, is_falling, scalar_combine(n, COMBINE_SUB, dtype, zero, span), span);
  ir_value *moves = scalar_convert(n, scalar_less(n, dtype, zero, step), ONNX_BOOL, ONNX_INT64);
  ir_value *count = scalar_convert(n, count_steps(n, dtype, span, step), dtype, ONNX_INT64);
  count = build_binary(n->b, OP_MULI, build_binary(n->b, OP_MAXSI, count, scalar_like(n, count, 0)), moves);
  const expr *length = add_size(&r, count, "its length", 0, INT64_MAX),
             *has_step = add_size(&r, moves, "its step", 0, 1);
  end_sizes(&r);
  size_require(n, expr_add_int(has_step, -1), "its step is 0");
  return length;
}

static const expr *range_length(node *n) {
  value *operands[3];
  for (int i = 0; i < 3; i++) {
    operands[i] = node_list(n, node_input_alike(n, i), 1);
    fold_with_interpreter(n, operands[i]);
  }
  const expr *length = known_range_length(n, operands[0], operands[1], operands[2]);
  return length ? length : read_range_length(n, operands);
}

void import_range(node *n) {
  onnx_dtype dtype = n->inputs[0]->dtype;
  if (n->opset >= 27 && node_int(n, "stash_type", ONNX_FLOAT) != ONNX_FLOAT && dtype != dtype_widened(dtype))
    node_refuse(n, "a stash_type other than float32 is not supported");
  dim_list shape = dims_of(range_length(n)), point = begin_tensor(n, &shape);
  ir_value *steps = scalar_of_index(n, point.at[0], dtype_widened(dtype));
  ir_value *offset = scalar_combine(n, COMBINE_MUL, dtype, steps, value_load_single(n, n->inputs[2]));
  n->outputs[0] =
      end_tensor(n, dtype, scalar_combine(n, COMBINE_ADD, dtype, value_load_single(n, n->inputs[0]), offset));
}
