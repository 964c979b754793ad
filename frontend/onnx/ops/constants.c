/* Ops that make a tensor from attributes and sizes alone. */
#include "frontend/onnx/scalar.h"

#include <math.h>
#include <string.h>

/* NULL if absent. */
static value *tensor_attribute(node *n, const char *name) {
  const onnx_attribute *attribute = node_attribute(n, name, ATTRIBUTE_TENSOR);
  if (!attribute) return NULL;
  onnx_tensor tensor =
      onnx_read_tensor(n->pool, n->importer->path, attribute->bytes, &n->importer->mapped_files);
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
  n->outputs[0] = tensor_attribute(n, "value");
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
  value *fill = tensor_attribute(n, "value");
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

static const expr *range_length(node *n) {
  value *start = n->inputs[0], *limit = node_input_alike(n, 1), *delta = node_input_alike(n, 2);
  double step = node_constant_real(n, delta);
  if (!(fabs(step) > 0)) node_fail(n, "its step is 0");
  if (dtype_is_float(start->dtype) && start->data && limit->data) {
    double length = ceil((node_constant_real(n, limit) - node_constant_real(n, start)) / step);
    if (!(length < 0x1p62)) node_fail(n, "its length overflows");
    return size_of(n, length > 0 ? (int64_t)length : 0);
  }
  if (step != floor(step) || fabs(step) > 0x1p53) node_refuse(n, "a dynamic range needs a whole step");
  const expr *span = expr_sub(node_whole_number(n, limit), node_whole_number(n, start));
  const expr *length = expr_ceil_div_int(expr_mul_int(span, step < 0 ? -1 : 1), (int64_t)fabs(step));
  return size_max(n, length, size_of(n, 0));
}

void import_range(node *n) {
  onnx_dtype dtype = n->inputs[0]->dtype;
  dim_list shape = dims_of(range_length(n)), point = begin_tensor(n, &shape);
  ir_value *steps = scalar_of_index(n, point.at[0], dtype_widened(dtype));
  ir_value *offset = scalar_combine(n, COMBINE_MUL, dtype, steps, value_load_single(n, n->inputs[2]));
  n->outputs[0] =
      end_tensor(n, dtype, scalar_combine(n, COMBINE_ADD, dtype, value_load_single(n, n->inputs[0]), offset));
}
