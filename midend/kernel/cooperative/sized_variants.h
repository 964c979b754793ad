/* The variants of a tiled tw.contract whose sizes are dynamic. One has the tile that suits a small input and
 * one that for a large input. With a cost model a third has the tile that helps most in between, and each run
 * takes the one that the cost model would choose for its sizes. */
#ifndef MIDEND_KERNEL_COOPERATIVE_SIZED_VARIANTS_H
#define MIDEND_KERNEL_COOPERATIVE_SIZED_VARIANTS_H

#include "midend/kernel/cooperative/contraction.h"

typedef struct tile_family {
  contract_schedule (*choose)(const contraction *c, bool is_large);
  /* Of the busiest compute unit, if it gets so many tiles. Each further one must add the same. May be NULL.
   */
  double (*cost)(const contraction *c, const contract_schedule *s, double tiles);
  void (*generate)(const contraction *c, const contract_schedule *s, const expr *guard);
} tile_family;

extern const tile_family crew_family;

/* Together they serve wherever `guard` holds, which may be NULL. */
void generate_sizes(const contraction *c, const tile_family *family, const expr *guard);

#endif
