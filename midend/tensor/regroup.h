/* Rebuilding a core op over the same points, with its dimensions reordered, regrouped or dropped. */
#ifndef MIDEND_TENSOR_REGROUP_H
#define MIDEND_TENSOR_REGROUP_H

#include "midend/ir/core_ops.h"

typedef struct dim_place {
  dim_group group;
  int position;
} dim_place;

/* For each group of the new op, where its dimensions stood in the old one. An old dimension that is left
 * out, or that a region no longer receives, reads as 0. */
typedef struct regrouping {
  int counts[GROUP_COUNT];
  dim_place sources[GROUP_COUNT][IR_MAX_RANK];
  bool swaps_operands; /* of a contraction, whose rows must then become its columns */
} regrouping;

static inline void regrouping_add(regrouping *plan, dim_group to, dim_group from, int position) {
  plan->sources[to][plan->counts[to]++] = (dim_place){from, position};
}

/* Keeps every dimension where it is. */
regrouping regrouping_identity(const ir_op *op);
/* Returns the op that replaces `op`. */
ir_op *regroup(ir_op *op, const regrouping *plan);

/* Each returns the op that replaces a contraction. The first makes the last extent of its depth `last`. The
 * rhs is 0 beyond the old one, and so is the lhs if it is `guarded`. The second cuts that extent into runs of
 * `run`. */
ir_op *lengthen_depth(ir_op *op, const expr *last, bool is_guarded);
ir_op *split_last_depth(ir_op *op, int64_t run);

/* Those that `heir` lacks, if it is the same kind of op. */
void core_copy_attrs(const ir_op *op, ir_op *heir);
/* Gives the destinations, results and other attributes of `op` to `heir`, and erases `op`. */
void core_hand_over(ir_op *op, ir_op *heir);
/* Empties a region and returns a builder in it. */
ir_builder core_reopen_region(ir_block *region);

#endif
