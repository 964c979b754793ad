/* A loop that the host runs, over values. */
#ifndef FRONTEND_TENSOR_LOOP_H
#define FRONTEND_TENSOR_LOOP_H

#include "frontend/tensor/value.h"

/* One pass through the body. The body is given `counter` and `carried`, and sets the rest. */
typedef struct iteration {
  const expr *counter;
  value **carried;
  value **results;       /* the next carried values, then what is stacked */
  const expr *continues; /* 0 or 1; it starts as 1 */
  bool is_abandoned;     /* in place of results: the loop is erased, and compute_loop returns NULL */
} iteration;

typedef struct loop {
  const expr *count;  /* of iterations at most, or NULL */
  const expr *enters; /* 0 or 1, whether the first may run; NULL means 1 */
  value *const *initial;
  int carried_count, stacked_count;
  /* It may be called several times, since the sizes of the carried values are found by trial. */
  void (*body)(iteration *step, void *state);
  void *state;
} loop;

/* Returns the last carried values, then the stacked ones, which have a new axis 0 for the iterations. */
value **compute_loop(builder *t, const loop *plan);

/* The number of iterations if it is known before the loop starts, given its body, and otherwise NULL. */
const expr *loop_known_iterations(const loop *plan, const iteration *step);

/* Stores `v` in a slot, and takes a tensor of this shape from one. */
void value_keep(builder *t, ir_value *slot, value *v);
value *value_fetch(builder *t, ir_value *slot, data_type dtype, const dim_list *shape);

#endif
