/* Loading a thread's share of packed weights (weight_words.h), and decoding it in registers.
 *
 * No conversion instruction is used. A field is masked into the digits of a float whose exponent gives the
 * field's last bit a value of 1, and subtracting that float with the zero point in its digits leaves the
 * weight exactly. For 16-bit floats each of those steps works on two weights at once. */
#ifndef MIDEND_KERNEL_COOPERATIVE_WORD_DECODING_H
#define MIDEND_KERNEL_COOPERATIVE_WORD_DECODING_H

#include "midend/kernel/product/sums.h"
#include "midend/tensor/narrow/weight_words.h"

/* The weights of one column at one run of the depth, as loaded. */
typedef struct word_run {
  ir_value *const *chunk;
  int column, run; /* among the thread's in the chunk */
} word_run;

/* The values that fetch_chunk gives. The first is the vector of words. */
int chunk_values(const weight_words *w);
/* For the thread at that place in a subgroup. A tile or a chunk past the end gives the last one. */
void fetch_chunk(ir_builder *b, const weight_words *w, const expr *tile, const expr *chunk,
                 const expr *thread, ir_value **out_values);

/* Starts copying those words into shared memory instead. */
void copy_chunk(ir_builder *b, const weight_words *w, const expr *tile, const expr *chunk, const expr *thread,
                ir_value *buffer, const expr *const *destination);

/* The weight at that depth of the run, as an f32, before its scale. */
ir_value *decode_weight(ir_builder *b, const weight_words *w, word_run source, int depth);
/* As an f32, or NULL for 1. */
ir_value *scale_of_run(ir_builder *b, const weight_words *w, word_run source);
/* The scaled weights at an even depth and the next, as a register of two 16-bit floats. */
ir_value *decode_pair(ir_builder *b, const weight_words *w, word_run source, int depth, ir_element element);

#endif
