/* The keys that a query of tw.attention can see, as far as its score region shows that:
 *
 *   select(%key < %row + 1, select(%row - 128 < %key, %sum, -inf), -inf)      from %row - 127 up to %row + 1
 *
 * A mask that is data shows nothing, so find-key-ranges makes the region yield what it found there. */
#ifndef MIDEND_TENSOR_KEY_RANGE_H
#define MIDEND_TENSOR_KEY_RANGE_H

#include "midend/ir/core_ops.h"

/* What a score region may yield. Outside of the range a key has no weight, provided that none of the row's
 * sums is larger in size than the limit. */
enum { YIELDED_SCORE, YIELDED_FIRST_KEY, YIELDED_END_KEY, YIELDED_SUM_LIMIT, YIELDED_COUNT };
/* For a cooperative target the range needs no limit, and a second one follows, of the plain keys: those whose
 * scores the mask leaves alone. Both are the same for each aligned block of so many rows. */
enum { YIELDED_FIRST_PLAIN = YIELDED_COUNT, YIELDED_END_PLAIN, RANGE_BLOCK_ROWS = 64 };

/* Both lie between 0 and the number of keys. It is empty unless the first is before the end. */
typedef struct key_range {
  const expr *first, *end;
} key_range;

key_range all_keys(const ir_op *attention);
bool has_bounded_keys(const ir_op *attention);
/* Every score outside of it is minus infinity, in the rows from one point to the other. Each point has the
 * same batch, and a row. */
key_range emit_bounded_keys(ir_builder *b, const ir_op *attention, const core_space *first,
                            const core_space *last);
/* The score before those bounds are applied. */
ir_value *unbounded_score(const ir_op *attention);
/* For a key that is known to be plain, it does not read the mask. */
ir_value *emit_unbounded_score(ir_builder *b, const ir_op *attention, const core_space *point, ir_value *sum,
                               bool is_plain);
/* Whether all that is added to the score there is 0, and every choice between it and a filling keeps it. */
ir_value *emit_is_plain(ir_builder *b, const ir_op *attention, const core_space *point);

static inline bool yields_key_range(const ir_op *op) {
  return op->regions[ATTENTION_SCORE]->last->operand_count >= YIELDED_COUNT;
}
static inline bool yields_plain_keys(const ir_op *op) {
  return op->regions[ATTENTION_SCORE]->last->operand_count > YIELDED_END_PLAIN;
}
key_range emit_plain_keys(ir_builder *b, const ir_op *attention, const core_space *point);
key_range emit_yielded_keys(ir_builder *b, const ir_op *attention, const core_space *point,
                            ir_value **out_sum_limit);

#endif
