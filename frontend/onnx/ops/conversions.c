/* Changes of element type. */
#include "frontend/onnx/scalar.h"

void import_cast(node *n) {
  value *x = n->inputs[0];
  onnx_dtype to = n->kind == KIND_Cast ? node_dtype(n, "to", ONNX_UNDEFINED) : node_input(n, 1)->dtype;
  /* These concern only the 8-bit floats. */
  node_int(n, "saturate", 1);
  node_string(n, "round_mode", NULL);
  n->outputs[0] = x;
  if (to == x->dtype) return;
  dim_list point = begin_tensor(n, &x->shape);
  n->outputs[0] = end_tensor(n, to, scalar_convert(n, value_load(n, x, &point), x->dtype, to));
}

void import_bit_cast(node *n) {
  value *x = n->inputs[0];
  onnx_dtype to = node_dtype(n, "to", ONNX_UNDEFINED);
  if (onnx_dtype_bytes(to) != onnx_dtype_bytes(x->dtype))
    node_fail(n, "%s and %s differ in width", onnx_dtype_name(x->dtype), onnx_dtype_name(to));
  if (to == ONNX_BOOL) node_refuse(n, "a bit cast to bool is not supported");
  dim_list point = begin_tensor(n, &x->shape);
  ir_value *bits = value_load_stored(n, x, &point);
  if (bits->type->element != dtype_element(to))
    bits = build_cast(n->b, x->dtype == ONNX_BOOL ? OP_EXTUI : OP_BITCAST, bits, dtype_element(to));
  n->outputs[0] = end_tensor(n, to, bits);
}
