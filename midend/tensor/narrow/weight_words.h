/* Weights of 4 or 8 bits, packed into words in the order that a subgroup of a GPU multiplies them.
 *
 * The threads of a subgroup stand 8 across and 4 along the depth. Each takes 16 bytes of a chunk at once: its
 * 2 neighbouring columns, at a run of 8 depths in every 32.
 *
 *   words   [tile of 16 columns][chunk of the depth][8 across][4 along][2 columns][2 words]
 *   scales  [tile][block of the depth][16 columns], and likewise the zero points
 *
 * Neighbouring depths lie 16 bits apart in a word, so that one mask leaves a pair of 16-bit floats' digits:
 *
 *   field of the word   7 6 5 4 3 2 1 0
 *   depth, of 4 bits    7 5 3 1 6 4 2 0     the second word has the next run
 *   depth, of 8 bits    3   1   2   0       the second word has the rest of this run */
#ifndef MIDEND_TENSOR_NARROW_WEIGHT_WORDS_H
#define MIDEND_TENSOR_NARROW_WEIGHT_WORDS_H

#include "midend/ir/core_ops.h"

enum { WORD_BITS = 32, WORDS_ACROSS = 8, WORDS_ALONG = 4, WORD_COLUMNS = 2, WORD_RUN = 8, COLUMN_WORDS = 2 };
enum { WORD_TILE = WORDS_ACROSS * WORD_COLUMNS, THREAD_WORDS = WORD_COLUMNS * COLUMN_WORDS, WORDS_RANK = 6 };

/* A rhs that yields (field - zero) * scale. */
typedef struct weight_words {
  int bits;                            /* of a field; 0 where the rhs is something else */
  const ir_op *words, *scales, *zeros; /* its reads; the last two may be NULL */
  int zero;                            /* where none is read */
} weight_words;

weight_words weight_words_of(const ir_op *contraction);

/* A thread's runs in one chunk. */
static inline int chunk_runs(int bits) { return COLUMN_WORDS * WORD_BITS / bits / WORD_RUN; }
static inline int chunk_depth(int bits) { return chunk_runs(bits) * WORDS_ALONG * WORD_RUN; }
/* Where the field of that depth starts in its word. */
static inline int field_shift(int bits, int depth) {
  return depth % (WORD_BITS / bits) / 2 * bits + depth % 2 * (WORD_BITS / 2);
}

#endif
