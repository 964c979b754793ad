/* An attention multiplies its bytes as f16, which holds them exactly, as an f32 does their sums. */
#ifndef MIDEND_TENSOR_NARROW_WHOLE_OPERANDS_H
#define MIDEND_TENSOR_NARROW_WHOLE_OPERANDS_H

#include "midend/ir/ir.h"

/* Whether the region yields an element of a tensor of bytes, less a known zero point. */
bool reads_whole_bytes(const ir_block *region);
/* Makes each such operand of the op read f16 instead. A product that wrote the bytes writes those as well. */
void store_operands_as_halves(ir_op *attention);

/* A byte of a tensor, less a known zero point, times a known scale. */
typedef struct dequantized_read {
  ir_op *read; /* NULL for another form */
  int64_t zero;
  double scale;
  bool is_signed;
} dequantized_read;

dequantized_read match_dequantized_read(ir_value *value);

/* Softmax weights that are quantized: each becomes min(roundeven(weight / step), limit). */
typedef struct weight_rounding {
  ir_value *weight, *byte; /* NULL if they have another form */
  double step;
  int64_t limit;
  bool has_zero_point;
} weight_rounding;

/* `operand` is a byte less its zero point, and the byte is read from a map that quantizes. */
weight_rounding match_weight_rounding(ir_value *operand);

#endif
