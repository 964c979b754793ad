/* Floats of 8 and 4 bits, which the IR holds as i8 codes. Converting them needs no branch and no table. */
#ifndef FRONTEND_ONNX_FLOAT_CODES_H
#define FRONTEND_ONNX_FLOAT_CODES_H

#include "frontend/onnx/scalar.h"

typedef struct float_rounding {
  bool overflows; /* to an infinity or a NaN, where the type has one; otherwise it saturates */
  /* Of a power of two. The other types round to the nearest, and a tie to the even code. */
  enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } direction;
} float_rounding;

/* Gives an f32. */
ir_value *decode_float(node *n, ir_value *code, onnx_dtype from);
/* `x` is an f32 or an f64. */
ir_value *encode_float(node *n, ir_value *x, onnx_dtype to, float_rounding rounding);

#endif
