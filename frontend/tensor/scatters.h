/* Updates at places that data gives. Those that meet in one element are applied by one point, in their order,
 * so the last one stays and a sum has the same bits in every run and on every target. */
#ifndef FRONTEND_TENSOR_SCATTERS_H
#define FRONTEND_TENSOR_SCATTERS_H

#include "frontend/tensor/movement.h"

typedef struct scatter {
  dim_list extents;   /* of the updates */
  uint32_t in_turn;   /* the axes along which two may meet */
  uint32_t in_slices; /* other axes, along which the place just moves on */
  bool replaces;      /* so that only the last update of an element matters */
  /* Returns whether the place lies in the data, or NULL if it must. */
  ir_value *(*find_place)(builder *t, const dim_list *from, dim_list *out_place, const void *state);
  void (*update)(builder *t, const update_target *targets, const dim_list *place, const dim_list *from,
                 const void *state);
  const void *state;
} scatter;

/* Updates `count` tensors of one shape together. */
value **compute_scatter(builder *t, const scatter *s, value *const *tensors, int count);

#endif
