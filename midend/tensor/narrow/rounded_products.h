/* Contractions of floats whose lhs is rounded to integers at run time, with a scale for each run of the
 * depth. */
#ifndef MIDEND_TENSOR_NARROW_ROUNDED_PRODUCTS_H
#define MIDEND_TENSOR_NARROW_ROUNDED_PRODUCTS_H

#include "midend/ir/builder.h"
#include "midend/target.h"

/* Floats that are scaled to this norm fit 16-bit words, and so does what rounding adds. */
enum { WORD_NORM = 32500 };

/* The floats that are stored for each run of a rounded lhs. Their number says how a zero point is taken away.
 */
typedef enum {
  RUN_SCALE,
  RUN_START,  /* the bits of the run's negated sum; or, with an offset, of SUM_BIAS plus that times the zero
                 point */
  RUN_OFFSET, /* the scale times -SUM_BIAS, where sums are biased */
  RUN_SUM,    /* the negated sum over SUM_UNIT, where those have a zero point for each block */
} run_part;
/* With a RUN_SUM, RUN_START is for this zero point, to which the weights can be moved within their bytes. */
enum { COMMON_ZERO = 128 };
/* Adding an integer n of under 2^22 to this float's bits adds n / SUM_UNIT to its value. It is less than a
 * rounded byte's largest, so its product with a scale is finite. */
#define SUM_BIAS 96.0
enum { SUM_BIAS_BITS = 0x42c00000, SUM_UNIT = 1 << 17, MAX_BIASED_SUM = (1 << 22) - 1 };

typedef struct word_scale {
  ir_value *step, *inverse; /* what a word's 1 stands for, and 1 over that */
} word_scale;

/* The scale that gives `count` floats with that sum of squares that norm, or a little less. */
word_scale build_word_scale(ir_builder *b, ir_value *squares, const expr *count, int norm);
/* x * inverse, which must fit the element, as the nearest integer. */
ir_value *build_rounded(ir_builder *b, ir_value *x, ir_value *inverse, ir_element element);
static inline ir_value *build_word(ir_builder *b, ir_value *x, ir_value *inverse) {
  return build_rounded(b, x, inverse, ELEMENT_I16);
}

/* For --precision int16. */
bool suits_words(const ir_op *op);
/* The part of that test which is known before layouts are chosen. */
bool is_large_for_words(const ir_op *op);
/* `step` is what the depth is padded to a multiple of. Returns the op that replaces `op`. */
ir_op *round_to_words(ir_op *op, int step);

/* For quantized weights. The length of the blocks in which the rhs has one scale, or 0 where it has no such
 * form. */
int64_t find_weight_blocks(const ir_op *op);
ir_op *round_to_blocks(ir_op *op, int64_t block, const product_row *row, const target *machine);

#endif
