/* Takes vectors apart, for both forms of a kernel. A vector is held as one scalar per lane, and is whole only
 * in memory and as stays_whole says. The threads of a GPU are scalar anyway, and so every width works, not
 * only the few that OpenCL has. f16 and bf16 are held as their bits, which needs no optional capability. */
#ifndef BACKEND_SPIRV_SCALARIZE_H
#define BACKEND_SPIRV_SCALARIZE_H

#include "backend-spirv/kernel_facts.h"

typedef struct scalar {
  union {
    uint32_t id;      /* in SPIR-V */
    const char *text; /* in OpenCL C */
  };
  const struct scalar *word; /* that it is a field of, or NULL */
  int position;              /* in that */
} scalar;

/* What a form of kernel supplies. `writer` is its state, which starts with its scalarizer. */
typedef struct scalar_form {
  scalar (*constant)(void *writer, ir_element element, uint64_t pattern);
  scalar (*compute)(void *writer, const ir_op *op, const scalar *operands);
  /* `if_chosen` where the op's last operand is `lane`. */
  scalar (*choose)(void *writer, const ir_op *op, int lane, scalar if_chosen, scalar otherwise);
  /* Each moves `count` lanes of an access, from `first` on, with one instruction. */
  void (*load)(void *writer, const ir_op *op, int first, int count, scalar *out_lanes);
  void (*store)(void *writer, const ir_op *op, int first, int count, const scalar *lanes);
  /* Control flow, ops between threads, and a multiply-add that stays whole. */
  void (*write_op)(void *writer, const ir_op *op);
  /* Between a word of 32 bits and the narrow elements that fill it. NULL in a form that has no words. */
  void (*split_word)(void *writer, scalar word, ir_element element, scalar *out_lanes);
  scalar (*join_word)(void *writer, ir_element element, const scalar *lanes);
  scalar (*word_or_zero)(void *writer, scalar condition, scalar word);
} scalar_form;

typedef struct scalarizer {
  const scalar_form *form;
  hash_map lanes;  /* from an ir_value to its scalars. A memref has one: a pointer to its first element */
  hash_map wholes; /* for some vectors, the one value that those were taken from */
  int index_bits;
} scalarizer;

scalarizer start_scalarizer(const scalar_form *form, const ir_op *kernel);
void scalarize_block(scalarizer *s, const ir_block *block);
/* How many lanes of an access, from `first_lane` on, one aligned instruction can move. */
int aligned_lanes(const ir_op *access, int first_lane, int total_lanes);
/* For the caller to fill in. */
scalar *define_lanes(scalarizer *s, const ir_value *value);

/* words.c */
enum { MAX_WORDS = 16 };
/* The words that hold such a vector, or 0 if it is not held in words. */
int words_holding(ir_element element, int lanes);
int word_lanes(ir_element element);
void unpack_word(scalarizer *s, scalar word, ir_element element, scalar *out_lanes);
scalar pack_word(scalarizer *s, ir_element element, const scalar *lanes);
/* False unless the op replaces a whole such vector by zeros, as past the depth of a product. */
bool select_words(scalarizer *s, const ir_op *op);

static inline const scalar *lanes_of(const scalarizer *s, const ir_value *value) {
  return map_get(&s->lanes, value);
}
static inline const scalar *operand_lanes(const scalarizer *s, const ir_op *op, int position) {
  return lanes_of(s, ir_operand(op, position));
}
static inline int register_bits(const scalarizer *s, ir_element element) {
  return element == ELEMENT_INDEX ? s->index_bits : element_bits(element);
}

#endif
