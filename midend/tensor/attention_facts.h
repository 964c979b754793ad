/* What the passes and the generators that handle tw.attention agree on. */
#ifndef MIDEND_TENSOR_ATTENTION_FACTS_H
#define MIDEND_TENSOR_ATTENTION_FACTS_H

#include "midend/ir/core_ops.h"

enum { FEW_QUERIES = 3, MAX_SHARING_HEADS = 8 };
enum { MAX_ROUNDED_KEYS = 128 }; /* of an op with a `weight_step` */
/* The last columns of an op with `partial = 1`. */
enum { PARTIAL_MAXIMUM, PARTIAL_TOTAL, PARTIAL_COLUMNS };

/* The length of the aligned runs, along the batch's last dimension, that read the same keys and values. */
int heads_sharing_keys_up_to(const ir_op *attention, int most);
static inline int heads_sharing_keys(const ir_op *op) {
  return heads_sharing_keys_up_to(op, MAX_SHARING_HEADS);
}

/* Subtracting this from a row that is all -inf gives weights of 0, and no NaN. */
ir_value *finite_or_zero(ir_builder *b, ir_value *maximum);
/* Whether a row whose weights have this total counts as zeros. */
ir_value *is_zero_row(ir_builder *b, const ir_op *attention, ir_value *total);

#endif
