/* Changes of element type. */
#include "frontend/onnx/node.h"
#include "frontend/tensor/formulas.h"

value *import_through_floats(builder *t, node *n, op_importer *import) {
  value *x = n->inputs[0];
  n->inputs[0] = value_converted(t, x, dtype_for_reals(x->dtype));
  value *y = value_converted(t, import(t, n), x->dtype);
  n->inputs[0] = x;
  return y;
}

value *import_cast(builder *t, node *n) {
  value *x = n->inputs[0];
  data_type to = n->kind == KIND_Cast ? node_dtype(n, "to", DTYPE_NONE) : node_input(n, 1)->dtype;
  float_rounding rounding = {!node_int(n, "saturate", 1),
                             NODE_CHOICE(n, "round_mode", "up", "down", "nearest")};
  if (!dtype_is_coded(to) || to == x->dtype) return value_converted(t, x, to);
  dim_list point = begin_tensor(t, &x->shape);
  ir_value *real = value_load_as(t, x, &point, x->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32);
  return end_tensor(t, to, encode_float(t, real, to, rounding));
}

value *import_bit_cast(builder *t, node *n) {
  value *x = n->inputs[0];
  data_type to = node_dtype(n, "to", DTYPE_NONE);
  if (dtype_bits(to) != dtype_bits(x->dtype))
    op_fail(t, "%s and %s differ in width", dtype_name(x->dtype), dtype_name(to));
  dim_list point = begin_tensor(t, &x->shape);
  return end_tensor(t, to, scalar_reinterpreted(t, value_load_stored(t, x, &point), x->dtype, to));
}
