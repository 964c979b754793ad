/* Changes of element type. */
#include "frontend/onnx/ops/conversions.h"

#include "frontend/onnx/float_codes.h"

onnx_dtype dtype_for_reals(onnx_dtype dtype) {
  return dtype_is_float(dtype) ? dtype : onnx_dtype_bytes(dtype) < 4 ? ONNX_FLOAT : ONNX_DOUBLE;
}

value *value_converted(node *n, value *x, onnx_dtype to) {
  if (to == x->dtype) return x;
  dim_list point = begin_tensor(n, &x->shape);
  return end_tensor(n, to, scalar_convert(n, value_load(n, x, &point), x->dtype, to));
}

void import_through_floats(node *n, op_importer *import) {
  value *x = n->inputs[0];
  n->inputs[0] = value_converted(n, x, dtype_for_reals(x->dtype));
  import(n);
  n->outputs[0] = value_converted(n, n->outputs[0], x->dtype);
  n->inputs[0] = x;
}

void import_cast(node *n) {
  value *x = n->inputs[0];
  onnx_dtype to = n->kind == KIND_Cast ? node_dtype(n, "to", ONNX_UNDEFINED) : node_input(n, 1)->dtype;
  float_rounding rounding = {
      !node_int(n, "saturate", 1),
      node_choice(n, "round_mode", (const char *const[]){"up", "down", "nearest", NULL})};
  if (!dtype_is_coded(to) || to == x->dtype) {
    n->outputs[0] = value_converted(n, x, to);
    return;
  }
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *real = scalar_convert(n, value_load(n, x, &point), x->dtype,
                                  x->dtype == ONNX_DOUBLE ? ONNX_DOUBLE : ONNX_FLOAT);
  n->outputs[0] = end_tensor(n, to, encode_float(n, real, to, rounding));
}

void import_bit_cast(node *n) {
  value *x = n->inputs[0];
  onnx_dtype to = node_dtype(n, "to", ONNX_UNDEFINED);
  if (dtype_bits(to) != dtype_bits(x->dtype))
    node_fail(n, "%s and %s differ in width", onnx_dtype_name(x->dtype), onnx_dtype_name(to));
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *bits = value_load_stored(n, x, &point);
  if (to == ONNX_BOOL || dtype_bits(to) < 8)
    bits = scalar_convert(n, bits, ONNX_UINT8, to == ONNX_E2M1 ? ONNX_UINT4 : to);
  if (bits->type->element != dtype_element(to))
    bits = build_cast(n->b, x->dtype == ONNX_BOOL ? OP_EXTUI : OP_BITCAST, bits, dtype_element(to));
  n->outputs[0] = end_tensor(n, to, bits);
}
