/* A branch that the host takes, over values. Results leave its two sides through slots. */
#ifndef FRONTEND_TENSOR_BRANCHES_H
#define FRONTEND_TENSOR_BRANCHES_H

#include "frontend/tensor/region.h"

/* A tw.branch whose sides have been built. */
typedef struct branch_merger {
  ir_op *op;
  const expr *condition; /* 1 for the first side, and 0 for the second */
  const void *sides[2];  /* as region_enter was given them */
  const region *first;
  const char *output; /* names the result in the labels of new sizes */
  hash_map sizes;     /* the symbol of each pair, so that what is equal on both sides stays equal */
} branch_merger;

/* The tensor that is `a` after the first side and `b` after the second. They have one type and rank. */
value *merge_branch_tensors(builder *t, branch_merger *m, value *a, value *b);

/* Gives the `count` results of side 0 where `condition` is 1, and of side 1 where it is 0. `sides` tells them
 * from every other branch. */
value **compute_branch(builder *t, const expr *condition, const void *const *sides, int count,
                       value **(*build_side)(int side, void *state), void *state);

/* One result, in a way for the many threads of a GPU where `condition` is 1, and otherwise in the way that
 * every CPU takes. */
value *compute_by_target(builder *t, const expr *condition,
                         value *(*build)(bool is_for_many_threads, void *state), void *state);

#endif
