/* Bytes that are equal exactly when two ops compute the same thing: their opcodes, attributes, types and
 * regions, without locations and without the destinations of core ops. They serve as a hash map's key
 * within one compilation. */
#ifndef MIDEND_IR_FINGERPRINT_H
#define MIDEND_IR_FINGERPRINT_H

#include "midend/ir/ir.h"

/* When two values from outside the op count as the same. Equal constants always do. */
typedef enum {
  CAPTURE_BY_IDENTITY, /* they are one value */
  CAPTURE_BY_CONTENT,  /* or recomputable scalars that are computed alike */
  CAPTURE_BY_POSITION  /* or they have one type and are first used at the same place; the location of a
                          tw.checked_index counts here, since its kernel reports it */
} capture_rule;

/* Start one as `ir_fingerprinter printer = {.rule = rule}`, and reuse it: it keeps its storage. */
typedef struct ir_fingerprinter {
  capture_rule rule;
  bool omits_offsets;      /* the constant term of each movable index does not count */
  bool renames_sizes;      /* symbols and named sizes count by their ranges and their order of first use */
  VEC(const expr *) sizes; /* those of the last op, in that order */
  /* What the last op read from outside, in order of first use. Scalar constants are left out and, except by
   * identity, so is every recomputable scalar, for which its own operands stand. */
  ir_value_list captures;
  text bytes;
  hash_map numbers;
  size_t first_number, next_number;
} ir_fingerprinter;

/* The bytes last until the next call. */
byte_span ir_fingerprint(ir_fingerprinter *printer, const ir_op *op);

/* An index of a load or a store that is a constant, or a tw.index which serves only as such an index. */
bool ir_is_movable_index(const ir_use *use);

/* A scalar from an op with no regions and no effects, so a copy of that op anywhere gives the same. */
bool ir_is_recomputable(const ir_value *value);

#endif
