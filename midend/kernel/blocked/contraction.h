/* Where the generator of tw.contract has got to in its loop nest, and the parts that it is made of. */
#ifndef MIDEND_KERNEL_BLOCKED_CONTRACTION_H
#define MIDEND_KERNEL_BLOCKED_CONTRACTION_H

#include "midend/kernel/blocked/contract_schedule.h"
#include "midend/kernel/blocked/panel.h"
#include "midend/tensor/region_values.h"

/* A tensor that the rhs reads a piece of for each block: the weights, their scales or their zero points. */
typedef struct block_stream {
  ir_value *buffer;
  int64_t run_elements; /* of one panel */
  const expr *next_panel_offset;
} block_stream;
enum { MAX_BLOCK_STREAMS = 3 };

typedef struct contraction {
  const generator *g;
  const ir_op *op;
  contract_schedule s;
  contract_sizes sizes;
  ir_value *packed_lhs, *packed_rhs, *partial_sums;
  bool has_depth_blocks;
  /* The workgroup */
  dim_list batch;
  span rows, columns;
  /* The block of the depth */
  span runs, within_run, depth;
  ir_value *is_first_block, *is_last_block;
  /* The panel and the tile, counted from the workgroup's first column and row */
  const expr *panel, *next_panel_offset;
  block_stream streams[MAX_BLOCK_STREAMS];
  int stream_count;
  const expr *tile_number, *tile_row;
  const expr *run; /* of the block, where the lhs is read in place; otherwise 0, and the block is one run */
  const expr *first_step; /* of the piece of the run that is being multiplied */
  const expr *overlap;    /* rows at the tile's top that the tile before it has done */
  const expr *line_row;   /* the tile's first row, where all its rows are known to lie in one line */
} contraction;

static inline const expr *constant(const contraction *c, int64_t value) {
  return ir_int(c->g->context, value);
}

/* contract_operands.c. Either of `row` and `column` may be NULL. */
core_space point_at(const contraction *c, const expr *row, const expr *column);
const expr *first_row_of_tile(const contraction *c);
const expr *first_column_of(const contraction *c, int vector);
/* What the regions yield. */
ir_value *emit_lhs(ir_builder *b, const contraction *c, const expr *row, const expr *run, const expr *place);
ir_value *emit_rhs(ir_builder *b, const contraction *c, const expr *column, const expr *k);
void pack_lhs(ir_builder *b, const contraction *c);
void pack_rhs(ir_builder *b, const contraction *c);
/* Adds the tile's products over one run. */
void multiply_run(ir_builder *b, contraction *c, product_sums *sums);

/* contract_prefetch.c */
/* Finds the next panel, at the start of this one. */
void plan_prefetches(ir_builder *b, contraction *c);
/* Each fetches a share of the next panel's blocks: a run's where tiles are few, or a tile's where many. */
void prefetch_for_run(ir_builder *b, const contraction *c);
void prefetch_for_tile(ir_builder *b, const contraction *c);
void prefetch_weights(ir_builder *b, const expr *k, const void *state);
/* Fetches the lines that the tile's epilogue will read and write. */
void prefetch_for_epilogue(ir_builder *b, const contraction *c, tile_shape shape);
void prefetch_next_batch(ir_builder *b, const contraction *c, const ir_op *access, int64_t run, int height);

/* scaled_runs.c */
/* Whether a decoded panel holds the weights moved from their own zero points to COMMON_ZERO. */
bool has_common_zero(const contraction *c);
register_tile sum_scaled_runs(ir_builder *b, contraction *c, tile_shape shape);

#endif
