/* What the two forms of a tiled tw.contract share: contract.c stages its own tiles, and in crew/contract.c a
 * producer does. */
#ifndef MIDEND_KERNEL_COOPERATIVE_CONTRACTION_H
#define MIDEND_KERNEL_COOPERATIVE_CONTRACTION_H

#include "midend/kernel/cooperative/epilogue.h"
#include "midend/kernel/crew/tensor_map.h"

typedef struct contract_schedule {
  product_schedule tile;
  int depth, stages;
  int teams; /* of a crew's consumers */
  int ahead; /* the steps in registers where tiles alternate, and otherwise 0 */
} contract_schedule;

/* By side. The columns of a product are whichever side the result is written in runs along. */
typedef struct contraction {
  generator *g;
  const product_row *matrix;
  operand operands[2];
  tensor_map maps[2]; /* with a matrix_group */
  dim_group groups[2];
  const expr *batch, *sizes[2], *depth;
} contraction;

const expr *tiled_grid(const contraction *c, const contract_schedule *s);
/* The tiles that the busiest compute unit gets. */
const expr *count_waves(const contraction *c, const contract_schedule *s);
tile_place locate_tile(const contraction *c, const contract_schedule *s, const expr *workgroup);
/* For cost models: the tiles that the busiest compute unit gets, on a small input or on a large one. */
double tiles_per_unit(const contraction *c, product_schedule tile, bool is_large);

contraction describe_contraction(generator *g);

/* Each adds all of a pipeline's steps to the sums: one after start_pipeline, and one after start_copies. */
void add_steps(pipeline *p, product *sums);
void stream_steps(pipeline *p, product *sums);

/* The variants for few rows, and for packed weights. Returns whether they serve every size. */
bool generate_few_rows(const contraction *c);

/* At least 0 where the shapes suit a crew. */
const expr *crew_guard(const contraction *c);

#endif
