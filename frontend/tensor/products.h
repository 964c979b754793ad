/* Matrix products, convolutions and pools. Any other tw.contract is written one region after
 * another:
 *
 *   contraction c = begin_contraction(t, &space, dtype);    the lhs region, at c.point
 *   contraction_yield(t, &c, lhs_element);                  now the rhs region
 *   contraction_yield(t, &c, rhs_element);                  now the epilogue, which has c.sum
 *   end_contraction(t, &c, c.sum, &shape, &where);
 */
#ifndef FRONTEND_TENSOR_PRODUCTS_H
#define FRONTEND_TENSOR_PRODUCTS_H

#include "frontend/tensor/scalar.h"

typedef struct contraction {
  ir_op *op;
  data_type dtype;
  int region;
  dim_list batch, rows, columns, depth; /* the current region's point */
  ir_value *sum;
} contraction;

contraction begin_contraction(builder *t, const core_space *space, data_type dtype);
/* The same with no batch. */
contraction begin_product(builder *t, dim_list rows, dim_list columns, dim_list depth, data_type dtype);
void contraction_yield(builder *t, contraction *c, ir_value *element);
value *end_contraction(builder *t, contraction *c, ir_value *element, const dim_list *shape,
                       const dim_list *point);

/* As numpy.matmul. */
value *compute_matmul(builder *t, value *lhs, value *rhs);
/* alpha * lhs * rhs + beta * addend, where an operand may be transposed first. */
typedef struct gemm {
  bool flips_lhs, flips_rhs;
  double alpha, beta;
} gemm;

/* The rhs is a matrix, and the lhs may have any number of axes that count rows. `addend` may be NULL. */
value *compute_gemm(builder *t, value *lhs, value *rhs, value *addend, gemm form);

/* x + addend, which broadcasts to it, or `x` itself where that is NULL. */
value *value_plus(builder *t, value *x, value *addend);

typedef enum { PADDING_EXPLICIT, PADDING_VALID, PADDING_SAME_UPPER, PADDING_SAME_LOWER } padding_mode;

/* Every list has one item per spatial axis, which follow the axes of images and channels. */
typedef struct window {
  dim_list input, kernel, output;
  dim_list strides, dilations, before, after;
  padding_mode padding;
  bool may_overhang; /* the last window may reach past the padding */
} window;

/* The distance from a window's first tap to just past its last. */
const expr *window_span(const window *w, int axis);
/* Shares `total` out as the automatic padding says. */
void window_share_padding(window *w, int axis, const expr *total);
/* Sets the output, and the automatic padding. */
void window_slide(builder *t, window *w, bool rounds_up);

/* The point of x that a tap of an output position reads, and whether that lies in x: NULL if always. */
dim_list window_source(builder *t, const window *w, const expr *image, const expr *channel,
                       const dim_list *position, const dim_list *tap, ir_value **out_is_inside);

/* How many taps of the window at a point of the result lie in the input, or in the padded input. */
const expr *window_tap_count(builder *t, const window *w, const dim_list *point, bool counts_padding);

/* These slide the window themselves. Weights are [outputs, inputs per group, taps...]. `bias` may be NULL. */
value *compute_convolution(builder *t, value *x, value *weights, value *bias, const window *w,
                           int64_t groups);

/* Each tap of each position is moved by its offsets, and weighted by the mask unless that is NULL. */
typedef struct deformation {
  value *offsets, *mask;
  int64_t groups;
} deformation;

value *compute_deformed_convolution(builder *t, value *x, value *weights, value *bias, const window *w,
                                    int64_t groups, deformation by);
/* Adds up the windows of an image, given as [images, channels * taps, positions]. */
value *compute_overlapped_blocks(builder *t, value *x, window w);
/* The window has its output and its padding. Weights are [inputs, outputs per group, taps...]. */
value *compute_transposed_convolution(builder *t, value *x, value *weights, value *bias, const window *w,
                                      int64_t groups);
/* `sum` is the element at `point` of a convolution's result, of that `shape`. */
ir_value *add_channel_bias(builder *t, ir_value *sum, value *bias, const dim_list *shape,
                           const dim_list *point);

typedef enum { POOL_MAX, POOL_SUM, POOL_MEAN, POOL_PADDED_MEAN, POOL_NORM } pool_kind;

/* The window has been slid. `order` is that of a norm. */
value *compute_pool(builder *t, value *x, const window *w, pool_kind kind, double order);
/* The position in the flattened input of each of a pool's maxima. */
value *find_window_maxima(builder *t, value *x, const window *w, value *maxima, bool is_column_major);

#endif
