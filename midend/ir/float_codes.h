/* Floats of 8 bits or fewer, which the IR holds as i8 codes. Converting them needs no branch and no table. */
#ifndef MIDEND_IR_FLOAT_CODES_H
#define MIDEND_IR_FLOAT_CODES_H

#include "midend/ir/builder.h"

/* A sign, an exponent and a mantissa, or with no mantissa a power of two that has no sign. The code after the
 * greatest is what an overflow gives. */
typedef struct float_format {
  int bits, mantissa_bits, bias, greatest;
  int nan; /* the code that a NaN gets */
} float_format;

/* In the types that have one zero, the code of the other is their NaN. */
enum { SIGN_ALONE = 0x80 };

/* These two have ops of their own, since some targets have instructions for them. */
#define E4M3_FORMAT ((float_format){8, 3, 7, 0x7e, 0x7f})
#define E5M2_FORMAT ((float_format){8, 2, 15, 0x7b, 0x7e})
static inline bool decodes_float(ir_opcode opcode) {
  return opcode == OP_FROM_E4M3 || opcode == OP_FROM_E5M2;
}
static inline bool encodes_float(ir_opcode opcode) { return opcode == OP_TO_E4M3 || opcode == OP_TO_E5M2; }
static inline float_format format_of_op(ir_opcode opcode) {
  return opcode == OP_FROM_E4M3 || opcode == OP_TO_E4M3 ? E4M3_FORMAT : E5M2_FORMAT;
}

typedef struct float_rounding {
  bool overflows; /* to an infinity or a NaN, where the type has one; otherwise it saturates */
  /* Of a power of two. The other types round to the nearest, and a tie to the even code. */
  enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } direction;
} float_rounding;

double real_in_format(float_format format, int code);
/* Saturating, for the format of an op. */
int code_in_format(float_format format, double real);

/* In plain arithmetic, on scalars or vectors. The first gives an f32, and the second takes an f32 or an f64.
 */
ir_value *build_float_decoding(ir_builder *b, ir_value *code, float_format format);
ir_value *build_float_encoding(ir_builder *b, ir_value *x, float_format format, float_rounding rounding);

#endif
