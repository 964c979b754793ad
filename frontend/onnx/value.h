/* A tensor of the ONNX graph while it is imported, and the maps that make new ones:
 *
 *   dim_list point = begin_tensor(n, &x->shape);
 *   value *y = end_tensor(n, x->dtype, build_unary(n->b, OP_EXP, value_load(n, x, &point)));
 */
#ifndef FRONTEND_ONNX_VALUE_H
#define FRONTEND_ONNX_VALUE_H

#include "frontend/onnx/tensor_proto.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/index.h"

typedef struct node node;

/* A tensor whose elements are known has `data` or `elements`, and becomes IR only when something reads it.
 * The IR of a 16-bit float tensor may hold f32, which is how statistics keep their range. */
typedef struct value {
  onnx_dtype dtype;
  dim_list shape;
  const uint8_t *data;         /* of a constant */
  const expr *const *elements; /* of a small integer tensor that is computed from dimensions */
  ir_value *tensor;
  const char *source; /* an input of the model that the elements depend on, if they are not known */
} value;

/* An element of constant data. An integer is extended as its sign says. */
int64_t stored_int(onnx_dtype dtype, const uint8_t *data, size_t position);
double stored_real(onnx_dtype dtype, const uint8_t *data, size_t position);

value *value_of_constant(node *n, const onnx_tensor *tensor);
value *value_of_tensor(node *n, onnx_dtype dtype, ir_value *tensor);
value *value_of_integers(node *n, onnx_dtype dtype, const dim_list *shape, const expr *const *elements);
static inline value *value_of_sizes(node *n, const dim_list *shape, const expr *const *elements) {
  return value_of_integers(n, ONNX_INT64, shape, elements);
}

/* The number of elements, or -1 where it is dynamic. */
int64_t value_count(node *n, const value *v);
static inline bool value_is_known(const value *v) { return v->data || v->elements; }
static inline bool value_is_wide(const value *v) {
  return v->tensor && v->tensor->type->element != dtype_element(v->dtype);
}
/* May be called from within a region. */
ir_value *value_tensor(node *n, value *v);
/* The same in the type that its dtype names, never wider. */
ir_value *value_stored_tensor(node *n, value *v);

/* An element as it is stored, and widened for arithmetic. */
ir_value *value_load_stored(node *n, value *v, const dim_list *point);
ir_value *value_load(node *n, value *v, const dim_list *point);
/* The element of a tensor that must have exactly one. */
ir_value *value_load_single(node *n, value *v);
/* The stored element where `condition` holds, and `otherwise` elsewhere. A NULL condition is true. */
ir_value *value_load_if(node *n, ir_value *condition, value *v, const dim_list *point, ir_value *otherwise);

dim_list begin_tensor(node *n, const dim_list *shape);
/* `element` is stored or widened. end_wide_tensor keeps it as it is. */
value *end_tensor(node *n, onnx_dtype dtype, ir_value *element);
value *end_wide_tensor(node *n, onnx_dtype dtype, ir_value *element);
/* Closes the map with the element of `v` at `source`. */
value *end_view(node *n, value *v, const dim_list *source);
/* Close it with end_region_yielding. */
dim_list begin_reduction(node *n, ir_opcode combiner, const dim_list *extents);

/* The same elements in row-major order, in a shape of the same size. */
value *value_reshaped(node *n, value *v, const dim_list *shape);

#endif
