/* Writes a tw.contract one region after another:
 *
 *   contraction c = begin_contraction(n, &space, dtype);    the lhs region, at c.point
 *   contraction_yield(n, &c, lhs_element);                  now the rhs region
 *   contraction_yield(n, &c, rhs_element);                  now the epilogue, which has c.sum
 *   end_contraction(n, &c, c.sum, &shape, &where);
 */
#ifndef FRONTEND_ONNX_OPS_CONTRACTION_H
#define FRONTEND_ONNX_OPS_CONTRACTION_H

#include "frontend/onnx/scalar.h"

typedef struct contraction {
  ir_op *op;
  onnx_dtype dtype;
  int region;
  dim_list batch, rows, columns, depth; /* the current region's point */
  ir_value *sum;
} contraction;

contraction begin_contraction(node *n, const core_space *space, onnx_dtype dtype);
void contraction_yield(node *n, contraction *c, ir_value *element);
value *end_contraction(node *n, contraction *c, ir_value *element, const dim_list *shape,
                       const dim_list *point);

/* As numpy.matmul. */
value *compute_matmul(node *n, value *lhs, value *rhs);
/* alpha * lhs * rhs + beta * addend, where an operand may be transposed first. */
typedef struct gemm {
  bool flips_lhs, flips_rhs;
  double alpha, beta;
} gemm;

/* The rhs is a matrix, and the lhs may have any number of axes that count rows. `addend` may be NULL. */
value *compute_gemm(node *n, value *lhs, value *rhs, value *addend, gemm form);
/* As Conv, with the node's attributes. `bias` may be NULL. */
value *compute_convolution(node *n, value *x, value *weights, value *bias);
/* `sum` is the element at `point` of a convolution's result, of that `shape`. `bias` may be NULL. */
ir_value *add_channel_bias(node *n, ir_value *sum, value *bias, const dim_list *shape, const dim_list *point);

#endif
