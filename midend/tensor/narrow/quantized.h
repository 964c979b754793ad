/* The forms in which regions spell quantized numbers, whatever op they were imported from:
 *
 *   padded      if inside { x } else { 0 }
 *   scaled      sitofp(whole) * scale
 *   whole       ext(byte) - zero
 *   coded       from_e4m3(byte) * scale
 *   quantized   fptoui(roundeven(steps) + zero) : i8
 */
#ifndef MIDEND_TENSOR_NARROW_QUANTIZED_H
#define MIDEND_TENSOR_NARROW_QUANTIZED_H

#include "midend/tensor/region_values.h"

/* The value under any padding with `fill`, and under roundings that only storage asked for. */
ir_value *unpadded(ir_value *value, double fill);
/* Emits the tests of `padded`, which pads with 0 or minus infinity, around a copy of `inside`. Both are
 * values of the region at hand. */
ir_value *repad(ir_builder *b, ir_value *padded, const ir_block *region, ir_value *inside, ir_value *fill);
/* Whether `part` of the unpadded value is the same along those of the region's indices, and can be read
 * outside the padding. It may be NULL. */
bool is_uniform_part(ir_value *part, ir_value *padded, const ir_block *region, uint64_t indices);

typedef struct scaled_form {
  ir_value *whole; /* an i32, or NULL if the value has another form */
  ir_value *scale; /* NULL for 1 */
} scaled_form;

typedef struct whole_form {
  ir_value *byte; /* NULL if the value has another form */
  ir_value *zero; /* an i32, or NULL for 0 */
  bool is_signed;
} whole_form;

typedef struct quantized_form {
  ir_value *steps; /* NULL if the value has another form */
  ir_value *zero;  /* an f32 that holds a value of the byte's type, or NULL for 0 */
  bool is_signed;
} quantized_form;

scaled_form match_scaled(ir_value *value);
/* The same for an 8-bit float, whose decoding is then the `whole`. */
scaled_form match_coded(ir_value *value);
whole_form match_whole(ir_value *value);
quantized_form match_quantized(const ir_value *value);
/* What is rounded to give `value`, if that is a quantized byte or an 8-bit float. Otherwise NULL. */
ir_value *quantized_steps(const ir_value *value);
/* Whether the op is the roundeven of a quantized byte. */
bool rounds_to_byte(const ir_op *op);

/* An i32 whose value fits a byte, as that byte, without widening what was narrow. */
ir_value *build_low_byte(ir_builder *b, ir_value *whole);
/* Adding this to an f32 of under 2^22 rounds it to the nearest whole number, which is then its low bits. */
#define ROUNDING_SHIFT 0x1.8p23
enum { ROUNDING_BITS = 0x4b400000 }; /* of that float */
ir_value *build_low_bits(ir_builder *b, ir_value *shifted, ir_element element);

#endif
