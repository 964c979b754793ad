/* A mixture of experts: each token goes through the few layers that a router chooses for it. */
#ifndef FRONTEND_TENSOR_EXPERTS_H
#define FRONTEND_TENSOR_EXPERTS_H

#include "frontend/tensor/scalar.h"

/* The tokens, sorted by expert into blocks of equally many rows. A row that is left over repeats token 0. */
typedef struct routing {
  value *experts; /* of each block */
  value *tokens;  /* [block, row] */
  value *places;  /* [token, choice]: the number of its row, counted through all the blocks */
} routing;

/* `chosen` is [token, choice], and holds distinct experts for each token. */
routing route_tokens(builder *t, value *chosen, const expr *expert_count);
/* From [token, width] to [block, row, width]. */
value *routed_rows(builder *t, const routing *r, value *x);
/* Each block times its expert's weights, which are [expert, out, in], plus its bias, which may be NULL. */
value *compute_expert_layer(builder *t, const routing *r, value *rows, value *weights, value *bias);
/* Back to [token, width], as the sum of each token's rows times their `shares`, which are [token, choice]. */
value *mix_routed_rows(builder *t, const routing *r, value *rows, value *shares);

#endif
