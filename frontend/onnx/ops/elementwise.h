#ifndef FRONTEND_ONNX_OPS_ELEMENTWISE_H
#define FRONTEND_ONNX_OPS_ELEMENTWISE_H

#include "frontend/onnx/node.h"
#include "frontend/tensor/formulas.h"

/* From the widened elements of the inputs at one point to the result's. */
typedef ir_value *element_formula(builder *t, node *n, ir_value *const *x);

/* Broadcasts the first `count` inputs together and applies `formula`, whose result is an i1 or a `dtype`. */
value *map_elements(builder *t, node *n, int count, data_type dtype, element_formula *formula);

/* An activation function as recurrent and fused ops name it. The parameters are alpha and beta or gamma. */
typedef struct named_activation {
  const char *name;
  int function, parameter_count;
  double parameters[2];
} named_activation;

/* With its default parameters. */
named_activation find_named_activation(builder *t, const char *name);
/* From the attributes that have their names after `prefix`. */
void read_activation_parameters(node *n, const char *prefix, named_activation *a);
ir_value *apply_named_activation(builder *t, const named_activation *a, ir_value *x);

ir_value *apply_gelu(builder *t, ir_value *x, bool uses_tanh);
/* x * sigmoid(alpha * x) */
ir_value *apply_swish(builder *t, ir_value *x, double alpha);

#endif
