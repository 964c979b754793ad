/* Linear quantization: a stored element q stands for (q - zero) * scale. */
#ifndef FRONTEND_TENSOR_QUANTIZE_H
#define FRONTEND_TENSOR_QUANTIZE_H

#include "frontend/tensor/scalar.h"

/* The scales and the zero points each spread over a tensor in one of four ways: one for all, a vector with
 * one per position along `axis`, one per block of that axis, or by broadcasting. */
typedef struct quantization {
  value *scale, *zero;   /* `zero` may be NULL */
  int64_t axis;          /* a negative one counts from the end */
  int64_t block_size;    /* or 0 */
  value *blocks;         /* the block of each position along the axis, or NULL where they are in order */
  bool rounds_with_zero; /* the zero point is added before rounding, which matters at a tie if it is odd */
} quantization;

/* The quotient by the scale is rounded to `precision` first. */
value *value_quantized(builder *t, value *x, quantization q, data_type to, data_type precision,
                       float_rounding rounding);
value *value_dequantized(builder *t, value *x, quantization q, data_type to);
/* The scale and the uint8 zero point that cover 0 and all of an f32 tensor. */
quantization quantization_of_range(builder *t, value *x);

/* An operand of an integer product, as int32. */
value *value_less_zero_points(builder *t, value *x, quantization q);
/* The int32 sums of such a product, times `factor` and its operands' scales. They are quantized by `result`
 * if that has a scale, and otherwise held as f32. */
value *value_rescaled(builder *t, value *sums, double factor, quantization lhs, quantization rhs,
                      quantization result, data_type to);

/* The matrix product of two quantized tensors, summed in int32 and held as f32. A vector of parameters goes
 * with the lhs's rows or the rhs's columns, but the lhs's scales go with `lhs.axis` of the result. */
value *compute_quantized_matmul(builder *t, value *x, quantization lhs, value *weights, quantization rhs,
                                data_type to);
/* The same for an f32 `x`, which is first quantized over its range. */
value *compute_dynamic_matmul(builder *t, value *x, value *weights, quantization rhs, data_type to);

/* The first `length` unsigned integers in each row of a uint8 tensor, which holds them from the low end of
 * each byte. A constant gives the same constant each time. */
value *value_unpacked(builder *t, value *bytes, data_type to, const expr *length);

#endif
