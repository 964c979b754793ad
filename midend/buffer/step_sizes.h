/* Which sizes change from one step of generation to the next. A step's products have the same batches and
 * rows each time, so in a model with caches every symbol that those do not mention is taken to follow the
 * length. */
#ifndef MIDEND_BUFFER_STEP_SIZES_H
#define MIDEND_BUFFER_STEP_SIZES_H

#include "midend/passes.h"

typedef struct step_sizes {
  bool has_caches;
  hash_map steady;  /* symbols, and the names that have been searched for them */
  hash_map answers; /* by name */
} step_sizes;

/* Comes before the core ops are outlined, or after. It finds no caches unless the target is cooperative. */
step_sizes find_step_sizes(const ir_op *module, const pass_options *options);
bool follows_length(step_sizes *sizes, const expr *size);

#endif
