#include "frontend/onnx/declared_outputs.h"

#include <string.h>

declared_outputs onnx_declared_outputs(arena *pool, byte_span file) {
  const onnx_interface interface = onnx_read_interface(pool, file);
  declared_outputs outputs = {{.pool = pool}, {.pool = pool}};
  VEC_FOR_EACH (output, &interface.outputs)
    if (output->has_shape) map_put_string(&outputs.by_name, output->name, output);
  VEC_FOR_EACH (input, &interface.inputs)
    VEC_FOR_EACH (dim, &input->dims)
      if (dim->name) map_put_string(&outputs.axis_names, dim->name, dim);
  return outputs;
}

static bool fits_axis(const declared_outputs *outputs, declared_dim dim, const expr *size) {
  if (dim.size >= 0) return dim.size >= size->min && dim.size <= size->max;
  if (!dim.name || size->kind != EXPR_VARIABLE || !map_get_string(&outputs->axis_names, dim.name))
    return true;
  return !map_get_string(&outputs->axis_names, size->variable->name) ||
         strcmp(dim.name, size->variable->name) == 0;
}

bool fits_declared_output(const declared_outputs *outputs, const char *name, const value *v) {
  const declared_input *declared = map_get_string(&outputs->by_name, name);
  if (!declared) return true;
  bool fits = declared->dims.count == (size_t)v->shape.count;
  for (int i = 0; fits && i < v->shape.count; i++)
    fits = fits_axis(outputs, declared->dims.items[i], v->shape.at[i]);
  return fits;
}
